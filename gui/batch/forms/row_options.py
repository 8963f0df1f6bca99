"""What any kind of work can have: an id, a priority, a lane, and a folder for its replies."""

import os

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gui.batch.forms.base import ColumnBox, Filled, rare_fields, watch
from gui.batch.forms.blanks import Blanks, TemplateLine
from gui.common.async_dialogs import spawn
from gui.common.entries import Entry, EntryError
from gui.common.widgets import button, line, row, tip
from gui.settings.editors import browse_for_folder
from scheduler.model.inputs import SavedRecipe

_LANE_HELP = (
    "A lane is a group of rows that share a key and limits, such as those of one region or "
    "account. Leave it empty for one lane for each server."
)


class RowOptions(QWidget):
    """The id column follows the data until the user or a recipe has chosen one."""

    changed = Signal()

    def __init__(self, blanks: Blanks) -> None:
        super().__init__()
        self.id_column = ColumnBox("Id column", blanks, "Automatic")
        self.priority_column = ColumnBox("Priority column", blanks, "Automatic")
        self.lane = TemplateLine("Lane", blanks, "Rows that share a key and limits")
        self.lane.setToolTip(tip(_LANE_HELP))
        self.save_to = line("Save replies in", "A folder")
        self.save_to.setToolTip("Each good reply becomes a file there.")
        self._likely_id: str | None = None
        self._id_was_chosen = False
        self._has_template = self._has_replies = True
        browse = button(
            "Browse…", lambda: spawn(browse_for_folder(self.save_to, "Save replies in"))
        )
        self._rows = rare_fields(
            ("Id from", Entry(self.id_column)),
            ("Priority from", Entry(self.priority_column)),
            ("Lane", Entry(self.lane)),
            ("Save replies in", Entry(self.save_to, "", row((self.save_to, 1), browse, spacing=4))),
        )
        self.setLayout(self._rows)
        self.id_column.currentIndexChanged.connect(lambda: setattr(self, "_id_was_chosen", True))
        watch(self, self.changed.emit)

    def summary(self) -> str:
        name = self.id_column.column() if self._has_template else None
        lane = self.lane.text().strip()
        return " · ".join(filter(None, (name and f"Id: {name}", lane and f"Lane: {lane}")))

    def suit(self, *, has_template: bool, has_replies: bool) -> None:
        self._has_template, self._has_replies = has_template, has_replies
        for number, is_shown in ((0, has_template), (1, has_template), (3, has_replies)):
            self._rows.setRowVisible(number, is_shown)

    def suggest_id(self, name: str | None) -> None:
        self._likely_id = name
        if not self._id_was_chosen:
            self.id_column.show_column(name)

    def show_recipe(self, saved: SavedRecipe, automatic_lane: str | None) -> None:
        recipe = saved.recipe
        self._id_was_chosen = recipe.is_set
        self.id_column.show_column(recipe.id_column if recipe.is_set else self._likely_id)
        self.priority_column.show_column(recipe.priority_column)
        self.lane.setText(recipe.lane if recipe.lane and recipe.lane != automatic_lane else "")
        self.save_to.setText(saved.settings.get("save_to") or "")

    def add_to(self, filled: Filled) -> None:
        recipe, lane = filled.recipe, self.lane.checked().strip()
        if "{{" in lane and not self._has_template:
            raise EntryError(self.lane, "a file that is sent as it is names its own lanes")
        recipe.lane = lane or recipe.lane
        if self._has_template:
            recipe.id_column = self.id_column.checked()
            recipe.priority_column = self.priority_column.checked()
        if self._has_replies and (folder := self.save_to.text().strip()):
            filled.settings["save_to"] = os.path.abspath(os.path.expanduser(folder))
