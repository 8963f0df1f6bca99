"""The local socket of a live run. Only the user who owns the run can open it.

Its name follows from the run file's identity, so every spelling of the file's path leads to it,
and a copy of the file does not. It lies in a folder of the user's own under /tmp, whatever the
environment says: a run that cron started must be found from a desktop, and a socket's path can
have only about 100 bytes. On Windows it is a named pipe, to which other users cannot write, and
the owner says nothing to a client that has not spoken.
"""

import asyncio
import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
OnClient = Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]


def _name(run_file: Path) -> str:
    found = run_file.stat()
    return f"{found.st_dev:x}-{found.st_ino:x}"


if sys.platform == "win32":

    def address_of(run_file: Path) -> str:
        return rf"\\.\pipe\sluiceway-{_name(run_file)}"

    async def listen(address: str, on_client: OnClient) -> Callable[[], None]:
        """Gives back the function that stops listening. Raises OSError."""
        loop: Any = asyncio.get_running_loop()
        [server] = await loop.start_serving_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), on_client), address
        )
        stop: Callable[[], None] = server.close
        return stop

    async def connect(address: str) -> Streams:
        """Raises OSError if nobody listens."""
        loop: Any = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(reader := asyncio.StreamReader())
        transport, _ = await loop.create_pipe_connection(lambda: protocol, address)
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

else:

    def address_of(run_file: Path) -> str:
        return f"/tmp/sluiceway-{os.geteuid()}/{_name(run_file)}"

    async def listen(address: str, on_client: OnClient) -> Callable[[], None]:
        """Gives back the function that stops listening. Raises OSError.

        Only the holder of the run's lock calls it, so a socket that is already there is stale.
        """
        path = Path(address)
        path.parent.mkdir(0o700, exist_ok=True)
        _require_private(path.parent)
        server: Any = await asyncio.start_unix_server(on_client, path)
        path.chmod(0o600)

        def stop() -> None:
            server.close()
            with contextlib.suppress(OSError):
                path.unlink()

        return stop

    async def connect(address: str) -> Streams:
        """Raises OSError if nobody listens."""
        _require_private(Path(address).parent)
        return await asyncio.open_unix_connection(address)

    def _require_private(folder: Path) -> None:
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
            raise PermissionError(errno.EACCES, f"{folder} is not a folder that only you can open")
