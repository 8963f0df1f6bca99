"""The journal of a run: it writes what the engine does to the run file.

Two orderings keep a job from being lost or paid for twice. An attempt that must not be repeated
is on disk as started before it is sent, and every attempt is on disk as ended before its slot is
freed or anyone is told. The engine hands over what comes next as a callback, and the writer calls
it after the commit. An attempt that is safe to repeat does not wait: if a crash loses its start,
the job is still queued in the file, which is where reopening would put it anyway.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scheduler.analysis.failures import MOST_GROUPS, group_failures
from scheduler.config.job_ids import UsedIds
from scheduler.core.attempt import Decision, Verdict
from scheduler.core.budget import NO_CHARGE
from scheduler.core.states import BACKOFF, FAILED, QUEUED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Wait
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.events import Event
from scheduler.model.failures import FailureGroup, JobFailure
from scheduler.model.spec import JobSpec, decode_spec, encode_spec, raw_json
from scheduler.model.work import Hop, Outcome, Work, work_for
from scheduler.providers.answer_columns import UNFIT
from scheduler.session.facts import JobFacts
from scheduler.session.observations import Observations, relative_phases
from scheduler.session.recipes import Recipes
from scheduler.session.saved_state import NEEDS_OPERATOR, save_state
from scheduler.session.stored_replies import without_secrets
from scheduler.store import meta
from scheduler.store.batches import last_success
from scheduler.store.failures import failure_of
from scheduler.store.file import RunFile
from scheduler.store.schema import (
    SCRIPT_FUNCTION,
    AnswerRow,
    AttemptRow,
    JobRow,
    SourceRow,
    StateRow,
    as_json,
    job_size_text,
    stored_headers,
)
from scheduler.store.specs import SpecReader
from scheduler.store.writer import Writer
from scheduler.system.clock import monotonic

log = logging.getLogger("sluiceway")
EVENTS_SHOWN = 2000
_SAVE_PLOTS_EVERY = 10.0

# The fields of an AttemptRow that are known once it has started.
_Start = tuple[int, int, int, str, int, float, float, float | None, int, int, int, float]


class Recorder:
    """Turns what the engine does into rows, and stops it when they cannot be kept.

    It also keeps in memory what the faces show of those rows: `facts`, `observed` and `events`.
    """

    def __init__(self, engine: Engine, file: RunFile) -> None:
        self.facts = JobFacts()
        self.recipes = Recipes(file)
        self.ids = UsedIds()
        self.observed = Observations(engine, file)
        self.writer = Writer(file, self)
        self.events: deque[Event] = deque(maxlen=EVENTS_SHOWN)
        self.event_count = 0
        self.operator_acts = 0
        self.version = 0  # grows whenever a job changes
        self.edits = 0  # grows whenever a job's row or stored answer is changed
        self.is_loading = False  # A load test's figures matter more than its file, so it goes on.
        self.on_file_changed: list[Callable[[], object]] = []
        self.specs = SpecReader(file)
        self._engine, self._file = engine, file
        self._previous: dict[int, int] = {}  # the serial before each running job's present one
        self._unwritten: dict[int, LiveAttempt] = {}
        self._disk_problem: str | None = None
        self._saved_at = 0.0
        self._state_is_stale = self._moves_are_stale = False
        self._idle_wait: Wait | None = None  # why nothing runs, if that is so
        self.observed.on_sample.append(self._save_now_and_then)

    def work_of(self, job: int) -> Work:
        spec = decode_spec(self.specs.text_of(job))
        work, engine = work_for(spec, str(spec.id)), self._engine
        last = self.facts.attempt[job]
        if (
            last >= 0
            and engine.router.config(engine.core.lane_of(job).name).options.idempotency_key
        ):
            work.answered = last_success(self._file, last)
        return work

    def failure_of(self, job: int) -> JobFailure | None:
        """None unless the job failed or is unknown."""
        return failure_of(self._file, job, self.writer)

    def failure_groups(self, most: int = MOST_GROUPS) -> list[FailureGroup]:
        """Largest first. They are those that `studies.failure_groups` finds in the run's file."""
        table = self._engine.core.jobs
        if not table.counts[FAILED] and not table.counts[UNKNOWN]:
            return []
        self.facts.grow(len(table))
        states = np.array(table.state)
        jobs = np.flatnonzero((states == FAILED) | (states == UNKNOWN))
        return group_failures(jobs, np.array(self.facts.failure)[jobs], self.failure_of, most)

    def added(self, job: int, work: Work) -> None:
        core = self._engine.core
        name = getattr(work.call, "__qualname__", None) or type(work.call).__name__
        spec = work.spec or JobSpec(input=raw_json(name))
        spec.id = work.id
        self.facts.grow(len(core.jobs))
        self.ids.add(work.id)
        self._state_is_stale = True
        self.writer.put_job(
            JobRow(
                job=job,
                id=work.id,
                source=0,
                line=0 if work.spec else SCRIPT_FUNCTION,
                lane=core.lane_of(job).name,
                priority=core.jobs.priority[job],
                position=core.jobs.position[job],
                job_size=job_size_text(core.jobs.job_size(job)),
                spec=encode_spec(spec).decode(),
                cells="",
            )
        )
        self.version += 1

    def started(self, live: LiveAttempt, then: Callable[[LiveAttempt], None] | None) -> None:
        attempt, facts = live.attempt, self.facts
        job = attempt.job
        self._previous[job], facts.attempt[job] = facts.attempt[job], attempt.serial
        facts.waited[job] = attempt.started - live.queued
        if then is None:  # Most end before the next sample, and then need only one row.
            self._unwritten[job] = live
        else:
            self._put_start(live)
            under_a_budget = self._engine.core.budget.cap is not None
            self.writer.then(partial(then, live), sync=under_a_budget or not attempt.repeatable)

    def finished(
        self, live: LiveAttempt, outcome: Outcome, decision: Decision, then: Callable[[], None]
    ) -> None:
        attempt, wall, usage = live.attempt, self._engine.wall, outcome.usage
        job, state = attempt.job, decision.state
        backoff = decision.until - live.ended if state is BACKOFF else 0.0
        message, headers, stderr, body = without_secrets(
            outcome, live.work.spec, live.hop, self._engine.secrets.masker
        )
        charge, flag = attempt.charge or NO_CHARGE, outcome.flag
        if source := self.facts.source[job]:
            reply = body if state is SUCCEEDED else None
            flag = self._read_answer(source, attempt.serial, reply, headers, flag)
        row = AttemptRow(
            *self._start_of(live, charge.total),
            live.first_byte and wall(live.first_byte),
            live.tokens and wall(live.tokens.first),
            wall(live.ended),
            outcome.verdict.name,
            backoff,
            outcome.status,
            outcome.kind,
            message,
            flag or "",
            usage and usage.input,
            usage and usage.output,
            live.worker,
            as_json(relative_phases(live)) if live.phases else "",
            headers,
            stderr,
            body,
        )
        self.writer.put_attempt(row, charge.estimated)
        if live.tokens:
            self.writer.put_stream(attempt.serial, wall(live.tokens.last), live.tokens.pieces)
        self._previous.pop(job, None)
        self._unwritten.pop(job, None)
        hop = (outcome.hop or live.hop) if state in (QUEUED, BACKOFF) else None
        self._put_state(job, state, "", hop)
        self.facts.took[job] = live.ended - (live.sent or attempt.started)
        self.facts.set_outcome(job, state, "", outcome.kind, outcome.status, message, flag)
        self.facts.spend[job] = charge.total
        self.observed.finished(live, outcome, backoff)
        level = logging.DEBUG if outcome.verdict is Verdict.SUCCEEDED else logging.INFO
        if log.isEnabledFor(level):
            fields = {"correlation_id": live.correlation_id, "job": live.work.id}
            fields |= {"lane": attempt.lane.name, "state": state.label}
            log.log(level, "%s", message or "succeeded", extra={"fields": fields})
        self.writer.then(then)

    def states_changed(self, jobs: Sequence[int], note: str = "") -> None:
        table, hops, last = self._engine.core.jobs, self._engine.hops, self.facts.attempt
        states, tries = table.state, table.tries
        self.writer.put_states(
            (j, states[j], tries[j], last[j], note, as_json(hops[j]) if j in hops else "")
            for j in jobs
        )
        self.version += 1
        for job in jobs if note else ():
            self.facts.set_outcome(job, states[job], note)

    def replaced(self, row: JobRow) -> None:
        """The operator has changed the job's request."""
        self.specs.forget()
        self.writer.put_job(row)
        self.facts.source[row.job] = row.source
        self.edits += 1
        self.version += 1

    def read_again(self, job: int) -> None:
        """Fill the columns of the job's present recipe from the reply with which it succeeded."""
        attempt = self._file.attempt(self.facts.attempt[job])
        if attempt is None:
            return
        body, _ = self._file.start_of(attempt.serial, "body", -1)
        source, own_flag = self.facts.source[job], "" if attempt.flag == UNFIT else attempt.flag
        self.writer.put_answer(AnswerRow(attempt.serial, 1, "", ""))  # unless there is more to say
        flag = self._read_answer(source, attempt.serial, body, attempt.headers, own_flag) or ""
        self.writer.set_flag(attempt.serial, flag)
        self.facts.flagged[job] = bool(flag)
        self.edits += 1
        self.version += 1

    def add_sources(self, rows: Sequence[SourceRow]) -> None:
        self.recipes.add(rows)
        self.writer.put_sources(rows)

    def places_changed(self, jobs: Sequence[int]) -> None:
        table = self._engine.core.jobs
        self.writer.put_places((j, table.priority[j], table.position[j]) for j in jobs)
        self._moves_are_stale = True
        self.version += 1

    def settings_changed(self) -> None:
        self.writer.set_meta(meta.SETTINGS, self._engine.settings.as_dict())
        self.limits_changed()

    def limits_changed(self) -> None:
        engine, in_force = self._engine, self._engine.timetable.in_force
        self.writer.put_limits(engine.wall(engine.clock.now()), in_force.as_settings())
        self.writer.set_meta(meta.TEMPORARIES, list(in_force.temporaries.values()))

    def noted(self, event: Event) -> None:
        self.events.append(event)
        self.event_count += 1
        self.writer.put_event(self.event_count, event)
        if event.kind == "operator":
            self.operator_acts += 1
            self.save_state()
        else:  # It may tell of a hold, and a thousand lanes can each get one at once.
            self._state_is_stale = True

    def pumped(self, now: float) -> None:
        self.version += 1
        core = self._engine.core
        if not core.suspensions:  # Closing is one, and must not hide why the run had stopped.
            wait = core.run_wait(now) if core.waiting and not core.running else None
            if wait and wait.cause in NEEDS_OPERATOR and wait != self._idle_wait:
                self._state_is_stale = True
            self._idle_wait = wait
        self.observed.pumped(now)

    def write_problem(self, problem: str | None) -> None:
        engine, before = self._engine, self._disk_problem
        if before is not None:
            engine.unsuspend(before)
        self._disk_problem = problem
        if problem is not None:
            engine.suspend(problem)
            if self.writer.problem is not None:
                until = "The load test goes on unrecorded" if self.is_loading else "Nothing starts"
                text = f"{until} until this is fixed: {problem}"
                engine.note("system", text, logging.WARNING)
        elif before is not None and engine.core.limiter.hold is None:
            engine.note("system", "The run file can be written again")

    def file_changed(self, what_happened: str) -> None:
        engine = self._engine
        engine.core.limiter.hold = what_happened
        effect = "The load test goes on, though" if self.is_loading else "The run is held:"
        engine.note("system", f"{effect} {what_happened}", logging.WARNING)
        engine.withdraw_unsent()
        engine.faults.tell(self.on_file_changed)

    def save_state(self) -> None:
        self._state_is_stale = False
        if self._moves_are_stale:
            self._moves_are_stale = False
            self.writer.set_meta(meta.MOVED, self.facts.saved_moves())
        save_state(self._engine, self.writer, self._idle_wait)

    def save_plots(self) -> None:
        self.observed.save(self.writer)

    def _read_answer(
        self, source: int, serial: int, body: bytes | None, headers: str, flag: str | None
    ) -> str | None:
        """Gives the attempt's flag. One that says more than "unfit" is kept."""
        recipe = self.recipes.recipe(source)
        named = stored_headers(headers) if recipe and recipe.columns else None
        if answer := self.recipes.answer(source, serial, body, named):
            self.writer.put_answer(answer)
        return flag or (UNFIT if answer and answer.problem else None)

    def _put_start(self, live: LiveAttempt) -> None:
        self.writer.put_attempt(AttemptRow(*self._start_of(live, live.attempt.reserved)))
        self._put_state(live.attempt.job, RUNNING, "", live.hop)

    def _save_now_and_then(self) -> None:
        while self._unwritten:
            self._put_start(self._unwritten.popitem()[1])
        if monotonic() - self._saved_at > _SAVE_PLOTS_EVERY:
            self._saved_at = monotonic()
            self.save_plots()
            self.save_state()
        elif self._state_is_stale:
            self.save_state()

    def _start_of(self, live: LiveAttempt, spend: float) -> _Start:
        attempt, wall = live.attempt, self._engine.wall
        return (
            attempt.serial,
            attempt.job,
            self._previous.get(attempt.job, -1),
            attempt.lane.name,
            attempt.slot,
            wall(live.queued),
            wall(live.sent or attempt.started),
            attempt.arrived and wall(attempt.arrived),
            attempt.cost.requests,
            attempt.cost.input_tokens,
            attempt.cost.output_tokens,
            spend,
        )

    def _put_state(self, job: int, state: int, note: str, hop: Hop | None) -> None:
        tries, last = self._engine.core.jobs.tries[job], self.facts.attempt[job]
        self.writer.put_state(
            StateRow(job, int(state), tries, last, note, as_json(hop) if hop else "")
        )
        self.version += 1
