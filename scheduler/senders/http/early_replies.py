"""Hearing an HTTP/1 server that answers before it has read an upload, on behalf of httpcore.

httpcore reads nothing until it has written everything. A server that refuses the upload and stops
reading would keep it waiting, and one that then closes would take the refusal with it.
"""

import asyncio
from typing import Any

_READ_AT_ONCE = 2**16


class EarlyReply:
    """Stands in for a connection's `read` and `write`, until the head of one reply has been read.

    The connection's own `read` must give a whole head at once, as `HeadFilter` does.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._read, self._write = stream, stream.read, stream.write
        self._head: asyncio.Task[bytes] = asyncio.create_task(self._read(_READ_AT_ONCE))
        stream.read, stream.write = self.read, self.write

    async def write(self, data: bytes, timeout: float | None = None) -> None:
        """After a `WriteError`, httpcore goes on to read the reply."""
        import httpcore  # httpx too loads it late, since it takes a tenth of the program's start.

        writing = asyncio.create_task(self._write(data, timeout))
        try:
            await asyncio.wait((writing, self._head), return_when=asyncio.FIRST_COMPLETED)
            if self._head.done() and not self._wants_the_rest():
                raise httpcore.WriteError("the server has answered already")
            await writing
        finally:
            _abandon(writing)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        import httpcore

        self._stream.read = self._read
        try:
            return await asyncio.wait_for(self._head, timeout)
        except TimeoutError:
            raise httpcore.ReadTimeout("timed out") from None

    def close(self) -> None:
        self._stream.read, self._stream.write = self._read, self._write
        _abandon(self._head)

    def _wants_the_rest(self) -> bool:
        return not self._head.exception() and self._head.result().startswith(b"2", len("HTTP/1.1 "))


def _abandon(task: asyncio.Task[Any]) -> None:
    task.cancel()
    # asyncio logs an error that nobody has asked for.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
