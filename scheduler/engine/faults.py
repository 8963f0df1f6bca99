"""What the engine does when code that it calls raises: say so, and keep its own books straight."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import Any

from scheduler.model.masking import Masker
from scheduler.senders.exceptions import describe

log = logging.getLogger("sluiceway")


class Faults:
    """Logs an engine's unexpected errors. Where going on would be unsafe, it calls `on_hold`."""

    def __init__(self, masker: Masker, on_hold: Callable[[str], None]) -> None:
        self.unrecorded: str | None = None  # why the run file may lack something
        self._loop = asyncio.get_running_loop()
        self._masker = masker
        self._on_hold = on_hold
        self._logged: set[tuple[str, str]] = set()
        self._exiting = False

    def tell(self, listeners: Iterable[Callable[..., object]], *arguments: Any) -> None:
        """Call every listener, whatever the others raise."""
        for listener in listeners:
            try:
                listener(*arguments)
            except BaseException as error:
                self.report("A listener failed", error)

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
        self.report(what, error)
        reason = f"{what[:1].lower()}{what[1:]} ({describe(error)[:300]})"
        reason = self._masker.everything(reason)
        self._on_hold(reason)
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
            self._loop.call_soon(_raise, error)
        return exits


def _raise(error: BaseException) -> None:
    raise error
