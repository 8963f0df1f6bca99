"""Load tests whose every sample is stated."""

from math import nan

import numpy as np

from scheduler.analysis.load.tally import Heading, Tally
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Span

_USUAL = {
    "took": 0.1,
    "status": 200,
    "first_token": nan,
    "between_tokens": nan,
    "output_tokens": -1,
}


def samples(count, start=0, seconds=10, **columns):
    """Evenly spaced. A column is one value, or a list that repeats."""
    made = np.zeros(count, SAMPLE)
    made["due"] = start + np.arange(count) * seconds / max(count, 1)
    for name, values in (_USUAL | columns).items():
        made[name] = np.resize(values, count)
    return made


def tally_of(*batches, examples=(), endpoints=("GET /",), strain=None, **fields):
    """Each batch is one stage, which is followed by a drain."""
    profile = profile_from({"duration": 10, **fields})
    tally, start = Tally(profile, list(endpoints), np.arange(len(endpoints))), 0
    for number, (stage, batch) in enumerate(zip(profile.as_stages(), batches, strict=False)):
        end, batch = start + stage.duration, batch.copy()
        batch["due"] += start
        batch["stage"] = number
        tally.offer(
            Span(start, end, number, (stage.load, stage.load), **{"active": 1, **(strain or {})})
        )
        tally.offer(Span(end, end + 20, number, None, 1))
        tally.add(batch, examples)
        start = end + 20
    return tally


def record_of(*batches, heading=None, **fields):
    return tally_of(*batches, **fields).record(Heading(1, title="test", **heading or {}))
