"""The table's selection as jobs and columns, so that it can follow its rows when they move.

It goes by Qt's ranges: asking for the indexes would make one for every cell.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QItemSelection

from gui.console.job_model import JobModel
from scheduler.api.selections import Jobs

_MOST_RANGES = 500
Span = tuple[int, int]  # with both its ends


class Block(NamedTuple):
    """Jobs whose cells are selected in the same columns."""

    jobs: Jobs
    columns: list[Span]


def jobs_in(selection: QItemSelection, jobs: Jobs) -> Jobs:
    ranges = map(selection.at, range(selection.count()))
    return _jobs_at(_merged((each.top(), each.bottom()) for each in ranges), jobs)


def blocks_of(selection: QItemSelection, jobs: Jobs) -> list[Block]:
    rows_of: dict[Span, list[Span]] = {}
    for each in map(selection.at, range(selection.count())):
        rows_of.setdefault((each.left(), each.right()), []).append((each.top(), each.bottom()))
    columns_of: dict[tuple[Span, ...], list[Span]] = {}
    for columns, rows in rows_of.items():
        columns_of.setdefault(_merged(rows), []).append(columns)
    return [Block(_jobs_at(rows, jobs), [*_merged(spans)]) for rows, spans in columns_of.items()]


def selection_of(blocks: list[Block], model: JobModel) -> QItemSelection:
    """Empty if it has become too scattered to show, since a part of it would mislead."""
    selection, jobs = QItemSelection(), model.jobs
    for block in blocks:
        is_chosen = np.zeros(max(block.jobs.max(initial=0), jobs.max(initial=0)) + 1, np.int8)
        is_chosen[block.jobs] = 1
        edges = np.flatnonzero(np.diff(is_chosen[jobs], prepend=np.int8(0), append=np.int8(0)))
        if selection.count() + len(edges) // 2 * len(block.columns) > _MOST_RANGES:
            return QItemSelection()
        for top, end in edges.reshape(-1, 2).tolist():
            for left, right in block.columns:
                selection.select(model.index(top, left), model.index(end - 1, right))
    return selection


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return tuple(merged)


def _jobs_at(rows: Iterable[Span], jobs: Jobs) -> Jobs:
    return np.concatenate([jobs[:0], *(jobs[top : bottom + 1] for top, bottom in rows)])
