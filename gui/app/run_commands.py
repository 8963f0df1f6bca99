"""The commands that act on the open run. Each method is named after one in `menus` or on a card."""

import time
from functools import partial, partialmethod
from typing import TYPE_CHECKING

import numpy as np

from gui.app.message_bar import MessageBar
from gui.common.async_dialogs import ask, shown
from gui.common.preferences import Preferences
from gui.console.copying import copy_cells
from gui.console.editing import EditJob, RenameRun, SetPriority
from gui.console.export import export_results
from gui.console.retrying import agrees_to_ask_again, agrees_to_resend
from gui.console.row_form import EditRow, row_to_edit
from gui.settings.keys import ask_for_keys
from gui.settings.lane_settings import LaneSettingsDialog
from gui.settings.schedule import ScheduleDialog
from gui.settings.timed import LimitFor, PauseFor
from scheduler.api import commands, queries
from scheduler.api.answers import MOST_IN_A_WHOLE_CELL, State
from scheduler.api.control import Command
from scheduler.api.selections import CellIs, DataColumn, Filter, Ranges
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.masking import MASK
from scheduler.model.wording import counted

if TYPE_CHECKING:  # It brings in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView

_CONFIRM_FROM = 20
_NOTHING_STARTS, _STAYS_PAUSED = "Nothing was started", "The pause will not end by itself"


class RunCommands:
    """Turns a menu's command, and the table's selection, into a command for the run."""

    def __init__(
        self, messages: MessageBar, preferences: Preferences, view: "RunView", lane: str | None
    ) -> None:
        """A `lane` of None is the whole run."""
        self._window, self._messages, self._preferences = view.window(), messages, preferences
        self._view, self._run, self._lane = view, view.run, lane
        # Read now, since the table may change before a coroutine of ours has its turn.
        self._selected = view.table.selected()
        self._cell = view.table.view.current_cell()

    async def pause(self) -> None:
        await (self.unpause() if self._run.snapshot.is_paused else self.pause_now())

    async def pause_now(self) -> None:
        await self._run.apply(commands.Pause(self._lane))

    async def _pause_for_minutes(self, minutes: int) -> None:
        await self._run.apply(commands.Pause(until=time.time() + 60 * minutes))
        if not await self._shown_limits_bind(_STAYS_PAUSED):
            await self.pause_now()

    pause_1 = partialmethod(_pause_for_minutes, 1)
    pause_10 = partialmethod(_pause_for_minutes, 10)
    pause_60 = partialmethod(_pause_for_minutes, 60)

    async def pause_for(self) -> None:
        if await self._shown_limits_bind(_NOTHING_STARTS):
            await shown(PauseFor(self._window, self._run, self._lane))

    async def unpause(self) -> None:
        await self._start(commands.Resume(self._lane, lift_holds=False))

    async def lift_holds(self) -> None:
        await self._start(commands.LiftHolds(self._lane))

    async def go_ahead(self) -> None:
        await self._start(commands.GoAhead())

    async def limit_for(self) -> None:
        page = await self._run.query(queries.Lanes(count=0, chosen=self._lane))
        await shown(LimitFor(self._window, self._run, page.chosen or self._run.snapshot.limits))

    async def end_timed_limits(self) -> None:
        await self._run.apply(commands.EndTemporaryLimits(self._lane))

    async def schedule(self) -> None:
        settings = await self._run.query(queries.CurrentSettings())
        lanes = [lane.name or "" for lane in (await self._run.query(queries.Lanes())).lanes]
        await shown(ScheduleDialog(self._window, self._run, settings, lanes))

    async def rename(self) -> None:
        await shown(RenameRun(self._window, self._run))

    async def undo(self) -> None:
        await self._act(commands.Undo())

    async def redo(self) -> None:
        await self._act(commands.Redo())

    def zoom_in(self) -> None:
        self._view.plots.times.zoom(0.5)

    def zoom_out(self) -> None:
        self._view.plots.times.zoom(2)

    def go_live(self) -> None:
        self._view.plots.times.go_live()

    async def adapt(self) -> None:
        await self._act(commands.Adapt())

    async def find_out(self) -> None:
        await self._act(commands.FindOut(self._lane))
        self._view.tabs.show_page(self._view.diagnosis)

    async def stop_finding_out(self) -> None:
        await self._act(commands.StopFindingOut())

    async def keep_found(self) -> None:
        assert self._lane is not None
        await self._act(commands.KeepFoundLimit(self._lane))

    def edit_limits(self) -> None:
        slots = self._view.limits.cards[None].fields["slots"]
        slots.setFocus()
        slots.selectAll()

    async def run_settings(self) -> None:
        await self._settings(self._lane)

    async def budget(self) -> None:
        await self._settings(None, focus="budget")

    async def add_lane(self) -> None:
        await self._settings("")

    async def keys(self) -> None:
        await ask_for_keys(self._window, self._run)

    async def export(self, kind: str = "") -> None:
        folder, matching = self._preferences.folder, self._view.table.query
        if said := await export_results(
            self._window, self._run, folder, kind, matching, self._selected
        ):
            self._messages.show_answer(said)

    async def report(self) -> None:
        await self.export("html")

    async def retry_failed(self) -> None:
        await self._start(commands.Retry(Filter("failed")))

    async def resend_unknown(self) -> None:
        await self._start(commands.Retry(Filter("unknown")))

    async def give_up_unknown(self) -> None:
        title = f"Cancel {counted(self._run.snapshot.counts.unknown, 'unknown job')}?"
        text = "They were cut off in flight, and may have taken effect. They are not sent again."
        answers = ["Decide later", "Cancel them"]
        if await ask(self._window, title, text, answers, escape=0) == "Cancel them":
            await self._act(commands.Cancel(Filter("unknown")))

    async def front(self) -> None:
        await self._act(commands.Move(Ranges.of(self._selected), to_front=True))
        self._view.table.follow_selection()

    async def back(self) -> None:
        await self._act(commands.Move(Ranges.of(self._selected), to_front=False))

    async def priority(self) -> None:
        [first] = await self._run.query(queries.JobPage([int(self._selected[0])]))
        dialog = SetPriority(self._window, first.priority)
        if await shown(dialog):
            await self._act(commands.Reprioritize(Ranges.of(self._selected), dialog.value.value()))
            self._view.table.follow_selection()

    async def retry(self) -> None:
        if await self._view.table.edits.finish():
            counts = await self._run.query(queries.CountJobs(Ranges.of(self._selected)))
            if counts["flagged"] == counts["all"]:
                await self.ask_again()
            else:
                await self._retry(Ranges.of(self._selected))

    async def retry_edited(self) -> None:
        if await self._view.table.edits.finish():
            await self._retry(Ranges.of(sorted(self._view.table.edits.unsent)))

    async def ask_again(self) -> None:
        await self._ask_again(Ranges.of(self._selected))

    async def ask_flagged(self) -> None:
        """Those that are flagged now, so that no more are sent than the user agreed to."""
        flagged = await self._run.query(queries.FindJobs(Filter("flagged", sort="none")))
        await self._ask_again(Ranges.of(flagged))

    async def cancel(self) -> None:
        jobs = Ranges.of(self._selected)
        counts = await self._run.query(queries.CountJobs(jobs))
        if (count := counts["waiting"] + counts["running"] + counts["unknown"]) >= _CONFIRM_FROM:
            title, text = f"Cancel {count:,} jobs?", "Undo or Retry brings them back."
            if counts["running"]:
                text = f"That stops {counts['running']:,} in flight. {text}"
            if await ask(self._window, title, text, ["Cancel them", "Keep them"]) != "Cancel them":
                return
        await self._act(commands.Cancel(jobs))

    async def edit(self) -> None:
        job, table = int(self._selected[0]), self._view.table
        if not await table.edits.finish():
            return
        line, has_more = await row_to_edit(self._run, job)
        if line.cells:
            form = EditRow(self._window, line, has_more, partial(table.edits.save, job))
            if (ending := await shown(form)) != EditRow.AS_JSON:
                if ending:
                    await self._resend(job)
                return
        text = await self._run.query(queries.JobText(job))
        await shown(EditJob(self._window, self._run, job, text))

    async def edit_cell(self) -> None:
        if self._cell is None or not isinstance(self._cell[1], DataColumn):
            raise InputError("select a cell in one of the input's columns first")
        if self._cell[1].kind != "input":
            raise InputError("only the input's columns can be edited")
        await self._view.table.edits.open(self._cell[0], self._cell[1])

    async def copy(self, *, headers: bool = False) -> None:
        if len(jobs := self._selected):
            table = self._view.table
            cells, columns = table.selected_cells(), table.shown_columns()
            said = await copy_cells(self._run, jobs, cells, columns, headers=headers)
            self._messages.show_answer(said)

    copy_with_headers = partialmethod(copy, headers=True)

    async def only_value(self, *, is_not: bool = False) -> None:
        if self._cell is None or not isinstance(column := self._cell[1], DataColumn):
            raise InputError("select a cell of an input, an answer or an error first")
        [line] = await self._run.query(queries.JobPage([self._cell[0]], True, [column]))
        if MASK in (text := line.cell(column)) or len(text) > MOST_IN_A_WHOLE_CELL:
            raise InputError("a cell that is masked or cut cannot be filtered by. Search instead.")
        self._view.filters.add_cell(CellIs(column, text, is_not))

    without_value = partialmethod(only_value, is_not=True)

    def select_all(self) -> None:
        self._view.table.view.selectAll()

    def find(self) -> None:
        self._view.tabs.show_page(self._view.table)
        self._view.filters.search.setFocus()
        self._view.filters.search.selectAll()

    async def _retry(self, jobs: Ranges) -> None:
        if await agrees_to_resend(self._window, await self._run.query(queries.InDoubt(jobs))):
            await self._start(commands.Retry(jobs))

    async def _resend(self, job: int) -> None:
        [line] = await self._run.query(queries.JobPage([job]))
        if line.flag:
            await self._ask_again(Ranges.of([job]))
        elif line.state is not State.QUEUED:
            await self._retry(Ranges.of([job]))

    async def _ask_again(self, jobs: Ranges) -> None:
        done = await self._run.query(queries.FindJobs(Filter("succeeded", sort="none")))
        chosen = jobs.jobs()
        jobs = Ranges.of(chosen[np.isin(chosen, done, kind="table")])
        outlay = await self._run.query(queries.CostOf(jobs))
        flagged = (await self._run.query(queries.CountJobs(jobs)))["flagged"]
        if not outlay.jobs:
            self._messages.show_answer("None of these jobs has an answer. Retry sends failed ones.")
        elif await agrees_to_ask_again(self._window, outlay, flagged):
            await self._start(commands.SendAgain(jobs))

    async def _settings(self, lane: str | None, focus: str | None = None) -> None:
        window, settings = self._window, await self._run.query(queries.CurrentSettings())
        await shown(LaneSettingsDialog(window, self._run, settings, lane, self._preferences, focus))

    async def _shown_limits_bind(self, otherwise: str) -> bool:
        if not (do_bind := await self._view.limits.apply_what_is_typed()):
            text = f"{otherwise}, because a limit cannot be read. Correct it, or press Esc in it."
            self._messages.show_answer(text)
        return do_bind

    async def _start(self, command: Command) -> None:
        """For whatever sets jobs going: the limits that are shown must bind first."""
        if not await self._view.table.edits.finish():
            return
        if not await self._shown_limits_bind(_NOTHING_STARTS):
            return
        try:
            await self._act(command)
        except MissingSecrets as error:
            if await ask_for_keys(self._window, self._run, error.names):
                await self._act(command)

    async def _act(self, command: Command) -> None:
        receipt = await self._run.apply(command)
        if receipt.text:
            self._messages.show_answer(" ".join([receipt.text, *receipt.notes[:1]]))
