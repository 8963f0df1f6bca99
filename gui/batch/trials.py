"""The rows of a batch that have been tried: following them, and knowing which still count."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from scheduler.api import commands, queries
from scheduler.api.answers import BatchRow, State
from scheduler.api.control import Receipt, RunGone
from scheduler.api.selections import Ranges
from scheduler.model.inputs import SavedRecipe
from scheduler.model.wording import counted

FEW = 5
_LOOK_EVERY = 0.1
_WAITING = (State.QUEUED, State.BACKOFF)
_UNFINISHED = (*_WAITING, State.RUNNING)
_DESTINATION = ("base_url", "provider", "handler")


def request_of(saved: SavedRecipe) -> object:
    """What decides a row's request, and where it goes. A model's columns are in the body."""
    sent = replace(saved.recipe, columns=[], model=None, id_column=None, priority_column=None)
    return sent, [saved.settings.get(name) for name in _DESTINATION]


class Trials(QObject):
    """Rows of the run by their lines, each with the recipe that it was sent with."""

    changed = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.batch: int | None = None
        self.rows: dict[int, BatchRow] = {}
        self.last: list[int] = []  # the lines of the latest try
        self.recipe: SavedRecipe | None = None  # the form's, as it last made sense
        self._run = run
        self._sent_with: dict[int, SavedRecipe] = {}
        self._tried: set[int] = set()  # as opposed to taken from the run
        self._seen: object = None
        self._fetcher = Fetcher(self._fetch)
        run.changed.connect(self._follow)

    def forget(self) -> None:
        self._fetcher.stop()
        self.batch, self.rows, self.last, self._sent_with = None, {}, [], {}
        self._tried.clear()
        self.changed.emit()

    def withdraw(self) -> None:
        """The rows that have not ended are not wanted after all."""
        jobs = [row.job for row in self.rows.values() if row.state in _UNFINISHED]
        if self.batch is not None and jobs:
            spawn(_withdraw(self._run, self.batch, jobs[: queries.PAGE_SIZE]))

    def stop(self) -> None:
        self._fetcher.close()

    def take(self, rows: Iterable[BatchRow], batch: int, version: int, recipe: SavedRecipe) -> None:
        """Rows that the run already has, of a batch whose recipe is at this version."""
        self.batch = batch
        for row in rows:
            self.rows[row.line] = row
            if row.answer is None or row.answer.version == version:
                self._sent_with[row.line] = recipe
        self.changed.emit()

    async def note(self, receipt: Receipt, lines: list[int], recipe: SavedRecipe) -> None:
        """These lines have just been given to the run with this recipe."""
        self._fetcher.stop()
        self.batch = batch = receipt.batch
        rows = await self._run.query(queries.BatchRows(batch, lines=lines))
        self._sent_with |= dict.fromkeys(lines, recipe)
        self._tried.update(lines)
        self._keep(rows)
        self._fetcher.start()

    def is_current(self, line: int) -> bool:
        """Whether the form would send this row as it was sent."""
        then, now = self._sent_with.get(line), self.recipe
        return then is not None and (now is None or request_of(then) == request_of(now))

    def counting(self) -> set[int]:
        """The lines that have their answers, and will not be sent again."""
        return {
            line
            for line, row in self.rows.items()
            if row.state is State.SUCCEEDED and self.is_current(line)
        }

    def to_read_again(self) -> list[int]:
        """Tried rows whose replies stand, but were read for other columns than the form's."""
        if self.recipe is None:
            return []
        columns, counting = self.recipe.recipe.columns, self.counting() & self._tried
        return [n for n in sorted(counting) if columns != self._sent_with[n].recipe.columns][
            : queries.PAGE_SIZE
        ]

    def next_lines(
        self, selected: list[int], first_lines: Callable[[int, set[int]], list[int]]
    ) -> list[int]:
        """The selection, or else the last try's rows that lack an answer and then the next."""
        if self.is_a_choice(selected):
            return selected[: queries.PAGE_SIZE]
        # A row that may have taken effect goes again only if it is chosen.
        settled = self.counting() | {n for n, r in self.rows.items() if r.state is State.UNKNOWN}
        settled |= {n for n in self._sent_with if n not in self.rows and self.is_current(n)}  # bad
        again = [line for line in self.last if line not in settled]
        if len(again) >= FEW or (again and len(again) == len(self.last)):
            return again
        return sorted([*again, *first_lines(FEW - len(again), settled | set(again))])

    def is_a_choice(self, selected: list[int]) -> bool:
        """A click on one row of the last try is a look at its answer."""
        is_a_look = len(selected) == 1 and selected[0] in self.last
        may_differ = self.recipe is not None and self.recipe.recipe.handler  # Its file may have.
        is_done = self.counting().issuperset(selected) and not may_differ
        return bool(selected) and not is_a_look and not is_done

    def shown(self, line: int) -> BatchRow | None:
        """The row, with an answer from another recipe than the form's as its earlier one."""
        row = self.rows.get(line)
        if row is None or row.answer is None or self.is_current(line):
            return row
        return replace(row, answer=None, earlier=row.answer)

    def verdict(self) -> tuple[str, bool]:
        """How the latest try stands, and whether that is trouble."""
        rows = [self.rows[line] for line in self.last if line in self.rows]
        if not rows:
            return "", False
        if left := [row for row in rows if row.state in _UNFINISHED]:
            text = f"{len(rows) - len(left)} of {len(rows)} are back."
            if any(row.state is State.RUNNING for row in left):
                return f"Trying: {text}", False
            why = next((row.waiting_for for row in left if row.waiting_for), "")
            return f"{text} {why[:1].upper()}{why[1:]}".strip(), bool(why)
        if not all(self.is_current(row.line) for row in rows):
            return "The recipe has changed since these answers. Try again to compare.", False
        answered = [row for row in rows if row.state is State.SUCCEEDED]
        good = sum(not row.flag for row in answered)
        text = f"{good} of {counted(len(rows), 'row')} succeeded."
        if answered and self.recipe and self.recipe.recipe.columns:
            text = f"{good} of {counted(len(answered), 'answer')} fit the columns."
        if failed := [row for row in rows if row.state is not State.SUCCEEDED]:
            why = next((f": {r.answer.problem}" for r in failed if r.answer), ".")
            return f"{text if answered else ''} {len(failed)} failed{why}".strip(), True
        if bad := len(self.last) - len(rows):
            return f"{text} {counted(bad, 'bad row')} could not be sent.", False
        return f"{text} Tried rows are kept unless you change the recipe.", False

    def _follow(self) -> None:
        now = self._run.snapshot
        is_waiting = any(self.rows[n].state in _UNFINISHED for n in self.last if n in self.rows)
        if self.rows and (is_waiting or now.jobs_version != self._seen):
            self._seen = now.jobs_version
            self._fetcher.start()

    async def _fetch(self) -> None:
        unfinished = (line for line, row in self.rows.items() if row.state in _UNFINISHED)
        lines = list(dict.fromkeys([*self.last, *unfinished]))[: queries.PAGE_SIZE]
        if self.batch is not None and lines:
            self._keep(await self._run.query(queries.BatchRows(self.batch, lines=lines)))

    def _keep(self, rows: list[BatchRow]) -> None:
        if any(self.rows.get(row.line) != row for row in rows):
            self.rows |= {row.line: row for row in rows}
            self.changed.emit()


async def _withdraw(run: OpenRun, batch: int, jobs: list[int]) -> None:
    """One that is in flight is paid for, so it may finish. It is not tried again."""
    with contextlib.suppress(RunGone):
        while jobs:
            rows = await run.query(queries.BatchRows(batch, jobs))
            if waiting := [row.job for row in rows if row.state in _WAITING]:
                await run.apply(commands.Cancel(Ranges.of(np.array(waiting, np.int32))))
            jobs = [row.job for row in rows if row.state is State.RUNNING]
            await asyncio.sleep(_LOOK_EVERY)
