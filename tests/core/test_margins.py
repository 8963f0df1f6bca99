from random import Random

import pytest

from scheduler.core import margins
from scheduler.core.states import SUCCEEDED
from tests.support.silent_servers import Sliding, against
from tests.support.simulation import Simulation


def jittery(seed, latency, most=0.15, **settings):
    random = Random(seed)
    sim = against(Sliding(50, 1), lambda: latency, slots=20, rates=["50/s"], **settings)
    sim.network = lambda: random.uniform(0.005, most)
    sim.add(1000)
    return sim.run(), [time for time, was_accepted in sim.log if not was_accepted]


@pytest.mark.parametrize("latency", [0.001, 0.1])
@pytest.mark.parametrize("seed", range(5))
def test_a_refusal_of_a_rate_that_was_kept_widens_the_margin(seed, latency):
    sim, refused_at = jittery(seed, latency)
    assert 0 < len(refused_at) < 10 and max(refused_at) < 5
    assert sim.now < 20 / 0.85
    assert not sim.core.lanes[0].finder.is_searching
    told = [text for _, text in sim.core.outcomes.notices]
    assert told and all(text.startswith("Now allowing") for text in told)


def test_the_margin_widens_again_if_that_was_not_enough():
    sim, refused_at = jittery(1, 0.001, most=0.5)
    assert max(refused_at) < 10 and sim.core.jobs.counts[SUCCEEDED] == 1000


def test_a_set_rate_above_the_servers_is_no_matter_of_margins():
    random = Random(1)
    sim = against(Sliding(30, 1), lambda: random.uniform(0.05, 0.15), slots=20, rates=["50/s"])
    sim.add(900)
    assert sim.run().now < 30 / 0.92
    assert str(sim.core.lanes[0].finder.found).startswith("about 30/s")


@pytest.mark.parametrize(
    ("rates", "margin", "seconds"),
    [
        (["50/s"], margins.WARM, 0.016),
        (["50/min"], margins.WARM, 0.96),
        (["50/day"], margins.WARM, 5),
        (["50/s"], margins.COLD, 1),
        (["10/s"], margins.WORK, 0.022),
        (["1/100ms"], margins.WORK, 0.0022),
        (["50/min"], 0.003, 0.003),
    ],
)
def test_the_margin_fits_the_window_unless_it_is_stated(rates, margin, seconds):
    sim = Simulation(rates=rates)
    sim.add()
    sim.core.sent(attempt := sim.core.start_next(0), margin, 0)
    assert attempt.arrives_by == pytest.approx(seconds)
