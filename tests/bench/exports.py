"""Exporting a finished run of a workbook with ten columns, from a window that keeps painting.

ROWS=1000000 QT_QPA_PLATFORM=offscreen python -m tests.bench.exports
"""

import asyncio
import contextlib
import json
import os
import sqlite3
import sys
import time
import zipfile
from pathlib import Path

import psutil

from gui.app import application
from scheduler.api import commands
from scheduler.api.plan import Plan
from scheduler.api.selections import Ranges
from scheduler.core.states import SUCCEEDED
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ReadOptions
from tests.bench.common import run_parts, show
from tests.bench.scenes import stalls_during
from tests.support.workbooks import asking, parts_of, plain_workbook, table_run

ROWS = int(os.environ.get("ROWS", 100_000))
HEADER = ["Ticket", "Subject", *(f"Field {n}" for n in range(8))]
CELLS = '{"category": "billing", "score": 2.5, "urgent": false}'
REPLY = json.dumps({"choices": [{"message": {"content": CELLS}, "finish_reason": "stop"}]})


def write_workbook(name):
    parts = parts_of(plain_workbook([HEADER], name))
    head, end, tail = parts.pop("xl/worksheets/sheet1.xml").partition(b"</sheetData>")
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(head)
            for n in range(2, ROWS + 2):
                text = f'<c r="B{n}" t="inlineStr"><is><t>Invoice {n} is wrong</t></is></c>'
                rest = "".join(f'<c r="{c}{n}"><v>{n * ord(c) % 9973}</v></c>' for c in "CDEFGHIJ")
                sheet.write(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c>{text}{rest}</row>'.encode())
            sheet.write(end + tail)


async def plant_run():
    write_workbook("t.xlsx")
    async with table_run("http://127.0.0.1:9") as run:
        options = ReadOptions(recipe=asking())
        batch = commands.AddJobs([Input.of("t.xlsx")], options, run.settings, pause=True)
        await run.control.apply(batch)
    with contextlib.closing(sqlite3.connect("r")) as db, db:
        db.execute(f"INSERT INTO states SELECT job, {SUCCEEDED:d}, 1, job, '', '' FROM jobs")
        db.execute("INSERT INTO answers SELECT job, 1, ?, '' FROM jobs", [CELLS])
        db.execute(
            """INSERT INTO attempts SELECT job, job, -1, lane, 0, 1e9, 1e9, 1e9, 1, 0, 0, 0.001,
            NULL, NULL, 1e9 + 1, 'SUCCEEDED', 0, 200, '', '', '', 20, 20, '', '', '', NULL, ?
            FROM jobs""",
            [REPLY.encode()],
        )


async def measure(window, title, name, jobs=None):
    process, peak, began = psutil.Process(), 0, time.perf_counter()
    before = process.memory_info().rss
    command = commands.ExportResults(Export(Path(name)), jobs)
    exporting = asyncio.ensure_future(window.workspace.run.apply(command))

    async def paint():
        nonlocal peak
        while not exporting.done():
            window.view.table.view.viewport().update()
            peak = max(peak, process.memory_info().rss)
            await asyncio.wait([exporting], timeout=0.25)

    stalls = await stalls_during(paint())
    assert not exporting.result().notes, exporting.result().notes
    show(f"{title}: time", time.perf_counter() - began, "s")
    show(f"{title}: worst stall", stalls["worst"], "ms")
    show(f"{title}: most memory, from {before / 2**20:.0f}", peak / 2**20, "MB")


async def play(launch):
    window = launch.window
    await window.workspace.open_plan(Plan(run_file=Path("r"), reopen=True, in_window=True))
    await asyncio.sleep(3)
    await measure(window, "a copy of the workbook", "o.xlsx")
    await measure(window, "CSV", "o.csv")
    await measure(window, "every 100th row as xlsx", "s.xlsx", Ranges.of(range(0, ROWS, 100)))
    with zipfile.ZipFile("t.xlsx", "a") as archive:
        archive.comment = b"saved again"
    await measure(window, "a copy of one that was saved since", "o.xlsx")


def exports():
    command = [sys.executable, "-m", "tests.bench.exports"]
    for step in ("plant", "scene"):
        assert psutil.Popen([*command, step]).wait() == 0


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    if sys.argv[1:] == ["plant"]:
        asyncio.run(plant_run())
    elif sys.argv[1:] == ["scene"]:
        application.Launch._carry_out = play
        application.run_application(Plan(quit_when_done=True))
    else:
        run_parts(exports)
