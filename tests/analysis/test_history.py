"""A run's history keeps its detail in bounded memory, and its curves are true."""

import tracemalloc

import numpy as np
import pytest

from scheduler.analysis import curves
from scheduler.core.limits import parse_rate
from scheduler.model import history as history_module
from scheduler.model.history import History
from scheduler.model.samples import COLUMN, LANE_COLUMN, Sample

HOUR = 3600


def filled(history, disk, start, end, lanes=3):
    """Lane n does n jobs a second, and 99 slots are active for one sample."""
    for step in range(start * 4, end * 4):
        moment, rows = step / 4, np.zeros((lanes, len(LANE_COLUMN)))
        rows[:, LANE_COLUMN["succeeded"]] = np.arange(lanes) * moment
        total = rows[:, LANE_COLUMN["succeeded"]].sum()
        history.append(Sample(moment, 99 if step == 5000 else 1, succeeded=total), rows)
        if not step % 500:
            disk |= history.take_unsaved()
    disk |= history.take_unsaved()
    return history


def test_any_zoom_reads_few_samples_and_old_ones_keep_their_detail():
    disk = {}
    history = filled(History(disk.get), disk, 0, HOUR)
    reopened = History(disk.get)
    reopened.carry_on(history.starts, ["a", "b", "c"])
    filled(reopened, disk, HOUR, 2 * HOUR)
    for start, end in ((0, 2 * HOUR), (1200, 1300), (HOUR - 600, HOUR + 600)):
        step = curves.step_for(end - start, 600)
        page = reopened.read(start, end, step)
        times = page.samples[:, 0]
        assert len(times) < 1500 and times[0] <= start and times[-1] >= end - 0.25
        assert (np.diff(times) > 0).all()
        grid = curves.grid_of(start + 100 * (not start), end, step, 0, 2 * HOUR - 0.25)
        lane, _ = curves.curves_of(curves.lane_columns(page, 2), grid)
        assert lane["succeeded"][-200:] == pytest.approx(2)
    assert reopened.read(1200, 1300, 0.25).samples[:, COLUMN["active"]].max() == 99
    whole = curves.run_columns(reopened.read(0, 2 * HOUR, 60))
    assert whole["busy"][-1] == pytest.approx(2 * HOUR - 0.25 + 98 / 4)


def test_memory_stays_bounded_as_a_run_goes_on(monkeypatch):
    monkeypatch.setattr(history_module, "_CACHED_BYTES", 2**19)

    class Forgetful(dict):
        def __ior__(self, pages):
            return self

    history = filled(History(), Forgetful(), 0, 600, lanes=50)
    tracemalloc.start()
    filled(history, Forgetful(), 600, 1800, lanes=50)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1200 * 4 * 50 * len(LANE_COLUMN) * 8 / 8


def test_the_form_in_one_piece_is_bounded_and_covers_the_whole_run():
    history = History()
    for step in range(30_000):
        history.append(Sample(step / 4, succeeded=step))
    rows = History.from_bytes(history.to_bytes()).read(0, np.inf, 0).samples
    assert len(rows) <= 4800 and (rows[0, 0], rows[-1, COLUMN["succeeded"]]) == (0, 29_999)


@pytest.mark.parametrize("is_spread", [True, False])
def test_throughput_at_a_limit_is_drawn_at_that_limit_even_if_it_comes_in_bursts(is_spread):
    history = History()
    for step in range(2400):
        done = step * 2.5 if is_spread else 600 * (step // 240 + 1) * bool(step)
        history.append(Sample(step / 4, active=1, succeeded=done, rate=10))
    grid = curves.grid_of(200, 590, 0.5, 0, 600)
    columns = curves.run_columns(history.read(0, 600, 0.5))
    drawn, smoothing = curves.curves_of(columns, grid, parse_rate("600/min"))
    assert drawn["succeeded"] * 60 == pytest.approx(600, rel=0.01)
    assert smoothing.window == (2 if is_spread else 60)


@pytest.mark.parametrize("offset", [0, 0.03, 0.2])
def test_slots_that_follow_a_raised_limit_are_never_drawn_above_it(offset):
    history = History()
    for step in range(40):
        slots = 4 if step < 20 else 16
        history.append(Sample(offset + step / 4, active=slots, limit=slots))
    columns = curves.run_columns(history.read(0, 10, 0.25))
    drawn, _ = curves.curves_of(columns, curves.grid_of(1, 9, 0.25, 0, 10))
    assert (drawn["active"] <= drawn["limit"] + 1e-9).all() and drawn["limit"][0] == 4


def test_a_lane_whose_figures_have_fallen_to_zero_survives_reopening():
    for length in range(60, 140, 3):
        disk, history = {}, History()
        for step in range(length):
            lanes = np.zeros((2, len(LANE_COLUMN)))
            lanes[:, LANE_COLUMN["waiting"]] = (step, 5 * (step < length - 9))
            history.append(Sample(step / 4), lanes)
            disk |= history.take_unsaved()
        reopened = History(disk.get)
        reopened.carry_on(history.starts, ["a", "b"])
        for step in range(length, 4 * length):
            reopened.append(Sample(step / 4), reopened.last_lanes)
        assert reopened.last_lanes[:, LANE_COLUMN["waiting"]].tolist() == [length - 1, 0]
