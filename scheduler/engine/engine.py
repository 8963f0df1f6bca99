"""Drives the core on an asyncio loop.

The core decides, but has no clock and does nothing. The engine is its hands. Whenever something
may have changed it *pumps*: it times out what is overdue, starts every job that the core allows,
and sets one timer for the next moment at which time alone could change the answer. Nothing polls.
Whoever changes the core from outside calls `pump_soon`.

What becomes of a started attempt is in `lifecycle.py`. This module takes over again when its
outcome is recorded, to announce the job's end or to follow a redirect.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from random import Random
from typing import Literal

from scheduler.config.lanes import LaneConfig
from scheduler.config.overrides import Level, Temporaries
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core import steering
from scheduler.core.attempt import Attempt, Decision, Health, Verdict
from scheduler.core.budget import Billing
from scheduler.core.limits import Limits, parse_duration
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import CANCELLED, ENDED, FAILED, State
from scheduler.core.tokens import JobSize
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.clock import Alarm, Clock
from scheduler.engine.connectivity import Connectivity
from scheduler.engine.faults import Faults
from scheduler.engine.journal import Journal
from scheduler.engine.lifecycle import Lifecycle
from scheduler.engine.preparing import add_credentials, has_quota, prepare, unreadable_work
from scheduler.engine.timetable import Timetable
from scheduler.engine.waiters import Waiters
from scheduler.model.events import Event
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec, origin_of
from scheduler.model.work import Hop, Outcome, Work, failure
from scheduler.senders.dispatch import Senders
from scheduler.system.open_files import fit_open_files

log = logging.getLogger("sluiceway")
# Starting thousands at once would stall the loop, so the rest follow in its next turn.
_STARTS_PER_TURN = 32


class Engine:
    """The one dispatcher behind the window, the terminal and the library. Not thread-safe.

    It starts a job only when every limit has room, sends nothing that is unsafe to repeat until its
    journal has the start, and tells `on_end` of each job's end once. A listener that raises is
    logged, and harms nothing else. `clock`, `senders` and `random` are for simulations.
    """

    def __init__(
        self,
        settings: Settings,
        secrets: Secrets | None = None,
        *,
        clock: Clock | None = None,
        senders: Senders | None = None,
        random: Random | None = None,
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.clock = clock or Clock()
        self.run_id = uuid.uuid4().hex
        self.core = Scheduler(random, epoch=-self.clock.wall(0))
        self.secrets = secrets or Secrets()
        self.router = Router(settings, self.secrets, {})
        self.works: dict[int, Work] = {}  # those that are not in the journal
        self.hops: dict[int, Hop] = {}  # where redirects have led each unfinished job
        self.follow_up: Callable[[JobSpec], None] | None = None  # takes the jobs that jobs add
        self._now = self.clock.now
        self._closed = False
        self._never_gives_up = False
        self._context = Context()
        self._rules: dict[tuple[LaneConfig, str | None], LaneRules] = {}
        self.timetable = Timetable(self.core, self.clock, self._timetable_changed, self._tell)

        masker = self.secrets.masker
        self._alarm = alarm = Alarm(self.clock, self.pump)
        self.faults = Faults(masker, self._hold)
        self._waiters = Waiters(self.faults)
        self.connectivity = Connectivity(
            self.core,
            self.clock,
            alarm,
            self.faults,
            note=partial(self.note, "system"),
            patience=lambda: self.rules_for("*").policy.give_up_after,
        )
        self.senders = senders or Senders(
            masker,
            submit_job=self.submit_follow_up,
            on_interrupt=self.faults.pass_on_exit,
            on_host_answered=self.connectivity.saw_answer_from,
        )
        self._lifecycle = Lifecycle(
            self.core, self.clock, alarm, self.faults, self.senders, masker, self._attempt_ended
        )
        self.in_flight = self._lifecycle.in_flight

        # Listeners. The first three hear of every attempt, once each and in this order.
        self.on_start = self._lifecycle.on_start
        self.on_outcome = self._lifecycle.on_outcome
        self.on_release = self._lifecycle.on_release
        self.on_end: list[Callable[[int, State, Outcome], None]] = []
        self.on_configure: list[Callable[[], None]] = []
        self.on_pump: list[Callable[[], None]] = []
        self.configure(settings)

    @property
    def settings(self) -> Settings:
        """As they were stated. `timetable` has the limits that are in force."""
        return self.router.settings

    @property
    def late_replies(self) -> int:
        """How many came after their attempt had been stopped, and were dropped."""
        return self._lifecycle.tasks.late_replies

    @property
    def journal(self) -> Journal | None:
        """Who records the run. It may be set or cleared with attempts in flight.

        Whoever sets one tells it of the jobs that there are, in the same turn of the loop. It then
        hears of the attempts in flight. When one is cleared, attempts stop waiting for it.
        """
        return self._lifecycle.journal

    @journal.setter
    def journal(self, journal: Journal | None) -> None:
        lifecycle = self._lifecycle
        if journal is not lifecycle.journal:
            lifecycle.change_journal(journal)
            self.loop.call_soon(lifecycle.record_missed_starts, context=self._context)

    def wall(self, moment: float) -> float:
        """A time on the engine's clock, in seconds since the epoch."""
        return self.clock.wall(moment)

    def rules_for(self, lane: str) -> LaneRules:
        """As they are in force. Lanes with the same settings get the same object."""
        config, in_force = self.router.config(lane), self.timetable.in_force
        key = (config, lane if lane in in_force.named else None)
        if (rules := self._rules.get(key)) is None:
            rules, level = config.rules, in_force.level(lane)
            if level.overrides or level.paused_until is not None:
                limits = _limits_of(level, rules.limits)
                rules = rules._replace(limits=limits, paused=level.paused_until is not None)
            if self._never_gives_up:
                rules = rules._replace(policy=_with_endless_patience(rules.policy))
            self._rules[key] = rules
        return rules

    def never_give_up(self) -> None:
        """Somebody is there to decide. It acts as `unattended`, but is not kept in the run file."""
        self._never_gives_up = True
        self.configure(self.settings)

    def configure(self, settings: Settings, temporaries: Temporaries | None = None) -> None:
        """New limits act at once. Attempts in flight keep the settings that they began with.

        `temporaries` replace all the temporary values that there are.
        """
        self.timetable.catch_up()
        self.router = Router(settings, self.secrets, self.router.pins, self.router)
        self.timetable.use(settings, temporaries)
        self._put_in_force()
        core = self.core
        core.set_aging(parse_duration(settings.aging) if settings.aging else None)
        core.budget.cap = settings.budget
        for name in settings.lanes:
            if name != "*" and name not in core.lane_named:
                core.lane(name, self._now())
        if self.journal:
            self.faults.record(self.journal.settings_changed)
        self.faults.tell(self.on_configure)

    def note(
        self, kind: Literal["operator", "system"], text: str, level: int = logging.INFO
    ) -> None:
        """Put a line in the log and in the run's events, with any secret masked."""
        text = self.secrets.masker.everything(text)
        log.log(level, "%s", text)
        if self.journal:
            self.faults.tell([self.journal.noted], Event(self.wall(self._now()), kind, text))

    def add(self, work: Work, lane: str, priority: int, job_size: JobSize) -> int:
        """Queue a job, and return its number."""
        now = self._now()
        job = self.core.add(self.core.lane(lane, now), now, priority, job_size)
        self.works[job] = work
        if journal := self._lifecycle.journal:
            self.faults.record(journal.added, job, work)
        self._alarm.soon()
        return job

    def submit_follow_up(self, spec: JobSpec) -> None:
        """Any thread may call it. A bad job raises there, in the code that made it."""
        assert self.follow_up is not None
        self.router.admit(spec)
        self.loop.call_soon_threadsafe(self.follow_up, spec)

    def cancel(self, job: int) -> bool:
        """False if it has ended. The caller tells the journal, unless the job is in flight.

        A job whose outcome is already being recorded still ends with that outcome, if it is final.
        """
        cancelled = failure("cancelled", "cancelled", Verdict.CANCELLED)
        if live := self.in_flight.get(job):
            self._lifecycle.stop(live, cancelled)
            return True
        if not steering.cancel(self.core, job):
            return False
        self._announce(job, CANCELLED, cancelled)
        self.pump_soon()
        return True

    def cancel_idle(self, jobs: Sequence[int]) -> None:
        """Many at once, each of which is waiting or unknown. The caller tells the journal."""
        steering.cancel_many(self.core, jobs)
        cancelled = failure("cancelled", "cancelled", Verdict.CANCELLED)
        for job in jobs if self.on_end or self.hops else ():
            self._announce(job, CANCELLED, cancelled)
        self.pump_soon()

    def abort(self) -> None:
        """Stop what is in flight. What was sent, and is unsafe to repeat, ends `unknown`."""
        self._lifecycle.abort()

    def withdraw_unsent(self) -> None:
        """Put back in the queue whatever still waits for its start to be recorded."""
        self._lifecycle.withdraw_unsent()
        self.pump_soon()

    def suspend(self, reason: str) -> None:
        """Start nothing until `unsuspend` is given the same reason. The operator cannot lift it."""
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
        """Start nothing more, ever. It does not wait for what is in flight: see `abort`."""
        self._closed = True
        self._lifecycle.withdraw_unsent()
        self._alarm.close()
        self.timetable.stop()
        self.connectivity.close()
        await self.senders.close()

    def pump_soon(self) -> None:
        """Pump in the loop's next turn, once, however often this is called."""
        self._alarm.soon()

    def wake_at(self, when: float) -> None:
        """Pump by then. Only the earliest time is kept."""
        self._alarm.at(when)

    def pump(self) -> None:
        if self._closed:
            return
        try:
            self._start_what_is_due()
        except Exception as error:
            self.faults.hold("Starting jobs failed", error)
        self.wake_at(self.core.next_wake())
        self.connectivity.look()
        if self.journal:
            self.faults.tell([self.journal.pumped], self._now())
        if self.on_pump:
            self.faults.tell(self.on_pump)
        self._waiters.check()

    def _put_in_force(self) -> None:
        core, in_force = self.core, self.timetable.in_force
        run = in_force.level(None)
        self._rules.clear()
        core.configure(_limits_of(run, self.settings.limits()), self.rules_for, self._now())
        core.limiter.paused_by_schedule = run.paused_until is not None
        self._has_quota = has_quota(self.settings, in_force.temporaries.values())
        if problem := fit_open_files(run.rules.slots or 0):
            self.note("system", problem, logging.WARNING)
        self.pump_soon()

    def _timetable_changed(self) -> None:
        self._put_in_force()
        if self.journal:
            self.faults.record(self.journal.limits_changed)
        self.faults.tell(self.on_configure)

    def _tell(self, text: str) -> None:
        """What the clock changes is what the operator ordered earlier."""
        self.note("operator", text)
        self.pump_soon()

    def _start_what_is_due(self) -> None:
        core = self.core
        for attempt in core.overdue(self._now()):
            self._time_out(attempt)
        for _ in range(_STARTS_PER_TURN):
            self.timetable.catch_up()
            started = core.start_next(self._now())
            if started is None:
                break
            self._launch(started)
        else:
            self.pump_soon()
        if core.refused or core.outcomes.notices:
            self._pass_on_news()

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
        core, job, router = self.core, attempt.job, self.router
        try:
            work = self.works.get(job) or self._stored_work(job)
            hop, tries = self.hops.get(job), core.jobs.tries[job]
            prepared = prepare(attempt, work, hop, tries, router, self.run_id)
            obstacle = None if work.spec is None else add_credentials(prepared, router)
        except Exception:
            unsent = Outcome(Verdict.WITHDRAWN, billing=Billing.UNSENT)
            core.end(attempt, core.decide(attempt, unsent, self._now()))
            core.release(attempt)
            raise
        live = LiveAttempt(attempt, prepared, core, self._now, self._alarm)
        self._lifecycle.start(live, obstacle, has_quota=self._has_quota)

    def _stored_work(self, job: int) -> Work:
        try:
            assert self.journal is not None
            return self.journal.work_of(job)
        except Exception as error:
            self.faults.report("A job cannot be read from the run file", error)
            return unreadable_work(job, error)

    def _time_out(self, attempt: Attempt) -> None:
        live = self.in_flight.get(attempt.job)
        if live is None or live.attempt is not attempt:  # A listener to another timeout ended it.
            return
        reason = failure(
            "timeout", f"no result within {live.prepared.timeout:g} s", Verdict.CUT_OFF
        )
        if live.work.spec is not None and live.work.spec.url is not None:
            reason.health = Health.DOWN
        self._lifecycle.stop(live, reason)

    def _hold(self, reason: str) -> None:
        if self.core.limiter.hold is None:
            self.core.limiter.hold = reason
            self.note("system", f"Held: {reason}", logging.WARNING)
            self.pump_soon()

    def _attempt_ended(self, live: LiveAttempt, outcome: Outcome, decision: Decision) -> None:
        job = live.attempt.job
        if decision.state in ENDED:
            self._announce(job, decision.state, outcome)
        elif live.stop_reason is not None and live.stop_reason.verdict is Verdict.CANCELLED:
            self.cancel(job)
            if self.journal:
                self.faults.record(self.journal.states_changed, [job])
        elif outcome.hop is not None:
            self.follow(job, outcome.hop)

    def follow(self, job: int, hop: Hop) -> None:
        """A redirect counts against its new host's limits, unless the job chose its lane."""
        self.hops[job] = hop
        self.core.redirected_from[job] = self.core.lane(hop.home_lane, self._now())
        work = self.works.get(job) or (self._stored_work(job) if self.journal else None)
        if work and work.spec and not work.spec.lane:
            self._move_to_lane(job, self.router.lane_for(origin_of(hop.url)))

    def _move_to_lane(self, job: int, name: str) -> None:
        core = self.core
        core.backlog.change_lane(job, core.lane(name, self._now()), core.jobs.job_size(job))

    def _announce(self, job: int, state: State, outcome: Outcome) -> None:
        if self.hops and (hop := self.hops.pop(job, None)):
            del self.core.redirected_from[job]
            self._move_to_lane(job, hop.home_lane)
        self.faults.tell(self.on_end, job, state, outcome)


def _limits_of(level: Level, stated: Limits) -> Limits:
    return _standing_in(level.rules.limits(), stated) if level.overrides else stated


@lru_cache(maxsize=256)
def _standing_in(limits: Limits, stated: Limits) -> Limits:
    return replace(limits, stated=stated)


@lru_cache(maxsize=256)
def _with_endless_patience(policy: Policy) -> Policy:
    return replace(policy, give_up_after=inf, search_for=inf)
