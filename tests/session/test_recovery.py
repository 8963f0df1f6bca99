import asyncio
import os
import shutil
import sqlite3
import time
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from scheduler.api.commands import AddJobs
from scheduler.core.states import SUCCEEDED
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.session.batches import Batches
from scheduler.session.session import Session
from scheduler.session.standing import has_stopped
from tests.support.adding import add_files
from tests.support.programs import ROOT, job_file, lines_of, sluiceway, start
from tests.support.server import Reply

KILLS = int(os.environ.get("KILLS", 8))


def kill_after(server, count, *arguments, delay=0):
    process = start(*arguments)
    server.wait_for(count)
    time.sleep(delay)
    process.kill()
    process.communicate()


def results(name="out.jsonl"):
    return lines_of(Path(name).read_text())


def test_resume_makes_the_output_whole(serve):
    server = serve(lambda _: Reply(delay=0.02))
    jobs = job_file(f"{server.url}/{min(n, 90)}" for n in range(100))
    kill_after(server, 50, "run", jobs, "--slots", 4, "--out", "out.jsonl", "--run-file", "r")
    Path("out.jsonl").write_bytes(Path("out.jsonl").read_bytes()[:-40])
    sluiceway("resume", "r")
    assert len(results()) == len({result["id"] for result in results()}) == 100
    assert len(server.log) <= 104


@pytest.mark.timeout(120 + 3 * KILLS)
def test_kills_at_random_moments(serve):
    random, server = Random(KILLS), serve(lambda _: Reply(delay=0.01))
    total = 60 * KILLS + 100
    jobs = job_file(
        {"id": n, "url": f"{server.url}/{n}", "method": ("GET", "POST")[n % 2]}
        for n in range(total)
    )
    arguments, told = ["run", jobs, "--slots", 4, "--out", "out.jsonl", "--run-file", "r"], {}
    for _ in range(KILLS):
        kill_after(
            server, len(server.log) + random.randint(1, 20), *arguments, delay=random.random() / 50
        )
        arguments, sent = ["resume", "r"], Counter(server.paths)
        for result in lines_of(Path("out.jsonl").read_text().rpartition("\n")[0]):
            if result["state"] == "succeeded":
                told.setdefault(f"/{result['id']}", sent[f"/{result['id']}"])
    sluiceway("resume", "r", status=3)
    sent, states = Counter(server.paths), {int(r["id"]): r["state"] for r in results()}
    assert len(results()) == len(states) == total
    assert all(sent[path] == count for path, count in told.items()), "a finished job was resent"
    assert all(sent[f"/{n}"] <= 1 for n in range(1, total, 2)), "an unsafe job was repeated"
    assert all(sent[f"/{n}"] if state == "succeeded" else n % 2 for n, state in states.items())
    assert sent.total() - len(sent) + Counter(states.values())["unknown"] <= 4 * KILLS
    sluiceway("resume", "r", "--resend-unknown")
    assert {result["state"] for result in results()} == {"succeeded"}


def test_no_credit_holds_the_lane(serve):
    server = serve(lambda _: Reply(429, {"error": {"type": "insufficient_quota"}}))
    jobs = job_file([{"url": server.url, "json": {}}] * 1000)
    assert "billing" in sluiceway("run", jobs, "--slots", 4, "--run-file", "r", status=3).said
    assert len(server.log) <= 4
    server.answer = lambda _: Reply()
    assert [r["state"] for r in lines_of(sluiceway("resume", "r").out)] == ["succeeded"] * 1000


def test_repeated_401s_hold_the_lane(serve):
    server = serve(lambda _: Reply(401))
    links = [f"{server.url}/?api_key=abcdefgh"] * 100
    sluiceway("run", job_file(links), "--slots", 2, status=3)
    assert len(server.log) < 6


async def test_a_daily_quota_survives_a_restart(serve):
    server = serve()
    kill_after(server, 3, "run", job_file([server.url] * 9), "--rate", "3/day", "--run-file", "r")
    run = await Session.open(Path("r"))
    wait = run.engine.core.run_wait(time.monotonic())
    await run.close()
    assert wait.detail == "3/day" and wait.until > time.monotonic() + 86_000


def test_secrets_and_personal_data_reach_no_file(serve, monkeypatch):
    key, address = "plantedKEY4711value", "ada@example.com"
    monkeypatch.setenv("SLUICEWAY_DEBUG", "1")
    server = serve(
        lambda r: Reply(
            502, f"<p>{r.headers['authorization']} of {address}".encode(), {"x-echo": key}
        )
    )
    options = [
        "-H",
        f"Authorization: Bearer {key}",
        "--retries",
        0,
        "--run-file",
        "r",
        "--out",
        "o.jsonl",
    ]
    said = sluiceway("run", job_file([server.url] * 2), *options, "--trial", 1, status=3).said
    assert "SLUICEWAY_AUTHORIZATION" in sluiceway("resume", "r", status=2).said
    sluiceway("export", "r", "--out", "report.html")
    written = said.encode() + b"".join(
        path.read_bytes() for path in Path().rglob("*") if path.is_file()
    )
    assert b"502" in written and key.encode() not in written and address.encode() not in written
    assert Path("r").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("at", "junk", "message"),
    [
        (60, b"\0\0\0\x63", "newer version"),
        (4096, b"\xff" * 9000, "damaged"),
        (0, b"x", "not a run"),
    ],
    ids=["newer", "damaged", "other"],
)
def test_a_damaged_or_newer_file_is_refused_and_left_alone(at, junk, message):
    data = (ROOT / "tests/fixtures/format-1.sluice").read_bytes()
    Path("r").write_bytes(data := data[:at] + junk + data[at + len(junk) :])
    assert message in sluiceway("resume", "r", status=2).said
    assert Path("r").read_bytes() == data


async def test_format_1_opens_whole_and_has_one_owner():
    shutil.copy(ROOT / "tests/fixtures/format-1.sluice", "r")
    exported = lines_of(sluiceway("export", "r").out)
    assert [(r["id"], r["state"], r["status"]) for r in exported] == [
        ("done", "succeeded", 200),
        ("missing", "failed", 404),
    ]
    run = await Session.open(Path("r"))
    run.engine.suspend("it is only being looked at")
    assert "in use" in sluiceway("resume", "r", status=2).said
    assert (run.engine.core.waiting, run.engine.settings.rates, run.engine.core.trial.size) == (
        1,
        ["50/min"],
        2,
    )
    assert run.recorder.observed.history.length and run.recorder.events
    await run.close()


async def started_run(jobs, **settings):
    run = await Session.create(settings_from(settings), Path("r"))
    await add_files(run, [Input.of(job_file(jobs))], ReadOptions())
    return run


async def test_a_full_disk_pauses_the_run_until_there_is_room(serve, monkeypatch):
    full, connect = [], sqlite3.connect

    class Disk(sqlite3.Connection):
        def execute(self, statement, *parameters):
            if full and statement == "COMMIT":
                raise sqlite3.OperationalError("database or disk is full")
            return super().execute(statement, *parameters)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Disk))
    server = serve()
    run = await started_run([server.url] * 50, slots=2)
    full.append(True)
    await run.engine.until(lambda: bool(run.engine.core.suspensions))
    assert "disk is full" in run.engine.core.suspensions[0] and len(server.log) <= 2
    full.clear()
    await run.engine.until(lambda: has_stopped(run))
    await run.close()
    assert run.engine.core.jobs.counts[SUCCEEDED] == len(server.log) == 50


async def test_a_lost_network_holds_the_run_instead_of_burning_it(serve):
    servers = [serve(lambda _: Reply(delay=0.01)) for _ in range(8)]
    run = await started_run([s.url for _ in range(20) for s in servers], slots=8)
    core = run.engine.core
    await run.engine.until(lambda: core.jobs.counts[SUCCEEDED] > 20)
    for server in servers:
        server.close()
    await run.engine.until(
        lambda: core.outcomes.network.down_since is not None and not core.running
    )
    while not any("Offline" in event.text for event in run.recorder.events):
        await asyncio.sleep(0.02)
    for server in servers:
        serve(port=server.port)
    await run.engine.until(lambda: has_stopped(run))
    await run.close()
    assert core.jobs.counts[SUCCEEDED] == 160


async def test_a_cancelled_import_adds_nothing():
    run = await Session.create(settings_from({}), Path("r"))
    many = Input.of(job_file(["http://127.0.0.1:1/"] * 40_000))
    batches = Batches(run)
    adding = asyncio.create_task(batches.add(AddJobs([many])))
    await run.engine.until(lambda: batches.reading is not None)
    adding.cancel()
    await asyncio.wait([adding])
    await run.recorder.writer.flush()
    assert (run.total, run.file.db.execute("SELECT count(*) FROM jobs").fetchone()) == (0, (0,))
    await run.close()


async def test_work_ramps_back_after_a_sleep(serve, monkeypatch):
    server = serve(lambda _: Reply(delay=0.05))
    run = await started_run([server.url] * 2000, slots=16)
    await run.engine.until(lambda: run.engine.core.jobs.counts[SUCCEEDED] > 0)
    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + 3600)
    await run.engine.until(lambda: run.engine.core.limiter.active == 1)
    await run.close()
    assert any("asleep" in event.text for event in run.recorder.events)
