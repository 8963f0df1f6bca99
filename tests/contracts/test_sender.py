"""What `senders/sender.py` asks of every sender, tried on each of them with no engine."""

import asyncio
import contextlib
import re
import socket
import sys
import threading
from functools import partial

import msgspec
import pytest

from scheduler.config.lanes import lane_config
from scheduler.core.attempt import Verdict
from scheduler.model.masking import Masker
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec
from scheduler.model.work import Work
from scheduler.senders.credentials import NO_CREDENTIALS
from scheduler.senders.dask.cluster import DaskSender
from scheduler.senders.dispatch import Senders
from scheduler.senders.sender import Prepared
from scheduler.system.clock import monotonic
from tests.contracts import sender_work
from tests.senders.dask.serving import Dask
from tests.support.programs import ROOT

PATIENCE = 8
KINDS = (
    "http pyreqwest",
    "http httpx",
    "command",
    "callable function",
    "callable coroutine",
    "handler function",
    "handler coroutine",
    "command on dask",
    "handler function on dask",
    "handler coroutine on dask",
)
IN_ORDER = re.compile(r"(require_exit )?sent (first_byte )?(chunk )*(done )*")
HEAD = b"HTTP/1.1 %s X\r\nconnection: close\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n"
STREAM = b'data: {"choices": [{"delta": {"content": "the answer"}, "finish_reason": "stop"}]}\n\n'
STAYS_CONNECTED = pytest.mark.xfail(
    reason="pyreqwest 0.15 goes on waiting for the head of a reply after it is cancelled",
    raises=TimeoutError,
    strict=True,
)


def only(is_wanted):
    return pytest.mark.parametrize("rig", list(filter(is_wanted, KINDS)), indirect=True)


class Reports:
    """A `Progress` that keeps what it is told."""

    worker, usage, phases = "", None, ()

    def __init__(self, log):
        self.sent, self.is_stopping = None, False
        self.events, self.text = "", ""
        self.log_when_sent = None
        self._log, self._deadline = log, monotonic() + PATIENCE

    def report_sent(self, margin):
        if self.is_stopping:
            raise asyncio.CancelledError
        assert margin.seconds(1) > 0
        self.sent, self.log_when_sent = monotonic(), self._log()
        self.events += "sent "

    def report_first_byte(self):
        self.events += "first_byte "

    def report_pieces(self, count):
        assert "first_byte" in self.events

    def report_chunk(self, text):
        self.events += "chunk "
        self.text += text

    def report_done(self):
        self.events += "done "

    def require_exit(self):
        self.events += "require_exit "

    def seconds_left(self):
        return self._deadline - monotonic()

    def set_timeout(self, seconds):
        self._deadline = monotonic() + seconds


class Rig:
    """One sender, and work for it that can `succeed`, `fail` or `wait`."""

    def __init__(self, kind, folder, url):
        self.kind, self.words, self.folder, self.url = kind, kind.split(), folder, url
        self.program = sys.executable
        self.handler = f"{sender_work.__file__}:{self.words[1]}" if "handler" in kind else None
        self.masker = Masker()
        self.masker.learn(sender_work.SECRET)
        self.senders = Senders(
            self.masker, submit_job=None, on_interrupt=None, on_host_answered=lambda *_: None
        )
        self.tasks = []

    @property
    def sender(self):
        return self.senders.sender_for(self._work("succeed"))

    def log(self):
        path = self.folder / "log"
        return path.read_text().split() if path.exists() else []

    def release(self):
        (self.folder / "go").touch()

    def start(self, behaviour, slot=0):
        transport = self.words[1] if "http" in self.words else None
        config = lane_config(settings_from({"transport": transport, "handler": self.handler}), "*")
        prepared = Prepared(
            self._work(behaviour),
            config,
            NO_CREDENTIALS,
            hop=None,
            timeout=PATIENCE,
            lane="default",
            slot=slot,
            tries=1,
            counts_tokens=False,
            run_id="contract",
            serial=len(self.tasks),
        )
        reports = Reports(self.log)
        self.tasks.append(asyncio.create_task(self.sender.send(prepared, reports)))
        return self.tasks[-1], reports

    async def send(self, behaviour):
        task, reports = self.start(behaviour)
        return await asyncio.wait_for(task, PATIENCE), reports

    def stop(self, task, reports):
        """As the engine does it."""
        reports.is_stopping = True
        if task.cancel() and self.sender.may_miss_cancel:
            asyncio.get_running_loop().call_later(0.1, self.stop, task, reports)

    async def close(self):
        await self.sender.close()
        await self.senders.close()

    def _work(self, behaviour):
        row = {"behaviour": behaviour, "folder": str(self.folder)}
        match self.words[0]:
            case "callable":
                return Work("1", call=partial(getattr(sender_work, self.words[1]), row))
            case "http":
                spec = JobSpec(url=f"{self.url}/{behaviour}", method="POST")
            case "command":
                spec = JobSpec(command=[self.program, "-S", sender_work.__file__, *row.values()])
            case "handler":
                spec = JobSpec(input=msgspec.Raw(msgspec.json.encode(row)))
        return Work("1", spec)


async def serve_work(folder, reader, writer):
    """The same work, behind HTTP. It ends if its client hangs up."""
    with contextlib.closing(writer):
        behaviour = (await reader.readuntil(b"\r\n\r\n")).split()[1][1:].decode()
        with sender_work.noting(folder):
            while sender_work.is_held({"behaviour": behaviour, "folder": folder}):
                if reader.at_eof() or reader.exception():
                    return
                await asyncio.sleep(0.005)
        status, kind, body = b"200", b"text/event-stream", STREAM + b"data: [DONE]\n\n"
        if behaviour == "fail":
            status, kind = b"400", b"text/plain"
            body = f"no luck with {sender_work.SECRET}".encode()
        writer.write(HEAD % (status, kind, len(body)) + body)


async def until(condition, patience=PATIENCE):
    async with asyncio.timeout(patience):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture(scope="module")
def dask():
    served = Dask()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        served.start(threads=2)
    yield served
    served.kill()


@pytest.fixture(params=KINDS)
async def rig(request, tmp_path):
    async with await asyncio.start_server(partial(serve_work, tmp_path), "127.0.0.1", 0) as server:
        made = Rig(
            request.param, tmp_path, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        )
        if "dask" in made.words:
            made.senders.remote = DaskSender(
                request.getfixturevalue("dask").address,
                made.masker,
                submit_job=None,
                is_suspended=lambda: False,
                warn=pytest.fail,
            )
            await made.senders.remote.connect()
        yield made
        made.release()
        await made.close()


async def test_work_is_done_once_after_it_is_reported_sent(rig):
    outcome, reports = await rig.send("succeed")
    assert outcome.verdict is Verdict.SUCCEEDED
    assert "the answer" in (outcome.value or outcome.body.decode())
    assert IN_ORDER.fullmatch(reports.events)
    assert (reports.log_when_sent, rig.log()) == ([], ["began", "ended"])


@only(lambda kind: "http" in kind or kind == "command")
async def test_an_answer_can_be_watched_arriving(rig):
    _, reports = await rig.send("succeed")
    assert reports.text == "the answer"
    assert ("first_byte" in reports.events) == ("http" in rig.kind)


async def test_a_failure_is_an_outcome_with_its_secrets_masked(rig):
    outcome, reports = await rig.send("fail")
    assert outcome.verdict in (Verdict.FAILED, Verdict.RETRY_IF_SAFE) and outcome.kind
    assert "no luck with" in outcome.message
    assert sender_work.SECRET not in f"{outcome.message}{outcome.body}{outcome.stderr}"
    assert IN_ORDER.fullmatch(reports.events) and rig.log() == ["began", "ended"]


@only(lambda kind: "callable" not in kind)
async def test_work_that_cannot_begin_is_an_outcome_that_is_not_in_doubt(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        rig.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        rig.program = str(rig.folder / "absent")
        rig.handler = rig.handler and f"{rig.program}.py:run"
        outcome, _ = await rig.send("succeed")
    assert outcome.verdict in (Verdict.RETRY, Verdict.FAILED, Verdict.BLOCKED)
    assert re.search("absent|cannot connect", outcome.message) and rig.log() == []


async def test_attempts_run_side_by_side(rig):
    tasks = [rig.start("wait", slot)[0] for slot in range(2)]
    await until(lambda: rig.log() == ["began", "began"])
    rig.release()
    assert [(await task).verdict for task in tasks] == [Verdict.SUCCEEDED] * 2


async def test_a_stop_whose_cancellation_is_lost_still_keeps_the_work_from_leaving(rig):
    task, reports = rig.start("succeed")
    reports.is_stopping = True
    await until(task.done)
    assert task.cancelled() or task.result().verdict is Verdict.WITHDRAWN
    await rig.send("succeed")  # The sender is still of use, and by now the other would have shown.
    assert rig.log() == ["began", "ended"]


@only(lambda kind: "handler" in kind or "dask" in kind)  # The others have nothing to wait for.
async def test_a_cancel_before_it_is_sent_leaves_no_trace(rig):
    task, reports = rig.start("succeed")
    await asyncio.sleep(0)
    rig.stop(task, reports)
    await until(task.done)
    assert task.cancelled() or task.result().verdict is Verdict.WITHDRAWN
    await rig.send("succeed")
    assert (reports.sent, rig.log()) == (None, ["began", "ended"])


@only(lambda kind: "function" not in kind and "http" not in kind)
async def test_a_cancel_ends_the_work(rig):
    task, reports = rig.start("wait")
    await until(rig.log)
    rig.stop(task, reports)
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled() or task.result().verdict is not Verdict.SUCCEEDED
    assert rig.log() == ["began", "ended"]
    assert (await rig.send("succeed"))[0].verdict is Verdict.SUCCEEDED


@only(lambda kind: "http" in kind)
async def test_a_cancelled_request_returns_without_its_reply(rig):
    task, reports = rig.start("wait")
    await until(rig.log)
    rig.stop(task, reports)
    await until(task.cancelled)
    assert (await rig.send("succeed"))[0].verdict is Verdict.SUCCEEDED


@pytest.mark.parametrize(
    ("rig", "patience"),
    [("http httpx", PATIENCE), pytest.param("http pyreqwest", 0.3, marks=STAYS_CONNECTED)],
    indirect=["rig"],
)
async def test_a_cancelled_request_hangs_up(rig, patience):
    task, reports = rig.start("wait")
    await until(rig.log)
    rig.stop(task, reports)
    await until(lambda: "ended" in rig.log(), patience)


@only(lambda kind: "function" in kind)
async def test_work_that_cannot_be_stopped_keeps_its_sender_until_it_ends(rig):
    task, reports = rig.start("wait")
    await until(rig.log)
    rig.stop(task, reports)
    await asyncio.wait([task], timeout=0.3 if "dask" in rig.kind else 0.05)
    assert not task.done()
    rig.release()
    await until(task.done)
    assert rig.log() == ["began", "ended"]


async def test_closing_twice_leaves_no_thread(rig):
    def ours():
        return {thread for thread in threading.enumerate() if thread.name.startswith("sluiceway")}

    others = {thread for thread in ours() if thread.name != "sluiceway-dask"}
    await rig.send("succeed")
    await rig.close()
    await rig.close()
    await until(lambda: ours() <= others)
