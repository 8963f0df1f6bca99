"""Checking each limit against the recorded attempts, without the scheduler's own counters."""

import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.analysis.staircase import most_open
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.limits import Limits, Unit
from scheduler.model.arrays import Floats
from scheduler.model.settings import settings_from

_COLUMNS = [("lane", "i4"), *((name, "f8") for name in ("started", "ended", "n", "given", "taken"))]
_MOST_LANES = 200


class AuditLine(NamedTuple):
    owner: str
    limit: str
    allowed: int
    most: int


def audit(db: sqlite3.Connection) -> list[AuditLine]:
    """Each limit is judged on the attempts that started while it was in force."""
    lanes: dict[str, int] = {}
    rows = db.execute(
        "SELECT lane, started, coalesce(ended, started), requests, charged_input, charged_output"
        " FROM attempts WHERE verdict != 'WITHDRAWN' ORDER BY started"
    )
    table = np.fromiter(((lanes.setdefault(r[0], len(lanes)), *r[1:]) for r in rows), _COLUMNS)
    changes = db.execute("SELECT time, settings FROM limits ORDER BY time").fetchall()
    fullest: dict[tuple[str, str, int], int] = {}
    for (since, text), until in zip(changes, [t for t, _ in changes[1:]] + [np.inf], strict=False):
        part = table[(table["started"] >= since) & (table["started"] < until)]
        if not len(part):
            continue
        router = Router(settings_from(json.loads(text)), Secrets(), {})
        owners = [("the run", router.settings.limits(), part)]
        for name in list(dict.fromkeys([*router.settings.lanes, *lanes]))[:_MOST_LANES]:
            bound = [n for k, n in lanes.items() if name in (k, *router.config(k).rules.shares)]
            owners.append(
                (name, router.config(name).rules.limits, part[np.isin(part["lane"], bound)])
            )
        for owner, limits, own in owners:
            for limit, allowed, most in _measure(limits, own) if len(own) else ():
                fullest[owner, limit, allowed] = max(most, fullest.get((owner, limit, allowed), 0))
    return [AuditLine(*key, most) for key, most in fullest.items()]


def _measure(limits: Limits, rows: np.ndarray) -> Iterator[tuple[str, int, int]]:
    if limits.slots:
        yield f"{limits.slots} slots", limits.slots, most_open(rows["started"], rows["ended"])
    amounts = (rows["n"], rows["given"] + rows["taken"], rows["given"], rows["taken"])
    for unit, rates in zip(Unit, limits.windows(), strict=True):
        for rate in rates:
            most = fullest_window(rows["started"], amounts[unit], rate.period)
            yield f"{rate} {unit.label}", rate.amount, most


def fullest_window(times: Floats, amounts: Floats, period: float) -> int:
    totals = np.concatenate([[0], np.cumsum(amounts)])
    return int((totals[np.searchsorted(times, times + period)] - totals[:-1]).max())
