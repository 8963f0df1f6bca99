"""Opening a batch's page on the window's run, and what becomes of that run when the page ends."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import Protocol

from PySide6.QtWidgets import QWidget

from gui.app.batch_slot import BatchSlot
from gui.batch.adding import with_progress
from gui.batch.changing import ChangeRecipe
from gui.batch.new_batch import NewBatch
from gui.batch.page import BatchPage
from gui.batch.repeats import rows_known_to
from gui.common.async_dialogs import ask, spawn
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from scheduler.api import answers, commands, queries
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.session.offline import Batch


class Runs(Protocol):
    """What it needs of the workspace."""

    run: OpenRun | None
    has_window: bool

    def adopt(self, run: OpenRun | None) -> None: ...
    async def put_in_front(self, run: OpenRun) -> None: ...
    async def new_run(self) -> OpenRun: ...
    async def open(self, path: Path) -> None: ...
    async def close(self, *, asking: bool) -> bool: ...
    async def run_to_carry_on(self, batch: Batch, parent: QWidget) -> Path | None: ...


def has_work(run: OpenRun) -> bool:
    now = run.snapshot
    return not run.is_gone and bool(now.counts.unfinished or now.load_test or now.exporting)


class BatchOpening:
    """With no run open or a finished one, a page gets its own, which is kept if it gains jobs."""

    def __init__(self, runs: Runs, slot: BatchSlot, preferences: Preferences) -> None:
        self._runs, self._slot, self._preferences = runs, slot, preferences
        self._opening = asyncio.Lock()  # A page takes several turns of the loop to make.

    async def new_batch(self, inputs: list[Input], options: ReadOptions, is_checked: bool) -> None:
        """A page that is there already takes the inputs, and keeps its form."""
        async with self._opening:
            if not isinstance(page := self._slot.page, NewBatch):
                if not await self._slot.vacate():
                    return
                other = self._run_with_a_choice()
                page = await self._new_page(is_apart=other is not None and not has_work(other))
        if page is self._slot.page:
            self._slot.show()
            if is_checked:
                page.sending.was_checked = inputs
            page.offer(inputs, options)
            page.take_the_keyboard()

    async def change_recipe(self, run: OpenRun, batch: answers.Batch, chosen: list[int]) -> None:
        async with self._opening:
            page = self._slot.page
            if not (isinstance(page, ChangeRecipe) and page.batch.number == batch.number):
                if not await self._slot.vacate():
                    return
                if run is not self._runs.run:  # The tried rows of that page have taken its place.
                    return
                page = ChangeRecipe(run, self._preferences, batch)
                await self._put_up(page, page.prepare(chosen))
        if page is self._slot.page:
            self._slot.show()
            page.take_the_keyboard()

    def _run_with_a_choice(self) -> OpenRun | None:
        """The open run, if a batch might as well go into another."""
        run = self._runs.run
        return run if run and run.role is Role.OWNER and run.snapshot.counts.total else None

    async def _new_page(self, *, is_apart: bool, before: NewBatch | None = None) -> NewBatch:
        run = self._runs.run
        if run is None or is_apart:
            run = await self._runs.new_run()
        earlier = partial(self._prefers_earlier, run, before is not None)
        page = NewBatch(run, self._preferences, earlier)
        await self._put_up(page, page.prepare(before))
        if page is self._slot.page and self._run_with_a_choice():
            if is_apart:
                page.frame.title.setText("New batch, in a new run")
            text = "Add to the open run instead" if is_apart else "Make it a separate run"

            async def move() -> None:
                spawn(self._move(page, and_go_on=False))

            page.offer_another_run(text, move)
        return page

    async def _move(self, page: NewBatch, *, and_go_on: bool) -> None:
        """From its own run to the open one, or the other way."""
        async with self._opening:
            if page is not self._slot.page:
                return
            had_its_own = page.run is not self._runs.run
            page.setEnabled(False)
            try:
                moved = await self._new_page(is_apart=not had_its_own, before=page)
            finally:
                if page is self._slot.page:
                    page.setEnabled(True)
            if moved is not self._slot.page:
                return
            moved.carry_on_from(page)
            moved.take_the_keyboard()
            if and_go_on:
                moved.press_again(page)
            if had_its_own:
                await page.run.close()

    async def _put_up(self, page: BatchPage, preparing: Awaitable[None]) -> None:
        runs = self._runs
        before = runs.run
        page.end = partial(self._take_down, page)
        try:
            await self._slot.fill(page, preparing)
        finally:
            if not runs.has_window or runs.run is not before:  # while the page was being made
                self._slot.clear()
            if page.run is not before and page is not self._slot.page:
                await page.run.close()

    async def _take_down(self, page: BatchPage, words: str) -> None:
        run = page.run
        is_kept = run is self._runs.run or run.snapshot.counts.total > 0
        before = self._runs.run
        if is_kept and before is not run and not (before and has_work(before)):
            await self._slot.get_console_ready(run)
        if is_kept and page is self._slot.page:
            if run is self._runs.run:
                self._runs.adopt(run)
            else:
                await self._runs.put_in_front(run)
            await asyncio.sleep(0)
        if page is self._slot.page:
            self._slot.step_aside()
            await asyncio.sleep(0)
        if page is self._slot.page:
            self._slot.clear()
            self._slot.say(words)
            if not is_kept:
                await run.close()

    async def _belongs_in_the_open_run(
        self, page: NewBatch, batch: commands.AddJobs, was_chosen: bool
    ) -> bool:
        """There, the page warns of the rows that it has, and offers to send only the others."""
        other = self._runs.run
        if other is None or other is page.run:
            return False
        if (found := await with_progress(page, other, rows_known_to(other, batch))) is None:
            return False
        if was_chosen or page.run.snapshot.counts.total:
            title = f"The open run already has {found.changed + found.unchanged:,} of these rows"
            text = "A separate run sends them again. That run can send only what is new or changed."
            answers = ["Go on in that run", "Send them in a separate run", "Cancel"]
            if (answer := await ask(page, title, text, answers)) == "Cancel":
                raise InputError("nothing was added")
            return answer == answers[0]
        return True

    async def _prefers_earlier(
        self, run: OpenRun, was_chosen: bool, batch: commands.AddJobs
    ) -> bool:
        if run.role is not Role.OWNER or not isinstance(page := self._slot.page, NewBatch):
            return False
        if await self._belongs_in_the_open_run(page, batch, was_chosen):
            spawn(self._move(page, and_go_on=True))
            return True
        before = await run.query(queries.CurrentSettings())
        settings = before.changed(batch.settings, batch.options.recipe.settings_lane)
        path = await self._runs.run_to_carry_on(Batch(batch.inputs, batch.options, settings), page)
        if path is not None:
            spawn(self._open_instead(path))
        return path is not None

    async def _open_instead(self, path: Path) -> None:
        page = self._slot.page
        if page is not None and self._runs.run not in (None, page.run):  # which may be at work
            self._slot.clear()
            await page.run.close()
        else:
            await self._runs.close(asking=False)
        await self._runs.open(path)
