"""The export dialog: which rows, which format, and what it says afterwards."""

import threading
from itertools import chain
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QMessageBox

from gui.common.async_dialogs import spawn
from gui.common.widgets import choose
from gui.console.export import ExportDialog, export_results
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter
from scheduler.model.inputs import Input, ReadOptions
from scheduler.session import table_exports
from tests.support.programs import lines_of
from tests.support.window import answer, carry_out, click, dialog, enter, finished, load, until
from tests.support.workbooks import asking, model, plain_workbook, rows_in


def test_rows_are_chosen_and_the_format_follows_the_name(in_window, serve):
    words = ["crash", "refused", "slow"]
    inputs = [Input.of(plain_workbook([["Subject"], *([word] for word in words)]))]
    settings = {"base_url": serve(model).url}

    async def scene(window):
        async def opened(shown=None, selected=()):
            rows = shown or Filter(), np.array(selected, np.int32)
            exporting = spawn(export_results(window, window.view.run, "", "", *rows))
            return exporting, await dialog(window, ExportDialog)

        options = ReadOptions(recipe=asking())
        await carry_out(window, Plan(inputs, options, settings, start=True, in_window=True))
        await finished(window.view)
        for name in ("t-results.xlsx", "t-results-2.xlsx"):
            exporting, export = await opened(selected=[1])
            assert export.rows.currentText() == "All rows (3)"
            click(export.ok)
            assert (await exporting).endswith(name)
            assert not [box for box in window.findChildren(QMessageBox) if box.isVisible()]

        exporting, export = await opened(Filter("failed"))
        assert export.rows.currentText() == "The rows shown (1)"
        assert export.path.text().endswith("t-failed.xlsx")
        enter(export.path, "failed.csv")
        assert export.kind.currentData() == "csv"
        await exporting

        exporting, export = await opened(selected=[2, 0])
        choose(export.rows, "selected")
        export.path.setText("mine.csv")
        choose(export.kind, "jsonl")
        enter(export.picks, "colour")
        assert "No reply has the field 'colour'" in await answer(window, "OK")
        await exporting

    in_window(scene)
    assert [row["category"] for row in rows_in("t-results.xlsx")] == ["crash", None, "slow"]
    _, row = Path("failed.csv").read_text().splitlines()
    assert row.startswith("refused,") and "not allowed" in row
    lines = lines_of(Path("mine.jsonl").read_text())
    assert [line["columns"]["category"] for line in lines] == ["slow", "crash"]


def test_a_long_export_shows_how_far_it_has_got(in_window, server, monkeypatch):
    may_go_on, write_csv = threading.Event(), table_exports.write_csv

    def slowly(path, header, rows, delimiter):
        first = [next(rows)]
        assert may_go_on.wait(40)
        return write_csv(path, header, chain(first, rows), delimiter)

    monkeypatch.setattr(table_exports, "write_csv", slowly)

    async def scene(window):
        view = await load(window, [server.url] * 4)
        window.do("export")
        export = await dialog(window, ExportDialog)
        enter(export.path, "out.csv")
        await until(export.progress.isVisible)
        assert export.problem.text() == "Writing out.csv: 1 row so far…"
        assert export.progress.value() == 25
        may_go_on.set()
        await until(lambda: "Exported" in window.messages.currentMessage())
        assert view.run.snapshot.exporting is None

    in_window(scene)
