"""`--recipe`: finding the recipe, and laying what the command line states over it."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scheduler.api.plan import Plan
from scheduler.config.files import combine, preset
from scheduler.formats import recipe_shelf as shelf
from scheduler.formats.profile_files import is_profile
from scheduler.formats.recipe_files import fixed_origin, is_recipe_file, read_recipe
from scheduler.formats.recipe_trust import Deed, base_url_of
from scheduler.formats.template import Template, content_type_in
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, SavedRecipe, split_handler
from scheduler.model.settings import EVERY_LANE, SettingError, settings_from
from scheduler.model.spec import origin_of
from scheduler.providers.prices import listed_prices

Fields = Mapping[str, Any]
OVER_A_RECIPE = ("id_column", "priority_column", "lane", "allow_empty_cells")
_OTHER_WORK = ("url", "method", "template", "upload", "form", "command", "handler")
_LACKS_A_COLUMN = re.compile("no column is named|the row has no ")
_MOST_NAMED = 10


class Held(NamedTuple):
    """The request that a load profile holds, which stands where a recipe would."""

    path: Path
    saved: SavedRecipe
    deeds: list[Deed]  # beyond those of a recipe
    is_aimed: bool  # the profile, and not the user, says where requests go


class ChosenRecipe:
    """The recipe of a command line. Making one raises InputError.

    `settings` are the plan's. `own` is what is left of the recipe's settings under the user's, and
    `users` has those with the resumed run's. `notes` are for the user.
    """

    def __init__(
        self,
        given: Fields,
        stated: Fields,
        headers: dict[str, str],
        resumed: Fields | None,
        held: Held | None = None,
    ) -> None:
        """`headers` are the user's that have blanks."""
        self.held, self.kind = held, "profile" if held else "recipe"
        if other := next(filter(given.get, _OTHER_WORK), None):
            whose = "this profile" if held else "--recipe"
            raise InputError(f"--{other} cannot go with {whose}, which says what each row becomes")
        self.name = str(held.path) if held else given["recipe"]
        self.path = held.path if held else _find(self.name)
        self.saved = held.saved if held else read_recipe(self.path)
        self.recipe, self.row_headers = self.saved.recipe, headers
        self.users, self.files = combine(resumed or {}, stated), [self.path]
        self.notes: list[str] = []
        self._take_options(given, stated)
        if "target" in given:
            self._fit_a_load_test(given["target"])
        self.own = self._own_settings(given, stated)
        if "target" not in given:
            self._fill_in_prices()
        limits = {
            name: value for name, value in self.saved.limits.items() if name not in self.users
        }
        if (lane := self.recipe.settings_lane) is None:
            self.settings = combine(limits, stated, self.own)
        else:
            table = combine(self.lane_in(stated), self.own)
            self.settings = combine(limits, stated, {"lanes": {lane: table}})

    def lane_in(self, settings: Fields) -> Fields:
        """The table of these settings that the recipe's lane has, or would take after."""
        lanes, name = settings.get("lanes", {}), self.recipe.settings_lane
        return {} if name is None else lanes.get(name, lanes.get(EVERY_LANE, {}))

    def sheet_in(self, inputs: Sequence[Input]) -> str | None:
        """The recipe's sheet, unless a workbook lacks it."""
        sheet = self.saved.sheet
        return sheet if sheet and all(_has_sheet(each.path, sheet) for each in inputs) else None

    def _take_options(self, given: Fields, stated: Fields) -> None:
        recipe = self.recipe
        for name in OVER_A_RECIPE:
            if given.get(name):
                setattr(recipe, name, given[name])
        typed = (
            self.row_headers,
            self.lane_in(stated).get("headers", {}),
            stated.get("headers", {}),
        )
        self._typed_headers = {name.lower() for headers in typed for name in headers}
        recipe.headers = self._not_typed(recipe.headers) | self.row_headers
        if recipe.body is not None and recipe.model is None:
            recipe.content_type = content_type_in(*typed) or recipe.content_type
        provider = preset(given["preset"]).get("provider") if given.get("preset") else None
        if recipe.model and provider not in (None, recipe.model.provider):
            raise InputError(f"--preset {provider}: the recipe is for {recipe.model.provider}")
        if recipe.handler:
            try:
                self.files.append(split_handler(self.saved.settings["handler"])[0])
            except InputError as error:
                raise InputError(f"{self.path}: {error}") from None

    def _not_typed(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: v for name, v in headers.items() if name.lower() not in self._typed_headers}

    def _fit_a_load_test(self, target: str) -> None:
        if "://" in target:
            raise InputError("--recipe goes with a file of rows, and not with a URL")
        if self.recipe.command or self.recipe.handler:
            raise InputError(f"{self.path}: a load test sends requests, and this recipe makes none")
        if "budget" in self.saved.limits:
            raise InputError(
                f"{self.path}: it has a budget, and a load test cannot keep to one. Use a copy "
                "without it, and bound the test by its rate and duration"
            )
        if self.saved.limits:
            self.notes.append("Its limits do not apply to a load test.")
        self.saved.limits = {}
        self.saved.settings.pop("prices", None)

    def _own_settings(self, given: Fields, stated: Fields) -> dict[str, Any]:
        """A lane's table wins over the run's, so what the user gave the run is put there too."""
        own, url = dict(self.saved.settings), self.recipe.url or ""
        own["headers"] = self._not_typed(own.get("headers", {})) or None
        users = combine(self.users | {"lanes": None}, self.lane_in(stated))
        for name in own.keys() & users.keys() - {"headers", "base_url", "provider", "handler"}:
            if name == "success":  # Half of each rule would be neither's.
                del own[name]
            else:
                own = combine(own, {name: users[name]})
        if "base_url" in own or url.startswith("/"):
            own["base_url"] = users.get("base_url") or base_url_of(own)
        if given.get("base_url"):
            own["base_url"] = given["base_url"]
        try:
            settings_from({"base_url": own.get("base_url")})
        except SettingError as error:
            raise InputError(f"--base-url: {error.cause}") from None
        host = fixed_origin(url) if url and given.get("base_url") else None
        if host and host != origin_of(given["base_url"]):
            raise InputError(f"--base-url cannot move the recipe's URL, which names {host}")
        return combine(own)

    def _fill_in_prices(self) -> None:
        tables = (self.own, self.users, self.lane_in(self.users))
        if not (model := self.recipe.model) or any(table.get("prices") for table in tables):
            return
        if found := listed_prices(model.provider, model.name, self.own.get("base_url")):
            sides = ("input_per_million", "output_per_million")
            self.own["prices"] = {side: getattr(found, side) for side in sides}
            self.notes.append(
                f"Its prices are those listed on {found.date}: ${found.input_per_million:g} for a "
                f"million tokens in and ${found.output_per_million:g} out. --price-input and "
                f"--price-output give your own. {found.note}".strip()
            )


def _find(name: str) -> Path:
    if os.path.exists(name) and not os.path.isdir(name):
        return Path(name)
    if path := shelf.saved_as(name):
        return path
    names = [repr(each) for each, _ in shelf.saved_recipes()[:_MOST_NAMED]]
    known = f"; you have saved {', '.join(names)}" if names else ""
    raise InputError(f"{name}: no such recipe file or saved recipe{known}")


def _has_sheet(path: Path | None, sheet: str) -> bool:
    """Only a workbook can lack it. Reading the rows will say what else is wrong."""
    from scheduler.formats.workbook import Workbook

    if path is None or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        return sheet.casefold() in map(str.casefold, Workbook(file).sheets)
    return True


def is_a_profile(name: str) -> bool:
    return is_recipe_file(Path(name)) and is_profile(Path(name))


def refuse_as_jobs(names: Sequence[str]) -> None:
    for name in names:
        if is_a_profile(name):
            raise InputError(f"{name}: it is a load profile, which goes after `load`")
        if is_recipe_file(Path(name)):
            advice = "A recipe goes after --recipe, and settings after --config"
            raise InputError(f"{name}: it holds no jobs. {advice}")


@contextlib.contextmanager
def named_in_errors(given: Fields, plan: Plan) -> Iterator[None]:
    """An error about a missing column also says which columns the recipe needs."""
    try:
        yield
    except InputError as error:
        if given.get("recipe") and _LACKS_A_COLUMN.search(str(error)):
            names = ", ".join(map(repr, Template(plan.options.recipe).columns or ["url"]))
            error.args = (f"{error}\nThe recipe {given['recipe']} needs these columns: {names}.",)
        raise
