"""Undo and redo. Taking a step back gives the step that would take that back in turn.

Steps are taken back newest first, and that is what makes places exact: a move may renumber other
jobs, and its undo gives them back the numbers that the steps before it knew.
"""

from collections import deque
from typing import NamedTuple, Protocol

from scheduler.api.control import Receipt

MOST_STEPS = 100
MOST_BYTES = 100 * 2**20


class Step(Protocol):
    """Something that the operator did, with what it takes to reverse it."""

    @property
    def title(self) -> str:
        """A noun phrase, such as `move of 40 jobs`."""

    @property
    def size(self) -> int:
        """About how many bytes it holds."""

    async def reverse(self, verb: str) -> "Done":
        """The receipt's text begins with `verb`, unless nothing could be done."""


class Done(NamedTuple):
    """The receipt of a command, and the step that would reverse it, if it changed anything."""

    receipt: Receipt
    step: Step | None = None


class UndoLog:
    """The steps of one open run. The oldest are forgotten first, and the newest is always kept."""

    def __init__(self) -> None:
        self._done: deque[Step] = deque()
        self._undone: deque[Step] = deque()

    @property
    def next_undo(self) -> str:
        return self._done[-1].title if self._done else ""

    @property
    def next_redo(self) -> str:
        return self._undone[-1].title if self._undone else ""

    def add(self, done: Done) -> Receipt:
        if done.step is not None:
            self._undone.clear()
            steps = self._done
            steps.append(done.step)
            while len(steps) > MOST_STEPS or (
                len(steps) > 1 and sum(step.size for step in steps) > MOST_BYTES
            ):
                steps.popleft()
        return done.receipt

    async def undo(self) -> Receipt:
        if not self._done:
            return Receipt("There is nothing to undo.")
        return await _reverse(self._done, self._undone, "Took back")

    async def redo(self) -> Receipt:
        if not self._undone:
            return Receipt("There is nothing to redo.")
        return await _reverse(self._undone, self._done, "Redid")


async def _reverse(source: deque[Step], target: deque[Step], verb: str) -> Receipt:
    receipt, opposite = await source[-1].reverse(verb)
    source.pop()
    if opposite is not None:
        target.append(opposite)
    return receipt
