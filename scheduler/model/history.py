"""Every sample of a run, at any zoom, in bounded memory.

Samples are kept at eight *levels*. The first has them all, and each of the others merges four of
the level before into one. A plot reads the level that suits its span, so it needs a few hundred
samples whether it shows a minute or a month. Merging loses no work, because counts are running
totals.

Each level is a series of *pages*. Only the pages being filled and those lately read are in memory,
and the rest are in the run file. A page lists a lane only when its figures change, after listing
every lane once, so that thousands of idle lanes cost almost nothing.
"""

import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from math import inf, isnan, nan
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from scheduler.model.arrays import Floats
from scheduler.model.samples import COLUMN, LANE_COLUMN, MEDIANS, SAMPLE_EVERY, TAILS, Sample

_STEPS = tuple(SAMPLE_EVERY * 4**level for level in range(8))
_PAGE_SAMPLES = 64
_PAGE_CHANGES = 8192
_CACHED_BYTES = 16 * 2**20
_MOST_IN_ONE_PIECE = 4800
NO_LANES: Floats = np.empty((0, len(LANE_COLUMN)))

PageId = tuple[int, int]  # a level, and a number in it
PageReader = Callable[[PageId], bytes]


def _no_page(_: PageId) -> bytes:
    return b""


class Page(NamedTuple):
    """Consecutive samples, and the changes of lanes at their times."""

    samples: Floats  # a `Sample` to a row
    changes: Floats  # a row is a time, a lane's number and then its `LaneSample`

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        values = np.frombuffer(zlib.decompress(data), "<f8")
        count, width, lane_width = map(int, values[:3])
        samples, changes = np.split(values[3:], [count * width])
        return cls(_widened(samples.reshape(width, -1).T), changes.reshape(lane_width, -1).T)

    def to_bytes(self) -> bytes:
        """Column by column, which compresses far better."""
        head = [*self.samples.shape, self.changes.shape[1]]
        values = np.concatenate([head, self.samples.T.ravel(), self.changes.T.ravel()])
        return zlib.compress(values.astype("<f8").tobytes(), 1)

    def last_lanes(self, count: int) -> Floats:
        """Of at least `count` lanes, since one whose figures are all zero is not listed."""
        numbers = self.changes[::-1, 1].astype(int)
        lanes = np.zeros((max(numbers.max(initial=-1) + 1, count), len(LANE_COLUMN)))
        listed, latest = np.unique(numbers, return_index=True)
        lanes[listed] = self.changes[::-1, 2:][latest]
        return lanes


_NO_CHANGES: Floats = np.empty((0, 2 + len(LANE_COLUMN)))
EMPTY_PAGE = Page(np.empty((0, len(COLUMN))), _NO_CHANGES)


class _Level:
    """One level: when each of its pages starts, the page being filled, and what awaits merging."""

    def __init__(self, starts: list[float]) -> None:
        self.starts = starts
        self.last_time = -inf
        self.samples: list[Sample] = []
        self.changes: list[Floats] = []
        self.lanes = NO_LANES  # as the open page last listed them
        self.is_saved = True
        self.unmerged: list[Sample] = []
        self.unmerged_lanes = NO_LANES

    @property
    def is_full(self) -> bool:
        changes = sum(map(len, self.changes[1:]))
        return len(self.samples) >= _PAGE_SAMPLES or changes >= _PAGE_CHANGES

    def add(self, sample: Sample, lanes: Floats) -> None:
        if not self.samples:
            self.starts.append(sample.time)
        if len(lanes):
            before = np.zeros_like(lanes)
            before[: len(self.lanes)] = self.lanes
            changed = np.flatnonzero((lanes != before).any(axis=1))
            times = np.full(len(changed), sample.time)
            self.changes.append(np.column_stack([times, changed, lanes[changed]]))
        self.samples.append(sample)
        self.lanes, self.last_time, self.is_saved = lanes, sample.time, False

    def open_page(self) -> Page:
        return Page(np.array(self.samples, float), np.concatenate([_NO_CHANGES, *self.changes]))


class History:
    """The samples of a run. `version` rises with each, so that a plot can tell when to redraw.

    `read_page` gives back what `take_unsaved` has handed out. If that is never called, as for a
    load test, the pages stay here, compressed.
    """

    def __init__(self, read_page: PageReader = _no_page) -> None:
        self.version = 0
        self.lane_names: list[str] = []  # a lane's number is its place here
        self.last: Sample | None = None
        self.last_lanes = NO_LANES
        self._read_page = read_page
        self._levels = [_Level([]) for _ in _STEPS]
        self._unsaved: dict[PageId, bytes] = {}
        self._cache: dict[PageId, Page] = {}  # the longest unused first

    @classmethod
    def from_bytes(cls, data: bytes, read_page: PageReader = _no_page) -> Self:
        """The form in one piece, in which load tests and older run files keep their plots."""
        history = cls(read_page)
        values = np.frombuffer(zlib.decompress(data), "<f8")
        for row in _widened(values[2:].reshape(-1, int(values[1]))).tolist():
            history.append(Sample(*row))
        return history

    def to_bytes(self) -> bytes:
        rows = self.read(-inf, inf, self.length / _MOST_IN_ONE_PIECE * 2).samples
        values = np.concatenate([[2, len(COLUMN)], rows.ravel()])
        return zlib.compress(values.astype("<f8").tobytes(), 1)

    @property
    def starts(self) -> list[list[float]]:
        """When each page of each level begins. It is saved with the pages, for `carry_on`."""
        return [list(level.starts) for level in self._levels]

    @property
    def first_time(self) -> float | None:
        return next(iter(self._levels[0].starts), None)

    @property
    def length(self) -> float:
        return self.last.time - self._levels[0].starts[0] if self.last else 0.0

    def carry_on(self, starts: list[list[float]], lane_names: list[str]) -> None:
        """From the pages that were saved. New samples begin new pages."""
        self.lane_names, self.version = lane_names, self.version + 1
        self._levels = [_Level(times) for times in starts]
        finer: Page | None = None
        for number, level in enumerate(self._levels):
            page = self._page(number, len(level.starts) - 1)
            level.last_time = float(page.samples[-1, 0])
            if finer is None:
                self.last = Sample(*page.samples[-1].tolist())
                self.last_lanes = page.last_lanes(len(lane_names))
            else:
                rows = finer.samples[finer.samples[:, 0] > level.last_time]
                level.unmerged = [Sample(*row) for row in rows.tolist()]
                level.unmerged_lanes = finer.last_lanes(len(lane_names))
            finer = page

    def take_unsaved(self) -> dict[PageId, bytes]:
        pages, self._unsaved = self._unsaved, {}
        for number, level in enumerate(self._levels):
            if not level.is_saved:
                pages[number, len(level.starts) - 1] = level.open_page().to_bytes()
                level.is_saved = True
        return pages

    def append(self, sample: Sample, lanes: Floats = NO_LANES) -> None:
        """`lanes` has a `LaneSample` for each of `lane_names`, and must not change afterwards."""
        if self.last is not None:  # The wall clock can be set back.
            sample = sample._replace(time=max(sample.time, self.last.time + 1e-3))
        self.last, self.last_lanes = sample, lanes
        self.version += 1
        self._add(0, sample, lanes)

    def pages(self, start: float, end: float, step: float) -> Iterator[Page]:
        """In order, with a sample about every `step` and one beyond each end, where there is one.

        Samples may be appended between one page and the next.
        """
        reached = -inf
        for number in range(max(bisect_right(_STEPS, 2 * step) - 1, 0), -1, -1):
            level = self._levels[number]
            first = max(bisect_right(level.starts, max(start, reached)) - 1, 0)
            for index in range(first, len(level.starts)):
                samples, changes = self._page(number, index)
                if len(samples) and samples[-1, 0] > reached:
                    if samples[0, 0] <= reached:
                        samples = samples[samples[:, 0] > reached]
                        changes = changes[changes[:, 0] > reached]
                    reached = float(samples[-1, 0])
                    yield Page(samples, changes)
                if reached >= end:
                    return

    def read(self, start: float, end: float, step: float) -> Page:
        return joined(list(self.pages(start, end, step)))

    def _add(self, number: int, sample: Sample, lanes: Floats) -> None:
        level = self._levels[number]
        level.add(sample, lanes)
        if level.is_full:
            page_id, page = (number, len(level.starts) - 1), level.open_page()
            self._unsaved[page_id] = page.to_bytes()
            self._keep(page_id, page)
            level.samples, level.changes, level.lanes, level.is_saved = [], [], NO_LANES, True
        if number + 1 < len(_STEPS):
            self._offer(number + 1, sample, lanes)

    def _offer(self, number: int, sample: Sample, lanes: Floats) -> None:
        level, step = self._levels[number], _STEPS[number]
        if not level.starts:  # So that every level begins with the run.
            self._add(number, sample, lanes)
            return
        if level.unmerged and level.unmerged[-1].time // step != sample.time // step:
            self._add(number, _merged(level.unmerged, level.last_time), level.unmerged_lanes)
            level.unmerged = []
        level.unmerged.append(sample)
        level.unmerged_lanes = lanes

    def _page(self, number: int, index: int) -> Page:
        level, page_id = self._levels[number], (number, index)
        if level.samples and index == len(level.starts) - 1:
            return level.open_page()
        if (page := self._cache.pop(page_id, None)) is None:
            if not (data := self._unsaved.get(page_id) or self._read_page(page_id)):
                return EMPTY_PAGE  # It is still on its way to a disk that is full.
            page = Page.from_bytes(data)
        self._keep(page_id, page)
        return page

    def _keep(self, page_id: PageId, page: Page) -> None:
        cache = self._cache
        cache[page_id] = page
        size = sum(each.samples.nbytes + each.changes.nbytes for each in cache.values())
        while size > _CACHED_BYTES and len(cache) > 1:
            oldest = cache.pop(next(iter(cache)))
            size -= oldest.samples.nbytes + oldest.changes.nbytes


def joined(pages: list[Page]) -> Page:
    return Page(*map(np.concatenate, zip(EMPTY_PAGE, *pages, strict=True)))


def _widened(rows: Floats) -> Floats:
    """Samples from before a field was added get its default."""
    missing = Sample(0)[rows.shape[1] :]
    return np.column_stack([rows[:, : len(COLUMN)], np.tile(missing, (len(rows), 1))])


def _merged(samples: list[Sample], since: float) -> Sample:
    """The last, with means of slots and medians, the worst of each p95, and the longest binding."""
    busy, bindings, before = 0.0, Counter[tuple[float, float]](), since
    for sample in samples:
        busy += sample.active * (sample.time - before)
        bindings[sample.binding, sample.culprit] += round((sample.time - before) * 1000)
        before = sample.time
    [((binding, culprit), _)] = bindings.most_common(1)

    def known(field: str) -> list[float]:
        return [value for sample in samples if not isnan(value := getattr(sample, field))]

    return samples[-1]._replace(
        active=busy / (before - since),
        binding=binding,
        culprit=culprit,
        **{field: fmean(known(field) or [nan]) for field in MEDIANS},
        **{field: max(known(field), default=nan) for field in TAILS},
    )
