"""Accounts of a whole run: its status for a script, its failures, and its closing summary."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from scheduler.analysis.diagnosis import probe_in_words
from scheduler.api import answers
from scheduler.api.snapshots import RunSnapshot
from scheduler.core.lane import Lane
from scheduler.core.states import BACKOFF, ENDED, QUEUED, UNKNOWN
from scheduler.core.waits import Cause
from scheduler.engine.reasons import describe_wait
from scheduler.formats.result_lines import result_fields
from scheduler.model.settings import lane_settings
from scheduler.model.wording import counted, spending
from scheduler.session.data_columns import flagged_and_unfit
from scheduler.session.found_limits import as_settings
from scheduler.session.session import CLOSING, Session
from scheduler.session.slices import Slices
from scheduler.session.standing import lane_state
from scheduler.store.results import results
from scheduler.system.clock import monotonic

_LINES_OF_A_KIND = 5


async def status_report(run: Session, now: RunSnapshot) -> answers.StatusReport:
    core, counts, slices = run.engine.core, now.counts, Slices()
    states, lanes = np.array(core.jobs.state), list(core.lanes)
    is_waiting = (states == QUEUED) | (states == BACKOFF)
    waiting = np.bincount(np.array(core.jobs.lane)[is_waiting], minlength=len(lanes))
    reports = []
    for lane in sorted(lanes, key=lambda lane: lane.name):
        reports.append(_lane_report(run, lane, int(waiting[lane.number])))
        await slices.give_way()
    unsure = now.seconds_range
    seconds_left = 0.0 if now.state == "finished" else now.seconds_left
    return answers.StatusReport(
        state=now.state,
        live=True,
        waiting=counts.waiting,
        active=counts.active,
        succeeded=counts.succeeded,
        failed=counts.failed,
        cancelled=counts.cancelled,
        unknown=counts.unknown,
        seconds_left=seconds_left and round(seconds_left, 1),
        waiting_for=now.waiting_for,
        slots=now.limits.limits.slots,
        rates=now.limits.limits.rates,
        lanes=reports,
        seconds_range=unsure and (round(unsure[0], 1), round(unsure[1], 1)),
    )


def failure_counts(run: Session) -> list[answers.FailureCount]:
    table, groups = run.engine.core.jobs, run.recorder.failure_groups()
    unknown = np.empty(0, np.int32)
    if table.counts[UNKNOWN]:
        unknown = np.array(run.recorder.facts.failure)[np.array(table.state) == UNKNOWN]
    return [
        answers.FailureCount(
            group.cause,
            group.example.kind,
            group.example.message,
            group.count,
            int((unknown == group.cause).sum()),
        )
        for group in groups
    ]


def run_summary(run: Session) -> answers.RunSummary:
    engine, core, now = run.engine, run.engine.core, monotonic()
    tallies, (flagged, unfit) = run.recorder.observed.tallies, flagged_and_unfit(run)
    given, taken = tallies.input_tokens, tallies.output_tokens
    totals = {
        f"throttled {counted(tallies.throttled, 'time')}": tallies.throttled,
        f"{given:,} tokens in and {taken:,} out": given or taken,
        **dict.fromkeys(_token_times(run), True),
        spending(core.budget.charged): core.budget.charged.total,
        counted(unfit, "unfit answer"): unfit,
        f"{flagged - unfit:,} answers empty, cut short, filtered or refused": flagged - unfit,
        f"{engine.late_replies:,} late replies dropped": engine.late_replies,
    }
    reasons: dict[str, None] = {}
    if core.waiting and CLOSING not in core.suspensions:
        waits = filter(None, (core.lane_wait(lane, now) for lane in core.lanes))
        reasons = dict.fromkeys(describe_wait(wait, core, now, engine.timetable) for wait in waits)
    wait, used = core.run_wait(now), [lane for lane in core.lanes if lane.worked]
    return answers.RunSummary(
        totals=[text for text, applies in totals.items() if applies],
        failures=failure_counts(run)[:_LINES_OF_A_KIND],
        findings=[run.showable(text) for text in islice(_findings(run), _LINES_OF_A_KIND)],
        found_settings=as_settings(used[0].finder.limits, engine.settings)
        if len(used) == 1
        else {},
        waits=[run.showable(reason) for reason in islice(reasons, _LINES_OF_A_KIND)],
        unrecorded=run.recorder.writer.problem or engine.faults.unrecorded,
        lacks_budget=wait is not None and wait.cause is Cause.BUDGET,
    )


def _token_times(run: Session) -> list[str]:
    observed = run.recorder.observed
    figures = observed.times.of_tokens()
    words = figures.in_words(observed.tallies) if figures.first_token.count else {}
    return [f"{label.lower()} {text}" for label, text in words.items() if text]


def _findings(run: Session) -> Iterator[str]:
    if probe := run.recorder.observed.tallies.probe:
        yield probe_in_words(probe)
    for lane in run.engine.core.lanes:
        if lane.finder.found:
            yield f"{lane.name} allows {lane.finder.in_words()}."


def first_answers(run: Session, count: int) -> list[str]:
    lines = []
    for result in islice(results(run.file, ENDED), max(count, 0)):
        fields = result_fields(result)
        text = (result.error and result.error.message) or fields.get("answer") or fields["body"]
        lines.append(f"{result.id}: {' '.join(str(text).split())[:200]}")
    return lines


def _lane_report(run: Session, lane: Lane, waiting: int) -> answers.LaneReport:
    core, now = run.engine.core, monotonic()
    wait = core.lane_wait(lane, now) if lane.queue.size else None
    state = lane_state(core, lane, wait, waiting)
    rules = lane_settings(run.engine.settings, lane.name)
    waiting_for = run.showable(describe_wait(wait, core, now, run.engine.timetable)) if wait else ""
    found = lane.finder.in_words() or None
    return answers.LaneReport(
        lane.name, state, waiting, lane.limiter.active, rules.slots, rules.rates, waiting_for, found
    )
