"""Running one process tree to its end, or to a stop. It blocks, and needs no dispatcher."""

import codecs
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from io import BufferedReader
from typing import NamedTuple

import psutil

GRACE_SECONDS = 3.0
MARKER = "SLUICEWAY_CORRELATION_ID"
_PIPE_PATIENCE = 1.0


class Launch(NamedTuple):
    command: list[str]
    cwd: str | None
    env: dict[str, str]  # on top of this process's own
    most_bytes: int


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    pid: int


def outside_environment() -> dict[str, str]:
    """Ours, without what a frozen build added to find its own libraries."""
    env = dict(os.environ)
    if getattr(sys, "frozen", False):
        for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
            env.pop(name, None)
            if original := env.pop(f"{name}_ORIG", None):
                env[name] = original
        bundle = getattr(sys, "_MEIPASS", sys.prefix)
        if "PATH" in env:
            folders = env["PATH"].split(os.pathsep)
            env["PATH"] = os.pathsep.join(f for f in folders if not f.startswith(bundle))
        for name in list(env):
            if name.startswith("_PYI") or (name.startswith(("QT_", "QML")) and bundle in env[name]):
                del env[name]
    return env


def run_process(launch: Launch, wake: threading.Event, show: Callable[[str], None]) -> Finished:
    """Setting `wake` stops the tree. Raises OSError if the program cannot start."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        if launch.command[0].lower().endswith((".bat", ".cmd")):
            raise OSError("a batch file would pass its arguments through a shell")
    process = subprocess.Popen(
        launch.command,
        cwd=launch.cwd,
        env=outside_environment() | launch.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        creationflags=flags,
    )
    stdout, stderr = bytearray(), bytearray()
    readers = [
        threading.Thread(target=_drain, args=(pipe, kept, launch.most_bytes, show), daemon=True)
        for pipe, kept in ((process.stdout, stdout), (process.stderr, stderr))
    ]

    def wait() -> None:
        process.wait()
        wake.set()

    waiter = threading.Thread(target=wait, daemon=True)
    for thread in (*readers, waiter):
        thread.start()
    wake.wait()
    if process.returncode is None:
        _stop_tree(process, launch.env.get(MARKER))
    waiter.join()
    for reader in readers:
        reader.join(_PIPE_PATIENCE)  # A daemon that it started may keep the pipe open.
    return Finished(process.returncode, bytes(stdout), bytes(stderr), process.pid)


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


def _stop_tree(process: subprocess.Popen[bytes], marker: str | None) -> None:
    tree = _tree(process.pid, marker)
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            process.send_signal(signal.CTRL_BREAK_EVENT)
    else:
        for member in tree:
            with contextlib.suppress(psutil.Error):
                member.terminate()
    pause = threading.Event()
    for _ in range(int(GRACE_SECONDS / 0.02)):
        if not any(map(_is_alive, tree)):
            break
        pause.wait(0.02)
    for member in {*tree, *_tree(process.pid, marker)}:
        with contextlib.suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def _is_alive(member: psutil.Process) -> bool:
    try:
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _tree(pid: int, marker: str | None) -> set[psutil.Process]:
    """A descendant that has left its parent is still known by its environment."""
    found: set[psutil.Process] = set()
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        found = {root, *root.children(recursive=True)}
    for other in psutil.process_iter() if marker else ():
        with contextlib.suppress(psutil.Error, OSError):
            if other.environ().get(MARKER) == marker:
                found.add(other)
    return found
