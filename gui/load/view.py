"""Running a load test, with its live plots and its dial."""

import asyncio
from collections.abc import Awaitable, Callable
from math import log10

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from gui.common.async_dialogs import ask, spawn
from gui.common.banner import Banner, Notice
from gui.common.fitting import Scrolling
from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.panel import Plots
from gui.common.widgets import button, column, holding, label, row
from gui.console.notices import notice_of
from gui.load.form import LoadForm
from gui.load.results import Results
from scheduler.api import commands, queries
from scheduler.api.control import Command, RunGone
from scheduler.api.plan import LoadTest
from scheduler.formats.template import split_headers
from scheduler.model.errors import InputError
from scheduler.model.inputs import ReadOptions
from scheduler.model.load_result import LoadProgress, LoadResult

_NOTCHES_PER_DECADE = 20
_INVITATION = "Enter a target and choose a profile. A sweep finds how much the server can take."


class LoadView(QWidget):
    """The page for load tests. It also shows one that another process has begun."""

    asked = Signal(str)

    def __init__(self, need_run: Callable[[str], Awaitable[OpenRun]]) -> None:
        super().__init__()
        self.form, self.results, self.banner = LoadForm(), Results(), Banner()
        self.plots = Plots(0, ["Latency"], strip=False)
        self.testing: asyncio.Task[LoadResult | None] | None = None  # one that was begun here
        self._need_run = need_run
        self._run: OpenRun | None = None
        self._results: list[LoadResult] = []
        self._results_as_of: object = None
        self._fetcher = Fetcher(self._fetch_results)
        self._applied: LoadResult | None = None
        self.start = button("Start the test", self._start_or_stop, primary=True)
        self.dial, self._dial_text = QSlider(Qt.Orientation.Horizontal), label("Live dial", "faint")
        self.dial.setAccessibleName("Live dial")
        self.dial.setRange(0, 4 * _NOTCHES_PER_DECADE)
        self.dial.valueChanged.connect(self._turn)
        left = holding(
            column(
                label("Load test", "heading"),
                (Scrolling(self.form), 1),
                row(self._dial_text, (self.dial, 1)),
                self.start,
            )
        )
        left.setFixedWidth(self.fontMetrics().horizontalAdvance("x") * 46)
        card = holding(
            column(row((self.banner, 1), self.plots.tools), (self.plots, 1), margin=6, spacing=2),
            "card",
        )
        right = column((card, 14), (self.results, 9), spacing=6)
        self.setLayout(row(left, (Scrolling(right), 1), margin=8))
        self.banner.asked.connect(self._on_offer)
        self.results.listing.itemSelectionChanged.connect(self.refresh)
        self.form.target.returnPressed.connect(self._start_or_stop)

    @property
    def test(self) -> LoadProgress | None:
        """The test that is going on."""
        return self._run.snapshot.load_test if self._run and not self._run.is_gone else None

    def show_run(self, run: OpenRun | None) -> None:
        self._fetcher.stop()
        self._run, self._results, self._results_as_of = run, [], None
        self.results.show_results([])

    def refresh(self) -> None:
        run, test, is_busy = self._run, self.test, bool(self.test or self.testing)
        self.start.setText("Stop" if is_busy else "Start the test")
        self.start.setEnabled(not (run and run.is_gone))
        self.form.setEnabled(not is_busy)
        self._show_dial(test)
        self.banner.show_notice(self._notice())
        as_of = run and (run.snapshot.load_results, test and test.steps_done)
        if as_of != self._results_as_of:
            self._results_as_of = as_of
            self._fetcher.start()
        if run is not None and test is not None:
            self.plots.show_run(run, load_test=run.snapshot.load_results)
        else:
            chosen = self._chosen()
            self.plots.show_run(None if chosen is None else run, load_test=chosen)

    def begin(self, options: ReadOptions, *, confirm: bool) -> asyncio.Task[LoadResult | None]:
        self.testing = spawn(self._test(options, confirm))
        return self.testing

    def toggle_pause(self) -> None:
        self._send(commands.PauseLoadTest(not (self.test and self.test.paused)))

    async def _test(self, options: ReadOptions, confirm: bool) -> LoadResult | None:
        try:
            profile, target = self.form.profile(), self.form.target.text().strip()
            if not target:
                raise InputError("enter a URL to test, or choose a job file")
            fixed, templated = split_headers(self.form.headers.toPlainText().splitlines())
            options.recipe.headers |= templated
            test, run = (
                LoadTest(target, profile, options, {"headers": fixed}),
                await self._need_run("Load test"),
            )
            if confirm and not await self._is_confirmed(run, test):
                return None
            await run.apply(commands.StartLoadTest(test))
            return await run.query(queries.FinishedLoadTest())
        except RunGone:
            return None
        finally:
            self.testing = None
            self.refresh()

    async def _is_confirmed(self, run: OpenRun, test: LoadTest) -> bool:
        if not (hosts := await run.query(queries.RemoteHosts(test))):
            return True
        peak = "as many requests a second as it will answer"
        if most := test.profile.peak_rate:
            peak = f"up to {most:,.0f} requests a second"
        text = f"It is not on this machine, and it will get {peak}. Test only what you may."
        title = f"Load {', '.join(hosts[:5])}?"
        return await ask(self, title, text, ["Start", "Cancel"]) == "Start"

    async def _fetch_results(self) -> None:
        if self._run is not None:
            self._results = await self._run.query(queries.LoadResults())
            self.results.show_results(self._results)
            self.refresh()

    def _show_dial(self, test: LoadProgress | None) -> None:
        self.dial.setEnabled(bool(test and not test.profile.sweep))
        self._dial_text.setText(f"Live dial: {test.load:,.0f}{test.unit}" if test else "Live dial")
        if test is not None and not self.dial.isSliderDown():
            self.dial.blockSignals(True)
            self.dial.setValue(round(log10(max(test.load, 1)) * _NOTCHES_PER_DECADE))
            self.dial.blockSignals(False)

    def _notice(self) -> Notice:
        if self._run is not None and (self._run.is_gone or self._run.is_silent):
            return notice_of(self._run, "")
        if (test := self.test) is not None:
            text = f"{test.phase.capitalize()} at {test.load:,.0f}{test.unit}: "
            text += f"{test.sent:,} sent, {test.failed:,} failed."
            paused = Notice("stopped", "Paused", text, (("resume", "Resume"),))
            return paused if test.paused else Notice("going", "Running", text)
        if (chosen := self._chosen()) is None:
            return Notice("going", "", _INVITATION)
        result = self._results[chosen]
        look = "trouble" if result.aborted or result.breaches else "done"
        if result == self._applied:
            return Notice(look, "", f"{result.verdict()} Applied to {result.lane}.")
        offers = (("apply", "Apply it to the lane"),) if result.suggested_limit() else ()
        return Notice(look, "", result.verdict(), offers)

    def _send(self, command: Command) -> None:
        if self._run is not None:
            spawn(self._run.apply(command)).add_done_callback(lambda _: self.refresh())

    def _start_or_stop(self) -> None:
        if self.test is not None:
            self._send(commands.StopLoadTest())
        elif self.testing is None:
            self.begin(ReadOptions(), confirm=True)

    def _turn(self, notch: int) -> None:
        if self.test is not None:
            self._send(commands.TurnLoad(round(10 ** (notch / _NOTCHES_PER_DECADE))))

    def _chosen(self) -> int | None:
        chosen = self.results.listing.chosen()
        return chosen[-1] if chosen and chosen[-1] < len(self._results) else None

    def _on_offer(self, command: str) -> None:
        if command == "resume":
            self.toggle_pause()
        elif command != "apply":
            self.asked.emit(command)
        elif self._run is not None and (chosen := self._chosen()) is not None:
            spawn(self._apply_limit(self._run, self._results[chosen]))

    async def _apply_limit(self, run: OpenRun, result: LoadResult) -> None:
        limit = result.suggested_limit() or {}
        await run.apply(commands.ChangeSettings(limit, result.lane, may_add_lane=True))
        if limit.get("slots", 0) > (run.snapshot.limits.limits.slots or 0):
            await run.apply(commands.ChangeSettings(limit))
        self._applied = result
        self.refresh()
