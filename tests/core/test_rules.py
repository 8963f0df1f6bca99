from random import Random

import pytest

from scheduler.core import steering
from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.backlog import Backlog
from scheduler.core.limits import parse_rate
from scheduler.core.states import FAILED, SUCCEEDED
from scheduler.core.waits import Cause
from scheduler.providers.meanings import meaning_of
from tests.support.server import fullest
from tests.support.simulation import Simulation, ok, throttled


def test_idle_time_earns_no_burst():
    sim = Simulation(slots=10, rates=["50/s"]).run(3)
    sim.add(500)
    times = sim.run().times
    assert fullest(times, 1) == 50
    assert times[-1] - times[0] < 10


def test_changing_a_rate_keeps_its_history():
    sim = Simulation(rates=["5/s"])
    sim.add(100)
    before = len(sim.run(2.5).starts)
    sim.change(rates=["5/s", "1000/h"])
    assert len(sim.run(2.9).starts) == before
    sim.run(4).change(rates=["1/s"])
    sim.run(8).change(rates=["20/s"])
    assert sim.run(8).times[-1] == 8
    assert fullest([t for t in sim.times if 4 < t < 8], 1) == 1
    assert sim.run().core.jobs.counts[SUCCEEDED] == 100


@pytest.mark.parametrize("promote", [True, False])
def test_an_urgent_job_is_the_very_next_start(promote):
    sim = Simulation(rates=["10/s"], burst=1)
    jobs = sim.add(100)
    started = len(sim.run(1.05).starts)
    urgent = jobs.pop() if promote else sim.add(priority=1)[0]
    steering.reprioritize(sim.core, urgent, 1)
    assert sim.run().order == [*jobs[:started], urgent, *jobs[started:]]


def test_cancelled_jobs_cost_nothing():
    sim = Simulation(rates=["1/s"])
    steering.set_paused(sim.core, None, True)
    *others, last = sim.add(11)
    sim.run(1)
    for job in others:
        steering.cancel(sim.core, job)
    assert sim.core.waiting == 1
    steering.set_paused(sim.core, None, False)
    assert (sim.run().order, sim.times) == ([last], [1])


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [
        ("2", 2, 2.001),
        ("0.129", 0.129, 0.13),
        ("Thu, 01 Jan 1970 00:16:43 GMT", 3, 3.001),
        *((text, 0.25, 0.5) for text in ("Thu, 01 Jan 1970 00:00:01 GMT", "-1", "nan", "soon")),
        ("86400", 86400, 86400.001),
    ],
)
def test_retry_after_is_obeyed_or_else_backed_off(header, least, most):
    meaning = meaning_of(429, {"retry-after": header}, None, None, wall=1000)
    sim = Simulation(
        lambda attempt, now: (0, ok() if attempt.serial else throttled(meaning.retry_after)),
        retries=0,
    )
    sim.add()
    assert least <= sim.run().times[1] <= most
    assert sim.core.jobs.counts[SUCCEEDED] == 1


def test_a_long_hold_is_shown_and_can_be_lifted():
    sim = Simulation(lambda attempt, now: (0, ok() if attempt.serial else throttled(86400)))
    sim.add()
    wait = sim.run(5).core.run_wait(5)
    assert (wait.cause, wait.until, sim.core.is_stuck(5)) == (Cause.THROTTLED, 86400, True)
    steering.lift_holds(sim.core, None)
    assert sim.run().times == [0, 5]


def test_a_blocked_lane_delays_no_other_and_a_sharing_lane_obeys_both():
    sim = Simulation(lanes={"slow": {"rates": ["1/s"]}, "rider": {"shares": ["slow"]}})
    sim.add(3, "slow", 1)
    sim.add(3, "rider", 1)
    sim.add(3, "free")
    sim.run()
    assert [a.started for a in sim.starts if a.lane.name == "free"] == [0, 0, 0]
    assert fullest([a.started for a in sim.starts if a.lane.name != "free"], 1) == 1


def test_aging_lets_an_old_job_past_newer_urgent_ones():
    sim = Simulation(slots=1)
    sim.core.set_aging(1)
    sim.add(1, priority=1)
    [old] = sim.add(priority=5)
    for tenth in range(1, 80):
        sim.add(priority=1)
        sim.run(tenth / 10)
    assert 4 <= sim.starts[sim.order.index(old)].started <= 4.3


def test_choosing_a_job_does_not_look_at_every_lane(monkeypatch):
    looks, best_lane = [], Backlog.best_lane
    monkeypatch.setattr(Backlog, "best_lane", lambda self: looks.append(1) or best_lane(self))
    sim = Simulation(slots=50, lanes={"*": {"slots": 1}})
    for host in range(10_000):
        sim.add(2, f"host{host}")
    assert len(sim.run().starts) == 20_000
    assert len(looks) < 3 * 20_000


@pytest.mark.parametrize("health", [Health.UNREACHABLE, Health.DOWN])
def test_an_outage_of_30_s_fails_nothing_and_is_barely_probed(health):
    random = Random(1)

    def answer(attempt, now):
        down = Finding(Verdict.RETRY, health, "down")
        return (0.002, down) if 1 <= now < 31 else (random.uniform(0.05, 0.15), ok())

    sim = Simulation(answer, slots=10)
    sim.add(1100)
    assert sim.run().core.jobs.counts[SUCCEEDED] == 1100
    assert sum(1 <= time < 31 for time in sim.times) < 50


def test_a_lane_that_stays_dead_is_held_unless_unattended():
    def answer(attempt, now):
        return 0.1, Finding(Verdict.RETRY, Health.UNREACHABLE) if 1 < now < 5000 else ok()

    for unattended in (False, True):
        sim = Simulation(answer, slots=2, unattended=unattended)
        sim.add(100)
        assert sim.run().core.is_stuck(sim.now) is not unattended
        assert sim.core.jobs.counts[FAILED] == 0


def test_a_host_that_never_answered_fails_promptly():
    sim = Simulation(
        lambda attempt, now: (0.01, Finding(Verdict.RETRY, Health.UNREACHABLE)), slots=10
    )
    sim.add(500)
    assert sim.run().core.jobs.counts[FAILED] == 500
    assert sim.now < 10


def test_one_job_that_is_always_throttled_does_not_hold_the_rest():
    sim = Simulation(lambda attempt, now: (0.05, ok() if attempt.job else throttled(0.2)), slots=2)
    sim.add(60)
    counts = sim.run().core.jobs.counts
    assert (counts[SUCCEEDED], counts[FAILED]) == (59, 1)


@pytest.mark.parametrize("text", ["0/s", "5", "-1/s", "0.5/s", "5/fortnight", "5/0s", "nan/s"])
def test_bad_rates_are_refused(text):
    with pytest.raises(ValueError, match=text):
        parse_rate(text)


@pytest.mark.parametrize("lane", [None, "a"])
def test_a_pause_and_resume_leave_the_servers_time_standing(lane):
    sim = Simulation(lambda attempt, now: (0.1, ok() if attempt.serial else throttled(120)))
    sim.add()
    sim.run(until=1)
    paused = lane and sim.core.lane_named[lane]
    steering.set_paused(sim.core, paused, True)
    steering.resume(sim.core, paused)
    assert len(sim.run(until=100).starts) == 1
    steering.resume(sim.core, paused, keep_throttles=False)
    assert sim.run().times == [0, 100]


def test_a_deadline_that_was_moved_falls_due_once_at_its_new_time():
    sim = Simulation()
    sim.add()
    attempt = sim.core.start_next(0)
    for deadline in (1, 5, 2, 5):
        sim.core.set_deadline(attempt, deadline)
    assert [list(sim.core.overdue(now)) for now in (3, 9, 10)] == [[], [attempt], []]
