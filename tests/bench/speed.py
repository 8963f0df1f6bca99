"""Us and the peers, in alternation. `locust`, `k6` and `wrk` must be on the PATH."""

import asyncio
import json
import re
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


def locust(url, kind):
    task = "    @task\n    def get(self):\n        self.client.get('/')\n"
    Path("user.py").write_text(f"from locust import {kind}, task\nclass User({kind}):\n{task}")
    options = ["--headless", "-u", 64, "-r", 1000, "-t", SECONDS, "-H", url, "--json"]
    [stats] = json.loads(output("locust", "-f", "user.py", *options))
    return stats["num_requests"] / (stats["last_request_timestamp"] - stats["start_time"])


def k6(url, **scenario):
    options = json.dumps({"discardResponseBodies": True, "scenarios": {"only": scenario}})
    script = f"import http from 'k6/http'; export const options = {options};"
    Path("k6.js").write_text(f"{script} export default function () {{ http.get('{url}'); }}")
    output("k6", "run", "-q", "--no-usage-report", "--summary-export", "k6.json", "k6.js")
    return json.loads(Path("k6.json").read_text())["metrics"]


def distinct_jobs(url):
    Path("r").unlink(missing_ok=True)
    jobs = job_file(f"{url}/{n}" for n in range(12_000))
    sluiceway("run", jobs, "--slots", 64, "--run-file", "r", "--out", "out.jsonl", *WINDOW)
    rate = "SELECT count(*) / (max(ended) - min(started)) FROM attempts"
    return sqlite3.connect("r").execute(rate).fetchone()[0]


def throughput():
    with fast_server() as url:
        closed = {"executor": "constant-vus", "vus": 64, "duration": f"{SECONDS}s"}
        contenders = {
            "load": lambda: load(url, "--slots", 64, "--duration", SECONDS)["throughput"],
            "FastHttpUser": lambda: locust(url, "FastHttpUser"),
            "run": lambda: distinct_jobs(url),
            "HttpUser": lambda: locust(url, "HttpUser"),
            "k6": lambda: k6(url, **closed)["http_reqs"]["rate"],
            "wrk": lambda: float(
                re.search(r"Requests/sec:\s*(\S+)", output("wrk", "-t1", "-c64", "-d2", url))[1]
            ),
        }
        rounds = [{name: go() for name, go in contenders.items()} for _ in range(ROUNDS)]
    for name in contenders:
        show(name, [each[name] for each in rounds], "requests/s")
    for ours, peer in (("load", "FastHttpUser"), ("load", "k6"), ("run", "HttpUser")):
        show(f"{ours} / {peer}", [each[ours] / each[peer] for each in rounds])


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


def open_model():
    with fast_server() as url:
        ours = load(f"{url}/counted", "--rate", "1000/s", "--duration", 30)
        show("server's count / 30,000", len(Path("log").read_text().split()) / 30_000)
        arrivals = {"executor": "constant-arrival-rate", "rate": 1000, "preAllocatedVUs": 200}
        theirs = k6(f"{url}/counted", duration="10s", **arrivals)["http_req_duration"]["med"]
    show("our p50 from the due time, less k6's", ours["latency"]["p50"] * 1000 - theirs, "ms")
    show("our p50 service time, less k6's", ours["service"]["p50"] * 1000 - theirs, "ms")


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
    run_parts(throughput, library, open_model, honesty)
