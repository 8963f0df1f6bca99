"""Short-lived tokens in a load test. The dispatcher runs each command, once for all processes."""

import asyncio
import time
from collections.abc import Callable

from scheduler.model.masking import Masker
from scheduler.senders.http.short_tokens import ShortTokens
from scheduler.senders.http.short_tokens import Token as Printed
from scheduler.senders.load.messages import Command, NeedToken, Token


class TokenSource:
    """The dispatcher's side, which has the terminal that a command may need."""

    def __init__(self, masker: Masker) -> None:
        self._tokens = ShortTokens(masker)
        self._latest: dict[Command, tuple[Printed, int]] = {}  # each with its serial

    async def get(self, command: Command, spent: int = 0) -> Token:
        """One that is newer than the serial `spent`. Raises InputError."""
        latest, serial = self._latest.get(command, (None, 0))
        if latest and serial == spent:
            latest.refused = True
        printed = await self._tokens.get(list(command))
        latest, serial = self._latest.get(command, (None, 0))
        self._latest[command] = (printed, serial := serial + (printed is not latest))
        return Token(command, printed.text, printed.renew_at, serial)

    def close(self) -> None:
        self._tokens.close()


class HeldTokens:
    """A process's side: those that it was given."""

    def __init__(self, masker: Masker, ask: Callable[[NeedToken], None]) -> None:
        self._masker, self._ask = masker, ask
        self._tokens: dict[Command, Token] = {}
        self._awaited: dict[Command, asyncio.Event] = {}

    def current(self, command: Command) -> Token | None:
        token = self._tokens[command]
        return token if time.time() < token.renew_at else None

    async def renewed(self, command: Command) -> Token:
        """If the command fails, the dispatcher ends the test, and with it this wait."""
        if token := self.current(command):
            return token
        if command not in self._awaited:
            self._awaited[command] = asyncio.Event()
            self._ask(NeedToken(command, self._tokens[command].serial))
        await self._awaited[command].wait()
        return self._tokens[command]

    def take(self, token: Token) -> None:
        self._masker.learn(token.text)
        self._tokens[token.command] = token
        if awaited := self._awaited.pop(token.command, None):
            awaited.set()

    def note_refusal(self, token: Token) -> None:
        if self._tokens[token.command] is token:
            self._tokens[token.command] = token._replace(renew_at=0.0)
