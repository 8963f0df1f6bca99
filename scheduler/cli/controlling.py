"""`control`: look at a run, or steer it, from another terminal."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from scheduler.api import commands, queries
from scheduler.api.answers import LaneReport, StatusReport
from scheduler.api.control import Command, Control, RunGone
from scheduler.api.snapshots import Status
from scheduler.cli.console import command_line, say
from scheduler.cli.load_text import progress_in_words
from scheduler.cli.tables import aligned
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_record import ListedTest
from scheduler.model.masking import printable
from scheduler.model.wording import clock, counted, duration
from scheduler.session.attaching import NotListening, attach

_LANES_SHOWN = 20


async def show_status(run_file: Path, as_json: bool) -> None:
    try:
        async with _closing(await attach(run_file)) as control:
            report = await control.query(queries.Report())
            test = (await control.query(queries.Snapshot())).load_test
            tests = await control.query(queries.LoadTestList())
    except (NotListening, RunGone):
        report, test = await _saved_status(run_file), None
        tests = [] if as_json or report.lanes else await _saved_load_tests(run_file)
    if test and not (report.lanes or test.paused):
        report = msgspec.structs.replace(report, seconds_left=round(test.seconds_left, 1))
    if as_json:
        print(msgspec.json.encode(report).decode())
        return
    blocks = [_in_words(report)] if report.lanes or not (test or tests) else []
    if test:
        blocks.append(_about_load_test(test))
    elif tests:
        last, state = tests[-1], "Finished" + ("" if report.live else ", not live")
        blocks.append(f"{state}: load test {last.number}, {last.title}.\n{last.verdict}")
    print(printable("\n\n".join(blocks)))


def _about_load_test(test: LoadProgress) -> str:
    state = "Paused" if test.paused else "Running"
    figures, standing = progress_in_words(test)
    return f"{state}: load test {test.number}, {test.title}.\n{figures}\n{standing}"


async def steer(run_file: Path, command: Command, seconds: float | None = None) -> int:
    """The exit status is 1 if some of the jobs that it names were passed over.

    A pause ends after `seconds`, which count from when the run has been reached.
    """
    try:
        control = await attach(run_file)
    except NotListening:
        way = f"Open it in the window: {command_line(run_file)}"
        if (await _saved_status(run_file)).waiting:
            way += f"\nOr carry on with it first: {command_line('resume', run_file)}"
        raise InputError(f"{run_file}: the run is not live. {way}") from None
    async with _closing(control):
        if command == commands.Resume():
            command = await _way_to_resume(control)
        if seconds is not None:
            command = msgspec.structs.replace(command, until=time.time() + seconds)
        in_doubt = 0
        if isinstance(command, commands.Retry):
            in_doubt = await control.query(queries.InDoubt(command.jobs))
        try:
            receipt = await control.apply(command)
        except MissingSecrets as error:
            needed = ", ".join(error.labels.values())
            raise InputError(f"the run needs {needed}: enter it in the window, at Keys") from None
    print(printable(f"{receipt.text.rstrip('.')}."), flush=True)
    for note in receipt.notes:
        say(note)
    if in_doubt:
        say(f"{counted(in_doubt, 'job')} may already have taken effect, and may now do so twice.")
    return 1 if receipt.passed_over else 0


async def _way_to_resume(control: Control) -> Command:
    """As `resume` does, it ends a trial that waits."""
    is_waiting = (await control.query(queries.Snapshot())).status is Status.TRIAL_DONE
    return commands.GoAhead() if is_waiting else commands.Resume()


@contextlib.asynccontextmanager
async def _closing(control: Control) -> AsyncIterator[Control]:
    try:
        yield control
    finally:
        await control.close()


async def _saved_status(run_file: Path) -> StatusReport:
    from scheduler.session.offline import status_of_saved  # It is slow to import.

    return await asyncio.to_thread(status_of_saved, run_file)


async def _saved_load_tests(run_file: Path) -> list[ListedTest]:
    from scheduler.session.offline import compare

    studies, *_ = await asyncio.to_thread(compare, run_file)
    return list(map(ListedTest.of, studies[0].experiments))


def _in_words(report: StatusReport) -> str:
    counts = {"waiting": report.waiting, "active": report.active, "succeeded": report.succeeded}
    others = {"failed": report.failed, "cancelled": report.cancelled, "unknown": report.unknown}
    counts |= {name: count for name, count in others.items() if count}
    state = report.state.capitalize() + ("" if report.live else ", not live")
    lines = [f"{state}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}."]
    if report.waiting_for != "Nothing is waiting.":
        lines.append(report.waiting_for)
    if unsure := report.seconds_range:
        lines.append(f"It should end in {duration(unsure[0])} to {duration(unsure[1])}.")
    elif seconds := report.seconds_left:
        lines.append(f"It should end in about {duration(seconds)}, at {clock(seconds)}.")
    lanes = sorted(report.lanes, key=lambda lane: (lane.state != "held", -lane.waiting))
    rows = [["", "state", "waiting", "active", "slots", "rate"]]
    rows += [_row("whole run", report), *(_row(lane.name, lane) for lane in lanes[:_LANES_SHOWN])]
    lines += ["", *aligned(rows, widest=200)]
    if (more := len(lanes) - _LANES_SHOWN) > 0:
        lines.append(f"... and {more:,} more lanes, which --json lists")
    stopped = (lane for lane in lanes[:_LANES_SHOWN] if lane.state == "held")
    reasons = (lane.waiting_for for lane in stopped if lane.waiting_for not in report.waiting_for)
    lines += [f"{x.name} allows {x.found_limit}." for x in lanes[:_LANES_SHOWN] if x.found_limit]
    return "\n".join([*lines, *dict.fromkeys(reasons)])


def _row(name: str, each: StatusReport | LaneReport) -> list[str]:
    limits = [str(each.slots or "-"), ", ".join(each.rates) or "-"]
    return [name, each.state, f"{each.waiting:,}", f"{each.active:,}", *limits]
