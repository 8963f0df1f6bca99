"""The journal of a run: it writes what the dispatcher does to the run file."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import msgspec

from scheduler.core.attempt import Decision, Verdict
from scheduler.core.budget import NO_CHARGE
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.events import Event
from scheduler.model.spec import JobSpec, decode_spec, encode_spec, raw_json
from scheduler.model.work import Hop, Outcome, Work
from scheduler.session.facts import JobFacts
from scheduler.session.observations import Observations, relative_phases
from scheduler.store.file import RunFile
from scheduler.store.schema import job_size_text
from scheduler.store.specs import SpecReader
from scheduler.store.writer import Writer
from scheduler.system.clock import monotonic

log = logging.getLogger("sluiceway")
EVENTS_SHOWN = 2000
_SAVE_PLOTS_EVERY = 10.0
_NOT_YET_ENDED = (None, None, None, "", 0.0, None, "", "", "", None, None, "", "", "", None, b"")


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Recorder:
    """Turns what the engine does into rows, and stops it when they cannot be kept."""

    def __init__(self, engine: Engine, file: RunFile) -> None:
        self.facts = JobFacts()
        self.observed = Observations(engine)
        self.writer = Writer(file, self)
        self.events: deque[Event] = deque(maxlen=EVENTS_SHOWN)
        self.event_count = 0
        self.version = 0  # grows whenever a job changes
        self._engine = engine
        self.specs = SpecReader(file)
        self._previous: dict[int, int] = {}
        self._unwritten: dict[int, LiveAttempt] = {}
        self._disk_problem: str | None = None
        self._saved_at = 0.0
        self.observed.on_sample.append(self._save_now_and_then)

    def work_of(self, job: int) -> Work:
        spec = decode_spec(self.specs.text_of(job))
        return Work(str(spec.id), spec, timeout=float(spec.timeout) if spec.timeout else None)

    def added(self, job: int, work: Work) -> None:
        core = self._engine.core
        name = getattr(work.call, "__qualname__", None) or type(work.call).__name__
        spec = work.spec or JobSpec(input=raw_json(name))
        spec.id = work.id
        self.facts.grow(len(core.jobs))
        self.facts.id_hash[job] = hash(work.id)
        place = (core.lane_of(job).name, core.jobs.priority[job], core.jobs.position[job])
        texts = (job_size_text(core.jobs.job_size(job)), encode_spec(spec).decode(), "")
        self.writer.put("jobs", (job, work.id, 0, 0, *place, *texts))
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
        message, headers, stderr, body = self._without_secrets(live, outcome)
        ending = (
            live.first_byte and wall(live.first_byte),
            live.first_token and wall(live.first_token),
            wall(live.ended),
            outcome.verdict.name,
            backoff,
            outcome.status,
            outcome.kind,
            message,
            outcome.flag or "",
            usage and usage.input,
            usage and usage.output,
            live.worker,
            as_json(relative_phases(live)) if live.phases else "",
            headers,
            stderr,
            body,
        )
        charge = attempt.charge or NO_CHARGE
        self.writer.put("attempts", self._start_of(live, charge.total) + ending)
        if charge.estimated:
            self.writer.put("estimates", (attempt.serial, charge.estimated))
        self._previous.pop(job, None)
        self._unwritten.pop(job, None)
        hop = (outcome.hop or live.hop) if state in (QUEUED, BACKOFF) else None
        self._put_state(job, state, "", hop)
        self.facts.took[job] = live.ended - (live.sent or attempt.started)
        self.facts.set_outcome(job, outcome.status, outcome.kind, message, outcome.flag)
        self.observed.finished(live, outcome, backoff)
        level = logging.DEBUG if outcome.verdict is Verdict.SUCCEEDED else logging.INFO
        if log.isEnabledFor(level):
            fields = {"correlation_id": live.correlation_id, "job": live.work.id}
            fields |= {"lane": attempt.lane.name, "state": state.label}
            log.log(level, "%s", message or "succeeded", extra={"fields": fields})
        self.writer.then(then)

    def states_changed(self, jobs: Sequence[int], note: str = "") -> None:
        engine = self._engine
        for job in jobs:
            state = engine.core.jobs.state[job]
            self._put_state(job, state, note, engine.hops.get(job))
            if note:
                kind = "too_large" if state == FAILED else "interrupted"
                self.facts.set_outcome(job, None, kind, note, None)

    def places_changed(self, jobs: Sequence[int]) -> None:
        table = self._engine.core.jobs
        self.writer.put_many("places", ((j, table.priority[j], table.position[j]) for j in jobs))
        self.version += 1

    def settings_changed(self) -> None:
        engine = self._engine
        fields = engine.settings.as_dict()
        self.writer.set_meta("settings", fields)
        self.writer.put("limits", (engine.wall(monotonic()), as_json(fields)))

    def noted(self, event: Event) -> None:
        self.events.append(event)
        self.event_count += 1
        self.writer.put("events", (self.event_count, *event))
        if event.kind == "operator":
            self.save_state()

    def pumped(self, now: float) -> None:
        self.version += 1
        self.observed.pumped(now)

    def write_problem(self, problem: str | None) -> None:
        engine, before = self._engine, self._disk_problem
        if before is not None:
            engine.unsuspend(before)
        self._disk_problem = problem
        if problem is not None:
            engine.suspend(problem)
            if self.writer.problem is not None:
                text = f"Nothing starts until this is mended: {problem}"
                engine.note("system", text, logging.WARNING)
        elif before is not None and engine.core.limiter.hold is None:
            engine.note("system", "The run file can be written again")

    def file_changed(self, what_happened: str) -> None:
        engine = self._engine
        engine.core.limiter.hold = what_happened
        engine.note("system", f"The run is held: {what_happened}", logging.WARNING)
        engine.withdraw_unsent()

    def save_state(self) -> None:
        engine, put = self._engine, self.writer.set_meta
        core, counts = engine.core, engine.core.jobs.counts
        put("paused", core.limiter.paused)
        put("paused_lanes", [lane.name for lane in core.lanes if lane.limiter.paused])
        limiters, now = (core.limiter, *(lane.limiter for lane in core.lanes)), monotonic()
        throttles = {g.name: g.throttled_until for g in limiters if g.throttled_until > now}
        put("throttles", {name: engine.wall(until) for name, until in throttles.items()})
        put("lowered", [limiter.name for limiter in limiters if limiter.lowered_at > -inf])
        put("overruns", {lane.name: lane.overrun for lane in core.lanes if lane.overrun})
        put("pins", engine.router.pins)
        put("trial", core.trial and {"size": core.trial.size, "jobs": sorted(core.trial.jobs)})
        left = core.unfinished + counts[UNKNOWN]
        total = left + counts[SUCCEEDED] + counts[FAILED] + counts[CANCELLED]
        put("summary", {"total": total, "left": left, "failed": counts[FAILED]})

    def save_plots(self) -> None:
        self.writer.set_meta("history", self.observed.history.to_bytes())
        self.writer.set_meta("tallies", msgspec.to_builtins(self.observed.tallies))

    def _without_secrets(
        self, live: LiveAttempt, outcome: Outcome
    ) -> tuple[str, str, bytes | None, bytes]:
        """Its message, headers, stderr and body. Even a success can echo a key."""
        masker, spec = self._engine.secrets.masker, live.work.spec
        headers = msgspec.json.encode(outcome.headers) if outcome.headers else b""
        hide = masker.known_in_data
        if outcome.verdict is not Verdict.SUCCEEDED and spec is not None and spec.url is None:
            masker = masker.knowing(spec.typed_secrets())
            hide = masker.known_in
        stderr = outcome.stderr and hide(outcome.stderr)
        return masker.known(outcome.message), hide(headers).decode(), stderr, hide(outcome.body)

    def _put_start(self, live: LiveAttempt) -> None:
        row = self._start_of(live, live.attempt.reserved) + _NOT_YET_ENDED
        self.writer.put("attempts", row)
        self._put_state(live.attempt.job, RUNNING, "", live.hop)

    def _save_now_and_then(self) -> None:
        while self._unwritten:
            self._put_start(self._unwritten.popitem()[1])
        if monotonic() - self._saved_at > _SAVE_PLOTS_EVERY:
            self._saved_at = monotonic()
            self.save_plots()
            self.save_state()

    def _start_of(self, live: LiveAttempt, spend: float) -> tuple[object, ...]:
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
        self.writer.put("states", (job, int(state), tries, last, note, as_json(hop) if hop else ""))
        self.version += 1
