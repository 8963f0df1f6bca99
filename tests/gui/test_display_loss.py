"""The X server dies under a window that has jobs in flight."""

import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.programs import finish, job_file, lines_of, sluiceway, start
from tests.support.server import Reply

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("Xvfb"), reason="Xvfb is not installed"
)


@pytest.fixture
def x_server(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
            yield server
        finally:
            server.terminate()


def test_jobs_in_flight_are_recorded_when_the_display_is_lost(x_server, serve):
    may_answer = threading.Event()
    server = serve(lambda request: may_answer.wait(60) and Reply())
    jobs = job_file({"url": f"{server.url}/{n}", "method": "POST"} for n in range(8))
    window = start("run", jobs, "--window", "--slots", 3, "--run-file", "r.sluice")
    try:
        server.wait_for(3)
        x_server.terminate()
        assert any(line.startswith("The display was lost.") for line in window.stderr)
        window.send_signal(signal.SIGHUP)  # The terminal goes too.
        may_answer.set()
        said = finish(window, status=3).said
    finally:
        may_answer.set()
        window.kill()
    assert "The run is safe" in said and f"sluiceway resume {Path('r.sluice').absolute()}" in said
    assert "unexpected" not in said and "X11" not in said
    assert len(server.log) == 3

    sluiceway("resume", "r.sluice", "--out", "results.jsonl")
    states = [result["state"] for result in lines_of(Path("results.jsonl").read_text())]
    assert states == ["succeeded"] * 8
    assert sorted(server.paths) == [f"/{n}" for n in range(8)]
