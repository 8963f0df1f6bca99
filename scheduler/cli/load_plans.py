"""From the options of `load`, and a saved profile, to a plan."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from scheduler.api.plan import Plan
from scheduler.cli.console import say, with_options
from scheduler.cli.load_options import profile_of
from scheduler.cli.planning import plan_of, template_text
from scheduler.cli.recipes import Held
from scheduler.config.files import combine, read_load_test, save_load_test
from scheduler.formats.profile_trust import file_deeds
from scheduler.formats.recipe_files import fixed_origin, is_recipe_file
from scheduler.formats.template import Template
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, Recipe, SavedRecipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_stages import short_time
from scheduler.model.load_test import LONGEST_NAME, LONGEST_NOTES, LoadTest
from scheduler.model.settings import EVERY_LANE
from scheduler.session.offline import check

Given = dict[str, Any]
_PAST_THE_HOST = re.compile(r"(?:https?://)?[^/?#]*(.*)", re.IGNORECASE | re.DOTALL)


def load_plan(given: Given) -> Plan:
    """It gets consent for what a profile does, and saves one if asked. Raises InputError."""
    path, save_to, target = given.pop("profile"), given.pop("save_profile"), given["target"] or ""
    if "://" not in target and is_recipe_file(Path(target)):
        if path:
            raise InputError("give one profile")
        path, target = Path(target), ""
    if given["out"] and given["window"]:
        raise InputError("--out cannot go with --window, which has Export")
    if given["out"] and (str(given["out"]) == "-" or given["out"].suffix.lower() == ".xlsx"):
        raise InputError("--out: name a file that ends in .html, .csv, .tsv or .jsonl")
    for name, longest in (("name", LONGEST_NAME), ("notes", LONGEST_NOTES)):
        if len(given[name] or "") > longest:
            raise InputError(f"--{name}: it can have at most {longest:,} characters")
    fields, saved = read_load_test(path) if path else ({}, None)
    profile = profile_of(given, fields)
    given["target"] = target
    if saved and _is_replaced(saved, given):
        say(f"{path} gives only the load, since you have named another target.")
        saved = None
    plan = _plan_with(saved, path, given, sends=True)
    if not (given["target"] or plan.options.recipe.url):
        raise InputError("name a URL or a file to send, or a profile or a recipe that has one")
    name, notes = (
        getattr(saved, key, "") if given[key] is None else given[key] for key in ("name", "notes")
    )
    plan.load_test = LoadTest(given["target"], profile, plan.options, name=name, notes=notes)
    if save_to:
        _save(save_to, replace(plan.load_test, settings=_settings_for(plan)), given)
    plan.start = True
    return plan


def check_profile(path: Path, given: Given) -> None:
    """Says what it does, and prints its requests as `check` prints jobs."""
    fields, saved = read_load_test(path)
    profile = profile_from(fields)
    say(f"The load: {profile.describe()}. It takes {short_time(profile.total_duration)}.")
    bounds = list(map(str, profile.percentile_thresholds))
    if profile.errors_under is not None:
        bounds.append(f"errors < {profile.errors_under * 100:g}%")
    if bounds:
        say(f"The thresholds: {', '.join(bounds)}.")
    given["target"] = ""
    plan = _plan_with(saved, path, given, sends=False)
    if given["target"]:
        plan.inputs = [Input.of(given["target"])]
    elif saved and _is_whole(saved.options.recipe):
        plan.inputs = [Input(str(path), data=b"{}\n")]
        plan.options = replace(plan.options, format="jsonl", allow_outside_files=True)
    else:
        say("It needs a URL or a file to send, which goes after `load`.")
        return
    for note in check(plan):
        say(with_options(note))


def _is_whole(recipe: Recipe) -> bool:
    """Whether it makes a request without a row."""
    return bool(recipe.url) and not Template(recipe).sent_columns


def _is_replaced(saved: LoadTest, given: Given) -> bool:
    """A file of rows is the one thing that can be changed under a profile's own request."""
    recipe, target = saved.options.recipe, given["target"]
    has_a_url = recipe.url not in (None, "{{url}}")
    if not (saved.target or has_a_url):
        return bool(given["recipe"])
    if given["recipe"] or given["url"] or "://" in target:
        return True
    return bool(target) and (not has_a_url or _is_whole(recipe))


def _plan_with(saved: LoadTest | None, path: Path | None, given: Given, sends: bool) -> Plan:
    """What the profile holds becomes `given`, where the user has not given it."""
    if not (saved and path) or saved == LoadTest(
        "", saved.profile, name=saved.name, notes=saved.notes
    ):
        return plan_of((), given, sends=sends)
    options, own = saved.options, given["target"]
    unused: Given = {name: None for name in ("data", "environment") if given[name]}
    read = replace(saved, target="" if own else saved.target, options=replace(options, **unused))
    is_a_url = "://" in own
    recipe = _request_of(options.recipe, own if is_a_url else given["url"], given)
    is_aimed = bool(read.target or options.base_url or options.recipe.url not in (None, "{{url}}"))
    held = SavedRecipe(recipe=recipe, settings=saved.settings, sheet=options.sheet)
    given["target"] = "" if is_a_url else own or saved.target
    for name in ("format", "encoding", "skip_bad_rows", "environment", "data"):
        given[name] = given[name] or getattr(options, name)
    given["variables"] = [*map("=".join, options.variables.items()), *given["variables"]]
    rest = given | dict.fromkeys(("url", "method", "template", "upload", "form"), ())
    return plan_of(
        (), rest, sends=sends, held=Held(path, held, [*file_deeds(read, path)], is_aimed)
    )


def _request_of(recipe: Recipe, url: str | None, given: Given) -> Recipe:
    """The profile's, with the parts that options state. `--base-url` moves it to that server."""
    changes: dict[str, Any] = {"url": url} if url else {}
    if given["method"]:
        changes["method"] = given["method"]
    if given["template"] or given["upload"] or given["form"]:
        body = template_text(given["template"]) if given["template"] else None
        changes |= {"body": body, "upload": given["upload"], "form": list(given["form"])}
    if changes and recipe.model:
        raise InputError("the profile asks a model, so its request cannot be changed by options")
    if given["base_url"] and not url and recipe.url and (old := fixed_origin(recipe.url)):
        changes |= _moved(recipe, old.authority, given["base_url"])
    return structs.replace(recipe, **changes)


def _moved(recipe: Recipe, authority: str, base_url: str) -> dict[str, Any]:
    try:
        new = fixed_origin(base_url)
    except ValueError as error:
        raise InputError(f"--base-url: {error}") from None
    if new is None or recipe.url is None:
        return {}
    rest = _PAST_THE_HOST.fullmatch(recipe.url)
    lane = new.authority if recipe.lane == authority else recipe.lane
    return {"url": f"{new}{rest[1] if rest else ''}", "lane": lane}


def _settings_for(plan: Plan) -> dict[str, Any]:
    """Those of the run and of the request's lane, as one table."""
    assert plan.load_test
    recipe, target, lanes = (
        plan.options.recipe,
        plan.load_test.target,
        plan.settings.get("lanes", {}),
    )
    name = recipe.settings_lane
    if name is None and lanes and (url := target if "://" in target else recipe.url):
        name = origin.authority if (origin := fixed_origin(url)) else None
    return combine(plan.settings, {"lanes": None}, lanes.get(name, lanes.get(EVERY_LANE, {})))


def _save(path: Path, test: LoadTest, given: Given) -> None:
    """A target that cannot be saved is no reason not to test it."""
    for name in ("target", "config", "template", "recipe", "data", "environment"):
        if given[name] and os.path.realpath(given[name]) == os.path.realpath(path):
            raise InputError(f"--save-profile: {path} is an input, and would be overwritten")
    try:
        notes = save_load_test(path, test, with_target=True)
    except InputError as error:
        save_load_test(path, test, with_target=False)
        notes = [f"{path} holds only the load. With its target, {error}."]
    for note in notes:
        say(note)
