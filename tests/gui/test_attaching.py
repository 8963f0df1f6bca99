"""A window on a run that another process owns, judged by the server's log."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gui.common import open_run
from gui.common.open_run import Role
from tests.support.live import LiveRun, status
from tests.support.programs import ROOT, eventually, job_file, lines_of, sluiceway, start
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    answer,
    click,
    enter,
    finished,
    headline,
    offered,
    plotted,
    press_pause,
    select,
    until,
)

RUN = Path("r.sluice")


async def attached(window, jobs):
    await window.workspace.open(RUN)
    window.activateWindow()
    await until(lambda: len(window.view.table.model.jobs) == jobs and window.isActiveWindow())
    assert window.view.run.role is Role.ATTACHED and window.attached.isVisible()
    return window.view


def test_pause_priority_and_slots_reach_the_server_and_closing_leaves_the_run(in_window, serve):
    async def scene(window):
        recent = window.welcome.recent
        await until(lambda: recent.open.text() == "Watch")
        click(recent.open)
        await until(lambda: window.view)
        view = await attached(window, 30)
        press_pause(window)
        await until(lambda: headline(window) == "Paused")
        run.answer(1)
        await until(lambda: window.toolbar.progress_text.text() == "1 of 30")
        QTest.keyClicks(view.filters.search, "j29")
        await until(lambda: len(view.table.model.jobs) == 1)
        select(view, 0)
        await until(lambda: "28 jobs ahead of it" in view.detail.toPlainText())
        QTest.keyClick(window, Qt.Key.Key_Up, CTRL)
        await until(lambda: "front" in view.run.events[-1].text)
        assert run.server.paths == ["/0"]
        press_pause(window)
        await until(lambda: len(run.server.log) == 2)
        assert (run.server.paths[1], run.server.most_open) == ("/29", 1)
        enter(view.limits.cards[None].fields["slots"], "4")
        await until(lambda: run.server.most_open == 4)
        await until(lambda: 2 < plotted(view, "Active slots") < 4.01)
        window.close()
        await window.closed.wait()

    with LiveRun(serve, 30) as run:
        in_window(scene)
        run.finish()
    assert (run.server.most_open, len(set(run.server.paths)), len(run.server.log)) == (4, 30, 30)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for the connection in /proc")
def test_killing_the_attached_window_loses_nothing(serve):
    def clients():
        return sum("sluiceway-" in each.laddr for each in owner.net_connections("unix")) - 1

    with LiveRun(serve, 40) as run:
        owner = psutil.Process(run.process.pid)
        window = start(RUN, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"})
        eventually(lambda: clients() == 1)
        run.answer(20)
        run.server.wait_for(10)
        window.kill()
        window.communicate()
        eventually(lambda: clients() == 0)
        results = lines_of(run.finish().out)
    assert run.server.paths == [f"/{n}" for n in range(40)]
    assert [each["state"] for each in results] == ["succeeded"] * 40


def test_when_the_owner_dies_the_window_says_so_and_takes_over(in_window, serve):
    async def scene(window):
        view = await attached(window, 10)
        run.answer(3)
        await until(lambda: len(run.server.log) == 4)
        run.process.kill()
        await offered(window, "Take the run over")
        assert not window.commands["pause"].isEnabled()
        run.answer(100)
        click(view.banner.buttons[1])
        await until(lambda: window.view is not view and headline(window) == "Paused")
        assert window.view.run.role is Role.OWNER and len(run.server.log) == 4
        click(window.view.banner.buttons[1])
        await until(lambda: window.view.run.snapshot.counts.succeeded == 9)
        await offered(window, "Send them again")

    with LiveRun(serve, 10, "--out", "out.jsonl") as run:
        in_window(scene)
    assert run.server.paths == [f"/{n}" for n in range(10)]
    assert len(lines_of(Path("out.jsonl").read_text())) == 10


def test_the_window_follows_a_run_that_is_resumed_elsewhere(in_window, serve):
    async def scene(window):
        await attached(window, 3)
        run.process.kill()
        await offered(window, "Take the run over")
        run.process = start("resume", RUN)
        await offered(window, "Send them again")
        assert window.view.run.role is Role.ATTACHED
        click(window.view.banner.buttons[1])
        assert "Cancel 1 unknown job?" in await answer(window, "Cancel them")
        await until(lambda: window.view.table.model.index(2, 1).data() == "■ cancelled")
        select(window.view, 2)
        window.commands["retry"].trigger()
        assert "may already have taken effect" in await answer(window, "Cancel")

    with LiveRun(serve, 3) as run:
        in_window(scene)
        run.finish(status=1)
    assert run.server.paths == ["/0", "/1", "/2"]


def test_a_run_that_finishes_elsewhere_can_be_opened_here(in_window, serve):
    async def scene(window):
        view = await attached(window, 3)
        await asyncio.to_thread(run.finish)
        await until(lambda: "has closed it" in view.banner.text.text())
        assert headline(window) == "Finished"
        Path("out.jsonl").write_text("edited since")
        click(view.banner.buttons[1])
        await until(lambda: window.view and window.view.run.role is Role.OWNER)
        await finished(window.view)

    with LiveRun(serve, 3, "--out", "out.jsonl") as run:
        in_window(scene)
    assert Path("out.jsonl").read_text() == "edited since"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal")
def test_a_suspended_owner_is_reported_and_the_window_still_closes(in_window, serve, monkeypatch):
    monkeypatch.setattr(open_run, "_SILENT_AFTER", 1.0)

    async def scene(window):
        await attached(window, 3)
        run.process.send_signal(signal.SIGSTOP)
        press_pause(window)
        await until(lambda: "does not answer" in window.view.banner.text.text())
        window.close()
        await window.closed.wait()

    with LiveRun(serve, 3) as run:
        in_window(scene)


def test_a_run_in_a_window_can_be_steered_from_a_terminal_and_keeps_its_out_file(serve):
    server, screen = serve(), os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    options = ("--run-file", RUN, "--out", "out.csv", "--rate", "2/h")
    window = start("run", job_file([server.url] * 5), "--window", *options, env=screen)
    server.wait_for(2)
    sluiceway("control", RUN, "set", "--rate", "3/h")
    eventually(lambda: status()["succeeded"] == 3)
    window.kill()
    window.communicate()
    assert not sluiceway("resume", RUN, "--rate", "9/s").out
    assert Path("out.csv").read_text().count("succeeded") == len(server.log) == 5


SCRIPT = """
import asyncio, sys, sluiceway
from PySide6.QtWidgets import QApplication
from tests.support.server import Reply
from tests.support.window import click, dialog, select, until
from gui.console.editing import EditJob

async def main():
    async with sluiceway.Dispatcher(slots=1) as dispatcher:
        first, second = (dispatcher.submit(sys.argv[1] + path) for path in ("/first", "/old"))
        await until(lambda: first.state == "running")
        sluiceway.open_window(dispatcher)
        dispatcher.pause()
        [window] = [w for w in QApplication.topLevelWidgets() if hasattr(w, "workspace")]
        await first
        await until(lambda: window.view and window.view.table.model.jobs.tolist() == [1, 0])
        select(window.view, 0)
        window.commands["edit"].trigger()
        editing = await dialog(window, EditJob)
        editing.text.setPlainText(editing.text.toPlainText().replace("/old", "/new"))
        click(editing.ok)
        await until(lambda: "Edited" in window.view.run.events[-1].text)
        dispatcher.resume()
        print((await second).url.path, dispatcher.run_file)
asyncio.run(main())
"""


def test_a_scripts_window_records_what_was_in_flight_and_an_edited_job_resolves(serve):
    server = serve(lambda request: Reply(201, request.path.encode(), delay=0.2))
    env = os.environ | {"QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", SCRIPT, server.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, env=env)
    assert done.returncode == 0, done.stderr
    path, run_file = done.stdout.strip().split(" ", 1)
    assert (path, server.paths) == ("/new", ["/first", "/new"])
    results = lines_of(sluiceway("export", run_file).out)
    assert [(each["status"], each["body"]) for each in results] == [(201, "/first"), (201, "/new")]
