"""Short-lived tokens, printed by a command that a lane names."""

import asyncio
import base64
import subprocess
import time
from dataclasses import dataclass
from math import inf

from scheduler.errors import InputError, describe_os_error
from scheduler.masking import Masker
from scheduler.providers.fields import json_or_none, pick
from scheduler.runners.processes import outside_environment

_COMMAND_TIMEOUT = 60
_RENEW_AT = 0.9  # of its life


@dataclass(slots=True)
class Token:
    text: str
    renew_at: float
    worked: bool = False
    replaces_refused: bool = False
    refused: bool = False


class ShortTokens:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._tokens: dict[tuple[str, ...], Token] = {}
        self._lock = asyncio.Lock()

    async def get(self, command: list[str]) -> Token:
        async with self._lock:
            old = self._tokens.get(tuple(command))
            if old and not old.refused and time.time() < old.renew_at:
                return old
            token = self._tokens[tuple(command)] = await asyncio.to_thread(_fetch, command)
            token.replaces_refused = bool(old and old.refused and not old.worked)
            self._masker.learn(token.text)
            return token


def _fetch(command: list[str]) -> Token:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT,
            env=outside_environment(),
            check=False,
        )
    except OSError as error:
        raise InputError(f"the token command cannot start: {describe_os_error(error)}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"the token command took more than {_COMMAND_TIMEOUT} s") from None
    document = json_or_none(done.stdout)
    named = (pick(document, key) for key in ("access_token", "accessToken", "token"))
    text = str(next(filter(None, named), done.stdout.decode(errors="replace"))).strip()
    if done.returncode or not text or not text.isprintable():
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise InputError(f"the token command gave no token (exit code {done.returncode}) {said}")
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
