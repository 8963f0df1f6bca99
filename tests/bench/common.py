"""What the benchmarks share. Run each as `python -m tests.bench.NAME [PART...]`, on a display."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile

from tests.support.programs import ROOT, nginx

ROUNDS = int(os.environ.get("ROUNDS", 3))


@contextlib.contextmanager
def fast_server():
    """`/` answers at once, `/slow?4` after that many seconds, and `/counted` is logged."""
    places = (
        "location / { return 200 ok; } location /slow { echo_sleep $args; echo ok; }"
        f"location /counted {{ access_log {os.getcwd()}/log t; echo_sleep 0.05; echo ok; }}"
    )
    echo = "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;"
    with nginx(
        os.getcwd(), "access_log off; log_format t $msec;", places, "backlog=4096", echo
    ) as port:
        yield f"http://127.0.0.1:{port}"


def show(name, value, unit=""):
    values = value if isinstance(value, list) else [value]
    spread = f"  ({min(values):,.2f} to {max(values):,.2f})" if len(values) > 1 else ""
    print(f"{name:<62}{statistics.median(values):>12,.3f} {unit}{spread}", flush=True)


def in_child(module, *arguments):
    """For what needs a process of its own. It prints one JSON value."""
    command = [sys.executable, "-m", f"tests.bench.{module}", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, timeout=400))


def run_parts(*parts):
    os.environ["PYTHONPATH"] = str(ROOT)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                os.environ["SLUICEWAY_HOME"] = folder
                part()
