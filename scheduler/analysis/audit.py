"""Checking each limit against the recorded attempts, without the scheduler's own counters."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.analysis.queueing import most_open
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.limits import Limits, Unit
from scheduler.model.arrays import Floats
from scheduler.store.attempts import LimitUse, SettingsChange

_FIGURES = ("started", "ended", "requests", "input_tokens", "output_tokens")
_COLUMNS = [("lane", "i4"), *((name, "f8") for name in _FIGURES)]
_MOST_LANES = 200


class AuditLine(NamedTuple):
    """One limit of the run or of a lane, and the most that was ever used of it at once."""

    owner: str
    limit: str
    allowed: int
    most: int


def audit(uses: Iterable[LimitUse], changes: Sequence[SettingsChange]) -> list[AuditLine]:
    """Each limit is judged on the attempts that started while it was in force."""
    lanes: dict[str, int] = {}
    figures = attrgetter(*_FIGURES)
    rows = ((lanes.setdefault(use.lane, len(lanes)), *figures(use)) for use in uses)
    table = np.fromiter(rows, _COLUMNS)
    ends = [*(change.time for change in changes[1:]), np.inf]
    fullest: dict[tuple[str, str], AuditLine] = {}  # by owner and limit
    for (since, settings), until in zip(changes, ends, strict=False):
        part = table[(table["started"] >= since) & (table["started"] < until)]
        if not len(part):
            continue
        router = Router(settings, Secrets(), {})
        owners = [("the run", router.settings.limits(), part)]
        for name in list(dict.fromkeys([*router.settings.lanes, *lanes]))[:_MOST_LANES]:
            bound = [n for k, n in lanes.items() if name in (k, *router.config(k).rules.shares)]
            owners.append(
                (name, router.config(name).rules.limits, part[np.isin(part["lane"], bound)])
            )
        for owner, limits, own in owners:
            for line in _measure(owner, limits, own) if len(own) else ():
                earlier = fullest.get((owner, line.limit))
                if earlier is None or line.most > earlier.most:
                    fullest[owner, line.limit] = line
    return list(fullest.values())


def _measure(owner: str, limits: Limits, rows: np.ndarray) -> Iterator[AuditLine]:
    if limits.slots:
        most = most_open(rows["started"], rows["ended"])
        yield AuditLine(owner, f"{limits.slots} slots", limits.slots, most)
    inputs, outputs = rows["input_tokens"], rows["output_tokens"]
    amounts = (rows["requests"], inputs + outputs, inputs, outputs)
    for unit, rates in zip(Unit, limits.windows(), strict=True):
        for rate in rates:
            most = fullest_window(rows["started"], amounts[unit], rate.period)
            yield AuditLine(owner, f"{rate} {unit.label}", rate.amount, most)


def fullest_window(times: Floats, amounts: Floats, period: float) -> int:
    totals = np.concatenate([[0], np.cumsum(amounts)])
    return int((totals[np.searchsorted(times, times + period)] - totals[:-1]).max())
