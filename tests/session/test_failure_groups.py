"""A live run, the same run reopened, and its file give the same groups of failures."""

import contextlib
from html import escape
from pathlib import Path

import numpy as np

from scheduler.analysis.failures import cause_of, group_failures
from scheduler.analysis.report import report
from scheduler.model.failures import JobFailure
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec
from scheduler.session.session import Session
from scheduler.session.studies import failure_groups, study_file
from scheduler.store.file import RunFile
from tests.support.adding import add_files
from tests.support.batch import SLOTS, Batch
from tests.support.programs import job_file, sluiceway
from tests.support.server import RESET, Reply


def in_words(groups):
    return [(group.count, group.example.id, group.example.kind) for group in groups]


async def reopened_groups():
    run = await Session.open(Path("r"))
    run.engine.suspend("it is only being looked at")
    try:
        return run.recorder.failure_groups()
    finally:
        await run.close()


async def test_live_reopened_and_explained_agree(serve):
    def answer(request):
        _, kind, number = request.path.split("/")
        if kind == "reset":
            return RESET
        status = {"missing": 404, "bad": 400, "fine": 200}[kind]
        return Reply(status, f"no item {number}".encode())

    server = serve(answer)
    paths = ["fine/0", "bad/1", "missing/2", "missing/3", "reset/4", "missing/5", "bad/6"]
    # The later a job is in the file, the sooner it fails.
    jobs = [
        {"id": path, "url": f"{server.url}/{path}", "method": "POST", "priority": 100 - number}
        for number, path in enumerate(paths)
    ]
    jobs.append({"id": "huge", "url": server.url, "json": {}, "tokens": 5000})
    settings = settings_from({"slots": 1, "tokens": ["1000/s"]})
    run = await Session.create(settings, Path("r"))
    await add_files(run, [Input.of(job_file(jobs))], ReadOptions())
    await run.engine.until(lambda: not run.engine.core.unfinished)
    live = run.recorder.failure_groups()
    await run.close()

    assert [words[:2] for words in in_words(live)] == [
        (3, "missing/2"),
        (2, "bad/1"),
        (1, "reset/4"),
        (1, "huge"),
    ]
    assert live[0].example.message == "404 Not Found: no item 2"
    explained = study_file(Path("r"))
    assert live == explained.failures == await reopened_groups()
    assert escape(live[0].example.message) in report([explained])
    said = sluiceway("resume", "r", status=3).said
    for group in live:
        assert f"{group.count} like: {group.example.message}\n" in said


async def test_jobs_cut_off_by_a_crash_are_one_group(serve):
    Batch(serve, stop_at=2).crash()
    reopened = await reopened_groups()
    assert in_words(reopened) == [(SLOTS, reopened[0].example.id, "interrupted")]
    with contextlib.closing(RunFile.read(Path("r"))) as file:
        assert failure_groups(file) == reopened


async def test_a_failure_has_its_words_before_it_is_on_disk():
    run = await Session.create(settings_from({"tokens": ["1000/s"]}), Path("r"))
    seen = []
    run.engine.on_end.append(
        lambda *_: seen.append((run.file.state(0), run.recorder.failure_groups()))
    )
    run.add_one(JobSpec(id="huge", url="http://127.0.0.1:1/", body="x", tokens=5000))
    await run.engine.until(lambda: seen)
    await run.close()
    [(stored, groups)] = seen
    assert stored is None
    assert in_words(groups) == [(1, "huge", "too_large")]


def test_the_largest_groups_are_kept_however_many_causes_came_before():
    words = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(2000)]
    messages = [*words, "common 1", "common 2"]
    causes = np.array([cause_of("http", 400, message) for message in messages])

    def failure_of(job):
        return JobFailure(job, str(job), "http", 400, messages[job])

    groups = group_failures(np.arange(len(messages)), causes, failure_of, most=3)
    assert in_words(groups) == [(2, "2000", "http"), (1, "0", "http"), (1, "1", "http")]
