"""The timeline of attempts, by mouse and keys."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QCheckBox

from gui.common.graphs import Legend
from gui.common.widgets import Elided
from gui.console.timeline_picture import draw
from scheduler.model.arrays import ATTEMPT, GOOD
from scheduler.model.samples import BINDINGS
from scheduler.model.work import Phase
from tests.support.forms import press, tick
from tests.support.server import Reply
from tests.support.window import CTRL, drag, finished, load, press_pause, turn_wheel, until


async def timeline_of(window, server):
    """Three jobs that ran one after another."""
    jobs = [{"id": name, "url": server.url} for name in ("ann", "bo", "cy")]
    view = await load(window, jobs, slots=1)
    press_pause(window)
    await finished(view)
    QTest.keyClick(window, Qt.Key.Key_2, CTRL)
    await until(lambda: len(view.timeline.canvas._attempts.rows) == 3)
    view.timeline.canvas.repaint()
    return view.timeline


def test_keys_wheel_and_drag_move_the_timeline(in_window, serve):
    server = serve(lambda _: Reply(delay=0.1))

    async def scene(window):
        timeline = await timeline_of(window, server)
        canvas = timeline.canvas
        QTest.keyClick(canvas, "f")
        start, end = whole = canvas.chosen_window
        assert start < server.times[0] and server.times[-1] + 0.1 < end

        def shown():
            """As shares of the whole run."""
            return pytest.approx([(t - start) / (end - start) for t in canvas._window], abs=0.01)

        for key, wanted in (("d", [0.2, 1.2]), ("a", [0, 1]), ("w", [0.15, 0.85]), ("s", [0, 1])):
            QTest.keyClick(canvas, key)
            assert shown() == wanted, key
        drag(canvas, QPoint(400, 15), QPoint(400 - int(canvas._area.width() / 4), 15))
        assert shown() == [0.25, 1.25] and not len(window.view.table.selected())
        press(timeline, "Fit all")
        assert canvas.chosen_window == whole
        turn_wheel(canvas, 1)
        assert start < canvas.chosen_window[0] < canvas.chosen_window[1] < end
        press(timeline, "Follow")
        assert canvas.chosen_window is None

    in_window(scene)


def test_a_bar_under_the_pointer_is_named_and_waits_are_drawn_on_request(in_window, serve):
    async def scene(window):
        timeline = await timeline_of(window, serve(lambda _: Reply(delay=0.1)))
        canvas, readout = timeline.canvas, timeline.findChild(Elided)
        second = canvas._attempts.rows[1]
        middle = int(canvas._x_of(second["started"] + second["took"] / 2))
        QTest.mouseMove(canvas, QPoint(middle, 15))
        await until(lambda: readout.text().startswith("bo · slot 1 · took"))
        QTest.mouseMove(canvas, QPoint(2, 15))
        await until(lambda: readout.text().startswith("Wheel or W and S zoom"))
        legend = timeline.findChild(Legend)
        assert "queued" not in legend.accessibleName()
        tick(timeline.findChild(QCheckBox))
        await until(lambda: "queued" in legend.accessibleName())
        assert canvas._picture.rows.tolist() == [0, 1, 2]

    in_window(scene)


def test_a_job_is_drawn_as_its_waits_and_then_its_phases():
    attempt = np.zeros(1, ATTEMPT)
    attempt[["started", "waited", "took", "first_byte", "result"]] = (4, 4, 4, -1, GOOD)
    history = {
        "time": np.array([2.0, 8.0]),
        "binding": np.array([BINDINGS.index("slots"), BINDINGS.index("rate")]),
    }
    picture = draw(attempt, {0: [Phase("log in", 2, 4)]}, (0, 8), 80, history)
    drawn = [picture.legend[cell - 1][0] for cell in picture.cells[0, 10::20]]
    assert drawn == ["queued", "rate-limited", "working", "log in"]
