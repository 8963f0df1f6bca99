"""With no settings, against real nginx and gunicorn. `tests.bench.finding` has the speeds."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from tests.support.programs import finish, job_file, sluiceway, start
from tests.support.real_servers import gunicorn, limited_nginx
from tests.support.server import Reply


@pytest.mark.untraced
@pytest.mark.repeat_after_stall(0.1)  # two of nginx's turns
@pytest.mark.parametrize(
    ("limit", "jobs", "words"),
    [
        ("limit_req, 429", 240, r"about (19|20|21)/s, in bursts of \d"),
        ("limit_req, 503", 240, r"about (19|20|21)/s, in bursts of \d"),
        ("limit_conn, 429", 240, "4 at once"),
    ],
)
def test_nginxs_limit_is_found_with_few_refusals(limit, jobs, words):
    with limited_nginx("nginx", limit) as (url, log):
        said = sluiceway("run", job_file([url] * jobs), "--run-file", "r").said
        statuses = [status for _, status in log()]
    assert statuses.count(200) == jobs and len(statuses) < 1.15 * jobs
    found = json.loads(sluiceway("explain", "r", "--json").out)
    assert found["limited_by"] == "throttled" and found["served_at_once"] is None
    assert re.search(words, found["summary"]) and re.search(f"allows {words}", said)
    assert re.search(r"next time: (--rate \d+/s --burst \d|--slots 4)\n", said)


@pytest.mark.untraced
def test_gunicorns_workers_are_counted_by_a_probe_and_never_miscounted_without():
    random = Random(1)
    with gunicorn("a", 2, boot=1) as probed, gunicorn("b", 4, boot=1) as unaided:
        runs = [
            start(
                "run",
                job_file(
                    [f"{url}?{random.uniform(0.02, 0.08):.3f}" for _ in range(200)], f"{name}.jsonl"
                ),
                *("--slots", 8, "--run-file", f"{name}.sluice", "--out", f"{name}.csv", *more),
            )
            for url, name, more in ((probed, "probed", ["--probe"]), (unaided, "unaided", []))
        ]
        said, _ = (finish(run).said for run in runs)
    with_probe, without = (
        json.loads(sluiceway("explain", f"{name}.sluice", "--json").out)
        for name in ("probed", "unaided")
    )
    assert (with_probe["limited_by"], with_probe["served_at_once"]) == ("serialized", 2)
    assert [point["slots"] for point in with_probe["probe"]] == [1, 2, 4, 8, 1]
    assert "serves about 2 at once" in said and 2 < with_probe["slots_enough"] <= 4
    assert without["served_at_once"] in (4, None) and "Add slots" not in without["advice"]
    sluiceway("export", "probed.sluice", "--out", "report.html")
    assert "Throughput as the slots were varied" in Path("report.html").read_text()


def test_too_few_jobs_for_a_probe_are_still_done(serve):
    server = serve(lambda _: Reply(delay=0.05))
    done = sluiceway("run", job_file([server.url] * 5), "--probe")
    assert "will not be varied: finding out needs at least" in done.said and len(server.log) == 5
