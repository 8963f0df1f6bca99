"""The New batch page by clicks and keys, judged by the server's log."""

from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QPushButton, QTreeView

from gui.batch import adding
from gui.batch.changing import ChangeRecipe
from gui.common.async_dialogs import FormDialog
from gui.console.export import ExportDialog
from scheduler.api import queries
from scheduler.api.plan import Plan
from scheduler.formats.recipe_files import read_recipe
from scheduler.formats.recipe_shelf import saved_recipes
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input
from tests.support.batch_page import (
    Hand,
    acted,
    ask_a_model,
    calling,
    form_for,
    items,
    leave_by,
    model,
    moved,
    new_batch,
    prompts_in,
    shown_page,
    tickets,
    tried,
)
from tests.support.forms import choose_file
from tests.support.programs import ROOT
from tests.support.server import Reply, free_port
from tests.support.window import (
    CTRL,
    answer,
    carry_out,
    click,
    dialog,
    enter,
    finished,
    in_front,
    offered,
    pick_from_menu,
    until,
)

SAMPLE = ROOT.parent / "shared" / "inputs" / "tickets.xlsx"


async def open_by_hand(window, hand, path):
    buttons = window.welcome.findChildren(QPushButton)
    hand.click(next(each for each in buttons if each.text() == "Choose a file…"))
    picker = await dialog(window, QFileDialog)
    picker.activateWindow()
    await until(lambda: picker.isAncestorOf(QApplication.focusWidget()))
    hand.type(f"{path}\n")
    page = await shown_page(window)
    await in_front(window)
    await until(lambda: page.data.table and page.data.table.is_counted)
    return page


async def export_by_hand(window, hand):
    await finished(window.view)
    hand.click(await offered(window, "Export results…"))
    export = await dialog(window, ExportDialog)
    path = Path(export.path.text())
    hand.click(export.ok)
    await until(lambda: "Exported" in window.messages.currentMessage())
    header, *rows = openpyxl.load_workbook(path)["Tickets"].values
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize("is_the_sample", [False, True])
def test_a_workbook_gets_three_columns_in_14_clicks_and_the_next_in_4(
    in_window, serve, is_the_sample
):
    server = serve(model)
    today, tomorrow = tickets("tickets.xlsx", 300), tickets("tuesday.xlsx", 20, first=2001)
    if is_the_sample:
        if not SAMPLE.exists():
            pytest.skip("the sample is not there")
        today.write_bytes(SAMPLE.read_bytes())

    async def first_day(window):
        page = await open_by_hand(window, hand := Hand(), today.absolute())
        editor, form = page.editor, page.editor.form
        hand.click(form.server.provider)
        choices = form.server.provider.view()
        wanted = choices.model().index(form.server.provider.findData("openai-compatible"), 0)
        choices.scrollTo(wanted)
        hand.choose(choices, wanted)
        await in_front(window)
        await until(form.server.address.hasFocus)
        hand.type(server.url)
        hand.click(form.prompt)
        await until(lambda: form.model.currentText() == "small-chat")
        QTest.keyClick(form.prompt, Qt.Key.Key_A, CTRL)
        hand.type("Classify: ")
        hand.click(editor.inserts.chips["Subject"])
        hand.type(" ")
        hand.click(editor.inserts.chips["Body"])
        hand.click(editor.columns.rows[0].name)
        hand.type("category\nbug, billing, other\nurgency\nlow, high\nsummary\none sentence\n")
        hand.click(editor.limits.edits["budget"])
        hand.type("2\t1\t4")  # A model that is on no price list needs its prices typed.
        assert "4 of 5 answers fit the columns" in await tried(page, hand.click)
        await until(lambda: page.footer.outlook.text().startswith("295 rows to go · about $0.0"))

        hand.click(form.prompt)
        QTest.keyClick(form.prompt, Qt.Key.Key_End, CTRL)
        hand.type(" A greeting is other.")
        await until(lambda: "The recipe has changed" in page.frame.status.text())
        assert page.footer.outlook.text().startswith("300 rows to go")
        assert "5 of 5 answers fit the columns" in await tried(page, hand.click)
        page.grid.select_line(2 if is_the_sample else 4)
        assert (
            "Sorry, I cannot" in page.pane.earlier.toPlainText() and page.pane.earlier.isVisible()
        )
        assert '"other"' in page.pane.text.toPlainText()

        view = await leave_by(window, page.start, hand.click)
        rows = await export_by_hand(window, hand)
        assert hand.clicks == 14 and view.run.snapshot.limits.limits.budget == 2
        assert len(rows) == 300 and all(
            r["category"] and r["urgency"] and r["summary"] for r in rows
        )
        final = Counter(prompt for prompt in prompts_in(server) if "greeting" in prompt)
        alike = Counter((row["Subject"], row["Body"]) for row in rows)
        assert sorted(final.values()) == sorted(alike.values()) and len(prompts_in(server)) == 305

    async def next_day(window):
        page = await open_by_hand(window, hand := Hand(), tomorrow.absolute())
        await until(lambda: "your saved recipe" in page.recipes.note.text())
        view = await leave_by(window, page.start, hand.click)
        rows = await export_by_hand(window, hand)
        assert (hand.clicks, hand.typed) == (4, f"{tomorrow.absolute()}\n")
        assert [row["category"] for row in rows] == ["bug", "bug", "other", "billing"] * 5
        assert len(prompts_in(server)) == 325 and view.run.snapshot.limits.limits.budget == 2

    in_window(first_day)
    in_window(next_day)
    assert [name for name, _ in saved_recipes()] == ["tickets"]


def test_tries_go_on_through_the_rows_and_a_picked_field_sends_nothing(in_window, serve):
    def reply(request):
        is_first = server.paths.count(request.path) == 1
        is_refused = request.path == "/a/2" and is_first
        return Reply(404) if is_refused else Reply(body={"stock": {"count": len(request.path)}})

    server = serve(reply)

    async def scene(window):
        page = await calling(window, server, items())
        assert "4 of 5 rows succeeded. 1 failed" in await tried(page)
        assert "5 of 5" in await tried(page)
        assert sorted(server.paths[5:]) == ["/a/2", "/a/6", "/a/7", "/a/8", "/a/9"]
        page.grid.select_line(13)
        await until(lambda: "/a/12" in page.pane.text.toPlainText())
        assert page.try_button.text() == "Try 1 selected row"
        await tried(page)
        await until(page.pane.fields.isVisible)
        tree = page.pane.fields.findChild(QTreeView)
        field = tree.model().index(0, 0, tree.model().index(0, 0))
        Hand().choose(tree, field)
        rows = page.trials.rows
        await until(
            lambda: (rows[13].answer.cells, rows[2].answer.cells) == ({"count": 5}, {"count": 4})
        )
        page.pane.tabs.setCurrentIndex(2)
        await until(lambda: "GET" in page.pane.text.toPlainText())
        assert len(server.log) == 11
        await finished(await leave_by(window, page.start))
        window.do("mend")
        page = await shown_page(window, ChangeRecipe)
        page.editor.columns.rows[0].name.setText("left")
        await until(lambda: page.grid.model.answers == ["left"])
        await acted(page)
        assert (await page.run.query(queries.BatchRows(1)))[0].answer.cells == {"count": 4}
        await leave_by(window, page.apply)
        assert (await page.run.query(queries.BatchRows(1)))[0].answer.cells == {"left": 4}

    in_window(scene)
    assert len(server.log) == 13 and len(set(server.paths)) == 12


def test_a_refused_key_is_said_and_never_saved(in_window, serve):
    server = serve(lambda r: model(r) if "good" in r.headers["authorization"] else Reply(401))

    async def scene(window):
        page = await new_batch(window, tickets("t.xlsx", 8))
        form = ask_a_model(page, server.url, "{{Body}}", key="bad-key-123")
        page.editor.limits.edits["slots"].setText("1")
        await until(page.try_button.isEnabled)
        click(page.try_button)
        await until(lambda: "refuses the key" in page.frame.status.text())
        form.server.key.setText("good-key-123")
        assert "5 of 5" in await tried(page)
        click(page.recipes.save)
        enter((await dialog(page, FormDialog)).name, "Triage")
        await until(lambda: "Its key is left out" in page.recipes.note.text())
        await finished(await leave_by(window, page.start))

    in_window(scene)
    [(name, path)] = saved_recipes()
    assert name == "Triage" and "key-123" not in path.read_text()
    assert sum(request.status == 200 for request in server.log if request.method == "POST") == 8


def test_leaving_asks_about_typed_work_and_keeps_the_tried_rows(in_window, server):
    async def scene(window):
        await carry_out(window, Plan([Input.of(items())], in_window=True))
        page = await shown_page(window)
        assert not window.toolbar.isVisible()
        await calling(window, server)
        await tried(page)
        window.close()
        assert "Discard this recipe?" in await answer(window, "Keep editing")
        window.do("load")
        window.do("load")
        assert page.isVisible() and page.editor.form.url.text()
        click(page.cancel)
        await answer(window, "Discard")
        await until(lambda: "keeps the 5 tried rows" in window.messages.currentMessage())
        assert window.view.isVisible() and window.view.run.snapshot.counts.succeeded == 5
        page = await calling(window, server)
        click(page.try_button)
        page = await moved(window, page)
        await until(lambda: "5 of 5" in page.frame.status.text())
        assert len(server.log) == 5
        await finished(await leave_by(window, page.start))
        assert len(set(server.paths)) == len(server.log) == 12
        page = await calling(window, server, path="/b/{{sku}}")
        click(page.start)
        assert "already sent 12" in await answer(window, "Cancel")
        page = await moved(window, page)
        await acted(page)
        click(page.try_button)
        assert "already has 12" in await answer(window, "Try them as another batch")
        await acted(page)
        await finished(await leave_by(window, page.start))
        await until(lambda: window.view.run.snapshot.counts.succeeded == 24)

    in_window(scene)
    assert len(set(server.paths)) == len(server.log) == 24


def test_cancel_withdraws_tried_rows_that_wait_and_a_long_start(in_window, monkeypatch):
    monkeypatch.setattr(adding, "_PROGRESS_AFTER", 0)

    async def scene(window):
        page = await new_batch(window, items(count=50_000))
        form_for(page, "request").url.setText(f"http://127.0.0.1:{free_port()}/{{{{sku}}}}")
        await until(page.try_button.isEnabled)
        click(page.try_button)
        await until(lambda: "refused" in page.frame.status.text())
        await acted(page)
        click(page.start)
        await until(lambda: page.run.snapshot.reading)
        click((await dialog(page, FormDialog)).cancel)
        await until(lambda: "nothing was added" in page.footer.problem.text())
        click(page.cancel)
        await answer(window, "Discard")
        await until(lambda: window.view and window.view.run.snapshot.counts.ended == 5)
        assert window.view.run.snapshot.counts.total == 5
        await until(lambda: any("Cancelled" in event.text for event in window.view.run.events))

    in_window(scene)


def test_another_file_is_another_batch_and_a_small_budget_is_warned_of(in_window, server):
    async def scene(window):
        page = await calling(window, server, items())
        await tried(page)
        await new_batch(window, items("other.csv", 3, first=50))
        await until(lambda: page.footer.outlook.text().startswith("3 rows to go"))
        page.editor.limits.edits["budget"].setText("2")
        page.editor.prices.edits["per_request"].setText("1")
        await until(lambda: "less than the expected cost" in page.footer.problem.text())
        page.editor.limits.edits["budget"].setText("3")
        await finished(view := await leave_by(window, page.start))
        assert [batch.good for batch in await view.run.query(queries.Batches())] == [5, 3]

    in_window(scene)


def test_a_recipe_from_elsewhere_asks_first_and_names_a_missing_column(in_window, serve):
    server = serve(model)
    Path("theirs.toml").write_text(
        f'format = 1\n[model]\nprovider = "openai-compatible"\nbase_url = "{server.url}"\n'
        'name = "small-chat"\nprompt = "Classify: {{Subject}}"\n'
    )

    async def scene(window):
        window.offer_files([Path("theirs.toml")])
        assert server.url in await answer(window, "Cancel")
        page = await shown_page(window)
        assert not page.editor.form.prompt.toPlainText() and not server.log
        window.offer_files([Path(items()), Path("theirs.toml")])
        await answer(window, "Use it")
        await until(lambda: "Subject" in page.frame.doubts.text() + page.frame.status.text())
        window.offer_files([tickets("t.xlsx", 2)])
        await until(lambda: page.found.good == 2)
        await finished(await leave_by(window, page.start))

    in_window(scene)
    assert len(prompts_in(server)) == 2


def test_a_remembered_recipe_can_be_declined_and_replaces_none_that_was_named(in_window, server):
    def urls():
        return {name: read_recipe(path).recipe.url[-9:] for name, path in saved_recipes()}

    async def start(window, page):
        await finished(await leave_by(window, page.start))
        await window.workspace.close()

    async def scene(window):
        page = await calling(window, server, items(count=1))
        click(page.recipes.save)
        click((await dialog(page, FormDialog)).ok)
        await until(lambda: page.recipes.name == "items")
        await start(window, page)
        for path in ("/b/{{sku}}", "/c/{{sku}}"):
            page = await new_batch(window, "items.csv")
            await until(page.recipes.offer.isVisible)
            click(page.recipes.offer)
            assert not page.recipes.name and not form_for(page, "request").url.text()
            await start(window, await calling(window, server, path=path))
        assert urls() == {"items": "a/{{sku}}", "items 2": "c/{{sku}}"}
        page = await new_batch(window)
        click(page.recipes.menu)
        pick_from_menu("items")
        await until(lambda: page.recipes.name == "items")
        click(page.recipes.menu)
        pick_from_menu("Save to a file…")
        await choose_file(page, "mine.toml")
        await until(lambda: "mine.toml" in page.recipes.note.text())
        assert read_recipe(Path("mine.toml")).recipe.url.endswith("a/{{sku}}")
        click(page.recipes.menu)
        pick_from_menu("Delete", "items 2")
        await answer(page, "Delete")
        await until(lambda: list(urls()) == ["items"])

    in_window(scene)


def test_a_runs_recipe_is_tried_changed_and_redone_after_its_cost_is_shown(in_window, serve):
    server = serve(model)

    async def scene(window):
        page = await new_batch(window, tickets("t.xlsx", 24))
        ask_a_model(page, server.url, "{{Subject}} {{Body}}")
        page.editor.columns.show_columns([AnswerColumn("category")])
        for name in ("input_per_million", "output_per_million"):
            page.editor.prices.edits[name].setText("1000")
        await finished(view := await leave_by(window, page.start))
        window.commands["mend"].trigger()
        page = await shown_page(window, ChangeRecipe)
        page.editor.form.prompt.setPlainText("{{Subject}} {{Body}} A greeting is other.")
        assert "5 of 5 answers fit" in await tried(page)
        assert len(prompts_in(server)) == 29
        click(page.apply)
        asked = await answer(page, "Redo 5")
        assert "5 that failed or are flagged, for about $0.35" in asked
        await until(lambda: not window.batch.page and not view.run.snapshot.flagged)
        await finished(view)
        assert len(prompts_in(server)) == 34
        window.commands["update"].trigger()
        await choose_file(window, tickets("more.xlsx", 25))
        await answer(window, "Send the 1 new and changed")
        await until(lambda: view.run.snapshot.counts.succeeded == 25)

    in_window(scene)
    assert len(prompts_in(server)) == 35
