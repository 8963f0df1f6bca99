"""The connection to a Dask scheduler. Dask's calls can wait for ever, so we watch it ourselves."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from distributed import Client

_CONNECT_TIMEOUT = 5
_LONGEST_SILENCE = 30.0  # Dask's own default for calling a connection dead
_CLOSE_TIMEOUT = 2
_LOOK_EVERY = 0.25
# Every attempt that waits for a worker holds one, and the rest must still get through.
_MOST_SOCKETS = 16_384

Use = Callable[[Any], Coroutine[Any, Any, None]]  # is given the client


class Connection:
    """A Dask client on a thread and loop of its own. Once `problem` is set it is of no more use."""

    def __init__(self, address: str) -> None:
        self.problem: str | None = None
        self.workers: int | None = None  # as last counted
        self.opened: Future[None] = _uncancellable()  # or has failed to
        self.closed: Future[None] = _uncancellable()
        self._address = address
        self._client: Any = None
        self._is_open = asyncio.Event()
        self._uses: set[asyncio.Task[None]] = set()
        self._closing = asyncio.Event()
        try:
            self._loop = asyncio.SelectorEventLoop()
            threading.Thread(target=self._run, name="sluiceway-dask", daemon=True).start()
        except (OSError, RuntimeError) as error:
            self.problem = f"the Dask scheduler cannot be reached: {error}"
            self._report_closed()

    def start(self, use: Use) -> None:
        """Run `use` on the connection's loop, once it is open. It is cancelled if that is lost."""

        async def when_open() -> None:
            await self._is_open.wait()
            await use(self._client)

        def begin() -> None:
            self._uses.add(task := asyncio.create_task(when_open()))
            task.add_done_callback(self._uses.discard)

        self.call(begin)

    def call(self, function: Callable[[], object]) -> None:
        """Call it on the connection's loop, unless that has ended."""
        if not self.closed.done():
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(function)

    def close(self) -> None:
        self.call(self._closing.set)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        finally:
            self.problem = self.problem or "the connection to the Dask scheduler broke"
            self._report_closed()

    def _report_closed(self) -> None:
        for future in (self.opened, self.closed):
            if not future.done():
                future.set_result(None)

    async def _serve(self) -> None:
        watch = asyncio.create_task(self._watch())
        closing = asyncio.create_task(self._closing.wait())
        await asyncio.wait([watch, closing], return_when=asyncio.FIRST_COMPLETED)
        if watch.done():
            self.problem = watch.result()
        else:
            watch.cancel()
            self.problem = "the connection to the Dask scheduler was closed"
            if self._uses and self._is_open.is_set():  # They are clearing their marks.
                await asyncio.wait(self._uses, timeout=_CLOSE_TIMEOUT)
        for task in self._uses:
            task.cancel()
        if self._client is not None:
            await self._hang_up(politely=closing.done())
        self._report_closed()

    async def _watch(self) -> str:
        """Connect, and return when the scheduler is lost, with the reason."""
        try:
            self._client = Client(
                self._address,
                timeout=_CONNECT_TIMEOUT,
                set_as_default=False,
                asynchronous=True,
                connection_limit=_MOST_SOCKETS,
            )
            # A frozen scheduler accepts the connection, and then says nothing.
            await asyncio.wait_for(self._client, _CONNECT_TIMEOUT + 1)
        except Exception as error:
            return f"the Dask scheduler cannot be reached: {str(error) or 'it does not answer'}"
        self._is_open.set()
        self.opened.set_result(None)
        while True:
            count = asyncio.create_task(self._count_workers())
            looks = 0  # counted and not timed, so that a freeze of our own is not held against it
            while not count.done():
                await asyncio.sleep(_LOOK_EVERY)
                looks += 1
                if self._client.status != "running":
                    return "the connection to the Dask scheduler was lost"
                if looks * _LOOK_EVERY > _LONGEST_SILENCE:
                    return f"the Dask scheduler has not answered for {_LONGEST_SILENCE:g} s"
            if not count.result():
                return "the connection to the Dask scheduler was lost"

    async def _count_workers(self) -> bool:
        try:
            self.workers = len(await self._client.nthreads())
        except Exception:  # Dask has many ways to say that the link has gone.
            return False
        return True

    async def _hang_up(self, politely: bool) -> None:
        """The scheduler drops our tasks when it sees this, and their workers then stop them."""
        stream = self._client.scheduler_comm
        with contextlib.suppress(Exception):
            await asyncio.wait_for(
                self._client.close(), _CLOSE_TIMEOUT if politely else _LOOK_EVERY
            )
        with contextlib.suppress(Exception):
            stream.abort()
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._client.rpc.close(), _LOOK_EVERY)
        self._client.status = "closed"  # Or it would try again when collected, with no loop.


def _uncancellable() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future
