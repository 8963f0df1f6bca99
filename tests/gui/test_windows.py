"""Several runs at once, closing and quitting, renaming, and the tray."""

import threading

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from gui.app.manual import Manual
from gui.app.window import MainWindow
from gui.console.editing import RenameRun
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    answer,
    dialog,
    enter,
    finished,
    from_the_menu_bar,
    headline,
    load,
    press_pause,
    until,
)


def test_a_new_window_leaves_a_run_going_between_its_bursts(in_window, serve):
    first, second = serve(), serve()

    async def scene(window):
        view = await load(window, [first.url] * 4, rates=["2/h"])
        press_pause(window)
        await until(lambda: view.run.snapshot.counts.succeeded == 2)
        QTest.keyClick(window, Qt.Key.Key_N, CTRL)
        _, other = window.windows
        await load(other, [second.url] * 3)
        press_pause(other)
        await finished(other.view)
        path = other.view.run.snapshot.path
        other.close()
        await other.closed.wait()
        await window.workspace.open(path)
        _, again = window.windows
        await finished(again.view)
        assert window.view is view and headline(window) == "Running"
        from_the_menu_bar(window, "File", "Close the run")
        assert "Close the run with 2 jobs still to send?" in await answer(window, "Keep working")
        enter(view.limits.cards[None].fields["rates"], "3/h")
        await until(lambda: view.run.snapshot.counts.succeeded == 3)
        from_the_menu_bar(again, "File", "Quit")
        assert "Quit with 1 job still to send?" in await answer(window, "Quit")
        await window.closed.wait()
        assert not window.windows

    in_window(scene)
    assert (len(first.log), len(second.log)) == (3, 3)


def test_quitting_with_jobs_in_flight_says_quit(in_window, serve):
    may_answer = threading.Event()
    server = serve(lambda _: may_answer.wait(30) and Reply())

    async def scene(window):
        await load(window, [server.url] * 4, slots=2)
        press_pause(window)
        await until(lambda: len(server.log) == 2)
        window.close()
        assert "Quit with 2 jobs in flight?" in await answer(window, "Stop them and quit")
        await window.closed.wait()

    in_window(scene)
    may_answer.set()
    assert len(server.log) == 2


def test_a_run_is_renamed_and_listed_so(in_window, serve):
    async def scene(window):
        await load(window, [serve().url])
        QTest.keyClick(window, Qt.Key.Key_F2)
        enter((await dialog(window, RenameRun)).name, "<b>March</b> invoices")
        await until(lambda: window.windowTitle() == "<b>March</b> invoices - Sluiceway")
        from_the_menu_bar(window, "File", "Close the run")
        runs = await until(lambda: window.welcome.recent.runs)
        assert [each.saved.title for each in runs] == ["<b>March</b> invoices"]

    in_window(scene)


def test_the_tray_shows_the_state_and_pauses(in_window, serve, monkeypatch):
    server, messages = serve(lambda _: Reply(delay=0.02)), []
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    monkeypatch.setattr(QSystemTrayIcon, "showMessage", lambda _, *words: messages.append(words))

    async def scene(first):
        window = MainWindow(first.preferences, first.windows)
        window.show()
        view, tray = await load(window, [server.url] * 40, slots=1), window.desktop.tray
        pause = tray.contextMenu().actions()[1]
        pause.trigger()
        await until(lambda: "Running" in tray.toolTip() and server.log)
        pause.trigger()
        await until(lambda: "Paused" in tray.toolTip() and not view.run.snapshot.counts.active)
        assert len(server.log) == view.run.snapshot.counts.succeeded < 40
        first.activateWindow()
        await until(first.isActiveWindow)
        pause.trigger()
        assert await until(lambda: messages) == [("The run has finished", "40 jobs succeeded.")]
        tray.activated.emit(QSystemTrayIcon.ActivationReason.Trigger)
        await until(window.isActiveWindow)

    in_window(scene)


def test_help_opens_the_manual(in_window):
    async def scene(window):
        from_the_menu_bar(window, "Help", "Manual")
        shown = await until(
            lambda: [w for w in QApplication.topLevelWidgets() if isinstance(w, Manual)]
        )
        assert "The window" in shown[0].view.toPlainText()
        shown[0].close()

    in_window(scene)


def test_closing_keeps_a_typed_limit_and_a_closed_window_takes_no_run(in_window, serve):
    async def scene(window):
        view = await load(window, [serve().url])
        path = view.run.snapshot.path
        QTest.keyClicks(view.limits.cards[None].fields["rates"], "7/h")
        QTest.keyClick(window, Qt.Key.Key_W, CTRL)
        await until(lambda: view.run.ending.exit_status)
        other = window.open_another()
        other.close()
        await other.workspace.open(path)
        await until(other.closed.is_set)
        await window.workspace.open(path)
        assert window.view.run.snapshot.limits.limits.rates == ["7/h"] and other.view is None

    in_window(scene)
