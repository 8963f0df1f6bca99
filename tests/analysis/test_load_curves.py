"""A load test's plotted throughput, against servers whose truth is known."""

import numpy as np
import pytest

from scheduler.analysis.curves import grid_of, run_columns
from scheduler.analysis.load_curves import load_curves
from scheduler.model.history import History
from scheduler.model.samples import Sample


def plotted(samples):
    history = History()
    for sample in (Sample(0), *samples):
        history.append(sample)
    end = history.length
    return load_curves(run_columns(history.read(0, end, 0.25)), grid_of(0, end, 0.25, 0, end))[0]


def between(curves, name, start, end):
    return curves[name][(curves["time"] > start) & (curves["time"] <= end)]


def quarters(seconds):
    return np.arange(1, 4 * seconds + 1) / 4


def test_the_steps_of_a_sweep_stay_steps():
    times, slots = quarters(8), np.repeat([1, 2, 4, 8], 8)
    totals = np.cumsum(slots * 5)
    rows = zip(times, slots, totals, strict=True)
    curves = plotted(Sample(at, active=n, limit=n, succeeded=total) for at, n, total in rows)
    for step, count in enumerate((1, 2, 4, 8)):
        assert between(curves, "succeeded", 2 * step, 2 * step + 2) == pytest.approx(20 * count)


def test_a_step_with_its_drain_shows_what_two_slow_workers_can_do():
    samples = []
    for slots, began, drained in ((2, 0, 3), (4, 3, 7), (8, 7, 13)):
        for at in began + quarters(drained - began):
            limit = slots if at < began + 3 else 0
            samples.append(Sample(at, active=2, limit=limit, succeeded=2 * int(at)))
    curves = plotted(samples)
    assert curves["succeeded"] == pytest.approx(2, rel=0.05)
    assert np.isnan(between(curves, "limit", 10.25, 13)).all(), "no slots are offered in a drain"


def test_slots_that_are_answered_together_make_no_spikes():
    curves = plotted(Sample(at, active=64, limit=64, succeeded=64 * int(at)) for at in quarters(30))
    assert curves["succeeded"] == pytest.approx(64, rel=0.05)


def test_a_ramp_is_followed_without_lag_until_the_server_is_full():
    def total(at):
        return 5 * at**2 if at < 10 else 500 + 100 * (at - 10)

    curves = plotted(Sample(at, active=1, rate=10 * at, succeeded=total(at)) for at in quarters(20))
    assert between(curves, "succeeded", 1, 9) == pytest.approx(between(curves, "rate", 1, 9), 0.02)
    assert between(curves, "succeeded", 11, 20) == pytest.approx(100)
    assert curves["rate"][-1] == 200


def test_the_foot_of_a_slow_ramp_shows_no_more_than_was_offered():
    curves = plotted(Sample(at, 1, rate=at / 5, succeeded=at**2 // 10) for at in quarters(20))
    assert (between(curves, "succeeded", 0, 20) <= 1.05 * between(curves, "rate", 0, 20)).all()


def test_a_pause_is_flat_and_takes_nothing_from_the_time_around_it():
    times = quarters(30)
    rates = np.where((times > 10) & (times <= 20), 0, 4.0)
    rows = zip(times, rates, np.cumsum(rates / 4), strict=True)
    curves = plotted(Sample(at, active=r / 8, rate=r, succeeded=total) for at, r, total in rows)
    assert not between(curves, "succeeded", 10, 20).any()
    assert between(curves, "succeeded", 0, 10) == pytest.approx(4)
    assert between(curves, "succeeded", 20, 30) == pytest.approx(4)


def test_a_slow_replys_times_are_shown_until_the_next_is_overdue():
    times = {"p50": 3.0, "first_token": 0.5}
    curves = plotted(Sample(at, 1, 1, **(times if at == 3 else {})) for at in quarters(12))
    assert (between(curves, "first_token", 3, 9) == 0.5).all()
    assert np.isnan(between(curves, "p50", 9, 12)).all()
