"""The job table with a million rows of ten columns: its stalls, its waits and its memory."""

import asyncio
import csv
import os
import sys
import time

from PySide6.QtCore import QItemSelection, QItemSelectionModel
from PySide6.QtWidgets import QApplication

from gui.app import application
from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.api.selections import CellIs, DataColumn
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.bench.common import run_parts, show
from tests.bench.scenes import peak_megabytes, stalls_during
from tests.support.programs import nginx

ROWS = int(os.environ.get("ROWS", 10**6))
TOWNS = ("Zürich", "Lyon", "Oslo", "Porto", "Gent")
ANSWER = DataColumn("answer", "n")


def million():
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["sku", "town", "price", *(f"c{n}" for n in range(7))])
        for n in range(ROWS):
            words = (f"word {n * k % 9973}" for k in range(1, 8))
            writer.writerow([f"s{n}", TOWNS[n % 5], n * 7919 % 100_003 / 100, *words])
    place = """location / { return 200 '{"n": $connection_requests}'; }"""
    with nginx(os.getcwd(), "access_log off;", place) as port:
        os.spawnv(
            os.P_WAIT, sys.executable, [sys.executable, "-m", __spec__.name, "scene", str(port)]
        )


async def longest_turn(task):
    """In the loop's processor time, which other programs on the machine do not add to."""
    longest = 0
    while not task.done():
        began = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - began)
    return longest * 1000


async def play(launch):
    window, url = launch.window, f"http://127.0.0.1:{sys.argv[2]}/{{{{sku}}}}"
    await window.workspace.open_plan(
        Plan(settings={"slots": 8, "rates": ["200/s"]}, in_window=True)
    )
    run, recipe = (
        window.workspace.run,
        Recipe(url=url, columns=[AnswerColumn("n", "number", path="n")]),
    )
    await run.apply(commands.AddJobs([Input.of("rows.csv")], ReadOptions(recipe=recipe)))
    table, filters = window.view.table, window.view.filters
    await asyncio.sleep(2)
    show("memory before", peak_megabytes(), "MB")

    async def timed(title, act, then=None):
        async def step():
            nonlocal took
            began = time.perf_counter()
            act()
            await (then or table._caught_up)()
            took = time.perf_counter() - began
            await asyncio.sleep(1)

        took = 0
        working = asyncio.ensure_future(longest_turn(task := asyncio.ensure_future(step())))
        worst = (await stalls_during(task))["worst"]
        print(
            f"{title:<30}{took:6.2f} s, worst stall {worst:4.0f} ms, of which the loop's own work "
            f"{await working:3.0f} ms, peak {peak_megabytes():.0f} MB",
            flush=True,
        )

    async def pasted():
        while not QApplication.clipboard().text():
            await asyncio.sleep(0.05)

    def copy():
        block = QItemSelection(table.model.index(0, 2), table.model.index(ROWS // 20 - 1, 8))
        table.view.selectionModel().select(block, QItemSelectionModel.SelectionFlag.Select)
        window.do("copy")

    for name in ("price", "town"):
        by = DataColumn("input", name)
        await timed(f"sort by {name}", lambda by=by: filters.ask(sort=by))
    await timed("sort by an answer", lambda: filters.ask(sort=ANSWER))
    await timed("no sort", filters.reset)
    await timed("search", lambda: filters.search.setText("word 77"))
    await timed("search beyond ASCII", lambda: filters.search.setText("ZÜR"))
    await timed("the same, as answers arrive", lambda: table.refresh(now=True))
    await timed("filter by an answer", lambda: filters.add_cell(CellIs(ANSWER, "7")))
    await timed("no filter", filters.reset)
    await timed("copy a twentieth of the rows", copy, pasted)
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
        run_parts(million)
