"""`load` in the terminal."""

import asyncio
import contextlib
import json
from typing import Any

from scheduler.api.commands import StartLoadTest, StopLoadTest
from scheduler.api.control import Control
from scheduler.api.plan import INTERRUPTED, Plan
from scheduler.api.queries import FinishedLoadTest, Snapshot
from scheduler.cli.console import ProgressLine, catch_up, interrupts, say, with_options
from scheduler.config.files import read_profile, save_profile
from scheduler.model.load_profile import PARSERS, Profile, parse_fields, profile_from
from scheduler.model.load_result import LatencySummary, LoadResult
from scheduler.model.masking import printable
from scheduler.model.wording import duration
from scheduler.session.opening import open_run

_FIGURES = ("mean", "p50", "p95", "p99", "max")


def profile_of(given: dict[str, Any]) -> Profile:
    """Takes the profile's options out of `given`."""
    path, save_to = given.pop("profile"), given.pop("save_profile")
    fields = read_profile(path) if path else {}
    stated = {name: given.pop(name) for name in (*PARSERS, "shape", "poisson", "http")}
    fields |= parse_fields({name: value for name, value in stated.items() if value is not None})
    if given.pop("no_reuse"):
        fields["reuse"] = False
    profile = profile_from(fields)
    for name, needed in _lacking(profile).items():
        if stated[name]:
            say(f"--{name} does nothing without {needed}")
    if save_to:
        save_profile(save_to, profile)
    return profile


def _lacking(profile: Profile) -> dict[str, str]:
    """The options that this profile has no use for, each with what it goes with."""
    lacking = {} if profile.peak_rate else {"poisson": "--rate"}
    if profile.shape == "constant":
        lacking["peak"] = "--shape"
    if profile.shape != "steps":
        lacking["steps"] = "--shape steps"
    return lacking


async def load_in_terminal(plan: Plan, as_json: bool) -> int:
    assert plan.load_test is not None
    control, stops = await open_run(plan), list[asyncio.Task[object]]()

    def stop() -> None:
        stops.append(asyncio.ensure_future(control.apply(StopLoadTest())))

    try:
        begun = await control.apply(StartLoadTest(plan.load_test))
        with interrupts(stop), contextlib.closing(ProgressLine()) as line:
            say(f"Loading {begun.text}. The run file is {(await control.query(Snapshot())).path}")
            for note in begun.notes:
                say(with_options(note))
            showing = asyncio.ensure_future(_show_progress(control, line))
            try:
                result = await control.query(FinishedLoadTest())
            finally:
                showing.cancel()
    finally:
        await control.close()
    print_result(result, as_json)
    return INTERRUPTED if stops else result.exit_status()


async def _show_progress(control: Control, line: ProgressLine) -> None:
    async for snapshot in control.watch():
        if now := snapshot.load_test:
            detail = "Paused." if now.paused else ""
            line.show(now.fraction_done, f"{now.sent:,} sent · {now.failed:,} failed", detail)


def print_result(result: LoadResult, as_json: bool) -> None:
    say(result.verdict())
    catch_up()
    if as_json:
        print(json.dumps(result.as_json()))
    elif result.steps:
        print(f"{result.profile.sweep:>8}{'per second':>12}{'failed':>9}" + _heading())
        for step in result.steps:
            line = f"{step.setting:>8g}{step.throughput:>12,.1f}{step.failed:>9,}"
            line += _figures(step.latency)
            if not step.valid:
                line += "  invalid"
            if step.setting == result.knee:
                line += "  knee"
            print(line)
    else:
        print(f"{'':<22}{_heading()}")
        rows = {
            "from the due time": result.latency,
            "service time": result.service,
            "failures": result.failure_latency,
        }
        for title, summary in rows.items():
            if summary.max is not None:
                print(f"{title:<22}{_figures(summary)}")
        print(printable(", ".join(f"{name}: {count:,}" for name, count in result.statuses.items())))


def _heading() -> str:
    return "".join(f"{name:>10}" for name in _FIGURES)


def _figures(summary: LatencySummary) -> str:
    values = (getattr(summary, name) for name in _FIGURES)
    return "".join(f"{'-' if value is None else duration(value):>10}" for value in values)
