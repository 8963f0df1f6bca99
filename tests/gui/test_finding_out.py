"""Found limits and Find out, by clicks, judged by the server's log."""

import threading
import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from scheduler.api.queries import Diagnose
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    click,
    from_the_menu_bar,
    in_front,
    load,
    press_pause,
    until,
)


def test_a_found_limit_is_shown_and_kept_in_one_click(in_window, serve):
    server = serve(lambda request: Reply(429) if request.open > 3 else Reply(delay=0.2))

    async def scene(window):
        view = await load(window, [{"url": server.url, "lane": "api"}] * 2000)
        press_pause(window)
        card = await until(lambda: view.limits.cards.get("api"))
        await until(lambda: card.found.text() == "The server allows 3 at once")
        click(card.keep)
        await until(lambda: card.fields["slots"].text() == "3" and not card.keep.isVisible())
        await until(lambda: card.state.text() == "Running at its limit of 3 slots")
        assert (await view.run.query(Diagnose())).found_limits == {"api": "3 at once"}
        seen = len(server.log)
        await until(lambda: len(server.log) > seen + 20)
        assert max(request.open for request in server.log[seen:]) <= 3
        await in_front(window)
        view.table.view.setFocus()
        QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
        await until(lambda: card.fields["slots"].text() == "")

    in_window(scene)


def test_find_out_plots_its_evidence_and_one_click_applies_it(in_window, serve):
    lock = threading.Lock()

    def one_at_a_time(_):
        with lock:
            time.sleep(0.03)
        return Reply()

    server = serve(one_at_a_time)

    async def scene(window):
        view = await load(window, [{"url": server.url, "lane": "api"}] * 3000, slots=4)
        tab = view.diagnosis
        press_pause(window)
        await until(lambda: len(server.log) > 8)
        from_the_menu_bar(window, "Run", "Find out how many slots are enough")
        await until(lambda: tab.find_out.isVisible() and tab.find_out.text() == "Stop finding out")
        assert view.run.snapshot.seconds_left is None
        await until(tab.use.isVisible)
        assert "api serves one at a time" in tab.summary.text() and tab.probe.isVisible()
        assert tab.use.text() == "Use 2 slots" and server.most_open == 4
        click(tab.use)
        await until(lambda: view.limits.cards["api"].fields["slots"].text() == "2")
        await until(lambda: not tab.use.isVisible() and view.run.snapshot.counts.active <= 2)
        seen = len(server.log)
        await until(lambda: len(server.log) > seen + 20)
        assert max(request.open for request in server.log[seen:]) == 2
        click(tab.find_out)
        await until(lambda: tab.find_out.text() == "Stop finding out")
        click(tab.find_out)
        await until(lambda: not view.run.snapshot.is_finding_out)

    in_window(scene)
