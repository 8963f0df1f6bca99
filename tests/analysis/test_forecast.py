"""The forecast a fifth of the way in, against the rest of the same simulated run."""

from heapq import heapreplace
from random import Random

import numpy as np
import pytest

from scheduler.analysis import forecast
from scheduler.analysis.attempts import RESULT_OF_VERDICT
from scheduler.analysis.situation import Past, capture
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.states import BACKOFF, SUCCEEDED
from scheduler.model.arrays import ATTEMPT, BAD
from scheduler.model.wording import ending
from tests.support.silent_servers import Bucket, Fixed, Open, Sliding, overloaded
from tests.support.simulation import Simulation, ok, throttled


def two_workers(random):
    free = [0.0, 0.0]

    def answer(attempt, now):
        heapreplace(free, end := max(free[0], now) + random.uniform(0.02, 0.18))
        return end - now, ok()

    return answer


def limited(make, wait=None):
    def server(random):
        limit = make()

        def answer(attempt, now):
            seconds = random.uniform(0.05, 0.15)
            return (seconds, ok()) if limit.admits(now, seconds) else (0.002, throttled(wait))

        return answer

    return server


def failing(finding, share):
    return lambda random: lambda *_: (0.1, finding() if random.random() < share else ok())


def at_a_fifth(answer, jobs, **settings):
    sim, rows = Simulation(answer, **{"slots": 10} | settings), []
    end = sim.core.end

    def recorded(attempt, decision):
        finding = sim.findings[sim.starts.index(attempt, attempt.serial)]
        backoff = decision.until - sim.now if decision.state is BACKOFF else 0
        result = RESULT_OF_VERDICT.get(finding.verdict.name, BAD)
        rows.append(
            (0, 0, 0, 0, attempt.started, 0, 0, sim.now - attempt.started, backoff, 0, result)
        )
        end(attempt, decision)

    sim.core.end = recorded
    sim.add(jobs)
    while sim.core.jobs.counts[SUCCEEDED] < jobs / 5:
        sim.run(sim.now + 0.2)
    return sim, lambda: foresee(sim, np.array(rows, ATTEMPT))


def foresee(sim, rows):
    router = Router(sim.settings, Secrets(), {})
    situation = capture(sim.core, router, Past(rows, sim.now), sim.now)
    return situation and forecast.simulate(situation)


@pytest.mark.untraced
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("server", "jobs"),
    [
        (two_workers, 600),
        (limited(lambda: Bucket(20, 6)), 600),
        (limited(lambda: Sliding(60, 2)), 1500),
        (limited(lambda: Fixed(25, 1, 0.3), wait=1), 900),
        (limited(lambda: Open(3)), 900),
        (failing(overloaded, 0.1), 2500),
        (failing(overloaded, 0.25), 2500),
        (failing(lambda: throttled(0.3), 0.1), 2500),
    ],
)
def test_it_learns_from_queueing_refusals_and_retries(server, jobs, seed):
    sim, ask = at_a_fifth(server(Random(seed)), jobs)
    then, ahead = sim.now, ask()
    assert ahead.seconds == pytest.approx(sim.run().now - then, rel=0.15)


@pytest.mark.untraced
def test_looking_into_random_503s_is_not_taken_for_the_pace():
    ratios = []
    for seed in range(5):
        sim, ask = at_a_fifth(failing(overloaded, 0.3)(Random(seed)), 1500)
        then, ahead = sim.now, ask()
        ratios.append(ratio := ahead.seconds / (sim.run().now - then))
        assert abs(ratio - 1) < 0.15 or (ahead.doubt > 1.15 and ratio < 1.5)
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_there_is_none_until_a_server_has_relented_and_a_range_until_its_limit_is_found():
    sim, ask = at_a_fifth(limited(lambda: Sliding(100, 30))(Random(1)), 480)
    sim.run(20)
    assert ask() is None
    sim.run(30.8)
    assert ask().doubt > 1.5
    sim.run(65)
    assert ask().doubt == 1


def test_few_and_uneven_jobs_give_a_range():
    random = Random(1)
    _, ask = at_a_fifth(lambda *_: (random.lognormvariate(0, 1), ok()), 60)
    assert ask().doubt > 1.15
    assert " to " in ending(1000, (700, 1400)) and " to " not in ending(1000, None)
