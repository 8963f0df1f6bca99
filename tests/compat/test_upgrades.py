"""Bringing a run file of an earlier format up to date."""

import contextlib
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler.model.exporting import Export
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from scheduler.store.file import RunFile, remove_run
from scheduler.store.schema import FORMAT
from tests.compat.scenes import HOST
from tests.support.programs import ROOT, lines_of
from tests.support.stored_tests import MadeUp, records_in, requests_in


def contents(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        lines = {line for line in db.iterdump() if "needs_log" not in line}
        return db.execute("PRAGMA user_version").fetchone()[0], lines


def columns(path):
    select = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
    with contextlib.closing(sqlite3.connect(path)) as db:
        return sorted(db.execute(select), key=lambda row: row[0])


@pytest.mark.parametrize("version", range(1, FORMAT))
def test_an_upgrade_gives_the_present_tables_and_keeps_the_original(version):
    run = Path(shutil.copy(ROOT / f"tests/fixtures/format-{version}.sluice", "r.sluice"))
    before = contents(run)
    RunFile.read(run).close()
    assert contents(run) == before and not list(Path().glob("*.format-*"))
    RunFile.own(run).close()
    RunFile.create(Path("new.sluice")).close()
    assert contents(run)[0] == FORMAT and columns(run) == columns("new.sluice")
    assert contents(f"r.sluice.format-{version}") == before
    remove_run(run)
    assert not list(Path().glob("r.sluice*"))


def test_the_original_of_a_crashed_run_is_whole_without_its_log(release, today):
    before = today("export", "crashed.sluice")
    RunFile.own(Path("crashed.sluice")).close()
    assert today("export", "crashed.sluice.format-1") == before


def test_a_run_of_format_2_takes_a_corrected_file(today, proxy):
    shutil.copy(ROOT / "tests/fixtures/format-2.sluice", "r.sluice")
    Path("stock.csv").write_text("sku,price\nc,3\nb,2\na,1\n")
    today("resume", "r.sluice", "--update", "stock.csv", proxy=proxy)
    assert [(each.method, each.path) for each in proxy.log] == [("PATCH", f"{HOST}/b/2")]
    rows = [(row["id"], row["meta"], row["state"]) for row in lines_of(today("export", "r.sluice"))]
    assert rows[1] == ("1:2", {"sku": "b", "price": "2"}, "succeeded") and len(rows) == 3


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_load_tests_of_format_3_open_whole_beside_its_batch(is_upgraded):
    run = Path(shutil.copy(ROOT / "tests/fixtures/format-3.sluice", "r.sluice"))
    if is_upgraded:
        RunFile.own(run).close()
    plain, sweep = records_in(run)
    assert (plain.result.sent, plain.result.failed, len(sweep.result.steps)) == (40, 8, 2)
    assert plain.began < sweep.began and max(plain.detail.timeline.failures) > 0
    rows = requests_in(run, 1, 2)
    assert Counter((r["test"], r["stage"], r["load"], r["status"], r["cause"]) for r in rows) == {
        (1, 1, None, 200, "ok"): 32,
        (1, 1, None, 503, "status"): 8,
        (2, 1, 1, 200, "ok"): 20,
        (2, 2, 2, 200, "ok"): 40,
    }
    slowest = max(row["latency"] for row in rows[:40] if row["success"])
    assert slowest == pytest.approx(plain.result.latency.max, abs=2e-6)
    [note] = export_run(run, Export(Path("jobs.jsonl"))).notes
    assert "--load-test" in note
    assert [row["state"] for row in lines_of(Path("jobs.jsonl").read_text())] == ["succeeded"] * 3
    export_run(run, Export(Path("r.html")))
    jobs, first, second = Path("r.html").read_text("utf-8").split("<article class=test")
    assert "3 succeeded" in jobs and "<svg" in first and "<svg" in second


async def test_an_earlier_test_is_renamed_and_joined_by_a_new_one():
    path = Path(shutil.copy(ROOT / "tests/fixtures/format-3.sluice", "r.sluice"))
    before = requests_in(path, 1, 2)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        # What crashes left: before the first test, and after the last.
        db.execute("INSERT INTO samples VALUES (0, 1, zeroblob(96)), (NULL, 3, zeroblob(64))")
    run = await Session.open(path)
    run.recorder.writer.set_load_record(replace(run.experiments[0], name="Before"))
    MadeUp(3, text="After").store(run.recorder.writer)
    await run.close()
    assert [each.name for each in records_in(path)] == ["Before", "", "After"]
    assert requests_in(path, 1, 2) == before and len(requests_in(path, 3)) == 300


def test_a_load_run_of_the_first_release_gives_its_requests(release, today):
    rows = lines_of(today("export", "load.sluice"))
    assert len(rows) == records_in("load.sluice")[0].result.sent and rows[0]["success"]
