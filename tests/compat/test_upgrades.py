"""Bringing a run file of an earlier format up to date."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from scheduler.store.file import RunFile, remove_run
from scheduler.store.schema import FORMAT
from tests.compat.scenes import HOST
from tests.support.programs import ROOT, lines_of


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
