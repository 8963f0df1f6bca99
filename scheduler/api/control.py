"""The boundary around a run.

A face, which is the window or the terminal, holds a `Control` and nothing else of the run. It
changes the run with commands, asks about it with queries, and follows it by snapshots. All three
are plain data, so the same face works on a run in its own process (`session.control.LocalControl`)
and on one in another (`api.remote.RemoteControl`).
"""

from collections.abc import AsyncGenerator
from typing import Generic, Protocol, TypeVar

import msgspec

from scheduler.api.snapshots import RunSnapshot
from scheduler.model.errors import InputError

T = TypeVar("T")


class Command(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A change to a run. The kinds are in `api.commands`."""


class Query(msgspec.Struct, Generic[T], frozen=True, tag=True, forbid_unknown_fields=True):
    """A question that changes nothing. Its answer is a `T`. The kinds are in `api.queries`."""


class Receipt(msgspec.Struct, frozen=True):
    """What a command did. By the time that it is given, the change is in the run file."""

    text: str = ""
    jobs: int = 0  # that were changed or added
    passed_over: int = 0  # selected jobs to which the command does not apply
    notes: list[str] = []  # what else the operator should be told
    batch: int = 0  # the number of the one that was added, tried or changed
    tried: list[int] = []  # the jobs of a try. A bad row has none, or keeps its old request.


class Ending(msgspec.Struct, frozen=True):
    """How a run stood when its owner closed it."""

    exit_status: int = 0
    notes: list[str] = []


class RunGone(InputError):
    """The run has been closed, or the process that owned it has ended."""


class Control(Protocol):
    """One open run. Use it from the event loop on which it was made."""

    async def apply(self, command: Command) -> Receipt:
        """Check the command, carry it out, record it and log it.

        It either returns, or raises ValueError having changed nothing. So cancelling the caller
        does not stop a command half way. It stops only the reading and checking of rows.
        """

    async def query(self, query: Query[T]) -> T:
        """Slow answers are worked out off the loop, so that work keeps flowing."""

    def watch(self) -> AsyncGenerator[RunSnapshot, None]:
        """The run as it is now, and then a few times a second for as long as it changes.

        A slow reader skips snapshots, but no events. The last snapshot of a run says `is_closed`.
        Raises RunGone if the owner ends without one.
        """

    async def close(self) -> Ending:
        """Let go of the run. Only its owner's close ends it, and stops what is in flight."""
