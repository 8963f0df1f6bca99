"""Servers that advertise nothing. Every share is taken from the simulated server's log."""

import re
from random import Random
from statistics import median

import pytest

from scheduler.core import limit_fitting
from scheduler.core.attempt import Verdict
from scheduler.core.states import FAILED, SUCCEEDED
from tests.support.server import fullest
from tests.support.silent_servers import (
    KINDS,
    Both,
    Bucket,
    Fixed,
    Open,
    Sliding,
    against,
    overloaded,
    random_run,
)
from tests.support.simulation import Simulation, ok, throttled

SERVERS = {
    "about 20/s, in bursts of 6": lambda: Bucket(20, 6),
    "about 10/s, evenly spaced": lambda: Bucket(10, 1),
    "about 100/5s": lambda: Sliding(100, 5),
    "about 30/min": lambda: Fixed(30, 60, 59),
    "about 300/5s, in fixed windows": lambda: Fixed(300, 5, 3.4),
    "about 200/h": lambda: Sliding(200, 3600),
    "4 at once": lambda: Open(4),
}


def replies_in(middle, seed=1):
    random = Random(seed)
    return lambda: middle * random.uniform(0.8, 1.2)


def accepted(sim, start=0, end=1e9):
    return [time for time, was_accepted in sim.log if was_accepted and start <= time < end]


def refusals(sim, start=0):
    return sum(not was_accepted and time >= start for time, was_accepted in sim.log)


def found(sim):
    return [str(limit) for limit in sim.core.lanes[0].finder.limits]


def run(server, jobs, latency=0.1, until=1e9, **options):
    sim = against(server, replies_in(latency), **options)
    sim.add(jobs)
    return sim.run(until) if until < 1e9 else sim.run()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.untraced
def test_random_servers_are_used_well_and_seldom_refuse(kind):
    results = [random_run(kind, seed) for seed in range(500, 510)]
    assert sum(each.used >= 0.8 and each.refused < 0.1 for each in results) >= 8
    assert median(each.used for each in results) > 0.95
    assert not any(each.failed for each in results)


@pytest.mark.parametrize("words", SERVERS)
def test_it_says_what_the_server_counts(words):
    sim = run(SERVERS[words](), 1500)
    assert found(sim) == [words]
    assert refusals(sim) < 0.04 * 1500


@pytest.mark.parametrize("server", [lambda: Bucket(20, 6), lambda: Open(4)])
def test_a_limit_that_answers_503_is_found_and_fails_no_job(server):
    sim, plain = run(server(), 400, refusal=overloaded), run(server(), 400)
    assert sim.core.jobs.counts[SUCCEEDED] == 400
    assert refusals(sim) < 0.08 * 400 and sim.now < 1.05 * plain.now
    assert not any("Not answering" in text for _, text in sim.core.outcomes.notices)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("refusal", "share"), [(overloaded, 0.1), (overloaded, 0.3), (throttled, 0.05)]
)
@pytest.mark.untraced
def test_random_failures_do_not_slow_a_lane(refusal, share, seed):
    class Flaky:
        def __init__(self):
            self.random = Random(seed)

        def admits(self, now, latency):
            return self.random.random() > share

    sim = run(Flaky(), 2000, refusal=refusal, retries=10)
    last_first_try = min(each.started for each in sim.starts if each.job == 1999)
    assert last_first_try < (1.08 if share == 0.1 else 1.25) * 2000 * 0.101 / 10


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("kind", ["sliding", "fixed", "bucket", "open"])
@pytest.mark.untraced
def test_it_follows_a_limit_that_halves_and_doubles(kind, adaptive):
    server = {
        "sliding": Sliding(100, 1),
        "fixed": Fixed(100, 1, 0.4),
        "bucket": Bucket(100, 20),
        "open": Open(20),
    }[kind]
    field = "rate" if kind == "bucket" else "size"
    whole = getattr(server, field)
    sim = against(server, replies_in(0.2), slots=256 if adaptive else 40, adaptive=adaptive)
    sim.add(8000)
    for phase, divisor in enumerate((1, 2, 1)):
        setattr(server, field, whole // divisor)
        sim.run(20 * phase + 20)
        assert len(accepted(sim, 20 * phase)) >= 0.85 * 2000 / divisor
    assert refusals(sim) < 0.05 * len(accepted(sim))


@pytest.mark.parametrize("refusal", [throttled, overloaded])
@pytest.mark.parametrize(("start", "end"), [(0.5, 3), (1, 11), (20, 25)])
@pytest.mark.untraced
def test_a_passing_trouble_leaves_no_limit_behind(refusal, start, end):
    class Troubled:
        def admits(self, now, latency):
            return not start <= now < end

    sim = run(Troubled(), 20_000, until=2 * end + 20, refusal=refusal)
    assert len(accepted(sim, 2 * end)) > 0.97 * 20 * 99
    assert (found(sim), sim.core.jobs.counts[FAILED]) == ([], 0)
    assert refusals(sim) < 35


def test_a_server_that_fails_half_its_requests_is_not_waited_for():
    class Flaky:
        def admits(self, now, latency):
            return random.random() > 0.5

    random = Random(8)
    runs = [run(Flaky(), 300, refusal=overloaded, breaker=False).now for _ in range(4)]
    assert max(runs) < 15


@pytest.mark.parametrize(
    ("refusal", "accident"),
    [(throttled, overloaded), (overloaded, overloaded), (throttled, throttled)],
)
@pytest.mark.untraced
def test_a_limit_is_kept_to_amid_random_failures(refusal, accident):
    def one(seed):
        def answer(attempt, now):
            if random.random() < 0.05:
                return 0.002, accident()
            log.append(server.admits(now, 0))
            return (0.1, ok()) if log[-1] else (0.002, refusal())

        random, server, log = Random(seed), Bucket(20, 6), []
        (sim := Simulation(answer, slots=10)).add(600)
        return 30 / sim.run().now, log.count(False) / 600

    used, refused = zip(*map(one, range(3)), strict=True)
    # Random 429s look just like the limit's own, so they cost more to tell apart.
    assert median(used) > 0.8 and median(refused) < (0.15 if accident is throttled else 0.1)


@pytest.mark.untraced
def test_weighing_is_rationed_when_refusals_never_end(monkeypatch):
    class Flaky:
        def admits(self, now, latency):
            return random.random() > 0.4

    random, weighings, choose = Random(1), [], limit_fitting.choose
    monkeypatch.setattr(limit_fitting, "choose", lambda *a: weighings.append(1) or choose(*a))
    sim = run(Flaky(), 20_000, latency=0.01, until=10)
    assert 0 < len(weighings) <= 61 + 4 * 10 and len(accepted(sim)) > 1000


def test_a_window_on_the_clocks_minute_is_tried_as_it_opens():
    sim = run(Fixed(30, 60, 0), 0, until=23)
    sim.add(60)
    assert sim.run().now < 61.5


def test_two_limits_are_both_found():
    sim = run(Both(Open(4), Sliding(200, 10)), 2000, until=60)
    assert re.fullmatch(r"4 at once, about 200/10(\.\d)?s", ", ".join(sorted(found(sim))))
    assert sim.run().now < 95 / 0.85 and refusals(sim) < 0.05 * 2000


@pytest.mark.parametrize("wait", [1, 5])
def test_a_wait_that_the_server_asks_for_is_obeyed_and_seldom_risked(wait):
    sim = run(Bucket(20, 6), 3000, refusal=lambda: throttled(wait))
    for time, was_accepted in sim.log:
        assert was_accepted or not [t for t, _ in sim.log if time + 0.01 < t < time + wait]
    assert sim.now < 150 / 0.8


def test_a_probe_never_passes_a_limit_that_was_set():
    server = Sliding(20, 1)
    sim = run(server, 3000, until=20, rates=["30/s"], slots=4)
    server.size = 1000
    sim.run()
    assert fullest([time for time, _ in sim.log], 1) == 30
    assert found(sim) == []


def test_it_does_nothing_until_a_refusal_or_when_turned_off():
    calm = run(Bucket(1000, 100), 1000)
    assert not calm.core.lanes[0].finder.is_pacing and calm.now < 10.3
    off = run(Bucket(20, 6), 100, learn_limits=False)
    assert found(off) == [] and off.core.jobs.counts[SUCCEEDED] == 100


def test_a_server_that_never_relents_is_asked_ever_more_rarely_and_then_held():
    sim = run(Sliding(50, 1e6), 100)
    assert sim.core.is_stuck(sim.now) and 3600 < sim.now < 6000
    assert refusals(sim) < 70
    assert run(Sliding(50, 1e6), 100, give_up_after="1min").now < 150


@pytest.mark.parametrize("refusal", [throttled, overloaded])
@pytest.mark.parametrize("bad", [{0}, {30}, {20, 21, 22}])
def test_jobs_that_are_always_refused_fail_and_leave_no_limit(refusal, bad):
    sim = Simulation(lambda a, now: (0.002, refusal()) if a.job in bad else (0.1, ok()), slots=10)
    sim.add(1500)
    counts = sim.run().core.jobs.counts
    assert (counts[SUCCEEDED], counts[FAILED]) == (1500 - len(bad), len(bad))
    assert sim.now < 15.2 + 4 * len(bad)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
def test_urls_that_always_answer_503_fail_as_soon_as_with_no_search(share, seed):
    random = Random(seed)
    bad = {199, *(job for job in range(200) if random.random() < share)}
    sim = Simulation(
        lambda a, now: (0.002, overloaded()) if a.job in bad else (0.1, ok()), slots=10
    )
    sim.add(200)
    counts = sim.run().core.jobs.counts
    assert (counts[SUCCEEDED], counts[FAILED]) == (200 - len(bad), len(bad))
    assert sim.now < 6 and found(sim) == []


@pytest.mark.parametrize("bad", [range(0, 1000, 20), range(3, 1000, 5), range(100, 110)])
def test_jobs_that_always_get_429_do_not_keep_the_good_ones_waiting(bad):
    sim = Simulation(lambda a, now: (0.002, throttled()) if a.job in bad else (0.1, ok()), slots=10)
    sim.add(1000)
    assert sim.run(40).core.jobs.counts[SUCCEEDED] == 1000 - len(bad)


def test_good_jobs_that_follow_a_bad_tail_all_go_at_the_next_try():
    sim = Simulation(
        lambda a, now: (0.002, throttled()) if 190 <= a.job < 200 else (0.1, ok()),
        slots=10,
        unattended=True,
    )
    sim.add(200)
    sim.run(600).add(200)
    assert sim.run(1900).core.jobs.counts[SUCCEEDED] == 390


def test_refused_jobs_keep_their_order():
    sim = run(Bucket(20, 6), 300)
    done = [
        a.job
        for a, f in zip(sim.starts, sim.findings, strict=True)
        if f.verdict is Verdict.SUCCEEDED
    ]
    assert max(abs(job - place) for place, job in enumerate(done)) <= 4


def test_adaptive_raises_the_slots_only_while_the_server_keeps_up():
    free = [0.0] * 40

    def answer(attempt, now):
        worker = free.index(min(free))
        free[worker] = max(free[worker], now) + 0.1
        return free[worker] - now, ok()

    sim = Simulation(answer, slots=256, adaptive=True)
    sim.add(8000)
    assert sim.run().now < 1.1 * 8000 / 400
    assert sim.core.lanes[0].limiter.adaptive.slots <= 110
