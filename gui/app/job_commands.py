"""The commands that act on jobs and their cells. Each method is named after one in `menus`."""

from functools import partial, partialmethod
from typing import TYPE_CHECKING

import numpy as np

from gui.app.corrections import agrees_to_old_rows, correct
from gui.app.message_bar import MessageBar
from gui.common.async_dialogs import ask, shown
from gui.common.preferences import Preferences
from gui.console.copying import copy_cells
from gui.console.editing import EditJob, SetPriority
from gui.console.retrying import agrees_to_ask_again, agrees_to_resend
from gui.console.row_form import EditRow, row_to_edit
from gui.settings.keys import ask_for_keys
from scheduler.api import commands, queries
from scheduler.api.answers import MOST_IN_A_WHOLE_CELL, State
from scheduler.api.control import Command
from scheduler.api.selections import CellIs, DataColumn, Filter, Jobs, Ranges
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.masking import MASK
from scheduler.model.wording import counted

if TYPE_CHECKING:  # It brings in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView

_CONFIRM_FROM = 20
_IN_PLACE_OF_AN_EDIT = (
    "Only inputs can be edited. For another result, right-click the row to send it again, "
    "or change the recipe."
)
NOTHING_STARTS = "Nothing was started"


class JobCommands:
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

    async def retry_failed(self) -> None:
        if await self._agrees_to_old_rows(await self._failed()):
            await self._start(commands.Retry(Filter("failed")))

    async def retry_group(self) -> None:
        """The one that is chosen among the failures."""
        chosen = self._view.failures.chosen()
        if not await self._agrees_to_old_rows(await self._failed(chosen.group)):
            return
        if await agrees_to_resend(self._window, chosen.unknown):
            # One that has become unknown since the user looked is not sent without a warning.
            jobs = Filter("all" if chosen.unknown else "failed", failure_group=chosen.group)
            await self._start(commands.Retry(jobs))

    async def correct_failed(self) -> None:
        in_hand = self._view.table.current_batch()
        await correct(self._window, self._run, await self._failed(), in_hand)

    async def correct_group(self) -> None:
        failed = await self._failed(self._view.failures.chosen().group)
        await correct(self._window, self._run, failed, None)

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
                return
            failed = await self._failed()
            if await self._agrees_to_old_rows(failed[np.isin(failed, self._selected)]):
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
            self._messages.show_answer(_IN_PLACE_OF_AN_EDIT)
        else:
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

    async def _failed(self, group: int | None = None) -> Jobs:
        failed = Filter("failed", sort="none", failure_group=group)
        return await self._run.query(queries.FindJobs(failed))

    async def _agrees_to_old_rows(self, failed: Jobs) -> bool:
        """A row that was edited here is not an old one."""
        old = failed[~np.isin(failed, list(self._view.table.edits.unsent))]
        return await agrees_to_old_rows(self._window, self._run, old)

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

    async def _shown_limits_bind(self, otherwise: str) -> bool:
        if not (do_bind := await self._view.limits.apply_what_is_typed()):
            text = f"{otherwise}, because a limit cannot be read. Correct it, or press Esc in it."
            self._messages.show_answer(text)
        return do_bind

    async def _start(self, command: Command) -> None:
        """For whatever sets jobs going: the limits that are shown must bind first."""
        if not await self._view.table.edits.finish():
            return
        if not await self._shown_limits_bind(NOTHING_STARTS):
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
