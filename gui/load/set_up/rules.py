"""A load test's own success rule and connection settings, in the fields that a lane has."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from gui.batch.forms.base import watch
from gui.common.entries import entries
from gui.common.settings_pages import FIELDS, PAGES
from gui.load.set_up.options import Options
from gui.settings.editors import at_its_field, editor_for, values_in
from scheduler.model.json_fields import pick
from scheduler.model.settings import SettingError, Settings

_SUCCESS = [field.name for field in PAGES["Success"]]
_CONNECTION = ["proxy", "ca_file", "client_cert", "client_key"]
SHOWN = {"success", *_CONNECTION}
_STATUSES = FIELDS["success.statuses"]._replace(
    help="The HTTP statuses that count as success, as in 200, 404.", default="200 to 299"
)


class Rules(QObject):
    """Its owner lays out the forms `success` and `connection`. An empty field is as the run's."""

    changed = Signal()

    def __init__(self, options: Options) -> None:
        super().__init__()
        fields = FIELDS | {_STATUSES.name: _STATUSES}
        self.editors = {
            name: editor_for(fields[name], is_lane=True) for name in (*_SUCCESS, *_CONNECTION)
        }
        self.success = entries(*self._rows(_SUCCESS))
        own = options.rows("timeout", "http", "reuse")
        self.connection = entries(*own, *self._rows(_CONNECTION))
        for editor in self.editors.values():
            watch(editor.entry, self.changed.emit)

    def show_settings(self, settings: Mapping[str, Any]) -> None:
        for name, editor in self.editors.items():
            editor.show(pick(dict(settings), name), {})

    def filled(self) -> dict[str, Any]:
        """Raises InputError."""
        settings = values_in(self.editors)
        try:
            Settings().changed(settings)
        except SettingError as error:
            raise at_its_field(self.editors, error, error.path) from None
        return settings

    def _rows(self, names: list[str]) -> list[tuple[str, QWidget]]:
        return [(FIELDS[name].title, self.editors[name].entry) for name in names]
