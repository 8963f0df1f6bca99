import asyncio
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.config.files import read_settings
from scheduler.model.errors import InputError
from scheduler.model.events import Event
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.session.session import Session
from tests.support.adding import add_files
from tests.support.programs import job_file


@pytest.fixture
async def run():
    made = await Session.create(settings_from({}), Path("r"))
    made.engine.suspend("it is only being looked at")
    yield made
    await made.close()


async def test_any_failure_of_the_writer_stops_starts_and_is_told(run):
    run.recorder.writer.put_event(10**30, Event(0.0, "system", "too large for SQLite"))
    with pytest.raises(InputError, match="OverflowError"):
        await run.recorder.writer.flush()
    assert any("cannot be written" in reason for reason in run.engine.core.suspensions)


async def test_a_callback_that_raises_is_logged_and_the_rest_are_called(run, caplog):
    run.recorder.writer.then(lambda: 1 / 0)
    async with asyncio.timeout(30):
        await run.recorder.writer.flush()
    assert "ZeroDivisionError" in caplog.text


async def test_commits_reach_the_drive_itself_on_macos(run):
    with run.file.owner.transaction() as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


async def test_readers_cannot_write(run):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        run.file.db.execute("DELETE FROM meta")


@pytest.mark.parametrize("part", ["r", "r-wal", "r-shm"])
async def test_an_open_run_is_not_read_as_jobs_a_body_or_settings(run, part):
    Path("body.http").write_text(f"POST http://127.0.0.1:1/\n\n< ./{part}\n")
    for name in (part, "body.http"):
        with pytest.raises(InputError, match="part of a run that is open"):
            await add_files(run, [Input.of(name)], ReadOptions())
    with pytest.raises(InputError, match="part of a run that is open"):
        read_settings(Path(part))


async def test_an_import_cancelled_at_any_step_adds_all_or_says_that_it_added_none(run):
    jobs, outcomes = [Input.of(job_file(["http://127.0.0.1:1/"] * 50))], set()
    flush, flushes = run.recorder.writer.flush, []

    async def flush_and_cancel():
        flushes.append(None)
        if len(flushes) == cancel_at:
            adding.cancel()
        await flush()

    run.recorder.writer.flush = flush_and_cancel
    for cancel_at in (1, 2):  # noqa: B007
        flushes.clear()
        adding = asyncio.create_task(add_files(run, jobs, ReadOptions()))
        await asyncio.wait([adding])
        await flush()
        [stored] = run.file.db.execute("SELECT count(*) FROM jobs").fetchone()
        outcomes.add((adding.cancelled(), stored, run.total))
    assert outcomes == {(True, 0, 0), (False, 50, 50)}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has locks that outlast a close")
async def test_other_code_in_this_process_cannot_drop_the_owners_locks(run):
    await add_files(run, [Input.of(job_file(["http://127.0.0.1:1/"]))], ReadOptions())
    for part in Path().glob("r*"):
        part.read_bytes()
    log = Path("r-wal").stat().st_ino
    reader = "import sqlite3; sqlite3.connect('r').execute('PRAGMA quick_check').fetchall()"
    subprocess.run([sys.executable, "-c", reader], check=True)
    assert Path("r-wal").stat().st_ino == log
    await run.recorder.writer.flush()
