"""Only the store knows that a run file is a database."""

import ast
import re

import pytest

from tests.support.programs import ROOT

STORE = ROOT / "scheduler" / "store"
SQL = re.compile(
    r"\b(SELECT|PRAGMA|WHERE|ORDER BY|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|"
    r"(CREATE|ALTER|DROP) (TEMP )?(TABLE|INDEX|VIEW))\s"
)


def lines_with_sql(source):
    def is_sql(node):
        match node:
            case ast.Constant(value=str(text)):
                return SQL.search(text)
            case ast.alias(name="sqlite3") | ast.ImportFrom(module="sqlite3"):
                return True
        return False

    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if is_sql(node)})


def test_no_sql_is_outside_the_store():
    paths = [p for top in ("scheduler", "gui", "sluiceway") for p in (ROOT / top).rglob("*.py")]
    found = {path: lines for path in paths if (lines := lines_with_sql(path.read_bytes()))}
    assert STORE / "file.py" in found
    assert not {path: lines for path, lines in found.items() if STORE not in path.parents}


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("import os, sqlite3", [1]),
        ("from sqlite3 import connect", [1]),
        ("file.value(f'SELECT {column} FROM jobs')", [1]),
        ("pass\nwriter.run('DELETE FROM places')", [2]),
        ("method, label = 'DELETE', 'Select a job'", []),
    ],
)
def test_sql_is_told_from_other_text(source, lines):
    assert lines_with_sql(source) == lines
