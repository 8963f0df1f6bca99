"""Handing attempts to Dask. Order, limits and retries stay with our dispatcher.

An attempt first waits for a worker to take it. The worker starts nothing until we say so, and only
then does the attempt count as sent. So whatever goes wrong before that, the job keeps its place.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable
from math import inf

from scheduler.core import margins
from scheduler.core.attempt import Verdict
from scheduler.model.errors import InputError
from scheduler.model.inputs import split_handler
from scheduler.model.masking import Masker
from scheduler.model.work import Outcome, Phase, failure
from scheduler.senders.command.processes import GRACE_SECONDS, CannotStart, Launch
from scheduler.senders.command.sender import launch_for, outcome_of_exit, outcome_of_no_start
from scheduler.senders.dask.connection import Connection
from scheduler.senders.dask.handover import Handover
from scheduler.senders.dask.tasks import Answer, GatedTask, HandlerCall
from scheduler.senders.python.callables import (
    SubmitJob,
    outcome_of_exception,
    submit_follow_up,
)
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.25
_WARN_EVERY = 60.0
# A job's timeout may be far shorter than a healthy cluster takes to begin its first task.
_LEAST_WAIT_FOR_WORKER = 10.0


class DaskSender:
    """Runs commands and handlers on a Dask cluster. It connects again when it next has to.

    While `is_suspended` says so, attempts that no worker has begun go back to their queue.
    `warn` takes what the operator should be told.
    """

    may_miss_cancel = False

    def __init__(
        self,
        address: str,
        masker: Masker,
        *,
        submit_job: SubmitJob,
        is_suspended: Callable[[], bool],
        warn: Callable[[str], None],
    ) -> None:
        for name in ("distributed", "tornado"):
            logging.getLogger(name).handlers = [logging.NullHandler()]
            logging.getLogger(name).propagate = True
        self._address = address
        self._masker = masker
        self._submit_job = submit_job
        self._is_suspended = is_suspended
        self._warn = warn
        self._connection = Connection(address)
        self._running = 0  # of our attempts, on workers
        self._last_ran = -inf
        self._warned_at = -inf  # of having no workers
        self._closed = False

    async def connect(self) -> None:
        """Wait for the first connection. Raises InputError if the scheduler cannot be reached."""
        try:
            await asyncio.wrap_future(self._connection.opened)
        except asyncio.CancelledError:
            self._connection.close()
            raise
        if problem := self._connection.problem:
            raise InputError(f"workers: {problem}")

    async def close(self) -> None:
        self._closed = True
        self._connection.close()
        await asyncio.wrap_future(self._connection.closed)

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        try:
            work = _work_of(prepared)
        except (InputError, OSError) as error:
            return failure("setup", str(error), Verdict.BLOCKED)
        if self._connection.problem and not self._closed:
            self._connection = Connection(self._address)
        # After a crash an attempt's number may be used again, while its marks are still there.
        key = f"sluiceway-{prepared.correlation_id}-{uuid.uuid4().hex[:8]}"
        handover = Handover(self._connection, GatedTask(key, work))
        try:
            if not_started := await self._wait_for_worker(prepared, progress, handover):
                return not_started
            self._running += 1
            try:
                return await self._run_on_worker(prepared, progress, work, handover)
            finally:
                self._running -= 1
                self._last_ran = monotonic()
        finally:
            handover.abandon()

    async def _wait_for_worker(
        self, prepared: Prepared, progress: Progress, handover: Handover
    ) -> Outcome | None:
        """None once a worker is ready. Otherwise why the job goes back to its queue."""
        since = monotonic()
        progress.set_timeout(inf)
        progress.require_exit()
        patience = max(prepared.timeout, _LEAST_WAIT_FOR_WORKER)
        while True:
            if self._closed or self._is_suspended() or handover.answer is not None:
                return _withdrawn()
            if handover.problem:
                return failure("cluster", self._masked(handover.problem), Verdict.BLOCKED)
            if handover.is_ready:
                return None
            has_none = handover.connection.workers == 0
            if not self._running and monotonic() - max(since, self._last_ran) > patience:
                cause = "the cluster has no workers" if has_none else "its workers are busy or lost"
                message = f"Dask has started nothing for {patience:g} s: {cause}"
                return failure("cluster", message, Verdict.BLOCKED)
            if has_none and monotonic() - self._warned_at > _WARN_EVERY:
                self._warned_at = monotonic()
                self._warn("The Dask cluster has no workers, so jobs are waiting for one")
            if await _is_stopped_before_news(progress, handover):
                return _withdrawn()

    async def _run_on_worker(
        self, prepared: Prepared, progress: Progress, work: Launch | HandlerCall, handover: Handover
    ) -> Outcome:
        give_up_at = inf
        progress.report_sent(margins.WORK)
        progress.set_timeout(prepared.timeout)
        handover.go()
        while handover.answer is None:
            if handover.problem or monotonic() > give_up_at:
                cause = self._masked(handover.problem or "its worker did not confirm the stop")
                return failure(
                    "worker_lost", f"the cluster lost the job ({cause})", Verdict.CUT_OFF
                )
            if await _is_stopped_before_news(progress, handover):
                handover.stop()  # Work that goes on still holds its slot.
                if isinstance(work, Launch):
                    give_up_at = min(give_up_at, monotonic() + 4 * GRACE_SECONDS)
        return self._judge(prepared, progress, work, handover.answer)

    def _masked(self, text: str) -> str:
        return self._masker.everything(text)[:300]

    def _judge(
        self, prepared: Prepared, progress: Progress, work: Launch | HandlerCall, answer: Answer
    ) -> Outcome:
        zero = progress.sent or 0.0
        if answer.is_withdrawn:
            return _withdrawn()
        if answer.is_rerun:
            return failure("worker_lost", "its worker died while running it", Verdict.CUT_OFF)
        progress.worker, progress.usage = answer.worker, answer.usage
        progress.phases = tuple(
            Phase(n, zero + start, zero + end) for n, start, end in answer.phases
        )
        if answer.finished is not None:
            return outcome_of_exit(answer.finished, prepared, self._masker)
        if isinstance(work, Launch) and isinstance(answer.error, CannotStart):
            return outcome_of_no_start(answer.error, work, self._masker)
        try:
            for fields in answer.follow_ups:
                submit_follow_up(self._submit_job, prepared.lane, fields)
        except ValueError as error:
            answer.error = error
        if answer.error is not None:
            return outcome_of_exception(answer.error, progress, self._masker)
        return Outcome(Verdict.SUCCEEDED, usage=answer.usage, body=answer.body)


def _work_of(prepared: Prepared) -> Launch | HandlerCall:
    spec = prepared.spec
    if spec.command is not None:
        return launch_for(prepared)
    path, attribute = split_handler(prepared.config.options.handler or "")
    identity = (prepared.work.id, prepared.correlation_id, prepared.slot, prepared.tries)
    return HandlerCall(path.read_bytes(), path.name, attribute, bytes(spec.input), identity)


async def _is_stopped_before_news(progress: Progress, handover: Handover) -> bool:
    try:
        await handover.changed(_LOOK_EVERY)
    except asyncio.CancelledError:
        if not progress.is_stopping:
            raise  # The loop itself is ending.
        return True
    return False


def _withdrawn() -> Outcome:
    return failure("withdrawn", "it was taken back before a worker began it", Verdict.WITHDRAWN)
