"""What storing and exporting a load test's requests cost, beside Python's own csv module.

python -m tests.bench.load_exports [REQUESTS]
"""

import asyncio
import csv
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from scheduler.model.exporting import Export
from scheduler.model.settings import settings_from
from scheduler.session.load_exports import on_samples
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from tests.support.stored_tests import MadeUp

RATE, BETWEEN_RECORDS, TURNS = 30_000, 5, 8


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


async def store(path, count):
    run, made = await Session.create(settings_from({}), path), MadeUp()
    writer, random = run.recorder.writer, np.random.default_rng(1)
    made.begin(writer)
    like, record = made.step(0, RATE * BETWEEN_RECORDS), made.record()
    on_the_loop = in_all = log = 0.0
    for number in range(count // len(like)):
        samples = like.copy()
        samples["due"] = number * BETWEEN_RECORDS + random.exponential(1 / RATE, len(like)).cumsum()
        samples["took"], samples["waited"] = random.lognormal([[-6], [-8]], 0.5, (2, len(like)))
        samples["request"] = random.integers(0, 3, len(like))
        parts = np.array_split(samples, BETWEEN_RECORDS * TURNS)
        thread, process = time.thread_time(), time.process_time()
        for part in parts:
            writer.add_load_samples(1, part)
        writer.set_load_record(record)
        await writer.flush()
        on_the_loop += time.thread_time() - thread
        in_all += time.process_time() - process
        log = max(log, os.path.getsize(f"{path}-wal"))
    await run.close()
    seconds = count / RATE
    print(
        f"Storing at {RATE:,}/s: {in_all / seconds:.2%} of a core, {on_the_loop / seconds:.3%} on "
        f"the loop, {path.stat().st_size / count:.1f} bytes each, log up to {log / 1e6:.1f} MB"
    )


def export(run, path, count):
    memory = [megabytes()]
    on_samples.set(lambda done, _: done % 100_000 or memory.append(megabytes()))
    began = time.process_time()
    export_run(run, Export(path))
    speed = count / (time.process_time() - began)
    print(f"{path.suffix}: {speed:,.0f} rows a second, in {max(memory) - memory[0]:.0f} MB more")
    return speed


def by_the_csv_module(path):
    """Of cells that are already made, which flatters it."""
    row = [1, "2027-01-15T08:00:00.000000Z", 1.000033, 1, 100.0, "GET /a", 2, 200, "ok", "true"]
    rows = [[*row, 0.002731, 0.002417, None, None, None, None]] * 300_000
    began = time.process_time()
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return len(rows) / (time.process_time() - began)


def main(count):
    with tempfile.TemporaryDirectory() as name:
        os.environ["SLUICEWAY_HOME"] = name
        run = Path(name, "r.sluice")
        asyncio.run(store(run, count))
        export(run, Path(name, "r.jsonl"), count)
        ratio = export(run, Path(name, "r.csv"), count) / by_the_csv_module(Path(name, "p.csv"))
        print(f"CSV is written {ratio:.2f} times as fast as by the csv module")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3_000_000)
