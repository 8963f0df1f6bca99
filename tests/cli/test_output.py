"""Whoever reads our output may stop reading."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.support.batch import states
from tests.support.programs import ROOT, eventually, finish, job_file, sluiceway, start
from tests.support.server import Reply

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX pipes and signals")


def posts(server, count=40):
    return job_file([{"url": server.url, "method": "POST"}] * count)


def test_work_goes_on_while_nobody_reads_the_results(serve):
    server = serve(lambda _: Reply(body=b"x" * 50_000))
    process = start("run", posts(server), "--slots", 4)
    server.wait_for(40)
    assert states(finish(process).out) == {"succeeded": 40}


def test_work_goes_on_while_nobody_reads_the_messages(serve):
    server, (ours, theirs) = serve(), os.pipe()
    os.set_blocking(theirs, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(theirs, b"." * 4096)
    os.set_blocking(theirs, True)
    process = start("run", posts(server), stderr=theirs)
    os.close(theirs)
    with open(ours, "rb") as messages:
        server.wait_for(40)
        assert b"40 succeeded" in messages.read()
    assert states(process.communicate()[0]) == {"succeeded": 40}


def test_ctrl_c_ends_the_wait_for_a_reader_and_loses_nothing(serve):
    server = serve(lambda _: Reply(body=b"x" * 50_000))
    process = start("run", posts(server), "--run-file", "r")
    server.wait_for(40)
    eventually(lambda: not os.path.exists("r-lock"))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    process.communicate()
    assert states(sluiceway("export", "r").out) == {"succeeded": 40}


INTERRUPTED_IN_THE_CLOSE = """
import signal
from scheduler.session.session import Session
from sluiceway.__main__ import main

async def close(self, close=Session.close):
    await close(self)
    signal.raise_signal(signal.SIGINT)

Session.close = close
main()
"""


def test_ctrl_c_just_before_the_wait_for_a_reader_is_not_forgotten(serve):
    jobs = posts(serve(lambda _: Reply(body=b"x" * 50_000)))
    command = [sys.executable, "-c", INTERRUPTED_IN_THE_CLOSE, "run", jobs, "--run-file", "r"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.wait(30) == 130
    assert states(sluiceway("export", "r").out) == {"succeeded": 40}


def test_a_resumed_run_goes_on_while_nobody_reads_its_earlier_results(serve):
    server = serve(lambda _: Reply(body=b"x" * 50_000))
    sluiceway("run", posts(server), "--trial", 10, "--run-file", "r", status=3)
    process = start("resume", "r")
    server.wait_for(40)
    assert states(finish(process).out) == {"succeeded": 40}
