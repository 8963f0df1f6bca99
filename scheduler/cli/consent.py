"""Telling the user what a recipe or a profile does, and asking before it gets a key or runs."""

import sys
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.cli.console import catch_up, say
from scheduler.cli.recipes import ChosenRecipe, Fields
from scheduler.formats import recipe_shelf as shelf
from scheduler.formats.profile_trust import token_deeds
from scheduler.formats.recipe_trust import Deed, Risk, address_of, base_url_of, deeds_of, one_line
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError
from scheduler.model.inputs import SavedRecipe
from scheduler.model.settings import EVERY_LANE
from scheduler.model.spec import Origin, origin_of
from scheduler.providers.presets import provider_presets


def introduce(chosen: ChosenRecipe, given: Fields, *, sends: bool) -> None:
    """Raises InputError unless all that the recipe does is allowed, or nothing is sent."""
    saved = _as_it_will_run(chosen)
    address = address_of(saved)
    deeds = [*deeds_of(saved), *_users_keys(chosen, address)]
    if chosen.held:
        deeds += [*token_deeds(saved), *chosen.held.deeds]
    lines = [*(deed.text for deed in deeds), *chosen.notes]
    say(f"The {chosen.kind} {one_line(chosen.name)}:" + "".join(f"\n  {line}" for line in lines))
    if shelf.is_saved(chosen.path):
        if sends:
            shelf.mark_used(chosen.path)
        return
    allowed = {
        None: True,
        "runs": given.get("allow_commands"),
        "reads": given.get("allow_outside_files"),
        "writes": given.get("save_to"),
        "gives": given.get("base_url"),
        "sends": given.get("base_url") and address,
    }
    risks = [deed.risk for deed in deeds if deed.risk and not allowed[deed.risk]]
    if not risks:
        return
    way = _way_to_allow(risks, saved, bool(chosen.held))
    if not sends:
        say(f"Before it can run, it needs your consent. If you trust it, {way}.")
    elif not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"the {chosen.kind} needs your consent for that. If you trust it, {way}.")
    else:
        say("Allow that only if you trust the file. Go ahead? [y/N]")
        catch_up()
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError(f"the {chosen.kind} was not allowed, so nothing was sent or run")


def _way_to_allow(risks: list[Risk], saved: SavedRecipe, is_a_profile: bool) -> str:
    address, url = address_of(saved), saved.recipe.url or ""
    if "sends" in risks and address is None:
        saving = "" if is_a_profile else ", or save it among your own recipes"
        return f"run it from a terminal, which asks{saving}"
    whole = base_url_of(saved.settings) if url.startswith("/") else address
    stating = f"--base-url {one_line(str(whole or 'URL'))}"
    ways = {
        "runs": "--allow-commands",
        "reads": "--allow-outside-files",
        "writes": "--save-to FOLDER",
    }
    return "add " + " and ".join(dict.fromkeys(ways.get(risk, stating) for risk in risks))


def _as_it_will_run(chosen: ChosenRecipe) -> SavedRecipe:
    """A key of the user's takes the place of the provider's."""
    settings = dict(chosen.own)
    tables = (chosen.users, chosen.lane_in(chosen.users))
    if any(_typed_keys(table) or "token_command" in table for table in tables):
        settings.pop("provider", None)
    if any("token_command" in table for table in tables):
        settings.pop("token_command", None)
    return replace(chosen.saved, settings=settings)


def _users_keys(chosen: ChosenRecipe, address: Origin | None) -> Iterator[Deed]:
    """Those from options and settings that could go where only the recipe says."""
    recipe, users = chosen.recipe, chosen.users
    is_aimed = chosen.held.is_aimed if chosen.held else recipe.is_set or "base_url" in chosen.own
    if recipe.command or recipe.handler or not is_aimed:
        return
    place = address or "that address"
    for name in _typed_keys({"headers": chosen.row_headers}):
        yield Deed(one_line(f"Your header {name} goes to {place}."), "sends")
    tables = [(users, True), (chosen.lane_in(users), True)]
    tables += [(table, False) for table in _other_lanes_in_reach(chosen)]
    for table, is_its_own in tables:
        keys = [f"header {name}" for name in _typed_keys(table)]
        keys += [name for name in ("token_command", "client_cert") if name in table]
        provider = provider_presets().get(table.get("provider", ""))
        if provider and provider.key_name and not (keys or (is_its_own and recipe.model)):
            keys.append(f"key {provider.key_name}")
        if (home := base_url_of(table)) and origin_of(home) == address:
            continue
        for key in keys:
            is_bound = is_its_own and key != "client_cert"
            verb = "goes" if is_its_own else "may go"
            yield Deed(one_line(f"Your {key} {verb} to {place}."), "gives" if is_bound else "sends")


def _other_lanes_in_reach(chosen: ChosenRecipe) -> Iterator[Fields]:
    """Rows with no one lane can reach any whose key is not tied to an address."""
    lane = chosen.recipe.settings_lane
    moves_providers = lane is None and "base_url" in chosen.own
    for name, table in chosen.users.get("lanes", {}).items() if lane in (None, EVERY_LANE) else ():
        is_named_after_a_host = "." in name or ":" in name
        is_tied = not moves_providers if "provider" in table else is_named_after_a_host
        if name != lane and not (is_tied or "base_url" in table):
            yield table


def _typed_keys(table: Fields) -> list[str]:
    return [name for name, value in table.get("headers", {}).items() if is_credential(name, value)]
