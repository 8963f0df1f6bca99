"""Running one process tree to its end, or to a stop. It blocks, and needs no dispatcher.

The calling thread waits on one event, `Stop`, which is set by a stop or by the command's exit.
Three more threads serve it: one waits for the exit, and one drains each pipe, past the cap too, so
that a full pipe never blocks the command. Dask workers run commands through the same function.
"""

import codecs
import contextlib
import errno
import logging
import os
import subprocess
import threading
from collections.abc import Callable
from io import BufferedReader
from queue import SimpleQueue
from typing import NamedTuple

from scheduler.senders.command.process_trees import ProcessTree, new_tree
from scheduler.system.environment import outside_environment

log = logging.getLogger("sluiceway")
GRACE_SECONDS = 3.0
_PIPE_PATIENCE = 1.0


class Launch(NamedTuple):
    """A command to run, and how much of its output to keep."""

    command: list[str]
    cwd: str | None
    env: dict[str, str]  # on top of this process's own
    most_bytes: int
    keeps_terminal: bool = False  # so that it can ask for a password there
    timeout: float | None = None


class Finished(NamedTuple):
    """What came of a command that started."""

    code: int
    stdout: bytes
    stderr: bytes
    pid: int
    timed_out: bool = False


class Stop(threading.Event):
    """Set it, from any thread, to stop a command. It is also set when the command ends."""

    grace = GRACE_SECONDS

    def set_without_grace(self) -> None:
        self.grace = 0.0
        self.set()


class CannotStart(OSError):
    """Nothing of the command has run."""


def out_of_threads() -> CannotStart:
    return CannotStart(errno.EAGAIN, "the system allows no more threads")


def run_process(
    launch: Launch, stop: Stop, show: Callable[[str], None] = lambda _: None
) -> Finished:
    """The tree ends if this process does. Raises CannotStart."""
    tree = new_tree(launch.keeps_terminal)
    stdout, stderr = bytearray(), bytearray()
    has_started: SimpleQueue[bool] = SimpleQueue()
    # The threads come first, so that a command never runs with nobody to see it through.
    try:
        waiter = _start_thread(_await_exit, tree, has_started, stop)
        with contextlib.ExitStack() as our_ends:
            out, out_reader = _read_into(stdout, launch.most_bytes, show, our_ends)
            err, err_reader = _read_into(stderr, launch.most_bytes, show, our_ends)
            env = outside_environment() | launch.env
            tree.start(
                launch.command, launch.cwd, env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
    except BaseException as error:
        has_started.put(False)
        if isinstance(error, OSError):
            raise CannotStart(error.errno, error.strerror or str(error), error.filename) from None
        if isinstance(error, ValueError):  # a NUL, or text that the system cannot encode
            raise CannotStart(errno.EINVAL, str(error)) from None
        raise
    has_started.put(True)
    process, timed_out = tree.process, False
    try:
        timed_out = not stop.wait(launch.timeout)
    finally:
        _finish(tree, waiter, stop.grace)
    for reader in (out_reader, err_reader):
        reader.join(_PIPE_PATIENCE)  # A daemon that it started may keep the pipe open.
    return Finished(process.returncode, bytes(stdout), bytes(stderr), process.pid, timed_out)


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise out_of_threads() from None
    return thread


def _await_exit(tree: ProcessTree, has_started: SimpleQueue[bool], stop: Stop) -> None:
    if has_started.get():
        try:
            tree.process.wait()
        finally:
            stop.set()


def _finish(tree: ProcessTree, waiter: threading.Thread, grace: float) -> None:
    try:
        if tree.process.returncode is None:
            tree.stop(grace)
    finally:
        waiter.join(GRACE_SECONDS)
        if waiter.is_alive():
            log.warning("Process %d cannot be killed, and keeps its slot", tree.process.pid)
            waiter.join()
        tree.release()


def _read_into(
    kept: bytearray, most: int, show: Callable[[str], None], our_ends: contextlib.ExitStack
) -> tuple[int, threading.Thread]:
    """A new pipe's writing end, and the thread that reads until every copy of that is closed."""
    reading, writing = os.pipe()
    our_ends.callback(os.close, writing)
    pipe = open(reading, "rb")  # noqa: SIM115
    try:
        return writing, _start_thread(_drain, pipe, kept, most, show)
    except CannotStart:
        pipe.close()
        raise


def _drain(pipe: BufferedReader, kept: bytearray, most: int, show: Callable[[str], None]) -> None:
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    cut = False
    with pipe:
        while chunk := pipe.read1(65536):
            if len(kept) + len(chunk) <= most and not cut:
                kept += chunk
                show(decode(chunk)[-4096:])
            elif not cut:
                cut = True
                kept += chunk[: most - len(kept)] + f"\n[cut at {most:,} bytes]".encode()
