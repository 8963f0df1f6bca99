"""A run's plots in its file: each page of its history is a value of its own in `meta`."""

import contextlib
import zlib
from functools import partial
from itertools import starmap

from scheduler.model.events import Event
from scheduler.model.history import History, PageId
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.writer import Writer

_LANES = meta.Key[list[str]]("plot_lanes", list[str], [])
_STARTS = meta.Key[list[list[float]]]("plot_starts", list[list[float]], [])


def _page_key(page: PageId) -> meta.Key[bytes]:
    return meta.Key(f"plot_page_{page[0]}_{page[1]}", bytes, b"")


def _read_page(file: RunFile, page: PageId) -> bytes:
    return file.meta(_page_key(page))


def new_history(file: RunFile) -> History:
    return History(partial(_read_page, file))


def saved_history(file: RunFile) -> History:
    """It reads its pages as they are needed, so the file must stay open."""
    history = new_history(file)
    try:
        if any(starts := file.meta(_STARTS)):
            history.carry_on(starts, file.meta(_LANES))
        elif data := file.meta(meta.HISTORY):
            return History.from_bytes(data, partial(_read_page, file))
    except (zlib.error, IndexError) as error:
        raise DamagedRunFile(file.path, f"its plots: {error}") from None
    return history


def events_between(file: RunFile, start: float, end: float, step: float) -> list[Event]:
    """Oldest first. Of those alike and close together, only the first. It suits any thread."""
    select = """
        SELECT min(time), kind, text FROM events WHERE time BETWEEN ?1 AND ?2
        GROUP BY CAST(time / ?3 AS INTEGER), kind, substr(text, 1, 24) ORDER BY 1"""
    with contextlib.closing(file.another_reader()) as reader:
        return list(starmap(Event, reader.rows(select, start, end, step)))


class HistorySaver:
    """Writes what is new in a history. The lists of lanes and pages go only when they grow."""

    def __init__(self) -> None:
        self._lanes = self._pages = 0

    def save(self, history: History, writer: Writer) -> None:
        for page, data in history.take_unsaved().items():
            writer.set_meta(_page_key(page), data)
        if (lanes := len(history.lane_names)) != self._lanes:
            writer.set_meta(_LANES, history.lane_names)
        if (pages := sum(map(len, starts := history.starts))) != self._pages:
            writer.set_meta(_STARTS, starts)
        self._lanes, self._pages = lanes, pages
