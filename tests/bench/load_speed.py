"""Load tests in the real window, recorded, beside `k6` and `wrk` from the PATH. nginx counts.

ROUNDS (5) sets how many each median is of, and SHORTEN=10 makes every test a tenth as long.
"""

import json
import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
import trustme

from tests.bench.common import run_parts, show
from tests.support.programs import nginx

ROUNDS = int(os.environ.get("ROUNDS", 5))
SHORTEN = float(os.environ.get("SHORTEN", 1))
SLOTS, RATE = 64, 5000
WARM_UP = 1.5  # seconds, after a contender's first thousand requests
VARYING = '{"id": "{{$uuid}}", "n": {{$seq}}}'
K6 = """import http from 'k6/http';
export const options = {discardResponseBodies: true, insecureSkipTLSVerify: true};
let n = 0;
export default function () { %s; }
"""
K6_POST = "JSON.stringify({id: crypto.randomUUID(), n: n++})"


@contextmanager
def server(tls=False):
    """Its address, and a function that gives its count of requests. `/logged` goes into `log`."""
    places = (
        "location / { return 200 ok; } location /count { stub_status; }"
        f"location /logged {{ access_log {os.getcwd()}/log t buffer=64k flush=200ms; return 200; }}"
    )
    if tls:
        authority = trustme.CA()
        authority.cert_pem.write_to_path("ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("site.pem")
        pem = Path("site.pem").absolute()
        places += f"ssl_certificate {pem}; ssl_certificate_key {pem};"
    listen = "backlog=4096 ssl http2" if tls else "backlog=4096"
    with nginx(os.getcwd(), "access_log off; log_format t $msec;", places, listen) as port:
        url = f"http{'s' * tls}://127.0.0.1:{port}"
        context = ssl.create_default_context(cafile="ca.pem") if tls else None

        def count():
            with urlopen(f"{url}/count", context=context) as reply:
                return int(re.search(rb"(\d+) \nReading", reply.read())[1])

        yield url, count


@contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def window(scene, url, profile, body=None):
    settings = {"ca_file": "ca.pem"} if url.startswith("https") else {}
    test = json.dumps([scene, url, body, settings, profile])
    return running(sys.executable, "-m", "tests.bench.load_scenes", test)


def wait_for_load(process, count):
    before = count()
    while count() < before + 1000:
        assert process.poll() is None, f"{process.args[0]} has ended"
        time.sleep(0.2)


def steady_rate(contender, count):
    with contender as process:
        wait_for_load(process, count)
        time.sleep(WARM_UP)
        first, began = count(), time.perf_counter()
        time.sleep(10 / SHORTEN)
        return (count() - first) / (time.perf_counter() - began)


def compare(title, *, tls=False, body=None):
    with server(tls) as (url, count):
        call = f"http.post('{url}/', {K6_POST})" if body else f"http.get('{url}/')"
        Path("k6.js").write_text(K6 % call)
        k6 = ("k6", "run", "-q", "--no-usage-report", "-u", SLOTS, "-d", "10m", "k6.js")
        contenders = {
            "ours": lambda: window("watch", f"{url}/", {"slots": SLOTS, "duration": 600}, body),
            "k6": lambda: running(*k6),
        }
        if not (tls or body):
            contenders["wrk"] = lambda: running("wrk", "-t1", f"-c{SLOTS}", "-d600", f"{url}/")
        rounds = [
            {name: steady_rate(start(), count) for name, start in contenders.items()}
            for _ in range(ROUNDS)
        ]
    for name in contenders:
        show(f"{title}, {name}", [each[name] for each in rounds], "requests/s")
    for peer in list(contenders)[1:]:
        show(f"{title}, ours / {peer}", [each["ours"] / each[peer] for each in rounds])


def closed():
    compare("GET")


def closed_harder():
    compare("POST with a new body each time", body=VARYING)
    compare("GET over TLS and HTTP/2", tls=True)


def open_model():
    """The test is paused once, halfway, and still owes the server all its requests."""
    seconds, rounds = 30 / SHORTEN, []
    for _ in range(ROUNDS):
        profile = {"rate": RATE, "duration": seconds}
        with server() as (url, _), window("pause_halfway", f"{url}/logged", profile) as process:
            found = json.loads(process.stdout.readline())
            time.sleep(0.5)
        arrivals = np.array(Path("log").read_text().split(), float)
        Path("log").unlink()
        found["after_pause"] = (
            arrivals[arrivals < found["resumed_at"]].max() - found["paused_at"]
        ) * 1000
        rounds.append(found | {"share": len(arrivals) / (RATE * seconds)})
        rounds[-1]["ours"] = found["sent"] / len(arrivals)
    for title, name, unit in (
        ("the server's count / the profile's", "share", ""),
        ("our count / the server's", "ours", ""),
        ("loop stall, p99", "p99", "ms"),
        ("loop stall, worst", "worst", "ms"),
        ("last arrival after Pause", "after_pause", "ms"),
        ("from due to sent, at the median", "late", "ms"),
    ):
        show(title, [each[name] for each in rounds], unit)


def memory():
    """Of the window and its senders together."""

    def megabytes(pid):
        processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        return sum(each.memory_info().rss for each in processes) / 2**20

    rounds = []
    for _ in range(ROUNDS):
        profile = {"slots": SLOTS, "duration": 3600}
        with server() as (url, count), window("watch", f"{url}/", profile) as process:
            wait_for_load(process, count)
            time.sleep(60 / SHORTEN)
            early = megabytes(process.pid)
            time.sleep(240 / SHORTEN)
            rounds.append((early, megabytes(process.pid), count()))
    show("memory after 1 minute", [early for early, _, _ in rounds], "MB")
    show("memory after 5 minutes / after 1", [late / early for early, late, _ in rounds])
    show("requests in all", [requests / 1e6 for _, _, requests in rounds], "million")


if __name__ == "__main__":
    run_parts(closed, closed_harder, open_model, memory)
