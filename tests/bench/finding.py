"""Finding limits with no settings, by the servers' logs. `SEED` is the first of those used."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
import time
from itertools import product
from pathlib import Path
from random import Random
from statistics import quantiles

from sluiceway import BlockingDispatcher
from tests.bench.common import run_parts, show
from tests.bench.limits import shortest
from tests.support import silent_servers as silent
from tests.support.programs import finish, job_file, serving, sluiceway, start
from tests.support.real_servers import NGINX_LIMITS, limited_nginx
from tests.support.server import Reply, Server, free_port

SEED = int(os.environ.get("SEED", 20_000))


def simulated():
    for kind in (*silent.KINDS, *silent.OTHER_KINDS):
        count = 100 if kind in silent.KINDS else 40
        results = [silent.random_run(kind, SEED + n) for n in range(count)]
        used, refused = ([100 * getattr(x, f) for x in results] for f in ("used", "refused"))
        met = sum(x.used >= 0.8 and x.refused < 0.1 for x in results)
        show(f"{kind}: of {count} servers, at least 80% used and under 10% refused", met)
        show(f"{kind}: used (tenth centile {quantiles(used, n=10)[0]:.0f})", used, "%")
        show(f"{kind}: refused (ninetieth {quantiles(refused, n=10)[-1]:.1f})", refused, "%")
        show(f"{kind}: jobs that failed", sum(x.failed for x in results))


def report(name, log, best):
    """`log` has the time and the status of each arrival. `best` is from the first to the last."""
    good = [arrived for arrived, status in log if status == 200]
    show(f"{name}: used", 100 * best / (max(good) - min(good)), "%")
    show(f"{name}: refused", 100 * (len(log) - len(good)) / len(good), "%")


def nginx():
    for limit in list(NGINX_LIMITS)[:-1]:
        jobs, per_second = (640, 40) if "conn" in limit else (320, 20)
        with limited_nginx(limit.replace(" ", "").replace(",", ""), limit) as (url, log):
            sluiceway("run", job_file([url] * jobs))
            report(f"nginx {limit}", log(), (jobs - 6) / per_second)


def served(limit, latency, status=429):
    lock = threading.Lock()

    def answer(request):
        seconds = latency()
        with lock:
            is_admitted = limit.admits(request.time, seconds)
        return Reply(delay=seconds) if is_admitted else Reply(status)

    return Server(answer)


def sockets():
    random = Random(SEED)
    edge = random.random() * 5
    limits = {
        "sliding 30/s": (lambda: silent.Sliding(30, 1), 500),
        "sliding 100/5s": (lambda: silent.Sliding(100, 5), 400),
        "fixed 25/s": (lambda: silent.Fixed(25, 1, edge), 420),
        "fixed 120/5s": (lambda: silent.Fixed(120, 5, edge), 480),
        "bucket 35/s, burst 15": (lambda: silent.Bucket(35, 15), 560),
        "3 at once": (lambda: silent.Open(3), 480),
    }
    for name, (make, jobs) in limits.items():
        server = served(make(), lambda: random.uniform(0.05, 0.15))
        sluiceway("run", job_file([server.url] * jobs))
        best = silent.shortest_time(make(), jobs, lambda: 0.1, 0, 0.001, server.times[0]) - 0.1
        report(name, [(request.time, request.status) for request in server.log], best)


def flaky():
    """`BEFORE` is a checkout of the release to compare with."""

    def seconds(program, seed):
        random = Random(seed)
        server = Server(lambda _: Reply(503) if random.random() < 0.1 else Reply(delay=0.1))
        jobs = job_file([server.url] * 1500)
        subprocess.run([sys.executable, program, "run", jobs], capture_output=True, check=False)
        return server.times[-1] - server.times[0]

    ours, before = Path(__file__).parents[2] / "main.py", Path(os.environ["BEFORE"], "main.py")
    ratios = [seconds(ours, SEED + n) / seconds(before, SEED + n) for n in range(3)]
    show("one 503 in ten: time / the release's", ratios)


def margins():
    random = Random(SEED)
    for name, way, takes in (
        ("5 to 150 ms of jitter", (0.005, 0.15), (0.001, 0.002)),
        ("the same, and replies in 50 to 150 ms", (0.005, 0.15), (0.05, 0.15)),
        ("a steady network", (0, 0), (0.05, 0.15)),
    ):
        window, lock, log = silent.Sliding(50, 1), threading.Lock(), []
        latencies = [random.uniform(*takes) for _ in range(1000)]

        def answer(request, way=way, window=window, lock=lock, log=log, latencies=latencies):
            time.sleep(delay := random.uniform(*way))
            with lock:
                now = time.time() if delay else request.time
                log.append((now, status := 200 if window.admits(now, 0) else 429))
            return Reply(status, delay=latencies[int(request.path[1:])] * (status == 200))

        server = Server(answer)
        jobs = job_file(f"{server.url}/{n}" for n in range(1000))
        sluiceway("run", jobs, "--rate", "50/s", "--slots", 20)
        took = max(request.ended for request in server.log) - server.times[0]
        refused = [now - log[0][0] for now, status in log if status == 429]
        show(f"50/s, {name}: time / shortest", took / shortest(latencies, 20, 50))
        show(f"50/s, {name}: refused of 1,000", len(refused))
        show(f"50/s, {name}: the last refusal", max(refused, default=0), "s")
    began = []
    with BlockingDispatcher(rates=["10/s"]) as dispatcher:
        for _ in range(161):
            dispatcher.submit(lambda: began.append(time.time()) or time.sleep(0.5))
    show("half-second functions at 10/s", 160 / (began[-1] - began[0]), "a second")


def litellm():
    """`LITELLM` is the proxy's program, which is not among the test dependencies."""
    model = {"model": "openai/m", "api_key": "none", "mock_response": "ok", "rpm": 30}
    config = {
        "model_list": [{"model_name": "m", "litellm_params": model}],
        "router_settings": {
            "optional_pre_call_checks": ["enforce_model_rate_limits"],
            "num_retries": 0,
        },
    }
    Path("proxy.yaml").write_text(json.dumps(config))
    key = f"sk-{secrets.token_hex(24)}"
    os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": key}
    os.environ["PYTHONUNBUFFERED"] = "1"
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    for options, jobs in product(([], ["--adaptive"]), (60, 90)):
        port, log = free_port(), []
        command = [os.environ["LITELLM"], "--config", "proxy.yaml", "--host", "127.0.0.1"]
        with serving([*command, "--port", port], port, stdout=subprocess.PIPE) as proxy:
            threading.Thread(target=_read_log, args=(proxy.stdout, log), daemon=True).start()
            job = {"url": f"http://127.0.0.1:{port}/v1/chat/completions", "json": body}
            header = "Authorization: Bearer ${LITELLM_MASTER_KEY}"
            (
                run := start(
                    "run", job_file([job] * jobs), "-H", header, "--out", "o.jsonl", *options
                )
            ).wait(300)
            finish(run)
        best = 60 * (jobs // 30 - 1) - log[0][0] % 60
        report(f"LiteLLM, {jobs} jobs {' '.join(options)} ({best:.0f} s possible)", log, best)


def _read_log(lines, log):
    for line in lines:
        if status := re.search(rb'POST /v1/chat/completions HTTP/1.1" (\d+)', line):
            log.append((time.time(), int(status[1])))


if __name__ == "__main__":
    run_parts(simulated, nginx, sockets, flaky, margins, litellm)
