"""The window's own copy of a run's latest attempts, so that the timeline paints without asking."""

import numpy as np

from gui.common.open_run import OpenRun
from scheduler.api.queries import Plotted, Timeline
from scheduler.model.arrays import ATTEMPT, Attempts, Floats
from scheduler.model.work import Phase

_EVERY_SAMPLE = 10_000


class TimelineAttempts:
    """`rows` holds those that have ended, and then those in flight."""

    def __init__(self, run: OpenRun) -> None:
        self.rows: Attempts = np.empty(0, ATTEMPT)
        self.phases: dict[int, list[Phase]] = {}
        self.curves: dict[str, Floats] = {"time": np.empty(0)}  # they say why jobs waited
        self._run = run
        self._seen = self._ended = 0

    async def catch_up(self, *, with_waits: bool) -> None:
        new = await self._run.query(Timeline(self._seen))
        dropped = min(max(self._ended + len(new.ended) - new.kept, 0), self._ended)
        for serial in self.rows["serial"][:dropped].tolist() if self.phases else ():
            self.phases.pop(serial, None)
        self.phases |= new.phases
        self.rows = np.concatenate([self.rows[dropped : self._ended], new.ended, new.running])
        self._seen, self._ended = new.seen, len(self.rows) - len(new.running)
        if with_waits:
            self.curves = (await self._run.query(Plotted(points=_EVERY_SAMPLE))).curves
