"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)


def together(*decorators: Decorator) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=text)


def value(name: str, metavar: str, text: str, **more: Any) -> Decorator:
    return click.option(*name.split(), metavar=metavar, help=text, **more)


def limit_options(slots: str) -> Decorator:
    """`slots` is the help for that option."""
    return together(
        value("--slots", "N", slots, type=int),
        value("--rate rates", "50/min", "Starts in any such window. Repeatable.", multiple=True),
        value("--burst", "N", "Spread starts evenly, at most N together.", type=int),
        value("--tokens", "90000/min", "A token budget. Repeatable.", multiple=True),
        value("--budget", "DOLLARS", "A hard cap on spend. Needs prices.", type=float),
        value("--price-input", "DOLLARS", "Per million input tokens.", type=float),
        value("--price-output", "DOLLARS", "Per million output tokens.", type=float),
        value("--price-request", "DOLLARS", "Per request.", type=float),
        value("--price-minute", "DOLLARS", "Per minute in a slot.", type=float),
        value("--use-at-most", "PERCENT", "Of the limits that replies advertise."),
        flag("--adaptive", "Raise the slots while the server keeps up, to 256 or --slots."),
        flag("--no-learn", "Ignore the limits that replies advertise or refusals show."),
        value("--share", "redis://HOST", "Share the limits with other instances."),
        value("--share-as", "NAME", "The name under which they are shared."),
    )


policy = together(
    value("--retries", "N", "Per job. [default: 2]", type=int),
    value("--timeout", "10s", "For a whole attempt. [default: 60s; commands 1h]"),
    flag("--repeatable", "Every job is safe to send twice."),
    flag("--unattended", "Keep probing a dead lane instead of stopping."),
    value("--give-up-after", "5min", "How long a lane may stay dead."),
    value("--trial", "N", "Run N jobs, then wait for a go-ahead.", type=click.IntRange(1)),
    flag("--probe", "Vary the slots for a while, to learn how many are really served."),
    value("--workers", "tcp://HOST:8786", "Run commands and handlers on Dask."),
    value("--metrics", "[HOST:]PORT", "Serve Prometheus metrics."),
    value("--transport", "NAME", "pyreqwest or httpx. [default: pyreqwest]"),
    value("--save-to", "FOLDER", "Save each reply there as a file.", type=PATH),
    value("--handler", "F.py:name", "Call this for each row."),
)
connection = together(
    value("--preset", "NAME", "sequential, ci, api, agents, or a provider."),
    value("--config", "F.toml", "A settings file.", type=PATH),
    value("--base-url", "URL", "The host for URLs that are only a path."),
    value("-H --header headers", "'Name: value'", "Repeatable.", multiple=True),
)
_kind_of_file = together(
    value("--recipe", "F.toml", "What to do with each row: a file, or a saved recipe's name."),
    value("--format", "NAME", "The input's format, if it is not recognised."),
    value("--encoding", "NAME", "The input's encoding, as in cp1250."),
    value("--sheet", "NAME", "The workbook's sheet."),
)
_each_row = together(
    value("--url", "URL", "Where each row goes; {{column}} is filled in."),
    value("--method", "NAME", "For --url. [default: POST with a body, else GET]"),
    value("--template", "F", "A file with the request's body.", type=PATH),
    value("--upload", "'{{col}}'", "Send the file of this name as the body."),
    value("--form", "'name=@{{col}}'", "A multipart field or file. Repeatable.", multiple=True),
    value("--command", "'prog {{col}}'", "Run this for each row."),
)
_roles = together(
    flag("--allow-empty-cells", "Let an empty cell into a URL's path, or a DELETE."),
    value("--id-column", "NAME", "The column that holds ids, with a template."),
    value("--priority-column", "NAME", "The column that holds priorities, with a template."),
    value("--lane", "NAME", "For jobs that name none. '{{col}}' gives one for each value."),
)
_beside_the_file = together(
    value("--var variables", "NAME=VALUE", "For .http and Postman. Repeatable.", multiple=True),
    value("--environment", "F.json", "A Postman environment.", type=PATH),
    value("--data", "F", "A table; a Postman collection is sent for each row.", type=PATH),
    flag("--skip-bad-rows", "Go on without the rows that cannot be read."),
    flag("--allow-commands", "Let job files and recipes run commands and handlers."),
    flag("--allow-outside-files", "Let job files read files outside their folder."),
)
reading = together(_kind_of_file, _each_row, _roles, _beside_the_file)
reading_again = together(_kind_of_file, _roles, _beside_the_file)
output = together(
    value("--out", "F", "Results: .jsonl, .csv, .tsv, .xlsx or .html.", type=PATH),
    value("--out-format", "NAME", "Also openai-batch, or failures to run again."),
    value(
        "--pick picks", "FIELD", "A field of a JSON reply or answer, or header:NAME.", multiple=True
    ),
)
windowed = together(
    flag("--window", "Show it in the window."),
    flag("--quit-when-done", "Close the window at the end."),
)
run_file = value("--run-file", "F", "Where the run is kept.", type=PATH)
load = together(
    value("--duration", "30s", "Of the test, or of each step of a sweep."),
    value("--rate", "200/s", "Arrivals, whatever the server does (an open model)."),
    value("--slots", "N", "Always N in flight; with --rate, at most N.", type=int),
    value("--stages", "'ramp 100/s 30s, hold 1m'", "Ramp, hold or spike, in rates or in slots."),
    value("--think-time", "1s", "How long a slot waits after each reply."),
    value("--shape", "NAME", "constant, ramp, steps or spike, from --rate to --peak."),
    value("--peak", "500/s", "The other end of a shape."),
    value("--steps", "N", "For the shape steps. [default: 5]", type=int),
    flag("--poisson", "Random gaps between arrivals."),
    value("--seed", "N", "For the gaps and the mix. [default: 1]", type=int),
    value("--warm-up", "5s", "Sent first, and not counted."),
    value("--timeout", "60s", "For each request."),
    value("--http", "VERSION", "auto, 1.1 or 2."),
    flag("--no-reuse", "A new connection for each request."),
    value("--max-open", "N", "Abort past this many open requests. [default: 10000]", type=int),
    value("--max-errors", "50%", "Abort past this share of errors over 5 s."),
    value("--sweep-slots", "1,2,4,8", "Step through these slots."),
    value("--sweep-rates", "50,100,200", "Step through these rates, per second."),
    value(
        "--threshold thresholds", "'p99 < 2s'", "Sets the exit status. Repeatable.", multiple=True
    ),
    value("--p95-under", "200ms", "The threshold 'p95 < 200ms'."),
    value("--errors-under", "1%", "The threshold 'errors < 1%'."),
    value("--name", "TEXT", "For the list of tests, and the report."),
    value("--notes", "TEXT", "For whoever reads the report."),
    value("--profile", "F.toml", "Repeat a saved profile. Options override it.", type=PATH),
    value("--save-profile", "F.toml", "Save the load and its target, with no key.", type=PATH),
    value("--out", "F", "The report (.html), or each request (.csv, .tsv, .jsonl).", type=PATH),
    flag("--json", "Print the result as JSON."),
)
