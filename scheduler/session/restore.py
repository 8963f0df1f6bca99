"""Putting a run back as its file left it."""

import json
import time
from functools import lru_cache

from scheduler.analysis.study import saved_history, successful_latencies
from scheduler.core.limits import ONE_REQUEST, Cost
from scheduler.core.start_conditions import Trial
from scheduler.core.states import ENDED, QUEUED, RUNNING, SUCCEEDED, UNKNOWN, State
from scheduler.core.tokens import PLAIN, JobSize
from scheduler.engine.engine import Engine
from scheduler.model.events import Event
from scheduler.model.settings import lane_settings, settings_from
from scheduler.model.work import Hop
from scheduler.session.recorder import EVENTS_SHOWN, Recorder
from scheduler.session.slices import Slices
from scheduler.store.file import RunFile
from scheduler.store.results import CRASH_NOTE, error_of_job, total_charge
from scheduler.system.clock import monotonic

_CHUNK = 1000
# An attempt cut off by a crash has no arrival time, and may have arrived this much later.
_UNKNOWN_ARRIVAL = 1.0
# Stored times and the present are each read from the wall clock, which is coarse on Windows.
_WALL_CLOCK_ERROR = 2 * time.get_clock_info("time").resolution
_LOST_LOG_NOTE = "the run's latest records were lost, so it may have been sent"


@lru_cache(maxsize=4096)
def _job_size(text: str) -> JobSize:
    return JobSize(*json.loads(text)) if text else PLAIN


async def restore(engine: Engine, file: RunFile, recorder: Recorder) -> None:
    core, db, now = engine.core, file.db, monotonic()
    engine.router.pins.update(file.meta("pins", {}))
    core.limiter.paused = file.meta("paused", False)
    for name in file.meta("paused_lanes", []):
        core.lane(name, now).limiter.paused = True
    if trial := file.meta("trial"):
        core.trial = Trial(trial["size"], set(trial["jobs"]))
    # Jobs without a source are what is left of an import that never finished.
    recorder.writer.execute(
        "DELETE FROM jobs WHERE source != 0 AND source NOT IN (SELECT number FROM sources)"
    )
    await recorder.writer.flush()
    await _restore_jobs(engine, file, recorder)
    in_flight = await _restore_states(engine, file, recorder)
    await _restore_limit_use(engine, file)
    _settle_in_flight(engine, recorder, in_flight)
    _restore_lanes(engine, file)
    if file.meta("lost_log"):
        await _doubt_waiting_jobs(engine, recorder)

    observed = recorder.observed
    observed.history, observed.tallies = saved_history(file)
    observed.attempts.load(db, lambda name: core.lane(name, now).number)
    observed.latency = successful_latencies(file)
    latest = db.execute("SELECT * FROM events ORDER BY number DESC LIMIT ?", (EVENTS_SHOWN,))
    for number, *event in latest:
        recorder.events.appendleft(Event(*event))
        recorder.event_count = max(recorder.event_count, number)


async def _restore_jobs(engine: Engine, file: RunFile, recorder: Recorder) -> None:
    core, facts, slices, now = engine.core, recorder.facts, Slices(), monotonic()
    table = core.jobs
    rows = file.db.execute(
        "SELECT job, id, lane, coalesce(p.priority, j.priority), coalesce(p.position, j.position),"
        " demand, coalesce(state, 1) FROM jobs j LEFT JOIN places p USING (job)"
        " LEFT JOIN states USING (job) ORDER BY job"
    )
    while chunk := rows.fetchmany(_CHUNK):
        missing = chunk[-1][0] + 1 - len(table)
        table.extend([0] * missing, [0] * missing, [PLAIN] * missing, now)
        facts.grow(len(table))
        queued = []
        for job, id, lane, priority, position, job_size, state in chunk:
            facts.id_hash[job] = hash(id)
            table.lane[job] = core.lane(lane, now).number
            table.place(job, priority, position)
            if job_size:
                table.set_job_size(job, _job_size(job_size))
            if state in ENDED:
                table.move(job, State(state))
            elif state != RUNNING:
                queued.append(job)
        core.backlog.enqueue_new(queued)
        await slices.give_way()


async def _restore_states(engine: Engine, file: RunFile, recorder: Recorder) -> list[int]:
    core, facts, slices, in_flight = engine.core, recorder.facts, Slices(), []
    rows = file.db.execute(
        "SELECT s.job, state, tries, attempt, note, hop, status, kind, message, flag,"
        " started - queued, ended - started FROM states s JOIN jobs USING (job)"
        " LEFT JOIN attempts a ON a.serial = s.attempt"
    )
    while chunk := rows.fetchmany(_CHUNK):
        for (
            job,
            state,
            tries,
            attempt,
            note,
            hop,
            status,
            kind,
            message,
            flag,
            waited,
            took,
        ) in chunk:
            core.jobs.tries[job], facts.attempt[job] = tries, attempt
            if took is not None:
                facts.waited[job], facts.took[job] = waited, took
            error = error_of_job(state, note, kind, message) or {"kind": "", "message": ""}
            facts.set_outcome(job, status, error["kind"], error["message"], flag)
            if state == SUCCEEDED:
                core.lane_of(job).worked = True
            elif state == RUNNING:
                in_flight.append(job)
            if hop:
                engine.follow(job, Hop(*json.loads(hop)))
        await slices.give_way()
    return in_flight


async def _restore_limit_use(engine: Engine, file: RunFile) -> None:
    core, settings, slices = engine.core, engine.settings, Slices()
    [core.next_serial] = file.db.execute(
        "SELECT coalesce(max(serial) + 1, 0) FROM attempts"
    ).fetchone()
    core.budget.charged = total_charge(file)
    every = (rules.limits().windows() for rules in (settings, *settings.lanes.values()))
    longest = max([60.0, *(r.period for windows in every for rates in windows for r in rates)])
    now = monotonic()
    wall = engine.wall(now) - _WALL_CLOCK_ERROR
    rows = file.db.execute(
        "SELECT coalesce(arrived, started + ?), lane, requests, charged_input, charged_output"
        " FROM attempts WHERE started > ? ORDER BY 1",
        (_UNKNOWN_ARRIVAL, wall - longest - _UNKNOWN_ARRIVAL),
    )
    while chunk := rows.fetchmany(_CHUNK):
        for arrived, name, requests, given, taken in chunk:
            cost = Cost(requests, given + taken, given, taken)
            for limiter in (*core.lane(name, now).limiters, core.limiter):
                limiter.record(
                    ONE_REQUEST if cost == ONE_REQUEST else cost, now - max(wall - arrived, 0)
                )
        await slices.give_way()


def _restore_lanes(engine: Engine, file: RunFile) -> None:
    """Call it once the jobs are back: those that an edit made too large wait, as they did."""
    core, now = engine.core, monotonic()
    for name, until in file.meta("throttles", {}).items():
        core.lane(name, now).limiter.throttled_until = now + until - engine.wall(now)
    for name, dollars in file.meta("overruns", {}).items():
        core.lane(name, now).overrun = dollars
    saved, lowered = settings_from(file.meta("settings", {})), file.meta("lowered", [])
    for limiter in (core.limiter, *(lane.limiter for lane in core.lanes)):
        rules = saved if limiter.name is None else lane_settings(saved, limiter.name)
        if limiter.name in lowered or limiter.limits.fits_less_than(rules.limits()):
            limiter.lowered_at = now


def _settle_in_flight(engine: Engine, recorder: Recorder, jobs: list[int]) -> None:
    core = engine.core
    for job in jobs:
        if _is_safe_to_repeat(engine, recorder, job):
            core.backlog.enqueue(job)
            recorder.states_changed([job])
        else:
            core.jobs.move(job, UNKNOWN)
            recorder.states_changed([job], CRASH_NOTE)


async def _doubt_waiting_jobs(engine: Engine, recorder: Recorder) -> None:
    core, slices = engine.core, Slices()
    for job, state in enumerate(core.jobs.state):
        if state == QUEUED and not _is_safe_to_repeat(engine, recorder, job):
            core.backlog.take(job, UNKNOWN)
            recorder.states_changed([job], _LOST_LOG_NOTE)
        await slices.give_way()
    recorder.writer.set_meta("lost_log", False)


def _is_safe_to_repeat(engine: Engine, recorder: Recorder, job: int) -> bool:
    spec, hop, router = recorder.work_of(job).spec, engine.hops.get(job), engine.router
    assert spec is not None
    config = router.config(engine.core.lane_of(job).name)
    return router.is_repeatable(spec, config) or (hop is not None and hop.method == "GET")
