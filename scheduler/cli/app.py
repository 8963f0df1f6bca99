"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import click

from scheduler import __version__
from scheduler.cli import options
from scheduler.cli.control_commands import control
from scheduler.cli.options import PATH, flag, value
from scheduler.cli.start_up import after_imports, before_imports
from scheduler.model.errors import (
    BadRows,
    InputError,
    MissingLog,
    NeedsConsent,
    NoDisplay,
    RunInUse,
    describe_os_error,
)

if TYPE_CHECKING:
    from scheduler.api.plan import Plan
    from scheduler.model.load_record import LoadRecord


class OpenWindow(Protocol):
    """Carries out a plan in the window, and gives back the exit status."""

    def __call__(
        self, plan: "Plan", on_load_result: "Callable[[LoadRecord], None] | None" = None
    ) -> int: ...


class _Commands(click.Group):
    """Anything that is not a command is a file for the window."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "-h", "--help", "--version"):
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from scheduler.cli.console import drop_output, say, with_options
        from scheduler.model.masking import Masker

        before_imports()
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except InputError as error:
            # A slip can put a key anywhere.
            say(with_options(Masker().credentials(_explained(error))))
            status = 2
        except KeyboardInterrupt:
            status = 130
        except BrokenPipeError:
            drop_output()
            status = 0
        except OSError as error:
            say(f"error: {error.filename or 'the output'}: {describe_os_error(error)}")
            drop_output()
            status = 3
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from scheduler.system import logs

            logs.log.error("Sluiceway met an unexpected error", exc_info=error)
            say(f"Finished jobs are safe in the run file. The details are in {logs.log_path()}")
            status = 3
        ctx.exit(status or 0)


def _explained(error: InputError) -> str:
    from scheduler.cli.console import command_line

    if isinstance(error, RunInUse):
        return (
            f"error: {error}.\nTo steer it: {command_line('control', error.run)} status, pause, "
            f"resume, set and more.\nTo watch it in the window: {command_line(error.run)}"
        )
    if isinstance(error, NeedsConsent):
        shown = "".join(f"\n  {example[:200]}" for example in error.examples[:5])
        return f"error: {error}:{shown}\nIf you trust it, add {error.option}."
    if isinstance(error, BadRows):
        offer = f" --skip-bad-rows goes on with the other {error.good:,}." * bool(error.good)
        rows = "row" if error.count == 1 else "rows"
        return f"{error}\nerror: {error.count:,} bad {rows}, so nothing was sent.{offer}"
    if isinstance(error, MissingLog) and error.has_jobs:
        way = "`resume --without-wal` counts unfinished jobs as unknown, unless safe to repeat"
        return f"error: {error}.\nIf that file is lost, {way}."
    return f"error: {error}"


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sluiceway")
def cli() -> None:
    """Send a queue of work as fast as its limits allow, and never faster.

    With no command it opens the window: `sluiceway FILE...` adds job files, paused, and
    `sluiceway RUN.sluice` reopens a run, or attaches to it if it is live.

    Exit status: 0 all succeeded; 1 some failed; 2 bad usage or input, and nothing was sent;
    3 work is left that needs a decision; 130 interrupted.
    """


cli.add_command(control)


def _start() -> None:
    import logging

    from scheduler.cli.console import Warnings
    from scheduler.system.logs import start_log

    after_imports()
    start_log()
    logging.getLogger("sluiceway").addHandler(Warnings())
    # The run file's thread needs the GIL several times for each commit.
    sys.setswitchinterval(0.001)


def _carry_out(open_window: OpenWindow, plan: "Plan") -> int:
    import asyncio

    from scheduler.cli.running import run_in_terminal

    plan.start = True
    return open_window(plan) if plan.in_window else asyncio.run(run_in_terminal(plan))


_limits = options.limit_options(slots="Jobs at once. [default: 10]")
_job_options = options.together(_limits, options.policy, options.connection)


@cli.command("open", hidden=True)
@click.argument("files", nargs=-1)
@options.together(options.run_file, _job_options, options.reading, options.output)
@click.pass_obj
def open_(open_window: OpenWindow, /, files: tuple[str, ...], **given: Any) -> int:
    """Open the window."""
    from scheduler.cli.planning import plan_of
    from scheduler.session.offline import is_run_file

    _start()
    for name in files:
        if name != "-" and not Path(name).exists():
            raise InputError(f"{name}: no such file or command; see sluiceway --help")
    reopen = len(files) == 1 and (is_run_file(Path(files[0])) or files[0].endswith(".sluice"))
    if given["recipe"] and (reopen or not files):
        raise InputError("--recipe goes with a file of rows")
    plan = plan_of(() if reopen else files, given | {"window": True})
    if reopen:
        plan.run_file, plan.reopen = Path(files[0]), True
    return open_window(plan)


@cli.command()
@click.argument("files", nargs=-1, required=True)
@flag("--resume", "Carry on an unfinished run of the same input, or else start one.")
@options.together(options.output, options.run_file, options.windowed, _job_options, options.reading)
@click.pass_obj
def run(open_window: OpenWindow, /, files: tuple[str, ...], **given: Any) -> int:
    """Run the jobs of FILES. `-` is standard input."""
    from scheduler.cli import planning, recipes, repeating
    from scheduler.cli.console import say
    from scheduler.session.offline import resuming

    _start()
    recipes.refuse_as_jobs(files)
    plan = planning.plan_of(files, given)
    with recipes.named_in_errors(given, plan):
        if given["resume"]:
            with resuming(plan) as note:
                if note:
                    say(note)
                return _carry_out(open_window, plan)
        if not plan.is_attended:  # Otherwise the window asks.
            repeating.offer_to_resume(plan)
        return _carry_out(open_window, plan)


@cli.command()
@click.argument("files", nargs=-1, required=True)
@flag("--resume", "Accepted, as for run.")
@options.together(options.output, options.run_file, options.windowed, _job_options, options.reading)
def check(files: tuple[str, ...], **given: Any) -> None:
    """Validate FILES and print their jobs as JSON Lines. Nothing is sent.

    Of a load profile, it says what it does and prints its requests.
    """
    from scheduler.cli import load_plans, recipes
    from scheduler.cli.console import say, with_options
    from scheduler.cli.planning import plan_of
    from scheduler.session.offline import check as check_plan

    _start()
    if len(files) == 1 and recipes.is_a_profile(files[0]):
        load_plans.check_profile(Path(files[0]), given)
        return
    recipes.refuse_as_jobs(files)
    plan = plan_of(files, given, sends=False)
    with recipes.named_in_errors(given, plan):
        for note in check_plan(plan):
            say(with_options(note))


@cli.command()
@click.argument("run_file", metavar="RUN", type=PATH)
@flag("--resend-unknown", "Also send the jobs that may already have taken effect.")
@flag("--resend-unfit", "Also ask again for the answers that are flagged.")
@value("--update", "FILE", "A corrected file. Only its new and changed rows are sent.")
@flag("--without-wal", "Carry on although the run's -wal file is lost.")
@options.together(options.output, options.windowed, _job_options, options.reading_again)
@click.pass_obj
def resume(open_window: OpenWindow, /, **given: Any) -> int:
    """Lift a run's holds and carry on. Options override the saved ones."""
    from scheduler.cli import recipes
    from scheduler.cli.resuming import plan_to_resume

    _start()
    plan = plan_to_resume(given)
    with recipes.named_in_errors(given, plan):
        return _carry_out(open_window, plan)


@cli.command()
@click.argument("run_file", metavar="RUN", type=PATH)
@options.output
@value("--compare", "RUN", "A second run, set beside the first in a report.", type=PATH)
@value("--load-test load_tests", "N", "Only this load test. Repeatable.", type=int, multiple=True)
def export(run_file: Path, compare: Path | None, load_tests: tuple[int, ...], **given: Any) -> int:
    """Write a run's results, or its report. The format follows the extension."""
    from scheduler.cli.console import say
    from scheduler.cli.planning import export_of
    from scheduler.model.exporting import STDOUT, Export
    from scheduler.session.offline import export_run

    _start()
    wanted = export_of(given, streams_any=True) or Export(STDOUT)
    if compare and wanted.format != "html":
        raise InputError("--compare goes with a report: --out report.html")
    wanted.compare_with, wanted.load_tests = compare, list(load_tests)
    ending = export_run(run_file, wanted)
    for note in ending.notes:
        say(note)
    return ending.exit_status


@cli.command()
@click.argument("run_file", metavar="RUN", type=PATH)
@flag("--json", "Print the diagnosis as JSON.")
@value("--compare", "RUN", "A second run, set beside the first.", type=PATH)
def explain(run_file: Path, json: bool | None, compare: Path | None) -> None:
    """Say what limited a run, with the evidence, and what its load tests found."""
    from scheduler.cli import explaining

    _start()
    explaining.explain(run_file, compare, bool(json))


@cli.command()
@click.argument("target", metavar="[URL|FILE]", required=False)
@options.load
@options.together(options.run_file, options.windowed, options.connection, options.reading)
@click.pass_obj
def load(open_window: OpenWindow, /, **given: Any) -> int:
    """Load-test one URL, the requests or the rows of a file, or a saved profile.

    Exit status: 1 if a threshold is broken, or with none if any request fails.
    """
    from scheduler.cli import load_plans, loading, recipes

    _start()
    plan, as_json = load_plans.load_plan(given), bool(given["json"])
    with recipes.named_in_errors(given, plan):
        if not plan.in_window:
            return loading.load_in_terminal(plan, as_json)
        return open_window(plan, lambda record: loading.print_result(record, as_json))


@cli.command()
@flag("--quit-when-done", "Close the window at the end.")
@click.pass_obj
def demo(open_window: OpenWindow, quit_when_done: bool | None) -> int:
    """Open the window on a sample batch and the practice server."""
    from scheduler.api.plan import SOME_FAILED, Plan
    from scheduler.cli.console import say

    _start()
    plan = Plan(demo=True, start=True, in_window=True, quit_when_done=bool(quit_when_done))
    try:
        status = open_window(plan)
    except NoDisplay as error:
        say(f"{error.cause}, so the demo runs here in the terminal.")
        status = _carry_out(open_window, Plan(demo=True))
    return 0 if status == SOME_FAILED else status  # A few of its jobs fail on purpose.


@cli.command("practice-server")
@options.together(
    value("--port", "N", "0 picks a free one.", type=click.IntRange(0, 65535), default=8000),
    value("--latency", "50ms-150ms", "A time, or a range.", default="50ms-150ms"),
    value("--first-token", "200ms", "A model's time to its first token, in place of --latency."),
    value("--between-tokens", "20ms", "A model's time between tokens, up to max_tokens."),
    value("--rate", "50/s", "Refuse requests beyond this with 429."),
    value("--tokens", "90000/min", "Refuse model requests beyond this with 429."),
    value("--capacity", "N", "Workers; further requests wait.", type=click.IntRange(1)),
    flag("--one-at-a-time", "The same as --capacity 1."),
    value("--max-open", "N", "Refuse requests beyond this many at once.", type=click.IntRange(1)),
    value("--failures", "5%", "The share that gets a 503.", default="0"),
    flag("--silent", "Send no rate-limit headers and no Retry-After."),
    value("--key", "KEY", "Require this API key."),
    value("--seed", "N", "For latencies and failures.", type=int, default=1),
    value("--log", "F", "Append a JSON line for each request.", type=PATH),
    click.option("--until-stdin-closes", is_flag=True, hidden=True),
    click.option("--for-demo", is_flag=True, hidden=True),
)
def practice_server(**given: Any) -> None:
    """Serve HTTP on loopback, with the limits and faults that you choose."""
    import asyncio

    from scheduler.cli.practising import serve

    after_imports()
    asyncio.run(serve(given))
