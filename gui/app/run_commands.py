"""The commands that act on the open run. Each method is named after one in `menus`."""

from typing import TYPE_CHECKING

from gui.common.async_dialogs import ask, shown
from gui.console.editing import EditJob, MendTemplate, SetPriority
from gui.console.export import ExportDialog
from gui.settings.keys import Keys
from gui.settings.lane_settings import LaneSettingsDialog
from scheduler.config.secrets import references
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.settings import ADAPTIVE_SLOTS, DEFAULT_SLOTS
from scheduler.session.actions import Operator
from scheduler.session.job_lists import Query
from scheduler.session.plan import load_handlers

if TYPE_CHECKING:
    from gui.app.window import MainWindow
    from gui.console.view import RunView

_CONFIRM_FROM = 20


class RunCommands:
    def __init__(self, window: "MainWindow", view: "RunView") -> None:
        self._window, self._view, self._run = window, view, view.run
        self._operator = Operator(view.run)

    def pause(self) -> object:
        if self._run.engine.core.limiter.paused:
            return self.unpause()
        self._operator.pause()
        return None

    async def unpause(self) -> None:
        if await self._can_start() and self._run.engine.core.limiter.paused:
            self._operator.resume()

    async def resume(self) -> None:
        if await self._can_start():
            self._operator.lift_all_holds()

    def go_ahead(self) -> None:
        self._operator.go_ahead()

    def adapt(self) -> None:
        more_room = (
            {"slots": ADAPTIVE_SLOTS} if self._run.engine.settings.slots == DEFAULT_SLOTS else {}
        )
        self._operator.change({"adaptive": True, **more_room})

    def edit_limits(self) -> None:
        slots = self._view.limits.cards[None].fields["slots"]
        slots.setFocus()
        slots.selectAll()

    async def run_settings(self, lane: str | None = None) -> None:
        await shown(LaneSettingsDialog(self._window, self._run, lane, self._window.preferences))

    async def add_lane(self) -> None:
        await self.run_settings("")

    async def keys(self) -> None:
        engine = self._run.engine
        configs = dict.fromkeys(engine.router.config(lane.name) for lane in engine.core.lanes)
        names = dict.fromkeys(name for config in configs for name in references(config.options))
        await shown(Keys(self._window, self._run, list(names)))

    async def export(self, kind: str = "") -> None:
        dialog = ExportDialog(self._window, self._run, self._window.preferences.folder, kind)
        if await shown(dialog) and dialog.notes:
            await ask(self._window, "Exported", "\n".join(dialog.notes), ["OK"])

    async def report(self) -> None:
        await self.export("html")

    async def retry_failed(self) -> None:
        await self._operator.retry(await self._all("failed"))

    async def resend_unknown(self) -> None:
        await self._operator.retry(await self._all("unknown"))

    async def give_up_unknown(self) -> None:
        await self._operator.cancel(await self._all("unknown"))

    async def front(self) -> None:
        self._tell(await self._operator.move(self._selected(), to_front=True), "waiting")

    async def back(self) -> None:
        self._tell(await self._operator.move(self._selected(), to_front=False), "waiting")

    async def priority(self) -> None:
        jobs = self._selected()
        dialog = SetPriority(self._window, self._run.engine.core.jobs.priority[jobs[0]])
        if await shown(dialog):
            self._tell(await self._operator.reprioritize(jobs, dialog.value.value()), "unfinished")

    async def retry(self) -> None:
        self._tell(await self._operator.retry(self._selected()), "failed, cancelled or unknown")

    async def cancel(self) -> None:
        jobs = self._selected()
        if len(jobs) >= _CONFIRM_FROM:
            title, text = (
                f"Cancel {len(jobs):,} jobs?",
                "Running ones are stopped. Retry brings them back.",
            )
            if await ask(self._window, title, text, ["Cancel them", "Keep them"]) != "Cancel them":
                return
        self._tell(await self._operator.cancel(jobs), "unfinished")

    async def edit(self) -> None:
        await shown(EditJob(self._window, self._run, self._selected()[0]))

    async def mend(self) -> None:
        row = self._run.file.job(self._selected()[0])
        source = next((s for s in self._run.file.sources() if row and s.number == row.source), None)
        if source is None or not source.recipe or '"handler"' in source.recipe:
            raise InputError("this job was not made from a template")
        await shown(MendTemplate(self._window, self._run, source))

    def select_all(self) -> None:
        self._view.table.view.selectAll()

    def find(self) -> None:
        self._view.tabs.setCurrentWidget(self._view.table)
        self._view.table.search.setFocus()
        self._view.table.search.selectAll()

    async def _can_start(self) -> bool:
        try:
            self._run.require_secrets()
        except MissingSecrets as error:
            if not await shown(Keys(self._window, self._run, error.names)):
                return False
            self._run.require_secrets()
        await load_handlers(self._run)
        return True

    def _selected(self) -> memoryview:
        return self._view.table.selected().data

    async def _all(self, state: str) -> memoryview:
        return (await self._view.table.finder.find(Query(state))).data

    def _tell(self, changed: int, kind: str) -> None:
        if not changed:
            self._window.statusBar().showMessage(
                f"Nothing changed: that applies to {kind} jobs.", 5000
            )
