"""What the engine does when code that it calls raises: say so, and keep its own books straight."""

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from scheduler.senders.exceptions import describe

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

log = logging.getLogger("sluiceway")
LISTENER_FAILED = "A listener failed"


class Faults:
    """Logs an engine's unexpected errors, and holds its run if going on would be unsafe."""

    def __init__(self, engine: "Engine") -> None:
        self.unrecorded: str | None = None  # why the run file may lack something
        self._engine = engine
        self._logged: set[tuple[str, str]] = set()
        self._exiting = False

    def tell(self, listeners: Iterable[Callable[..., object]], *arguments: Any) -> None:
        """Call every listener, whatever the others raise."""
        for listener in listeners:
            try:
                listener(*arguments)
            except BaseException as error:
                self.report(LISTENER_FAILED, error)

    def record(self, write: Callable[..., object], *arguments: Any) -> bool:
        """Make a call to the journal. False if it raised, and then the run is held."""
        try:
            write(*arguments)
        except BaseException as error:
            self.unrecorded = self.hold("Recording the run failed", error)
            return False
        return True

    def report(self, what: str, error: BaseException) -> None:
        """A fault that comes back with every job is logged once."""
        if not self.pass_on_exit(error) and (key := (what, describe(error))) not in self._logged:
            self._logged.add(key)
            log.error("%s", what, exc_info=error)

    def hold(self, what: str, error: BaseException) -> str:
        """Report it, and start nothing more until the operator resumes. Returns the reason."""
        engine = self._engine
        self.report(what, error)
        reason = f"{what[:1].lower()}{what[1:]} ({describe(error)[:300]})"
        reason = engine.secrets.masker.everything(reason)
        if engine.core.limiter.hold is None:
            engine.core.limiter.hold = reason
            engine.note("system", f"Held: {reason}", logging.WARNING)
            engine.pump_soon()
        return reason

    def should_exit(self, error: BaseException) -> bool:
        """True for the first request to exit. A second would cut short the tidying up."""
        if self._exiting or not isinstance(error, KeyboardInterrupt | SystemExit):
            return False
        self._exiting = True
        return True

    def pass_on_exit(self, error: BaseException) -> bool:
        """A request to exit is raised again from the loop, where it leaves nothing half done."""
        if exits := self.should_exit(error):
            self._engine.loop.call_soon(_raise, error)
        return exits


def _raise(error: BaseException) -> None:
    raise error
