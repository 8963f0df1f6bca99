"""Carrying out each kind of command. Whatever can be wrong is found before anything changes."""

import asyncio
from difflib import get_close_matches

from scheduler.api import commands
from scheduler.api.control import Command, Receipt
from scheduler.api.selections import Selection
from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.settings import (
    ADAPTIVE_SLOTS,
    DEFAULT_SLOTS,
    EVERY_LANE,
    LIMIT_FIELDS,
    lane_settings,
)
from scheduler.session import editing, planned
from scheduler.session.actions import Operator, as_meant
from scheduler.session.batch_settings import save_keys
from scheduler.session.batches import Batches
from scheduler.session.columns import without_repeats
from scheduler.session.connections import CONNECTION_FIELDS
from scheduler.session.found_limits import as_settings
from scheduler.session.job_commands import JobCommands
from scheduler.session.job_lists import Finder
from scheduler.session.limit_steps import step_between
from scheduler.session.load_tests import LoadTests
from scheduler.session.output import Output
from scheduler.session.recipe_changes import RecipeChange
from scheduler.session.resending import send_anew
from scheduler.session.session import CLOSING, LONGEST_TITLE, PREPARING, Session
from scheduler.session.setting_changes import Change
from scheduler.session.turns import Turns
from scheduler.session.undo import Done

# They wait on files, servers or the keyring. A batch takes effect when it has all been read.
_SLOW = (
    commands.AddJobs,
    commands.TryRows,
    commands.ChangeRecipe,
    commands.CarryOut,
    commands.ExportResults,
    commands.SetKeys,
)
# They must find the run paused, if a try has lifted its pause.
_ENDS_A_TRY = (commands.Pause, commands.Resume, commands.AddJobs, commands.WindDown)

_NAMES_LISTED = 10


class Commands:
    """The commands of one run. Each goes to `arrive` at once, and then to `carry_out`."""

    def __init__(
        self, run: Session, finder: Finder, batches: Batches, load_tests: LoadTests, output: Output
    ) -> None:
        self._run, self._engine, self._operator = run, run.engine, Operator(run.engine)
        self._batches, self._load_tests = batches, load_tests
        self._finder, self._jobs = finder, JobCommands(run, finder)
        self._output = output
        self._turns = Turns(run.engine)

    def arrive(self, command: Command) -> None:
        """A pause bites here and now: a turn of the loop later, more jobs would have started."""
        if isinstance(command, commands.Pause):
            self._turns.hold_starts()
        if isinstance(command, _ENDS_A_TRY):
            self._batches.tries.end()

    async def carry_out(self, command: Command) -> Receipt:
        if isinstance(command, _SLOW):
            await self._turns.let_earlier_ones_finish()
            return await self._work_beside(command)
        async with self._turns.take(is_holding=isinstance(command, commands.Pause)):
            return await self._steer(command)

    async def _work_beside(self, command: Command) -> Receipt:
        run = self._run
        match command:
            case commands.AddJobs():
                return await self._batches.add(command)
            case commands.TryRows():
                return await self._batches.try_rows(command)
            case commands.ChangeRecipe():
                return await RecipeChange(run, command, self._batches.tries).carry_out()
            case commands.CarryOut(plan):
                return await planned.carry_out(run, plan, self._batches, self._output)
            case commands.ExportResults(export, jobs):
                return await self._export(export, jobs)
            case commands.SetKeys(keys, remember):
                lifted = self._operator.set_keys(keys)
                await save_keys(run, keys, remember=remember)
                return Receipt(lifted)
        return Receipt()

    async def _steer(self, command: Command) -> Receipt:
        engine, operator = self._engine, self._operator
        match command:
            case commands.Pause(None, until) if until is not None and self._is_only_a_load_test():
                raise InputError("a load test cannot be paused for a set time")
            case commands.Pause(None) | commands.Resume(None) if self._is_only_a_load_test():
                return self._pause_load_test(isinstance(command, commands.Pause))
            case commands.Pause(lane, until):
                test = self._load_tests.current
                goes_on = ["The load test goes on."] if test and not test.paused else []
                return Receipt(operator.pause(self._known(lane), until), notes=goes_on)
            case commands.Resume():
                return await self._resume(command)
            case commands.LiftHolds(lane):
                await self._require_keys_and_handlers(self._known(lane))
                return Receipt(operator.lift_holds(lane))
            case commands.GoAhead() if self._batches.tries.has_lifted_a_pause:
                raise InputError("only the rows of a try are being sent: resume the run instead")
            case commands.GoAhead():
                if engine.core.trial is None:
                    raise InputError("no trial is going on")
                return Receipt(operator.go_ahead())
            case commands.Begin():
                engine.unsuspend(PREPARING)
            case commands.WindDown(abort):
                engine.suspend(CLOSING)
                if abort:
                    engine.abort()
            case commands.KeepWorking():
                engine.unsuspend(CLOSING)

            case commands.ChangeSettings() | commands.SetLimits():
                return await self._change(command)
            case commands.EndTemporaryLimits(lane):
                lane = lane if lane == EVERY_LANE else self._known(lane)
                return self._undoable(operator.end_temporary_limits(lane))
            case commands.Undo():
                return await self._run.undo_log.undo()
            case commands.Redo():
                return await self._run.undo_log.redo()
            case commands.Rename(title):
                return self._rename(title)
            case commands.Adapt():
                room = {"slots": ADAPTIVE_SLOTS} if engine.settings.slots == DEFAULT_SLOTS else {}
                return await self._change(commands.ChangeSettings({"adaptive": True, **room}))
            case commands.FindOut(lane):
                return Receipt(operator.log(self._run.prober.begin(self._known(lane))))
            case commands.StopFindingOut():
                self._run.prober.stop()
            case commands.KeepFoundLimit(lane):
                return await self._keep_found_limit(lane)

            case commands.StartLoadTest(test, keys):
                return await self._load_tests.start(test, keys)
            case commands.RenameLoadTest(number, name, notes):
                self._load_tests.rename(number, name, notes)
            case commands.DeleteLoadTests(numbers):
                return await self._load_tests.delete(numbers)
            case commands.PauseLoadTest(paused):
                return self._pause_load_test(paused)
            case commands.TurnLoad(load):
                self._load_tests.going_on().take_over(load)
            case commands.StopLoadTest():
                if self._load_tests.current is not None:  # It may have just ended by itself.
                    self._load_tests.current.stop()

            case _:
                return await self._change_jobs(command)
        return Receipt()

    async def _change_jobs(self, command: Command) -> Receipt:
        undo_log = self._run.undo_log
        match command:
            case commands.Reprioritize(jobs, priority):
                return undo_log.add(await self._jobs.reprioritize(jobs, priority))
            case commands.Move() | commands.MoveBefore():
                return undo_log.add(await self._jobs.move(command))
            case commands.Cancel(jobs):
                return undo_log.add(await self._jobs.cancel(jobs))
            case commands.Retry(jobs):
                return (await self._jobs.retry(jobs)).receipt
            case commands.EditJob():
                return await editing.edit_job(self._run, command)
            case commands.EditCells():
                return await editing.edit_cells(self._run, command)
            case commands.SendAgain(jobs):
                return await send_anew(self._run, without_repeats(await self._finder.select(jobs)))
        raise NotImplementedError(type(command).__name__)

    async def _resume(self, command: commands.Resume) -> Receipt:
        core, timetable, lane = self._engine.core, self._engine.timetable, self._known(command.lane)
        await self._require_keys_and_handlers(lane)
        text = self._operator.resume(
            lane, even_if_throttled=command.even_if_throttled, lift_holds=command.lift_holds
        )
        notes = []
        if pause := timetable.pause_of(lane):
            notes.append(f"{timetable.describe_pause(lane, pause)}. Resume again to go on now.")
        if lane is not None and core.limiter.paused:
            notes.append("The whole run is still paused.")
        if lane is None and (paused := [each.name for each in core.lanes if each.limiter.paused]):
            notes.append(f"These lanes are still paused: {', '.join(paused[:_NAMES_LISTED])}")
        return Receipt(text, notes=notes)

    async def _require_keys_and_handlers(self, lane: str | None) -> None:
        if lane is None:
            self._run.require_secrets()
            await self._run.load_handlers()

    async def _change(self, command: commands.ChangeSettings | commands.SetLimits) -> Receipt:
        engine, lane = self._engine, command.lane
        until = command.until if isinstance(command, commands.SetLimits) else None
        may_add_lane = isinstance(command, commands.ChangeSettings) and command.may_add_lane
        if not may_add_lane and lane != EVERY_LANE:
            self._known(lane)
        changes = as_meant(command.changes, lane)
        if self._is_only_a_load_test() and changes.keys() & {*LIMIT_FIELDS, "schedule"}:
            raise InputError("a load test keeps to its own load, which the window's dial turns")
        others = {key: value for key, value in changes.items() if key not in LIMIT_FIELDS}
        await asyncio.to_thread(engine.secrets.look_up, engine.settings.changed(others, lane))
        as_in_force = isinstance(command, commands.SetLimits)
        with self._operator.changing(changes, lane, as_in_force=as_in_force, until=until) as change:
            if changes.keys() & CONNECTION_FIELDS:
                await self._run.connections.connect()
        if "schedule" in changes:
            change.notes.extend(planned.lanes_to_come(self._run))
        return self._undoable(change)

    async def _keep_found_limit(self, lane: str) -> Receipt:
        self._known(lane)
        finder = self._engine.core.lane_named[lane].finder
        if not finder.limits:
            raise InputError(f"{lane} has found no limit")
        changes = as_settings(finder.limits, lane_settings(self._engine.settings, lane))
        receipt = await self._change(commands.ChangeSettings(changes, lane))
        self._run.recorder.observed.up_to_date_tallies()  # so the diagnosis keeps what was found
        finder.forget()
        self._engine.core.reconsider(self._engine.core.lane_named[lane])
        return receipt

    def _undoable(self, change: Change) -> Receipt:
        step = step_between(self._engine, change.before, change.after)
        return self._run.undo_log.add(Done(Receipt(change.text, notes=change.notes), step))

    def _rename(self, title: str) -> Receipt:
        title = " ".join(title.split())
        if not any(each.isprintable() and each != " " for each in title):
            raise InputError("a run's name cannot be empty")
        if len(title) > LONGEST_TITLE:
            raise InputError(f"a run's name can have at most {LONGEST_TITLE} characters")
        self._run.set_title(title)
        return Receipt(self._operator.log(f"Renamed the run to {self._run.title}"))

    async def _export(self, export: Export, selection: Selection | None) -> Receipt:
        jobs = None if selection is None else await self._finder.select(selection)
        self._load_tests.store_so_far()
        notes = await self._output.export(export, jobs)
        return Receipt(self._operator.log(f"Exported to {export.path}"), notes=notes)

    def _pause_load_test(self, paused: bool) -> Receipt:
        self._load_tests.going_on().set_paused(paused)
        return Receipt(f"{'Paused' if paused else 'Resumed'} the load test")

    def _is_only_a_load_test(self) -> bool:
        return self._load_tests.current is not None and not self._run.total

    def _known(self, lane: str | None) -> str | None:
        names = self._engine.core.lane_named
        if lane is None or lane in names:
            return lane
        offered = list(names) if len(names) <= _NAMES_LISTED else get_close_matches(lane, names)
        has = f": it has {', '.join(sorted(offered))}" if offered else ""
        raise InputError(f"the run has no lane named {lane!r}{has}")
