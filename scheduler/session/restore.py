"""Putting a run back as its file left it.

The file is the whole truth, so a crash and a clean close are reopened in the same way. Jobs get
their old numbers, places and states. Recent attempts are charged to the limits again, so that a
restart grants nothing. What the file cannot say is whether a job that was in flight took effect:
it is queued again if repeating it is safe, and otherwise ends unknown. If the write-ahead log was
lost, any waiting job may have been sent, and the same rule decides for each of them.

Holds are not put back, since their cause may be gone; if it is not, the next attempt finds it.
The engine must be suspended throughout, because the work gives way to the loop as it goes.
"""

import json
import time
from functools import lru_cache

from scheduler.analysis.attempts import KEPT
from scheduler.config.job_ids import NO_FILE
from scheduler.core.limits import ONE_REQUEST, Cost
from scheduler.core.start_conditions import Trial
from scheduler.core.states import ENDED, QUEUED, RUNNING, SUCCEEDED, UNKNOWN, State
from scheduler.core.tokens import PLAIN, JobSize
from scheduler.engine.engine import Engine
from scheduler.engine.preparing import longest_period
from scheduler.model.settings import rules_of, settings_from
from scheduler.model.work import Hop, Work
from scheduler.session.found_limits import restore_limits
from scheduler.session.recorder import EVENTS_SHOWN, Recorder
from scheduler.session.slices import Slices
from scheduler.session.studies import saved_latency, saved_token_figures
from scheduler.store import meta
from scheduler.store.attempts import latest_timings
from scheduler.store.file import RunFile
from scheduler.store.results import total_charge
from scheduler.store.saved_run import (
    arrivals_since,
    event_count,
    next_serial,
    saved_events,
    saved_jobs,
    saved_outcomes,
)
from scheduler.store.schema import SCRIPT_FUNCTION
from scheduler.system.clock import monotonic

# An attempt cut off by a crash has no arrival time, and may have arrived this much later.
_UNKNOWN_ARRIVAL = 1.0
# Stored times and the present are each read from the wall clock, which is coarse on Windows.
_WALL_CLOCK_ERROR = 2 * time.get_clock_info("time").resolution
_CRASH_NOTE = "the program stopped while it was in flight, so it may have taken effect"
_LOST_LOG_NOTE = "the run's latest records were lost, so it may have been sent"


@lru_cache(maxsize=4096)
def _job_size(text: str) -> JobSize:
    return JobSize(*json.loads(text)) if text else PLAIN


async def restore(engine: Engine, file: RunFile, recorder: Recorder) -> None:
    core, now = engine.core, monotonic()
    engine.router.pins.update(file.meta(meta.PINS))
    engine.timetable.stop()
    core.limiter.paused_by_operator = file.meta(meta.PAUSED)
    for name in file.meta(meta.PAUSED_LANES):
        core.lane(name, now).limiter.paused_by_operator = True
    if trial := file.meta(meta.TRIAL):
        core.trial = Trial(trial.size, set(trial.jobs))
    recorder.writer.delete_unfinished_imports()
    await recorder.writer.flush()
    await _restore_jobs(engine, file, recorder)
    recorder.facts.restore_moves(file.meta(meta.MOVED))
    in_flight = await _restore_states(engine, file, recorder)
    await _restore_limit_use(engine, file)
    _settle_in_flight(engine, recorder, in_flight)
    _restore_lanes(engine, file)
    if file.meta(meta.LOST_LOG):
        await _doubt_waiting_jobs(engine, recorder)

    observed = recorder.observed
    observed.load()
    observed.attempts.load(latest_timings(file, KEPT), lambda name: core.lane(name, now).number)
    observed.times.latency, observed.times.tokens = saved_latency(file), saved_token_figures(file)
    recorder.event_count = event_count(file)
    recorder.events.extend(saved_events(file, after=recorder.event_count - EVENTS_SHOWN))
    engine.timetable.restore(file.meta(meta.TEMPORARIES), dict(file.meta(meta.PAUSE_ENDS)))


async def _restore_jobs(engine: Engine, file: RunFile, recorder: Recorder) -> None:
    core, ids, slices, now = engine.core, recorder.ids, Slices(), monotonic()
    table = core.jobs
    origins = {source.number: ids.new_origin(source.name) for source in file.sources()}
    for chunk in saved_jobs(file):
        missing = chunk[-1].job + 1 - len(table)
        table.extend([0] * missing, [0] * missing, [PLAIN] * missing, now)
        recorder.facts.grow(len(table))
        names = dict.fromkeys(saved.lane for saved in chunk)
        lanes = {name: core.lane(name, now).number for name in names}
        queued = []
        for saved in chunk:
            job = saved.job
            ids.add(saved.id, origins.get(saved.source, NO_FILE), saved.line)
            recorder.facts.source[job] = saved.source
            table.lane[job] = lanes[saved.lane]
            table.place(job, saved.priority, saved.position)
            if saved.job_size:
                table.set_job_size(job, _job_size(saved.job_size))
            if not saved.source and saved.line == SCRIPT_FUNCTION and saved.state != SUCCEEDED:
                engine.works[job] = Work(saved.id, call=_lost_function, repeatable=False)
            if saved.state in ENDED:
                table.move(job, State(saved.state))
            elif saved.state != RUNNING:
                queued.append(job)
        core.backlog.enqueue_new(queued)
        await slices.give_way()


def _lost_function() -> None:
    raise RuntimeError("it is a function of the script that made this run: run that script again")


async def _restore_states(engine: Engine, file: RunFile, recorder: Recorder) -> list[int]:
    """Gives the jobs that were in flight."""
    core, facts, slices, in_flight = engine.core, recorder.facts, Slices(), []
    for chunk in saved_outcomes(file):
        for saved in chunk:
            job, state = saved.job, saved.state
            core.jobs.tries[job], facts.attempt[job] = saved.tries, saved.attempt
            if saved.waited is not None and saved.took is not None:
                facts.waited[job], facts.took[job] = saved.waited, saved.took
            facts.spend[job] = saved.spend or 0
            facts.set_outcome(
                job, state, saved.note, saved.kind, saved.status, saved.message, saved.flag
            )
            if state == SUCCEEDED:
                core.lane_of(job).worked = True
            elif state == RUNNING:
                in_flight.append(job)
            if saved.hop:
                engine.follow(job, Hop(*json.loads(saved.hop)))
        await slices.give_way()
    return in_flight


async def _restore_limit_use(engine: Engine, file: RunFile) -> None:
    core, settings, slices = engine.core, engine.settings, Slices()
    core.next_serial = next_serial(file)
    core.budget.charged = total_charge(file)
    found = file.meta(meta.FOUND)
    periods = (limit.span for limits in found.values() for limit in limits)
    longest = max(60.0, longest_period(settings, file.meta(meta.TEMPORARIES)), *periods)
    now = monotonic()
    wall = engine.wall(now) - _WALL_CLOCK_ERROR
    for chunk in arrivals_since(file, wall - longest, _UNKNOWN_ARRIVAL):
        for arrival in chunk:
            inputs, outputs = arrival.input_tokens, arrival.output_tokens
            cost = Cost(arrival.requests, inputs + outputs, inputs, outputs)
            if cost == ONE_REQUEST:
                cost = ONE_REQUEST  # The limiters know this very object, and are quicker with it.
            arrived = now - max(wall - arrival.time, 0)
            lane = core.lane(arrival.lane, now)
            for limiter in (*lane.limiters, core.limiter):
                limiter.record(cost, arrived)
            if arrival.lane in found and not arrival.was_refused:
                lane.finder.traffic.add_start(arrived)
                lane.finder.traffic.ends.append(arrived)
        await slices.give_way()
    restore_limits(engine, found)


def _restore_lanes(engine: Engine, file: RunFile) -> None:
    """Call it once the jobs are back: those that an edit made too large wait, as they did."""
    core, now = engine.core, monotonic()
    for name, until in file.meta(meta.THROTTLES).items():
        core.lane(name, now).limiter.throttled_until = now + until - engine.wall(now)
    for name, dollars in file.meta(meta.OVERRUNS).items():
        core.lane(name, now).overrun = dollars
    saved, lowered = settings_from(file.meta(meta.SETTINGS)), set(file.meta(meta.LOWERED))
    for limiter in (core.limiter, *(lane.limiter for lane in core.lanes)):
        was, stated = rules_of(saved, limiter.name), rules_of(engine.settings, limiter.name)
        if limiter.name in lowered or (
            was != stated and stated.limits().fits_less_than(was.limits())
        ):
            limiter.lowered_at = now


def _settle_in_flight(engine: Engine, recorder: Recorder, jobs: list[int]) -> None:
    core = engine.core
    for job in jobs:
        if is_safe_to_repeat(engine, recorder, job):
            core.backlog.enqueue(job)
            recorder.states_changed([job])
        else:
            core.jobs.move(job, UNKNOWN)
            recorder.states_changed([job], _CRASH_NOTE)


async def _doubt_waiting_jobs(engine: Engine, recorder: Recorder) -> None:
    core, slices = engine.core, Slices()
    for job, state in enumerate(core.jobs.state):
        if state == QUEUED and not is_safe_to_repeat(engine, recorder, job):
            core.backlog.take(job, UNKNOWN)
            recorder.states_changed([job], _LOST_LOG_NOTE)
        await slices.give_way()
    recorder.writer.set_meta(meta.LOST_LOG, False)


def is_safe_to_repeat(engine: Engine, recorder: Recorder, job: int) -> bool:
    spec, hop, router = recorder.work_of(job).spec, engine.hops.get(job), engine.router
    assert spec is not None
    config = router.config(engine.core.lane_of(job).name)
    return router.is_repeatable(spec, config) or (hop is not None and hop.method == "GET")
