"""The user's data in the job table: seen, sorted, filtered, copied, edited and sent again."""

import csv
import io
import json

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QStandardItemModel
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QHeaderView

from gui.console import copying
from gui.console.job_model import title_of
from gui.console.row_form import EditRow
from scheduler.api.commands import AddJobs, Move
from scheduler.api.selections import Ranges
from scheduler.model.inputs import ReadOptions
from tests.contracts.tables import table
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    answer,
    click,
    dialog,
    drag,
    finished,
    from_the_menu_bar,
    in_front,
    load,
    offered,
    pick_from_menu,
    press_pause,
    until,
)
from tests.support.workbooks import asking, model

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key
HEADER = ["Subject", "Note", "password"]
LONG = 'He said "no"\tand\r\nleft. ' + "Long." * 80
ROWS = [
    ["crash", LONG, "hunter2-hunter2"],
    ["invoice", "=1+1", ""],
    ["sorry", "-5", "hunter3-hunter3"],
    ["refused", "a\N{NO-BREAK SPACE}b\r\nc", "hunter4-hunter4"],
    ["slow", "", ""],
]


async def with_rows(window, server, *, start=True):
    run = await window.workspace.need_run()
    settings = {"base_url": server.url, "prices": {"input_per_million": 2000}}
    options = ReadOptions(recipe=asking("Classify <{{Subject}}> {{Note}} {{password}}"))
    rows = [table(ROWS, header=HEADER)]
    await run.apply(AddJobs(rows, options, settings, limits={"slots": 1}, pause=not start))
    window.show_run(run)
    view = window.view
    if start:
        await finished(view)
    await shows(view, range(5))
    await until(lambda: text(view, 0, "State") == ("✓ done" if start else "○ waiting"))
    await in_front(window)
    return view


async def shows(view, jobs):
    await until(lambda: view.table.model.jobs.tolist() == list(jobs))


def titles(view):
    return [title_of(column) for column in view.table.shown_columns().values()]


def index(view, job, title):
    model = view.table.model
    columns = [title_of(column) for column in model.columns]
    return model.index(model.jobs.tolist().index(job), columns.index(title))


def text(view, job, title):
    return index(view, job, title).data()


def at(view, job, title):
    view.table.view.scrollTo(cell := index(view, job, title))
    return view.table.view.visualRect(cell).center()


def press(view, job, title):
    QTest.mouseClick(view.table.view.viewport(), LEFT, pos=at(view, job, title))


def menu_of(widget, point):
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, widget.mapToGlobal(point))
    QApplication.sendEvent(widget, event)


def on_header(view, title):
    header, number = view.table.view.horizontalHeader(), index(view, 0, title).column()
    view.table.view.scrollTo(index(view, 0, title))
    return header.viewport(), QPoint(header.sectionViewportPosition(number) + 20, 8)


async def copied(view, modifier=CTRL):
    QApplication.clipboard().clear()
    QTest.keyClick(view.table.view, Key.Key_C, modifier)
    pasted = await until(QApplication.clipboard().text)
    return list(csv.reader(io.StringIO(pasted, newline=""), csv.excel_tab))


def prompts(server):
    return [json.loads(each.body)["messages"][-1]["content"] for each in server.log]


def test_inputs_and_answers_are_in_view_and_are_sorted_filtered_and_searched(in_window, serve):
    server = serve(model)

    async def scene(window):
        view = await with_rows(window, server)
        grid = view.table.view
        assert titles(view) == ["Id", "State", *HEADER, "category", "score", "urgent", "Error"]
        await until(lambda: text(view, 0, "urgent") == "yes")
        assert grid.visualRect(index(view, 0, "Error")).center().x() < grid.viewport().width()
        assert (text(view, 2, "State"), text(view, 0, "password")) == ("! flagged", "***")
        header, point = on_header(view, "score")
        QTest.mouseClick(header, LEFT, pos=point)
        await shows(view, [4, 0, 1, 2, 3])
        press(view, 1, "urgent")
        menu_of(grid.viewport(), at(view, 1, "urgent"))
        pick_from_menu("Show only this value")
        await shows(view, [4, 1])
        assert view.filters.cells[0].text().startswith("urgent is no")
        assert view.table.selected().tolist() == [1] and view.table.current_batch() == 1
        await until(lambda: view.filters.states["all"].text() == "All 2")
        click(view.filters.cells[0])
        await shows(view, [4, 0, 1, 2, 3])
        menu_of(*on_header(view, "category"))
        pick_from_menu("Show only", "Blank cells")
        await shows(view, [2, 3])
        QTest.keyClicks(view.filters.search, "Not Allowed")
        await shows(view, [3])
        view.filters.reset()
        await shows(view, range(5))
        menu_of(*on_header(view, "State"))
        pick_from_menu("Columns", "Request")
        assert titles(view)[-1] == "Request"

    in_window(scene)


def test_a_range_is_copied_as_a_table_and_rows_are_still_dragged(in_window, serve, monkeypatch):
    server = serve(model)

    async def scene(window):
        view = await with_rows(window, server, start=False)
        cells = view.table.view.viewport()
        drag(cells, at(view, 0, "Subject"), at(view, 2, "Note"))
        block = [["crash", LONG], ["invoice", "'=1+1"], ["sorry", "-5"]]
        assert await copied(view) == block
        await view.run.apply(Move(Ranges.of([4]), to_front=True))
        view.table.refresh(now=True)
        await shows(view, [4, 0, 1, 2, 3])
        with_headers = await copied(view, CTRL | Qt.KeyboardModifier.ShiftModifier)
        assert with_headers == [["Subject", "Note"], *block]
        press(view, 2, "Id")
        [row] = await copied(view)
        assert row[1:] == ["waiting", "sorry", "-5", "***", "", "", "", ""]
        drag(cells, at(view, 2, "Id"), QPoint(20, 0))
        await shows(view, [2, 4, 0, 1, 3])
        monkeypatch.setattr(copying, "MOST_ROWS", 4)
        QTest.keyClick(view.table.view, Key.Key_A, CTRL)
        from_the_menu_bar(window, "Edit", "Copy")
        assert "At most 4 rows" in await answer(window, "OK")

    in_window(scene)


def test_cells_are_edited_in_place_and_only_those_rows_are_sent_again(in_window, serve):
    server = serve(model)

    async def scene(window):
        view = await with_rows(window, server)
        grid, edits = view.table.view, view.table.edits
        press(view, 0, "Subject")
        QTest.keyClick(grid, Key.Key_F2)
        await until(lambda: "has its answer" in window.statusBar().currentMessage())
        click(view.filters.states["flagged"])
        await shows(view, [2])
        press(view, 2, "Subject")
        QTest.mouseDClick(grid.viewport(), LEFT, pos=at(view, 2, "Subject"))
        field = (await until(lambda: edits.editor)).field
        QTest.keyClicks(field, "billing")
        window.refresh()
        QTest.keyClick(field, Key.Key_Return)
        await until(lambda: text(view, 2, "State") == "✎ edited")
        await until(lambda: view.table._finding is None)
        assert text(view, 2, "Subject") == "billing" and view.table.selected().tolist() == [2]
        click(view.filters.states["all"])
        await until(lambda: len(view.table.model.jobs) == 5)
        press(view, 3, "password")
        QTest.keyClick(grid, Key.Key_F2)
        editor = await until(lambda: edits.editor)
        QTest.keyClick(editor.field, Key.Key_End)
        QTest.keyClicks(editor.field, "x")
        QTest.keyClick(editor.field, Key.Key_Return)
        await until(lambda: "type its credential" in editor.note.text())
        QTest.keyClick(editor.field, Key.Key_Escape)
        for key in (Key.Key_Left, Key.Key_Left, Key.Key_F2):
            QTest.keyClick(grid, key)
        QTest.keyClicks((await until(lambda: edits.editor)).field, "bug")
        assert len(server.log) == 5
        click(view.filters.resend)  # with the last edit still open
        await until(lambda: text(view, 2, "category") and text(view, 3, "category") == "bug")
        await until(view.filters.resend.isHidden)

    in_window(scene)
    assert [prompt.partition("\n\n")[0] for prompt in prompts(server)[5:]] == [
        "Classify <billing> -5 hunter3-hunter3",
        "Classify <bug> a\N{NO-BREAK SPACE}b\r\nc hunter4-hunter4",
    ]


def test_a_row_is_edited_in_a_form_and_unfit_answers_are_asked_again(in_window, serve):
    server = serve(model)

    async def scene(window):
        view = await with_rows(window, server)
        assert view.banner.text.text() == (
            "4 answered, of which 1 is flagged: it does not fit the columns. 1 failed."
        )
        await offered(window, "Export results…")
        await offered(window, "Retry the failures")
        press(view, 2, "Id")
        await until(lambda: "Why it does not fit" in view.detail.toPlainText())
        assert view.detail.state.text() == "Flagged"
        assert "Classify <sorry> -5" in view.detail.toPlainText()
        click(await offered(window, "Ask again…"))
        said = await answer(window, "Cancel")
        assert "Ask again for 1 answer?" in said and "$0.01" in said
        await in_front(window)
        press(view, 3, "Id")
        QTest.keyClick(window, Key.Key_E, CTRL)
        form = await dialog(window, EditRow)
        assert form.fields["password"].toPlainText() == "***"
        form.fields["Subject"].selectAll()
        QTest.keyClicks(form.fields["Subject"], "bug")
        click(form.ok)
        await until(lambda: text(view, 3, "category") == "bug")
        click(await offered(window, "Ask again…"))
        await answer(window, "Ask again")
        await until(lambda: len(server.log) == 7)
        await finished(view)

    in_window(scene)
    edited, again = prompts(server)[5:]
    assert edited == prompts(server)[3].replace("refused", "bug") and again == prompts(server)[2]


def test_a_layout_of_an_earlier_release_is_restored_and_leaves_data_alone(in_window, serve):
    server = serve(lambda request: model(request) if request.body else Reply(400))

    async def scene(window):
        old, nine = QHeaderView(Qt.Orientation.Horizontal), QStandardItemModel(0, 9)
        old.setModel(nine)
        old.moveSection(3, 1)
        old.hideSection(2)
        old.resizeSection(3, 222)
        window.preferences.layout["columns"] = bytes(old.saveState().toBase64().data()).decode()
        plain = ["Id", "Lane", "State", "Tries", "Waited", "Took", "Status", "Request"]
        view = await load(window, [server.url])
        assert titles(view) == plain and view.table.view.columnWidth(1) == 222
        press_pause(window)
        await until(lambda: titles(view) == [*plain, "Error"] and "400" in text(view, 0, "Error"))
        await window.workspace.close(asking=False)
        view = await with_rows(window, server, start=False)
        assert titles(view)[:5] == ["Id", "State", *HEADER]
        await window.workspace.close(asking=False)
        view = await load(window, [server.url + "/other"])
        assert titles(view) == plain and view.table.view.columnWidth(1) == 222

    in_window(scene)
