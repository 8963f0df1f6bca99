"""The forms for rows that are worked on here: by a command, or by a Python function."""

from gui.batch.forms.base import Filled, RecipeForm, fields, needed
from gui.batch.forms.blanks import Blanks, TemplateLine
from gui.common.async_dialogs import spawn
from gui.common.entries import Entry, blamed_on
from gui.common.widgets import button, line, row
from gui.settings.editors import browse_for_handler
from scheduler.formats.template import split_command
from scheduler.model.inputs import Recipe, SavedRecipe, split_handler

_COMMAND_HELP = (
    "It runs once for each row, with no shell. A cell is one argument, unless it is the whole "
    "command."
)
_HANDLER_HELP = "A Python file, a colon, and the function's name. It is called with each row."


class CommandForm(RecipeForm):
    """Each row becomes a command."""

    def __init__(self, blanks: Blanks) -> None:
        super().__init__()
        self.main = self.command = TemplateLine("Command", blanks, "pytest {{file}}")
        self.lay_out(fields(("Command", Entry(self.command, _COMMAND_HELP))))

    def show_recipe(self, saved: SavedRecipe) -> None:
        self.command.setText(saved.recipe.command or "")

    def filled(self) -> Filled:
        command = self.command.needed("a command").strip()
        with blamed_on(self.command):
            split_command(command)
        return Filled(Recipe(command=command), {})


class HandlerForm(RecipeForm):
    """Each row is given to a Python function."""

    shows = ("handler",)

    def __init__(self) -> None:
        super().__init__()
        self.main = self.handler = line("Function", "work.py:handle")
        browse = button("Browse…", lambda: spawn(browse_for_handler(self.handler)))
        among = row((self.handler, 1), browse, spacing=4)
        self.lay_out(fields(("Function", Entry(self.handler, _HANDLER_HELP, among))))

    def show_recipe(self, saved: SavedRecipe) -> None:
        self.handler.setText(saved.settings.get("handler") or "")

    def filled(self) -> Filled:
        text = needed(self.handler, "a file and a function")
        with blamed_on(self.handler):
            path, name = split_handler(text)
        return Filled(Recipe(handler=True, lane=name), {"handler": f"{path}:{name}"})

    def lane_of(self, saved: SavedRecipe) -> str | None:
        return str(saved.settings.get("handler") or "").rpartition(":")[2]
