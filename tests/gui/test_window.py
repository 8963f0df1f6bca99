import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import openpyxl
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QAbstractItemModelTester, QTest
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox

from gui.batch.changing import ChangeRecipe
from gui.common.async_dialogs import FormDialog
from gui.console.editing import EditJob
from gui.console.export import ExportDialog
from gui.console.job_model import JobModel
from scheduler.api.commands import Resume
from scheduler.api.plan import Plan
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.support.batch_page import ask_a_model, leave_by, new_batch, shown_page
from tests.support.programs import ROOT, practice_server
from tests.support.server import ARRIVAL_MARGIN, Reply, fullest
from tests.support.window import (
    CTRL,
    DIALOG_COMMANDS,
    carry_out,
    click,
    dialog,
    enter,
    finished,
    load,
    offered,
    plotted,
    press_pause,
    select,
    session,
    until,
)


def test_the_controls_reach_the_server(in_window, serve):
    server = serve(lambda _: Reply(delay=0.05))

    async def scene(window):
        view = await load(window, [f"{server.url}/{n}" for n in range(60)], slots=1)
        QAbstractItemModelTester(view.table.model, view)
        press_pause(window)
        await until(lambda: len(server.log) >= 2)
        QTest.keyClick(window, Qt.Key.Key_P, CTRL)
        await until(
            lambda: view.banner.headline.text() == "Paused" and not session(view).engine.in_flight
        )
        sent, card = len(server.log), view.limits.cards[None]
        enter(card.fields["rates"], "0/s")
        await until(lambda: card.fields["rates"].property("bad"))
        assert not session(view).engine.settings.rates
        QTest.keyClick(card.fields["rates"], Qt.Key.Key_Escape)
        QTest.keyClicks(view.filters.search, "/59")
        await until(lambda: len(view.table.model.jobs) == 1)
        select(view, 0)
        await until(lambda: "ahead of it" in view.detail.toPlainText())
        QTest.keyClick(window, Qt.Key.Key_Up, CTRL)
        await until(lambda: "front" in view.run.events[-1].text)
        assert len(server.log) == sent
        press_pause(window)
        await until(lambda: len(server.log) > sent)
        assert (server.paths[sent], server.most_open) == ("/59", 1)
        enter(card.fields["slots"], "4")
        await finished(view)
        assert (server.most_open, len(server.log)) == (4, 60)
        await until(lambda: 2 < plotted(view, "Active slots") < 4.01)

    in_window(scene)


def test_pause_goes_before_whatever_is_ready_to_run(in_window, serve):
    async def scene(window):
        view, loop = (
            await load(window, [serve().url] * 9, rates=["1/h"]),
            asyncio.get_running_loop(),
        )
        await view.run.apply(Resume())
        seen, core = loop.create_future(), session(view).engine.core
        loop.call_soon(lambda: seen.set_result(bool(core.suspensions) or core.limiter.paused))
        press_pause(window)
        assert await seen

    in_window(scene)


def test_a_run_can_be_closed_with_a_limit_half_typed(in_window, serve):
    async def scene(window):
        field = (await load(window, [serve().url])).limits.cards[None].fields["rates"]
        field.setFocus()
        QTest.keyClicks(field, "1/h")
        window.do("close_run")
        await until(lambda: window.view is None)
        await asyncio.sleep(0)
        assert not [box for box in window.findChildren(QMessageBox) if box.isVisible()]

    in_window(scene)


def test_a_dialog_that_was_just_dismissed_cannot_be_submitted(in_window, serve):
    async def scene(window):
        await load(window, [serve().url])
        window.do("export")
        export = await dialog(window, ExportDialog)
        export.reject()
        export.submit()
        assert export._applying is None

    in_window(scene)


def test_order_and_pause_survive_reopening(in_window, serve):
    server = serve()

    async def reorder(window):
        view = await load(
            window, [{"id": n, "url": f"{server.url}/{n}"} for n in range(1, 6)], slots=1
        )
        for expected in ([3, 0, 1, 2, 4], [2, 3, 0, 1, 4]):
            select(view, 3)
            QTest.keyClick(window, Qt.Key.Key_Up, CTRL)
            await until(lambda expected=expected: view.table.model.jobs.tolist() == expected)

    async def reopen(window):
        await until(lambda: window.welcome.recent.open.text() == "Resume")
        click(window.welcome.recent.open)
        view = await until(
            lambda: window.view and len(window.view.table.model.jobs) and window.view
        )
        assert [view.table.model.index(row, 0).data() for row in range(5)] == list("34125")
        assert view.banner.headline.text() == "Paused" and not server.log
        click(view.banner.buttons[1])
        await finished(view)

    in_window(reorder)
    in_window(reopen)
    assert server.paths == ["/3", "/4", "/1", "/2", "/5"]


@pytest.mark.repeat_after_stall(ARRIVAL_MARGIN)
def test_work_flows_behind_every_dialog_and_menu(in_window, serve):
    server, seconds = serve(), float(os.environ.get("HOLD_DIALOGS", 0))

    async def scene(window):
        view = await load(window, [server.url] * 5000, rates=["20/s"], burst=1)
        press_pause(window)
        select(view, 4000)
        for command in DIALOG_COMMANDS:
            window.commands[command].trigger()
            shown = await dialog(window)
            await hold()
            shown.reject()
            await asyncio.sleep(0)
        await new_batch(window)
        await hold()
        assert window.toolbar.pause.isVisible() and window.toolbar.pause.isEnabled()
        for menu in window.menuBar().findChildren(QMenu):
            menu.popup(window.pos())
            await hold()
            menu.close()
        for tab in range(5):
            window.commands[f"tab_{tab}"].trigger()
            await hold()

    async def hold():
        began = time.time()
        await asyncio.sleep(seconds)
        starts = await until(lambda: [t - began for t in server.times if t >= began])
        assert sum(t < seconds for t in starts) >= int(19.2 * seconds)

    in_window(scene)
    assert fullest(server.times, 1) <= 20


def test_prompts_become_answers_without_any_json(in_window):
    Path("in.csv").write_text("prompt\nalpha\nbeta\ngamma\n")

    async def scene(window):
        QApplication.clipboard().setText(Path("in.csv").read_text())
        window.commands["paste"].trigger()
        page = await shown_page(window)
        await until(lambda: page.data.table and page.editor.kind == "model")
        ask_a_model(page, url, "Say {{prompt}}")
        page.editor.limits.trial.setValue(1)
        view = await leave_by(window, page.start)
        click(await offered(window, "Go ahead"))
        await finished(view)
        click(view.banner.buttons[1])
        export = await dialog(window, ExportDialog)
        enter(export.path, "answers.xlsx")
        await until(Path("answers.xlsx").exists)

    with practice_server("--latency", "1ms") as url:
        in_window(scene)
    rows = list(openpyxl.load_workbook("answers.xlsx").active.values)[1:]
    assert [(row[0], row[1].split()[-1]) for row in rows] == [
        (word, word) for word in ("alpha", "beta", "gamma")
    ]


def test_failures_are_retried_and_edited_and_closing_lets_work_finish(in_window, serve):
    server = serve(
        lambda r: Reply(400, {"message": "<b>no</b>"}) if r.path == "/bad" else Reply(delay=1)
    )

    async def scene(window):
        view = await load(
            window, [{"url": f"{server.url}/bad", "headers": {"api-key": "typed123"}}] * 2
        )
        press_pause(window)
        await finished(view)
        view.tabs.show_page(view.failures)
        await until(view.failures.retry.isEnabled)
        click(view.failures.retry)
        await until(lambda: len(server.log) == 4 and not session(view).engine.core.unfinished)
        view.tabs.show_page(view.table)
        select(view, 0)
        await until(lambda: "<b>no</b>" in view.detail.toPlainText())
        assert "typed123" not in view.detail.toPlainText()
        window.commands["edit"].trigger()
        editing = await dialog(window, EditJob)
        editing.text.setPlainText(editing.text.toPlainText().replace("/bad", "/good"))
        click(editing.ok)
        await until(lambda: len(server.log) == 5)
        window.close()
        click((await dialog(window, QMessageBox)).defaultButton())
        await dialog(window, FormDialog)
        await window.closed.wait()
        assert session(view).recorder.observed.tallies.succeeded == 1

    in_window(scene)
    assert server.log[-1].headers["api-key"] == "typed123"


@pytest.mark.untraced
def test_a_large_table_is_never_visited_row_by_row(in_window, monkeypatch):
    visits, cells = [], JobModel.cells
    monkeypatch.setattr(JobModel, "cells", lambda self, row: visits.append(row) or cells(self, row))
    monkeypatch.setattr(
        JobModel,
        "flags",
        lambda self, index: (
            visits.append(0) or Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsEnabled
        ),
    )

    async def scene(window):
        view = await load(window, ["http://127.0.0.1:1/"] * 100_000)
        window.commands["select_all"].trigger()
        view.table.view.horizontalHeader().setSortIndicator(0, Qt.SortOrder.DescendingOrder)
        await until(lambda: view.table.model.jobs[0] == 99_999)
        window.commands["priority"].trigger()
        enter((await dialog(window)).value, "1")
        await until(lambda: dict(session(view).engine.core.backlog.by_priority) == {1: 100_000})
        view.table.view.scrollToBottom()
        window.grab()

    in_window(scene)
    assert len(visits) < 30_000


def test_a_script_opens_the_window_on_its_own_dispatcher(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = """
import asyncio, sluiceway
from PySide6.QtWidgets import QApplication
async def main():
    async with sluiceway.Dispatcher(slots=2) as dispatcher:
        jobs = [dispatcher.submit(lambda: asyncio.sleep(0.05)) for _ in range(6)]
        sluiceway.open_window(dispatcher)
        [window] = [w for w in QApplication.topLevelWidgets() if hasattr(w, "workspace")]
        while not window.toolbar.progress_text.text().startswith("6 of 6"):
            await asyncio.sleep(0.02)
        print(window.view.banner.headline.text())
asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout, done.returncode) == ("Finished\n", 0), done.stderr


def test_a_mended_template_reaches_the_queue_and_the_timeline_selects_jobs(in_window, serve):
    server = serve(lambda _: Reply(delay=0.1))
    Path("in.csv").write_text("sku\n007\n008\n")

    async def scene(window):
        plan = Plan([Input.of("in.csv")], ReadOptions(recipe=Recipe(url=server.url + "/a/{{sku}}")))
        await carry_out(window, plan)
        view = window.view
        await until(lambda: len(view.table.model.jobs) == 2)
        select(view, 0)
        window.commands["mend"].trigger()
        page = await shown_page(window, ChangeRecipe)
        page.editor.form.url.setText(server.url + "/b/{{sku}}")
        await leave_by(window, page.apply)
        press_pause(window)
        await finished(view)
        window.commands["tab_1"].trigger()
        canvas = view.timeline.canvas
        await until(lambda: len(canvas._attempts.rows) == 2)
        canvas.repaint()
        QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(canvas.width() // 2, 43))
        await until(lambda: view.table.selected().tolist() == [1])

    in_window(scene)
    assert sorted(server.paths) == ["/b/007", "/b/008"]
