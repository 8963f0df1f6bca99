"""`run` and `resume` in the terminal."""

import asyncio
import contextlib
import sys
from typing import Any

from scheduler.api import commands, queries
from scheduler.api.control import Command, Control, Receipt
from scheduler.api.plan import INTERRUPTED, Plan
from scheduler.api.snapshots import RunSnapshot, Status
from scheduler.cli.console import (
    ProgressLine,
    ask_secret,
    command_line,
    interrupts,
    say,
    with_options,
)
from scheduler.model import wording
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.exporting import STDOUT
from scheduler.model.wording import counted, duration
from scheduler.session.opening import open_run
from scheduler.system.clock import monotonic
from scheduler.system.threads import DaemonThreads

_REFRESH = 0.25
_DISK_PATIENCE = 20.0
_ANSWERS_SHOWN = 5


async def run_in_terminal(plan: Plan) -> int:
    return await TerminalRun(await open_run(plan), plan).see_through()


class TerminalRun:
    """Follows a run on standard error until it stops, and then closes it."""

    def __init__(self, control: Control, plan: Plan) -> None:
        self._control, self._plan = control, plan
        self._interrupts = 0
        self._stopping: list[asyncio.Task[None]] = []
        self._began = monotonic()
        self._told_until = 0.0  # the time of the last event that needs no telling

    async def see_through(self) -> int:
        """Gives back the exit status."""
        control = self._control
        try:
            await self._prepare()
            with interrupts(self._interrupted):
                self._began = monotonic()
                await control.apply(commands.Begin())
                await self._follow()
                while await self._trial_is_approved():
                    await self._follow()
                await asyncio.gather(*self._stopping)
                summary = await self._summary()
        finally:
            ending = await control.close()
        for line in (*summary, *ending.notes):
            say(line)
        return INTERRUPTED if self._interrupts else ending.exit_status

    async def _prepare(self) -> None:
        command = commands.CarryOut(self._plan)
        try:
            receipt = await self._showing_reading(command)
        except MissingSecrets as error:
            if not self._plan.reopen:
                raise
            await self._ask_for_keys(error)
            receipt = await self._control.apply(command)
        is_cancelled = (task := asyncio.current_task()) is not None and task.cancelling()
        async with contextlib.aclosing(self._control.watch()) as snapshots:
            now = await anext(snapshots)
        if is_cancelled:
            say(f"The jobs were added, and none was sent. To send them: {_resume(now)}")
            raise asyncio.CancelledError
        self._told_until = now.events[-1].time if now.events else 0.0
        for note in receipt.notes:
            say(with_options(note))
        say(f"{counted(now.counts.unfinished, 'job')} to do. The run file is {now.path}")

    async def _showing_reading(self, command: Command) -> Receipt:
        async def show(line: ProgressLine) -> None:
            async for now in self._control.watch():
                if now.reading:
                    line.show(now.reading.fraction, f"Read {now.reading.jobs:,} jobs")

        with contextlib.closing(ProgressLine()) as line:
            showing = asyncio.ensure_future(show(line))
            try:
                return await self._control.apply(command)
            finally:
                showing.cancel()

    async def _ask_for_keys(self, error: MissingSecrets) -> None:
        if not sys.stdin.isatty():
            raise InputError(f"{error}, or give the header again with -H") from None
        typed = {}
        for key in await self._control.query(queries.KeysNeeded(error.names)):
            whole = " Type all of it, with any `Bearer `." if key.was_typed else ""
            say(f"{error.labels[key.name]} is needed, and will not be stored.{whole}")
            typed[key.name] = ask_secret(f"{key.name}: ")
        await self._control.apply(commands.SetKeys(typed, remember=False))

    async def _follow(self) -> None:
        export = self._plan.export
        shares_screen = (export is None or export.path == STDOUT) and sys.stdout.isatty()
        with contextlib.closing(ProgressLine(live=not shares_screen)) as line:
            showing = asyncio.ensure_future(self._show_progress(line))
            stopped = asyncio.ensure_future(self._control.query(queries.Stopped()))
            try:
                done, _ = await asyncio.wait(
                    [showing, stopped], return_when=asyncio.FIRST_COMPLETED
                )
                done.pop().result()
            finally:
                showing.cancel()
                stopped.cancel()
        async with contextlib.aclosing(self._control.watch()) as snapshots:
            self._tell_what_others_did(await anext(snapshots))

    async def _show_progress(self, line: ProgressLine) -> None:
        """It returns only if the run file has been unwritable for too long."""
        disk_ok_at = monotonic()
        async with contextlib.aclosing(self._control.watch()) as snapshots:
            async for now in snapshots:
                self._tell_what_others_did(now)
                if now.status is not Status.CANNOT_RECORD:
                    disk_ok_at = monotonic()
                elif self._interrupts or await self._is_out_of_patience(monotonic() - disk_ok_at):
                    return
                headline = now.progress
                if now.seconds_left is not None:
                    headline += f" · {wording.ending(now.seconds_left, now.seconds_range)}"
                line.show(now.counts.ended / now.counts.total, headline, now.waiting_for)

    async def _is_out_of_patience(self, seconds: float) -> bool:
        settings = await self._control.query(queries.CurrentSettings())
        return seconds > _DISK_PATIENCE and not settings.unattended

    def _tell_what_others_did(self, now: RunSnapshot) -> None:
        for event in now.events:
            if event.kind == "operator" and event.time > self._told_until:
                self._told_until = event.time
                say(f"{event.text}.")

    def _interrupted(self) -> None:
        async def wind_down(abort: bool) -> None:
            await self._control.apply(commands.WindDown(abort))

        async def tell() -> None:
            if active := (await self._control.query(queries.Snapshot())).counts.active:
                say(f"Letting {counted(active, 'job')} finish. Press Ctrl+C again to abort.")

        self._interrupts += 1
        self._stopping.append(asyncio.ensure_future(wind_down(abort=self._interrupts > 1)))
        if self._interrupts == 1:
            self._stopping.append(asyncio.ensure_future(tell()))

    async def _trial_is_approved(self) -> bool:
        control = self._control
        if (await control.query(queries.Snapshot())).status is not Status.TRIAL_DONE:
            return False
        for line in await control.query(queries.FirstAnswers(_ANSWERS_SHOWN)):
            say(f"  {line}")
        say((await control.query(queries.TrialSummary())).text)
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        say("Go ahead? [y/N]")
        answer = asyncio.wrap_future(DaemonThreads().submit(sys.stdin.readline))
        while not answer.done() and not self._interrupts:
            await asyncio.wait([answer], timeout=_REFRESH)
            if not (await control.query(queries.Snapshot())).is_on_trial:
                return True  # Somebody has given it from elsewhere.
        if approved := answer.done() and answer.result().strip().lower() in ("y", "yes"):
            await control.apply(commands.GoAhead())
        return approved

    async def _summary(self) -> list[str]:
        now = await self._control.query(queries.Snapshot())
        found, counts = await self._control.query(queries.Summary()), now.counts
        others = {"failed": counts.failed, "cancelled": counts.cancelled}
        others |= {"unknown": counts.unknown, "left": counts.unfinished}
        parts = [f"{counts.succeeded:,} succeeded"]
        parts += [f"{count:,} {name}" for name, count in others.items() if count]
        lines = [f"{', '.join(parts)} in {duration(monotonic() - self._began)}."]
        if found.totals:
            lines.append(f"In all: {'; '.join(found.totals)}.")
        lines += [f"  {group.jobs:,} like: {group.example}" for group in found.failures]
        lines += found.findings
        if found.found_settings:
            lines.append(f"To start with that limit next time: {_as_options(found.found_settings)}")
        lines += found.waits
        if found.unrecorded:
            lines.append(f"The latest results are not recorded: {found.unrecorded}.")
        if counts.unfinished:
            more = " --budget DOLLARS" if found.lacks_budget else ""
            lines.append(f"To carry on: {_resume(now)}{more}")
        if counts.unknown:
            again = f"{_resume(now)} --resend-unknown"
            lines.append(f"Unknown jobs may have taken effect. To send them again: {again}")
        if now.flagged:
            lines.append(f"To ask again for the flagged answers: {_resume(now)} --resend-unfit")
        return lines


def _as_options(settings: dict[str, Any]) -> str:
    options = [f"--rate {rate}" for rate in settings.get("rates", ())]
    return " ".join(options + [f"--{x} {settings[x]}" for x in ("burst", "slots") if x in settings])


def _resume(run: RunSnapshot) -> str:
    return command_line("resume", run.path)
