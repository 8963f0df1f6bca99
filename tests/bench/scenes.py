"""Scenes played in the real application, while a 1 ms timer measures the loop's stalls."""

import asyncio
import json
import resource
import sys
import time

import numpy as np
import psutil
from PySide6.QtCore import Qt

from gui.app import application
from scheduler.core.states import SUCCEEDED
from scheduler.model.inputs import Input, ReadOptions
from scheduler.session.actions import Operator
from scheduler.session.plan import Plan


async def stalls_during(work):
    task, stalls = asyncio.ensure_future(work), []
    while not task.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(time.perf_counter() - began - 0.001)
    task.result()
    return {"p99": np.quantile(stalls, 0.99) * 1000, "worst": max(stalls) * 1000}


async def with_jobs(window, **settings):
    await window.workspace.open_plan(Plan(settings=settings))
    run, began = window.workspace.run, time.perf_counter()
    Operator(run).pause()
    await run.add([Input.of("jobs.jsonl")], ReadOptions())
    return run, time.perf_counter() - began


async def busy(window, settings):
    run, _ = await with_jobs(window, **json.loads(settings))
    Operator(run).resume()
    await asyncio.sleep(2)
    found = await stalls_during(asyncio.sleep(8))
    found |= {"open": run.engine.core.limiter.active, "paused_at": time.time()}
    window.do("pause")
    await asyncio.sleep(9)
    began = time.process_time()
    await asyncio.sleep(4)
    return found | {"idle": (time.process_time() - began) / 4}


async def large(window):
    run, loading = await with_jobs(window, slots=8, rates=["200/s"])
    table, operator = window.view.table, Operator(run)
    operator.resume()

    async def act():
        header = table.view.horizontalHeader()
        for step in (
            table.view.scrollToBottom,
            lambda: header.setSortIndicator(0, Qt.SortOrder.DescendingOrder),
            lambda: header.setSortIndicator(5, Qt.SortOrder.AscendingOrder),
            lambda: table.search.setText("/77"),
            lambda: table.filter.setCurrentIndex(1),
            table.reset_query,
            table.view.selectAll,
        ):
            step()
            await asyncio.sleep(1.2)
        await operator.reprioritize(table.selected()[-100_000:].data, 1)

    await asyncio.sleep(1)
    stalls = await stalls_during(act())
    table.view.clearSelection()
    operator.change({"slots": 64, "rates": None})
    before, began = run.engine.core.jobs.counts[SUCCEEDED], time.process_time()
    await asyncio.sleep(6)
    cost = (time.process_time() - began) / (run.engine.core.jobs.counts[SUCCEEDED] - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return stalls | {"loading": loading, "megabytes": peak, "cost": cost}


async def long(window):
    run, _ = await with_jobs(window, slots=64)
    Operator(run).resume()
    sizes = []
    for count in (50_000, 200_000):
        await run.engine.until(lambda count=count: run.engine.core.jobs.counts[SUCCEEDED] >= count)
        sizes.append(psutil.Process().memory_info().rss)
    return sizes[1] / sizes[0]


async def play(launch):
    print(json.dumps(await globals()[sys.argv[1]](launch.window, *sys.argv[2:])))


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    application.Launch._carry_out = play
    application.run_application(Plan(quit_when_done=True))
