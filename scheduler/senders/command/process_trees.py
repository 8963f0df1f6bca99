"""A command with all that it starts: how each system starts it, stops it and ties it to us.

Stopping only the process that we started would leave its children working in a slot that counts as
free. On Windows a Job Object holds the whole tree, and the system ends it when we die. POSIX has
nothing that a child cannot leave, so members are found three ways: by descent, by process group,
and by a variable in the environment that they inherit. There `guardian.py` ends them if we die.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
import uuid
from abc import ABC, abstractmethod
from typing import Any

import psutil

from scheduler.senders.command.batch_files import command_line
from scheduler.senders.command.guardian import TREE_VARIABLE, Guardian
from scheduler.senders.command.job_object import JobObject
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.02
_CREATE_SUSPENDED = 0x4
_CREATE_NEW_PROCESS_GROUP = 0x200
_CREATE_NO_WINDOW = 0x8000000

_guardian = Guardian()
_terminal_guardian = Guardian(spares_daemons=True)


class ProcessTree(ABC):
    """One command and its descendants. Between `start` and `release`, they end when we do."""

    process: subprocess.Popen[bytes]

    def __init__(self, keeps_terminal: bool) -> None:
        self._keeps_terminal = keeps_terminal
        self._name = uuid.uuid4().hex[:16]

    @abstractmethod
    def start(self, command: list[str], cwd: str | None, env: dict[str, str], **pipes: Any) -> None:
        """If it raises, nothing has run, and there is nothing to release."""

    @abstractmethod
    def stop(self, grace: float) -> None:
        """Ask it to end where the system has a way, and kill it after `grace` seconds."""

    @abstractmethod
    def release(self) -> None:
        """The command has ended. A daemon that it left is not ours."""

    def _members(self) -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        for other in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if other.environ().get(TREE_VARIABLE) == self._name:
                    found.add(other)
        if self.process.returncode is None:  # After that, its pid may be another's.
            with contextlib.suppress(psutil.Error, OSError):
                root = psutil.Process(self.process.pid)
                found |= {root, *root.children(recursive=True)}
        return found


class PosixTree(ProcessTree):
    """A tree that a guardian knows of.

    One that keeps the terminal is a login, and does not own what it detaches into another
    session: a key agent or a browser is the user's.
    """

    @property
    def _guardian(self) -> Guardian:
        return _terminal_guardian if self._keeps_terminal else _guardian

    def start(self, command: list[str], cwd: str | None, env: dict[str, str], **pipes: Any) -> None:
        self._guardian.guard(self._name)
        try:
            self.process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env | {TREE_VARIABLE: self._name},
                start_new_session=not self._keeps_terminal,
                **pipes,
            )
        except BaseException:
            self.release()
            raise
        self._guardian.guard(self._name, self.process.pid)

    def stop(self, grace: float) -> None:
        members: set[psutil.Process] = set()
        try:
            members = self._members()
            for member in _parents_first(members) if grace else ():
                with contextlib.suppress(psutil.Error):
                    member.terminate()
            kill_at = monotonic() + grace
            while monotonic() < kill_at and any(map(_is_alive, members)):
                time.sleep(_LOOK_EVERY)
            members |= self._members()
        finally:
            _kill(members)
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                self.process.kill()

    def release(self) -> None:
        self._guardian.release(self._name)

    def _members(self) -> set[psutil.Process]:
        found = super()._members()
        return set(filter(_is_in_our_session, found)) if self._keeps_terminal else found


class WindowsTree(ProcessTree):
    """A tree in a Job Object of its own."""

    _job: JobObject

    def start(self, command: list[str], cwd: str | None, env: dict[str, str], **pipes: Any) -> None:
        line = command_line(command, cwd, env)
        flags = _CREATE_SUSPENDED  # so that it starts no child before it is in the job
        if not self._keeps_terminal or sys.__stderr__ is None:
            flags |= _CREATE_NEW_PROCESS_GROUP | _CREATE_NO_WINDOW
        with contextlib.ExitStack() as undo:
            self._job = JobObject()
            undo.callback(self._job.close)
            self.process = subprocess.Popen(
                line, cwd=cwd, env=env | {TREE_VARIABLE: self._name}, creationflags=flags, **pipes
            )
            undo.callback(self.process.wait)
            undo.callback(self.process.kill)
            self._job.add(self.process.pid)
            try:
                psutil.Process(self.process.pid).resume()
            except psutil.Error as error:
                raise OSError(f"it could not be resumed ({error})") from None
            undo.pop_all()

    def stop(self, grace: float) -> None:
        """Ctrl+Break cannot reach a process on another console, so there is no asking."""
        try:
            self._job.kill()
        except OSError:
            _kill(self._members())

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._job.spare()
        with contextlib.suppress(OSError):
            self._job.close()


def new_tree(keeps_terminal: bool) -> ProcessTree:
    return (WindowsTree if sys.platform == "win32" else PosixTree)(keeps_terminal)


def _parents_first(members: set[psutil.Process]) -> list[psutil.Process]:
    """A shell that sees its child end first goes on to its next line, or exits without its trap."""
    parents: dict[int, int] = {}
    for member in members:
        with contextlib.suppress(psutil.Error):
            parents[member.pid] = member.ppid()

    def depth(member: psutil.Process) -> int:
        pid, line = member.pid, set()
        while pid in parents and pid not in line:
            line.add(pid)
            pid = parents[pid]
        return len(line)

    return sorted(members, key=depth)


def _kill(members: set[psutil.Process]) -> None:
    for member in _parents_first(members):
        with contextlib.suppress(psutil.Error):
            member.kill()


def _is_in_our_session(member: psutil.Process) -> bool:
    try:
        return sys.platform != "win32" and os.getsid(member.pid) == os.getsid(0)
    except OSError:
        return False


def _is_alive(member: psutil.Process) -> bool:
    try:
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
