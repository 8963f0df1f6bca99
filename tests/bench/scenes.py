"""Scenes played in the real application, while a 1 ms timer measures the loop's stalls."""

import asyncio
import json
import resource
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import psutil
from PySide6.QtCore import Qt

from gui.app import application
from gui.common.text_view import Passage, TextView
from scheduler.api import commands
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter, Ranges
from scheduler.core.states import SUCCEEDED
from scheduler.model.inputs import Input
from scheduler.model.masking import Masker
from scheduler.session import details
from tests.support.histories import plant_history
from tests.support.outputs import COSTLY
from tests.support.window import DIALOG_COMMANDS, dialog, load, press_pause, select


async def stalls_during(work):
    task, stalls = asyncio.ensure_future(work), []
    while not task.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        stalls.append(time.perf_counter() - began - 0.001)
    task.result()
    return {"p99": np.quantile(stalls, 0.99) * 1000, "worst": max(stalls) * 1000}


async def with_jobs(window, **settings):
    await window.workspace.open_plan(Plan(settings=settings, in_window=True))
    run, began = window.workspace.run, time.perf_counter()
    await run.apply(commands.AddJobs([Input.of("jobs.jsonl")], pause=True))
    return run, time.perf_counter() - began


async def busy(window, settings):
    run, _ = await with_jobs(window, **json.loads(settings))
    await run.apply(commands.Resume())
    await asyncio.sleep(2)
    found = await stalls_during(asyncio.sleep(8))
    found |= {"open": run.snapshot.counts.active, "paused_at": time.time()}
    window.do("pause")
    await asyncio.sleep(9)
    began = time.process_time()
    await asyncio.sleep(4)
    return found | {"idle": (time.process_time() - began) / 4}


async def work_the_table(window):
    table, filters = window.view.table, window.view.filters
    header = table.view.horizontalHeader()
    for step in (
        table.view.scrollToBottom,
        lambda: header.setSortIndicator(0, Qt.SortOrder.DescendingOrder),
        lambda: header.setSortIndicator(5, Qt.SortOrder.AscendingOrder),
        lambda: filters.search.setText("/77"),
        filters.states["waiting"].click,
        filters.reset,
        table.view.selectAll,
    ):
        step()
        await asyncio.sleep(1.2)
    last = Ranges.of(table.selected()[-100_000:])
    assert (await window.view.run.apply(commands.Reprioritize(last, 1))).jobs


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def large(window):
    run, loading = await with_jobs(window, slots=8, rates=["200/s"])
    await run.apply(commands.Resume())
    await asyncio.sleep(1)
    stalls = await stalls_during(work_the_table(window))
    window.view.table.view.clearSelection()
    await run.apply(commands.ChangeSettings({"slots": 64, "rates": None}))
    counts = run.control.session.engine.core.jobs.counts
    before, began = counts[SUCCEEDED], time.process_time()
    await asyncio.sleep(6)
    cost = (time.process_time() - began) / (counts[SUCCEEDED] - before)
    return stalls | {"loading": loading, "megabytes": peak_megabytes(), "cost": cost}


async def attached(window):
    began = time.perf_counter()
    await window.workspace.open(Path("r.sluice"))
    while not len(window.view.table.model.jobs):
        await asyncio.sleep(0.01)
    found = {"attaching": time.perf_counter() - began}
    await asyncio.sleep(1)
    found["from"] = time.time()
    found |= await stalls_during(work_the_table(window))
    return found | {"to": time.time(), "megabytes": peak_megabytes()}


async def settled(window, work):
    """The stalls during some work and the redrawing that follows, and how long the work took."""

    async def timed():
        began = time.perf_counter()
        await work
        took.append(time.perf_counter() - began)
        await asyncio.sleep(0.6)

    took = []
    return await stalls_during(timed()) | {"took": took[0]}


async def many_lanes(window):
    run, _ = await with_jobs(window, slots=20, rates=["200/s"], burst=5)
    view, everything = window.view, Filter("waiting")
    await asyncio.sleep(2)

    async def watch():
        await run.apply(commands.Resume())
        bar = view.limits.list.verticalScrollBar()
        for step in range(50):
            bar.setValue(bar.maximum() * step // 50)
            await asyncio.sleep(0.1)
        view.limits.list.search.setText("77")
        view.limits.choose("lane-77")
        await asyncio.sleep(1)
        view.limits.choose(None)

    found = {"running, scrolling and choosing lanes": await settled(window, watch())}
    for name, command in {
        "changing the run's rate": commands.SetLimits({"rates": "190/s"}),
        "changing every lane's rate": commands.SetLimits({"rates": "9/s"}, "*"),
        "dragging 5,000 rows": commands.MoveBefore(Ranges.of(range(9000, 14_000)), 8000),
        "setting every priority": commands.Reprioritize(everything, 3),
        "cancelling all": commands.Cancel(everything),
        "undoing that": commands.Undo(),
        "pausing": commands.Pause(),
    }.items():
        found[name] = await settled(window, run.apply(command))
    await asyncio.sleep(9)
    began = time.process_time()
    await asyncio.sleep(6)
    return found, (time.process_time() - began) / 6


async def zooming(window):
    run, _ = await with_jobs(window, slots=20, rates=["100/s"], burst=5)
    session, path = run.control.session, run.snapshot.path
    session.recorder.observed.save = lambda _: None
    await plant_history(session, 12 * 3600)
    await window.workspace.close(asking=False)
    await window.workspace.open(path)
    await window.view.run.apply(commands.Resume())
    plots, frames, random = window.view.plots, [], Random(1)
    await asyncio.sleep(2)
    plots.drew.connect(lambda: frames.append(time.perf_counter()))

    async def zoom():
        for _ in range(5):
            plots.times.choose(*plots.times.extent)
            around = random.uniform(*plots.times.extent)
            for step in range(70):
                if 35 <= step < 50:
                    plots.times.pan(0.1)
                else:
                    plots.times.zoom(0.79 if step < 35 else 1.5, around)
                await asyncio.sleep(0.03)

    found = await stalls_during(zoom())
    return found | {"frames": len(frames) / (frames[-1] - frames[0]), "bytes": path.stat().st_size}


async def long(window):
    run, _ = await with_jobs(window, slots=64)
    await run.apply(commands.Resume())
    engine, sizes = run.control.session.engine, []
    for count in (50_000, 200_000):
        await engine.until(lambda count=count: engine.core.jobs.counts[SUCCEEDED] >= count)
        sizes.append(psutil.Process().memory_info().rss)
    return sizes[1] / sizes[0]


async def outputs(window):
    """The seconds that each output takes to be cut and shown, beside plain lines."""
    view, found = TextView("Output"), {}
    view.resize(900, 600)
    view.show()

    def show(data):
        view.show_passages([Passage(details._output(data, len(data), Masker()))], follow=True)

    for name, output in ({"plain": "a plain line of text\n" * 20_000} | COSTLY).items():
        found[name] = timeit.repeat(partial(show, output.encode()), number=1, repeat=9)
    view.close()
    return found


async def dialogs(window, url):
    """The worst stall while each dialog opens."""

    async def open_and_close(command):
        window.commands[command].trigger()
        shown = await dialog(window)
        await asyncio.sleep(0.2)
        shown.reject()

    view = await load(window, [url] * 5000, rates=["20/s"], burst=1)
    press_pause(window)
    select(view, 4000)
    return {each: (await stalls_during(open_and_close(each)))["worst"] for each in DIALOG_COMMANDS}


async def play(launch):
    print(json.dumps(await globals()[sys.argv[1]](launch.window, *sys.argv[2:])))


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    application.Launch._carry_out = play
    application.run_application(Plan(quit_when_done=True))
