"""The asyncio task of each attempt. However it ends, the engine hears of it exactly once."""

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING

from scheduler.core.attempt import Verdict
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.launching import prepared_for
from scheduler.model.errors import MissingSecrets
from scheduler.model.work import Outcome, failure
from scheduler.senders.exceptions import describe
from scheduler.system.threads import NoThread

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

log = logging.getLogger("sluiceway")
_CANCEL_AGAIN_AFTER = 0.1


def _is_request(live: LiveAttempt) -> bool:
    return bool(live.work.spec and live.work.spec.url)


class AttemptTasks:
    """Runs each attempt in a task, and hands what came of it to `on_return`."""

    def __init__(self, engine: "Engine", on_return: Callable[[LiveAttempt, Outcome], None]) -> None:
        self._engine = engine
        self._on_return = on_return
        self._flights: dict[asyncio.Task[None], LiveAttempt] = {}
        self._context = Context()
        self._on_done = self._cut_short  # bound once, since every job adds and removes it

    def start(self, live: LiveAttempt) -> None:
        context = live.work.context
        task = self._engine.loop.create_task(self._run(live), context=context and context.copy())
        if not task.done():  # The loop may start its tasks eagerly.
            live.task, self._flights[task] = task, live
            task.add_done_callback(self._on_done, context=self._context)

    def cancel(self, live: LiveAttempt) -> None:
        task = live.task
        if task is None or not live.in_runner:
            return
        if live.is_done:
            return
        if live.may_miss_cancel:
            self._insist(task)
        elif not (live.winds_down and task.cancelling()):  # Twice would end the wait for it.
            task.cancel()

    def _insist(self, task: asyncio.Task[None]) -> None:
        """Both transports can lose a cancellation that lands just as data does."""
        if task.cancel():
            self._engine.loop.call_later(_CANCEL_AGAIN_AFTER, self._insist, task)

    async def _run(self, live: LiveAttempt) -> None:
        if live.settled:
            return
        live.in_runner = True
        try:
            sender = self._engine.senders.sender_for(live.work)
            live.may_miss_cancel = sender.may_miss_cancel
            outcome = await sender.send(prepared_for(self._engine, live), live)
            self._engine.late_replies += live.settled
        except asyncio.CancelledError:
            outcome = failure("cancelled", "cancelled", Verdict.CANCELLED)
        except MissingSecrets as error:
            outcome = failure("auth", str(error), Verdict.BLOCKED)
        except NoThread as error:
            has_left = _is_request(live) and live.sent is not None
            verdict = Verdict.CUT_OFF if has_left else Verdict.RETRY
            outcome = failure("no_thread", str(error), verdict)
        except Exception as error:  # One job's fault must never stop the rest.
            outcome = self._unexpected(live, error)
        if live.task is not None:
            # The callback would cost every job a turn of the loop.
            live.task.remove_done_callback(self._on_done)
            del self._flights[live.task]
        live.task, live.in_runner = None, False
        self._on_return(live, outcome)

    def _cut_short(self, task: asyncio.Task[None]) -> None:
        """The task never reached its sender, or a BaseException went through it."""
        live = self._flights.pop(task)
        live.task = None
        if live.in_runner:
            live.in_runner = False
            self._on_return(live, self._unexpected(live, task.exception()))
        elif not live.settled:
            self._on_return(live, failure("interrupted", "it never began", Verdict.WITHDRAWN))

    def _unexpected(self, live: LiveAttempt, error: BaseException | None) -> Outcome:
        assert error is not None
        log.error("Attempt %s failed unexpectedly", live.correlation_id, exc_info=error)
        verdict = Verdict.RETRY_IF_SAFE if live.sent is None else Verdict.CUT_OFF
        return failure("internal", self._engine.secrets.masker.everything(describe(error)), verdict)
