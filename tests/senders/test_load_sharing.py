"""The arithmetic of several sender processes, and their timers."""

import asyncio
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.load_profile import profile_from
from scheduler.senders.load.alarms import Alarm, ThreadAlarm
from scheduler.senders.load.mix import draws
from scheduler.senders.load.sharing import deal, processes_for, slots_allowed
from scheduler.system.clock import monotonic


@pytest.mark.parametrize(
    ("profile", "cores", "processes"),
    [
        ({"rate": 200}, 64, 1),
        ({"rate": 10, "shape": "ramp", "peak": 10_000}, 64, 4),
        ({"rate": 10_000, "slots": 50}, 64, 1),
        ({"rate": 500_000}, 64, 8),
        ({"slots": 8}, 64, 1),
        ({"slots": 64}, 8, 4),
        ({"slots": 64}, 2, 1),
        ({"slots": 64}, 1, 1),
        ({"slots": 1000, "think_time": 1}, 64, 1),
    ],
)
def test_processes_follow_the_load_and_the_cores(profile, cores, processes):
    assert processes_for(profile_from(profile), cores) == processes


@given(st.integers(0, 30), st.lists(st.integers(0, 12), min_size=1, max_size=5))
def test_no_start_takes_the_total_past_the_slots(slots, held):
    allowed = slots_allowed(slots, held)
    for place, own in enumerate(allowed):
        others = [max(pair) for n, pair in enumerate(zip(held, allowed, strict=True)) if n != place]
        assert not own or own + sum(others) <= slots
    assert sum(slots_allowed(slots, allowed)) == slots


@given(st.integers(1, 20), st.integers(1, 5), st.integers())
def test_every_row_is_used_before_any_repeats(rows, processes, seed):
    def rings():
        return [draws([1] * rows, seed, place, processes) for place in range(processes)]

    shared, everything = rings(), list(range(rows))
    assert sorted(next(shared[place]) for place in deal(rows, [0] * processes)) == everything
    assert all(sorted(islice(ring, rows)) == everything for ring in rings())


@pytest.mark.parametrize("weights", [[1] * 9, [1, 2, 3]])
def test_the_seed_decides_the_order(weights):
    first, again, other = (list(islice(draws(weights, seed, 0, 1), 30)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_process_that_gave_times_back_gets_the_next():
    assert list(deal(5, [4, 2, 3])) == [1, 1, 2, 0, 1]


@pytest.mark.parametrize("kind", [Alarm, ThreadAlarm])
async def test_an_alarm_rings_for_its_earliest_time(kind):
    rung = asyncio.Event()
    alarm = kind(asyncio.get_running_loop(), rung.set)
    for delay in (0.02, -1, 0.003):
        rung.clear()
        alarm.set(monotonic() + 1000)
        alarm.set(at := monotonic() + delay)
        alarm.set(monotonic() + 2000)
        await rung.wait()
        assert monotonic() > at - 0.001
