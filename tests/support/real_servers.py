"""nginx with a limit and gunicorn with a few workers, each with its own log."""

import contextlib
import sys
from pathlib import Path

import numpy as np

from tests.support.programs import nginx, serving
from tests.support.server import Reply, Server, free_port

NGINX_LIMITS = {
    "limit_req, 429": "limit_req zone=rate burst=5 nodelay; limit_req_status 429;",
    "limit_req, 503": "limit_req zone=rate burst=5 nodelay;",
    "limit_conn, 429": "limit_conn open 4; limit_conn_status 429;",
    "limit_conn, 503": "limit_conn open 4;",
    "limit_req, no burst": "limit_req zone=rate; limit_req_status 429;",
    "limit_req that delays": "limit_req zone=rate burst=100;",
}
_APP = """import time
log = open("replies.log", "a", buffering=1)
def app(environ, start_response):
    time.sleep(float(environ["QUERY_STRING"] or 0))
    log.write(f"{time.monotonic()}\\n")
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
"""


@contextlib.contextmanager
def limited_nginx(folder, limit, latency=0.1):
    """20 a second or 4 at once. It gives its URL, and a function that reads its log."""
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    backend = Server(lambda _: Reply(delay=latency))
    http = (
        "limit_req_zone $server_port zone=rate:1m rate=20r/s;"
        "limit_conn_zone $server_port zone=open:1m;"
        f"log_format s '$msec $request_time $status'; access_log {folder}/log s;"
    )
    place = f"location / {{ {NGINX_LIMITS[limit]} proxy_pass {backend.url}; }}"

    def log():
        """When each request arrived, and its status."""
        lines = map(str.split, (folder / "log").read_text().splitlines())
        return sorted((float(end) - float(took), int(status)) for end, took, status in lines)

    with contextlib.closing(backend), nginx(folder, http, place) as port:
        yield f"http://127.0.0.1:{port}/", log


@contextlib.contextmanager
def gunicorn(folder, workers, boot=0):
    """`/?0.1` takes that long. It listens before its workers are up, which takes `boot` more."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "planted_app.py").write_text(f"{_APP}time.sleep({boot})")
    port = free_port()
    options = ["--chdir", folder, "--log-level", "error", "--no-control-socket"]
    command = ["-m", "gunicorn", "-w", workers, "-b", f"127.0.0.1:{port}", *options]
    with serving([sys.executable, *command, "planted_app:app"], port):
        yield f"http://127.0.0.1:{port}/"


def true_throughputs(folder, workers, steps):
    """Of the latest sweep of gunicorn, by its log: how long each busy worker took for a reply."""
    times = np.sort(np.loadtxt(Path(folder, "replies.log")))
    counts = [step["sent"] for step in steps]
    by_step = np.split(times[-sum(counts) :], np.cumsum(counts)[:-1])
    busy = [min(int(step["setting"]), workers) for step in steps]
    return [n / np.mean(each[n:] - each[:-n]) for n, each in zip(busy, by_step, strict=True)]
