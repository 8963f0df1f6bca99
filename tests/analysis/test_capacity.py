import pytest

from scheduler.analysis.capacity import Scaling, capacity_of
from scheduler.model.probe import Step


def steps(latency, *, last=None, error=0.05, cpu=0.05, ladder=(1, 2, 4, 8, 16)):
    tried = [Step(slots, 24, latency(slots), error, cpu) for slots in ladder]
    return [*tried, Step(1, 24, last or latency(1), error, cpu)]


@pytest.mark.parametrize(("workers", "enough"), [(1, 2), (2, 3), (4, 5), (7, 9)])
def test_throughput_that_levels_off_gives_the_count(workers, enough):
    found = capacity_of(steps(lambda slots: 0.1 * max(slots / workers, 1)))
    assert (found.scaling, found.served, found.enough) == (Scaling.LEVELS_OFF, workers, enough)


@pytest.mark.parametrize(
    ("tried", "scaling"),
    [
        (steps(lambda slots: 0.1), Scaling.KEEPS_UP),
        (steps(lambda slots: 0.1 * max(slots / 13, 1), error=0.02), Scaling.UNCLEAR),
        (steps(lambda slots: 0.1 * max(slots / 8, 1), error=0.4), Scaling.UNCLEAR),
        (steps(lambda slots: 0.1 + 0.02 * slots, last=0.5), Scaling.DRIFTED),
        (steps(lambda slots: 0.002 * slots, cpu=0.9), Scaling.CLIENT),
        (steps(lambda slots: 0.1 * slots)[:-1], Scaling.UNCLEAR),
        (steps(lambda slots: 0.1, ladder=(1,)), Scaling.UNCLEAR),
        ([], Scaling.UNCLEAR),
    ],
)
def test_anything_else_gives_none(tried, scaling):
    found = capacity_of(tried)
    assert (found.scaling, found.served, found.enough) == (scaling, None, None)
