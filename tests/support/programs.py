"""Running the product, and the real servers that it is judged against."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.server import free_port

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
SLUICEWAY = [sys.executable, str(ROOT / "main.py")]


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([*SLUICEWAY, *map(str, arguments)], text=True, **pipes | options)


def finish(process, status=0):
    out, process.said = process.communicate(timeout=100)
    assert "Traceback" not in process.said
    assert process.returncode == status, process.said
    process.out = out
    return process


def sluiceway(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def lines_of(text):
    return [json.loads(line) for line in text.split("\n") if line]


def job_file(jobs, name="jobs.jsonl"):
    jobs = ({"url": job} if isinstance(job, str) else job for job in jobs)
    Path(name).write_text("".join(json.dumps(job) + "\n" for job in jobs))
    return name


def eventually(condition, seconds=30):
    """For what another process does, and announces in no way that can be awaited."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


def _accepts(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True


@contextlib.contextmanager
def serving(command, port, stdout=subprocess.DEVNULL):
    program = shutil.which(command[0], path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        assert not os.environ.get("CI"), f"{command[0]} is not installed"
        pytest.skip(f"{command[0]} is not installed")
    with subprocess.Popen([program, *map(str, command[1:])], stdout=stdout) as process:
        try:
            eventually(lambda: _accepts(port))
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx(folder, http="access_log off;", server="", listen="", top=""):
    port = free_port()
    temporary = "".join(
        f"{n}_temp_path {folder};" for n in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path(folder, "nginx.conf").write_text(
        f"{top} daemon off; master_process off; pid {folder}/pid;"
        "events { worker_connections 8192; }"
        f"http {{ {temporary} keepalive_requests 10000000; {http}"
        f"server {{ listen 127.0.0.1:{port} {listen}; {server} }} }}"
    )
    with serving(["nginx", "-e", f"{folder}/errors", "-c", f"{folder}/nginx.conf"], port):
        yield port


def redis(port, *options):
    return serving(
        ["redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "", *options], port
    )


@contextlib.contextmanager
def practice_server(*options):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = start("practice-server", "--port", 0, "--until-stdin-closes", *options, **pipes)
    try:
        yield process.stdout.readline().strip()
    finally:
        try:
            process.communicate(timeout=10)  # A killed process would not save its coverage.
        finally:
            process.kill()
