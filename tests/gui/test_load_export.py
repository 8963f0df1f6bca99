"""Exporting load tests from the window."""

from pathlib import Path

import shiboken6
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QMessageBox, QWidget

from gui.common.async_dialogs import ask, spawn
from gui.common.widgets import choose
from gui.load.exporting import LoadExportDialog, export_load_tests
from scheduler.api.plan import Plan
from tests.support.stored_tests import MadeUp, run_with
from tests.support.window import answer, carry_out, click, dialog, enter, until


def test_a_report_is_offered_for_opening_and_requests_follow_the_name(in_window, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url) or True)

    async def scene(window):
        async def asked(numbers):
            exporting = spawn(export_load_tests(window, window.view.run, numbers, str(Path.cwd())))
            return exporting, await dialog(window, LoadExportDialog)

        run = await run_with(*(MadeUp(number, text=f"Try {number}") for number in (1, 2, 3)))
        await carry_out(window, Plan(run_file=run, reopen=True, in_window=True))
        exporting, export = await asked([3, 1])
        assert export.tests.currentText() == "Tests 3 and 1"
        click(export.ok)
        await answer(window, "Open the report")
        assert (await exporting).endswith("load-report.html")

        exporting, export = await asked([2])
        choose(export.tests, "all")
        enter(export.path, "mine.xlsx")
        await until(lambda: "as .csv" in export.problem.text())
        choose(export.kind, "jsonl")
        assert export.path.text() == "mine.jsonl"
        enter(export.path, "mine.tsv")
        assert export.kind.currentData() == "csv"
        await exporting

    in_window(scene)
    page = Path(opened[0].toLocalFile()).read_text("utf-8")
    assert page.index('id="test-3"') < page.index('id="test-1"') and "Try 2" not in page
    header, *rows = Path("mine.tsv").read_text("utf-8-sig").splitlines()
    assert header.startswith("test\ttime") and len(rows) == 900


def test_an_offer_whose_page_goes_away_is_declined(in_window):
    async def scene(window):
        page = QWidget(window)
        asking = spawn(ask(page, "Exported", "", ["Open the report", "Close"]))
        (await dialog(window, QMessageBox)).close()
        shiboken6.delete(page)
        assert await asking == "Close"

    in_window(scene)
