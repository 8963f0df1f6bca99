"""A script's run file, through which a window or another terminal can steer its dispatcher."""

from collections.abc import Awaitable, Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from scheduler.engine.engine import Engine
from scheduler.session.connections import Connections

if TYPE_CHECKING:
    from scheduler.session.control import LocalControl


class Recording:
    """It begins on entering, if the script asked for a run file, and otherwise with a window.

    Only a run that was asked for is meant to outlive the script, and to be resumed.
    """

    def __init__(self, asked: str | PathLike[str] | bool | None) -> None:
        self.was_asked_for = bool(asked)
        self.control: LocalControl | None = None
        self.close_window: Callable[[], Awaitable[None]] | None = None
        # A script may change its folder later.
        self._named = Path(asked).absolute() if isinstance(asked, str | PathLike) else None

    @property
    def path(self) -> Path | None:
        return self.control.session.file.path if self.control else None

    @property
    def is_failing(self) -> bool:
        return self.control is not None and bool(self.control.session.recorder.writer.problem)

    def begin(self, engine: Engine, connections: Connections) -> "LocalControl":
        # Most scripts never need these, and they are slow to import.
        from scheduler.session.control import LocalControl
        from scheduler.session.session import Session

        self.control = LocalControl(Session.around(engine, connections, self._named))
        return self.control

    def control_for_a_window(self, engine: Engine, connections: Connections) -> "LocalControl":
        engine.never_give_up()
        if self.control is not None:
            return self.control
        control = self.begin(engine, connections)
        control.publisher.open_soon()
        return control

    def id_for(self, given: str | int | None, generated: str) -> str:
        """In a run that was asked for, an id names one job. Raises ValueError if it is in use."""
        if self.control is None or not self.was_asked_for:
            return generated if given is None else str(given)
        str(given).encode()  # The run file takes only valid Unicode.
        return self.control.session.recorder.ids.choose(given, generated)

    def script_finished(self) -> None:
        if self.control is not None:
            self.control.session.script_finished()

    def stop_work(self) -> None:
        """Jobs that an operator added, and those left to be resumed, have no caller to end them."""
        if self.control is not None:
            self.control.session.engine.suspend("the script is ending")
            self.control.session.engine.abort()

    async def close(self) -> None:
        try:
            if self.close_window is not None:
                await self.close_window()
        finally:
            if self.control is not None:
                await self.control.close()
