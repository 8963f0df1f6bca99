"""Us and the peers, in alternation. `locust` must be on the PATH."""

import asyncio
import json
import sqlite3
import subprocess
import time
from pathlib import Path

from sluiceway import Dispatcher
from tests.bench.common import ROUNDS, fast_server, run_parts, show
from tests.support.programs import job_file, practice_server, sluiceway
from tests.support.server import Reply, Server

SECONDS = 4
WINDOW = ("--window", "--quit-when-done")


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def load(*arguments):
    return json.loads(sluiceway("load", *arguments, "--json", *WINDOW).out)


def locust(url):
    task = "    @task\n    def get(self):\n        self.client.get('/')\n"
    Path("user.py").write_text(f"from locust import HttpUser, task\nclass User(HttpUser):\n{task}")
    options = ["--headless", "-u", 64, "-r", 1000, "-t", SECONDS, "-H", url, "--json"]
    [stats] = json.loads(output("locust", "-f", "user.py", *options))
    return stats["num_requests"] / (stats["last_request_timestamp"] - stats["start_time"])


def distinct_jobs(url):
    Path("r").unlink(missing_ok=True)
    jobs = job_file(f"{url}/{n}" for n in range(12_000))
    sluiceway("run", jobs, "--slots", 64, "--run-file", "r", "--out", "out.jsonl", *WINDOW)
    rate = "SELECT count(*) / (max(ended) - min(started)) FROM attempts"
    return sqlite3.connect("r").execute(rate).fetchone()[0]


def throughput():
    with fast_server() as url:
        contenders = {
            "run": lambda: distinct_jobs(url),
            "HttpUser": lambda: locust(url),
        }
        rounds = [{name: go() for name, go in contenders.items()} for _ in range(ROUNDS)]
    for name in contenders:
        show(name, [each[name] for each in rounds], "requests/s")
    show("run / HttpUser", [each["run"] / each["HttpUser"] for each in rounds])


def library():
    async def nothing():
        return

    async def ours():
        async with Dispatcher(slots=64, max_queue=None) as dispatcher:
            for _ in range(50_000):
                dispatcher.submit(nothing)

    async def bare():
        slots = asyncio.Semaphore(64)

        async def one():
            async with slots:
                await nothing()

        await asyncio.gather(*(one() for _ in range(50_000)))

    def seconds(work):
        began = time.perf_counter()
        asyncio.run(work())
        return time.perf_counter() - began

    show(
        "library / bare tasks behind a semaphore",
        [seconds(bare) / seconds(ours) for _ in range(ROUNDS)],
    )


def honesty():
    def freezes(request):
        since = request.time - server.log[0].time
        return Reply(delay=6 - since if 4 < since < 6 else 0)

    server = Server(freezes)
    show(
        "p99 with a 2 s freeze",
        load(server.url, "--rate", "100/s", "--duration", 10)["latency"]["p99"],
        "s",
    )
    with practice_server("--capacity", 8, "--latency", "50ms") as url:
        show(
            "knee against 8 workers",
            load(url, "--sweep-slots", "2,4,6,8,10,12,16", "--duration", 1.5)["knee"],
        )


if __name__ == "__main__":
    run_parts(throughput, library, honesty)
