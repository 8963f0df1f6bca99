"""The asyncio task in which an attempt's sender runs.

A task can end in three ways: its sender returns or raises, it is cancelled before its first step,
or a BaseException goes through it. `_run` reports the first from inside the task, which saves a
turn of the loop for every job, and takes off the done callback that reports the other two.
"""

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context

from scheduler.core.attempt import Verdict
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.states import STOPPING
from scheduler.model.masking import Masker
from scheduler.model.work import Outcome, failure
from scheduler.senders.dispatch import Senders
from scheduler.senders.exceptions import describe
from scheduler.senders.sender import Sender
from scheduler.system.threads import NoThread

log = logging.getLogger("sluiceway")
_CANCEL_AGAIN_AFTER = 0.1


class SenderTasks:
    """Runs each attempt in a task. However that ends, `on_return` gets an outcome, exactly once."""

    def __init__(
        self, senders: Senders, masker: Masker, on_return: Callable[[LiveAttempt, Outcome], None]
    ) -> None:
        self.late_replies = 0  # that came when their attempt had been judged without them
        self._loop = asyncio.get_running_loop()
        self._senders = senders
        self._masker = masker
        self._on_return = on_return
        self._running: dict[LiveAttempt, tuple[asyncio.Task[None], Sender]] = {}
        self._attempt_of: dict[asyncio.Task[None], LiveAttempt] = {}
        self._context = Context()
        self._on_task_done = self._cut_short  # bound once, since every job adds and removes it

    def start(self, live: LiveAttempt) -> None:
        work = live.prepared.work
        sender = self._senders.sender_for(work)
        context = None if work.context is None else work.context.copy()
        task = self._loop.create_task(self._run(live, sender), context=context)
        # A loop that starts its tasks eagerly has run it up to its first wait by now.
        if not task.done():
            self._running[live], self._attempt_of[task] = (task, sender), live
            task.add_done_callback(self._on_task_done, context=self._context)
            if live.stop_reason is not None:
                self.cancel(live)

    def cancel(self, live: LiveAttempt) -> None:
        """Once, unless its sender may miss that: to others a second means to stop waiting."""
        if live not in self._running:
            return
        task, sender = self._running[live]
        if sender.may_miss_cancel:
            self._cancel_repeatedly(task)
        elif live.state is not STOPPING or not task.cancelling():
            task.cancel()

    def _cancel_repeatedly(self, task: asyncio.Task[None]) -> None:
        if task.cancel():
            self._loop.call_later(_CANCEL_AGAIN_AFTER, self._cancel_repeatedly, task)

    async def _run(self, live: LiveAttempt, sender: Sender) -> None:
        try:
            outcome = await sender.send(live.prepared, live)
            if live.result is not None:
                self.late_replies += 1
        except asyncio.CancelledError:
            outcome = failure("cancelled", "cancelled", Verdict.CANCELLED)
        except NoThread as error:
            has_left = live.work.spec and live.work.spec.url and live.sent is not None
            verdict = Verdict.CUT_OFF if has_left else Verdict.RETRY
            outcome = failure("no_thread", str(error), verdict)
        except Exception as error:  # One job's fault must never stop the rest.
            outcome = self._outcome_of_bug(live, error)
        if running := self._running.pop(live, None):
            task = running[0]
            task.remove_done_callback(self._on_task_done)  # It would cost a turn of the loop.
            del self._attempt_of[task]
        self._on_return(live, outcome)

    def _cut_short(self, task: asyncio.Task[None]) -> None:
        """The task was cancelled before its first step, or a BaseException went through it."""
        live = self._attempt_of.pop(task)
        del self._running[live]
        if task.cancelled() or (error := task.exception()) is None:
            self._on_return(live, failure("interrupted", "it never began", Verdict.WITHDRAWN))
        else:
            self._on_return(live, self._outcome_of_bug(live, error))

    def _outcome_of_bug(self, live: LiveAttempt, error: BaseException) -> Outcome:
        log.error("Attempt %s failed unexpectedly", live.correlation_id, exc_info=error)
        verdict = Verdict.RETRY_IF_SAFE if live.sent is None else Verdict.CUT_OFF
        return failure("internal", self._masker.everything(describe(error)), verdict)
