"""Short-lived tokens, printed by a command that a lane names."""

import asyncio
import base64
import contextlib
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from math import inf

import httpx

from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.masking import Masker
from scheduler.senders.command.processes import (
    CannotStart,
    Launch,
    Stop,
    out_of_threads,
    run_process,
)

_COMMAND_TIMEOUT = 60
_MOST_BYTES = 2**20
_RENEW_AT = 0.9  # of its life


@dataclass(eq=False)
class Token(httpx.Auth):
    """What a token command printed. As auth, it signs a request and notes how the server took it.

    It never sends a request again by itself, as that one would go uncounted by the limits.
    """

    text: str = field(repr=False)
    renew_at: float  # on the wall clock, which runs on while the machine sleeps
    worked: bool = False
    replaces_refused: bool = False  # the one before it never worked
    refused: bool = False

    @property
    def is_worth_replacing(self) -> bool:
        """After a 401. Two new tokens refused in a row show that the command gives bad ones."""
        return self.worked or not self.replaces_refused

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["authorization"] = f"Bearer {self.text}"
        response = yield request
        if response.status_code == 401:
            self.refused = True
        else:
            self.worked = True


class _Fetch:
    """One run of a token command. It outlasts the jobs that wait for it, which may time out."""

    result: Token | str  # or why there is none

    def __init__(self, command: list[str]) -> None:
        self.stop, self.done = Stop(), asyncio.Event()
        self._loop = asyncio.get_running_loop()
        try:
            threading.Thread(target=self._run, args=(command,), daemon=True).start()
        except RuntimeError:
            raise _cannot_start(out_of_threads()) from None

    def _run(self, command: list[str]) -> None:
        try:
            self.result = _fetch(command, self.stop)
        except InputError as error:
            self.result = str(error)
        except Exception as error:
            self.result = f"the token command failed ({type(error).__name__}: {error})"
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self.done.set)


class ShortTokens:
    """The current token of each command. Jobs that need a new one share one run of it."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._tokens: dict[tuple[str, ...], Token] = {}
        self._fetches: dict[tuple[str, ...], _Fetch] = {}  # until a job has seen the result

    async def get(self, command: list[str]) -> Token:
        """Raises InputError if the command gives none."""
        key = tuple(command)
        old = self._tokens.get(key)
        if old and not old.refused and time.time() < old.renew_at:
            return old
        earlier = self._fetches.get(key)
        if earlier is None or (earlier.done.is_set() and _is_stale(earlier.result)):
            self._fetches[key] = _Fetch(command)
        fetch = self._fetches[key]
        await fetch.done.wait()
        is_first = self._fetches.get(key) is fetch
        if is_first:
            del self._fetches[key]
        token = fetch.result
        if isinstance(token, str):
            raise InputError(token)
        self._masker.learn(token.text)
        if is_first:
            token.replaces_refused = bool(old and old.refused and not old.worked)
            self._tokens[key] = token
        return token

    def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.stop.set_without_grace()


def _is_stale(result: Token | str) -> bool:
    return isinstance(result, Token) and time.time() >= result.renew_at


def _cannot_start(error: CannotStart) -> InputError:
    return InputError(f"the token command cannot start: {describe_os_error(error)}")


def _fetch(command: list[str], stop: Stop) -> Token:
    launch = Launch(command, None, {}, _MOST_BYTES, keeps_terminal=True, timeout=_COMMAND_TIMEOUT)
    try:
        done = run_process(launch, stop)
    except CannotStart as error:
        raise _cannot_start(error) from None
    if done.timed_out:
        raise InputError(f"the token command took more than {_COMMAND_TIMEOUT} s")
    document = json_or_none(done.stdout)
    named = (pick(document, key) for key in ("access_token", "accessToken", "token"))
    text = str(next(filter(None, named), done.stdout.decode(errors="replace"))).strip()
    if done.code or not text or not text.isprintable():
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise InputError(f"the token command gave no token (exit code {done.code}) {said}".strip())
    life = pick(document, "expires_in")
    if not isinstance(life, int | float):
        life = _expiry_of_jwt(text) - time.time()
    return Token(text, time.time() + max(life * _RENEW_AT, 0.1))


def _expiry_of_jwt(text: str) -> float:
    try:
        expiry = pick(json_or_none(base64.urlsafe_b64decode(text.split(".")[1] + "==")), "exp")
    except (IndexError, ValueError):
        return inf
    return expiry if isinstance(expiry, int | float) else inf
