"""The run that the window has open: starting one, adding to it, and closing it."""

import asyncio
import contextlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QProgressBar, QWidget

from gui.app.desktop import raise_window_of
from gui.batch.add_jobs import AddJobs, Draft
from gui.batch.recipe_forms import FormResult
from gui.common.async_dialogs import FormDialog, ask, shown, spawn
from gui.common.widgets import column, label
from gui.settings.keys import Keys, keep_keys
from scheduler.config.secrets import Secrets
from scheduler.model.errors import BadRows, InputError, MissingLog, MissingSecrets, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.settings import Settings, settings_from
from scheduler.model.spec import JobSpec
from scheduler.model.wording import counted
from scheduler.model.work import Outcome
from scheduler.practice.demo import SETTINGS, DemoServer, demo_batch
from scheduler.session.actions import Operator
from scheduler.session.plan import Plan, load_handlers, open_run
from scheduler.session.session import CLOSING, Session
from scheduler.session.trying import Tries
from scheduler.session.unfinished import Batch, find_unfinished
from scheduler.store.file import is_run_file, remove_run
from scheduler.store.lock import RunInUse
from scheduler.store.schema import storable

if TYPE_CHECKING:
    from gui.app.window import MainWindow

_RECENT_KEPT = 30


class Workspace:
    def __init__(self, window: "MainWindow") -> None:
        self.run: Session | None = None
        self.is_borrowed = False  # a script's dispatcher, which is not ours to stop
        self.is_patient = True  # False when a script waits for the window to close
        self._window = window
        self._demo: DemoServer | None = None
        self._demo_jobs = 0
        self._tries = Tries()

    def adopt(self, run: Session | None) -> None:
        preferences = self._window.preferences
        for each in filter(None, (self.run, run)):  # The last one may have been moved.
            paths = [storable(str(each.file.path.resolve())), *preferences.recent]
            preferences.recent = list(dict.fromkeys(paths))[:_RECENT_KEPT]
        self.run = run
        if run is not None:
            run.engine.never_give_up = self.is_patient
            run.engine.configure(run.engine.settings)
        self._window.show_run(run)

    async def need_run(self, title: str = "") -> Session:
        if self.run is None:
            self.adopt(
                await Session.create(
                    settings_from({"slots": self._window.preferences.slots}), title=title
                )
            )
        assert self.run is not None
        self._tries.charge_to(self.run)
        return self.run

    async def open(self, path: Path) -> None:
        if self.run is not None and self.run.file.path.resolve() == path.resolve():
            return
        if not raise_window_of(path) and await self.close():
            await self.open_plan(Plan(run_file=path, reopen=True))

    async def open_plan(self, plan: Plan) -> bool:
        """False if the operator would rather not, or another window has come forward with it."""
        try:
            run = await open_run(plan)
        except RunInUse:
            if plan.run_file and raise_window_of(plan.run_file):
                return False
            raise
        except MissingLog as error:
            if plan.quit_when_done or not error.has_jobs:
                raise
            self._window.show()
            text = (
                f"{error}.\n\nIf that file is lost, you can open the run without it. Unfinished "
                "jobs that are unsafe to repeat then count as unknown, and a budget forgets what "
                "they cost."
            )
            answers = ["Cancel", "Open it as it is"]
            if (
                await ask(self._window, "Part of the run is missing", text, answers, escape=0)
                == "Cancel"
            ):
                return False
            return await self.open_plan(replace(plan, even_in_part=True))
        if plan.reopen and run.engine.core.unfinished and not run.engine.core.limiter.paused:
            Operator(run).pause()
        self.adopt(run)
        return True

    async def start_demo(self) -> None:
        if await self.close():
            self._demo = await asyncio.to_thread(DemoServer)
            run = await Session.create(settings_from(SETTINGS), title="Demo")
            self.adopt(run)
            self._demo_jobs = (await run.add([demo_batch(self._demo.url)], ReadOptions())).jobs

    async def offer(self, inputs: list[Input]) -> None:
        """Open the Add Jobs dialog, or the run if that is what was given."""
        if len(inputs) == 1 and (path := inputs[0].path) and is_run_file(path):
            await self.open(path)
            return
        engine = self.run.engine if self.run else None
        settings, secrets = (
            (engine.settings, engine.secrets) if engine else (settings_from({}), Secrets())
        )
        await shown(
            AddJobs(
                self._window, inputs, settings, secrets, self._add_unless_repeated, self._try_one
            )
        )

    async def run_to_carry_on(self, batch: Batch, parent: QWidget) -> Path | None:
        """An unfinished run of the input, if the operator prefers it to a new one."""
        earlier = await asyncio.to_thread(find_unfinished, batch)
        if earlier is None:
            return None
        text = f"{earlier.path}\n\nA new run sends every job again, the finished ones too."
        answers = ["Open that run", "Start a new run", "Cancel"]
        answer = await ask(parent, earlier.describe(), text, answers)
        if answer == "Cancel":
            raise InputError("nothing was added")
        return earlier.path if answer == "Open that run" else None

    async def add(self, draft: Draft, parent: QWidget, *, start: bool = False) -> None:
        run = await self.need_run()
        operator, before, filled = Operator(run), run.engine.settings, draft.filled
        if (
            not run.total
            and not start
            and self._window.preferences.start_paused
            and not run.engine.core.limiter.paused
        ):
            operator.pause()
        if filled.settings:
            secrets = run.engine.secrets.copy(filled.keys)
            run.check_batch(before.changed(filled.settings, filled.recipe.lane), secrets)
        await keep_keys(run, filled.keys)
        try:
            if filled.settings:
                operator.change(filled.settings, filled.recipe.lane)
                await asyncio.to_thread(run.engine.secrets.look_up, run.engine.settings)
            await load_handlers(run)
            if draft.trial:
                operator.begin_trial(draft.trial)
            while not await self._try_to_add(run, draft, parent):
                continue
        except BaseException:
            run.engine.configure(before)
            run.engine.core.trial = None if draft.trial else run.engine.core.trial
            raise
        for origin in draft.inputs:
            self._window.preferences.folder = (
                str(origin.path.parent) if origin.path else self._window.preferences.folder
            )
        self._window.show_run(run)

    async def add_planned(self, plan: Plan) -> None:
        draft = Draft(plan.inputs, plan.options, FormResult(Recipe(), {}), plan.trial)
        if plan.start:  # Bad input ends a scripted run, as it would in the terminal.
            assert self.run is not None
            await load_handlers(self.run)
            if plan.trial:
                Operator(self.run).begin_trial(plan.trial)
            if plan.quit_when_done:
                await self.run.add(plan.inputs, plan.options)
            else:
                await self.add(draft._replace(trial=None), self._window, start=True)
            return
        Operator(await self.need_run()).pause()
        try:
            await self.add(draft, self._window)
        except InputError:  # The dialog shows what is wrong, with the means to mend it.
            await self.offer(plan.inputs)

    async def close(self, *, asking: bool = True) -> bool:
        """False if the operator would rather go on."""
        run, load = self.run, self._window.load_view
        if run is None:
            return True
        if (
            not self.is_borrowed
            and asking
            and run.engine.in_flight
            and not await self._wind_down(run)
        ):
            return False
        if load is not None and load.experiment is not None and load.testing is not None:
            load.experiment.stop()
            load.experiment.stop()
            await asyncio.wait([load.testing])
        self.adopt(None)
        if not self.is_borrowed:
            await run.close()
        if self._demo is not None:
            if run.total == self._demo_jobs and not run.experiments:  # None of it is the user's.
                with contextlib.suppress(OSError, InputError):
                    remove_run(run.file.path)  # Its server is gone, so it cannot be resumed.
            self._demo.close()
            self._demo = None
        return True

    async def _add_unless_repeated(self, draft: Draft, parent: QWidget) -> None:
        is_first = not self.is_borrowed and (self.run is None or not self.run.total)
        before = self.run.engine.settings if self.run else settings_from({})
        settings = before.changed(draft.filled.settings, draft.filled.recipe.lane)
        batch = Batch(draft.inputs, draft.options, settings)
        if is_first and (path := await self.run_to_carry_on(batch, parent)):
            await self.open(path)
        else:
            await self.add(draft, parent)

    async def _try_one(self, spec: JobSpec, settings: Settings, secrets: Secrets) -> Outcome:
        if self.run is not None:
            self.run.check_batch(settings, secrets)
        return await self._tries.try_one(spec, settings, secrets, self.run)

    async def _wind_down(self, run: Session) -> bool:
        title = f"{counted(len(run.engine.in_flight), 'job')} in flight"
        text = "Waiting jobs are kept for next time. One that is stopped may have taken effect."
        answer = await ask(
            self._window, title, text, ["Let them finish", "Stop them now", "Keep working"]
        )
        if answer == "Let them finish":
            dialog = FormDialog(self._window, "Finishing", "Stop them now")
            dialog.lay_out(
                column(label("Waiting for the jobs in flight. Nothing more will start."))
            )
            draining = spawn(run.drain())
            draining.add_done_callback(lambda done: None if done.cancelled() else dialog.accept())
            go_on = not await shown(dialog)
            draining.cancel()
            if go_on:
                run.engine.unsuspend(CLOSING)
                return False
        return answer != "Keep working"

    async def _try_to_add(self, run: Session, draft: Draft, parent: QWidget) -> bool:
        """False if the operator has given what was lacking, and it is worth another try."""
        try:
            await self._add_with_progress(run, draft, parent)
        except NeedsConsent as error:
            text = "\n".join(
                [
                    *(example[:160] for example in error.examples[:12]),
                    "\nAllow it only if you trust the file.",
                ]
            )
            if await ask(parent, str(error), text, ["Allow", "Cancel"]) != "Allow":
                raise
            setattr(draft.options, error.option.removeprefix("--").replace("-", "_"), True)
        except MissingSecrets as error:
            if not await shown(Keys(parent, run, error.names)):
                raise
        except BadRows as error:
            skip = f"Add the other {error.good:,}"
            if (
                not error.good
                or await ask(parent, counted(error.count, "bad row"), str(error), [skip, "Cancel"])
                != skip
            ):
                raise
            draft.options.skip_bad_rows = True
        else:
            return True
        return False

    async def _add_with_progress(self, run: Session, draft: Draft, parent: QWidget) -> None:
        dialog, bar, text = (
            FormDialog(parent, "Reading jobs", "Add"),
            QProgressBar(),
            label("Reading…"),
        )
        bar.setTextVisible(False)
        dialog.lay_out(column(text, bar))
        dialog.ok.hide()
        dialog.setMinimumWidth(360)

        def progress(count: int, part: float) -> None:
            text.setText(f"Read {count:,} jobs")
            bar.setValue(int(part * 100))

        adding = asyncio.ensure_future(run.add(draft.inputs, draft.options, progress))
        dialog.rejected.connect(adding.cancel)
        try:
            if not (await asyncio.wait([adding], timeout=0.3))[0]:
                dialog.open()
                await asyncio.wait([adding])
        except asyncio.CancelledError:
            adding.cancel()
            await asyncio.wait([adding])
            if adding.cancelled() or adding.exception():
                raise
        finally:
            dialog.hide()
            dialog.deleteLater()
        if adding.cancelled():
            raise InputError("reading was cancelled, and nothing was added")
        adding.result()
        if adding.cancelling():
            run.engine.note("system", "It was too late to cancel: all the jobs had been added")
