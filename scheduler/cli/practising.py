"""`practice-server`."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scheduler.cli.console import interrupts, say
from scheduler.core.limits import parse_duration, parse_rate
from scheduler.model.errors import InputError, describe_os_error
from scheduler.practice.conduct import Conduct
from scheduler.practice.server import PracticeServer
from scheduler.system.open_files import fit_open_files


def _conduct(given: Mapping[str, Any]) -> Conduct:
    conduct = Conduct(max_open=given["max_open"], key=given["key"], seed=given["seed"])
    conduct.capacity = 1 if given["one_at_a_time"] else given["capacity"]
    conduct.advertise = not given["silent"]
    try:
        ends = [
            0.0 if p.strip("0ms") == "" else parse_duration(p) for p in given["latency"].split("-")
        ]
        conduct.latency = (ends[0], ends[-1])
        conduct.rate = given["rate"] and parse_rate(given["rate"])
        conduct.tokens = given["tokens"] and parse_rate(given["tokens"])
        failures = given["failures"]
        conduct.failures = float(failures.removesuffix("%")) / (100 if "%" in failures else 1)
    except ValueError as error:
        raise InputError(str(error)) from None
    return conduct


async def serve(given: Mapping[str, Any]) -> None:
    conduct, stop, loop = _conduct(given), asyncio.Event(), asyncio.get_running_loop()
    path: Path | None = given["log"]
    fit_open_files(5000)

    def watch_stdin() -> None:
        while os.read(0, 1024):
            continue
        loop.call_soon_threadsafe(stop.set)

    def ready(url: str) -> None:
        print(url, flush=True)
        say("The practice server answers on any path. Ctrl+C stops it.")

    if given["until_stdin_closes"]:
        threading.Thread(target=watch_stdin, daemon=True).start()
    with contextlib.ExitStack() as stack:
        try:
            log = stack.enter_context(path.open("a", encoding="utf-8")) if path else None
        except OSError as error:
            raise InputError(f"{path}: {describe_os_error(error)}") from None
        stack.enter_context(interrupts(stop.set))
        await PracticeServer(conduct, log).serve(given["port"], ready, stop)
