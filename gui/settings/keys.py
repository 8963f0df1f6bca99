"""Asking for keys. They go to the system keyring, or stay in memory."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from PySide6.QtWidgets import QLineEdit, QWidget

from gui.common.async_dialogs import FormDialog, sentence, shown
from gui.common.entries import Entry
from gui.common.open_run import OpenRun
from gui.common.widgets import column, label, line
from scheduler.api.answers import Key
from scheduler.api.commands import SetKeys
from scheduler.api.queries import CurrentSettings, KeysNeeded
from scheduler.formats.recipe_keys import REFERENCE
from scheduler.formats.recipe_trust import address_of
from scheduler.model.inputs import SavedRecipe
from scheduler.model.key_names import UNKNOWN_KEY, key_titles
from scheduler.model.settings import EVERY_LANE
from scheduler.model.spec import origin_of
from scheduler.providers.presets import provider_presets
from scheduler.session.offline import keyring_backend

IN_MEMORY = "It stays in memory while this run is open."
_NO_KEYS = "This run uses no keys. To give one, add it under Headers in a lane's settings."


async def has_keyring() -> bool:
    return await asyncio.to_thread(keyring_backend) is not None


def where_a_key_goes(has_keyring: bool) -> str:
    """For a key with a name of its own. One that was typed into a setting is never saved."""
    if has_keyring:
        return "It is saved in this machine's keyring."
    return "This machine has no keyring, so it stays in memory while this run is open."


class Use(NamedTuple):
    """The header that a key goes in, the place that gets it, and what stands before the key."""

    header: str
    place: str
    scheme: str


def uses_in(headers: Mapping[str, str | None], place: str) -> dict[str, Use]:
    """By the name of the key."""
    return {
        found[1]: Use(header, place, found.string[: found.start()])
        for header, value in headers.items()
        for found in REFERENCE.finditer(value or "")
    }


async def ask_for_keys(
    parent: QWidget, run: OpenRun, names: list[str] | None = None, recipe: SavedRecipe | None = None
) -> bool:
    """By default, for all that the run uses. False if the user cancels.

    `recipe` is one that needs them, which the run may not have yet.
    """
    can_save = await has_keyring()
    settings = await run.query(CurrentSettings())
    titles, uses = key_titles(settings.as_dict()), uses_in(settings.headers, "the run")
    for name, lane in settings.lanes.items():
        place = origin_of(lane.base_url).authority if lane.base_url else name
        uses |= uses_in(lane.headers, "every lane" if place == EVERY_LANE else place)
    if recipe is not None:
        address = address_of(recipe)
        place = address.authority if address else "this recipe"
        own = uses_in(recipe.settings.get("headers") or {}, place)
        uses |= own
        titles = {name: title for name, title in titles.items() if name not in own}
    for name, use in uses.items():
        ending = "_" + use.header.upper().replace("-", "_")
        is_made_up = name.startswith("SLUICEWAY_") or name.endswith(ending)
        if is_made_up and all(name != each.key_name for each in provider_presets().values()):
            titles.setdefault(name, f"the {use.header} header for {use.place}")
    keys = await run.query(KeysNeeded(names))
    return bool(await shown(Keys(parent, run, keys, titles, can_save, uses)))


class Keys(FormDialog):
    """A field for each key. One that is left empty keeps its value."""

    def __init__(
        self,
        parent: QWidget,
        run: OpenRun,
        keys: list[Key],
        titles: dict[str, str],
        can_save: bool,
        uses: Mapping[str, Use] | None = None,
    ) -> None:
        super().__init__(parent, "Keys", "Use these keys" if keys else None)
        self._run, self._uses = run, uses or {}
        self.edits: dict[str, QLineEdit] = {}
        lead = "A key is never stored in the run file." if keys else _NO_KEYS
        body = column(label(lead, wrap=True), spacing=14)
        for key in keys:
            is_made_up, use = key.was_typed or key.name in titles, self._uses.get(key.name)
            title = sentence(titles.get(key.name, UNKNOWN_KEY)) if is_made_up else key.name
            edit = self.edits[key.name] = line(title)
            edit.setEchoMode(QLineEdit.EchoMode.Password)
            help = ["Leave it empty to keep the present key." if key.is_set else "It is missing."]
            if use and not is_made_up:
                help.append(f"It goes in the {use.header} header for {use.place}.")
            if use and use.scheme.endswith(" "):
                help.append(f"Type only what follows “{use.scheme.strip()[:20]}”.")
            elif key.was_typed:
                help.append("Type the whole value, with any “Bearer”.")
            help.append(IN_MEMORY if key.was_typed else where_a_key_goes(can_save))
            entry = Entry(edit, " ".join(help))
            body.addLayout(column(label(title, "strong", wrap=True), entry, spacing=3))
        body.addStretch()
        self.lay_out(body)
        self.setMinimumWidth(520)
        for key in sorted(keys, key=lambda key: key.is_set)[:1]:
            self.edits[key.name].setFocus()

    async def apply(self) -> None:
        typed = {name: edit.text() for name, edit in self.edits.items() if edit.text().strip()}
        for name in typed.keys() & self._uses.keys():  # The header has its scheme already.
            scheme, text = self._uses[name].scheme, typed[name].strip()
            if scheme.endswith(" ") and text.lower().startswith(scheme.lower()):
                typed[name] = text[len(scheme) :]
        await self._run.apply(SetKeys(typed))
