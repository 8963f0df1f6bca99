"""`load` in the terminal."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any

from scheduler.cli.console import ProgressLine, catch_up, interrupts, say
from scheduler.load.experiment import Experiment, exit_status, verdict
from scheduler.load.profile import PARSERS, parse_fields, profile_from, read_profile
from scheduler.load.targets import read_targets
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.masking import printable
from scheduler.model.wording import duration
from scheduler.session.plan import INTERRUPTED, Plan, open_run

_FIGURES = ("mean", "p50", "p95", "p99", "max")


def profile_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Takes the profile's options out of `given`."""
    path, save_to = given.pop("profile"), given.pop("save_profile")
    fields = read_profile(path) if path else {}
    stated = {name: given.pop(name) for name in (*PARSERS, "shape", "poisson", "http")}
    fields |= parse_fields({name: value for name, value in stated.items() if value is not None})
    if given.pop("no_reuse"):
        fields["reuse"] = False
    profile = profile_from(fields)
    if save_to:
        try:
            save_to.write_text(profile.as_toml(), "utf-8")
        except OSError as error:
            raise InputError(f"{save_to}: {describe_os_error(error)}") from None
    return fields


async def load_in_terminal(plan: Plan) -> int:
    assert plan.load_target is not None
    run, stops = await open_run(plan), []
    try:
        targets = read_targets(plan.load_target, plan.options, run.engine.router)
        experiment = Experiment(run, targets, profile_from(plan.load_profile), run.engine.router)
        say(f"Loading {experiment.title}. The run file is {run.file.path}")

        def stop() -> None:
            stops.append(True)
            experiment.stop()

        with interrupts(stop), contextlib.closing(ProgressLine()) as line:
            task = asyncio.create_task(experiment.run())
            while not (await asyncio.wait([task], timeout=0.25))[0]:
                tally = experiment.tally
                line.show(
                    experiment.fraction_done, f"{tally.sent:,} sent · {tally.failed:,} failed"
                )
        result = task.result()
    finally:
        await run.close()
    print_result(result, plan.print_json)
    return INTERRUPTED if stops else exit_status(result)


def print_result(result: dict[str, Any], as_json: bool) -> None:
    say(verdict(result))
    catch_up()
    if as_json:
        print(json.dumps(result))
    elif "steps" in result:
        print(f"{result['profile']['sweep']:>8}{'per second':>12}{'failed':>9}" + _heading())
        for step in result["steps"]:
            mark = "  invalid" * (not step["valid"]) + "  knee" * (
                step["setting"] == result["knee"]
            )
            start = f"{step['setting']:>8g}{step['throughput']:>12,.1f}{step['failed']:>9,}"
            print(start + _figures(step["latency"]) + mark)
    else:
        print(f"{'':<22}{_heading()}")
        rows = {
            "from the due time": "latency",
            "service time": "service",
            "failures": "failure_latency",
        }
        for title, key in rows.items():
            if result[key]["max"] is not None:
                print(f"{title:<22}{_figures(result[key])}")
        print(
            printable(", ".join(f"{name}: {count:,}" for name, count in result["statuses"].items()))
        )


def _heading() -> str:
    return "".join(f"{name:>10}" for name in _FIGURES)


def _figures(summary: Mapping[str, float | None]) -> str:
    values = (summary[name] for name in _FIGURES)
    return "".join(f"{'-' if value is None else duration(value):>10}" for value in values)
