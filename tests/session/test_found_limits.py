import asyncio
from pathlib import Path

import pytest

from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.waits import Cause
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.session.found_limits import as_settings
from scheduler.session.session import Session
from scheduler.system.clock import monotonic
from tests.support.adding import add_files
from tests.support.programs import job_file
from tests.support.server import Reply

RUN = Path("r.sluice")


@pytest.mark.parametrize(
    ("limits", "stated", "changes"),
    [
        ([FoundLimit(Kind.OPEN, 4)], {}, {"slots": 4}),
        ([FoundLimit(Kind.OPEN, 4)], {"slots": 2}, {"slots": 2}),
        ([FoundLimit(Kind.BUCKET, 3, 0.118)], {"rates": ["100/min"]}, {"burst": 2}),
        ([FoundLimit(Kind.BUCKET, 6, 0.0502)], {}, {"rates": ["20/s"], "burst": 5}),
        ([FoundLimit(Kind.BUCKET, 1, 0.4)], {}, {"rates": ["150/min"], "burst": 1}),
        (
            [FoundLimit(Kind.FIXED, 30, 60)],
            {"rates": ["99/min", "900/day"]},
            {"rates": ["30/min", "900/day"]},
        ),
        (
            [FoundLimit(Kind.SLIDING, 100, 5), FoundLimit(Kind.OPEN, 2)],
            {},
            {"rates": ["100/5s"], "slots": 2},
        ),
    ],
)
def test_a_found_limit_as_settings(limits, stated, changes):
    assert as_settings(limits, settings_from(stated)) == changes


@pytest.mark.parametrize("kind", [Kind.SLIDING, Kind.FIXED, Kind.BUCKET])
async def test_a_found_limit_and_what_was_used_of_it_survive_a_resume(serve, kind):
    server = serve()
    run = await Session.create(settings_from({}), RUN)
    finder = run.engine.core.lane("api", now := monotonic()).finder
    finder.resume([limit := FoundLimit(kind, 5, 1800, now)], now)
    await add_files(
        run, [Input.of(job_file([{"url": server.url, "lane": "api"}] * 20))], ReadOptions()
    )
    await run.engine.until(lambda: len(server.log) >= 5 and not run.engine.in_flight)
    await run.close()
    sent = len(server.log)

    run = await Session.open(RUN)
    await asyncio.sleep(0)
    wait = run.engine.core.run_wait(monotonic())
    await run.close()
    assert (wait.cause, wait.detail) == (Cause.FOUND, str(limit))
    assert wait.until == pytest.approx(now + 1800, abs=30) and len(server.log) == sent == 5


async def test_it_is_not_put_back_once_learning_is_off(serve):
    server = serve(lambda request: Reply(429) if request.open > 2 else Reply(delay=0.1))
    run = await Session.create(settings_from({}), RUN)
    await add_files(run, [Input.of(job_file([server.url] * 500))], ReadOptions())
    await run.engine.until(lambda: bool(run.engine.core.lanes[0].finder.found))
    await run.close()
    for changes, is_kept in (({}, True), ({"learn_limits": False}, False)):
        run = await Session.open(RUN, changes)
        assert bool(run.engine.core.lanes[0].finder.found) is is_kept
        await run.close()
