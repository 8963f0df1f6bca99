"""The window under load, with a million jobs, and at its start."""

import json
import os
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np

from gui.console.timeline_picture import draw
from scheduler.model.arrays import ATTEMPT
from tests.bench.common import ROUNDS, fast_server, in_child, run_parts, show
from tests.support.programs import SLUICEWAY, eventually, job_file, start


def stalls():
    """The higher rate is more than a slow machine can keep."""
    for rate in (250, 1000):
        with fast_server() as url:
            job_file([f"{url}/counted"] * 15_000)
            settings = {"slots": 200, "rates": [f"{rate}/s"], "burst": 20}
            found = in_child("scenes", "busy", json.dumps(settings))
        arrivals = [float(ended) - 0.05 for ended in Path("log").read_text().split()]
        Path("log").unlink()
        show("requests a second, by the server", len(arrivals) / (arrivals[-1] - arrivals[0]))
        show_stalls(f"at {rate:,}/s", found)
        show("last arrival after Pause", (max(arrivals) - found["paused_at"]) * 1000, "ms")
        show("idle window", found["idle"] * 100, "% of a core")
    with fast_server() as url:
        job_file([f"{url}/slow?4"] * 15_000)
        found = in_child("scenes", "busy", json.dumps({"slots": 2000}))
    show_stalls(f"with {found['open']:,} open", found)


def show_stalls(title, found):
    show(f"loop stall {title}, p99", found["p99"], "ms")
    show(f"loop stall {title}, worst", found["worst"], "ms")


def lanes():
    for count in (1000, 10_000):
        with fast_server() as url:
            job_file({"url": url, "lane": f"lane-{n % count}"} for n in range(200_000))
            found, idle = in_child("scenes", "many_lanes")
        for name, each in found.items():
            took = f"ms at worst, in {each['took']:.2f} s"
            show(f"{count:,} lanes, stall in {name}", each["worst"], took)
        show(f"{count:,} lanes, paused", idle * 100, "% of a core")


def zooming():
    with fast_server() as url:
        job_file({"url": url, "lane": f"lane-{n % 50}"} for n in range(10_000))
        found = in_child("scenes", "zooming")
    show_stalls("zooming 12 h of 50 lanes at 100/s", found)
    show("redraws a second", found["frames"])
    show("the run file", found["bytes"] / 2**20, "MB")


def million():
    found = {}
    with fast_server() as url:
        for count in (100_000, 1_000_000):
            job_file(
                {"id": f"job-{n}", "url": f"{url}/{n}", "meta": {"row": n}} for n in range(count)
            )
            began = time.perf_counter()
            with open("jobs.jsonl") as lines:
                for line in lines:
                    json.loads(line)
            bare, found[count] = time.perf_counter() - began, in_child("scenes", "large")
    show("loading 1,000,000 / a bare json.loads pass", found[count]["loading"] / bare)
    show("peak memory", found[count]["megabytes"], "MB")
    show("worst stall in a table action", found[count]["worst"], "ms")
    show("CPU per job at 1,000,000 / at 100,000", found[count]["cost"] / found[100_000]["cost"])


def attached():
    """The run is in a terminal, at a rate that it can keep only if its loop is not held up."""
    with fast_server() as url:
        job_file({"id": f"job-{n}", "url": f"{url}/counted?{n}"} for n in range(1_000_000))
        options = ("--run-file", "r.sluice", "--slots", 50, "--rate", "200/s", "--burst", 5)
        with start("run", "jobs.jsonl", *options, stdout=subprocess.DEVNULL) as owner:
            try:
                eventually(lambda: Path("log").stat().st_size, 120)
                time.sleep(8)
                alone_until, found = time.time(), in_child("scenes", "attached")
            finally:
                owner.kill()
    times = np.array(Path("log").read_text().split(), float)
    alone = ((alone_until - 6 < times) & (times < alone_until)).sum() / 6
    times = np.sort(times[(found["from"] < times) & (times < found["to"])])
    show("attaching to 1,000,000 jobs, until the table shows", found["attaching"], "s")
    show("attached window's peak memory", found["megabytes"], "MB")
    show("attached window's worst stall in a table action", found["worst"], "ms")
    show("the run's rate meanwhile / alone", len(times) / (found["to"] - found["from"]) / alone)
    show("the run's longest gap between requests", np.diff(times).max() * 1000, "ms")


def memory():
    with fast_server() as url:
        job_file([url] * 200_000)
        show("memory at job 200,000 / at job 50,000", in_child("scenes", "long"))


def timeline():
    rows = np.zeros(100_000, ATTEMPT)
    rows["slot"], rows["started"] = np.arange(100_000) % 50, np.arange(100_000) / 500
    rows["took"], rows["first_byte"] = 0.09, 0.05
    frames = timeit.repeat(lambda: draw(rows, {}, (0, 200), 1000, None), number=1, repeat=20)
    show("drawing a timeline of 100,000 attempts", [s * 1000 for s in frames], "ms")


def outputs():
    found = {name: np.median(times) for name, times in in_child("scenes", "outputs").items()}
    plain = found.pop("plain")
    for name, took in found.items():
        show(f"showing {name} / plain lines", took / plain, f"({took * 1000:.0f} ms)")


def dialogs():
    with fast_server() as url:
        for name, worst in in_child("scenes", "dialogs", url).items():
            show(f"loop stall while the dialog {name} opens, worst", worst, "ms")


def start_up():
    def seconds(command):
        began = time.perf_counter()
        with subprocess.Popen(command) as process:
            while subprocess.call(
                ["xdotool", "search", "--onlyvisible", "--name", "^Sluiceway$"],
                stdout=subprocess.DEVNULL,
            ):
                time.sleep(0.02)
            took = time.perf_counter() - began
            process.kill()
        time.sleep(0.3)
        return took

    bare = "import PySide6, pyqtgraph as pg; pg.plot([1, 2], title='Sluiceway'); pg.exec()"
    ours = [os.environ["INSTALLED"]] if "INSTALLED" in os.environ else SLUICEWAY
    ratios = [seconds(ours) / seconds([sys.executable, "-c", bare]) for _ in range(ROUNDS + 2)]
    show("start / a bare PySide6 and pyqtgraph window", ratios)


if __name__ == "__main__":
    run_parts(
        stalls, lanes, zooming, million, attached, memory, timeline, outputs, dialogs, start_up
    )
