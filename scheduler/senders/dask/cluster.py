"""Handing attempts to Dask. Order, limits and retries stay with our dispatcher.

An attempt first waits for a worker to take it. The worker starts nothing until we say so, and only
then does the attempt count as sent. So whatever goes wrong before that, the job keeps its place.
"""

import asyncio
import logging
import uuid
from math import inf
from typing import Self

from scheduler.core.attempt import Verdict
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError
from scheduler.model.work import Outcome, Phase, failure
from scheduler.senders.command.processes import GRACE_SECONDS, CannotStart, Launch
from scheduler.senders.dask.connection import Connection
from scheduler.senders.dask.handover import Handover
from scheduler.senders.dask.tasks import Answer, GatedTask, HandlerCall
from scheduler.senders.python.callables import mark_sent, outcome_of_exception, submit_follow_up
from scheduler.senders.python.loading import split_handler
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.25
_WARN_EVERY = 60.0
# A job's timeout may be far shorter than a healthy cluster takes to begin its first task.
_LEAST_WAIT_FOR_WORKER = 10.0


class Cluster:
    """The sender of commands and handlers on Dask. It connects again when it next has to."""

    def __init__(self, engine: Engine, address: str) -> None:
        self._engine, self._address = engine, address
        self._connection = Connection(address)
        self._running = 0  # of our attempts, on workers
        self._last_ran = -inf
        self._warned_at = -inf  # of having no workers
        self._closed = False

    @classmethod
    async def join(cls, engine: Engine, address: str) -> Self:
        for name in ("distributed", "tornado"):
            logging.getLogger(name).handlers = [logging.NullHandler()]
            logging.getLogger(name).propagate = True
        cluster = cls(engine, address)
        try:
            await asyncio.wrap_future(cluster._connection.opened)
        except asyncio.CancelledError:
            cluster._connection.close()
            raise
        if problem := cluster._connection.problem:
            raise InputError(f"workers: {problem}")
        return cluster

    async def close(self) -> None:
        self._closed = True
        self._connection.close()
        await asyncio.wrap_future(self._connection.closed)

    async def run(self, live: LiveAttempt) -> Outcome:
        try:
            work = self._work_of(live)
        except (InputError, OSError) as error:
            return failure("setup", str(error), Verdict.BLOCKED)
        if self._connection.problem and not self._closed:
            self._connection = Connection(self._address)
        # After a crash an attempt's number may be used again, while its marks are still there.
        key = f"sluiceway-{live.correlation_id}-{uuid.uuid4().hex[:8]}"
        handover = Handover(self._connection, GatedTask(key, work))
        try:
            if not_started := await self._wait_for_worker(live, handover):
                return not_started
            self._running += 1
            try:
                return await self._run_on_worker(live, work, handover)
            finally:
                self._running -= 1
                self._last_ran = monotonic()
        finally:
            handover.abandon()

    def _work_of(self, live: LiveAttempt) -> Launch | HandlerCall:
        spec, attempt = live.work.spec, live.attempt
        assert spec is not None
        if spec.command is not None:
            return self._engine.senders.commands.launch_for(live, spec)
        path, attribute = split_handler(live.config.options.handler or "")
        tries = self._engine.core.jobs.tries[attempt.job]
        identity = (live.work.id, live.correlation_id, attempt.slot, tries)
        return HandlerCall(path.read_bytes(), path.name, attribute, bytes(spec.input), identity)

    async def _wait_for_worker(self, live: LiveAttempt, handover: Handover) -> Outcome | None:
        """None once a worker is ready. Otherwise why the job goes back to its queue."""
        core, since = self._engine.core, monotonic()
        core.set_deadline(live.attempt, inf)
        live.winds_down = True
        patience = max(live.timeout, _LEAST_WAIT_FOR_WORKER)
        while True:
            if self._closed or core.suspensions or handover.answer is not None:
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
                text = "The Dask cluster has no workers, so jobs are waiting for one"
                self._engine.note("system", text, logging.WARNING)
            if await _is_stopped_before_news(live, handover):
                return _withdrawn()

    async def _run_on_worker(
        self, live: LiveAttempt, work: Launch | HandlerCall, handover: Handover
    ) -> Outcome:
        engine, give_up_at = self._engine, inf
        mark_sent(engine, live)
        engine.core.set_deadline(live.attempt, monotonic() + live.timeout)
        engine.wake_at(live.attempt.deadline)
        handover.go()
        while handover.answer is None:
            if handover.problem or monotonic() > give_up_at:
                cause = self._masked(handover.problem or "its worker did not confirm the stop")
                return failure(
                    "worker_lost", f"the cluster lost the job ({cause})", Verdict.CUT_OFF
                )
            if await _is_stopped_before_news(live, handover):
                handover.stop()  # Work that goes on still holds its slot.
                if isinstance(work, Launch):
                    give_up_at = min(give_up_at, monotonic() + 4 * GRACE_SECONDS)
        return self._judge(live, work, handover.answer)

    def _masked(self, text: str) -> str:
        return self._engine.secrets.masker.everything(text)[:300]

    def _judge(self, live: LiveAttempt, work: Launch | HandlerCall, answer: Answer) -> Outcome:
        engine, spec, zero = self._engine, live.work.spec, live.sent or 0.0
        assert spec is not None
        if answer.is_withdrawn:
            return _withdrawn()
        if answer.is_rerun:
            return failure("worker_lost", "its worker died while running it", Verdict.CUT_OFF)
        live.worker, live.usage = answer.worker, answer.usage
        live.phases = tuple(Phase(n, zero + start, zero + end) for n, start, end in answer.phases)
        if answer.finished is not None:
            return engine.senders.commands.judge(live, spec, answer.finished)
        if isinstance(work, Launch) and isinstance(answer.error, CannotStart):
            return engine.senders.commands.not_started(answer.error, work)
        try:
            for fields in answer.follow_ups:
                submit_follow_up(engine, live, fields)
        except ValueError as error:
            answer.error = error
        if answer.error is not None:
            return outcome_of_exception(answer.error, live, engine.secrets.masker)
        return Outcome(Verdict.SUCCEEDED, usage=answer.usage, body=answer.body)


async def _is_stopped_before_news(live: LiveAttempt, handover: Handover) -> bool:
    try:
        await handover.changed(_LOOK_EVERY)
    except asyncio.CancelledError:
        if live.stop is None:
            raise  # The loop itself is ending.
        return True
    return False


def _withdrawn() -> Outcome:
    return failure("withdrawn", "it was taken back before a worker began it", Verdict.WITHDRAWN)
