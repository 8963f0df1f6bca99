"""Hands each attempt to the sender for its kind of work."""

from collections.abc import Awaitable
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Protocol

from scheduler.engine.attempt import LiveAttempt
from scheduler.model.work import Outcome
from scheduler.senders.command.sender import CommandSender
from scheduler.senders.http.sender import HttpSender
from scheduler.senders.python.callables import CallableSender
from scheduler.senders.python.handlers import HandlerSender
from scheduler.system.threads import DaemonThreads

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine


class Remote(Protocol):
    """Runs commands and handlers on other machines."""

    async def run(self, live: LiveAttempt) -> Outcome: ...

    async def close(self) -> None: ...


class Senders:
    def __init__(self, engine: "Engine") -> None:
        self.threads = DaemonThreads()
        self.executor: Executor = self.threads  # for the library's plain callables
        self.remote: Remote | None = None
        self.callables = CallableSender(engine)
        self.http = HttpSender(engine)
        self.commands = CommandSender(engine)
        self.handlers = HandlerSender(engine)

    def run(self, live: LiveAttempt) -> Awaitable[Outcome]:
        spec = live.work.spec
        if spec is None:
            return self.callables.run(live)
        if spec.url is not None:
            return self.http.run(live, spec)
        if self.remote is not None:
            return self.remote.run(live)
        if spec.command is not None:
            return self.commands.run(live, spec)
        return self.handlers.run(live, spec)

    async def close(self) -> None:
        self.handlers.close()
        self.threads.shutdown()
        await self.http.close()
