"""Running a load test, with its live plots and its dial."""

import asyncio
from collections.abc import Awaitable, Callable
from math import log10
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QSlider, QWidget

from gui.common.async_dialogs import ask, spawn
from gui.common.banner import Banner, Standing
from gui.common.plots import Plots
from gui.common.widgets import button, column, holding, label, row
from gui.load.form import LoadForm
from gui.load.results import Results
from scheduler.config.routing import Router
from scheduler.formats.template import split_headers
from scheduler.load.experiment import Experiment
from scheduler.load.targets import read_targets
from scheduler.model.errors import InputError
from scheduler.model.history import History
from scheduler.model.inputs import ReadOptions
from scheduler.model.load_result import LoadResult
from scheduler.session.actions import Operator
from scheduler.session.experiments import SessionExperimentHost
from scheduler.session.session import Session
from scheduler.store import meta

_NOTCHES_PER_DECADE = 20
_INVITATION = "Enter a target and choose a profile. A sweep finds how much the server can take."


class LoadView(QWidget):
    def __init__(self, need_run: Callable[[str], Awaitable[Session]]) -> None:
        super().__init__()
        self.form, self.results, self.banner = LoadForm(), Results(), Banner()
        self.plots = Plots(0, strip=False)
        self.experiment: Experiment | None = None
        self.testing: asyncio.Task[Any] | None = None
        self._need_run = need_run
        self._run: Session | None = None
        self._history = History()
        self._applied: object = None
        self._steps_shown = 0
        self.start = button("Start the test", self._start_or_stop, primary=True)
        self.dial, self._dial_text = QSlider(Qt.Orientation.Horizontal), label("Live dial", "faint")
        self.dial.setAccessibleName("Live dial")
        self.dial.setRange(0, 4 * _NOTCHES_PER_DECADE)
        self.dial.valueChanged.connect(self._turn)
        scroll = QScrollArea()
        scroll.setWidget(self.form)
        scroll.setWidgetResizable(True)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        left = holding(
            column(
                label("Load test", "heading"),
                (scroll, 1),
                row(self._dial_text, (self.dial, 1)),
                self.start,
            )
        )
        left.setFixedWidth(self.fontMetrics().horizontalAdvance("x") * 46)
        right = column(self.banner, (self.plots, 10), (self.results, 11), spacing=6)
        self.setLayout(row(left, (right, 1), margin=8))
        self.banner.asked.connect(self._on_offer)
        self.results.listing.itemSelectionChanged.connect(self._show_chosen)
        self.form.target.returnPressed.connect(self._start_or_stop)

    def show_run(self, run: Session | None) -> None:
        self._run, self._history = run, History()
        self.results.show_results(run.experiments if run else [])

    def refresh(self) -> None:
        test, result = self.experiment, self._chosen()
        self.start.setText("Stop" if self.testing else "Start the test")
        self.form.setEnabled(self.testing is None)
        self.dial.setEnabled(bool(test and not test.profile.sweep))
        if test is None:
            self._dial_text.setText("Live dial")
        elif self._run and test.profile.sweep and len(test.steps) != self._steps_shown:
            self._steps_shown = len(test.steps)
            if test.steps:
                self.results.show_results([*self._run.experiments, test.result()])
        if test is not None:
            now = test.progress()
            setting = f"{now.load:,.0f}{now.unit}"
            if not self.dial.isSliderDown():
                self.dial.blockSignals(True)
                self.dial.setValue(round(log10(max(now.load, 1)) * _NOTCHES_PER_DECADE))
                self.dial.blockSignals(False)
            self._dial_text.setText(f"Live dial: {setting}")
            text = (
                f"{now.phase.capitalize()} at {setting}: {now.sent:,} sent, {now.failed:,} failed."
            )
            paused = Standing("stopped", "PAUSED", text, (("resume", "Resume"),))
            self.banner.show_standing(paused if test.paused else Standing("calm", "", text))
        elif result is not None:
            can_apply = result.suggested_limit() and self._applied is not result
            offers = (("apply", "Apply it to the lane"),) * bool(can_apply)
            text = result.verdict() + f" Applied to {result.lane}." * (self._applied is result)
            self.banner.show_standing(
                Standing(
                    "trouble" if result.aborted or result.breaches else "done",
                    "",
                    text,
                    offers,
                )
            )
        else:
            self.banner.show_standing(Standing("calm", "", _INVITATION))
        self.plots.show_history(
            test.history if test else self._history, self._run.recorder.events if self._run else ()
        )

    def begin(self, options: ReadOptions, *, confirm: bool) -> asyncio.Task[Any]:
        self.testing = spawn(self._test(options, confirm))
        return self.testing

    async def _test(self, options: ReadOptions, confirm: bool) -> LoadResult | None:
        try:
            profile, target = self.form.profile(), self.form.target.text().strip()
            if not target:
                raise InputError("enter a URL to test, or choose a job file")
            fixed, templated = split_headers(self.form.headers.toPlainText().splitlines())
            options.recipe.headers |= templated
            run = self._run = await self._need_run("Load test")
            secrets = run.engine.secrets.copy()
            router = Router(
                secrets.take_from(run.engine.settings.changed({"headers": fixed})),
                secrets,
                dict(run.engine.router.pins),
            )
            targets = await asyncio.to_thread(read_targets, target, options, router)
            if confirm and (hosts := targets.remote_hosts):
                most = profile.peak_rate
                peak = (
                    f"up to {most:,.0f} requests a second"
                    if most
                    else "as many requests a second as it will answer"
                )
                text = f"It is not on this machine, and it will get {peak}. Test only what you may."
                if (
                    await ask(self, f"Load {', '.join(hosts[:5])}?", text, ["Start", "Cancel"])
                    != "Start"
                ):
                    return None
            self.experiment = Experiment(SessionExperimentHost(run), targets, profile, router)
            result = await self.experiment.run()
            self._history = self.experiment.history
            self.results.show_results(run.experiments)
            return result
        finally:
            self.experiment = self.testing = None
            self.refresh()

    def _start_or_stop(self) -> None:
        if self.experiment is not None:
            self.experiment.stop()
        elif self.testing is None:
            self.begin(ReadOptions(), confirm=True)

    def _turn(self, notch: int) -> None:
        if self.experiment is not None:
            self.experiment.take_over(round(10 ** (notch / _NOTCHES_PER_DECADE)))

    def _chosen(self) -> LoadResult | None:
        chosen, results = self.results.listing.chosen(), self._run.experiments if self._run else []
        return results[chosen[-1]] if chosen and chosen[-1] < len(results) else None

    def _show_chosen(self) -> None:
        chosen = self.results.listing.chosen()
        if (
            self._run
            and chosen
            and (data := self._run.file.meta(meta.experiment_history(chosen[-1] + 1)))
        ):
            self._history = History.from_bytes(data)
        self.refresh()

    def _on_offer(self, command: str) -> None:
        if command == "resume" and self.experiment is not None:
            self.experiment.set_paused(False)
        elif self._run and (result := self._chosen()) and (limit := result.suggested_limit()):
            operator = Operator(self._run)
            operator.change(limit, result.lane)
            if limit.get("slots", 0) > (self._run.engine.settings.slots or 0):
                operator.change(limit)
            self._applied = result
        self.refresh()
