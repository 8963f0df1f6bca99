"""The demo, shortened, and judged by its server's log."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from scheduler.api.commands import Begin, CarryOut
from scheduler.api.plan import Plan
from scheduler.api.queries import Stopped
from scheduler.model.errors import InputError
from scheduler.practice.demo import SETTINGS, DemoServer, demo_batch, demo_routes
from scheduler.practice.routes import Incident
from scheduler.session import opening
from tests.support.programs import lines_of

SECONDS = 15  # Its outage must outlast the second for which 503s may be a limit.


def jobs_of_the_demo():
    return lines_of(demo_batch("http://demo").data.decode())


@pytest.mark.repeat_after_stall(0.1)  # the gap between two tickets
async def test_the_demo_rides_out_a_throttle_and_an_outage(monkeypatch, caplog):
    monkeypatch.setenv("SLUICEWAY_DEMO_SECONDS", str(SECONDS))
    monkeypatch.setattr(opening, "DemoServer", partial(DemoServer, ("--for-demo", "--log", "log")))
    caplog.set_level("INFO", "sluiceway")
    control = await opening.open_run(plan := Plan(demo=True, start=True))
    try:
        await control.apply(CarryOut(plan))
        await control.apply(Begin())
        counts = (await control.query(Stopped())).counts
    finally:
        await control.close()
    log = sorted(lines_of(Path("log").read_text()), key=lambda entry: entry["time"])
    statuses = {
        service: {entry["status"] for entry in log if entry["path"].startswith(service)}
        for service in ("/tickets", "/crm", "/v1")
    }
    assert statuses == {"/tickets": {200, 404, 429}, "/crm": {200, 422, 503}, "/v1": {200}}

    throttle, outage = ([entry for entry in log if entry["status"] == s] for s in (429, 503))
    assert throttle[0]["time"] - log[0]["time"] > 25 / 180 * SECONDS - 0.05
    assert outage[0]["time"] - log[0]["time"] > 65 / 180 * SECONDS - 0.05
    assert len(throttle) <= 2  # Retry-After was obeyed. Another may have been on its way.
    assert any(
        entry["path"].startswith("/tickets") and 0 < entry["time"] - outage[0]["time"] < 0.55
        for entry in log
    )
    assert "Not answering" in caplog.text and "Answering again" in caplog.text

    answered = Counter(entry["path"] for entry in log if entry["status"] not in (429, 503))
    assert answered == Counter(job["url"].removeprefix("http://demo") for job in jobs_of_the_demo())
    assert (counts.failed, counts.succeeded) == (2, counts.total - 2)


def test_each_lane_of_the_whole_demo_has_about_three_minutes_of_work():
    jobs, lanes = jobs_of_the_demo(), SETTINGS["lanes"]
    sizes, routes = Counter(job["lane"] for job in jobs), demo_routes()
    for (name, lane), route in zip(lanes.items(), routes, strict=True):
        pace = lane["slots"] / (sum(route.latency) / 2)
        if "rates" in lane:
            rate = int(lane["rates"][0].removesuffix("/min")) / 60
            assert pace > 2 * rate  # so that doubling the rate shows
            pace = rate
        assert 160 < sizes[name] / pace + (route.incident.length if route.incident else 0) < 190
        assert set(route.errors) <= {job["id"] for job in jobs}
    assert {job["lane"] for job in jobs if "acme" in json.dumps(job).lower()} == set(lanes)


def test_an_incident_waits_for_a_client_that_has_paused():
    incident = Incident("outage", due=65, length=20)
    assert [incident.seconds_left(at) for at in (64, 100, 115, 120, 500)] == [0, 20, 5, 0, 0]


@pytest.mark.parametrize("seconds", ["soon", "0", "181"])
def test_a_bad_length_is_named(monkeypatch, seconds):
    monkeypatch.setenv("SLUICEWAY_DEMO_SECONDS", seconds)
    with pytest.raises(InputError, match="SLUICEWAY_DEMO_SECONDS must be"):
        DemoServer()
