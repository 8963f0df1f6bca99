"""The run that the window has open: opening or attaching to one, adding to it, and closing it."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import msgspec
from PySide6.QtWidgets import QWidget

from gui.app.batch_opening import BatchOpening, has_work
from gui.app.batch_slot import BatchSlot
from gui.app.closing import may_close
from gui.app.desktop import raise_window_of
from gui.batch.adding import add_asking
from gui.batch.new_batch import is_a_recipe
from gui.common.async_dialogs import ask, spawn
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from scheduler.api import commands
from scheduler.api.plan import Plan
from scheduler.model.errors import InputError, MissingLog, RunInUse
from scheduler.model.inputs import Input, ReadOptions
from scheduler.session.attaching import attach
from scheduler.session.offline import (
    Batch,
    find_unfinished,
    is_live,
    is_run_file,
    needs_an_encoding,
)
from scheduler.session.opening import open_run

_RECENT_KEPT = 30
_LOOK_FOR_AN_OWNER_EVERY = 1.0


class Workspace:
    """Holds at most one open run, and calls `show_run` whenever that changes."""

    def __init__(
        self,
        window: QWidget,
        preferences: Preferences,
        show_run: Callable[[OpenRun | None], None],
        in_a_new_window: Callable[[], AbstractContextManager["Workspace"]],
        slot: BatchSlot,
    ) -> None:
        self.run: OpenRun | None = None
        self.has_window = True  # until that has been closed
        self._window, self._preferences, self._show_run = window, preferences, show_run
        self._in_a_new_window = in_a_new_window
        self._slot, self._closing = slot, asyncio.Lock()
        self.pages = BatchOpening(self, slot, preferences)

    @property
    def any_run(self) -> OpenRun | None:
        """The open run, or else the page's own."""
        return self.run or (self._slot.page.run if self._slot.page else None)

    def adopt(self, run: OpenRun | None) -> None:
        for each in filter(None, (self.run, run)):  # The last one may have been moved.
            path = str(each.snapshot.path.resolve()).encode(errors="replace").decode()
            paths = dict.fromkeys([path, *self._preferences.recent])
            self._preferences.recent = list(paths)[:_RECENT_KEPT]
        self.run = run
        self._show_run(run)

    async def put_in_front(self, run: OpenRun) -> None:
        """In place of the open run, or in another window if that still has work."""
        with self._with_room() as workspace:
            before = workspace.run
            workspace.adopt(run)
        if before is not None and before is not run:
            async with self._closing:
                await asyncio.shield(before.close())

    async def new_run(self, title: str = "") -> OpenRun:
        """It is not adopted."""
        plan = Plan(settings={"slots": self._preferences.slots}, title=title, in_window=True)
        return await OpenRun.of(await open_run(plan), Role.OWNER)

    async def need_run(self, title: str = "") -> OpenRun:
        if self.run is None:
            self.adopt(self.any_run or await self.new_run(title))
        assert self.run is not None
        return self.run

    async def open(self, path: Path) -> None:
        """A run that is live in another process is attached to."""
        run = self.run
        if run is not None and not run.is_gone and run.snapshot.path.resolve() == path.resolve():
            return
        if not raise_window_of(path):
            with self._with_room() as workspace:
                if await workspace.close():
                    await workspace.open_plan(Plan(run_file=path, reopen=True, in_window=True))

    async def open_plan(self, plan: Plan) -> bool:
        """False if the operator would rather not, or another window has come forward with it."""
        try:
            run = await OpenRun.of(await open_run(plan), Role.OWNER)
        except RunInUse:
            if plan.run_file and raise_window_of(plan.run_file):
                return False
            if plan.start or plan.export or not plan.reopen or plan.run_file is None:
                raise
            self.adopt(run := await self._attached_to(plan.run_file))
            if plan.settings:
                await run.apply(commands.ChangeSettings(plan.settings))
            return True
        except MissingLog as error:
            if plan.quit_when_done or not error.has_jobs:
                raise
            in_part = await self._agrees_to_open_in_part(error)
            return in_part and await self.open_plan(replace(plan, even_in_part=True))
        if not self.has_window:
            await run.close()
            return False
        self.adopt(run)
        return True

    async def carry_out(self, plan: Plan) -> None:
        """On the run that `open_plan` has opened for it."""
        run = await self.need_run()

        def command(options: ReadOptions) -> commands.CarryOut:
            return commands.CarryOut(replace(plan, options=options))

        if await asyncio.to_thread(_is_worth_a_look, plan):
            await self._offer_instead(run, plan)
            return
        try:
            if plan.quit_when_done:  # Nobody is there to be asked.
                await run.apply(command(plan.options))
            else:
                await add_asking(self._window, run, plan.options, command)
        except InputError:
            if plan.start or not plan.inputs:
                raise
            await self._offer_instead(run, plan)
        else:
            await run.apply(commands.Begin())

    async def _offer_instead(self, run: OpenRun, plan: Plan) -> None:
        """The page shows what is wrong or doubtful, with the means to mend it."""
        await run.apply(commands.Pause())
        await run.apply(commands.CarryOut(replace(plan, inputs=[])))
        await self.offer(plan.inputs, plan.options, is_checked=True)

    async def start_demo(self) -> None:
        plan = Plan(demo=True, start=True, in_window=True)
        with self._with_room() as workspace:
            if await workspace.close() and await workspace.open_plan(plan):
                await workspace.carry_out(plan)

    async def offer(
        self, inputs: list[Input], options: ReadOptions | None = None, *, is_checked: bool = False
    ) -> None:
        """Show the New batch page with these, or open the run if that is what was given.

        `is_checked` says that the operator has been asked about an unfinished run of them.
        """
        if len(inputs) == 1 and (path := inputs[0].path) and is_run_file(path):
            await self.open(path)
            return
        await self.pages.new_batch(inputs, options or ReadOptions(), is_checked)

    async def add(self, batch: commands.AddJobs, parent: QWidget) -> None:
        run = await self.need_run()
        is_first = not run.snapshot.counts.total and run.role is Role.OWNER
        pause = is_first and self._preferences.start_paused

        def command(options: ReadOptions) -> commands.AddJobs:
            return msgspec.structs.replace(batch, options=options, pause=pause)

        await add_asking(parent, run, batch.options, command)
        self.adopt(run)

    async def run_to_carry_on(self, batch: Batch, parent: QWidget) -> Path | None:
        """An unfinished run of the input, if the operator prefers it to a new one."""
        earlier = await asyncio.to_thread(find_unfinished, batch)
        if earlier is None or earlier.path in [run.snapshot.path for run in self._runs()]:
            return None
        text = f"{earlier.path}\n\nA new run sends every job again, the finished ones too."
        answers = ["Open that run", "Start a new run", "Cancel"]
        answer = await ask(parent, earlier.describe(), text, answers)
        if answer == "Cancel":
            raise InputError("nothing was added")
        return earlier.path if answer == "Open that run" else None

    async def close(self, *, asking: bool = True, verb: str = "close") -> bool:
        """False if the operator would rather go on. A run that is not the window's goes on."""
        runs = self._runs()
        if asking and self._slot.page and not await self._slot.page.may_leave():
            return False
        for run in runs if asking else ():
            if run.role is Role.OWNER and not await may_close(self._window, run, verb):
                return False
        async with self._closing:  # Whoever is about to quit waits for a close under way.
            if any(run in runs for run in self._runs()):
                runs = self._runs()
                self._slot.clear()
                self.adopt(None)
                for run in runs:
                    await run.close()
        return True

    def _runs(self) -> list[OpenRun]:
        """The open run, and the page's if that is another."""
        page = self._slot.page
        return list(dict.fromkeys(filter(None, (self.run, page.run if page else None))))

    def _with_room(self) -> AbstractContextManager["Workspace"]:
        """This one, unless its run still has work. The next then gets a window of its own."""
        is_busy = self.run is not None and has_work(self.run)
        return self._in_a_new_window() if is_busy else contextlib.nullcontext(self)

    async def _attached_to(self, path: Path) -> OpenRun:
        run = await OpenRun.of(await attach(path), Role.ATTACHED)
        run.gone.connect(lambda: spawn(self._follow_next_owner(run)))
        return run

    async def _follow_next_owner(self, run: OpenRun) -> None:
        """Somebody may resume the run elsewhere, and then the window attaches again."""
        while True:
            await asyncio.sleep(_LOOK_FOR_AN_OWNER_EVERY)
            if self.run is not run:
                return
            with contextlib.suppress(InputError):
                if await is_live(run.snapshot.path):
                    again = await self._attached_to(run.snapshot.path)
                    if self.run is run:
                        self.adopt(again)
                    await (run if self.run is again else again).close()

    async def _agrees_to_open_in_part(self, error: MissingLog) -> bool:
        self._window.show()
        text = (
            f"{error}.\n\nIf that file is lost, you can open the run without it. Unfinished "
            "jobs that are unsafe to repeat then count as unknown, and a budget forgets what "
            "they cost."
        )
        title, answers = "Part of the run is missing", ["Cancel", "Open it as it is"]
        return await ask(self._window, title, text, answers, escape=0) != "Cancel"


def _is_worth_a_look(plan: Plan) -> bool:
    """Whether files were opened with no word on how to read them, and one is in doubt."""
    if plan.start or plan.options != ReadOptions():
        return False
    return any(map(is_a_recipe, plan.inputs)) or any(map(needs_an_encoding, plan.inputs))
