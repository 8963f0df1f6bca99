"""The options of `sluiceway control`. `controlling` does the work."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli import options
from scheduler.cli.options import PATH, flag, value
from scheduler.cli.start_up import after_imports
from scheduler.model.errors import InputError

if TYPE_CHECKING:
    from scheduler.api.control import Command

_lane = value("--lane", "NAME", "Only this lane. `status` lists them.")
_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_CLEARABLE = {"slots": "slots", "rate": "rates", "burst": "burst", "tokens": "tokens"}
_CLEARABLE |= {"budget": "budget", "use-at-most": "use_at_most", "adaptive": "adaptive"}
_CLEARABLE |= {"no-learn": "learn_limits", "share": "share"}


@click.group(subcommand_metavar="COMMAND [OPTIONS]")
@click.argument("run_file", metavar="RUN", type=PATH)
@click.pass_context
def control(context: click.Context, run_file: Path) -> None:
    """Look at a run, or steer it while it is live in another process.

    RUN is its run file, which `run` names as it starts.

    Exit status: 0 done; 1 some of the jobs were passed over; 2 refused, and nothing changed.
    """
    context.obj = run_file


@control.command()
@flag("--json", "Print it as JSON.")
@click.pass_obj
def status(run_file: Path, json: bool | None) -> None:
    """Say where the run stands. It need not be live."""
    import asyncio

    from scheduler.cli.controlling import show_status

    after_imports()
    asyncio.run(show_status(run_file, bool(json)))


@control.command()
@_lane
@value("--for length", "10min", "Go on by itself after this long.")
@click.pass_obj
def pause(run_file: Path, lane: str | None, length: str | None) -> int:
    """Start nothing more. What is in flight goes on."""
    from scheduler.api.commands import Pause, parse_duration

    try:
        seconds = None if length is None else parse_duration(length)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    return _steer(run_file, Pause(lane), seconds)


@control.command()
@_lane
@click.pass_obj
def resume(run_file: Path, lane: str | None) -> int:
    """End a pause, lift holds, or go ahead after a trial."""
    from scheduler.api.commands import Resume

    return _steer(run_file, Resume(lane))


@control.command()
@_lane
@click.pass_obj
def probe(run_file: Path, lane: str | None) -> int:
    """Vary the slots for a while. `explain` then says how many are really served."""
    from scheduler.api.commands import FindOut

    return _steer(run_file, FindOut(lane))


@control.command("set")
@options.together(
    _lane,
    options.limit_options(slots="Jobs at once."),
    value("--clear", "NAME", "Remove a limit, such as rate. Repeatable.", multiple=True),
)
@click.pass_obj
def set_(run_file: Path, /, lane: str | None, clear: tuple[str, ...], **given: Any) -> int:
    """Change the limits that are named. The rates that you give replace all the old ones."""
    from scheduler.api.commands import SetLimits
    from scheduler.cli.stated import naming_the_option, stated_settings

    changes = stated_settings(given)
    for name in clear:
        if name not in _CLEARABLE:
            raise InputError(f"--clear: choose from {', '.join(_CLEARABLE)}")
        if changes.setdefault(_CLEARABLE[name], None) is not None:
            raise InputError(f"--{name} is both given and cleared")
    if not changes:
        raise InputError("name a limit to change, as in --slots 4 or --rate 50/min")
    with naming_the_option(lane):
        return _steer(run_file, SetLimits(changes, lane))


@control.command()
@_ids
@value("--priority", "N", "Lower goes first: 1 is urgent, 10 the default.", type=int, required=True)
@click.pass_obj
def prioritize(run_file: Path, ids: tuple[str, ...], priority: int) -> int:
    """Give unfinished jobs a new priority."""
    from scheduler.api.commands import Reprioritize
    from scheduler.api.selections import Ids

    return _steer(run_file, Reprioritize(Ids(list(ids)), priority))


@control.command()
@_ids
@click.pass_obj
def cancel(run_file: Path, ids: tuple[str, ...]) -> int:
    """Withdraw waiting jobs, and stop running ones."""
    from scheduler.api.commands import Cancel
    from scheduler.api.selections import Ids

    return _steer(run_file, Cancel(Ids(list(ids))))


@control.command()
@_ids
@click.pass_obj
def retry(run_file: Path, ids: tuple[str, ...]) -> int:
    """Queue failed, cancelled or unknown jobs again."""
    from scheduler.api.commands import Retry
    from scheduler.api.selections import Ids

    return _steer(run_file, Retry(Ids(list(ids))))


def _steer(run_file: Path, command: "Command", seconds: float | None = None) -> int:
    import asyncio

    from scheduler.cli.controlling import steer

    after_imports()
    return asyncio.run(steer(run_file, command, seconds))
