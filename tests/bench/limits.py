"""How close to its limits a run gets, by the server's log."""

import heapq
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

from redis import Redis

from scheduler.core.limits import Rate
from scheduler.practice.conduct import Window
from tests.bench.common import run_parts, show
from tests.support.programs import (
    finish,
    job_file,
    lines_of,
    practice_server,
    redis,
    sluiceway,
    start,
)
from tests.support.server import Reply, Server, free_port, fullest


def took(server):
    return max(request.ended for request in server.log) - server.times[0]


def shortest(latencies, slots, per_second):
    starts, free = [], [0.0] * slots
    for latency in latencies:
        starts.append(max(free[0], starts[-per_second] + 1 if len(starts) >= per_second else 0))
        heapq.heapreplace(free, starts[-1] + latency)
    return max(free)


def strict():
    random = Random(1)
    latencies = [random.uniform(0.05, 0.15) for _ in range(500)]
    faces = {
        "terminal": (0, []),
        "window": (0, ["--window", "--quit-when-done"]),
        "200 ms set-up": (0.2, []),
    }
    for name, (setup, options) in faces.items():
        server = Server(lambda request: Reply(delay=latencies[int(request.path[1:])]), setup=setup)
        sluiceway(
            "run",
            job_file(f"{server.url}/{n}" for n in range(500)),
            "--slots",
            20,
            "--rate",
            "50/s",
            *options,
        )
        show(f"50/s, {name}: fullest second", fullest(server.times, 1))
        show(f"50/s, {name}: time / shortest possible", took(server) / shortest(latencies, 20, 50))


def slots():
    def seconds(count, latency, slots):
        server = Server(lambda _: Reply(delay=latency))
        sluiceway("run", job_file([server.url] * count), "--slots", slots)
        return took(server)

    show("5 slots / sequential", seconds(25, 0.2, 1) / seconds(25, 0.2, 5))
    show("ten 1 s jobs in 10 slots", seconds(10, 1, 10), "s")
    commands = job_file([{"command": ["sh", "-c", "date +%s.%N; sleep 1; date +%s.%N"]}] * 12)
    results = lines_of(sluiceway("run", commands, "--allow-commands", "--slots", 3).out)
    times = [float(word) for result in results for word in result["body"].split()]
    show("twelve 1 s commands in 3 slots", max(times) - min(times), "s")


def learned():
    random = Random(1)
    for name, path, limit, ours in (
        ("OpenAI headers, 40/s", "chat/completions", ["--rate=40/s"], []),
        ("OpenAI headers, tokens", "chat/completions", ["--tokens=6000/s"], []),
        ("Anthropic headers, 40/s", "messages", ["--rate=40/s"], []),
        ("Anthropic headers, tokens", "messages", ["--tokens=6000/s"], []),
        (
            "--tokens, silent server",
            "chat/completions",
            ["--tokens=12000/2s", "--silent"],
            ["--tokens=12000/2s"],
        ),
    ):
        Path("log").write_text("")
        with practice_server(*limit, "--log", "log") as url:
            bodies = (
                {
                    "max_tokens": 50,
                    "messages": [{"content": "word " * random.choice((20, 100, 300))}],
                }
                for _ in range(400)
            )
            sluiceway(
                "run", job_file({"url": f"{url}/v1/{path}", "json": body} for body in bodies), *ours
            )
        log = lines_of(Path("log").read_text())
        first, last = min(e["time"] for e in log), max(e["time"] for e in log)
        seconds = (last - first) // 2 * 2  # Whole windows only, so that the first earns nothing.
        good = [e for e in log if e["status"] == 200 and e["time"] < first + seconds]
        used = len(good) / 40 if "rate" in limit[0] else sum(e["tokens"] for e in good) / 6000
        show(f"{name}: rejected", 100 * (len(log) - 400) / 400, "%")
        show(f"{name}: used", 100 * used / seconds, "%")


def changing():
    window, lock = Window(Rate(100, 1)), threading.Lock()

    def answer(request):
        with lock:
            window.rate = Rate(50 if 15 <= request.time - server.log[0].time < 30 else 100, 1)
            if window.wait_for(1, request.time):
                return Reply(429)
            window.charge(1, request.time)
        return Reply(delay=0.1)

    server = Server(answer)
    sluiceway("run", job_file([server.url] * 3800), "--adaptive")
    phases = Counter((r.time - server.log[0].time) // 15 for r in server.log if r.status == 200)
    for phase, capacity in enumerate((100, 50, 100)):
        show(f"a silent limit of {capacity}/s", 100 * phases[phase] / 15 / capacity, "%")
    show("a silent limit that changes: rejected", 100 * (len(server.log) - 3800) / 3800, "%")


def outage():
    server = Server(
        lambda r: Reply(503) if 1 < r.time - server.log[0].time < 31 else Reply(delay=0.05)
    )
    sluiceway("run", job_file([server.url] * 1200))
    show("30 s outage: no job failed; requests to the dead server", len(server.log) - 1200)


def shared():
    def together(jobs, *options):
        server = Server()
        names = [job_file([f"{server.url}/{n}"] * jobs, f"{n}.jsonl") for n in range(4)]
        share = ["--share", f"redis://127.0.0.1:{port}", "--share-as", server.port]
        for process in [
            start("run", name, "--out", f"o{name}", *share, *options) for name in names
        ]:
            finish(process)
        return server

    with redis(port := free_port()):
        time.sleep(2)
        server = together(300, "--rate", "100/s")
        spans = [[r.time for r in server.log if r.path == f"/{n}"] for n in range(4)]
        shares = Counter(
            r.path for r in server.log if max(map(min, spans)) < r.time < min(map(max, spans))
        )
        show("four sharing 100/s: fullest second", fullest(server.times, 1))
        show("four sharing 100/s: used", 1100 / (server.times[-1] - server.times[99]), "%")
        show(
            "four sharing 100/s: least share / greatest",
            min(shares.values()) / max(shares.values()),
        )
        Redis(port=port).config_resetstat()
        together(1000, "--rate", "100000/s", "--slots", 64)
        spent = Redis(port=port).info("commandstats")["cmdstat_evalsha"]["usec"] / 1e6
        show("admissions for each second of Redis's time", 4000 / spent)


if __name__ == "__main__":
    run_parts(strict, slots, learned, changing, outage, shared)
