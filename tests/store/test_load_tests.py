"""Load tests in the run file."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_samples import SAMPLE
from scheduler.model.settings import settings_from
from scheduler.session.load_exports import chosen_tests
from scheduler.session.load_tests import LoadTests
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from scheduler.session.stored_load_tests import set_up_of
from scheduler.store import writer as writing
from scheduler.store.load_tests import saved_samples
from scheduler.store.packing import pack, unpack
from scheduler.store.recent import recent_runs
from tests.support.programs import lines_of
from tests.support.stored_tests import MadeUp, records_in, run_with


@pytest.fixture
async def run():
    made = await Session.create(settings_from({}), Path("r.sluice"))
    yield made
    await made.close()


def exported():
    notes = export_run(Path("r.sluice"), Export(Path("out.jsonl"))).notes
    return lines_of(Path("out.jsonl").read_text()), " ".join(notes)


def change(statement, *values):
    with contextlib.closing(sqlite3.connect("r.sluice", isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


async def test_a_test_comes_back_as_it_was_stored_in_a_few_bytes_a_request(run):
    made, writer = MadeUp(), run.recorder.writer
    made.test.target = "caf\udce9.csv"
    made.test.options = ReadOptions(recipe=Recipe(url="http://a/{{b}}"), data=Path("d.csv"))
    made.begin(writer)
    samples = made.step(0, 100_000)
    for part in np.array_split(samples, 30):
        writer.add_load_samples(1, part)
    writer.set_load_record(made.record())
    await writer.flush()
    assert records_in("r.sluice") == [made.record()] and set_up_of(run.file, 1) == made.test
    back = np.concatenate(list(saved_samples(run.file, 1)))
    for name in SAMPLE.names:
        np.testing.assert_allclose(back[name], samples[name], rtol=0, atol=2e-7)
    assert run.file.value("SELECT total(length(data)) FROM load_samples") < 8 * len(samples)


async def test_a_test_left_going_on_is_kept_to_its_last_record_and_apart_from_the_next():
    run, first = await Session.create(settings_from({}), Path("r.sluice")), MadeUp()
    writer = run.recorder.writer
    first.begin(writer)
    writer.add_load_samples(1, first.step(0))
    writer.set_load_record(first.record(going_on=True))
    writer.add_load_samples(1, first.step(1))
    await writer.flush()
    rows, said = exported()
    assert records_in("r.sluice")[0].going_on and len(rows) == 100 and "still going on" in said
    await run.close()
    [left] = records_in("r.sluice")
    assert not left.going_on and left.verdict.look != "good" and "cut short" in str(left.verdict)
    run = await Session.open(Path("r.sluice"))
    MadeUp(len(run.experiments) + 1, loads=(10, 20)).store(run.recorder.writer)
    await run.recorder.writer.flush()
    assert records_in("r.sluice")[0] == left
    await run.close()
    rows, said = exported()
    assert [row["test"] for row in rows] == [1] * 100 + [2] * 30 and "1 was cut short" in said
    assert [each.load_tests for each in recent_runs([Path("r.sluice")])] == [2]


async def test_a_deleted_test_leaves_nothing_but_its_number_which_is_not_used_again():
    run = await Session.open(await run_with(MadeUp(1), MadeUp(2, loads=(10, 20)), MadeUp(3)))
    tests = LoadTests(run)
    tests.rename(3, "Not yet written", "")
    await tests.delete([1, 3])
    await run.close()
    assert [each.number for each in records_in("r.sluice")] == [2]
    assert [row["test"] for row in exported()[0]] == [2] * 30
    left = "SELECT test FROM load_samples UNION SELECT number FROM load_set_ups"
    assert change(left) == [(2,)]
    assert not change("SELECT key FROM meta WHERE key GLOB 'experiment_history_[13]'")
    with pytest.raises(InputError, match="no load test 1: it has 1 load test, numbered 2"):
        chosen_tests(records_in("r.sluice"), [1])
    run = await Session.open(Path("r.sluice"))
    assert LoadTests(run)._next_number() == 4
    await run.close()


async def test_a_test_of_an_earlier_format_is_deleted_too():
    shutil.copy(Path(__file__).parents[1] / "compat/releases/0.1.0/load.sluice", "r.sluice")
    run = await Session.open(Path("r.sluice"))
    MadeUp(len(run.experiments) + 1).store(run.recorder.writer)
    await run.recorder.writer.flush()
    others = records_in("r.sluice")[1:]
    await LoadTests(run).delete([1])
    await run.close()
    assert records_in("r.sluice") == others
    assert recent_runs([Path("r.sluice")])[0].load_tests == len(others)
    assert not change("SELECT 1 FROM samples WHERE experiment = 1")


async def test_samples_that_the_disk_cannot_keep_up_with_are_counted_and_owned_up_to(
    run, monkeypatch
):
    monkeypatch.setattr(writing, "_MOST_UNWRITTEN_SAMPLES", 250)
    MadeUp(1).store(run.recorder.writer)
    await run.recorder.writer.flush()
    MadeUp(2, loads=(120, 130)).store(run.recorder.writer)
    await run.recorder.writer.flush()
    rows, said = exported()
    assert len(rows) == 350 and said.startswith("Load test 1 lacks the rows of 200 requests")


async def test_fields_of_a_later_version_are_passed_over_and_missing_ones_are_unmeasured():
    [before] = records_in(await run_with(MadeUp()))
    fields = json.loads(change("SELECT record FROM load_tests")[0][0])
    for part in (fields, fields["detail"], fields["result"], fields["result"]["profile"]):
        part["novelty"] = 1
    change("UPDATE load_tests SET record = ?", json.dumps(fields))
    assert records_in("r.sluice") == [before]
    [sample] = unpack(pack(np.array([(7, 2.5)], [("novelty", "<i8"), ("took", "<f8")])), SAMPLE)
    assert (sample["took"], sample["output_tokens"]) == (2.5, -1) and np.isnan(sample["waited"])


@pytest.mark.parametrize(
    "damage",
    [
        "load_tests SET record = '{\"number\": []}'",
        "load_set_ups SET requests = x'00'",
        "load_samples SET data = substr(data, 1, 400)",
    ],
)
async def test_damage_is_named_and_leaves_no_half_of_an_export(damage):
    await run_with(MadeUp())
    change(f"UPDATE {damage}")
    with pytest.raises(InputError, match=r"r.sluice: the run file is damaged \(load test 1"):
        exported()
    assert not list(Path().glob("*out.jsonl*"))
