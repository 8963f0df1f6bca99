"""What the console offers for rows that went wrong, and how it shows a finished table."""

import csv
from pathlib import Path

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QToolButton

from gui.common.async_dialogs import pick_files, spawn
from gui.common.theme import theme
from gui.common.widgets import choose
from gui.console.export import ExportDialog
from gui.console.job_view import JobView
from scheduler.api import commands, queries
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.gui.test_data_table import LEFT, at, index, menu_of, press, shows, titles, with_rows
from tests.support.server import Reply
from tests.support.window import answer, click, dialog, finished, offered, until
from tests.support.workbooks import model


def shop(request):
    return Reply(422 if request.path.endswith("/bad") else 200)


async def with_products(window, server):
    Path("products.csv").write_text("sku,price\na,1\nb,bad\n")
    recipe = Recipe(url=f"{server.url}/{{{{sku}}}}/{{{{price}}}}", id_column="sku")
    run = await window.workspace.need_run()
    await run.apply(commands.AddJobs([Input.of("products.csv")], ReadOptions(recipe=recipe)))
    await run.query(queries.Stopped())
    window.show_run(run)
    return await offered(window, "Retry the failures")


@pytest.mark.parametrize("from_the_tab", [False, True])
def test_a_retry_says_that_the_file_has_changed(in_window, serve, from_the_tab):
    server = serve(shop)

    async def scene(window):
        retry, failures = await with_products(window, server), window.view.failures
        await offered(window, "Load a corrected file…")
        if from_the_tab:
            window.do("tab_2")
            await until(failures.correct.isVisible)
            retry = failures.retry
        Path("products.csv").write_text("sku,price\na,1\nb,2\n")
        click(retry)
        assert "products.csv has changed" in await answer(window, "Retry as they are")
        await until(lambda: len(server.log) == 3)
        await window.view.run.query(queries.Stopped())
        window.do("retry_failed")
        await answer(window, "Load the file…")
        await answer(window, "Send the 1 new and changed")
        await until(lambda: len(server.log) == 4)
        await finished(window.view)

    in_window(scene)
    assert server.paths[2:] == ["/b/bad", "/b/2"]


def test_rows_of_one_batch_are_shown_and_exported_with_only_its_columns(in_window, serve):
    async def scene(window):
        view = await with_rows(window, serve(model))
        await with_products(window, serve(shop))
        view.filters.search.setText("422 Unp")
        await shows(view, [6])
        assert titles(view) == ["Id", "State", "sku", "price", "Answer", "Error"]
        click(await offered(window, "Export results…"))
        export = await dialog(window, ExportDialog)
        assert export.rows.currentText() == "All rows (7)"
        choose(export.rows, "shown")
        choose(export.kind, "failures")
        assert Path(export.path.text()).name == "products-failures.csv"
        click(export.ok)
        await answer(window, "OK")
        view.filters.reset()
        await until(lambda: "Subject" in titles(view))

    in_window(scene)
    [row] = csv.DictReader(Path("products-failures.csv").read_text("utf-8-sig").splitlines())
    assert list(row)[:2] == ["sku", "price"] and not {"Subject", "category"} & set(row)


def test_only_what_applies_is_offered(in_window, serve, monkeypatch):
    def in_the_menu(view, job, title):
        press(view, job, title)
        menu_of(view.table.view.viewport(), at(view, job, title))
        menu = QApplication.activePopupWidget()
        texts = {action.text().replace("&", "") for action in menu.actions()}
        menu.close()
        return texts

    async def scene(window):
        view = await with_rows(window, serve(model), start=False)
        assert {"Edit the cell", "Move to the front"} <= in_the_menu(view, 0, "Subject")
        monkeypatch.setattr(JobView, "is_held", True)  # The end is seen even under the pointer.
        view.filters.ask(show="waiting")
        await view.run.apply(commands.Resume())
        await shows(view, [])
        view.filters.reset()
        await shows(view, range(5))
        await until(lambda: index(view, 2, "State").data() == "! flagged")
        of_an_answer = in_the_menu(view, 2, "category")
        assert {"Ask again…", "Change the recipe…"} <= of_an_answer
        assert not {"Edit the cell", "Move to the front", "Cancel"} & of_an_answer
        assert "Edit the cell" not in in_the_menu(view, 0, "Subject")
        press(view, 2, "category")
        QTest.mouseDClick(view.table.view.viewport(), LEFT, pos=at(view, 2, "category"))
        await until(lambda: "change the recipe" in window.messages.currentMessage())
        assert view.banner.more.isVisible() and view.notice.offers[0][0] == "mend"
        await view.run.apply(commands.Pause())
        window.do("retry_failed")
        await offered(window, "Change the recipe…")

    in_window(scene)


def test_a_finished_table_has_the_window_and_keeps_still(in_window, serve):
    async def scene(window):
        view = await with_rows(window, serve(model))
        grid = view.table.view
        await until(view.plots.isHidden)
        assert window.toolbar.pause.property("role") != "primary"
        press(view, 3, "Id")
        await until(view.detail.isVisible)
        assert grid.visualRect(index(view, 3, "urgent")).right() < grid.viewport().width()
        corner = grid.mapToGlobal(grid.rect().topLeft())
        await view.table.edits.save(3, {"Subject": "bug"})
        await until(view.filters.resend.isVisible)
        await view.run.query(queries.Snapshot())
        assert grid.mapToGlobal(grid.rect().topLeft()) == corner
        click(view.folding.button)
        await until(lambda: view.plots.isVisible() and view.detail.x() > 0)
        await until(
            lambda: grid.visualRect(index(view, 3, "category")).right() < grid.viewport().width()
        )

    in_window(scene)


def test_the_file_dialogs_arrows_are_light_in_the_dark(in_window):
    async def scene(window):
        theme.apply("dark")
        picking = spawn(pick_files(window, "Choose", ""))
        picker = await dialog(window, QFileDialog)
        arrow = picker.findChild(QToolButton, "toParentButton").icon().pixmap(64).toImage()
        picker.reject()
        await picking
        theme.apply("light")
        assert arrow.pixelColor(arrow.rect().center()).lightness() > 200

    in_window(scene)
