import asyncio
import contextlib
import json
import pickle
import re
import time
import urllib.request
from pathlib import Path
from random import Random

import numpy as np
import pytest

from scheduler.analysis import forecast
from scheduler.analysis.diagnosis import diagnose
from scheduler.analysis.percentiles import Percentiles
from scheduler.analysis.report import report
from scheduler.analysis.situation import Past, capture
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.tokens import JobSize
from scheduler.model.arrays import ATTEMPT
from scheduler.model.events import Event
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.model.tallies import Tallies
from scheduler.session.session import Session
from scheduler.session.standing import has_stopped
from scheduler.session.studies import study
from scheduler.store.file import RunFile
from tests.analysis.planted import cases, planted_run
from tests.support.adding import add_files
from tests.support.programs import job_file, nginx, practice_server, sluiceway
from tests.support.server import Reply
from tests.support.simulation import Simulation, ok


def diagnosis_of(name):
    with contextlib.closing(RunFile.read(Path(name))) as file:
        return study(file).diagnosis


@pytest.mark.untraced
async def test_planted_causes_are_named():
    suite, two_at_once = [*cases(1), *cases(2)], asyncio.Semaphore(2)

    async def play(number, case):
        async with two_at_once:
            await planted_run(f"r{number}", *case)

    await asyncio.gather(*(play(*each) for each in enumerate(suite)))
    found = [diagnosis_of(f"r{number}") for number in range(len(suite))]
    pairs = [(case[0], each.limited_by) for case, each in zip(suite, found, strict=True)]
    print([(n, pair) for n, pair in enumerate(pairs) if pair[0] != pair[1]])
    assert sum(label == said for label, said in pairs) >= 0.9 * len(suite)
    assert all(label == "serialized" for label, said in pairs if said == "serialized")
    assert any(found[n].phase == "search" for n in (12, 27))
    assert any(found[n].blocking_line == f"r{n}.py:5" for n in (13, 28))


@pytest.mark.parametrize(
    ("options", "cause", "served"),
    [(["300ms", "--one-at-a-time"], "serialized", 1), (["1s"], "none", 10)],
)
def test_ten_jobs_in_ten_slots(options, cause, served):
    with practice_server("--latency", *options) as url:
        sluiceway("run", job_file([url] * 10), "--run-file", "r")
    found = json.loads(sluiceway("explain", "r", "--json").out)
    assert found["limited_by"] == cause
    assert found["effective_parallelism"] == pytest.approx(served, rel=0.2)


@pytest.mark.untraced
def test_running_out_of_cpu_is_blamed_on_the_client(tmp_path):
    with nginx(tmp_path, server="return 200 ok;") as port:
        sluiceway(
            "run", job_file([f"http://127.0.0.1:{port}/"] * 6000), "--slots", 64, "--run-file", "r"
        )
    assert json.loads(sluiceway("explain", "r", "--json").out)["limited_by"] == "client"


@pytest.mark.parametrize(("awaited", "cause"), [(0.3, "slots"), (4, "client")])
def test_waiting_for_a_core_is_not_idleness(awaited, cause):
    rows = np.zeros(100, ATTEMPT)
    rows["started"], rows["took"], rows["first_byte"] = np.arange(100) / 10, 0.1, -1
    tallies = Tallies(binding={"slots": 10}, cpu=5, awaited_core=awaited)
    assert diagnose(rows, {}, tallies).limited_by == cause


async def test_computing_between_jobs_is_not_counted_against_the_run(serve):
    server = serve(lambda _: Reply(delay=0.02))
    run = await Session.create(settings_from({}), Path("r"))
    for number in range(8):
        await add_files(run, [Input.of(job_file([server.url], f"{number}.jsonl"))], ReadOptions())
        await run.engine.until(lambda: has_stopped(run))
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass
    await run.close()
    with contextlib.closing(RunFile.read(Path("r"))) as file:
        found = study(file)
    assert 0 < found.tallies.cpu <= found.diagnosis.seconds + 0.01


@pytest.mark.parametrize("count", [300, 6000])
@pytest.mark.parametrize(
    "limits", [{"slots": 4}, {"slots": 50, "rates": ["10/s"]}, {"slots": 50, "tokens": ["9000/5s"]}]
)
def test_the_forecast_at_a_fifth_is_within_a_tenth(limits, count):
    random, seen = Random(1), []

    def answer(attempt, now):
        latency = 0.3 * random.lognormvariate(0, 0.4)
        seen.append((0, 0, 0, 0, now, 0, 0, latency, 0, attempt.cost.tokens, 0))
        return latency, ok()

    sim = Simulation(answer, **limits)
    for _ in range(count):
        sim.add(job_size=JobSize(tokens=random.choice((50, 400))))
    while len(seen) < count / 5:
        sim.run(sim.now + 0.3)
    then = sim.now
    past = Past(np.array(seen, ATTEMPT), then)
    situation = capture(sim.core, Router(sim.settings, Secrets(), {}), past, then)
    ahead = forecast.simulate(situation)
    print(limits, count, ahead.seconds / (sim.run().now - then))
    assert ahead.seconds == pytest.approx(sim.now - then, rel=0.1)
    assert ahead.bound_by == list(limits)[-1].replace("rates", "rate")


@pytest.mark.parametrize("count", [7, 1_000_000])
def test_percentiles_match_numpy_in_constant_memory(count):
    values, percentiles = np.random.default_rng(1).lognormal(-2, 1.5, count), Percentiles()
    for part in np.array_split(values, 50):
        percentiles.add(part)
    shares = (0.5, 0.95, 0.99)
    assert [percentiles.quantile(s) for s in shares] == pytest.approx(
        np.quantile(values, shares), rel=0.01
    )
    assert len(pickle.dumps(percentiles)) < 100_000


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (1, "Jobs waited for crm's 10/s for 100% of the time."),
        (20, "Jobs waited for several limits for 100% of the time, longest for crm's 10/s."),
    ],
)
def test_a_limit_is_not_blamed_for_the_time_of_an_earlier_one(later, said):
    rows, tallies = np.zeros(3, ATTEMPT), Tallies()
    rows["started"], rows["took"] = [0, 10, 20], 1
    tallies.add_wait("rate", "crm's 10/s", 60)
    tallies.add_wait("rate", "crm's 40/s", later)
    assert diagnose(rows, {}, tallies).summary == said


def test_the_report_lists_events_by_time_and_leaves_out_the_operators_last(serve):
    sluiceway("run", job_file([serve().url]), "--run-file", "r")
    with contextlib.closing(RunFile.read(Path("r"))) as file:
        found = study(file)
    kinds = ["system", "operator"] * 200
    found.events[:] = [Event(1e9 + n, kind, f"#{n}") for n, kind in enumerate(kinds)]
    listed = [int(n) for n in re.findall(r"<td>#(\d+)", report([found]))]
    assert listed == [*range(200), *range(201, 400, 2)]


def test_the_report_keeps_markup_as_text_and_audits_the_limits(serve):
    server = serve(lambda _: Reply(400, {"message": "<img src=x>"}, delay=0.1))
    jobs = job_file({"id": f"<script>{n}", "url": server.url} for n in range(6))
    sluiceway("run", jobs, "--slots", 3, "--rate", "4/300ms", "--run-file", "r", status=1)
    sluiceway("export", "r", "--compare", "r", "--out", "report.html")
    page = Path("report.html").read_text()
    assert (
        "&lt;script&gt;" in page
        and "&lt;img" in page
        and "<script" not in page
        and "<img" not in page
    )
    assert [
        line["most"] for line in json.loads(sluiceway("explain", "r", "--json").out)["audit"]
    ] == [3, 4]


async def test_metrics_are_served_on_loopback():
    run = await Session.create(settings_from({"metrics": "0"}))
    url = run.connections.metrics.url
    text = await asyncio.to_thread(lambda: urllib.request.urlopen(url).read())
    await run.close()
    assert url.startswith("http://127.0.0.1:") and b'sluiceway_jobs{state="queued"} 0' in text
