from collections import deque
from random import Random

import pytest

from scheduler.core.advertised_limit import Advertised
from scheduler.core.attempt import Finding, Health, Verdict
from scheduler.core.limits import Unit
from scheduler.core.states import SUCCEEDED
from scheduler.core.tokens import NOT_STATED, Estimator, JobSize, Usage
from scheduler.engine.reasons import describe_run
from tests.support.server import fullest
from tests.support.simulation import Simulation, ok, throttled


class Sliding:
    def __init__(self, limit):
        self.limit, self.charges = limit, deque()

    def take(self, amount, now):
        """Whether it fits, what remains, and the time to a full refill."""
        while self.charges and self.charges[0][0] <= now - 1:
            self.charges.popleft()
        left = self.limit - sum(charged for _, charged in self.charges)
        if amount <= left:
            self.charges.append((now, amount))
            return True, left - amount, 1.0
        return False, max(left, 0), self.charges[-1][0] + 1 - now


class Fixed(Sliding):
    def take(self, amount, now):
        fits, left, _ = super().take(amount, (now + 0.37) // 1)
        return fits, left, 1 - (now + 0.37) % 1


class Bucket:
    def __init__(self, limit):
        self.limit, self.level, self.at = limit, limit, 0.0

    def take(self, amount, now):
        self.level, self.at = min(self.limit, self.level + (now - self.at) * self.limit), now
        fits = amount <= self.level
        self.level -= amount * fits
        return fits, int(self.level), 1 - self.level / self.limit


def rejected_share(sim):
    return (
        sum(f.verdict is Verdict.THROTTLED for f in sim.findings) / sim.core.jobs.counts[SUCCEEDED]
    )


def test_tokens_are_charged_at_the_start():
    sim = Simulation(slots=5, tokens=["100/5s"])
    sim.add(5, job_size=JobSize(tokens=60))
    assert fullest(sim.run().times, 5) == 1


def test_a_job_that_can_never_fit_fails_at_once():
    sim = Simulation(tokens=["100/min"])
    sim.add(job_size=JobSize(tokens=200))
    sim.add(job_size=JobSize(tokens=10))
    assert (sim.run().order, sim.times) == ([1], [0])
    [(_, reason)] = sim.core.refused
    assert "200" in reason and "100" in reason


def test_small_jobs_cannot_starve_a_large_one_of_higher_priority():
    sim = Simulation(lanes={"a": {"tokens": ["100/s"]}, "b": {"shares": ["a"]}}, slots=1)
    sim.add(100, "b", job_size=JobSize(tokens=10))
    sim.run(0.55)
    [large] = sim.add(1, "a", 1, JobSize(tokens=95))
    assert sim.run().order.index(large) == 6


@pytest.mark.parametrize("accounting", ["used", "cap_stays", "larger"])
def test_a_token_budget_is_filled_and_never_broken(accounting):
    random, counted = Random(3), []

    def answer(attempt, now):
        job_size = sim.core.jobs.job_size(attempt.job)
        usage = Usage(job_size.text_bytes // 4 - 15, random.randint(20, job_size.output_cap))
        charges = {
            "used": usage.input + usage.output,
            "cap_stays": usage.input + job_size.output_cap,
            "larger": max(usage.input, job_size.output_cap),
        }
        counted.append((now, charges[accounting]))
        return random.uniform(0.05, 0.15), ok(usage=usage)

    sim = Simulation(answer, slots=20, tokens=["30000/5s"], accounting=accounting)
    for _ in range(1200):
        sim.add(job_size=JobSize(text_bytes=random.choice((200, 800, 4000)), output_cap=100))
    end = sim.run().times[-1]
    assert (
        max(sum(n for t, n in counted if start <= t < start + 5) for start, _ in counted) <= 30000
    )
    assert sum(n for t, n in counted if t < end // 5 * 5) >= 0.95 * 30000 * (end // 5)


@pytest.mark.parametrize("kind", [Sliding, Fixed, Bucket])
@pytest.mark.parametrize("unit", [Unit.REQUESTS, Unit.TOKENS])
def test_an_advertised_limit_is_found_and_filled(kind, unit):
    random, server = Random(5), kind(40 if unit is Unit.REQUESTS else 4000)

    def answer(attempt, now):
        fits, left, reset = server.take(attempt.cost[unit], now)
        said = [Advertised("x", unit, server.limit, left, reset)]
        return (
            (random.uniform(0.05, 0.15), ok(advertised=said))
            if fits
            else (0.002, throttled(advertised=said))
        )

    sim = Simulation(answer, slots=10)
    for _ in range(800):
        sim.add(job_size=JobSize(tokens=random.choice((50, 150))))
    sim.run()
    assert rejected_share(sim) < 0.02
    assert 800 / sim.now > 0.9 * 40


@pytest.mark.parametrize(
    ("settings", "most"), [({"use_at_most": 70}, 28), ({"rates": ["10/s"]}, 10)]
)
def test_a_learned_limit_only_tightens(settings, most):
    server = Bucket(40)

    def answer(attempt, now):
        return 0.1, ok(advertised=[Advertised("x", Unit.REQUESTS, 40, *server.take(1, now)[1:])])

    sim = Simulation(answer, slots=10, **settings)
    sim.add(400)
    assert fullest(sim.run().times, 1) == most


def test_spend_never_passes_the_budget_even_with_unanswered_attempts():
    random, billed = Random(4), []

    def answer(attempt, now):
        usage = Usage(100, random.randint(1, 200))
        billed.append((usage.input * 10 + usage.output * 30) / 1e6)
        lost = Finding(Verdict.CUT_OFF, Health.ALIVE)
        return random.random(), lost if random.random() < 0.1 else ok(usage=usage)

    sim = Simulation(
        answer, slots=50, budget=1, prices={"input_per_million": 10, "output_per_million": 30}
    )
    sim.add(1000, job_size=JobSize(text_bytes=400, output_cap=200))
    assert sim.run().core.is_stuck(sim.now)
    assert 0.8 < sum(billed) <= sim.core.budget.charged.total <= 1 + 1e-9


@pytest.mark.parametrize(
    ("lane", "slip"),
    [("a", {"tokens": ["9/min"]}), (None, {"tokens": ["9/min"]}), ("a", {"rates": ["1/min"]})],
)
def test_jobs_that_an_edit_made_too_large_wait_with_the_reason(lane, slip):
    sim = Simulation()
    sim.add(200, job_size=JobSize(requests=2, tokens=60))
    [elsewhere] = sim.add(1, "b")
    sim.change(lane, **slip)
    sim.run(until=5)
    assert (sim.core.waiting, sim.order) == (200, [elsewhere])
    assert sim.core.is_stuck(sim.now)
    assert "more than the whole limit" in describe_run(sim.core, sim.now)
    sim.change(lane, **dict.fromkeys(slip))
    assert len(sim.run().starts) == 201


def test_a_bill_above_its_bound_raises_what_the_lane_reserves():
    sim = Simulation(
        lambda *_: (0.1, ok(usage=Usage(9, 903))),
        slots=4,
        budget=0.1,
        prices={"output_per_million": 10},
    )
    sim.add(200, job_size=JobSize(text_bytes=60, output_cap=10))
    assert len(sim.run().starts) == int(0.1 / 0.00903)


@pytest.mark.parametrize(
    ("earlier", "used"),
    [
        (JobSize(1, NOT_STATED, 200, 10, 0, 45_000), 1_500),
        (JobSize(1, NOT_STATED, 6_000, 10, 0, 85), 5_000),
    ],
    ids=["a cheap document", "dense text with an icon"],
)
def test_a_pictures_guess_is_not_misled_by_another_kind_of_job(earlier, used):
    estimator = Estimator()
    estimator.actual_cost(earlier, Usage(used, 1))
    assert 1_334 < estimator.cost(JobSize(1, NOT_STATED, 200, 10, 0, 1_334)).input_tokens < 1_600
