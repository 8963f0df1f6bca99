"""Reading a file as its batch was first read, whatever an export or a spreadsheet did to it."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from scheduler.formats.escapes import as_text
from scheduler.formats.reading import open_source
from scheduler.formats.source import Source
from scheduler.formats.template import column_key
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.masking import MASK
from scheduler.store.batches import StoredBatch

MARKS_OF_AN_EXPORT = re.compile(rb"\"'|" + re.escape(MASK).encode())
_TIME = re.compile(r"([0-9]{1,6}):([0-5][0-9])(?::00)?")
_NUMBER = re.compile(r"(-?)[$€£]? ?0*([0-9]*)(?:[.,]([0-9]*?)0*)? ?[$€£]?")
_THOUSANDS = re.compile(r"-?[$€£]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}([ T][0-9:]{3,8})?")
_LONGEST_NUMBER = 40


class Spelling:
    """A file's columns as the batch has them: under its names, and in its order."""

    def __init__(self, known: Sequence[str], found: Sequence[str]) -> None:
        unmatched = {column_key(name): name for name in known if name not in found}
        own = {n: n if n in known else unmatched.pop(column_key(n), n) for n in found}
        place = {name: number for number, name in enumerate(known)}
        self._names = dict(sorted(own.items(), key=lambda pair: place.get(pair[1], len(known))))
        self.columns = list(self._names.values())
        self.differs = self.columns != list(found)

    def applied_to(self, cells: dict[str, object]) -> dict[str, object]:
        if not self.differs:
            return cells
        named = {new: cells[old] for old, new in self._names.items() if old in cells}
        return named | {name: cell for name, cell in cells.items() if name not in self._names}


def plain_number(text: str) -> str:
    """The same for `0012`, `12.0` and `$12,00`. Other text stays as it is."""
    if len(text) > _LONGEST_NUMBER:
        return text
    found = _NUMBER.fullmatch(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    if found is None or not any(map(str.isdigit, text)):
        return text
    return f"{found[1]}{found[2] or 0}.{found[3] or ''}".removesuffix(".")


def looks_alike(one: str, other: str) -> bool:
    """Whether they could be one value, as two spreadsheets show it."""
    return one == other or _as_any_shows(one.strip()) == _as_any_shows(other.strip())


def _as_any_shows(text: str) -> object:
    if _DATE.fullmatch(text):
        return sorted(filter(None, (int(part) % 100 for part in re.findall("[0-9]+", text))))
    return plain_number(text).casefold()


def id_before_export(text: str, batch: int) -> str:
    """A spreadsheet takes a generated id such as 1:75 for a time, and saves it as 02:15:00."""
    if time := _TIME.fullmatch(text):
        return f"{batch}:{60 * (int(time[1]) - batch) + int(time[2])}"
    return text


def as_before_export(cells: dict[str, object], before: dict[str, object]) -> dict[str, object]:
    """An export has masks for credentials, and a quote before what looks like a formula."""

    def restored(name: str, cell: object) -> object:
        if not isinstance(cell, str) or name not in before:
            return cell
        text = as_text(before[name])
        if cell != before[name] and cell in (text, f"'{text}"):
            return before[name]
        start, masked, end = cell.partition(MASK)
        is_masked = masked and text.startswith(start) and text.endswith(end.rpartition(MASK)[2])
        return before[name] if is_masked else cell

    return {name: restored(name, cell) for name, cell in cells.items()}


def options_for(batch: StoredBatch, options: ReadOptions) -> ReadOptions:
    """With what the batch's jobs were given if they needed no template, such as their lane."""
    own = batch.current.details.defaults
    is_bare = options.recipe == Recipe() and not batch.is_trial
    return replace(options, recipe=own) if own and is_bare else options


def open_like(batch: StoredBatch | None, origin: Input, options: ReadOptions) -> Source:
    """With the sheet and the encoding that were chosen for the batch, if they apply. May block."""
    if batch is None:
        return open_source(origin, options)
    if options.sheet is None and batch.current.sheet:
        with contextlib.suppress(InputError):
            return open_source(origin, replace(options, sheet=batch.current.sheet))
    source = open_source(origin, options)
    stated = next(filter(None, (each.details.encoding for each in batch.sources[::-1])), None)
    if options.encoding or not stated or (source.encoding or "utf").startswith("utf"):
        return source
    source.close()
    return open_source(origin, replace(options, encoding=stated))
