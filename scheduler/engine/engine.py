"""Drives the core on an asyncio loop, with one timer."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextvars import Context
from dataclasses import replace
from functools import partial
from math import inf
from typing import Literal

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core import steering
from scheduler.core.attempt import Attempt, Decision, Health, Verdict
from scheduler.core.budget import Billing
from scheduler.core.limits import parse_duration
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import CANCELLED, ENDED, FAILED, UNKNOWN, State
from scheduler.core.tokens import JobSize
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.faults import LISTENER_FAILED, Faults
from scheduler.engine.journal import Journal
from scheduler.engine.launching import has_quota, prepare_attempt, stored_work
from scheduler.engine.network import NetworkGuard
from scheduler.engine.tasks import AttemptTasks
from scheduler.engine.waiters import Waiters
from scheduler.model.events import Event
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec, origin_of
from scheduler.model.work import Hop, Outcome, Work, failure
from scheduler.providers.billing import billing_of
from scheduler.senders.dispatch import Senders
from scheduler.system.clock import monotonic
from scheduler.system.open_files import fit_open_files

log = logging.getLogger("sluiceway")
# Starting thousands at once would stall the loop, so the rest follow in its next turn.
_STARTS_PER_TURN = 32
_MOST_CLOCK_DRIFT = 1.0


class Engine:
    """The one dispatcher behind the window, the terminal and the library. Not thread-safe."""

    def __init__(self, settings: Settings, secrets: Secrets | None = None) -> None:
        self.loop = asyncio.get_running_loop()
        self.run_id = uuid.uuid4().hex
        self.core = Scheduler()
        self.secrets = secrets or Secrets()
        self.router = Router(settings, self.secrets, {})
        self.journal: Journal | None = None
        self.works: dict[int, Work] = {}  # those that are not in the journal
        self.in_flight: dict[int, LiveAttempt] = {}
        self.hops: dict[int, Hop] = {}
        self.late_replies = 0
        self.never_give_up = False  # as `unattended`, but not kept in the run file
        self.on_start: list[Callable[[LiveAttempt], None]] = []
        self.on_outcome: list[Callable[[Outcome], None]] = []
        self.on_end: list[Callable[[int, State, Outcome], None]] = []
        self.on_release: list[Callable[[Attempt], None]] = []
        self.on_configure: list[Callable[[], None]] = []
        self.on_pump: list[Callable[[], None]] = []
        self.follow_up: Callable[[JobSpec], None] | None = None
        self.faults = Faults(self)
        self.network = NetworkGuard(self)
        self.senders = Senders(
            self.secrets.masker,
            submit_job=self.submit_follow_up,
            on_interrupt=self.faults.pass_on_exit,
            on_host_answered=self.network.saw_answer_from,
        )
        self._wall_offset = time.time() - monotonic()
        self._tasks = AttemptTasks(self, self._returned)
        self._waiters = Waiters(self.faults)
        self._timer: asyncio.Handle | None = None
        self._timer_at = inf
        self._pump_due = False
        self._closed = False
        self._context = Context()
        self.configure(settings)

    @property
    def settings(self) -> Settings:
        return self.router.settings

    def wall(self, moment: float) -> float:
        return moment + self._wall_offset

    def follow_wall_clock(self) -> None:
        offset = time.time() - monotonic()
        if abs(offset - self._wall_offset) > _MOST_CLOCK_DRIFT:
            self._wall_offset = offset

    def rules_for(self, lane: str) -> LaneRules:
        rules = self.router.config(lane).rules
        if self.never_give_up:
            return rules._replace(policy=replace(rules.policy, give_up_after=inf))
        return rules

    def configure(self, settings: Settings) -> None:
        self.router = Router(settings, self.secrets, self.router.pins)
        core = self.core
        core.configure(settings.limits(), self.rules_for, monotonic())
        core.set_aging(parse_duration(settings.aging) if settings.aging else None)
        core.budget.cap = settings.budget
        self._has_quota = has_quota(settings)
        for name in settings.lanes:
            if name != "*":
                core.lane(name, monotonic())
        if problem := fit_open_files(settings.slots or 0):
            self.note("system", problem, logging.WARNING)
        if self.journal:
            self.faults.record(self.journal.settings_changed)
        self.faults.tell(self.on_configure)
        self.pump_soon()

    def note(
        self, kind: Literal["operator", "system"], text: str, level: int = logging.INFO
    ) -> None:
        text = self.secrets.masker.everything(text)
        log.log(level, "%s", text)
        if self.journal:
            self.faults.tell([self.journal.noted], Event(self.wall(monotonic()), kind, text))

    def add(self, work: Work, lane: str, priority: int, job_size: JobSize) -> int:
        now = monotonic()
        job = self.core.add(self.core.lane(lane, now), now, priority, job_size)
        self.works[job] = work
        if self.journal:
            self.faults.record(self.journal.added, job, work)
        self.pump_soon()
        return job

    def submit_follow_up(self, spec: JobSpec) -> None:
        """Any thread may call it. A bad job raises there, in the code that made it."""
        assert self.follow_up is not None
        self.router.admit(spec)
        self.loop.call_soon_threadsafe(self.follow_up, spec)

    def cancel(self, job: int) -> bool:
        """The caller tells the journal, unless the job is running."""
        if live := self.in_flight.get(job):
            self.stop(live, failure("cancelled", "cancelled", Verdict.CANCELLED))
            return True
        if not steering.cancel(self.core, job):
            return False
        self._announce(job, CANCELLED, failure("cancelled", "cancelled", Verdict.CANCELLED))
        self.pump_soon()
        return True

    def stop(self, live: LiveAttempt, reason: Outcome) -> None:
        already_stopping = live.stop is not None
        if not already_stopping or reason.verdict is Verdict.CANCELLED:
            live.stop = reason
        if live.settled or already_stopping:
            return
        if live.sent is None and reason.verdict is not Verdict.CANCELLED:
            reason.verdict = Verdict.RETRY if reason.kind == "timeout" else Verdict.WITHDRAWN
        self._tasks.cancel(live)
        if not (live.in_runner and live.winds_down):
            self._settle(live, reason)

    def abort(self) -> None:
        """Stop what is in flight. What is unsafe to repeat ends `unknown`."""
        for live in list(self.in_flight.values()):
            self.stop(live, failure("interrupted", "stopped while in flight", Verdict.ABORTED))

    def withdraw_unsent(self) -> None:
        """Put back in the queue whatever still waits for its start to be recorded."""
        for live in list(self.in_flight.values()):
            if live.task is None and live.sent is None:
                self.stop(live, failure("interrupted", "not sent", Verdict.WITHDRAWN))
        self.pump_soon()

    def suspend(self, reason: str) -> None:
        if reason not in self.core.suspensions:
            self.core.suspensions.append(reason)
        self.pump_soon()

    def unsuspend(self, reason: str) -> None:
        if reason in self.core.suspensions:
            self.core.suspensions.remove(reason)
        self.pump_soon()

    async def until(self, condition: Callable[[], bool]) -> None:
        """`condition` is tried whenever the work has changed. What it raises is raised here."""
        await self._waiters.until(condition)

    async def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        self.network.close()
        await self.senders.close()

    def pump_soon(self) -> None:
        if not self._pump_due:
            self._pump_due = True
            self.loop.call_soon(self.pump, context=self._context)

    def pump(self) -> None:
        self._pump_due = False
        if self._closed:
            return
        try:
            self._start_what_is_due()
        except Exception as error:
            self.faults.hold("Starting jobs failed", error)
        self.wake_at(self.core.next_wake())
        self.network.look()
        if self.journal:
            self.faults.tell([self.journal.pumped], monotonic())
        if self.on_pump:
            self.faults.tell(self.on_pump)
        self._waiters.check()

    def wake_at(self, when: float) -> None:
        if when < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            delay = when - monotonic()
            self._timer = self.loop.call_later(delay, self._on_timer, context=self._context)

    def _start_what_is_due(self) -> None:
        core = self.core
        for attempt in core.overdue(monotonic()):
            self._time_out(attempt)
        for _ in range(_STARTS_PER_TURN):
            started = core.start_next(monotonic())
            if started is None:
                break
            self._launch(started)
        else:
            self.pump_soon()
        if core.refused or core.outcomes.notices:
            self._pass_on_news()

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, inf
        self.pump()

    def _pass_on_news(self) -> None:
        core = self.core
        refused, core.refused = core.refused, []
        for job, reason in refused:
            if self.journal:
                self.faults.record(self.journal.states_changed, [job], reason)
            self._announce(job, FAILED, failure("too_large", reason))
        notices, core.outcomes.notices = core.outcomes.notices, []
        for lane, text in notices:
            level = logging.WARNING if text.startswith(("Held", "Billed")) else logging.INFO
            self.note("system", f"{lane}: {text}", level)

    def _launch(self, attempt: Attempt) -> None:
        core, journal = self.core, self.journal
        try:
            live = self.in_flight[attempt.job] = prepare_attempt(self, attempt)
        except Exception:
            core.end(
                attempt,
                core.decide(
                    attempt, Outcome(Verdict.WITHDRAWN, billing=Billing.UNSENT), monotonic()
                ),
            )
            core.release(attempt)
            raise
        for listener in self.on_start:  # Every job passes here, and `faults.tell` is slower.
            try:
                listener(live)
            except BaseException as error:
                self.faults.report(LISTENER_FAILED, error)
        if journal is None:
            self._take_off(live)
            return
        must_wait = not attempt.repeatable or attempt.reserved or self._has_quota
        if not self.faults.record(journal.started, live, self._take_off if must_wait else None):
            self.stop(live, failure("internal", "its start was not recorded", Verdict.WITHDRAWN))
        elif not must_wait:
            self._take_off(live)

    def _take_off(self, live: LiveAttempt) -> None:
        if live.settled:
            return
        seconds = live.timeout
        if live.hop and not self.core.outcomes.records.get(live.attempt.job):
            seconds = live.hop.seconds_left
        self.core.set_deadline(live.attempt, monotonic() + seconds)
        self.wake_at(live.attempt.deadline)
        self._tasks.start(live)

    def _returned(self, live: LiveAttempt, outcome: Outcome) -> None:
        if live.recorded:
            self._release(live)
        elif not live.settled:
            if live.is_done and live.stop and live.stop.verdict is not Verdict.CANCELLED:
                live.stop = None  # The timeout or abort came when the outcome was already known.
            if live.stop is not None:
                live.stop.body, live.stop.stderr = outcome.body, outcome.stderr
            self._settle(live, live.stop or outcome)

    def _time_out(self, attempt: Attempt) -> None:
        live = self.in_flight[attempt.job]
        reason = failure("timeout", f"no result within {live.timeout:g} s", Verdict.CUT_OFF)
        if live.work.spec is not None and live.work.spec.url is not None:
            reason.health = Health.DOWN
        self.stop(live, reason)

    def _settle(self, live: LiveAttempt, outcome: Outcome) -> None:
        live.settled = True
        live.ended = now = monotonic()
        try:
            if live.attempt.pricing:
                outcome.billing = billing_of(live.work, outcome, was_sent=live.sent is not None)
            decision = self.core.decide(live.attempt, outcome, now)
        except Exception as error:
            decision = Decision(UNKNOWN, note=self.faults.hold("Judging a result failed", error))
        if self.on_outcome:
            self.faults.tell(self.on_outcome, outcome)
        if decision.note:
            outcome.message += f"; {decision.note}"
        if adaptive := live.attempt.lane.limiter.adaptive:
            self.core.outcomes.notices += [(live.attempt.lane.name, c) for c in adaptive.changes]
            adaptive.changes.clear()
        if self.journal is None:
            self._end(live, outcome, decision)
            return
        end = partial(self._end, live, outcome, decision)
        if not self.faults.record(self.journal.finished, live, outcome, decision, end):
            end()

    def _end(self, live: LiveAttempt, outcome: Outcome, decision: Decision) -> None:
        if live.recorded:  # A journal that raised may still call back.
            return
        job = live.attempt.job
        del self.in_flight[job]
        self.core.end(live.attempt, decision)
        live.recorded = True
        if not live.in_runner:
            self._release(live)
        self.pump_soon()
        if decision.state in ENDED:
            self._announce(job, decision.state, outcome)
        elif live.stop is not None and live.stop.verdict is Verdict.CANCELLED:
            self.cancel(job)
            if self.journal:
                self.faults.record(self.journal.states_changed, [job])
        elif outcome.hop is not None:
            self.follow(job, outcome.hop)

    def follow(self, job: int, hop: Hop) -> None:
        """A redirect counts against its new host's limits, unless the job chose its lane."""
        self.hops[job] = hop
        self.core.redirected_from[job] = self.core.lane(hop.home_lane, monotonic())
        work = self.works.get(job) or (stored_work(self, job) if self.journal else None)
        if work and work.spec and not work.spec.lane:
            self._move_to_lane(job, self.router.lane_for(origin_of(hop.url)))

    def _move_to_lane(self, job: int, name: str) -> None:
        core = self.core
        core.backlog.change_lane(job, core.lane(name, monotonic()), core.jobs.job_size(job))

    def _release(self, live: LiveAttempt) -> None:
        self.core.release(live.attempt)
        if self.on_release:
            self.faults.tell(self.on_release, live.attempt)
        self.pump_soon()

    def _announce(self, job: int, state: State, outcome: Outcome) -> None:
        if self.hops and (hop := self.hops.pop(job, None)):
            del self.core.redirected_from[job]
            self._move_to_lane(job, hop.home_lane)
        for listener in self.on_end:
            try:
                listener(job, state, outcome)
            except BaseException as error:
                self.faults.report(LISTENER_FAILED, error)
