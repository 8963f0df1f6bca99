"""The commands that act on the open run. Each method is named after one in `menus` or on a card."""

import time
from functools import partialmethod
from typing import TYPE_CHECKING

from gui.app.message_bar import MessageBar
from gui.common.async_dialogs import ask, shown
from gui.common.preferences import Preferences
from gui.console.editing import EditJob, RenameRun, SetPriority
from gui.console.export import export_results
from gui.console.retrying import agrees_to_resend
from gui.settings.keys import ask_for_keys
from gui.settings.lane_settings import LaneSettingsDialog
from gui.settings.schedule import ScheduleDialog
from gui.settings.timed import LimitFor, PauseFor
from scheduler.api import commands, queries
from scheduler.api.control import Command
from scheduler.api.selections import Filter, Ranges
from scheduler.model.errors import MissingSecrets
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
        jobs = Ranges.of(self._selected)
        if await agrees_to_resend(self._window, await self._run.query(queries.InDoubt(jobs))):
            await self._start(commands.Retry(jobs))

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
        job = int(self._selected[0])
        text = await self._run.query(queries.JobText(job))
        await shown(EditJob(self._window, self._run, job, text))

    def select_all(self) -> None:
        self._view.table.view.selectAll()

    def find(self) -> None:
        self._view.tabs.show_page(self._view.table)
        self._view.filters.search.setFocus()
        self._view.filters.search.selectAll()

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
