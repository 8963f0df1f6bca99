"""How long commands take on a large paused run, and the longest stall of the loop in each.

python -m tests.bench.steering JOBS LANES [tables]
"""

import asyncio
import gc
import json
import sys
import tempfile
import time
from pathlib import Path

from scheduler.api import commands
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter, Ranges
from scheduler.model.inputs import Input
from scheduler.session.opening import open_run


async def timed(name, work):
    """The stall is also given in the loop thread's own time, which other programs cannot add to."""
    stalls = [(0.0, 0.0)]

    async def watch():
        while True:
            began, used = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.001)
            stalls.append((time.perf_counter() - began, time.thread_time() - used))

    watching = asyncio.ensure_future(watch())
    await asyncio.sleep(0)
    began, used = time.perf_counter(), time.process_time()
    await work
    took, used = time.perf_counter() - began, time.process_time() - used
    await asyncio.sleep(0.3)
    watching.cancel()
    wall, own = (max(column) * 1000 for column in zip(*stalls, strict=True))
    print(f"{name:16} {took:5.2f} s ({used:5.2f} of CPU)  stall {wall:4.0f} ms ({own:3.0f} of CPU)")


async def main(folder, jobs, lanes, has_tables):
    with (folder / "jobs.jsonl").open("w") as file:
        for n in range(jobs):
            print(json.dumps({"url": "http://127.0.0.1:1/", "lane": f"l{n % lanes}"}), file=file)
    tables = {f"l{n}": {"rates": ["10/s"]} for n in range(lanes)} if has_tables else {}
    plan = Plan(settings={"lanes": tables}, run_file=folder / "r.sluice", in_window=True)
    control = await open_run(plan)
    await control.apply(commands.AddJobs([Input.of(str(folder / "jobs.jsonl"))], pause=True))
    control.session.engine.suspend("it is being measured")
    gc.collect()
    gc.freeze()
    everything, middle = Filter("waiting"), jobs // 2
    all_day = {"from": "00:00", "to": "00:00", "lane": "*", "slots": 2}
    for name, command in [
        ("cancel all", commands.Cancel(everything)),
        ("undo", commands.Undo()),
        ("prioritize all", commands.Reprioritize(everything, 3)),
        ("undo", commands.Undo()),
        ("all to the front", commands.Move(everything, to_front=True)),
        ("drag 40", commands.MoveBefore(Ranges.of(range(40)), middle)),
        ("drag 5,000", commands.MoveBefore(Ranges.of(range(100, 5100)), middle)),
        ("run's rate", commands.SetLimits({"rates": "9/s"})),
        ("a lane's rate", commands.SetLimits({"rates": "9/s"}, "l0")),
        ("undo", commands.Undo()),
        ("rate of *", commands.SetLimits({"rates": "9/s"}, "*")),
        ("schedule for *", commands.ChangeSettings({"schedule": [all_day]})),
        ("retries", commands.ChangeSettings({"retries": 5})),
        ("aging", commands.ChangeSettings({"aging": "1min"})),
        ("resume", commands.Resume()),
        ("pause", commands.Pause()),
        ("lift holds", commands.LiftHolds()),
    ]:
        await timed(name, control.apply(command))
    await control.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        asyncio.run(main(Path(made), int(sys.argv[1]), int(sys.argv[2]), len(sys.argv) > 3))
