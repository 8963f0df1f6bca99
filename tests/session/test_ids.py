"""`check`, an import and a job added by hand judge ids alike."""

import os
from pathlib import Path

import pytest

from scheduler.config import job_ids
from scheduler.config.job_ids import RepeatedId, UsedIds
from scheduler.model.errors import BadRows
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec
from scheduler.session.session import Session
from scheduler.store.results import results
from tests.support.adding import add_files
from tests.support.programs import job_file, sluiceway

URL = "http://127.0.0.1:1/"


def file_of(name, *ids):
    return Input.of(job_file(({"id": id, "url": URL} for id in ids), name))


def idle(run):
    run.engine.suspend("it is only being looked at")
    return run


async def ids_in(run):
    await run.recorder.writer.flush()
    return [result.id for result in results(run.file)]


@pytest.fixture
async def run():
    made = idle(await Session.create(settings_from({}), Path("r")))
    yield made
    await made.close()


def test_check_and_run_report_the_same_repeats_in_the_order_of_the_lines(serve):
    server = serve()
    rows = [(1, server.url), ("1", server.url), (2, "nowhere"), ("ann@example.com", server.url)]
    job_file(({"id": id, "url": url} for id, url in rows), "a.jsonl")
    job_file(({"id": id, "url": server.url} for id in (2, "ann@example.com", " 1 ")), "b.jsonl")
    checked, ran = (sluiceway(name, "a.jsonl", "b.jsonl", status=2) for name in ("check", "run"))
    assert checked.said == ran.said
    lines = [line.removeprefix("sluiceway: ") for line in ran.said.splitlines()]
    assert lines[0].endswith("a.jsonl:2: the id '1' is already used at a.jsonl:1")
    assert "a.jsonl:3: " in lines[1]
    assert lines[2].endswith("b.jsonl:2: the id 'ann@example.com' is already used at a.jsonl:4")
    assert lines[3].endswith("b.jsonl:3: the id '1' is already used at a.jsonl:1")
    assert not server.log


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_file_that_is_named_twice_is_refused(serve, command):
    server = serve()
    Path("d.csv").write_text(f"url\n{server.url}\n")
    assert "d.csv: it is given twice" in sluiceway(command, "d.csv", "d.csv", status=2).said
    assert not server.log


async def test_a_file_is_known_under_another_name(run):
    first = file_of("a.jsonl", None)
    os.link("a.jsonl", "b.jsonl")
    with pytest.raises(ValueError, match=r"b\.jsonl: it is also a\.jsonl"):
        await add_files(run, [first, Input.of("b.jsonl")], ReadOptions())


async def test_ids_in_the_run_are_refused_in_the_same_words_however_the_job_comes(run):
    await add_files(run, [file_of("a.jsonl", "x", 7)], ReadOptions())
    run.add_one(JobSpec(id="y", url=URL))
    words = {
        "7": "the id '7' is already used at a.jsonl:2",
        "y": "the id 'y' is already used by a job that came from no file",
    }
    for id, said in words.items():
        with pytest.raises(RepeatedId, match=said):
            run.add_one(JobSpec(id=id, url=URL))
        with pytest.raises(BadRows, match=f"b.jsonl:1: {said}"):
            await add_files(run, [file_of("b.jsonl", id)], ReadOptions())
    assert await ids_in(run) == ["x", "7", "y"]


async def test_a_reopened_run_knows_its_ids_and_their_places():
    run = idle(await Session.create(settings_from({}), Path("r")))
    await add_files(run, [file_of("a.jsonl", "x", "é")], ReadOptions())
    await run.close()
    run = idle(await Session.open(Path("r")))
    try:
        with pytest.raises(RepeatedId, match=r"already used at a\.jsonl:2"):
            run.add_one(JobSpec(id="é", url=URL))
    finally:
        await run.close()


async def test_the_ids_of_a_refused_import_are_free_again(run):
    with pytest.raises(BadRows):
        await add_files(run, [file_of("a.jsonl", "x", "y", "y")], ReadOptions())
    await add_files(run, [file_of("a.jsonl", "x", "y")], ReadOptions())
    assert await ids_in(run) == ["x", "y"]


async def test_skipping_bad_rows_keeps_the_first_job_with_an_id(run):
    added = await add_files(
        run, [file_of("a.jsonl", "x", "x", "y")], ReadOptions(skip_bad_rows=True)
    )
    assert (added.jobs, run.total) == (2, 2) and added.notes[0].startswith("Skipped 1 bad row")
    assert await ids_in(run) == ["x", "y"]


async def test_a_generated_id_steps_around_one_that_is_taken(run):
    await add_files(run, [file_of("a.jsonl", "1:3", "0:4", None)], ReadOptions())
    run.add_one(JobSpec(url=URL))
    assert await ids_in(run) == ["1:3", "0:4", "1:3-2", "0:4-2"]


def test_ids_with_one_hash_are_told_apart_by_their_text(monkeypatch):
    monkeypatch.setattr(job_ids, "hash", lambda _: 7, raising=False)
    ids, names = UsedIds(), ["ab", "a", "abc", "b", "é", "caf\udce9"]
    origin = ids.new_origin("f")
    for line, id in enumerate(names, 1):
        ids.add(ids.choose(id, "unused"), origin, line)
    for line, id in enumerate(names, 1):
        with pytest.raises(RepeatedId, match=f"at f:{line}$"):
            ids.choose(id, "unused")
