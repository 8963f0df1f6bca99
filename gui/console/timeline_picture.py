"""Attempts as pixels. Painting a bar at a time would be far too slow for 100,000."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.model.arrays import BAD, GOOD, OTHER, THROTTLED, Attempts, Floats
from scheduler.model.samples import BINDINGS
from scheduler.model.work import Phase

KINDS = {
    "queued": "line",
    "rate-limited": "purple",
    "backoff": "amber_tint",
    "working": "blue",
    "waiting for first byte": "sky",
    "receiving": "blue",
    "stopped": "grey",
    "throttled": "amber",
    "failed": "red",
}
_PHASE_COLOURS = ("green", "purple", "teal", "amber", "grey", "sky")
_LIMITED = [BINDINGS.index(name) for name in ("rate", "tokens", "throttled")]
_MOST_WITH_PHASES = 3000
_MOST_ROWS = 300


class Picture(NamedTuple):
    """What `draw` made, and which attempts are in it."""

    cells: NDArray[np.uint8]  # rows by pixels: 0, or 1 + an index into `legend`
    legend: list[tuple[str, str]]
    attempts: Attempts
    rows: NDArray[np.int64]  # of each attempt
    row_count: int


def draw(
    attempts: Attempts,
    phases: Mapping[int, Sequence[Phase]],
    window: tuple[float, float],
    width: int,
    history: Mapping[str, Floats] | None,
) -> Picture:
    """With `history`, there is a row for each job, and its waits are drawn too."""
    left, right = window
    every_row = int(attempts["slot"].max(initial=0)) + 1
    starts = attempts["started"]
    seen = attempts[(starts <= right) & (starts + attempts["took"] >= left)]
    starts, result = seen["started"], seen["result"]
    ends, rows = starts + seen["took"], seen["slot"].astype(np.int64)
    if history is not None:
        jobs, rows = np.unique(seen["job"], return_inverse=True)
        every_row = max(len(jobs), 1)
    height = min(every_row, _MOST_ROWS)
    lines = rows * height // every_row
    cells = np.zeros((height, width), np.uint8)
    legend: list[tuple[str, str]] = []

    def paint(name: str, colour: str, where: NDArray[np.int64], a: Floats, b: Floats) -> None:
        if not len(where):
            return
        scale = width / (right - left)
        first = np.clip((a - left) * scale, 0, width).astype(np.int64)
        last = np.clip((b - left) * scale, 0, width).astype(np.int64)
        last = np.where(b < left, first, np.minimum(np.maximum(last, first + 1), width))
        size, base = height * (width + 1), where * (width + 1)
        depth = np.bincount(base + first, minlength=size) - np.bincount(base + last, minlength=size)
        legend.append((name, colour))
        cells[depth.cumsum().reshape(height, -1)[:, :width] > 0] = len(legend)

    def paint_kind(name: str, chosen: NDArray[np.bool_], a: Floats, b: Floats) -> None:
        paint(name, KINDS[name], lines[chosen], a[chosen], b[chosen])

    if history is not None:
        paint_kind("queued", seen["waited"] > 0, starts - seen["waited"], starts)
        if len(times := history["time"]) and legend:
            sample = np.searchsorted(times, np.linspace(left, right, width))
            binding = history["binding"][np.minimum(sample, len(times) - 1)]
            legend.append(("rate-limited", KINDS["rate-limited"]))
            cells[(cells == 1) & np.isin(binding, _LIMITED)] = len(legend)
        paint_kind("backoff", seen["backoff"] > 0, ends, ends + seen["backoff"])
    # A gap of one pixel tells one bar from the next.
    pixel = (right - left) / width
    ends = ends - pixel * (seen["took"] > 4 * pixel)
    answered, first_byte = seen["first_byte"] >= 0, np.minimum(starts + seen["first_byte"], ends)
    paint_kind("working", (result == GOOD) & ~answered, starts, ends)
    paint_kind("waiting for first byte", (result == GOOD) & answered, starts, first_byte)
    paint_kind(
        "receiving", (result == GOOD) & answered & (ends - first_byte > pixel / 2), first_byte, ends
    )
    for name, kind in (("stopped", OTHER), ("throttled", THROTTLED), ("failed", BAD)):
        paint_kind(name, result == kind, starts, ends)
    if phases and len(seen) <= _MOST_WITH_PHASES:
        spans: dict[str, list[tuple[float, float, float]]] = {}
        for serial, start, at in zip(seen["serial"].tolist(), starts, lines, strict=True):
            for phase in phases.get(serial, ()):
                spans.setdefault(phase.name, []).append(
                    (at, start + phase.start, start + phase.end)
                )
        for name, colour in zip(sorted(spans), _PHASE_COLOURS, strict=False):
            where, a, b = np.array(spans[name]).T
            paint(name, colour, where.astype(np.int64), a, b)
    return Picture(cells, legend, seen, rows, every_row)
