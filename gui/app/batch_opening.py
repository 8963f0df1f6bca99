"""Opening a batch's page on the window's run, and what becomes of that run when the page ends."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import Protocol

from PySide6.QtWidgets import QWidget

from gui.app.batch_slot import BatchSlot
from gui.batch.changing import ChangeRecipe
from gui.batch.new_batch import NewBatch
from gui.batch.page import BatchPage
from gui.common.async_dialogs import spawn
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from scheduler.api import answers, commands, queries
from scheduler.model.inputs import Input, ReadOptions
from scheduler.session.offline import Batch


class Runs(Protocol):
    """What it needs of the workspace."""

    run: OpenRun | None
    has_window: bool

    def adopt(self, run: OpenRun | None) -> None: ...
    async def new_run(self) -> OpenRun: ...
    async def open(self, path: Path) -> None: ...
    async def close(self, *, asking: bool) -> bool: ...
    async def run_to_carry_on(self, batch: Batch, parent: QWidget) -> Path | None: ...


class BatchOpening:
    """With no run open, a page gets one of its own, which the window adopts if it gains jobs."""

    def __init__(self, runs: Runs, slot: BatchSlot, preferences: Preferences) -> None:
        self._runs, self._slot, self._preferences = runs, slot, preferences
        self._opening = asyncio.Lock()  # A page takes several turns of the loop to make.

    async def new_batch(self, inputs: list[Input], options: ReadOptions, is_checked: bool) -> None:
        """A page that is there already takes the inputs, and keeps its form."""
        async with self._opening:
            if not isinstance(page := self._slot.page, NewBatch):
                if not await self._slot.vacate():
                    return
                run = self._runs.run or await self._runs.new_run()
                page = NewBatch(run, self._preferences, partial(self._prefers_earlier, run))
                await self._put_up(page, page.prepare())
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
                page = ChangeRecipe(run, self._preferences, batch)
                await self._put_up(page, page.prepare(chosen))
        if page is self._slot.page:
            self._slot.show()
            page.take_the_keyboard()

    async def _put_up(self, page: BatchPage, preparing: Awaitable[None]) -> None:
        runs = self._runs
        before = page.run if page.run is runs.run else None
        page.end = partial(self._take_down, page)
        try:
            await self._slot.fill(page, preparing)
        finally:
            if not runs.has_window or runs.run is not before:  # while the page was being made
                self._slot.clear()
            if before is None and page is not self._slot.page:
                await page.run.close()

    async def _take_down(self, page: BatchPage, words: str) -> None:
        run = page.run
        is_kept = run is self._runs.run or run.snapshot.counts.total > 0
        if is_kept and self._runs.run is None:
            await self._slot.get_console_ready(run)
        if is_kept and page is self._slot.page:
            self._runs.adopt(run)
            await asyncio.sleep(0)
        if page is self._slot.page:
            self._slot.clear()
            self._slot.say(words)
            if not is_kept:
                await run.close()

    async def _prefers_earlier(self, run: OpenRun, batch: commands.AddJobs) -> bool:
        if run.role is not Role.OWNER or (page := self._slot.page) is None:
            return False
        before = await run.query(queries.CurrentSettings())
        settings = before.changed(batch.settings, batch.options.recipe.settings_lane)
        path = await self._runs.run_to_carry_on(Batch(batch.inputs, batch.options, settings), page)
        if path is not None:
            spawn(self._open_instead(path))
        return path is not None

    async def _open_instead(self, path: Path) -> None:
        await self._runs.close(asking=False)
        await self._runs.open(path)
