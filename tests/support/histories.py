"""A long history of many lanes, made up, in a run file."""

import time

import numpy as np

from scheduler.model.samples import BINDINGS, LANE_COLUMN, SAMPLE_EVERY, Sample
from scheduler.store.plots import HistorySaver, new_history

SLOW_FROM, SLOW_FOR = 1000, 20  # seconds into the history


async def plant_history(session, seconds, ended_ago=0):
    """Each lane does 2 jobs a second, but for one outage. Gives back when it began."""
    history, saver = new_history(session.file), HistorySaver()
    history.lane_names += [lane.name for lane in session.engine.core.lanes]
    began, count = time.time() - ended_ago - seconds, len(history.lane_names)
    lanes, random = np.zeros((count, len(LANE_COLUMN))), np.random.default_rng(1)
    busy, succeeded, waiting = (LANE_COLUMN[name] for name in ("busy", "succeeded", "waiting"))
    lanes[:, waiting] = 2 * seconds
    for step in range(int(seconds / SAMPLE_EVERY)):
        is_down = 0 <= step * SAMPLE_EVERY - SLOW_FROM < SLOW_FOR
        done = random.poisson(0 if is_down else 2 * SAMPLE_EVERY, count)
        lanes = lanes.copy()
        lanes[:, [busy, succeeded, waiting]] += np.outer(done, [1, 1, -1])
        lanes[:, LANE_COLUMN["binding"]] = binding = BINDINGS.index("outage" if is_down else "rate")
        sample = Sample(
            began + step * SAMPLE_EVERY,
            active=done.sum() / SAMPLE_EVERY,
            normal=lanes[:, waiting].sum(),
            succeeded=lanes[:, succeeded].sum(),
            p50=1,
            p95=2,
            binding=binding,
        )
        history.append(sample, lanes)
        if not step % 4000:
            saver.save(history, session.recorder.writer)
            await session.record()
    lanes = lanes.copy()
    lanes[:, waiting] = 0
    history.append(sample._replace(normal=0), lanes)
    saver.save(history, session.recorder.writer)
    await session.record()
    return began
