"""Carries each attempt through the table in `states.py`, and does what each move calls for.

Every method here has one shape: it gives the attempt an event, and acts on the state that results.
So a callback that comes late, or twice, does nothing. Listeners and the journal may call back into
the engine at once, which is why the state moves before anything is called.
"""

from collections.abc import Callable, Iterator
from functools import partial

from scheduler.core.attempt import Attempt, Decision, Verdict
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import UNKNOWN
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.clock import Alarm, Clock
from scheduler.engine.faults import Faults
from scheduler.engine.journal import Journal
from scheduler.engine.states import (
    ABANDONED,
    CANCEL,
    END_RECORDED,
    EXIT_REQUIRED,
    FINISHING,
    RECORDING_START,
    RELEASED,
    RETURNED,
    START_RECORDED,
    STOP,
)
from scheduler.engine.tasks import SenderTasks
from scheduler.model.masking import Masker
from scheduler.model.work import Outcome, failure
from scheduler.providers.billing import billing_of
from scheduler.senders.dispatch import Senders

# What a stop means for an attempt that surely has not taken effect.
_IF_UNSENT = {Verdict.CUT_OFF: Verdict.RETRY, Verdict.ABORTED: Verdict.WITHDRAWN}


class Lifecycle:
    """The attempts in flight. Each is judged once, ended once and released once.

    `on_ended` is called when an outcome is recorded and the core has moved the job on.
    """

    def __init__(
        self,
        core: Scheduler,
        clock: Clock,
        alarm: Alarm,
        faults: Faults,
        senders: Senders,
        masker: Masker,
        on_ended: Callable[[LiveAttempt, Outcome, Decision], None],
    ) -> None:
        self.in_flight: dict[int, LiveAttempt] = {}  # by job, until the outcome is recorded
        self.journal: Journal | None = None
        self.on_start: list[Callable[[LiveAttempt], None]] = []
        self.on_outcome: list[Callable[[Outcome], None]] = []
        self.on_release: list[Callable[[Attempt], None]] = []
        self.tasks = SenderTasks(senders, masker, self._returned)
        self._core = core
        self._now = clock.now
        self._alarm = alarm
        self._faults = faults
        self._on_ended = on_ended
        self._in_journal: set[LiveAttempt] = set()  # those whose start it has been told of
        self._aborted: set[LiveAttempt] = set()  # those in flight at the last abort

    def start(self, live: LiveAttempt, obstacle: Outcome | None, *, has_quota: bool) -> None:
        """With an `obstacle` it is never sent, and that is its outcome."""
        attempt = live.attempt
        self.in_flight[attempt.job] = live
        self._faults.tell(self.on_start, live)
        if live.state is not RECORDING_START:  # A listener has stopped it.
            return
        if obstacle is not None:
            self.stop(live, obstacle)
        elif self.journal is None:
            self._begin(live)
        else:
            # After a crash, only what is free to repeat may be missing from the run file.
            must_wait = not attempt.repeatable or attempt.reserved or has_quota
            if not self._record_start(self.journal, live, self._begin if must_wait else None):
                self._withdraw(live, "internal", "its start was not recorded")
            elif not must_wait:
                self._begin(live)

    def stop(self, live: LiveAttempt, reason: Outcome) -> None:
        """The first reason becomes the outcome, except that a cancel replaces any other."""
        before, is_cancel = live.state, reason.verdict is Verdict.CANCELLED
        after = live.move(CANCEL if is_cancel else STOP)
        if after is not None or is_cancel:
            live.stop_reason = reason
        if after is None or before is FINISHING:
            return
        if live.sent is None:  # Nor will it be: `report_sent` refuses from now on.
            reason.verdict = _IF_UNSENT.get(reason.verdict, reason.verdict)
        if before is not RECORDING_START:
            self.tasks.cancel(live)
        if before is not EXIT_REQUIRED:
            self._judge(live, reason)

    def abort(self) -> None:
        self._aborted = set(self.in_flight.values())
        for live in self._each_in_flight():
            self.stop(live, failure("interrupted", "stopped while in flight", Verdict.ABORTED))

    def withdraw_unsent(self) -> None:
        for live in self._each_in_flight():
            self._withdraw(live, "interrupted", "not sent")

    def change_journal(self, journal: Journal | None) -> None:
        """Attempts stop waiting for the old one's callbacks, since those may never come.

        The exception is a run that has been aborted and is closing. An outcome that is not on disk
        is then not announced, because a resumed run would end its job a second time.
        """
        self.journal = None
        self._in_journal.clear()
        self.withdraw_unsent()
        for live in self._each_in_flight():
            is_closing = journal is None and live in self._aborted
            if live.result is not None and not is_closing:
                self._end(live)
        self.journal = journal

    def record_missed_starts(self) -> None:
        """Tell a new journal of the attempts that began before it."""
        for live in self._each_in_flight():
            if self.journal is not None and live not in self._in_journal:
                self._record_start(self.journal, live, None)

    def _each_in_flight(self) -> Iterator[LiveAttempt]:
        """What is done to one may end another, through a listener."""
        for job, live in list(self.in_flight.items()):
            if self.in_flight.get(job) is live:
                yield live

    def _withdraw(self, live: LiveAttempt, kind: str, message: str) -> None:
        if live.state is RECORDING_START:
            self.stop(live, failure(kind, message, Verdict.WITHDRAWN))

    def _record_start(
        self, journal: Journal, live: LiveAttempt, then: Callable[[LiveAttempt], None] | None
    ) -> bool:
        self._in_journal.add(live)
        return self._faults.record(journal.started, live, then)

    def _begin(self, live: LiveAttempt) -> None:
        if live.move(START_RECORDED) is None:
            return
        hop, seconds = live.prepared.hop, live.prepared.timeout
        # Redirects share one timeout, but a retry gets a whole one.
        if hop is not None and live.attempt.job not in self._core.outcomes.records:
            seconds = hop.seconds_left
        live.set_timeout(seconds)
        self.tasks.start(live)

    def _returned(self, live: LiveAttempt, outcome: Outcome) -> None:
        before = live.state
        if live.move(RETURNED) is RELEASED:
            self._release(live)
        elif before is not ABANDONED:
            if (reason := live.stop_reason) is not None:
                reason.body, reason.stderr = outcome.body, outcome.stderr
                outcome = reason
            self._judge(live, outcome)

    def _judge(self, live: LiveAttempt, outcome: Outcome) -> None:
        """Holds and charges act at once. The job waits until the decision is recorded."""
        core, attempt = self._core, live.attempt
        live.ended = now = self._now()
        try:
            if attempt.pricing:
                outcome.billing = billing_of(live.work, outcome, was_sent=live.sent is not None)
            if live.stop_reason is not None or outcome.verdict is Verdict.CUT_OFF:
                core.abandoned(attempt, now)
            decision = core.decide(attempt, outcome, now)
        except Exception as error:
            decision = Decision(UNKNOWN, note=self._faults.hold("Judging a result failed", error))
        if self.on_outcome:
            self._faults.tell(self.on_outcome, outcome)
        if decision.note:
            outcome.message += f"; {decision.note}"
        if attempt.lane.finder.is_pacing:  # What it has just learned may let a job start.
            self._alarm.soon()
        live.result = (outcome, decision)
        if (journal := self.journal) is None:
            self._end(live)
            return
        if live not in self._in_journal:
            self._record_start(journal, live, None)
        end = partial(self._end, live)
        if not self._faults.record(journal.finished, live, outcome, decision, end):
            end()

    def _end(self, live: LiveAttempt) -> None:
        after = live.move(END_RECORDED)
        if after is None:
            return
        assert live.result is not None
        outcome, decision = live.result
        del self.in_flight[live.attempt.job]
        if self._in_journal:
            self._in_journal.discard(live)
        self._core.end(live.attempt, decision)
        self._on_ended(live, outcome, decision)  # before any other listener can change the job
        if after is RELEASED:
            self._release(live)
        else:
            self._alarm.soon()

    def _release(self, live: LiveAttempt) -> None:
        self._core.release(live.attempt)
        if self.on_release:
            self._faults.tell(self.on_release, live.attempt)
        self._alarm.soon()
