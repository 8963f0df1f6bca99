"""A row for each request of a load test."""

import csv
import json
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.load_samples import Cause
from scheduler.model.settings import settings_from
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from tests.support.programs import lines_of, sluiceway
from tests.support.server import Reply
from tests.support.stored_tests import BEGAN, MadeUp, records_in, requests_in, run_with


def test_the_rows_agree_with_the_result_and_with_the_server(serve):
    server = serve(lambda asked: Reply(503 if asked.path == "/bad" else 200, delay=0.005))
    Path("rows.csv").write_text("name\ngood\nfine\nnice\nbad\n")
    load = ["--rate", 200, "--duration", "1s", "--max-errors", "100%", "--run-file", "r", "--json"]
    said = sluiceway("load", "rows.csv", "--url", server.url + "/{{name}}", *load, status=1)
    result, rows = json.loads(said.out), lines_of(sluiceway("export", "r").out)
    assert Counter(row["endpoint"] for row in rows) == Counter(f"GET {r.path}" for r in server.log)
    assert Counter(str(row["status"]) for row in rows) == result["statuses"]
    assert {(row["line"], row["cause"]) for row in rows if not row["success"]} == {(5, "status")}
    for figure in ("latency", "service"):
        times, stated = [row[figure] for row in rows if row["success"]], result[figure]
        assert len(times) == result["succeeded"]
        assert [np.mean(times), max(times)] == pytest.approx(
            [stated["mean"], stated["max"]], abs=3e-6
        )
        for share in (50, 95, 99):
            low, high = (np.percentile(times, share, method=way) for way in ("lower", "higher"))
            assert low * 0.98 <= stated[f"p{share}"] <= high * 1.02


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
async def test_a_table_has_the_same_cells_as_the_lines_and_no_formula(name, separator):
    text = '=cmd|"/c calc",\tnull;\nDvořák'
    run = await run_with(MadeUp(loads=(100, 2500), text=text))
    lines = requests_in(run)
    assert export_run(run, Export(Path(name))).notes == []
    with open(name, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=separator))

    def cell(value):
        if isinstance(value, str):
            return value.replace("=cmd", "'=cmd")
        return "" if value is None else json.dumps(value)

    assert rows == [{name: cell(value) for name, value in line.items()} for line in lines]
    line = lines[101]
    assert datetime.fromisoformat(line.pop("time")).timestamp() == pytest.approx(
        BEGAN + 1.0004, abs=1e-5
    )
    assert line.pop("latency") - line.pop("service") == pytest.approx(0.001, abs=2e-6)
    assert line == {
        "test": 1,
        "seconds": 1.0004,
        "stage": 2,
        "load": 2500,
        "endpoint": text,
        "line": 3,
        "status": 200,
        "cause": "ok",
        "success": True,
        **dict.fromkeys(["first_token", "between_tokens", "input_tokens", "output_tokens"]),
    }


async def test_a_model_has_its_figures_and_what_was_dropped_has_no_row():
    run, made = await Session.create(settings_from({}), Path("r")), MadeUp()
    samples = made.step(0)[:3]
    samples["cause"], samples["status"] = (Cause.OK, Cause.DROPPED, Cause.TIMEOUT), (200, 0, 0)
    samples[["first_token", "between_tokens", "input_tokens", "output_tokens"]][0] = (
        0.25,
        0.02,
        9,
        0,
    )
    made.begin(run.recorder.writer)
    run.recorder.writer.add_load_samples(1, samples)
    run.recorder.writer.set_load_record(made.record())
    await run.close()
    answered, late = requests_in(Path("r"))
    assert list(answered.values())[-4:] == [0.25, 0.02, 9, 0]
    assert (late["status"], late["cause"], late["output_tokens"]) == (None, "timeout", None)


async def test_tests_and_failures_are_chosen(capfdbinary):
    run = await run_with(MadeUp(1), MadeUp(2, loads=(10, 20)), MadeUp(3, loads=(30, 40)))
    assert [row["test"] for row in requests_in(run, 3, 2)] == [3] * 70 + [2] * 30
    export_run(run, Export(Path("failed.jsonl"), "failures"))
    assert [row["status"] for row in lines_of(Path("failed.jsonl").read_text())] == [503] * 40
    export_run(run, Export(Path("-"), "csv", load_tests=[2]))
    header, *rows = capfdbinary.readouterr().out.splitlines()
    assert header.startswith(b"test,time,") and len(rows) == 30


async def test_what_cannot_be_exported_is_refused_with_the_reason():
    run = await run_with(MadeUp())
    Path("rows.csv").write_text("mine")
    for export, reason in (
        (Export(Path("o.xlsx")), "export them as .csv"),
        (Export(Path("o.jsonl"), "openai-batch"), "keeps no replies"),
        (Export(Path("o.csv"), picks=["id"]), "no field can be picked"),
        (Export(Path("o.html"), load_tests=[2]), "no load test 2: it has 1 load test"),
        (Export(Path("-"), "html"), "needs --out"),
        (Export(Path("rows.csv")), "would overwrite an input"),
    ):
        with pytest.raises(InputError, match=reason):
            export_run(run, export)
    assert not list(Path().glob("*o.*")) and Path("rows.csv").read_text() == "mine"
    assert len(records_in(run)) == 1
