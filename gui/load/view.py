"""The page of load tests: their list and the dial, beside a set-up, a result or a comparison."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from gui.common.async_dialogs import ask, shown, spawn
from gui.common.banner import Banner, Notice
from gui.common.fitting import Scrolling
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.widgets import button, column, holding, label, row
from gui.console.notices import notice_of
from gui.load.charts import Charts
from gui.load.comparison import ComparisonPage
from gui.load.dialogs import RenameTest, agreed_to, change_keys, delete_tests, recipe_of
from gui.load.exporting import export_load_tests
from gui.load.listing import LoadTestListing
from gui.load.records import Records
from gui.load.result_page import ResultPage
from gui.load.set_up_page import SetUpPage
from gui.load.steering import Steering
from scheduler.api import commands, queries
from scheduler.api.control import Command, RunGone
from scheduler.model.errors import InputError
from scheduler.model.inputs import SavedRecipe
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_test import LoadTest

Prepare = Callable[[], Awaitable[tuple[LoadTest, dict[str, str]]]]


class LoadView(QWidget):
    """It also shows and steers a test that another process has begun.

    The methods that end in `_test` or `_tests` are the commands of the Test menu.
    """

    asked = Signal(str)  # a command of the window
    said = Signal(str)
    changed = Signal()  # in which commands apply
    ended = Signal(str)  # the verdict of a test that was begun here

    def __init__(
        self,
        parent: QWidget,
        need_run: Callable[[str], Awaitable[OpenRun]],
        preferences: Preferences,
    ) -> None:
        """Each part is made in its place, because Qt styles it anew each time that it is moved."""
        super().__init__(parent)
        self.testing: asyncio.Task[LoadRecord | None] | None = None  # one that was begun here
        self.records, self._need_run = Records(None, self._show), need_run
        self._told: object = None
        self._starting: LoadTest | None = None
        self._preferences, self.pages = preferences, QStackedWidget(self)
        self.set_up = SetUpPage(
            self.pages, need_run, preferences, self.start_test, self._show_the_latest
        )
        self.form, self._results = self.set_up.form, Scrolling(holder := column(), self.pages)
        self.result = ResultPage(self._results.content, self.asked.emit)
        holder.addWidget(self.result)
        self.comparison = ComparisonPage(self.pages, self.asked.emit)
        self.listing, self.steering, self.banner = (
            LoadTestListing(self.asked.emit, self.applies),
            Steering(self._steer),
            Banner(),
        )
        self.new, self.compare = button("New test", self.new_test), button("", self.compare_tests)
        self._hint = label("Tick tests to compare them.", "faint")
        for page in (self.set_up, self._results, self.comparison):
            self.pages.addWidget(page)
        top = row(label("Load tests", "heading"), None, self.new)
        self._side = holding(
            column(top, self.steering, (self.listing, 1), self._hint, self.compare, spacing=6)
        )
        self._side.setFixedWidth(self.fontMetrics().horizontalAdvance("x") * 33)
        self.setLayout(row(self._side, (column(self.banner, (self.pages, 1)), 1), margin=8))
        self.banner.asked.connect(self.asked)
        self.form.said.connect(self.said)
        self.listing.chose.connect(lambda: self.records.choose(self.listing.chosen))
        self.result.said.connect(self.said)
        self._show()

    @property
    def numbers(self) -> list[int]:
        """Those of the tests that are shown, with the baseline first."""
        if self.pages.currentWidget() is self.comparison:
            return [record.number for record in self.comparison.records]
        return self.records.chosen

    def applies(self, command: str) -> bool:
        run, records = self.records.run, self.records
        is_there, is_one = not (run and run.is_gone), len(records.chosen) == 1
        is_live = records.going_on is not None and records.going_on.number in records.chosen
        is_free = is_there and not (records.going_on or self.testing)
        conditions = {
            "start_test": is_free and self.pages.currentWidget() is self.set_up,
            "repeat_test": is_free and is_one,
            "edit_test": is_there and is_one,
            "rename_test": is_there and is_one,
            "delete_tests": is_there and bool(records.chosen) and not is_live,
            "compare_tests": is_there and len(records.listed) > 1,
            "stop_test": records.going_on is not None,
            "export": is_there and bool(records.listed),
        }
        return conditions.get(command, is_there)

    def show_run(self, run: OpenRun | None) -> None:
        self.form.show_run(run)
        self.records.close()
        self.records = Records(run, self._show)
        self.result.show_run(run)
        self._show()
        self.records.poll()
        if run is not None:
            run.gone.connect(self._show)

    def refresh(self) -> None:
        self.records.poll()
        self._show_state()
        self.result.refresh_limit()
        self.result.refresh_plots()

    def recipe_in_hand(self) -> SavedRecipe | None:
        """So that a missing key is asked for by its header and its server."""
        return None if self._starting is None else recipe_of(self._starting)

    def focus_first(self) -> None:
        if self.set_up.isVisible():
            self.form.focus_first()
        else:
            self.listing.setFocus()

    def stop(self) -> None:
        """For when its window has closed. It is deleted once it waits for no test."""
        self.blockSignals(True)
        self.form.stop()
        self.result.plots.stop()
        for charts in self.findChildren(Charts):
            charts.stop()
        self.records.close()
        if self.testing is None:
            self.deleteLater()
        else:
            self.testing.add_done_callback(lambda _: self.deleteLater())

    def begin(self, test: LoadTest, *, asks: bool) -> asyncio.Task[LoadRecord | None]:
        """Run a test as it is given, and show its set-up in the form."""

        async def prepare() -> tuple[LoadTest, dict[str, str]]:
            await self.form.show_test(test)
            return test, {}

        return self._begin(prepare, asks)

    def new_test(self) -> None:
        self.records.choose([])
        self.form.focus_first()

    def start_test(self) -> None:
        if self.applies("start_test"):
            self._begin(self.form.filled, asks=True)

    def repeat_test(self) -> None:
        async def prepare() -> tuple[LoadTest, dict[str, str]]:
            return await self._chosen_set_up(), {}

        if self.applies("repeat_test"):
            self._begin(prepare, asks=True)

    async def edit_test(self) -> None:
        if not self.applies("edit_test"):
            return
        test, title = await self._chosen_set_up(), "Replace the set-up in the form?"
        text, answers = "What you have typed there has not been run.", ["Replace", "Cancel"]
        if self.form.is_edited and await ask(self, title, text, answers) != "Replace":
            return
        await self.form.show_test(test)
        self.set_up.show_problem(None)
        self.new_test()

    async def rename_test(self) -> None:
        run, records = self.records.run, self.records.shown
        if run and records and await shown(RenameTest(self, run, records[0])):
            self.records.forget()

    async def delete_tests(self) -> None:
        records = self.records
        if records.run is None or not self.applies("delete_tests"):
            return
        chosen = [test for test in records.listed if test.number in records.chosen]
        if await delete_tests(self, records.run, chosen):
            records.forget()

    async def change_keys(self) -> None:
        """Those of the test that is shown, or else of the latest."""
        if (run := self.records.run) is not None:
            numbers = self.records.chosen or [each.number for each in self.records.listed]
            self._say(await change_keys(self, run, numbers[-1] if numbers else None))

    def compare_tests(self) -> None:
        """All that had a success, if there are two, or else back to one."""
        if len(self.records.chosen) > 1:
            self.records.choose(self.records.chosen[-1:])
        else:
            served = [test for test in self.records.listed if test.p95 is not None]
            tests = served if len(served) > 1 else self.records.listed
            self.records.choose([test.number for test in tests])

    async def export_tests(self) -> None:
        if (run := self.records.run) is not None:
            folder = self._preferences.folder
            self._say(await export_load_tests(self, run, self.numbers, folder))

    def pause_test(self) -> None:
        self._show_state()  # It is not kept up while it is out of sight.
        self.steering.toggle_pause()

    def stop_test(self) -> None:
        self.steering.stop_test()

    def _begin(self, prepare: Prepare, asks: bool) -> asyncio.Task[LoadRecord | None]:
        self.testing = spawn(self._test(prepare, asks))
        self._show_state()
        return self.testing

    async def _test(self, prepare: Prepare, asks: bool) -> LoadRecord | None:
        is_from_the_form = prepare == self.form.filled
        self.set_up.show_problem(None)
        try:
            test, keys = await prepare()
            self._starting, run = test, await self._need_run("Load test")
            if (agreed := await agreed_to(self, run, test, keys) if asks else test) is None:
                return None
            receipt = await run.apply(commands.StartLoadTest(agreed, keys))
            self.form.is_edited &= not is_from_the_form
            self._say(" ".join(receipt.notes))
            self.refresh()
            record = await run.query(queries.FinishedLoadTest())
            self.ended.emit(str(record.verdict))
            return record
        except RunGone:
            return None
        except InputError as error:
            if not (is_from_the_form and self.set_up.isVisible()):
                raise
            self.set_up.show_problem(error)
            return None
        finally:
            self.testing = self._starting = None
            self.refresh()

    async def _chosen_set_up(self) -> LoadTest:
        run = await self._need_run("Load test")
        return await run.query(queries.LoadTestSetUp(self.records.chosen[0]))

    async def _steer(self, command: Command) -> None:
        if self.records.run is not None and self.records.going_on:
            await self.records.run.apply(command)
            self._show_state()

    def _say(self, text: str) -> None:
        if text:
            self.said.emit(text)

    def _show_the_latest(self) -> None:
        self.records.choose([test.number for test in self.records.listed[-1:]])

    def _show(self) -> None:
        records = self.records.shown
        self.listing.show_tests(self.records.listed, self.records.chosen)
        if not self.records.chosen:
            self.pages.setCurrentWidget(self.set_up)
        elif len(records) == 1:
            if self.set_up.isAncestorOf(self.focusWidget() or self):
                self.listing.setFocus()
            self.pages.setCurrentWidget(self._results)
            self.result.show_record(records[0])
        elif records:
            self.pages.setCurrentWidget(self.comparison)
            self.comparison.show_records(records)
        self._show_state()

    def _show_state(self) -> None:
        run, test, count = self.records.run, self.records.going_on, len(self.records.listed)
        self._side.setVisible(bool(count or test))
        self.steering.show_test(test)
        self.compare.setText("Stop comparing" if len(self.records.chosen) > 1 else "Compare all")
        self.compare.setVisible(self.applies("compare_tests"))
        self._hint.setVisible(self.applies("compare_tests") and test is None)
        can_start = self.applies("start_test")
        self.set_up.show_state(can_start=can_start, is_busy=bool(test), has_tests=bool(count))
        for command, each in self.result.buttons.items():
            each.setEnabled(self.applies(command))
        self.banner.setVisible(is_cut_off := bool(run and (run.is_gone or run.is_silent)))
        if run is not None and is_cut_off:
            self.banner.show_notice(_cut_off(run))
        state = (self.pages.currentWidget(), len(self.records.shown), count, bool(self.testing))
        if (told := (state, test and (test.paused, test.is_stopping))) != self._told:
            self._told = told
            self.changed.emit()


def _cut_off(run: OpenRun) -> Notice:
    """A run that was closed in good order gets no green, which would read as the verdict."""
    notice = notice_of(run, "")
    if notice.headline != "Finished":
        return notice
    text = "The process that owned this run has closed it. Open it here for its final results."
    return notice._replace(look="", headline="", text=text)
