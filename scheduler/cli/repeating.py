"""`run` on an input whose last run is unfinished."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace

import click

from scheduler.cli.console import say
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.inputs import Input
from scheduler.session.plan import Plan
from scheduler.session.unfinished import earlier_run, find_unfinished, fingerprint
from scheduler.store.lock import RunInUse, RunLock
from scheduler.store.parts import LOG, has_log
from scheduler.system.folders import runs_folder


@contextlib.contextmanager
def resuming(plan: Plan) -> Iterator[None]:
    """`--resume`. Only one such command has an input at a time, even before its run can be seen."""
    plan.inputs = [_readable_twice(origin) for origin in plan.inputs]
    with contextlib.ExitStack() as stack:
        if digest := fingerprint(plan.batch):
            try:
                stack.callback(RunLock(runs_folder() / f"input-{digest[:32]}").release)
            except RunInUse:
                raise InputError("another command is running this input now") from None
        _reopen_if_unfinished(plan)
        yield


def _reopen_if_unfinished(plan: Plan) -> None:
    """A named run file that has finished is reopened too, and sends nothing."""
    named = plan.run_file if plan.run_file and plan.run_file.exists() else None
    if plan.run_file and not named and has_log(plan.run_file):
        raise InputError(
            f"{plan.run_file}: it is gone, but {plan.run_file}{LOG} still has its latest "
            f"records. Put the run file back, or remove the {LOG} file to start again"
        )
    earlier = earlier_run(named, plan.batch) if named else find_unfinished(plan.batch)
    if earlier is None:
        return
    if earlier.is_same:
        plan.reopen_instead(earlier.path)
    elif named is not None:
        raise InputError(
            f"{plan.run_file}: the input, or how it is read, has changed since that run began. "
            f"Carry on as it was with `resume {plan.run_file}`, or name another run file"
        )
    else:
        say(f"{earlier.describe()}: {earlier.path}\nThe input has changed, so this is a new run.")


def offer_to_resume(plan: Plan) -> None:
    """A person at a terminal is asked. A script is told, and gets the run that it asked for."""
    if plan.run_file is not None and plan.run_file.exists():
        return
    earlier = find_unfinished(plan.batch)
    if earlier is None:
        return
    say(f"{earlier.describe()}: {earlier.path}")
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        way = (
            "add --resume"
            if earlier.is_same
            else f"sluiceway resume {shlex.quote(str(earlier.path))}"
        )
        say(f"This new run sends every job again. To carry on with that one instead: {way}")
        return
    as_it_was = "" if earlier.is_same else " as it was"
    answer = click.prompt(
        f"[c]arry on with it{as_it_was}, start a [n]ew run that sends every job again, or [q]uit",
        default="c" if earlier.is_same else "q",
        type=click.Choice(["c", "n", "q"], case_sensitive=False),
        show_choices=False,
        err=True,
    )
    if answer == "q":
        raise KeyboardInterrupt
    if answer == "c":
        plan.reopen_instead(earlier.path)


def _readable_twice(origin: Input) -> Input:
    if origin.path is None:
        return replace(origin, data=sys.stdin.buffer.read())
    try:
        return replace(origin, data=origin.path.read_bytes()) if origin.path.is_fifo() else origin
    except OSError as error:
        raise InputError(f"{origin.name}: {describe_os_error(error)}") from None
