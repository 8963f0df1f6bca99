"""The console's plots, by mouse and keys."""

import csv
import json
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QToolTip

from gui.common.plots.drawings import ALWAYS_SHOWN, OF_MODELS, Choices, Curve, Drawing, drawing_of
from gui.common.plots.plot import Plot
from gui.common.plots.rails import EventRail, Mark, clock_time
from gui.common.plots.time_range import TimeRange
from gui.common.preferences import Preferences
from gui.common.theme import theme
from gui.console.holdups import describe_holdups
from scheduler.api.commands import Cancel, SetLimits
from scheduler.api.plots import Stretch
from scheduler.api.queries import JobDetail
from scheduler.api.selections import Filter
from scheduler.model.events import Weight
from tests.support.forms import choose_file
from tests.support.histories import SLOW_FOR, SLOW_FROM, plant_history
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    click,
    drag,
    finished,
    in_front,
    load,
    pick_from_menu,
    plotted,
    press_pause,
    session,
    turn_wheel,
    until,
)

SHIFT = Qt.KeyboardModifier.ShiftModifier


async def long_ago(window):
    """A run of half an hour that ended 15 minutes ago. Gives its plots, and when it began."""
    view = await load(window, [{"url": "http://127.0.0.1:1", "lane": name} for name in "ab"])
    await view.run.apply(Cancel(Filter()))
    observed, path = session(view).recorder.observed, view.run.snapshot.path
    await until(lambda: not observed.is_sampling)
    observed.save = lambda *_: None
    began = await plant_history(session(view), 1800, ended_ago=900)
    await window.workspace.close()
    await window.workspace.open(path)
    await until(lambda: window.view.plots.series)
    return window.view.plots, began


async def drawn(plots):
    await until(lambda: plots.times.drawn == plots.times.wanted)
    start, end = plots.times.drawn
    return start, end - start


def test_three_plots_and_five_rows_fit_1280_by_720_in_both_themes(in_window, serve):
    server = serve(lambda _: Reply(delay=0.05))

    async def scene(window):
        view = await load(window, [{"url": server.url, "lane": name} for name in "ab" * 99])
        press_pause(window)
        await until(lambda: len(server.log) > 100)
        table = view.table.view
        assert (window.width(), window.height()) == (1280, 720)
        assert all(view.plots.plots[title].canvas.height() >= 100 for title in ALWAYS_SHOWN)
        assert table.viewport().height() >= 5 * table.rowHeight(0)
        for _ in range(2):
            QTest.keyClick(window, Qt.Key.Key_D, CTRL)
            canvas = view.plots.plots["Active slots"].canvas
            fills = {theme.tint(colour).name() for colour in ("lane_0", "lane_1")}
            await until(lambda c=canvas, fills=fills: fills <= colours_in(c.grab().toImage()))
            # The handle stands out from its track, as lighter in the dark and darker in the light.
            bar = table.verticalScrollBar()
            picture = window.grab().toImage()
            handle, track = (
                picture.pixelColor(bar.mapTo(window, QPoint(5, y))).lightness()
                for y in (10, bar.height() - 10)
            )
            assert (handle > track) == theme.dark

    in_window(scene)


def test_every_plot_changes_theme_in_the_same_frame_as_the_window(in_window):
    async def scene(window):
        plots, _ = await long_ago(window)
        await until(lambda: all(plot.drawing for plot in plots.shown))
        for _ in range(2):
            theme.apply("light" if theme.dark else "dark")
            for plot in plots.shown:
                wanted = {theme["surface"].name(), theme.tint(plot.drawing.areas[0].colour).name()}
                assert wanted <= colours_in(plot.canvas.grab().toImage()), plot.title

    in_window(scene)


def colours_in(image):
    points = ((x, y) for x in range(0, image.width(), 5) for y in range(0, image.height(), 5))
    return {image.pixelColor(x, y).name() for x, y in points}


def test_an_old_run_is_zoomed_panned_and_read_by_the_clock(in_window):
    async def scene(window):
        plots, began = await long_ago(window)
        canvas = plots.plots["Throughput"].canvas.viewport()
        start, span = await drawn(plots)
        assert abs(start + span - (began + 1800)) < 1 and span == 300
        moment, label = plots.axis.ticks()[0]
        assert label.startswith(time.strftime("%H:%M", time.localtime(moment)))
        click(plots.span)
        pick_from_menu("Whole run")
        await until(lambda: abs(plots.times.drawn[0] - began) < 1)
        x = [round(plots.times.x_of(began + SLOW_FROM + at, canvas.width())) for at in (-40, 60)]
        drag(canvas, QPoint(x[0], 20), QPoint(x[1], 20))
        start, span = await drawn(plots)
        assert abs(span - 100) < 5 and not plots.live.isChecked()
        [outage] = [each for each in plots.strip.stretches if each.binding == "outage"]
        assert abs(outage.start - began - SLOW_FROM) <= 0.5
        assert abs(outage.end - outage.start - SLOW_FOR) <= 0.5
        at = QPoint(round(plots.times.x_of(outage.end - 2, canvas.width())), 8)
        QTest.mouseMove(canvas, at)
        await until(lambda: plots.plots["Active slots"].gutter.value == "0")
        assert "outage" in QToolTip.text()
        QTest.mouseMove(plots.strip, at)
        assert "20" in QToolTip.text().rpartition(",")[2]
        turn_wheel(canvas, 3)
        _, narrower = await drawn(plots)
        assert narrower < span / 1.5
        for pan in (
            lambda: drag(plots.axis, QPoint(50, 5), QPoint(200, 5)),
            lambda: drag(canvas, QPoint(50, 5), QPoint(200, 5), SHIFT),
            lambda: turn_wheel(canvas, 1, SHIFT),
            lambda: QTest.keyClick(plots, Qt.Key.Key_Left),
            lambda: QTest.mouseClick(plots.scroll_bar, Qt.MouseButton.LeftButton, pos=QPoint(5, 5)),
        ):
            before, _ = await drawn(plots)
            pan()
            start, span = await drawn(plots)
            assert start < before and abs(span - narrower) < 0.01
        await in_front(window)
        for key, factor in ((Qt.Key.Key_Minus, 2), (Qt.Key.Key_Equal, 1)):
            QTest.keyClick(window, key, CTRL)
            assert abs((await drawn(plots))[1] - factor * narrower) < 0.01
        QTest.keyClick(plots, Qt.Key.Key_Home)
        assert (await drawn(plots))[1] > 1799
        click(plots.live)
        assert plots.times.chosen is None

    in_window(scene)
    assert Preferences.load().span == 0


def test_plots_are_added_enlarged_copied_and_saved(in_window):
    async def scene(window):
        plots, _ = await long_ago(window)
        for title in ("Latency", "Tokens", "Spend"):
            click(plots.add)
            pick_from_menu(title)
            await until(lambda title=title: plots.plots[title].drawing)
        click(plots.add)
        pick_from_menu("Split the queue by priority")
        queue, plot = plots.plots["Queue depth"], plots.plots["Throughput"]
        await until(lambda: queue.drawing.areas[1].name == "priority at 10")
        click(plots.add)
        pick_from_menu("Count throughput", "A minute")
        await until(lambda: plot.gutter.suffix.endswith("/min"))
        assert 200 < plot.drawing.total.mean() < 280
        QTest.mouseDClick(plot.canvas.viewport(), Qt.MouseButton.LeftButton)
        await until(lambda: plot.height() > 300 and not queue.isVisible())

        def right_click(text):
            at = plot.geometry().center()
            event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, plots.mapToGlobal(at))
            QApplication.sendEvent(plots, event)
            pick_from_menu(text)

        right_click("Copy the data")
        assert QApplication.clipboard().text().startswith("Time\tThroughput /min\ta\tb\t")
        right_click("Copy the picture")
        assert QApplication.clipboard().pixmap().height() > 350
        for text, name in (("Save the data…", "plot.csv"), ("Save the picture…", "plot.png")):
            right_click(text)
            await choose_file(window, name)
            await until(Path(name).exists)
        QApplication.clipboard().clear()
        QTest.keyClick(plots, Qt.Key.Key_Escape)
        assert queue.isVisible()

    in_window(scene)
    assert Preferences.load().plots == ["Latency", "Tokens", "Spend"]
    rows = list(csv.DictReader(Path("plot.csv").read_text("utf-8-sig").splitlines()))
    assert all(
        abs(float(r["Throughput /min"]) - float(r["a"]) - float(r["b"])) < 0.01 for r in rows
    )
    assert len(rows) > 100 and QImage("plot.png").width() > 800


def test_the_diagnosis_says_when_the_run_was_held_up(in_window):
    async def scene(window):
        _, began = await long_ago(window)
        await in_front(window)
        QTest.keyClick(window, Qt.Key.Key_4, CTRL)
        line = (await until(window.view.diagnosis.holdups.text)).splitlines()[1]
        # It is found to within a step of 2 s, which takes the cause that filled most of it.
        times = [clock_time(began + SLOW_FROM + off) for off in range(-3, 3)]
        assert line[:8] in times and line[8:] in [f"  outage, for {s}.0 s" for s in (18, 20, 22)]

    in_window(scene)


def test_holdups_are_listed_apart_unless_one_cause_came_often():
    def lines(*stretches):
        return describe_holdups(Stretch(*each, "") for each in stretches)

    assert lines((0, 22, "paused"), (70, 90, "throttled"), (170, 230, "paused")) == [
        f"{clock_time(0)}  paused, for 22.0 s",
        f"{clock_time(70)}  throttled, for 20.0 s",
        f"{clock_time(170)}  paused, for 1 min",
    ]
    often = [(at, at + (9 if at == 200 else 2), "throttled") for at in range(0, 500, 100)]
    assert lines(*often) == [
        f"{clock_time(0)}  throttled, for 17.0 s in 5 stretches, the longest from {clock_time(200)}"
    ]


def test_a_cut_caption_of_trouble_keeps_its_reason(in_window):
    async def scene(window):
        rail = EventRail(TimeRange(300))
        width = rail.fontMetrics().horizontalAdvance("▼ …8741 throttled")
        text = rail.caption_within(Mark(0, [], Weight.WARNING, "127.0.0.1:18741 throttled"), width)
        assert text.startswith("▼ …") and text.endswith("1 throttled")

    in_window(scene)


@pytest.mark.parametrize(("early", "name"), [(0, "limit"), (5, "a's limit")])
def test_the_whole_limit_is_drawn_unless_work_ran_without_one(early, name):
    done, rate, none = np.array([early, 5.0, 5]), np.array([np.nan, 5, 5]), np.zeros(3)
    lane = {"succeeded": done, "rate": rate}
    series = SimpleNamespace(
        curves={"succeeded": 2 * done, "rate": 2 * rate, "failed": none, "throttled": none},
        layers=[SimpleNamespace(name=n, colour=c, curves=lane) for c, n in enumerate("ab")],
        period=1.0,
        window=1.0,
    )
    assert drawing_of("Throughput", series, Choices()).limit.name == name


def test_the_plot_names_the_latest_limit_and_reads_no_bunch_of_replies_as_a_breach(in_window):
    async def scene(window):
        plot, done = Plot("Throughput"), np.array([5.0, 5, 10, 11])
        limit = Curve("limit", "text", np.array([5.0, 5, 10, 10]))
        drawing = Drawing(done, [Curve("all", "blue", done)], limit=limit, unit="/s")
        plot.draw(drawing, np.arange(4.0), 4)
        assert plot.canvas.caption[:2] == ("limit 10/s", 0.5)
        xs, ys = plot.canvas.curves(3)[-1].getData()
        assert (xs.tolist(), ys.tolist()) == ([0, 1, 1, 3], [5, 5, 10, 10])
        for index, suffix in ((2, " of 10/s"), (3, "/s")):
            plot.read_out(drawing, index)
            assert plot.gutter.suffix == suffix

    in_window(scene)


def test_a_chosen_time_narrows_the_table_and_crowded_events_are_merged(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 6, rates=["3/3s"])
        plots = view.plots
        press_pause(window)
        for slots in range(11, 21):
            await view.run.apply(SetLimits({"slots": slots}))
        await finished(view)
        await until(lambda: plots.times.extent[1] > server.times[-1] + 0.3)
        marks = plots.events.marks()
        assert len(marks) <= 4 and sum(len(mark.events) for mark in marks) > 10
        QTest.mouseMove(plots.events, QPoint(int(marks[0].x) + 2, 5))
        assert "Added 6 jobs" in QToolTip.text()
        canvas = plots.plots["Queue depth"].canvas.viewport()
        x = round(plots.times.x_of(server.times[3] - 1, canvas.width()))
        drag(canvas, QPoint(x, 20), QPoint(x + 150, 20))
        click(view.in_range)
        await until(lambda: sorted(view.table.model.jobs) == [3, 4, 5])
        assert view.filters.active["during"].isVisible()
        click(plots.live)
        await until(lambda: len(view.table.model.jobs) == 6)
        QTest.keyClick(window, Qt.Key.Key_5, CTRL)
        await until(view.events.topLevelItemCount)
        view.events.setCurrentItem(view.events.topLevelItem(0))
        QTest.keyClick(view.events, Qt.Key.Key_Return)
        assert plots.times.chosen

    in_window(scene)


def test_streamed_answers_bring_their_plots_and_their_times_in_a_jobs_details(in_window, serve):
    def events():
        for delta in ({"role": "assistant"}, {"reasoning": "Hm"}, {"content": "a"}):
            yield f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()
            time.sleep(0.1)
        yield b"data: [DONE]\n\n"

    server = serve(lambda _: Reply(200, events(), {"content-type": "text/event-stream"}))

    async def scene(window):
        view = await load(window, [server.url] * 2)
        assert [plot.title for plot in view.plots.shown] == list(ALWAYS_SHOWN)
        press_pause(window)
        await finished(view)
        await until(lambda: plotted(view, "Output tokens"))
        assert {plot.title for plot in view.plots.shown} > set(OF_MODELS)
        assert np.nanmax(view.plots.plots["First token"].drawing.total) >= 0.1
        assert session(view).recorder.observed.tallies.answer_tokens == 4
        attempts = (await view.run.query(JobDetail(0))).sections[-1].text
        assert "between tokens" in attempts and "tokens/s" in attempts

    in_window(scene)
    assert Preferences.load().plots == []
