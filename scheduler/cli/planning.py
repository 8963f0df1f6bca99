"""From options to a plan. Everything that can be wrong with them is found here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scheduler.api.plan import Plan
from scheduler.cli.consent import introduce
from scheduler.cli.recipes import ChosenRecipe, Held
from scheduler.cli.stated import naming_the_option, stated_settings
from scheduler.config import files
from scheduler.formats.template import Template, content_type_in, split_headers
from scheduler.formats.text import MAX_LINE, decode_all, named_errors
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.exporting import EXPORT_FORMATS, LINE_FORMATS, Export
from scheduler.model.inputs import Input, ReadOptions, Recipe, split_handler
from scheduler.model.settings import settings_from
from scheduler.session.offline import check_export

Given = Mapping[str, Any]


def plan_of(
    names: Sequence[str],
    given: Given,
    *,
    saved: Given | None = None,
    sends: bool = True,
    held: Held | None = None,
) -> Plan:
    """`saved` holds the settings of a run that is being resumed.

    It tells what a recipe does, and if the plan `sends` anything it gets consent for that.
    """
    if given.get("quit_when_done") and not given.get("window"):
        raise InputError("--quit-when-done goes with --window")
    fixed, templated = split_headers(given.get("headers", ()))
    plan = Plan([Input.of(name) for name in names], settings=_settings(given, fixed))
    chosen = None
    if held or given.get("recipe"):
        chosen = ChosenRecipe(given, plan.settings, templated, saved, held)
    plan.settings = chosen.settings if chosen else plan.settings
    with naming_the_option():
        settings_from(files.combine(saved or {}, plan.settings))
    recipe = chosen.recipe if chosen else _recipe(given, templated, plan.settings)
    plan.options = _read_options(given, recipe, plan.settings)
    plan.run_file, plan.trial = given.get("run_file"), given.get("trial")
    plan.quit_when_done, plan.export = bool(given.get("quit_when_done")), export_of(given)
    plan.in_window, plan.probe = bool(given.get("window")), bool(given.get("probe"))
    if plan.export is not None:
        others = [given.get("template"), given.get("config"), plan.run_file]
        others += [Path(given[name]) for name in ("target", "data") if given.get(name)]
        others += chosen.files if chosen else []
        if handler := plan.settings.get("handler"):
            others.append(split_handler(handler)[0])
        if plan.run_file and plan.run_file.resolve() == plan.export.path.resolve():
            raise InputError("--out and --run-file must be different files")
        check_export(plan.export, filter(None, [*(each.path for each in plan.inputs), *others]))
    if chosen:
        rows = plan.inputs or [Input.of(given["target"])]
        plan.options.sheet = plan.options.sheet or chosen.sheet_in(rows)
        introduce(chosen, given, sends=sends)
    return plan


def export_of(given: Given, streams_any: bool = False) -> Export | None:
    """With `streams_any` it is for the run to refuse a format on standard output."""
    name, picks = given.get("out_format"), list(given.get("picks", ()))
    if name not in (None, *EXPORT_FORMATS):
        raise InputError(f"--out-format: choose from {', '.join(EXPORT_FORMATS)}")
    if given.get("out") in (None, Path("-")):
        if name not in (None, *LINE_FORMATS, *(("csv", "tsv", "failures") * streams_any)):
            raise InputError(f"--out-format {name} needs --out")
        return Export(Path("-"), name or "jsonl", picks) if name or picks else None
    return Export(given["out"], name or "", picks)


def _settings(given: Given, headers: dict[str, str]) -> dict[str, Any]:
    stated = stated_settings(given)
    if headers:
        stated["headers"] = headers
    if given.get("handler"):
        stated["handler"] = "{}:{}".format(*split_handler(given["handler"]))
    return files.combine(
        files.preset(given["preset"]) if given.get("preset") else {},
        files.read_settings(given["config"]) if given.get("config") else {},
        stated,
    )


def _recipe(given: Given, headers: dict[str, str], settings: Given) -> Recipe:
    """The one that the options make."""
    table = Recipe(lane=given.get("lane")).settings_lane
    lane = settings.get("lanes", {}).get(table, {})
    has_other_work = any(
        given.get(name) for name in ("url", "template", "upload", "form", "command")
    )
    recipe = Recipe(
        url=given.get("url"),
        method=given.get("method"),
        body=template_text(given["template"]) if given.get("template") else None,
        headers=headers,
        command=given.get("command"),
        handler=bool(given.get("handler") or (lane.get("handler") and not has_other_work)),
        lane=given.get("lane"),
        id_column=given.get("id_column"),
        priority_column=given.get("priority_column"),
        allow_empty_cells=bool(given.get("allow_empty_cells")),
        upload=given.get("upload"),
        form=list(given.get("form", ())),
    )
    if recipe.body is not None:
        recipe.content_type = content_type_in(
            headers, lane.get("headers", {}), settings.get("headers", {})
        )
    if (
        not recipe.is_set
        and "target" not in given
        and not given.get("data")  # Its rows fill a collection, which has the URLs.
        and (headers or recipe.method or recipe.id_column or "{{" in (recipe.lane or ""))
    ):
        recipe.url = "{{url}}"
    try:
        Template(recipe)
    except InputError as error:
        raise InputError(
            str(error).replace("the template, line ", f"{given.get('template')}:")
        ) from None
    return recipe


def _read_options(given: Given, recipe: Recipe, settings: Given) -> ReadOptions:
    if any("=" not in pair for pair in given.get("variables", ())):
        raise InputError("--var: write it as NAME=VALUE")
    return ReadOptions(
        format=given.get("format"),
        encoding=given.get("encoding"),
        sheet=given.get("sheet"),
        recipe=recipe,
        variables=dict(pair.split("=", 1) for pair in given.get("variables", ())),
        base_url=settings.get("base_url"),
        allow_commands=bool(given.get("allow_commands")),
        allow_outside_files=bool(given.get("allow_outside_files")),
        skip_bad_rows=bool(given.get("skip_bad_rows")),
        environment=given.get("environment"),
        data=given.get("data"),
    )


def template_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_LINE + 1)
    except OSError as error:
        raise InputError(f"{path}: {describe_os_error(error)}") from None
    if len(data) > MAX_LINE:
        raise InputError(f"{path}: a template can be at most 32 MB")
    with named_errors(Input(str(path))):
        return decode_all(data, str(path))
