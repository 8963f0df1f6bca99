"""`practice-server`."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scheduler.cli.console import interrupts, say
from scheduler.model.errors import InputError, describe_os_error
from scheduler.practice.conduct import conduct_from
from scheduler.practice.demo import demo_routes
from scheduler.practice.server import PracticeServer
from scheduler.system.open_files import fit_open_files


async def serve(given: Mapping[str, Any]) -> None:
    conduct, stop, loop = conduct_from(given), asyncio.Event(), asyncio.get_running_loop()
    path: Path | None = given["log"]
    if given["for_demo"]:
        conduct.routes = demo_routes()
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
