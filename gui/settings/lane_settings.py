"""Every setting of a lane or of the run, with presets and saved profiles."""

from pathlib import Path
from typing import Any

import msgspec
from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QTabWidget, QWidget

from gui.common.async_dialogs import FormDialog, pick_files, spawn
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.settings_fields import PAGES, Field, parse_field, show_field
from gui.common.widgets import (
    button,
    choice,
    choose,
    column,
    form,
    holding,
    line,
    row,
    say,
    text_area,
)
from scheduler.api.commands import ChangeSettings
from scheduler.api.queries import WithoutKeys
from scheduler.config import files
from scheduler.model.errors import InputError
from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.settings import Settings, lane_settings, overlay
from scheduler.providers.presets import provider_presets

Editor = QLineEdit | QPlainTextEdit | QComboBox


def _editor(field: Field, inherits: bool) -> Editor:
    if field.kind == "switch":
        return choice(
            field.title,
            [
                (
                    None,
                    f"As the run, or else {field.hint}" if inherits else f"Default ({field.hint})",
                ),
                (True, "Yes"),
                (False, "No"),
            ],
        )
    if field.kind == "choice":
        options = {
            "provider": {name: each.title for name, each in provider_presets().items()},
            "transport": {"pyreqwest": "pyreqwest", "httpx": "httpx's own"},
            "accounting": {
                "used": "What was used",
                "cap_stays": "The input and max_tokens",
                "produced": "What was used, with max_tokens never reserved",
            },
        }
        return choice(field.title, [(None, "Default"), *options[field.name].items()])
    return (
        text_area(field.title, field.hint, 2)
        if field.kind == "pairs"
        else line(field.title, field.hint)
    )


class LaneSettingsDialog(FormDialog):
    """It changes only the settings that the user has edited, whatever others do meanwhile."""

    def __init__(
        self,
        parent: QWidget,
        run: OpenRun,
        settings: Settings,
        lane: str | None,
        preferences: Preferences,
    ) -> None:
        """A `lane` of None is the whole run, and an empty one is to be named here."""
        super().__init__(
            parent, "Settings of the run" if lane is None else "Lane settings", "Apply"
        )
        self._run, self._is_lane, self._preferences = run, lane is not None, preferences
        self.name = line(
            "Lane name", "a host such as api.example.com, any name, or * for every lane", lane or ""
        )
        self.name.setReadOnly(bool(lane))
        self.editors: dict[str, Editor] = {}
        self._loaded_lanes: dict[str, Any] = {}
        tabs = QTabWidget()
        for title, page in PAGES.items():
            if fields := [f for f in page if f.only in ("", "lane" if self._is_lane else "run")]:
                self.editors |= {field.name: _editor(field, self._is_lane) for field in fields}
                rows = form(*((field.title, self.editors[field.name]) for field in fields))
                tabs.addTab(holding(column(rows, None, margin=6)), title)
        saved = [(f"profile {name}", f"Saved: {name}") for name in preferences.profiles]
        presets = [(f"preset {name}", f"Preset: {name}") for name in files.presets()]
        self.starts = choice("Start from", [(None, "Start from…"), *saved, *presets])
        self.starts.activated.connect(self._start_from)
        if self._is_lane:
            body = column(form(("&Lane", self.name)), (tabs, 1))
            self.lay_out(
                body, self.starts, button("Save as a profile", lambda: spawn(self._save_profile()))
            )
        else:
            self.lay_out(
                row(tabs), self.starts, button("Load a file…", lambda: spawn(self._load()))
            )
        self._settings = settings
        self._show(self._stated_for(lane))
        self.resize(680, 520)

    def fields(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QComboBox):
                value = editor.currentData()
            else:
                text = editor.text() if isinstance(editor, QLineEdit) else editor.toPlainText()
                try:
                    value = parse_field(name, text)
                except ValueError as error:
                    raise InputError(f"{editor.accessibleName()}: {error}") from None
                if name == "success.equals" and value:
                    value = (json_or_none(f"[{value}]".encode()) or [value])[0]
            table, _, key = name.rpartition(".")
            if value is not None:
                (found.setdefault(table, {}) if table else found)[key] = value
        return found

    async def apply(self) -> None:
        lane = self._lane_name() if self._is_lane else None
        old, new = self._stated_for(lane), self.fields()
        editable = sorted({name.split(".")[0] for name in self.editors})
        changes = {key: new.get(key) for key in editable if new.get(key) != old.get(key)}
        for key, table in changes.items():
            if isinstance(table, dict):  # Tables are merged, so what was taken out is cleared.
                changes[key] = dict.fromkeys(old.get(key, {})) | table
        if self._loaded_lanes:
            changes["lanes"] = self._loaded_lanes
        await self._run.apply(ChangeSettings(changes, lane, may_add_lane=True))

    def _stated_for(self, lane: str | None) -> dict[str, Any]:
        rules = self._settings if lane is None else lane_settings(self._settings, lane)
        stated: dict[str, Any] = msgspec.to_builtins(rules)
        return stated

    def _lane_name(self) -> str:
        if not self.name.text().strip():
            raise InputError("give the lane a name")
        return self.name.text().strip()

    def _show(self, fields: dict[str, Any]) -> None:
        for name, editor in self.editors.items():
            value = pick(fields, name)
            if isinstance(editor, QComboBox):
                choose(editor, value)
            elif isinstance(editor, QLineEdit):
                editor.setText(show_field(name, value))
            else:
                editor.setPlainText(show_field(name, value))

    def _start_from(self) -> None:
        kind, _, name = (self.starts.currentData() or "").partition(" ")
        if kind == "profile":
            self._show(self._preferences.profiles[name])
        elif kind == "preset":
            try:
                self._show(overlay(self.fields(), files.preset(name)))
            except InputError as error:
                say(self.problem, str(error), bad=True)
        if kind and not self.name.text():
            self.name.setText(name)

    async def _save_profile(self) -> None:
        try:
            name = self._lane_name()
            typed = Settings().changed(self.fields() | {"shares": None}, name)
            checked = await self._run.query(WithoutKeys(typed))
        except ValueError as error:
            say(self.problem, str(error), bad=True)
            return
        self._preferences.profiles[name] = msgspec.to_builtins(checked.lanes[name])
        self._preferences.save()
        say(self.problem, f"Saved as the profile {name!r}, without its keys.")

    async def _load(self) -> None:
        for path in await pick_files(self, "Load settings", "", "Settings (*.toml)"):
            loaded = files.read_settings(Path(path))
            self._loaded_lanes |= loaded.get("lanes", {})
            self._show(overlay(self.fields(), loaded))
            say(self.problem, f"Loaded {path.name}, with {len(self._loaded_lanes)} lanes.")
