"""Small dialogs: one request, one job's line, a priority, the run's name."""

from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QSpinBox, QWidget

from gui.batch.forms.request_form import RequestForm
from gui.common.async_dialogs import FormDialog
from gui.common.entries import Entry, entries
from gui.common.open_run import OpenRun
from gui.common.widgets import line, text_area
from scheduler.api import commands
from scheduler.formats.template import Template
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.masking import MASK
from scheduler.model.spec import NO_JSON, encode_spec


class OneRequest(FormDialog):
    """Adds a single request, typed into a form."""

    def __init__(
        self, parent: QWidget, add: Callable[[commands.AddJobs, QWidget], Awaitable[None]]
    ) -> None:
        super().__init__(parent, "Add one request", "Add")
        self.request, self._add = RequestForm(has_columns=False), add
        self.lay_out(self.request)
        self.resize(640, 400)

    async def apply(self) -> None:
        filled = self.request.filled()
        options = ReadOptions(allow_outside_files=True)  # Any file is one that the user has typed.
        spec = Template(filled.recipe, options=options).apply({})
        spec.meta = NO_JSON
        origin = Input("a request", data=encode_spec(spec))
        options.recipe = Recipe(lane=filled.recipe.lane)
        await self._add(commands.AddJobs([origin], options, filled.settings), self)


class EditJob(FormDialog):
    """Changes one job, as JSON."""

    def __init__(self, parent: QWidget, run: OpenRun, job: int, text: str) -> None:
        super().__init__(parent, "Edit the job", "Save and retry")
        self._run, self._job = run, job
        self.text = text_area("The job")
        self.text.setPlainText(text)
        help = f"The job, as JSON. A key that is shown as {MASK} keeps its value if you leave it."
        self.lay_out(Entry(self.text, help))
        self.resize(680, 460)

    async def apply(self) -> None:
        await self._run.apply(commands.EditJob(self._job, self.text.toPlainText()))


class SetPriority(FormDialog):
    """Asks for a priority."""

    def __init__(self, parent: QWidget, priority: int) -> None:
        super().__init__(parent, "Set priority", "Set")
        self.value = QSpinBox()
        self.value.setRange(-commands.MAX_PRIORITY, commands.MAX_PRIORITY)
        self.value.setValue(priority)
        self.value.selectAll()
        self.value.setAccessibleName("Priority")
        help = "Lower goes first: 1 is urgent, and 10 is the default."
        self.lay_out(entries(("&Priority", Entry(self.value, help))))
        self.setMinimumWidth(420)
        self.value.setFocus()


class RenameRun(FormDialog):
    """Asks for the name under which the run is listed."""

    def __init__(self, parent: QWidget, run: OpenRun) -> None:
        super().__init__(parent, "Rename the run", "Rename")
        self._run, self.name = run, line("Name", text=run.snapshot.title)
        self.name.selectAll()
        self.lay_out(entries(("&Name", Entry(self.name, "Its file keeps its own name."))))
        self.setMinimumWidth(420)
        self.name.setFocus()

    async def apply(self) -> None:
        await self._run.apply(commands.Rename(self.name.text()))
