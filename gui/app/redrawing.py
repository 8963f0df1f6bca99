"""When the window redraws: a part at a time, and seldom while nothing happens."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

from gui.app.strain import Strain
from gui.common.open_run import OpenRun

# The parts redraw in turn, so that no one frame holds up the dispatcher for long.
_TURNS = 4
_TICK_MS = 80
_STRAINED_TICK_MS = 200  # Drawing shares its thread with the dispatcher, which comes first.
_IDLE_TICK_MS = 500


class Redrawing(QObject):
    """At each tick it calls `draw` with the turn, or `pass_time` if that has nothing new."""

    def __init__(
        self,
        parent: QObject,
        run: Callable[[], OpenRun | None],
        draw: Callable[[int], None],
        pass_time: Callable[[int], None],
    ) -> None:
        super().__init__(parent)
        self._run, self._draw, self._pass_time = run, draw, pass_time
        self._turn = 0
        self._drawn: list[object] = [None] * _TURNS
        self._timer, self._strain = QTimer(self), Strain()
        self._timer.timeout.connect(self._tick)

    def restart(self) -> None:
        """Every part is drawn anew."""
        self._drawn = [None] * _TURNS
        self._timer.start(_TICK_MS)

    def wake(self) -> None:
        is_idle = self._timer.isActive() and self._timer.interval() == _IDLE_TICK_MS
        if is_idle and self._state() != self._drawn[0]:
            self._timer.start(_TICK_MS)

    def stop(self) -> None:
        self._timer.stop()

    def _state(self) -> object:
        """It changes when there is something new to draw."""
        if (run := self._run()) is None:
            return None
        now = run.snapshot
        versions = now.jobs_version, now.series_version, run.event_count
        return versions, now.status, now.next_undo, run.is_gone, run.is_silent

    def _tick(self) -> None:
        run, state = self._run(), self._state()
        now = run.snapshot if run and not run.is_gone else None
        busy = bool(now and (now.load_test or (now.counts.unfinished and not now.is_paused)))
        self._turn = turn = (self._turn + 1) % _TURNS
        if busy or state != self._drawn[turn]:
            self._drawn[turn] = state
            self._draw(turn)
        else:
            self._pass_time(turn)
        settled = not busy and self._drawn.count(state) == _TURNS
        interval = _STRAINED_TICK_MS if self._strain.is_high() else _TICK_MS
        if self._timer.interval() != (interval := _IDLE_TICK_MS if settled else interval):
            self._timer.start(interval)
