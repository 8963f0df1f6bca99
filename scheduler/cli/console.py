"""Messages on stderr, and Ctrl+C.

A pipe can fill and a terminal can be stopped, so one thread does the writing, in order, and an
event loop never waits for it.
"""

import asyncio
import contextlib
import getpass
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from scheduler.model.masking import printable
from scheduler.system.clock import monotonic

_PLAIN_PROGRESS_EVERY = 10.0
_stderr = ThreadPoolExecutor(1, "stderr")
_OPTION_FOR = {
    "give a URL": "--url",
    "give a base URL": "--base-url",
    "give a command": "--command",
    "choose a sheet": "--sheet",
    "choose another format": "--format",
    "choose another encoding": "--encoding",
    "choose its encoding": "--encoding",
    "allow empty cells": "--allow-empty-cells",
    "as a variable": "--var NAME=VALUE",
}
_ADVICE = re.compile(rf"\b({'|'.join(_OPTION_FOR)})(?=[.,;]?$|[.,;] | or )", re.MULTILINE)


def say(text: str) -> None:
    _write(lambda: print(printable(text), file=sys.stderr, flush=True))


def with_options(text: str) -> str:
    """Advice is worded for the window too. Here it also names the option that follows it."""
    return _ADVICE.sub(lambda advice: f"{advice[0]} with {_OPTION_FOR[advice[0]]}", text)


def command_line(*words: object) -> str:
    """A `sluiceway` command for the user to paste."""
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return quote(["sluiceway", *map(str, words)])


def catch_up() -> None:
    """Wait until everything said is out, as before a prompt."""
    _stderr.submit(int).result()


def drop_output() -> None:
    """Otherwise Python tries again, as it exits, to write what standard output has refused."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def ask_secret(prompt: str) -> str:
    catch_up()
    # asyncio's own handler would only note the first Ctrl+C for later.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return getpass.getpass(prompt)
    finally:
        signal.signal(signal.SIGINT, before)


def _write(write: Callable[[], object]) -> Future[object] | None:
    try:
        written = _stderr.submit(write)
    except RuntimeError:  # Python is exiting.
        return None
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        wait([written])
    return written


class Warnings(logging.Handler):
    """Shows the log's warnings and errors to the user."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class ProgressLine:
    """A live bar on a terminal, and a plain line now and then elsewhere."""

    def __init__(self, live: bool = True) -> None:
        self._bar: Any = None
        self._drawing: Future[object] | None = None
        self._said_at = monotonic()
        if live and sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True)
            self._bar = Live(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            _write(self._bar.start)

    def show(self, fraction: float, headline: str, detail: str = "") -> None:
        if self._drawing is not None and not self._drawing.done():
            return
        if self._bar is not None:
            from rich.console import Group
            from rich.progress_bar import ProgressBar
            from rich.table import Table
            from rich.text import Text

            line = Table.grid(padding=(0, 1))
            line.add_row(ProgressBar(1, fraction, width=28), Text(printable(headline)))
            lines = Group(line, Text(printable(detail), "dim"))
            self._drawing = _write(partial(self._bar.update, lines, refresh=True))
        elif monotonic() - self._said_at > _PLAIN_PROGRESS_EVERY:
            self._said_at = monotonic()
            say(f"{headline}. {detail}".strip())

    def close(self) -> None:
        if self._bar is not None:
            _write(self._bar.stop)
            self._bar = None


@contextlib.contextmanager
def interrupts(on_interrupt: Callable[[], None]) -> Iterator[None]:
    """Losing the terminal counts as two, unless `nohup` has said to ignore it."""

    def twice() -> None:
        on_interrupt()
        on_interrupt()

    loop, numbers = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, twice)
    for number in numbers:
        if sys.platform == "win32":
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(on_interrupt))
        else:
            loop.add_signal_handler(number, on_interrupt)
    try:
        yield
    finally:
        for number in numbers:
            if sys.platform != "win32":
                loop.remove_signal_handler(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)
