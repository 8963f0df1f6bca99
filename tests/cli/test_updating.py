"""`resume --update` sends the rows that were corrected, and no others."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest

from tests.support.programs import lines_of, sluiceway
from tests.support.server import Reply


def write(name, rows):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def corrected(rows):
    return [row | {"email": row["email"].replace(" at ", "@")} for row in rows]


def sent(server):
    """Since the last look."""
    emails, server.log = sorted(json.loads(each.body)["email"] for each in server.log), []
    return emails


def begin(serve, count, *options):
    """One row in a hundred is bad."""
    server = serve(lambda request: Reply(200 if b"@" in request.body else 422))
    rows = [{"n": n, "email": f"u{n}{'@' if n % 100 else ' at '}x.example"} for n in range(count)]
    write("people.csv", rows)
    Path("r.toml").write_text(
        f'format = 1\n[request]\nmethod = "PATCH"\nurl = "{server.url}/people"\n'
        """body = '{"email": "{{email}}"}'\n"""
    )
    sluiceway("run", "people.csv", "--recipe", "r.toml", "--run-file", "r", *options, status=1)
    assert len(sent(server)) == count
    return server, rows


@pytest.mark.parametrize("ids", [("--id-column", "n"), ()], ids=["by id", "with no id"])
def test_of_5000_rows_with_50_bad_ones_exactly_50_are_sent_again(serve, ids):
    server, rows = begin(serve, 5000, "--slots", 50, *ids)
    fifty = sorted(f"u{n}@x.example" for n in range(0, 5000, 100))
    write("fixed.csv", corrected(rows))
    write("shuffled.csv", random.Random(1).sample(corrected(rows), len(rows)))
    sluiceway("export", "r", "--out", "failed.csv", "--out-format", "failures")
    with open("failed.csv", newline="", encoding="utf-8-sig") as file:
        write("mended.csv", corrected(list(csv.DictReader(file))[::-1]))
    for name in ("shuffled", "mended") if ids else ("fixed", "shuffled", "mended"):
        unchanged = "0" if name == "mended" else "4,950"
        shutil.copy("r", name)
        done = sluiceway("resume", name, "--update", f"{name}.csv", "--out", f"{name}.jsonl")
        assert sent(server) == fifty
        summary = done.said.index(f"0 new, 50 changed and {unchanged} unchanged")
        assert summary < done.said.index("50 jobs to do")
        results = lines_of(Path(f"{name}.jsonl").read_text())
        assert [line["state"] for line in results] == ["succeeded"] * 5000


def test_an_update_takes_reading_options_and_another_recipe(serve):
    server, rows = begin(serve, 3, "--id-column", "n")
    Path("fixed.csv").write_text("n,email\n0,é@x\n7,new@x\n8,a,b\n", "cp850")
    update = ("resume", "r", "--update", "fixed.csv", "--encoding", "cp850")
    assert "--skip-bad-rows goes on" in sluiceway(*update, status=2).said and not server.log
    sluiceway(*update, "--skip-bad-rows", "-H", "X-Row: {{n}}")
    assert sent(server) == ["new@x", "é@x"]
    Path("r.toml").write_text(Path("r.toml").read_text().replace("PATCH", "PUT"))
    write("more.csv", [rows[1], {"n": 9, "email": "more@x"}])
    sluiceway("resume", "r", "--update", "more.csv", "--recipe", "r.toml", "--id-column", "n")
    assert [each.method for each in server.log] == ["PUT"] * 2


def test_results_are_not_written_over_the_corrected_file(serve):
    server, _ = begin(serve, 3, "--out", "results.csv")
    before = Path("results.csv").read_bytes()
    said = sluiceway("resume", "r", "--update", "results.csv", status=2).said
    assert "would overwrite an input" in said and "--out" in said
    assert "--sheet goes with --update" in sluiceway("resume", "r", "--sheet", "A", status=2).said
    assert Path("results.csv").read_bytes() == before and not server.log
