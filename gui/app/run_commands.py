"""The commands that act on the open run. Each method is named after one in `menus`."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMainWindow

from gui.common.async_dialogs import ask, shown
from gui.common.preferences import Preferences
from gui.console.editing import EditJob, MendTemplate, SetPriority
from gui.console.export import ExportDialog
from gui.console.retrying import agrees_to_resend
from gui.settings.keys import ask_for_keys
from gui.settings.lane_settings import LaneSettingsDialog
from scheduler.api import commands, queries
from scheduler.api.control import Command
from scheduler.api.selections import Filter, Ranges
from scheduler.model.errors import MissingSecrets
from scheduler.model.wording import counted

if TYPE_CHECKING:  # It brings in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView

_CONFIRM_FROM = 20


class RunCommands:
    """Turns a menu's command, and the table's selection, into a command for the run."""

    def __init__(self, window: QMainWindow, preferences: Preferences, view: "RunView") -> None:
        self._window, self._preferences, self._view, self._run = window, preferences, view, view.run
        # Read now, since the table may change before a coroutine of ours has its turn.
        self._selected = view.table.selected()

    async def pause(self) -> None:
        if self._run.snapshot.is_paused:
            await self.unpause()
        else:
            await self._run.apply(commands.Pause())

    async def unpause(self) -> None:
        await self._resume(commands.Resume())

    async def resume(self) -> None:
        await self._resume(commands.Resume(even_if_throttled=True))

    async def go_ahead(self) -> None:
        await self._run.apply(commands.GoAhead())

    async def adapt(self) -> None:
        await self._run.apply(commands.Adapt())

    def edit_limits(self) -> None:
        slots = self._view.limits.cards[None].fields["slots"]
        slots.setFocus()
        slots.selectAll()

    async def run_settings(self, lane: str | None = None) -> None:
        settings = await self._run.query(queries.CurrentSettings())
        await shown(LaneSettingsDialog(self._window, self._run, settings, lane, self._preferences))

    async def add_lane(self) -> None:
        await self.run_settings("")

    async def keys(self) -> None:
        await ask_for_keys(self._window, self._run)

    async def export(self, kind: str = "") -> None:
        sources = await self._run.query(queries.Sources())
        dialog = ExportDialog(self._window, self._run, sources, self._preferences.folder, kind)
        if await shown(dialog) and dialog.notes:
            await ask(self._window, "Exported", "\n".join(dialog.notes), ["OK"])

    async def report(self) -> None:
        await self.export("html")

    async def retry_failed(self) -> None:
        await self._act(commands.Retry(Filter("failed")))

    async def resend_unknown(self) -> None:
        await self._act(commands.Retry(Filter("unknown")))

    async def give_up_unknown(self) -> None:
        title = f"Give up {counted(self._run.snapshot.counts.unknown, 'unknown job')}?"
        text = "They count as cancelled, whether or not they took effect."
        if await ask(self._window, title, text, ["Keep them", "Give up"], escape=0) == "Give up":
            await self._act(commands.Cancel(Filter("unknown")))

    async def front(self) -> None:
        await self._act(commands.Move(Ranges.of(self._selected), to_front=True))

    async def back(self) -> None:
        await self._act(commands.Move(Ranges.of(self._selected), to_front=False))

    async def priority(self) -> None:
        [first] = await self._run.query(queries.JobPage([int(self._selected[0])]))
        dialog = SetPriority(self._window, first.priority)
        if await shown(dialog):
            await self._act(commands.Reprioritize(Ranges.of(self._selected), dialog.value.value()))

    async def retry(self) -> None:
        jobs = Ranges.of(self._selected)
        if await agrees_to_resend(self._window, await self._run.query(queries.InDoubt(jobs))):
            await self._act(commands.Retry(jobs))

    async def cancel(self) -> None:
        if len(self._selected) >= _CONFIRM_FROM:
            title = f"Cancel {len(self._selected):,} jobs?"
            text = "Running ones are stopped. Retry brings them back."
            if await ask(self._window, title, text, ["Cancel them", "Keep them"]) != "Cancel them":
                return
        await self._act(commands.Cancel(Ranges.of(self._selected)))

    async def edit(self) -> None:
        job = int(self._selected[0])
        text = await self._run.query(queries.JobText(job))
        await shown(EditJob(self._window, self._run, job, text))

    async def mend(self) -> None:
        template = await self._run.query(queries.TemplateOf(int(self._selected[0])))
        await shown(MendTemplate(self._window, self._run, template))

    def select_all(self) -> None:
        self._view.table.view.selectAll()

    def find(self) -> None:
        self._view.tabs.setCurrentWidget(self._view.table)
        self._view.table.search.setFocus()
        self._view.table.search.selectAll()

    async def _resume(self, command: commands.Resume) -> None:
        try:
            await self._run.apply(command)
        except MissingSecrets as error:
            if await ask_for_keys(self._window, self._run, error.names):
                await self._run.apply(command)

    async def _act(self, command: Command) -> None:
        receipt = await self._run.apply(command)
        if not receipt.jobs:  # Otherwise it is an event, which the status bar shows anyway.
            self._window.statusBar().showMessage(receipt.text, 5000)
