"""Slips and surprises on the New batch page: none sends what the user did not ask for."""

import asyncio
import os
from datetime import datetime, timedelta
from pathlib import Path

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.batch.forms.blanks import blank_for
from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter
from scheduler.formats.recipe_shelf import save_recipe
from scheduler.model.inputs import Input, ReadOptions, Recipe, SavedRecipe
from tests.support.batch_page import (
    acted,
    ask_a_model,
    calling,
    form_for,
    items,
    leave_by,
    model,
    new_batch,
    shown_page,
    tried,
)
from tests.support.window import carry_out, click, finished, in_front, load, until


def test_a_double_click_tries_once_and_a_row_that_turns_bad_loses_its_answer(in_window, server):
    Path("t.csv").write_text("sku,code\n1,a\n2,\n3,c\n4,d\n5,e\n6,f\n")

    async def scene(window):
        page = await calling(window, server, "t.csv")
        await tried(page)
        at, left = QPointF(5, 5), Qt.MouseButton.LeftButton
        kind, plain = QEvent.Type.MouseButtonDblClick, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(page.try_button, QMouseEvent(kind, at, at, left, left, plain))
        QTest.mouseRelease(page.try_button, left)
        await acted(page)
        assert page.run.snapshot.counts.total == 5
        page.editor.form.url.setText(server.url + "/b/{{code}}")
        await until(lambda: "recipe has changed" in page.frame.status.text())
        assert await tried(page) == "4 of 4 rows succeeded. 1 bad row could not be sent."
        assert page.trials.shown(3).answer is None and page.trials.shown(3).earlier
        page.editor.form.headers.setText("Accept-Language: fr")
        await until(lambda: "recipe has changed" in page.frame.status.text())

    in_window(scene)
    assert len(server.log) == 9


def test_picking_a_column_runs_no_handler_again(in_window):
    code = "def handle(row):\n    open('calls', 'a').write('x')\n    return {'n': row['sku']}\n"
    Path("work.py").write_text(code)

    async def scene(window):
        page = await new_batch(window, items())
        form_for(page, "handler").handler.setText("work.py:handle")
        await tried(page)
        Path("work.py").write_text(f"{code}# edited\n")
        page.editor.add_picked_column("n")
        await until(lambda: page.trials.rows[6].answer.cells == {"n": "5"})
        page.editor.add_picked_column("absent")
        await until(lambda: "0 of 5 answers fit" in page.frame.status.text())

    in_window(scene)
    assert Path("calls").read_text() == "x" * 5


def test_a_file_that_changed_on_disk_is_shown_before_it_is_sent(in_window, server):
    async def scene(window):
        page = await calling(window, server, items(count=6, first=3))
        await tried(page)
        items(count=9)
        click(page.start)
        await acted(page)
        assert "changed on disk" in page.footer.problem.text() and not page.trials.rows
        assert page.data.table.count == 9 and page.run.snapshot.counts.total == 5
        await finished(await leave_by(window, page.start))

    in_window(scene)
    assert sorted(server.paths) == [f"/a/{n}" for n in range(1, 10)]


def test_a_file_dropped_during_a_try_is_another_batch(in_window, server):
    async def scene(window):
        page = await calling(window, server, items())
        await until(page.try_button.isEnabled)
        async with page.run.control.session.adding:
            click(page.try_button)
            await until(lambda: page.run.control._applying)
            page.offer([Input.of(items("other.csv", 3, first=50))], ReadOptions())
            await until(lambda: page.data.table.count == 3)
        await acted(page)
        assert not page.trials.rows
        await until(lambda: not page.run.snapshot.counts.unfinished)
        await finished(view := await leave_by(window, page.start))
        batches = await view.run.query(queries.Batches())
        assert [batch.name for batch in batches] == ["items.csv", "other.csv"]

    in_window(scene)


def test_a_remembered_recipe_is_seen_before_it_is_used(in_window, server):
    save_recipe(SavedRecipe(name="Get", recipe=Recipe(url=server.url + "/{{sku}}")))
    save_recipe(SavedRecipe(name="Wipe", recipe=Recipe(command="touch {{file}}")))
    Path("files.csv").write_text("file\nmade\n")

    async def scene(window):
        page = await new_batch(window)
        page.offer([Input.of(items())], ReadOptions())
        click(page.start)
        await acted(page)
        assert "just been filled in" in page.footer.problem.text()
        await until(lambda: f"the cells of sku to {server.url}" in page.frame.status.text())
        await new_batch(window, "files.csv")
        await until(lambda: "“Wipe” fits" in page.recipes.note.text())
        click(page.start)
        await acted(page)
        assert page.footer.problem.text() and not page.run.snapshot.counts.total
        click(page.recipes.offer)
        assert page.editor.form.command.text() == "touch {{file}}"

    in_window(scene)
    assert not server.log and not os.path.exists("made")


def test_a_remembered_recipe_loosens_none_of_the_runs_limits(in_window, server):
    limits = {"slots": 8, "rates": ["100/min"], "budget": 5}
    save_recipe(SavedRecipe(name="Get", recipe=Recipe(url=server.url + "/{{sku}}"), limits=limits))

    async def scene(window):
        settings = {"slots": 2, "rates": ["3/min"], "budget": 9, "prices": {"per_request": 0.01}}
        await carry_out(window, Plan([Input.of(items())], settings=settings, in_window=True))
        page = await shown_page(window)
        await until(lambda: page.recipes.filled_in)
        view = await leave_by(window, page.start)
        await until(lambda: view.run.snapshot.counts.succeeded >= 3)
        now = view.run.snapshot.limits.limits
        assert (now.slots, now.rates, now.budget) == (2, ["3/min", "100/min"], 5)

    in_window(scene)
    assert len(server.log) == 3


def test_a_run_that_is_closed_as_it_starts_leaves_no_console(in_window, server):
    async def scene(window):
        page = await calling(window, server, items())
        click(page.start)
        async with asyncio.timeout(40):
            while window.pages.count() < 3:
                await asyncio.sleep(0)
        await window.workspace.close(asking=False)
        await until(lambda: window.pages.count() == 1)

    in_window(scene)


def test_a_column_that_is_named_like_a_built_in_blank_is_not_inserted():
    assert (blank_for("$seq"), blank_for("$ amount")) == (None, "{{$ amount}}")


def test_start_says_when_it_would_resume_other_jobs(in_window, server):
    async def scene(window):
        view = await load(window, [f"{server.url}/old"] * 2)
        page = await calling(window, server, items())
        await tried(page)
        await until(lambda: page.start.text() == "Add, and resume the run")
        await view.run.apply(commands.SetLimits({"rates": ["1/h"]}))
        await view.run.apply(commands.Resume())
        assert page.start.text() == "Start"
        click(page.start)
        pausing = asyncio.ensure_future(view.run.apply(commands.Pause()))
        await until(lambda: window.batch.page is None)
        await pausing
        assert view.run.snapshot.is_paused

    in_window(scene)


def test_start_keeps_to_a_pause_of_the_schedule(in_window, server):
    async def scene(window):
        page = await calling(window, server, items())
        await page.run.apply(commands.Resume())
        now = datetime.now()
        hours = [f"{now + timedelta(hours=n):%H:%M}" for n in (-2, 2)]
        pause = {"from": hours[0], "to": hours[1], "paused": True}
        await page.run.apply(commands.ChangeSettings({"schedule": [pause]}))
        view = await leave_by(window, page.start)
        assert view.run.snapshot.is_paused and view.run.snapshot.counts.waiting == 12

    in_window(scene)
    assert not server.log


def test_a_stored_key_goes_to_a_typed_address_only_at_a_click(in_window, serve, monkeypatch):
    server = serve(model)
    monkeypatch.setenv("OPENAI_API_KEY", "stored-key")

    async def scene(window):
        page = await new_batch(window, items())
        form = ask_a_model(page, "", "{{title}}", provider="openai")
        await in_front(window)
        form.server.address.setFocus()
        QTest.keyClicks(form.server.address, server.url)
        form.prompt.setFocus()
        assert "Asking" not in form.model.edit.placeholderText()
        await until(lambda: page.form)
        assert not server.log
        form.model.showPopup()
        await until(form.model.count)

    in_window(scene)
    assert [each.headers["authorization"] for each in server.log] == ["Bearer stored-key"]


def test_ended_rows_are_listed_as_their_files_have_them(in_window, server):
    Path("t.csv").write_text("text\n" + "".join(f"word {letter}\n" for letter in "abcdefghijk"))

    async def ids(run, query):
        jobs = (await run.query(queries.FindJobs(query))).tolist()
        return [line.id for line in await run.query(queries.JobPage(jobs))]

    async def scene(window):
        page = await calling(window, server, "t.csv", "/{{text}}")
        page.grid.select_line(9)
        await tried(page)
        view = await leave_by(window, page.start)
        more = Input("more", data=f"{server.url}/more".encode())
        batch = (await view.run.apply(commands.AddJobs([more]))).batch
        await until(lambda: view.run.snapshot.counts.succeeded == 12)
        in_order = [*(f"1:{row}" for row in range(1, 12)), f"{batch}:1"]
        assert await ids(view.run, Filter()) == await ids(view.run, Filter(sort="id")) == in_order

    in_window(scene)
