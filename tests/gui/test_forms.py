"""Adding, editing and exporting jobs, the load form, and the small dialogs, by clicks and keys."""

import asyncio
import json
import sys
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox, QPlainTextEdit

from gui.app import dialogs
from gui.app.recent import RecentRuns
from gui.batch import adding as adding_module
from gui.batch.changing import ChangeRecipe
from gui.common.async_dialogs import FormDialog, ask, report_unexpected, shown, spawn
from gui.common.preferences import Preferences
from gui.common.widgets import Listing
from gui.console.editing import OneRequest
from gui.console.export import ExportDialog
from gui.settings.keys import Keys
from scheduler.api import queries
from scheduler.api.commands import Resume
from scheduler.model.errors import InputError, MissingSecrets
from tests.support.batch_page import form_for, leave_by, new_batch, shown_page
from tests.support.forms import choose_file, pick, press, tick, type_in
from tests.support.programs import job_file
from tests.support.server import Reply
from tests.support.window import answer, click, dialog, enter, finished, load, press_pause, until


def test_rows_become_commands_with_a_pause_after_the_first(in_window):
    Path("rows.csv").write_text("word\nweir\nlock\n")
    Path("work.py").write_text("def handle(row): ...\n")

    async def scene(window):
        page = await new_batch(window)
        editor = page.editor
        click(page.start)
        await until(lambda: "Choose a file" in page.footer.problem.text())
        press(page, "Choose a file…")
        await choose_file(page, "rows.csv")
        await until(lambda: page.found.columns)
        function = form_for(page, "handler").handler
        type_in(function, "absent.py:handle")
        click(page.start)
        await until(lambda: function.property("bad"))
        press(editor.form, "Browse…")
        await choose_file(page, "work.py")
        await until(lambda: function.text().endswith("work.py:handle"))
        assert editor.filled().saved.recipe.lane == "handle"
        type_in(form_for(page, "command").command, f'"{sys.executable}" -Sc pass {{{{word}}}}')
        pick(editor.options.id_column, "word")
        assert editor.trial_size() is None
        type_in(editor.limits.trial, "1")
        run = (await leave_by(window, page.add_paused)).run
        assert run.snapshot.is_on_trial and (await run.query(queries.JobDetail(1))).id == "lock"
        window.commands["mend"].trigger()
        page = await shown_page(window, ChangeRecipe)
        type_in(page.editor.form.command, "echo {{word}}")
        await leave_by(window, page.apply)
        assert "echo" in await run.query(queries.JobText(1))

    in_window(scene)


def test_adding_asks_about_commands_bad_rows_and_keys(in_window, serve, monkeypatch):
    server = serve()
    monkeypatch.setattr(adding_module, "_PROGRESS_AFTER", 0)

    async def scene(window):
        name = job_file([server.url, {"command": ["true"]}, {"url": "no address"}])
        page = await new_batch(window, name)
        await until(lambda: "1 bad row" in page.footer.outlook.text())
        type_in(page.editor.form.headers, "X-Key: ${TEAM_KEY}")
        click(page.add_paused)
        asked = set()
        while window.batch.page:
            question = await until(lambda: not window.batch.page or _question(page))
            if isinstance(question, Keys):
                asked.add("key")
                enter(question.edits["TEAM_KEY"], "k3y")
            elif isinstance(question, QMessageBox):
                asked.add(question.defaultButton().text())
                click(question.defaultButton())
            await asyncio.sleep(0.01)
        assert asked == {"key", "Allow", "Add the other 2"}
        assert window.view.run.snapshot.counts.total == 2

    in_window(scene)


def _question(parent):
    boxes = [*parent.findChildren(Keys), *parent.findChildren(QMessageBox)]
    return next((box for box in boxes if box.isVisible()), None)


def test_one_request_is_added_and_its_result_exported(in_window, serve):
    server = serve(lambda _: Reply(body={"data": {"id": 7}}))
    Path("old.csv").write_text("kept")

    async def scene(window):
        showing = spawn(shown(OneRequest(window, window.workspace.add)))
        one = await dialog(window, OneRequest)
        type_in(one.request.headers, "no colon")
        type_in(one.request.body, '{"a": 1}')
        enter(one.request.url, server.url)
        await until(lambda: one.request.headers.property("bad"))
        type_in(one.request.headers, "X-Team: red")
        click(one.ok)
        await showing
        press_pause(window)
        await finished(window.view)
        showing = spawn(shown(ExportDialog(window, window.view.run, [], ".")))
        export = await dialog(window, ExportDialog)
        enter(export.path, " ")
        await until(lambda: export.path.property("bad"))
        enter(export.path, "old.csv")
        assert "already exists" in await answer(export, "Cancel")
        await until(lambda: "choose another name" in export.problem.text())
        press(export, "Browse…")
        await choose_file(export, "new.csv")
        await until(lambda: export.path.text().endswith("new.csv"))
        enter(export.picks, "data.id")
        await showing

    in_window(scene)
    [request] = server.log
    assert (request.headers["x-team"], json.loads(request.body)) == ("red", {"a": 1})
    assert "data.id" in Path("new.csv").read_text() and Path("old.csv").read_text() == "kept"


def test_an_error_box_leads_with_what_is_wrong_and_text_stays_text(in_window, caplog):
    async def fail(error):
        raise error

    async def scene(window):
        missing = MissingSecrets(["SLUICEWAY_EU_KEY", "TEAM"], {"SLUICEWAY_EU_KEY": "Key of eu"})
        for error, lead in (
            (InputError("the <i> lane is gone. Add it again"), "The &lt;i&gt; lane is gone."),
            (missing, "A key is missing: Key of eu, TEAM"),
        ):
            spawn(fail(error))
            box = await until(_box_on_screen)
            assert f"<b>{lead}</b>" in box.text()
            QTest.keyClick(box, Qt.Key.Key_Escape)
        asking = spawn(ask(window, "Run these?", "rm x\n" * 30 + "the last", ["Allow", "Cancel"]))
        box = await dialog(window, QMessageBox)
        assert box.findChild(QPlainTextEdit).toPlainText().endswith("the last")
        QTest.keyClick(box, Qt.Key.Key_Escape)
        assert await asking == "Cancel"
        report_unexpected(KeyError("a bug"))
        box = await until(_box_on_screen)
        assert "a bug" not in box.text() and "a bug" in caplog.text
        box.reject()
        caplog.clear()

    in_window(scene)


def _box_on_screen():
    boxes = (w for w in QApplication.topLevelWidgets() if isinstance(w, QMessageBox))
    return next((box for box in boxes if box.isVisible()), None)


def test_preferences_are_saved(in_window):
    async def scene(window):
        showing = spawn(shown(dialogs.PreferencesDialog(window, window.preferences)))
        opened = await dialog(window, dialogs.PreferencesDialog)
        pick(opened.theme, "Dark")
        tick(opened.notify)
        enter(opened.slots, "3")
        await showing

    in_window(scene)
    saved = Preferences.load()
    assert (saved.theme, saved.slots, saved.notify) == ("dark", 3, False)


def test_recent_runs_are_compared_and_deleted(in_window, serve):
    async def scene(window):
        for _ in range(2):
            view = await load(window, [serve().url] * 2)
            await view.run.apply(Resume())
            await view.run.query(queries.Stopped())
            await window.workspace.close()
        (recent := RecentRuns(window.preferences)).show()
        await recent.reload()
        paths = [run.saved.path for run in recent.runs]
        QTest.keyClick(recent.listing, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        press(recent, "Compare two")
        comparison = await dialog(recent, FormDialog)
        assert comparison.findChild(Listing).topLevelItemCount() > 3
        click(comparison.ok)
        click(recent.delete)
        assert "Delete 2 runs?" in await answer(recent, "Delete")
        await until(lambda: not recent.runs)
        assert len(paths) == 2 and not any(map(Path.exists, paths))

    in_window(scene)
