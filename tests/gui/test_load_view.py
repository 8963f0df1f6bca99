"""Running a load test from the window, judged by the server's log."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.forms import pick, type_in
from tests.support.server import Reply
from tests.support.window import CTRL, click, in_front, press_pause, until


async def load_view(window, target, model, **fields):
    await in_front(window)
    QTest.keyClick(window, Qt.Key.Key_T, CTRL)
    view = await until(lambda: window.load_view)
    type_in(view.form.target, target)
    pick(view.form.model, model)
    for name, text in fields.items():
        type_in(view.form.edits[name], text)
    return view


def test_a_load_test_is_paused_resumed_turned_up_and_stopped(in_window, serve):
    server = serve(lambda _: Reply(delay=0.05))

    async def scene(window):
        view = await load_view(window, server.url, "A number at once", slots="1", duration="10m")
        click(view.start)
        await until(lambda: len(server.log) > 2 and view.banner.headline.text() == "Running")
        assert server.most_open == 1 and not view.form.isEnabled()
        press_pause(window)
        await until(lambda: view.banner.headline.text() == "Paused" and not server.open)
        sent = len(server.log)
        click(next(each for each in view.banner.buttons if each.text() == "Resume"))
        await until(lambda: len(server.log) > sent and view.banner.headline.text() == "Running")
        QTest.keyClick(view.dial, Qt.Key.Key_PageUp)
        await until(lambda: server.most_open == 3)
        click(view.start)
        await until(lambda: view.results.listing.topLevelItemCount() and view.form.isEnabled())
        assert (server.most_open, view.start.text()) == (3, "Start the test")

    in_window(scene)
