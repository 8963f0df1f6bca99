"""`run` and `resume` in the terminal."""

import asyncio
import contextlib
import shlex
import subprocess
import sys
from itertools import islice

from scheduler.cli.checking import report_skipped
from scheduler.cli.console import ProgressLine, ask_secret, interrupts, say
from scheduler.cli.output import Output
from scheduler.config.secrets import OUR_PREFIX
from scheduler.core.states import ENDED, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Cause
from scheduler.engine.reasons import describe_run, describe_wait
from scheduler.formats.result_lines import result_fields
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.wording import clock, counted, duration, spending
from scheduler.session import forecasts
from scheduler.session.actions import Operator
from scheduler.session.exports import STDOUT, inputs_of
from scheduler.session.plan import (
    INTERRUPTED,
    NEEDS_DECISION,
    Plan,
    carry_on,
    exit_status,
    has_stopped,
    load_handlers,
    open_run,
)
from scheduler.session.session import CLOSING, Session
from scheduler.store.results import results
from scheduler.system.clock import monotonic

_PREPARING = "the run is being prepared"
_REFRESH = 0.25
_FORECAST_EVERY = 5.0
_DISK_PATIENCE = 20.0
_LINES_OF_A_KIND = 5


class TerminalRun:
    def __init__(self, run: Session, plan: Plan) -> None:
        self._run, self._plan, self._engine = run, plan, run.engine
        self._output = Output(run, plan.export, self._wind_down)
        self._interrupts = 0
        self._began = monotonic()

    async def carry_out(self) -> int:
        run, engine = self._run, self._engine
        engine.suspend(_PREPARING)
        try:
            await self._prepare()
            with interrupts(self._interrupted):
                self._began = monotonic()
                engine.unsuspend(_PREPARING)
                await self._watch()
                while await self._trial_is_approved():
                    await self._watch()
            summary = self._summary()
        finally:
            await run.close()
        await self._output.finish()
        for line in filter(None, (*summary, self._output.problem)):
            say(line)
        if self._interrupts:
            return INTERRUPTED
        return NEEDS_DECISION if self._output.problem else exit_status(run)

    async def _prepare(self) -> None:
        run, plan = self._run, self._plan
        await load_handlers(run)
        if plan.reopen:
            if not run.total:
                raise InputError(f"{run.file.path}: it holds no jobs; they had not yet been read")
            if plan.export:
                plan.export.check(inputs_of(run.file))
            await self._carry_on()
        else:
            with contextlib.closing(ProgressLine()) as line:
                added = await run.add(
                    plan.inputs, plan.options, lambda n, part: line.show(part, f"Read {n:,} jobs")
                )
            if (task := asyncio.current_task()) and task.cancelling():
                say(f"The jobs were added, and none was sent. To send them: {self._resume()}")
                raise asyncio.CancelledError
            report_skipped(added.skipped)
            if plan.trial:
                Operator(run).begin_trial(plan.trial)
        await self._output.begin()
        self._say_what_is_free()
        say(
            f"{counted(self._engine.core.unfinished, 'job')} to do. The run file is {run.file.path}"
        )

    def _say_what_is_free(self) -> None:
        core = self._engine.core
        pricings = {lane.policy.pricing for lane in core.lanes if lane.queue.size}
        for pricing in filter(None, pricings) if core.budget.cap is not None else ():
            if bool(pricing.per_input_token) != bool(pricing.per_output_token):
                side = "output" if pricing.per_input_token else "input"
                say(f"No price is set for {side} tokens, so the budget counts them as free.")

    async def _carry_on(self) -> None:
        try:
            await carry_on(self._run, self._plan)
        except MissingSecrets as error:
            if not sys.stdin.isatty():
                raise InputError(f"{error}, or give the header again with -H") from None
            for name, label in error.labels.items():
                whole = (
                    " Type all of it, with any `Bearer `." if name.startswith(OUR_PREFIX) else ""
                )
                say(f"{label} is needed, and will not be stored.{whole}")
                self._engine.secrets.set(name, ask_secret(f"{name}: "))
            await carry_on(self._run, self._plan)

    def _is_over(self) -> bool:
        core = self._engine.core
        return has_stopped(self._run) or (CLOSING in core.suspensions and not core.running)

    async def _watch(self) -> None:
        run, engine = self._run, self._engine
        export = self._plan.export
        shares_screen = (export is None or export.path == STDOUT) and sys.stdout.isatty()
        ends_at, forecast_at, disk_ok_at = None, monotonic() + 1, monotonic()
        with contextlib.closing(ProgressLine(live=not shares_screen)) as line:
            while not self._is_over():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_REFRESH):
                        await engine.until(self._is_over)
                now = monotonic()
                if run.recorder.writer.problem is None:
                    disk_ok_at = now
                elif self._interrupts or (
                    now - disk_ok_at > _DISK_PATIENCE and not engine.settings.unattended
                ):
                    return
                if now > forecast_at:
                    ahead = await forecasts.forecast(run)
                    ends_at, forecast_at = ahead and now + ahead.seconds, now + _FORECAST_EVERY
                ended, headline = forecasts.progress(run)
                headline += f" · ends {clock(max(ends_at - now, 0))}" if ends_at else ""
                line.show(ended / run.total, headline, describe_run(engine.core, monotonic()))
        await asyncio.sleep(0)  # The last results are due to be written.

    def _interrupted(self) -> None:
        self._interrupts += 1
        self._wind_down()
        if self._interrupts > 1:
            self._engine.abort()
        elif running := len(self._engine.in_flight):
            say(f"Letting {counted(running, 'job')} finish. Press Ctrl+C again to abort.")

    def _wind_down(self) -> None:
        self._engine.suspend(CLOSING)

    async def _trial_is_approved(self) -> bool:
        run, core = self._run, self._engine.core
        wait = core.run_wait(monotonic())
        if wait is None or wait.cause is not Cause.TRIAL:
            return False
        for result in islice(results(run.file, ENDED), _LINES_OF_A_KIND):
            fields = result_fields(result, [])
            text = (result.error and result.error.message) or fields.get("answer") or fields["body"]
            say(f"  {result.id}: {' '.join(str(text).split())[:200]}")
        say(await forecasts.trial_summary(run))
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        say("Go ahead? [y/N]")
        answer = asyncio.wrap_future(self._engine.senders.threads.submit(sys.stdin.readline))
        while not answer.done() and not self._interrupts:
            await asyncio.wait([answer], timeout=_REFRESH)
        if approved := answer.done() and answer.result().strip().lower() in ("y", "yes"):
            Operator(run).go_ahead()
        return approved

    def _resume(self) -> str:
        quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        return quote(["sluiceway", "resume", str(self._run.file.path)])

    def _summary(self) -> list[str]:
        run, core, now = self._run, self._engine.core, monotonic()
        counts, facts, observed = core.jobs.counts, run.recorder.facts, run.recorder.observed
        parts = [
            f"{counts[state]:,} {state.label}"
            for state in sorted(ENDED)
            if counts[state] or state is SUCCEEDED
        ]
        parts += [f"{core.unfinished:,} left"] * bool(core.unfinished)
        lines = [f"{', '.join(parts)} in {duration(now - self._began)}."]
        tallies = observed.tallies
        given, taken = tallies.input_tokens, tallies.output_tokens
        extras = {
            f"throttled {counted(tallies.throttled, 'time')}": tallies.throttled,
            f"{given:,} tokens in and {taken:,} out": given or taken,
            spending(core.budget.charged): core.budget.charged.total,
            f"{sum(facts.flagged):,} answers empty or cut short": any(facts.flagged),
            f"{self._engine.late_replies:,} late replies dropped": self._engine.late_replies,
        }
        if said := [text for text, applies in extras.items() if applies]:
            lines.append(f"In all: {'; '.join(said)}.")
        for group in run.recorder.failure_groups(_LINES_OF_A_KIND):
            lines.append(f"  {group.count:,} like: {group.example.message}")
        if core.waiting and CLOSING not in core.suspensions:
            waits = filter(None, (core.lane_wait(lane, now) for lane in core.lanes))
            reasons = dict.fromkeys(describe_wait(wait, core, now) for wait in waits)
            lines += list(reasons)[:_LINES_OF_A_KIND]
        if problem := run.recorder.writer.problem or self._engine.faults.unrecorded:
            lines.append(f"The latest results are not recorded: {problem}.")
        if core.unfinished:
            wait = core.run_wait(now)
            more = " --budget DOLLARS" if wait and wait.cause is Cause.BUDGET else ""
            lines.append(f"To carry on: {self._resume()}{more}")
        if counts[UNKNOWN]:
            lines.append(
                "Unknown jobs may have taken effect. To send them again: "
                f"{self._resume()} --resend-unknown"
            )
        return lines


async def run_in_terminal(plan: Plan) -> int:
    return await TerminalRun(await open_run(plan), plan).carry_out()
