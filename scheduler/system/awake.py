"""Keeping the machine from sleeping while work runs."""

import logging
import threading

log = logging.getLogger("sluiceway")
# A short run is over before any machine would sleep.
_AFTER_SECONDS = 5.0


class KeepAwake:
    """Asks the system not to sleep while it is set. It does not block, and failure is logged."""

    def __init__(self) -> None:
        self._release: threading.Event | None = None

    def set(self, wanted: bool) -> None:
        if wanted and self._release is None:
            self._release = threading.Event()
            threading.Thread(target=_hold, args=(self._release,), daemon=True).start()
        elif not wanted and self._release is not None:
            self._release.set()
            self._release = None


def _hold(release: threading.Event) -> None:
    if release.wait(_AFTER_SECONDS):
        return
    try:
        from wakepy import keep

        with keep.running(on_fail="pass") as mode:
            if not mode.active:
                log.info("This system offers no way to keep the machine awake")
            release.wait()
    except Exception:  # Each desktop fails in its own way, and none may stop the work.
        log.info("The machine could not be kept awake", exc_info=True)
