"""A million rows of ten columns, from the New batch page to the export: waits, stalls and memory.

The parts are `as_csv` and `as_xlsx`. ROWS=100000 is a quick look, and UNTIL=try stops after a step.
"""

import asyncio
import csv
import json
import os
import subprocess
import sys
import time
import zipfile
from collections import deque
from pathlib import Path

import openpyxl
import psutil
import xlsxwriter
from PySide6.QtCore import QItemSelection, QItemSelectionModel
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.app import application
from gui.batch.changing import ChangeRecipe
from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.api.selections import CellIs, DataColumn
from scheduler.model.columns import AnswerColumn
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ModelCall, SavedRecipe
from scheduler.providers.prompts import model_recipe
from tests.bench.common import run_parts, show
from tests.support.programs import nginx

ROWS = int(os.environ.get("ROWS", 10**6))
HEADER = ["Ticket", "Town", "Amount", "Subject", *(f"Tag {n}" for n in range(6))]
TOWNS = ("Bern", "Lyon", "Oslo", "Porto", "Gent")
PROMPT = "Classify this ticket.\n{{Subject}}"
CHOICE = {"message": {"content": '{"kind": "bug"}'}, "finish_reason": "stop"}
REPLY = {"choices": [CHOICE], "usage": {"prompt_tokens": 30, "completion_tokens": 6}}


class Enough(Exception):
    """The step that UNTIL names has been measured."""


def rows():
    yield HEADER
    for n in range(ROWS):
        tags = (f"word {n * k % 9973}" for k in range(1, 7))
        yield [f"T-{n}", TOWNS[n % 5], n * 7919 % 100_003 / 100, f"Order {n} is late", *tags]


def as_csv():
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows())
    began = time.perf_counter()
    with open("rows.csv", newline="", encoding="utf-8") as file:
        deque(csv.DictReader(file), 0)
    show("peer: csv.DictReader reads it in", time.perf_counter() - began, "s")
    in_a_window("rows.csv")


def as_xlsx():
    """With shared strings, as Excel saves it. A library would take minutes to write it."""
    strings = {}
    with xlsxwriter.Workbook("shell.xlsx") as book:
        book.add_worksheet("Rows").write_row(0, 0, HEADER)
        book.add_worksheet("Notes").write(0, 0, 1)

    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="s"><v>{strings.setdefault(value, len(strings))}</v></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    sheet, shared = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
    with (
        zipfile.ZipFile("shell.xlsx") as shell,
        zipfile.ZipFile("rows.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as made,
    ):
        for name in set(shell.namelist()) - {sheet, shared}:
            made.writestr(name, shell.read(name))
        with made.open(sheet, "w") as part:
            part.write(f'<worksheet {space}><dimension ref="A1:J{ROWS + 1}"/><sheetData>'.encode())
            for n, row in enumerate(rows(), 1):
                cells = "".join(cell(v, f"{c}{n}") for c, v in zip("ABCDEFGHIJ", row, strict=True))
                part.write(f'<row r="{n}">{cells}</row>'.encode())
            part.write(b"</sheetData></worksheet>")
        items = "".join(f"<si><t>{text}</t></si>" for text in strings)
        made.writestr(shared, f"<sst {space}>{items}</sst>")
    began = time.perf_counter()
    peer = openpyxl.load_workbook("rows.xlsx", read_only=True)
    next(peer.active.values)
    show("peer: openpyxl, read-only, gives the first row in", time.perf_counter() - began, "s")
    deque(peer.active.values, 0)
    show("peer: and reads it in", time.perf_counter() - began, "s")
    in_a_window("rows.xlsx")


def in_a_window(name):
    place = f"location / {{ default_type application/json; return 200 '{json.dumps(REPLY)}'; }}"
    with nginx(os.getcwd(), server=place) as port:
        subprocess.run([sys.executable, "-m", __spec__.name, "scene", name, str(port)], check=True)


def peak_megabytes():
    """That of `getrusage` would start at the parent's, which has made the file."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def timed(title, work):
    async def step():
        began = time.perf_counter()
        await work
        took.append(time.perf_counter() - began)
        await asyncio.sleep(0.6)  # for what it sets off

    took, stall, working = [], 0, 0
    task = asyncio.ensure_future(step())
    while not task.done():
        began, used = time.perf_counter(), time.thread_time()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - began - 0.001)
        working = max(working, time.thread_time() - used)  # A busy machine does not add to this.
    task.result()
    memory = f"{psutil.Process().memory_info().rss / 2**20:>6.0f} MB, peak {peak_megabytes():.0f}"
    stalls = f"worst stall{stall * 1000:>6.0f} ms, at work{working * 1000:>5.0f} ms"
    print(f"{title:<38}{took[0]:>7.2f} s   {stalls}{memory}", flush=True)
    if title == os.environ.get("UNTIL"):
        raise Enough


async def doing(act, done=None):
    act()
    await (done() if done else asyncio.sleep(0))


async def type_in(prompt):
    prompt.moveCursor(QTextCursor.MoveOperation.End)
    for word in (" Be", " brief,", " and", " kind."):
        QTest.keyClicks(prompt, word)
        await asyncio.sleep(0.45)  # long enough for a preview


async def on_the_page(window, name, port):
    async def open_it():
        await window.workspace.offer([Input.of(name)])
        await until(lambda: window.batch.page and window.batch.page.grid.model.rowCount())
        window.batch.page.grid.repaint()

    await timed("open, until the grid is drawn", open_it())
    began, page = time.perf_counter(), window.batch.page
    call = ModelCall(provider="openai-compatible", name="m", prompt=PROMPT)
    recipe = model_recipe(call, [AnswerColumn("kind", one_of=("bug", "other"))])
    recipe.id_column = "Ticket"
    settings = {"provider": call.provider, "base_url": f"http://127.0.0.1:{port}/v1"}
    page.recipes.show_own(SavedRecipe(recipe=recipe, settings=settings, limits={"rates": ["50/s"]}))
    await timed("type in the prompt, while it counts", type_in(page.editor.form.prompt))
    await timed("count the rest", until(lambda: page.data.table.is_counted))
    show("so every row was counted after", time.perf_counter() - began, "s")
    assert page.data.table.count == ROWS
    await timed("scroll to the end", doing(page.grid.inputs.scrollToBottom))
    assert page.grid.model.text(page.grid.inputs.rowAt(0), 0, 20).startswith("T-")
    await timed("select all in the grid", doing(page.grid.inputs.selectAll))
    await timed("copy from the grid", page.grid.copy())
    page.grid.inputs.clearSelection()
    await timed("type in the prompt", type_in(page.editor.form.prompt))
    is_back = lambda: sum(bool(row.answer) for row in page.trials.rows.values()) == 5  # noqa: E731
    await timed("try", doing(page.try_button.click, lambda: until(is_back)))
    is_over = lambda: window.batch.page is None  # noqa: E731
    await timed("Start, and the import", doing(page.start.click, lambda: until(is_over)))


async def in_the_console(window, name):
    run, table, filters = window.workspace.run, window.view.table, window.view.filters
    await until(lambda: run.snapshot.counts.total == ROWS)
    for title, act in {
        "sort by a column of numbers": lambda: filters.ask(sort=DataColumn("input", "Amount")),
        "sort by a column of text": lambda: filters.ask(sort=DataColumn("input", "Subject")),
        "filter by a column": lambda: filters.add_cell(CellIs(DataColumn("input", "Town"), "Oslo")),
        "no filter": filters.reset,
        "search": lambda: filters.search.setText("word 77"),
        "no search": filters.reset,
        "scroll to the end of the table": table.view.scrollToBottom,
        "select all in the table": table.view.selectAll,
    }.items():
        await timed(title, doing(act, table._caught_up))
    block = QItemSelection(table.model.index(0, 0), table.model.index(min(ROWS, 10_000) - 1, 9))
    table.view.selectionModel().select(block, QItemSelectionModel.SelectionFlag.ClearAndSelect)
    said = window.messages.currentMessage()
    is_copied = lambda: window.messages.currentMessage() not in ("", said)  # noqa: E731
    await timed(
        "copy 10,000 rows from the table",
        doing(lambda: window.do("copy"), lambda: until(is_copied)),
    )
    QApplication.clipboard().clear()
    table.view.clearSelection()
    is_open = lambda: isinstance(window.pages.currentWidget(), ChangeRecipe)  # noqa: E731
    await timed("open the recipe", doing(lambda: window.do("mend"), lambda: until(is_open)))
    page = window.batch.page
    await timed("type in its prompt", type_in(page.editor.form.prompt))
    await timed("change the recipe", doing(page.apply.click, lambda: applied(window)))
    export = Export(Path(f"results{Path(name).suffix}"))
    await timed("export, while the run goes on", run.apply(commands.ExportResults(export)))


async def applied(window):
    """It may ask what to do with the rows that have ended."""
    while window.batch.page is not None:
        if (asking := QApplication.activeModalWidget()) and hasattr(asking, "defaultButton"):
            (asking.defaultButton() or asking.buttons()[0]).click()
        await asyncio.sleep(0.05)


async def play(launch):
    window, (name, port) = launch.window, sys.argv[2:]
    await asyncio.sleep(1)
    try:
        await timed("ideal: the idle window", asyncio.sleep(1))
        await on_the_page(window, name, port)
        await in_the_console(window, name)
    except Enough:
        pass
    finally:
        show("memory at its highest", peak_megabytes(), "MB")
        if run := window.workspace.run:
            await run.apply(commands.Pause())
            await run.query(queries.Drained())
        await window.workspace.close(asking=False)
        window.finish()


if __name__ == "__main__":
    if sys.argv[1:2] == ["scene"]:
        sys.setswitchinterval(0.001)
        application.Launch._carry_out = play
        application.run_application(Plan(quit_when_done=True))
    else:
        run_parts(as_csv, as_xlsx)
