"""The page of load tests, worked by clicks and keys and judged by the server's log."""

import asyncio
import socket
import threading
from itertools import pairwise

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from gui.common.graphs import Legend
from gui.load import scales
from gui.load.charts import Chart
from gui.load.dial import notches_around, parse_load
from gui.load.dialogs import RenameTest
from gui.load.exporting import LoadExportDialog
from gui.settings.keys import Keys
from scheduler.api import commands
from scheduler.api.plan import Plan
from scheduler.model.load_comparison import comparison_in_words
from scheduler.model.load_tables import headline_figures
from scheduler.model.load_wording import amount
from scheduler.session import load_tests
from scheduler.session.opening import open_run
from tests.support.load_page import click_card, ended, load_test, open_tab, set_up, start
from tests.support.server import Reply
from tests.support.stored_tests import MadeUp, records_in, run_with
from tests.support.window import (
    CTRL,
    answer,
    click,
    dialog,
    enter,
    in_front,
    pick_from_menu,
    press_pause,
    session,
    until,
)

HOSTILE = "=<b>1</b> &amp; <img src=x>"


async def reopened(window, *tests):
    await window.workspace.open(await run_with(*tests))
    await ended(window.load_view, len(tests))
    await in_front(window)
    return window.load_view


def test_the_dial_steers_a_test_and_each_setting_becomes_a_point_of_its_curve(in_window, serve):
    server = serve(lambda _: Reply(delay=0.02))

    async def more(count):
        wanted = len(server.log) + count
        await until(lambda: len(server.log) >= wanted)

    async def scene(window):
        view = await start(window, load_test(server.url, slots=1, duration=600))
        steering, dial = view.steering, view.steering.dial
        await more(30)
        assert server.most_open == 1 and view.result.isVisible()
        far_right = QPoint(dial.slider.width() - 3, dial.slider.height() // 2)
        QTest.mouseClick(dial.slider, Qt.MouseButton.LeftButton, pos=far_right)
        await until(lambda: server.most_open > 1)
        await more(60)
        assert (server.most_open, dial.box.text()) == (2, "2")
        slider, across = dial.slider, QPoint(dial.slider.width() // 10, 0)
        handle = slider.rect().center() - across * 3
        QTest.mousePress(slider, Qt.MouseButton.LeftButton, pos=handle)
        for tenths, load in ((8, "10"), (3, "5")):
            QTest.mouseMove(slider, handle + across * tenths)
            assert dial.box.text() == load
            await more(10)
        assert server.most_open == 2
        QTest.mouseRelease(slider, Qt.MouseButton.LeftButton, pos=handle + across * 3)
        await until(lambda: server.most_open == 5)
        await more(150)

        press_pause(window)
        await until(lambda: steering.state.text() == "● Paused")
        assert window.windowTitle().startswith("Paused")
        click(steering.pause)
        await until(lambda: steering.state.text() == "● Running")
        await more(5)
        click(steering.stop)
        record = await ended(view, 1)
        assert dict(view.result.figures.figures)["Sent, whole test"] == f"{len(server.log):,}"
        assert view.result.figures.figures == headline_figures(record)
        throughput, latency = await until(
            lambda: len(shown := view.result.against_load.charts.shown) == 2 and shown
        )
        assert (throughput.x.title, throughput.lines[0].x) == (
            "slots (requests at once)",
            [1, 2, 5],
        )
        assert [line.name for line in latency.lines] == ["p50", "p95"]
        assert not window.commands["pause"].isEnabled()

    in_window(scene)


def test_typing_outlasts_a_ramp_and_a_second_stop_does_not_wait(in_window, serve):
    released = threading.Event()
    server = serve(lambda _: released.wait(60) and Reply())

    async def scene(window):
        test = load_test(server.url, rate=5, shape="ramp", peak=500, duration=600)
        view = await start(window, test)
        steering, box = view.steering, view.steering.dial.box
        await until(lambda: server.open)
        await in_front(window)
        click(box)
        enter(box, "lots")
        assert "enter a rate" in steering.dial.problem.text().lower()
        box.selectAll()
        QTest.keyClicks(box, "0.")
        before = steering.stage.text()
        await until(lambda: steering.stage.text() != before)
        QTest.keyClicks(box, "5")
        QTest.keyClick(box, Qt.Key.Key_Return)
        await until(lambda: steering.stage.text() == "By the dial: 0.5 a second")
        QTest.keyClick(box, Qt.Key.Key_Up)
        await until(lambda: view.records.going_on.load == 0.55)

        window.do("load")  # Another page stays in front while the test is paused and resumed.
        for is_paused in (True, False):
            window.do("pause")
            await until(lambda: view.records.going_on.paused == is_paused)  # noqa: B023
        assert not view.isVisible()
        window.do("load")

        window.close()
        assert "during a load test" in await answer(window, "Keep testing")
        await in_front(window)
        box.setFocus()
        QTest.keyClick(box, Qt.Key.Key_Period, CTRL)
        await until(lambda: steering.stop.text() == "Stop now")
        assert steering.stop.hasFocus()
        click(steering.stop)
        record = await ended(view, 1)
        assert server.open and record.result.succeeded == 0

    try:
        in_window(scene)
    finally:
        released.set()


def test_a_rate_sweep_is_run_again_edited_and_compared(in_window, serve):
    server = serve()

    async def scene(window):
        sweep = {"sweep": "rate", "sweep_values": [20, 40], "duration": 0.5}
        view = await start(window, load_test(f"{server.url}/first", "Before", **sweep))
        await ended(view, 1)
        assert server.paths == ["/first"] * 30 and not view.steering.dial.isVisible()
        open_tab(view.result, "Breakdown")
        steps = view.result.breakdown.cards[1].cells.table
        assert [row[1] for row in steps.rows] == ["10", "20"]

        click(view.result.buttons["repeat_test"])
        await ended(view, 2)
        assert server.paths == ["/first"] * 60

        await view.form.show_test(load_test(f"{server.url}/other", slots=1))
        click(view.result.buttons["edit_test"])
        await until(view.form.isVisible)
        view.form.name.setText("After")
        click(view.set_up.start)
        await ended(view, 3)
        assert server.paths == ["/first"] * 90

        click_card(view, 1, tick=True)
        page = view.comparison
        await until(lambda: page.isVisible() and page.against_load.shown)
        assert page.table.cells.table.headings == ["", "#1 · Before", "#3 · After"]
        lines = page.against_load.shown[0].lines
        assert [(line.name, line.x) for line in lines] == [
            ("#1 · Before", [20, 40]),
            ("#3 · After", [20, 40]),
        ]
        open_tab(page, "Over time")
        assert len((await until(lambda: page.over_time.shown))[0].lines) == 2
        click_card(view, 2)
        await until(lambda: view.result.isVisible() and view.result.record.number == 2)

    in_window(scene)


def test_a_closed_port_is_red_with_its_cause(in_window):
    async def scene(window):
        view = await start(window, load_test(url, sweep="slots", sweep_values=[2], duration=0.3))
        await ended(view, 1)
        page = view.result
        assert page.verdict.property("role") == "trouble" and not page.verdict.apply.isVisible()
        assert "connect" in page.verdict.headline.text()
        assert dict(page.figures.figures)["p95"] == "–"  # noqa: RUF001
        assert page.replies.isVisible() and "refused" in page.replies.reply.toPlainText()
        window.messages.show_answer(words := f"{page.record.verdict} " * 5)
        assert window.messages.fitted.endswith("…") and words[:20] in window.messages.toolTip()

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        in_window(scene)


def test_a_reopened_run_asks_for_its_tests_key_and_a_refused_one_is_changed(in_window, serve):
    server = serve(lambda seen: Reply(401 if "wrong" in seen.headers["authorization"] else 200))

    async def scene(window):
        settings = {"headers": {"Authorization": "Bearer first-secret"}}
        view = await start(window, load_test(server.url, "", settings, rate=10, duration=0.2))
        await ended(view, 1)
        path = window.workspace.run.snapshot.path
        await window.workspace.close()
        await window.workspace.open(path)
        await ended(view, 1)
        await in_front(window)
        QTest.keyClick(window, Qt.Key.Key_F5)
        keys = await dialog(window, Keys)
        [edit] = keys.edits.values()
        assert "Authorization" in edit.accessibleName()
        assert not view.result.verdict.key.isVisible()
        assert "only what follows “Bearer”" in edit.accessibleDescription()
        enter(edit, "wrong-secret")
        await ended(view, 2)
        click(view.result.verdict.key)
        [edit] = (await dialog(window, Keys)).edits.values()
        enter(edit, "Bearer third-secret")
        await until(lambda: "next test" in window.messages.currentMessage())
        window.do("repeat_test")
        await ended(view, 3)
        sent = [request.headers["authorization"] for request in server.log]
        assert (
            sent[::2] == sent[1::2] == [f"Bearer {n}-secret" for n in ("first", "wrong", "third")]
        )

    in_window(scene)


def test_another_machine_is_not_loaded_without_a_yes(in_window, serve, monkeypatch):
    server = serve()

    async def as_if_remote(*_):
        return ["far.example"]

    monkeypatch.setattr(load_tests.LoadTests, "remote_hosts", as_if_remote)

    async def scene(window):
        view = await set_up(window, load_test(server.url, rate=0, shape="ramp", peak=2500))
        click(view.set_up.start)
        asked = await answer(window, "Cancel")
        assert "far.example" in asked and "up to 2,500 a second" in asked
        await until(view.set_up.start.isEnabled)
        assert not server.log and view.form.isVisible()

    in_window(scene)


def test_an_attached_window_steers_a_test_that_it_did_not_begin(in_window, serve):
    server = serve(lambda _: Reply(delay=0.02))

    async def scene(window):
        owner = await open_run(Plan(in_window=True))
        try:
            await owner.apply(commands.StartLoadTest(load_test(server.url, slots=1, duration=600)))
            await window.workspace.open(owner.session.file.path)
            view = window.load_view
            await until(lambda: view.result.isVisible() and server.log)
            enter(view.steering.dial.box, "3")
            await until(lambda: server.most_open == 3)
            click(view.steering.stop)
            assert (await ended(view, 1)).result.sent == len(server.log)
        finally:
            await owner.close()
        await until(view.banner.isVisible)
        assert not view.result.buttons["repeat_test"].isEnabled()
        assert view.banner.property("role") != "done"

    in_window(scene)


def test_rates_and_slots_do_not_share_an_axis_and_the_baseline_leads_the_export(in_window):
    async def scene(window):
        view = await reopened(window, MadeUp(1), MadeUp(2, (1, 20, 40), "slots"))
        click(view.compare)
        page = view.comparison
        shown = await until(lambda: len(shown := page.against_load.shown) == 4 and shown)
        lines = {(each.x.title, line.name[:2]) for each in shown for line in each.lines}
        assert lines == {("offered, requests a second", "#1"), ("slots (requests at once)", "#2")}
        QTest.keyClick(page.baseline, Qt.Key.Key_Down)
        assert page.table.cells.table.headings[1].lstrip("#").startswith("2") and view.numbers == [
            2,
            1,
        ]
        QTest.keyClick(window, Qt.Key.Key_S, CTRL)
        (await dialog(window, LoadExportDialog)).reject()
        await window.workspace.close()
        listing = window.welcome.recent.listing
        assert (await until(lambda: listing.topLevelItem(0))).text(2) == "2 load tests"

    in_window(scene)


def test_a_test_with_no_success_is_not_the_baseline_and_gets_no_chart_of_its_own(in_window):
    class Refused(MadeUp):
        def step(self, stage, count=None):
            return super().step(stage, 1)  # The first of each ten fails.

    async def scene(window):
        slots = (MadeUp(number, (1, 20, 40), "slots") for number in (2, 3))
        view = await reopened(window, Refused(1), *slots)
        click(view.compare)
        assert view.records.chosen == [2, 3]
        click_card(view, 1, tick=True)
        await until(lambda: len(view.comparison.records) == 3)
        shown = await until(lambda: view.comparison.against_load.shown)
        assert view.numbers == [2, 1, 3] and shown[0].x.title.startswith("slots")
        page = view.comparison
        assert page.answer.isVisible() and page.answer.text() == comparison_in_words(page.records)
        open_tab(page, "Percentiles")
        [curves] = await until(lambda: page.percentiles.shown)
        assert curves.lines[0].name == "#2 · plain at 40 slots"

    in_window(scene)


def test_tests_are_deleted_after_a_question_and_the_others_keep_their_numbers(in_window):
    async def scene(window):
        view = await reopened(window, *map(MadeUp, (1, 2, 3)))
        QTest.keyClick(view.listing, Qt.Key.Key_Delete)
        assert "#3 · plain" in await answer(window, "Cancel")
        click_card(view, 1, tick=True)
        at = view.listing.rect().center()
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, view.listing.mapToGlobal(at))
        QApplication.sendEvent(view.listing.viewport(), event)
        pick_from_menu("Delete…")
        assert "Delete 2 load tests?" in await answer(window, "Delete")
        await ended(view, 2)
        assert [test.number for test in view.listing.tests] == [2] and view.result.isVisible()
        window.do("delete_tests")
        await answer(window, "Delete")
        await until(view.form.isVisible)
        assert not view.listing.isVisible() and not window.commands["delete_tests"].isEnabled()

    in_window(scene)


def test_nine_tests_on_a_small_screen_all_have_a_legend_and_leave_room_for_figures(in_window):
    async def scene(window):
        window.resize(944, 496)
        view = await reopened(window, *map(MadeUp, range(1, 10)))
        click(view.compare)
        page = view.comparison
        await until(lambda: page.against_load.shown)
        legend, cells = page.findChild(Legend), page.table.cells
        await until(lambda: legend.width() < page.width() / 2)
        assert [text for x, _, text in legend.places() if x < legend.width() - 25] == [
            f"#{number}" for number in range(1, 10)
        ]
        assert legend.height() > (legend.places()[-1][1] + 1) * legend.fontMetrics().height()
        assert 2 < cells.rowHeight(0) / cells.fontMetrics().height() < 4

    in_window(scene)


def test_hostile_text_stays_text_and_a_new_name_is_kept(in_window):
    async def scene(window):
        view = await reopened(window, MadeUp(1, text=HOSTILE))
        page = view.result
        for place in range(page.tabs.bar.count()):
            open_tab(page, page.tabs.bar.tabText(place))
            await asyncio.sleep(0)
            window.grab()
        holders = [each for each in view.findChildren(QLabel) if HOSTILE in each.text()]
        assert holders and {each.textFormat() for each in holders} == {Qt.TextFormat.PlainText}
        assert "<b>" not in view.listing.item(0).toolTip() + page.title.toolTip()
        assert HOSTILE in page.replies.reply.toPlainText()
        click(page.set_up.table.copy)
        assert QApplication.clipboard().text().splitlines()[1] == f"'{HOSTILE}\t'{HOSTILE}"

        click(page.buttons["rename_test"])
        renaming = await dialog(window, RenameTest)
        renaming.notes.setPlainText("With the cache on")
        enter(renaming.name, "Cached")
        await until(lambda: page.title.text() == "#1 · Cached")
        assert view.listing.item(0).text().startswith("#1 · Cached")

    in_window(scene)
    [record] = records_in("r.sluice")
    assert (record.name, record.notes) == ("Cached", "With the cache on")


@pytest.mark.untraced
def test_the_knee_of_a_sweep_is_marked_and_applied_to_the_lane(in_window, serve):
    workers = threading.Semaphore(2)

    def work(_):
        with workers:
            threading.Event().wait(0.1)
        return Reply()

    server = serve(work)

    async def scene(window):
        test = load_test(server.url, sweep="slots", sweep_values=[2, 6], duration=1)
        view = await start(window, test)
        knee = (await ended(view, 1)).result.knee
        [mark] = (await until(lambda: view.result.against_load.charts.shown))[0].marks
        assert mark.x == knee
        chart = view.result.against_load.findChild(Chart)
        [line] = chart.drawing.lines
        pointed = chart.words_at(chart.place_of(1, line.y[0]))
        assert pointed == f"At 1 slot: {amount(line.y[0])} succeeded a second"
        click(view.result.verdict.apply)
        await until(lambda: view.result.verdict.apply.text() == "Applied")
        assert session(window.view).engine.settings.lanes[f"127.0.0.1:{server.port}"].slots == knee
        await in_front(window)
        await until(window.commands["undo"].isEnabled)
        QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
        await until(view.result.verdict.apply.isEnabled)
        lane = session(window.view).engine.settings.lanes.get(f"127.0.0.1:{server.port}")
        assert lane is None or lane.slots is None

    in_window(scene)


@pytest.mark.parametrize("load", [0.2, 1, 37, 5000, 300_000, 1_000_000])
def test_the_dial_has_small_steps_on_both_sides_of_any_load(load):
    zero, *rates = notches_around(load, is_open=True)
    assert zero == 0 and rates[0] < load <= rates[-1] <= 10 * load
    assert all(1 < higher / lower < 1.1001 for lower, higher in pairwise(rates))
    slots = notches_around(load, is_open=False)
    assert all(0 < more - few <= max(few / 10, 1) for few, more in pairwise(slots[1:]))


def test_the_dial_reads_numbers_as_it_writes_them():
    typed = ["0", "0.25", "30/min", "250,000"]
    assert [parse_load(text, is_open=True) for text in typed] == [0, 0.25, 0.5, 250_000]
    for text, is_open in (("1,5", True), ("-1", True), ("2e9", True), ("2.5", False), ("", False)):
        with pytest.raises(ValueError, match="enter a"):
            parse_load(text, is_open)


@pytest.mark.parametrize(
    ("seconds", "ticks"),
    [
        ([0.004, 0.00729], ["0", "2 ms", "4 ms", "6 ms", "8 ms"]),
        ([0.009, None, 2.5], ["10 ms", "100 ms", "1 s"]),
    ],
)
def test_an_axis_of_times_has_round_numbers_with_their_units(seconds, ticks):
    assert [text for _, text in scales.times(seconds).ticks] == ticks
