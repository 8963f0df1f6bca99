"""What runs on a Dask worker.

A worker and the dispatcher speak through three marks on the scheduler. The worker sets `ready` when
it has taken a task, starts the work once the dispatcher sets `go`, and ends it on `stop`. Dask
reruns the task of a dead worker: that rerun finds `ready` set, and does nothing.
"""

import asyncio
import contextlib
import hashlib
import inspect
import pickle
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from distributed import Event, get_worker

from scheduler.core.tokens import Usage
from scheduler.model.work import Phase
from scheduler.senders.command.processes import CannotStart, Finished, Launch, Stop, run_process
from scheduler.senders.python.context import JobContext, Retry, Throttled, running
from scheduler.senders.python.loading import Handlers, as_body
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.2
_WAIT_FOR_GO = 60.0

_handlers = Handlers()
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_folder: list[tempfile.TemporaryDirectory[str]] = []
_lock = threading.Lock()


class HandlerCall(NamedTuple):
    """A handler, and the row to call it with."""

    source: bytes  # of the handler's file, so that workers need no copy of it
    file_name: str
    attribute: str
    row: bytes
    identity: tuple[str, str, int, int]  # job id, correlation id, slot, attempt


@dataclass
class Answer:
    """What a worker sends back."""

    worker: str
    is_rerun: bool = False
    is_withdrawn: bool = False  # it never got its `go`
    finished: Finished | None = None
    body: bytes = b""
    error: BaseException | None = None
    usage: Usage | None = None
    phases: tuple[Phase, ...] = ()  # with times from its start
    follow_ups: list[dict[str, Any]] = field(default_factory=list)


class Marks(NamedTuple):
    """One task's events on the scheduler."""

    ready: Any
    go: Any
    stop: Any


def marks_of(key: str, client: Any = None) -> Marks:
    return Marks(*(Event(f"{key}-{name}", client) for name in Marks._fields))


class GatedTask:
    """Work that a worker starts only on the dispatcher's word, and at most once.

    Dask looks inside a task's arguments for its own keys, but not inside a callable.
    """

    def __init__(self, key: str, work: Launch | HandlerCall) -> None:
        self.key, self._work = key, work

    def __call__(self) -> Answer:
        worker, marks = get_worker(), marks_of(self.key)
        answer = Answer(f"worker {worker.name} ({worker.address})")
        if marks.ready.is_set():
            answer.is_rerun = True
            return answer
        watch = _Watch(worker, self.key, marks_of(self.key, marks.ready.client))
        try:
            marks.ready.set()
            if _is_told_to_go(marks, watch.stop):
                self._carry_out(answer, watch)
            else:
                answer.is_withdrawn = True
                marks.ready.clear()
        finally:
            watch.stop.set()
        return answer

    def _carry_out(self, answer: Answer, watch: "_Watch") -> None:
        try:
            if isinstance(self._work, Launch):
                answer.finished = run_process(self._work, watch.stop)
            else:
                answer.body = _run_handler(self._work, answer, watch)
        except BaseException as error:  # Dask would take some of these for the worker's own end.
            answer.error = _portable(error)


class _Watch:
    """A thread that stops one task's work when told to, or when its dispatcher has gone."""

    def __init__(self, worker: Any, key: str, marks: Marks) -> None:
        self.stop = Stop()
        self.coroutine: asyncio.Future[Any] | None = None
        threading.Thread(target=self._watch, args=(worker, key, marks), daemon=True).start()

    def _watch(self, worker: Any, key: str, marks: Marks) -> None:
        was_asked = False
        with contextlib.suppress(Exception):  # Losing the scheduler stops the work too.
            while not was_asked and not self.stop.is_set() and _is_wanted(worker, key):
                was_asked = marks.stop.wait(timeout=_LOOK_EVERY)
        if was_asked:
            self.stop.set()
        else:
            self.stop.set_without_grace()  # A resumed run may be about to fill its slot.
        if self.coroutine is not None:
            self.coroutine.get_loop().call_soon_threadsafe(self.coroutine.cancel)


def _is_wanted(worker: Any, key: str) -> bool:
    """The scheduler cancels the tasks of a client that has gone, but cannot interrupt them."""
    task = worker.state.tasks.get(key)
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return task is not None and task.state != "cancelled" and not is_closing


def _is_told_to_go(marks: Marks, stop: Stop) -> bool:
    give_up_at = monotonic() + _WAIT_FOR_GO
    while not stop.is_set() and monotonic() < give_up_at:
        if marks.go.wait(timeout=_LOOK_EVERY):
            return not stop.is_set()
    return False


def _portable(error: BaseException) -> BaseException:
    """One that the dispatcher can unpickle. If it could not, a plain failure would be unknown."""
    if isinstance(error, Throttled):
        return Throttled(str(error), error.retry_after)
    if isinstance(error, Retry):
        return Retry(str(error))
    if isinstance(error, CannotStart) or type(error).__module__ == "builtins":
        with contextlib.suppress(Exception):
            pickle.loads(pickle.dumps(error))
            return error
    stand_in: BaseException = type(type(error).__name__, (Exception,), {})(str(error))
    return stand_in


def _run_handler(call: HandlerCall, answer: Answer, watch: _Watch) -> bytes:
    with _lock:
        if not _folder:
            _folder.append(tempfile.TemporaryDirectory(prefix="sluiceway-"))
        path = Path(_folder[0].name, hashlib.sha256(call.source).hexdigest()[:16], call.file_name)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(call.source)
    thread, began = threading.get_ident(), monotonic()
    handler = _handlers.callable_for(f"{path}:{call.attribute}", thread)
    token = running.set(lambda: JobContext(*call.identity, answer, answer.follow_ups.append))
    try:
        value = handler(msgspec.json.decode(call.row))
        if inspect.isawaitable(value):
            loop = _loops[thread] = _loops.get(thread) or asyncio.new_event_loop()
            task = watch.coroutine = asyncio.ensure_future(value, loop=loop)
            if watch.stop.is_set():
                task.cancel()
            value = loop.run_until_complete(task)
        return as_body(value)
    finally:
        watch.coroutine = None
        running.reset(token)
        answer.phases = tuple(
            Phase(n, start - began, end - began) for n, start, end in answer.phases
        )
