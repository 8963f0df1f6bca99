"""`run` on an input whose last run is unfinished."""

import sys

import click

from scheduler.api.plan import Plan
from scheduler.cli.console import command_line, say
from scheduler.session.offline import batch_of, find_unfinished


def offer_to_resume(plan: Plan) -> None:
    """A person at a terminal is asked. A script is told, and gets the run that it asked for."""
    if plan.run_file is not None and plan.run_file.exists():
        return
    earlier = find_unfinished(batch_of(plan))
    if earlier is None:
        return
    say(f"{earlier.describe()}: {earlier.path}")
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        way = "add --resume" if earlier.is_same else command_line("resume", earlier.path)
        instead = f"To carry on with that one instead: {way}"
        if earlier.is_live:
            instead = (
                f"To see how far that one is: {command_line('control', earlier.path, 'status')}"
            )
        say(f"This new run sends every job again. {instead}")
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
