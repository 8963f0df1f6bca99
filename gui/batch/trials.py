"""The rows of a batch that have been tried: following them, and knowing which still count."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterable

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from scheduler.api import commands, queries
from scheduler.api.answers import BatchRow, State
from scheduler.api.control import Receipt, RunGone
from scheduler.api.selections import Ranges
from scheduler.model.columns import AnswerColumn
from scheduler.model.credentials import is_credential
from scheduler.model.inputs import SavedRecipe
from scheduler.model.wording import counted

FEW = 5
_LOOK_EVERY = 0.1
_WAITING = (State.QUEUED, State.BACKOFF)
_UNFINISHED = (*_WAITING, State.RUNNING)
_DESTINATION = ("base_url", "provider", "handler", "save_to")
_HELD = re.compile(r".+? is held: (.*)\. Its jobs wait until you resume\.", re.DOTALL)
_REFUSED = "The server refuses the key"


def request_of(saved: SavedRecipe) -> object:
    """What decides a row's request, and where it goes. A model's columns are in the body."""
    sent = replace(saved.recipe, columns=[], model=None, id_column=None, priority_column=None)
    headers = (saved.settings.get("headers") or {}).items()
    plain = {n.lower(): value for n, value in headers if value and not is_credential(n, value)}
    return sent, plain, [saved.settings.get(name) for name in _DESTINATION]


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
        self._bad_with: dict[int, SavedRecipe] = {}  # which could make no request of the row
        self._tried: set[int] = set()  # as opposed to taken from the run
        self._read_into: dict[int, list[AnswerColumn] | None] = {}  # None: those it was sent with
        self._times_forgotten = 0
        self._seen: object = None
        self._fetcher = Fetcher(self._fetch)
        run.changed.connect(self._follow)

    @property
    def waiting(self) -> int:
        return sum(row.state in _WAITING for row in self.rows.values())

    @property
    def needs_a_key(self) -> bool:
        return any(row.waiting_for.startswith(_REFUSED) for row in self.rows.values())

    def forget(self) -> None:
        """For when the lines no longer mean the same rows."""
        self.withdraw()
        self._fetcher.stop()
        self.batch, self.rows, self.last, self._tried = None, {}, [], set()
        self._sent_with, self._bad_with, self._read_into = {}, {}, {}
        self._times_forgotten += 1
        self.changed.emit()

    def withdraw(self) -> None:
        """The rows that have not ended are not wanted after all."""
        jobs = [row.job for row in self.rows.values() if row.state in _UNFINISHED]
        if self.batch is not None and jobs:
            spawn(_withdraw(self._run, self.batch, jobs))

    def follow_recipe(self, recipe: SavedRecipe) -> None:
        """Replies that stand are read into its columns. That sends nothing."""
        self.recipe = recipe
        if self._to_read_again():
            self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.close()

    def take(self, rows: Iterable[BatchRow], batch: int, version: int, recipe: SavedRecipe) -> None:
        """Rows that the run already has, of a batch whose recipe is at this version."""
        self.batch = batch
        for row in map(_in_the_pages_terms, rows):
            self.rows[row.line] = row
            if row.answer is None or row.answer.version == version:
                self._sent_with[row.line] = recipe
        self.changed.emit()

    async def note(
        self, sending: Awaitable[Receipt], lines: list[int], recipe: SavedRecipe
    ) -> None:
        """These lines are being given to the run with this recipe."""
        before = self._times_forgotten
        receipt = await sending
        self._fetcher.stop()
        asked = queries.BatchRows(receipt.batch, receipt.tried[: queries.PAGE_SIZE])
        rows = await self._run.query(asked) if receipt.tried else []
        if before != self._times_forgotten:  # Other data has come meanwhile.
            spawn(_withdraw(self._run, receipt.batch, receipt.tried))
            return
        self.batch, self.last = receipt.batch, lines
        self._bad_with |= dict.fromkeys(lines, recipe)
        for row in rows:
            self._bad_with.pop(row.line, None)
            self._sent_with[row.line], self._read_into[row.line] = recipe, None
            self._tried.add(row.line)
        self._keep(rows)
        self._fetcher.start()

    def is_current(self, line: int) -> bool:
        """Whether the form would send this row as it was sent."""
        return self._is_as_now(self._sent_with.get(line))

    def counting(self) -> set[int]:
        """The lines that have their answers, and will not be sent again."""
        return {
            line
            for line, row in self.rows.items()
            if row.state is State.SUCCEEDED and self.is_current(line)
        }

    def next_lines(
        self, selected: list[int], first_lines: Callable[[int, set[int]], list[int]]
    ) -> list[int]:
        """The selection, or else the last try's rows that lack an answer and then the next."""
        if self.is_a_choice(selected):
            return selected[: queries.PAGE_SIZE]
        # A row that may have taken effect goes again only if it is chosen.
        settled = self.counting() | {n for n, r in self.rows.items() if r.state is State.UNKNOWN}
        settled |= {line for line, then in self._bad_with.items() if self._is_as_now(then)}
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
        rows = [self.rows[n] for n in self.last if n in self.rows and n not in self._bad_with]
        bad = len(self.last) - len(rows)
        unsent = f"{counted(bad, 'bad row')} could not be sent." if bad else ""
        if not rows:
            return unsent, bool(unsent)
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
            text = f"{good} of {counted(len(rows), 'answer')} fit the columns."
        if failed := [row for row in rows if row.state is not State.SUCCEEDED]:
            why = next((f": {r.answer.problem}" for r in failed if r.answer), ".")
            return f"{text if answered else ''} {len(failed)} failed{why}".strip(), True
        return f"{text} {unsent or 'Tried rows are kept unless you change the recipe.'}", False

    def _is_as_now(self, then: SavedRecipe | None) -> bool:
        now = self.recipe
        return then is not None and (now is None or request_of(then) == request_of(now))

    def _columns_for(self, line: int) -> list[AnswerColumn] | None:
        """The form's, if the row's reply stands but was read into others."""
        if self.recipe is None or line not in self._tried or not self.is_current(line):
            return None
        columns = self.recipe.recipe.columns
        return None if columns == self._sent_with[line].recipe.columns else columns

    def _to_read_again(self) -> list[int]:
        return [line for line in self._tried if self._columns_for(line) != self._read_into[line]]

    def _follow(self) -> None:
        now = self._run.snapshot
        is_waiting = any(self.rows[n].state in _UNFINISHED for n in self.last if n in self.rows)
        if self.rows and (is_waiting or now.jobs_version != self._seen):
            self._seen = now.jobs_version
            self._fetcher.start()

    async def _fetch(self) -> None:
        unfinished = (line for line, row in self.rows.items() if row.state in _UNFINISHED)
        lines = dict.fromkeys([*self.last, *unfinished, *self._to_read_again()])
        wanted = {line: self._columns_for(line) for line in lines if line in self.rows}
        for columns in (None, *[each for each in wanted.values() if each is not None][:1]):
            some = [line for line, each in wanted.items() if each == columns]
            for start in range(0, len(some), queries.PAGE_SIZE):
                page = some[start : start + queries.PAGE_SIZE]
                jobs = [self.rows[line].job for line in page]
                self._keep(
                    await self._run.query(queries.BatchRows(self.batch or 0, jobs, [], columns))
                )
                self._read_into |= dict.fromkeys(page, columns)

    def _keep(self, rows: list[BatchRow]) -> None:
        rows = list(map(_in_the_pages_terms, rows))
        if any(self.rows.get(row.line) != row for row in rows):
            self.rows |= {row.line: row for row in rows}
            self.changed.emit()


def _in_the_pages_terms(row: BatchRow) -> BatchRow:
    """The page shows no lanes, and has nothing to resume."""
    if not (held := _HELD.match(row.waiting_for)):
        return row
    _, is_the_key, rest = held[1].partition("the server refuses its credentials")
    why = (
        f"{_REFUSED}{rest}."
        if is_the_key
        else f"Sending has stopped: {held[1]}. Try again when that is mended."
    )
    return replace(row, waiting_for=why)


async def _withdraw(run: OpenRun, batch: int, jobs: list[int]) -> None:
    """One that is in flight is paid for, so it may finish. It is not tried again."""
    with contextlib.suppress(RunGone):
        while jobs:
            rows = await run.query(queries.BatchRows(batch, jobs[: queries.PAGE_SIZE]))
            if waiting := [row.job for row in rows if row.state in _WAITING]:
                await run.apply(commands.Cancel(Ranges.of(np.array(waiting, np.int32))))
            jobs = [row.job for row in rows if row.state is State.RUNNING]
            await asyncio.sleep(_LOOK_EVERY)
