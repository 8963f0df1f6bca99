"""How often the diagnosis, the probe and the forecast are right, on real servers."""

import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from random import Random

from tests.bench.common import run_parts, show
from tests.bench.finding import SEED, served
from tests.support import silent_servers as silent
from tests.support.programs import eventually, job_file, sluiceway, start
from tests.support.real_servers import gunicorn, limited_nginx
from tests.support.server import Reply, Server

AT_ONCE = int(os.environ.get("AT_ONCE", 3))
LOCKED = """import random, threading, time
lock = threading.Lock()
def work(row):
    time.sleep(0.01)
    with lock:
        time.sleep(random.uniform(0.03, 0.09))
"""


def side_by_side(function, cases):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda each: function(f"r{each[0]}", *each[1]), enumerate(cases)))


def explained(name, jobs, *options):
    jobs = job_file(jobs, f"{name}.jsonl")
    sluiceway("run", jobs, "--slots", 16, "--run-file", f"{name}.sluice", *options)
    return json.loads(sluiceway("explain", f"{name}.sluice", "--json").out)


def on_gunicorn(name, workers, state, seed, jobs, *options):
    random = Random(f"{workers} {state} {seed}")
    with ExitStack() as stack:
        url = stack.enter_context(gunicorn(name, workers, boot=1.5 * (state == "cold")))
        urls = [f"{url}?{random.uniform(0.02, 0.18):.3f}" for _ in range(jobs)]
        if state != "cold":
            sluiceway("run", job_file([f"{url}?0.05"] * 6 * workers, f"{name}-warm.jsonl"))
        if state == "busy":
            other = start(
                "run",
                job_file(urls * 3, f"{name}-other.jsonl"),
                "--slots",
                4,
                "--out",
                f"{name}.csv",
            )
            stack.callback(other.communicate)
            stack.callback(other.kill)
            time.sleep(1.5)
        return explained(name, urls, *options)


def unaided():
    cases = [*product((1, 2, 4), ("warm", "cold"), range(SEED, SEED + 10))]
    cases += product((1, 2, 4), ["busy"], range(SEED, SEED + 3))
    cases = [(workers, state, seed, 160) for workers, state, seed in cases]
    said = Counter()
    for (workers, state, *_), found in zip(cases, side_by_side(on_gunicorn, cases), strict=True):
        count = {workers: "the right count", None: f"no count ({found['limited_by']})"}
        said[state, count.get(found["served_at_once"], "A WRONG COUNT")] += 1
        said[state, "advised more slots"] += "Add slots" in found["advice"]
    for (state, what), runs in sorted(said.items()):
        show(f"gunicorn, {state}: {what}", runs)


def all_slowed(cores):
    """Every open request gets an equal share of the cores."""

    def answer(request):
        work, last = float(request.path.partition("?")[2]), time.monotonic()
        while work > 0:
            time.sleep(min(work, 0.004))
            now = time.monotonic()
            work, last = work - (now - last) * min(cores / server.open, 1), now
        return Reply()

    server = Server(answer)
    return server


def probed(name, kind, count, seed):
    random = Random(f"{kind} {seed}")
    if kind == "gunicorn":
        return on_gunicorn(name, count, ("warm", "cold")[seed % 2], seed, 300, "--probe")
    if kind == "lock":
        Path(f"{name}.py").write_text(LOCKED)
        return explained(name, [{"input": 1}] * 300, "--probe", "--handler", f"{name}.py:work")
    delays = [random.uniform(0.02, 0.18) for _ in range(300)]
    if kind == "healthy, skewed":
        delays = [0.08 * random.lognormvariate(0, 0.8) for _ in delays]
    elif kind == "healthy, rising":
        delays = [each * (0.3 + n / 150) for n, each in enumerate(delays)]
    healthy = Server(lambda request: Reply(delay=float(request.path.partition("?")[2])))
    with closing(healthy), closing(all_slowed(count or 1)) as slowed:
        url = slowed.url if kind == "all slowed" else healthy.url
        return explained(name, [f"{url}/?{each:.3f}" for each in delays], "--probe")


def probe():
    seeds = range(SEED, SEED + 5)
    cases = [*product(["gunicorn"], (1, 2, 4, 8), seeds), *product(["lock"], [1], seeds)]
    cases += product(["all slowed"], (1, 4), seeds)
    cases += product(("healthy", "healthy, skewed", "healthy, rising"), [None], seeds)
    said = Counter()
    for (kind, count, _), found in zip(cases, side_by_side(probed, cases), strict=True):
        if count is None:
            said[kind, found["limited_by"] + ", add slots" * ("Add slots" in found["advice"])] += 1
        elif (served_at_once := found["served_at_once"]) is None:
            said[kind, "no count"] += 1
        else:
            said[kind, "within 25%" if abs(served_at_once / count - 1) <= 0.25 else "OFF"] += 1
    for (kind, what), runs in sorted(said.items()):
        show(f"probe, {kind}: {what}", runs)


def foreseen(name, kind, seed):
    """The forecast at a fifth of the jobs, over the time that was then really left."""
    random, options = Random(f"{kind} {seed}"), []

    def latency():
        return random.uniform(0.05, 0.15)

    with ExitStack() as stack:
        if kind == "2 workers":
            url, options = stack.enter_context(gunicorn(name, 2)), ["--slots", 16]
            urls = [f"{url}?{random.uniform(0.02, 0.18):.3f}" for _ in range(500)]
        elif kind == "429s from nginx":
            urls = [stack.enter_context(limited_nginx(name, "limit_req, 429"))[0]] * 500
        elif kind == "429s in a sliding window":
            urls = [served(silent.Sliding(60, 2), latency).url] * 750
        elif kind == "429s with Retry-After":
            limit, wait = silent.Fixed(25, 1, 0), {"retry-after": 1}
            refuse = Server(
                lambda r: Reply(delay=0.1) if limit.admits(r.time, 0) else Reply(429, headers=wait)
            )
            urls = [refuse.url] * 600
        else:
            flaky = Server(lambda _: Reply(503 if random.random() < 0.3 else 200, delay=latency()))
            urls, options = [flaky.url] * 1500, ["--retries", 3]
        jobs, out = job_file(urls, f"{name}.jsonl"), Path(f"{name}.out")
        with out.open("w") as results:
            run = start("run", jobs, "--run-file", f"{name}.sluice", *options, stdout=results)
            eventually(lambda: out.read_text().count("\n") >= len(urls) / 5.5)
            status = json.loads(sluiceway("control", f"{name}.sluice", "status", "--json").out)
            asked = time.time()
            run.communicate()
        return (status["seconds_left"] or 0) / (out.stat().st_mtime - asked)


def forecast():
    kinds = ["2 workers", "429s from nginx", "429s in a sliding window", "429s with Retry-After"]
    for kind in ("503s with retries", *kinds):
        ratios = side_by_side(foreseen, [(kind, SEED + n) for n in range(6)])
        for stale in Path().glob("r*.sluice"):
            stale.unlink()
        show(f"forecast / truth, {kind}", ratios)


if __name__ == "__main__":
    run_parts(unaided, probe, forecast)
