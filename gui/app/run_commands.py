"""The commands that act on the open run. Each method is named after one in `menus` or on a card."""

import time
from functools import partialmethod

from gui.app.job_commands import NOTHING_STARTS, JobCommands
from gui.common.async_dialogs import shown
from gui.console.editing import RenameRun
from gui.console.export import export_results
from gui.settings.keys import ask_for_keys
from gui.settings.lane_settings import LaneSettingsDialog
from gui.settings.schedule import ScheduleDialog
from gui.settings.timed import LimitFor, PauseFor
from scheduler.api import commands, queries

_STAYS_PAUSED = "The pause will not end by itself"


class RunCommands(JobCommands):
    """Those for the run as a whole, or for a lane, as well as those for jobs."""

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
        if await self._shown_limits_bind(NOTHING_STARTS):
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

    async def export(self, kind: str = "", *, all_rows: bool = False) -> None:
        folder, matching = self._preferences.folder, self._view.table.query
        if said := await export_results(
            self._window, self._run, folder, kind, matching, self._selected, all_rows=all_rows
        ):
            self._messages.show_answer(said)

    export_all = partialmethod(export, all_rows=True)

    async def report(self) -> None:
        await self.export("html")

    def select_all(self) -> None:
        self._view.table.view.selectAll()

    def find(self) -> None:
        self._view.tabs.show_page(self._view.table)
        self._view.filters.search.setFocus()
        self._view.filters.search.selectAll()

    async def _settings(self, lane: str | None, focus: str | None = None) -> None:
        window, settings = self._window, await self._run.query(queries.CurrentSettings())
        await shown(LaneSettingsDialog(window, self._run, settings, lane, self._preferences, focus))
