"""The diagnosis with no probe, on modelled servers. It may not know, but it must not be wrong."""

from random import Random

import pytest

from scheduler.analysis.diagnosis import diagnose
from scheduler.model.tallies import Tallies
from tests.support.queues import all_slowed, as_attempts, in_order, paced

LENGTHS = {
    "varied": lambda random: random.uniform(0.02, 0.18),
    "similar": lambda random: random.uniform(0.08, 0.12),
    "equal": lambda random: 0.1 + random.uniform(0, 0.001),
    "skewed": lambda random: 0.1 * random.lognormvariate(0, 0.6),
}


def runs(model, lengths, count=12):
    for seed in range(count):
        random = Random(f"{lengths} {seed}")
        services = [LENGTHS[lengths](random) for _ in range(random.choice((60, 120, 200, 600)))]
        workers, slots = random.choice((1, 2, 4)), random.choice((10, 16))
        times = model(workers, services, slots, random)
        tallies = Tallies(binding={"slots": max(end for _, end in times)})
        yield workers, diagnose(as_attempts(times), {}, tallies)


def fast_first(workers, services, slots, random):
    return in_order(workers, [0.02] * 20 + services, slots, random)


SATURATED = {
    "warm": in_order,
    "cold": lambda *given: in_order(*given, boot=given[-1].uniform(0.05, 1)),
    "busy": lambda *given: in_order(*given, others=given[-1].choice((2, 6, 16))),
    "fast jobs first": fast_first,
    "all slowed": lambda workers, services, slots, _: all_slowed(workers, services, slots),
}
HEALTHY = {
    "steady": lambda _, services, slots, random: in_order(99, services, slots, random),
    "cold": lambda _, services, slots, random: in_order(99, services, slots, random, boot=0.3),
    "fast jobs first": lambda _, *rest: fast_first(99, *rest),
    "rising": lambda _, services, slots, random: in_order(
        99, [each * (0.2 + 3 * n / len(services)) for n, each in enumerate(services)], slots, random
    ),
    "sorted": lambda _, services, slots, random: in_order(99, sorted(services), slots, random),
}


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("server", SATURATED)
def test_a_full_server_gets_no_wrong_count_and_no_more_slots(server, lengths):
    for workers, found in runs(SATURATED[server], lengths):
        assert found.served_at_once in (workers, None)
        assert "Add slots" not in found.advice
        assert found.served_at_once or (found.can_find_out and "Find out" in found.advice)


@pytest.mark.parametrize("lengths", LENGTHS)
def test_the_workers_of_a_warm_server_are_mostly_counted(lengths):
    assert sum(found.served_at_once == count for count, found in runs(in_order, lengths, 40)) > 20


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("server", HEALTHY)
def test_a_healthy_server_is_not_called_serialized(server, lengths):
    said = [found.limited_by for _, found in runs(HEALTHY[server], lengths)]
    assert set(said) <= {"slots", "unknown"}
    assert server not in ("steady", "cold") or said.count("slots") >= 11


def test_more_slots_are_advised_where_jobs_were_no_quicker_with_less_company():
    assert sum("Add slots" in found.advice for _, found in runs(HEALTHY["steady"], "similar")) >= 7


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("backend", [1, 0.01])
def test_a_rate_limit_that_delays_has_no_count_of_workers(lengths, backend):
    def model(workers, services, slots, random):
        return paced(0.05, [each * backend for each in services], slots)

    for _, found in runs(model, lengths):
        assert found.served_at_once is None and "Add slots" not in found.advice
