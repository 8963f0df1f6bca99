"""Every setting of a lane or of the run, with presets and saved profiles."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from PySide6.QtWidgets import QTabWidget, QWidget

from gui.common.async_dialogs import FormDialog, pick_files, sentence, spawn
from gui.common.entries import Entry, EntryError, entries, line_up
from gui.common.fitting import Scrolling
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.settings_pages import PAGES
from gui.common.widgets import button, choice, column, holding, line, say
from gui.settings.editors import Editor, at_its_field, editor_for, values_in
from scheduler.api.commands import ChangeSettings
from scheduler.api.queries import WithoutKeys
from scheduler.config import files
from scheduler.model.errors import InputError
from scheduler.model.json_fields import pick
from scheduler.model.key_names import key_titles
from scheduler.model.settings import EVERY_LANE, SettingError, Settings, lane_settings, overlay
from scheduler.model.wording import counted

_NAME_HELP = "A host such as api.example.com, a name of your own, or * for every lane."


class LaneSettingsDialog(FormDialog):
    """The settings of a lane or of the run, on pages.

    It changes only those that the user has edited, whatever others do meanwhile.
    """

    def __init__(
        self,
        parent: QWidget,
        run: OpenRun,
        settings: Settings,
        lane: str | None,
        preferences: Preferences,
        focus: str | None = None,
    ) -> None:
        """A `lane` of None is the whole run, and an empty one is to be named here.

        `focus` names the setting to open on.
        """
        titles = {None: "Settings of the run", "": "Add a lane", EVERY_LANE: "Every lane"}
        super().__init__(parent, titles.get(lane, f"Settings of lane {lane}"), "Apply")
        self._run, self._is_lane, self._preferences = run, lane is not None, preferences
        self.name = line("Lane", text=lane or "")
        self.name.setReadOnly(bool(lane))
        self.editors: dict[str, Editor] = {}
        self.tabs = self._make_pages()
        saved = [(f"profile {name}", f"Saved: {name}") for name in preferences.profiles]
        presets = [(f"preset {name}", f"Preset: {name}") for name in files.presets()]
        self.starts = choice("Start from", [(None, "Start from…"), *saved, *presets])
        self.starts.activated.connect(lambda: self._attempt(self._start_from))
        if self._is_lane:
            named = entries(("&Lane", Entry(self.name, "" if lane else _NAME_HELP)))
            save = button("Save as a profile", lambda: self._attempt(self._save_profile))
            self.lay_out(column(named, (self.tabs, 1)), self.starts, save)
        else:
            load = button("Load a file…", lambda: self._attempt(self._load))
            self.lay_out(self.tabs, self.starts, load)
        self._key_titles = key_titles(settings.as_dict())
        self._loaded: dict[str, Any] = {}  # from a file, and on none of the pages
        self._show(msgspec.to_builtins(settings if lane is None else lane_settings(settings, lane)))
        self._at_first = self.fields()
        self.resize(860, 620)
        if lane == "" and focus is None:
            self.name.setFocus()
        else:
            self.editors.get(focus or "", self.editors["slots"]).entry.reveal()

    def fields(self) -> dict[str, Any]:
        return values_in(self.editors)

    async def apply(self) -> None:
        lane = self._lane_name() if self._is_lane else None
        new = self.fields()
        changes = _difference(self._at_first, new)
        try:
            await self._run.apply(ChangeSettings(self._loaded | changes, lane, may_add_lane=True))
        except SettingError as error:
            raise self._at_its_field(error) from None
        except InputError as error:
            edited = [n for n in self.editors if pick(new, n) != pick(self._at_first, n)]
            if lane is None and "slots" not in new:
                edited = ["slots"]
            if len(edited) != 1 or self._loaded:
                raise
            raise EntryError(self.editors[edited[0]].widget, sentence(error)) from None

    def _make_pages(self) -> QTabWidget:
        tabs, level = QTabWidget(), "lane" if self._is_lane else "run"
        for title, page in PAGES.items():
            if fields := [field for field in page if field.only in ("", level)]:
                self.editors |= {f.name: editor_for(f, is_lane=self._is_lane) for f in fields}
                rows = entries(*((f.title, self.editors[f.name].entry) for f in fields))
                scrolling = Scrolling(column(rows, None, margin=12))
                tabs.addTab(holding(column(scrolling, margin=2), "card"), title)
        line_up(tabs)
        return tabs

    def _at_its_field(self, error: SettingError) -> ValueError:
        path = error.path.removeprefix(f"lanes.{self.name.text().strip()}.")
        return at_its_field(self.editors, error, path)

    def _lane_name(self) -> str:
        if not self.name.text().strip():
            raise EntryError(self.name, "give the lane a name")
        return self.name.text().strip()

    def _show(self, fields: dict[str, Any]) -> None:
        for name, editor in self.editors.items():
            editor.show(pick(fields, name), self._key_titles)

    def _attempt(self, action: Callable[[], Awaitable[str]]) -> None:
        async def attempt() -> None:
            try:
                say(self.problem, await action())
            except SettingError as error:
                self.refuse(self._at_its_field(error))
            except ValueError as error:
                self.refuse(error)

        spawn(attempt())

    async def _start_from(self) -> str:
        kind, _, name = (self.starts.currentData() or "").partition(" ")
        if kind == "profile":
            profile = self._preferences.profiles[name]
            self._key_titles = key_titles({"lanes": {name: profile}}) | self._key_titles
            self._show(profile)
        elif kind == "preset":
            self._show(overlay(self.fields(), files.preset(name)))
        if kind and not self.name.text():
            self.name.setText(name)
        return ""

    async def _save_profile(self) -> str:
        name = self._lane_name()
        typed = Settings().changed(self.fields() | {"shares": None}, name)
        checked = await self._run.query(WithoutKeys(typed))
        self._preferences.profiles[name] = msgspec.to_builtins(checked.lanes[name])
        self._preferences.save()
        return f"Saved as the profile {name!r}, without its keys."

    async def _load(self) -> str:
        for path in (await pick_files(self, "Load settings", "", "Settings (*.toml)"))[:1]:
            loaded = files.read_settings(path)
            self._show(overlay(self.fields(), loaded))
            on_pages = {name.partition(".")[0] for name in self.editors}
            others = {key: loaded[key] for key in loaded.keys() - on_pages - {"version"}}
            self._loaded = overlay(self._loaded, others)
            lanes = counted(len(loaded.get("lanes", {})), "lane")
            return f"Loaded {path.name}, with {lanes}. Nothing changes until you apply it."
        return ""


def _difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The changes that make `new` of `old`. Tables are merged, so what was taken out is None."""
    changes = {}
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if before != after:
            are_tables = isinstance(before, dict) and isinstance(after, dict)
            changes[key] = _difference(old[key], new[key]) if are_tables else after
    return changes
