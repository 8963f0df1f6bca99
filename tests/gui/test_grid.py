"""Step 1 and the grid of a new batch, apart from the page that holds them."""

from pathlib import Path

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.batch.data_step import DataStep
from gui.batch.grid import RowGrid
from gui.common.widgets import holding, row
from scheduler.api.answers import Answer, BatchRow, State
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.settings import Settings
from scheduler.session.offline import preview
from tests.session.test_table_rows import NOTES, TICKETS, workbook
from tests.support.forms import is_in_view, pick
from tests.support.window import CTRL, click, pick_from_menu, until

LEFT = Qt.MouseButton.LeftButton


def parts(window):
    data, grid = DataStep(), RowGrid()
    data.changed.connect(lambda: grid.show_table(data.table))
    data.setFixedWidth(400)
    window.pages.setCurrentIndex(window.pages.addWidget(holding(row(data, (grid, 1)))))
    return data, grid


async def read(data, content=None, name="in.csv"):
    if content is not None:
        Path(name).write_bytes(content)
        data.set_inputs([Input.of(name)])
    await until(lambda: not data.is_reading and (data.problem or data.table.is_counted))


def answered(line, kind, earlier=None, problem="", state=State.SUCCEEDED):
    now = None if kind is None else Answer(2, {"kind": kind}, "", problem)
    before = earlier and Answer(1, {"kind": earlier}, "", "")
    return BatchRow(line, line, "", {}, state, "", now, before, "", 0, None, None)


def test_a_workbook_opens_at_its_table_until_another_sheet_is_asked_for(in_window):
    async def scene(window):
        data, grid = parts(window)
        long = "A sheet & its rather long name"
        await read(data, workbook(**{"Notes": NOTES, "T": TICKETS, long: TICKETS[:3]}), "t.xlsx")
        assert (data.summary.text(), data.options().sheet) == ("t.xlsx · 30 rows", "T")
        assert not data.reading.isVisible() and grid.model.inputs == TICKETS[0]
        data.prefer_sheet(long)
        await read(data)
        assert grid.model.rowCount() == 2 and data.options().sheet == long
        await until(lambda: data.sheet.width() >= data.sheet.sizeHint().width())
        assert is_in_view(data.sheet)
        click(data.sheet)
        pick_from_menu("Notes")
        data.prefer_sheet("T")
        await read(data)
        assert data.options().sheet == "Notes"

    in_window(scene)


def test_the_reading_is_asked_about_only_when_it_is_in_doubt(in_window):
    async def scene(window):
        data, grid = parts(window)
        await read(data, "name,town\nAnn,Łódź\n".encode("cp1250"))
        assert data.reading.encoding.isVisible() and not data.reading.format.isVisible()
        pick(data.reading.encoding, "Central European (Windows-1250)")
        await read(data)
        assert grid.model.text(0, 1, 50) == "Łódź"
        await read(data, b"%PDF-1.7")
        assert data.trouble.text() == "in.csv: it is a PDF" and not grid.inputs.isVisible()
        await read(data, b"a,b\nx,y\n1,2,3\n1,2,3\n1,2,3\n")
        assert grid.model.inputs == ["1", "2", "3"] and not data.reading.isVisible()
        options = ReadOptions(recipe=Recipe(url="http://a.test/{{a}}"))
        data.show_found(preview(data.inputs()[0], options, Settings()))
        await read(data)  # It follows the header that a run would find.
        assert data.summary.text() == "in.csv · 1 row · 3 unreadable"
        assert grid.first_lines(5) == [2] and "3 cells" in grid.model.outcome(1).problem

    in_window(scene)


def test_answers_stay_in_view_and_rows_copy_as_a_table(in_window):
    async def scene(window):
        data, grid = parts(window)
        header = "note,password," + ",".join(f"a wide column {n}" for n in range(20))
        rows = "".join(f'"=<b>{n}\nmore",hunter2{",x" * 20}\n' for n in range(1500))
        await read(data, f"{header}\n{rows}".encode())
        grid.set_answer_columns(["kind"])
        tried = [answered(2, "bug", "billing"), answered(4, "", problem="not JSON")]
        grid.show_answers(
            [*tried, answered(6, None, "bug"), answered(8, "", None, "HTTP 400", State.FAILED)]
        )
        changed, unfit, stale, failed = map(grid.model.outcome, range(4))
        assert (changed.cells, changed.earlier) == (["bug"], ["billing"]) and stale.is_stale
        assert [each.mark.sign for each in (changed, unfit, failed)] == ["✓", "⚑", "✗"]
        assert (unfit.problem, failed.problem) == ("Not JSON", "HTTP 400")
        window.grab()
        pane, model = grid.answers, grid.model
        cell = model.index(0, 22)
        await until(lambda: pane.viewport().rect().contains(pane.visualRect(cell)))
        assert is_in_view(pane) and grid.inputs.horizontalScrollBar().maximum()
        assert model.shown(0, 0) == "=<b>0 more"
        assert "&lt;b&gt;" in model.index(0, 0).data(Qt.ItemDataRole.ToolTipRole)

        picked = []
        grid.column_clicked.connect(picked.append)
        QTest.mouseClick(grid.inputs.titles.viewport(), LEFT, pos=QPoint(20, 8))
        assert picked == ["note"] and not grid.selected_lines()
        QTest.mouseClick(pane.viewport(), LEFT, pos=QPoint(20, 8))
        assert grid.selected_lines() == [2] and grid.current()[1]["note"] == "=<b>0\nmore"
        QApplication.clipboard().clear()
        QTest.keyClick(pane, Qt.Key.Key_C, CTRL)
        await until(QApplication.clipboard().text)
        copied = QApplication.clipboard().text().split("\r\n")[1].split("\t")
        assert (copied[0], copied[1], copied[-1]) == ('"\'=<b>0\nmore"', "***", "bug")
        grid.select_line(3000)
        assert grid.current()[1]["note"] == "=<b>1499\nmore"
        assert grid.inputs.rowAt(0) == pane.rowAt(0) > 1400

    in_window(scene)
