"""Answering the plots: a run's history as curves, with what it waited for and what happened."""

import asyncio
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from scheduler.analysis import curves as shapes
from scheduler.analysis.curves import Curves, Grid
from scheduler.analysis.load_curves import load_curves
from scheduler.api.plots import Layer, Series, Stretch
from scheduler.api.queries import Plotted
from scheduler.core.found_limit import Kind
from scheduler.core.lane import Lane
from scheduler.core.limits import Rate
from scheduler.model.events import Event
from scheduler.model.history import History, Page, joined
from scheduler.model.samples import BINDINGS
from scheduler.session.lane_list import LaneList
from scheduler.session.sampling import leading_rate
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.plots import events_between
from scheduler.store.schema import storable
from scheduler.system.clock import monotonic

_ROUND_SPANS = (10, 20, 30, 45, 60, 90, 120, 180, 240, 300, 450, 600, 900, 1200, 1800, 3600, 7200)
_POINTS_OF_LOOK_BACK = 300
_MOST_EVENTS = 1000
_SUMMED = ("succeeded", "failed", "throttled", "tokens")
_OF_MODELS = ("first_token", "first_token_p95", "between_tokens", "output_tokens")
_IN_A_LAYER = ("active", "waiting", "spend", "rate", *_SUMMED)


async def run_series(run: Session, lanes: LaneList, query: Plotted) -> Series:
    core, observed = run.engine.core, run.recorder.observed
    history, numbers = observed.history, observed.sampler.number_of
    # While it stands still no samples are taken, but its clock goes on.
    now = run.engine.wall(monotonic())
    frame, grid = _frame(history, query, now, goes_on=core.unfinished and not observed.is_sampling)
    chosen = core.lane_named.get(query.lane) if query.lane is not None else None
    drawn = [lane for lane in ([chosen] if chosen else lanes.plotted()) if lane.name in numbers]
    of_the_run = leading_rate(core.limiter.limits)
    own = [_rate_of(lane) for lane in drawn]
    rates = [rate for rate in ((*own, of_the_run) if chosen else (of_the_run, *own)) if rate]
    page = await _read(history, grid, [numbers[lane.name] for lane in drawn], rates)

    whole = shapes.run_columns(page)
    curves, smoothing = shapes.curves_of(whole, grid, of_the_run)
    is_bursty = of_the_run is not None and smoothing.window >= of_the_run.period
    least = smoothing if is_bursty else shapes.NO_SMOOTHING
    columns = [shapes.lane_columns(page, numbers[lane.name]) for lane in drawn]
    parts = [shapes.curves_of(c, grid, rate, least) for c, rate in zip(columns, own, strict=True)]
    names: list[tuple[str, int | None]] = [(lane.name, lanes.colour_of(lane)) for lane in drawn]
    if chosen is not None:  # Older run files have no figures by lane.
        # Tokens are timed for the whole run, so they are a lane's only if it is the only one.
        of_models = {name: curves[name] for name in _OF_MODELS if len(numbers) == 1}
        curves = parts[0][0] | of_models if parts else {n: each[:0] for n, each in curves.items()}
    elif parts and len(grid.times):
        rest = shapes.remainder(whole, columns)
        if rest["waiting"].any() or np.ptp(rest["succeeded"] + rest["failed"]) > 0:
            parts.append(shapes.curves_of(rest, grid, of_the_run, least))
            names.append(("other lanes", None))
        curves |= {name: np.sum([part[name] for part, _ in parts], axis=0) for name in _SUMMED}
    return Series(
        **frame,
        curves=curves,
        layers=[
            Layer(name, colour, {field: part[field] for field in _IN_A_LAYER})
            for (name, colour), (part, _) in zip(names, parts, strict=True)
        ],
        stretches=_stretches(curves, history.lane_names if lanes.count > 1 else []),
        events=await _events(run, frame["start"], frame["end"], grid.step, chosen),
        period=rates[0].period if rates else 1.0,
        window=max((used.window for _, used in parts), default=smoothing.window),
    )


async def load_series(run: Session, history: History, query: Plotted) -> Series:
    frame, grid = _frame(history, query, run.engine.wall(monotonic()), goes_on=False)
    page = await _read(history, grid, [], [])
    curves, window = load_curves(shapes.run_columns(page), grid)
    events = await _events(run, frame["start"], frame["end"], grid.step, None)
    return Series(**frame, curves=curves, events=events, window=window)


def _rate_of(lane: Lane) -> Rate | None:
    """Its throughput is averaged over that period, or a window's bursts would look like excess."""
    limits = lane.limiter.limits
    found = (each.rate for each in lane.finder.limits if each.kind is not Kind.BUCKET)
    return leading_rate(replace(limits, rates=(*limits.rates, *filter(None, found))))


def _frame(
    history: History, query: Plotted, now: float, *, goes_on: object
) -> tuple[dict[str, Any], Grid]:
    """The times of a `Series`. A run that is shorter than the span begins at its left edge."""
    first = now if history.first_time is None else history.first_time
    last = max(first + history.length, now if goes_on else 0.0)
    span = query.span or max(last - first, _ROUND_SPANS[0])
    if query.end is None:
        span = min(span, next((each for each in _ROUND_SPANS if each >= last - first), span))
    end = max(last, first + span) if query.end is None else query.end
    step = shapes.step_for(span, query.points)
    frame = {"start": end - span, "end": end, "first": first, "last": last}
    return frame, shapes.grid_of(end - span, end, step, first, last)


async def _read(history: History, grid: Grid, lanes: list[int], rates: list[Rate]) -> Page:
    """The grid's samples, after coarser ones from which its first averages are taken."""
    if not len(grid.times):
        return joined([])
    start, end, slices = grid.times[0], grid.times[-1], Slices()
    reach = shapes.look_back(grid.step, max((rate.period for rate in rates), default=0))

    async def between(start: float, end: float, step: float) -> Page:
        pages = []
        for samples, changes in history.pages(start, end, step):
            pages.append(Page(samples, changes[np.isin(changes[:, 1], lanes)]))
            await slices.give_way()
        return joined(pages)

    if (coarser := reach / _POINTS_OF_LOOK_BACK) <= 4 * grid.step:
        return await between(start - reach, end, grid.step)
    early, own = await between(start - reach, start, coarser), await between(start, end, grid.step)
    join = own.samples[:1, 0].min(initial=np.inf)
    return joined([Page(*(rows[rows[:, 0] < join] for rows in early)), own])


def _stretches(curves: Curves, lane_names: list[str]) -> list[Stretch]:
    """Each point tells of the time since the one before."""
    times, bindings = curves["time"], curves["binding"][1:].astype(int)
    culprits = curves.get("culprit", np.full(len(times), -1))[1:].astype(int)
    changes = np.flatnonzero((np.diff(bindings) != 0) | (np.diff(culprits) != 0)) + 1
    return [
        Stretch(
            float(times[first]),
            float(times[last]),
            BINDINGS[bindings[first]],
            lane_names[culprits[first]] if lane_names and culprits[first] >= 0 else "",
        )
        for first, last in pairwise([0, *changes, len(bindings)] if len(bindings) else [])
    ]


async def _events(
    run: Session, start: float, end: float, step: float, lane: Lane | None
) -> list[Event]:
    """With a lane, the program's news of other lanes is left out."""
    recorder = run.recorder
    if recorder.event_count > len(recorder.events) and recorder.events[0].time > start:
        events = await asyncio.to_thread(events_between, run.file, start, end, 2 * step)
    else:
        latest = takewhile(lambda event: event.time >= start, reversed(recorder.events))
        events = [event for event in latest if event.time <= end][::-1]
    if lane is not None:
        others = run.engine.core.lane_named.keys() - {lane.name}
        events = [event for event in events if event.text.partition(": ")[0] not in others]
    stride = len(events) // _MOST_EVENTS + 1
    return [
        event._replace(text=storable(event.text))
        for number, event in enumerate(events)
        if not number % stride or event.kind == "operator"
    ][-2 * _MOST_EVENTS :]
