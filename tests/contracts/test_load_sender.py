"""What a load test's sender promises, judged by the logs of servers."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from math import inf
from pathlib import Path

import numpy as np
import psutil
import pytest

from scheduler.model.errors import InputError
from scheduler.model.load_samples import Cause
from scheduler.senders.load import processes
from scheduler.system.clock import monotonic
from tests.support.load_sender import sender_of, sending
from tests.support.programs import ROOT, eventually, job_file
from tests.support.server import Reply, parts_of

with_signals = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
CLOSED = {"rate": None, "slots": 1}
KEY = "a-key-that-is-1234-secret"


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def holding(serve):
    """A server that answers a request only once its `gate` is set."""

    def answer(request):
        request.gate = threading.Event()
        server.held.append(request)
        if not server.lets_pass:
            request.gate.wait(60)
        return Reply()

    def let_all_pass():
        server.lets_pass = True
        for request in server.held:
            request.gate.set()

    server = serve(answer)
    server.held, server.lets_pass, server.let_all_pass = [], False, let_all_pass
    yield server
    let_all_pass()


async def test_three_processes_send_each_time_once_with_every_row_and_new_values(server):
    Path("rows.csv").write_text("name\na\nb\nc\n")
    body = '{"name": "{{name}}", "id": "{{$uuid}}", "n": {{$seq}}, "text": "{{$prompt 30}}"}'
    command = [sys.executable, "-c", "open('runs', 'a').write('x'); print('token-1')"]
    settings = {"token_command": command, "idempotency_key": True}
    async with sending("rows.csv", settings, {"url": server.url, "body": body}, 3) as sender:
        wall, due = time.time(), monotonic() + 0.02 * np.arange(1, 9)
        sender.grant_times(due[:5])
        sender.grant_times(due[5:])
        report = await sender.sampled(8)
        assert len({child.process.pid for child in sender.children}) == 3
    assert (report.open, report.waiting, sender.causes) == (0, 0, {"ok": 8})
    samples = np.sort(sender.samples, order="due")
    assert list(samples["due"]) == list(due) and (samples["waited"] >= 0).all()
    assert all(time >= wall + 0.02 * n for n, time in enumerate(server.times, 1))
    sent = sorted((json.loads(request.body) for request in server.log), key=lambda each: each["n"])
    assert [each["n"] for each in sent] == [1, 2, 3, 4, 5, 6, 7, 8]
    names = ["abc"[index] for index in samples["request"]]
    assert [each["name"] for each in sent] == names and {*names[:3]} == {*names[3:6]} == {*"abc"}
    assert len({each["id"] for each in sent}) == len({each["text"] for each in sent}) == 8
    assert len({request.headers["idempotency-key"] for request in server.log}) == 8
    assert {request.headers["authorization"] for request in server.log} == {"Bearer token-1"}
    assert Path("runs").read_text() == "x"


async def test_processes_share_one_renewal_of_a_refused_token(serve):
    server = serve(lambda r: Reply(401 if r.headers["authorization"] == "Bearer 1" else 200))
    command = [sys.executable, "-c", "f = open('runs', 'a'); f.write('x'); print(f.tell())"]
    async with sending(server.url, {"token_command": command}, processes=2) as sender:
        assert list((await sender.send(2))["status"]) == [401] * 2
        assert list((await sender.send(6))["status"]) == [200] * 6
    assert Path("runs").read_text() == "xx" and len(server.log) == 8


async def test_the_cap_holds_across_processes_and_what_is_withdrawn_is_not_sent(holding):
    async with sending(holding.url, processes=2, slots=3) as sender:
        due = np.append(monotonic() - 0.001 * np.arange(8, 0, -1), monotonic() + 500)
        sender.grant_times(due)
        await sender.until(lambda r: len(holding.held) == r.open == 3 and r.waiting == 5)
        assert list(await sender.withdraw()) == list(due[3:])
        holding.let_all_pass()
        report = await sender.sampled(3)
        assert (report.open, report.waiting, len(holding.log)) == (0, 0, 3)
        sender.grant_times(due[3:8])
        await sender.sampled(8)
    assert (len(holding.log), holding.most_open, sender.causes) == (8, 3, {"ok": 8})


async def test_one_that_waits_past_its_timeout_is_dropped_and_never_sent(holding):
    async with sending(holding.url, slots=1, timeout=0.3) as sender:
        sender.grant_times(np.full(3, monotonic() - 1))
        await sender.sampled(3)
        await asyncio.to_thread(holding.wait_for, 1)
    assert sender.causes == {"timeout": 1, "dropped": 2} and len(holding.log) == 1
    assert [each.message for each in sender.examples] == ["no reply came within 300 ms"]


async def test_slots_that_are_lowered_are_not_exceeded_by_any_process(holding):
    recipe = {"url": holding.url + "/{{$seq}}"}  # The first process has the odd numbers.
    async with sending("", recipe=recipe, processes=2, **CLOSED) as sender:
        sender.grant_slots(6, inf)
        await sender.until(lambda report: len(holding.held) == report.open == 6)
        sender.grant_slots(2, inf)
        await sender.settled()
        odd = [request for request in holding.held if int(request.path[1:]) % 2]
        for request in odd:
            request.gate.set()
        await sender.sampled(3)
        await sender.settled()
        assert sender.report().open == 3 and len(holding.log) == 6
        holding.let_all_pass()
        await sender.until(lambda _: len({int(path[1:]) % 2 for path in holding.paths[20:]}) == 2)
        assert not len(await sender.withdraw())
        await sender.until(lambda report: not report.open)
    assert max(request.open for request in holding.log[6:]) <= 2
    assert sender.causes == {"ok": len(holding.log)} and not sender.samples["waited"].any()


async def test_a_slot_thinks_after_each_reply_and_a_grant_runs_out(server):
    async with sending(server.url, think_time=0.05, **CLOSED) as sender:
        sender.grant_slots(1, inf)
        await sender.sampled(4)
        sender.grant_slots(5, until := monotonic())
        await sender.until(lambda _: monotonic() > until + 0.1)
        await sender.settled()
        await sender.until(lambda report: not report.open)
    assert np.diff(server.times).min() >= 0.05
    assert len(server.log) == len(sender.samples) and (sender.samples["due"] > until).sum() <= 1
    assert server.accepted == 1


async def test_an_abort_stops_what_is_in_flight(holding):
    async with sending(holding.url, **CLOSED) as sender:
        sender.grant_slots(4, inf)
        await sender.until(lambda report: len(holding.held) == 4 and report.active > 3.99)
        sender.abort()
        await sender.settled()
        report = await sender.until(lambda _: True)
    assert (sender.causes, report.open, len(holding.log)) == ({"stopped": 4}, 0, 4)


async def test_a_crash_is_put_into_words_and_every_request_is_accounted_for(holding):
    async with sending(job_file([holding.url + "/0", holding.url + "/1"]), processes=2) as sender:
        due = monotonic() + np.array([0, 0, 0, 0, 500, 501])
        sender.grant_times(due)
        await sender.until(lambda report: len(holding.held) == report.open == 4)
        sender.children[1].process.kill()
        report = await sender.until(lambda report: report.problem and not report.open)
        assert report.problem.startswith("a sender process ") and not report.waiting
        sender.grant_times(due[-1:] + 1)
        assert list(await sender.withdraw()) == [*due[-2:], due[-1] + 1]
        await sender.settled()
    assert sender.causes == {"stopped": 4}
    assert sorted(f"/{index}" for index in sender.samples["request"]) == sorted(holding.paths)


async def test_a_fault_in_a_process_is_told_without_secrets(server):
    async with sending(server.url, {"headers": {"X-Api-Key": KEY}}) as sender:
        sender.children[0].channel.send(processes.Times([KEY]))
        report = await sender.until(lambda report: report.problem)
    assert report.problem.startswith("a sender process failed (TypeError: ")
    assert KEY not in report.problem


@pytest.mark.parametrize(
    ("program", "words"), [("absent", "cannot start: "), (sys.executable, "No module named")]
)
async def test_a_process_that_cannot_start_says_why(server, monkeypatch, program, words):
    sender = sender_of(server.url)
    Path("scheduler.py").touch()
    monkeypatch.setattr(sys, "executable", program)
    monkeypatch.syspath_prepend(".")
    with pytest.raises(InputError, match=f"a sender process .*({words}|__path__)"):
        await sender.start()
    await sender.close()
    await sender.close()


@with_signals
async def test_a_frozen_process_makes_up_for_no_more_than_may_be_open(server, monkeypatch):
    async with sending(server.url, max_open=5) as sender:
        process = psutil.Process(sender.children[0].process.pid)
        first = monotonic() + 0.5
        sender.grant_times(first + 0.001 * np.arange(40))
        await sender.settled()
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        in_time = np.ceil(max(monotonic() - first, 0) * 1000)  # none, unless the machine is slow
        await sender.until(lambda r: monotonic() > first + 0.3 and (r.waiting == 40 or in_time))
        process.resume()
        await sender.sampled(40)
        assert len(server.log) <= 5 + in_time and sender.causes["dropped"] == 40 - len(server.log)

        monkeypatch.setattr(processes, "_TO_ANSWER", 0)
        process.suspend()
        await sender.withdraw()
        assert "did not answer" in sender.report().problem


_PARENT = """
import asyncio, signal, sys
from tests.support.load_sender import sending
async def main():
    signal.signal(signal.SIGINT, lambda *_: None)
    async with sending(sys.argv[1], {"headers": {"X-Api-Key": input()}}, rate=None, slots=1) as s:
        s.grant_slots(1, float("inf"))
        print(s.children[0].process.pid, flush=True)
        await asyncio.Event().wait()
asyncio.run(main())
"""


@with_signals
def test_a_process_outlives_ctrl_c_but_not_its_parent_and_shows_no_secret(serve):
    server, pipe = serve(lambda _: Reply(delay=0.005)), subprocess.PIPE
    command, env = (
        [sys.executable, "-c", _PARENT, server.url],
        os.environ | {"PYTHONPATH": str(ROOT)},
    )
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, process_group=0) as parent:
        try:
            os.write(parent.stdin.fileno(), f"{KEY}\n".encode())
            child = psutil.Process(int(parent.stdout.readline()))
            os.killpg(parent.pid, signal.SIGINT)
            server.wait_for(len(server.log) + 10)
            assert KEY not in str([child.cmdline(), child.environ()])
            if sys.platform == "linux":
                assert not [each for each in child.memory_maps() if "PySide" in each.path]
        finally:
            parent.kill()

    def is_gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(is_gone)
    assert server.log[-1].headers["x-api-key"] == KEY


async def test_each_way_of_sending_makes_the_same_request_and_tells_its_faults(serve, closed_port):
    server = serve(lambda r: Reply(403, f"no {r.headers['x-api-key']}".encode(), {"a": "b"}))
    Path("a.txt").write_text("content")
    login = f"http://me:pw@127.0.0.1:{server.port}"
    jobs = [
        {"url": f"{login}/a b?é", "method": "PUT", "headers": {"X-A": "b"}},
        {"url": f"{server.url}/json", "json": {"a": 1}, "omit_headers": ["accept-encoding"]},
        {"url": f"{server.url}/form", "multipart": [{"name": "f", "file": "a.txt"}]},
        {"url": f"{server.url}/gone", "body_file": "b.txt"},
        {"url": f"http://127.0.0.1:{closed_port}/", "lane": "nowhere"},
    ]
    seen = []
    for transport in (None, "pyreqwest"):
        Path("b.txt").touch()
        lanes = {"*": {"headers": {"X-Api-Key": KEY}}, "nowhere": {}}
        async with sending(job_file(jobs), {"transport": transport, "lanes": lanes}) as sender:
            Path("b.txt").unlink()
            causes = list((await sender.send(5))["cause"])
        assert causes == [Cause.STATUS] * 3 + [Cause.UNSENT, Cause.CONNECT]
        said = {each.cause: (each.message, each.reply) for each in sender.examples}
        assert said[Cause.STATUS] == ("403 Forbidden: no ***", "no ***")
        assert said[Cause.UNSENT][0].endswith("b.txt: no such file")
        assert said[Cause.CONNECT][0].startswith("cannot connect to 127.0.0.1:")
        by_path = {request.path: request for request in server.log[-3:]}
        assert [part.get_content() for part in parts_of(by_path.pop("/form"))] == ["content"]
        seen.append({path: (r.method, r.headers, r.body) for path, r in by_path.items()})
    assert seen[0] == seen[1]
    assert seen[0]["/a%20b?%C3%A9"][1]["authorization"] == "Basic bWU6cHc="


async def test_weights_set_the_shares_and_a_bad_secret_is_not_sent(server, monkeypatch):
    monkeypatch.setenv("TWO_LINES", "a\r\nX-Smuggled: b")
    jobs = [{"url": f"{server.url}/{n}", "meta": {"weight": n}} for n in (1, 8)]
    jobs.append({"url": f"{server.url}/bad", "lane": "bad"})
    settings = {"lanes": {"bad": {"headers": {"X-Api-Key": "${TWO_LINES}"}}}}
    async with sending(job_file(jobs), settings, slots=4) as sender:
        await sender.send(400)
    counts = Counter(server.paths)
    assert counts.keys() == {"/1", "/8"} and 290 < counts["/8"] < 350
    assert sender.causes == {"ok": len(server.log), "unsent": 400 - len(server.log)}
