"""The socket of a live run: who can open it, and what a bad client or owner can do to the other."""

import asyncio
import contextlib
import os
import socket
import stat
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from scheduler.api import commands, queries, sockets, wire
from scheduler.api.plan import Plan
from scheduler.api.remote import NotListening, RemoteControl
from scheduler.api.selections import Filter
from scheduler.api.snapshots import Counts
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input
from scheduler.session import attaching
from scheduler.session.attaching import attach
from scheduler.session.opening import open_run
from scheduler.store.lock import RunLock
from tests.support.programs import job_file

RUN = Path("r.sluice")
posix = pytest.mark.skipif(sys.platform == "win32", reason="there it is a named pipe")


@pytest.fixture
async def owner():
    control = await open_run(Plan(run_file=RUN))
    yield control
    await control.close()


@pytest.fixture
async def raw(owner):
    """A connection that has not yet said hello."""
    reader, writer = await sockets.connect(sockets.address_of(RUN))
    yield reader, writer
    writer.transport.abort()


def framed(message):
    data = wire.encode(message)
    return len(data).to_bytes(4, "big") + data


def call(number, message):
    return framed(wire.Call(number, msgspec.Raw(wire.encode(message))))


HELLO = framed(wire.Hello(wire.VERSION, "test"))


async def does_its_work(owner, server, jobs=20):
    await owner.apply(commands.AddJobs([Input.of(job_file([server.url] * jobs, "more.jsonl"))]))
    await owner.apply(commands.Resume())
    await asyncio.to_thread(server.wait_for, jobs)
    other = await attach(RUN)
    await other.query(queries.Snapshot())
    await other.close()


@posix
async def test_only_the_owner_can_open_it_and_there_is_no_port(owner):
    address = Path(sockets.address_of(RUN))
    for path, mode in ((address, 0o600), (address.parent, 0o700)):
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (mode, os.geteuid())
    ports = psutil.Process().net_connections("tcp")
    await owner.close()
    assert psutil.Process().net_connections("tcp") == ports
    assert not address.exists()


@posix
async def test_a_folder_that_others_can_enter_is_not_used(monkeypatch, caplog, serve):
    Path("open").mkdir()
    Path("open").chmod(0o755)
    monkeypatch.setattr("scheduler.session.publishing.address_of", lambda _: "open/s")
    owner = await open_run(Plan(run_file=RUN))
    await owner.apply(commands.AddJobs([Input.of(job_file([serve().url]))]))
    assert (await owner.query(queries.Stopped())).counts == Counts(succeeded=1)
    await owner.close()
    assert "cannot be steered from elsewhere" in caplog.text and not list(Path("open").iterdir())
    with socket.socket(socket.AF_UNIX) as planted, pytest.raises(PermissionError):
        planted.bind("open/s")
        planted.listen()
        await sockets.connect("open/s")


@posix
async def test_every_name_of_the_file_leads_to_the_run_and_a_copy_does_not(owner):
    Path("link").symlink_to(RUN)
    await (await attach(Path("link"))).close()
    process = await asyncio.create_subprocess_exec("cp", RUN, "copy.sluice")
    await process.wait()
    with pytest.raises(NotListening):
        await attach(Path("copy.sluice"))


@posix
async def test_a_run_whose_file_was_removed_is_found_again_in_its_copy(owner, serve):
    await does_its_work(owner, serve())
    before = await attach(RUN)
    RUN.unlink()
    await owner.session.engine.until(lambda: owner.session.engine.core.limiter.hold)
    after = await attach((await before.query(queries.Snapshot())).path)
    assert (await after.query(queries.Snapshot())).counts.total == 20
    await asyncio.gather(before.close(), after.close())


async def test_an_owner_that_does_not_listen_is_not_taken_for_a_finished_run(monkeypatch):
    RUN.touch()
    monkeypatch.setattr(attaching, "_PATIENCE", 0)
    with contextlib.ExitStack() as stack, pytest.raises(InputError, match="cannot be reached"):
        stack.callback(RunLock(RUN).release)
        await attach(RUN)


async def test_a_client_of_another_protocol_is_told_ours_and_can_do_nothing(owner, raw):
    reader, writer = raw
    writer.write(framed(wire.Hello(wire.VERSION + 1, "later")) + call(0, commands.Pause()))
    assert (await wire.receive(reader, wire.Hello, 1024)).protocol == wire.VERSION
    with pytest.raises(ConnectionError):
        await wire.receive(reader, wire.Reply, 1024)
    assert not (await owner.query(queries.Snapshot())).is_paused


async def test_an_owner_of_another_protocol_is_named():
    RUN.touch()
    stop = await sockets.listen(
        sockets.address_of(RUN), lambda _, writer: writer.write(framed(wire.Hello(99, "9.0")))
    )
    with pytest.raises(InputError, match=r"Sluiceway 9\.0, which speaks protocol 99"):
        await RemoteControl.connect(RUN)
    stop()


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        HELLO + b"\xff\xff\xff\xff",
        HELLO + b"\0\0\0\3abc",
        HELLO + framed({"type": "Call"}),
        HELLO + call(1, queries.Stopped()) * 2,
        HELLO + b"".join(call(n, queries.Stopped()) for n in range(100)),
    ],
    ids=["http", "too long", "noise", "incomplete", "number reused", "too many"],
)
async def test_a_client_that_breaks_the_protocol_is_dropped(owner, raw, serve, caplog, data):
    reader, writer = raw
    writer.write(data)
    with contextlib.suppress(ConnectionError):
        await asyncio.wait_for(reader.read(), 30)
    await does_its_work(owner, serve())
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_request_that_is_not_understood_is_only_refused(raw):
    reader, writer = raw
    writer.write(HELLO + call(1, {"type": "Explode"}) + call(2, queries.Drained()))
    await wire.receive(reader, wire.Hello, 1024)
    refused, answered = [await wire.receive(reader, wire.Reply, 2**20) for _ in range(2)]
    assert "cannot take that request" in refused.refusal.text and answered.value


async def test_a_client_that_stops_reading_holds_nothing_up_and_nothing_piles_up(owner, serve):
    jobs = [{"url": "http://127.0.0.1:1/", "lane": "idle"}] * 100_000
    await owner.apply(commands.AddJobs([Input.of(job_file(jobs))], pause=True))
    await owner.apply(commands.Pause("idle"))
    _, writer = await sockets.connect(sockets.address_of(RUN))
    writer.transport.pause_reading()
    asked = [call(n, queries.FindJobs(Filter())) for n in range(1, wire.MOST_OPEN_REQUESTS)]
    writer.write(HELLO + framed(wire.Watch(0)) + b"".join(asked))
    await does_its_work(owner, serve(), jobs=200)
    [client] = [each for each in owner.publisher._server._clients.values() if each.requests]
    assert 0 < client._writer.transport.get_write_buffer_size() < 2**20
    async with asyncio.timeout(30):
        await owner.close()
    writer.transport.abort()
