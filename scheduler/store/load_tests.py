"""Reading the load tests of a run file."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.model.load_record import LoadRecord
from scheduler.model.load_samples import SAMPLE, Samples
from scheduler.model.load_test import LoadTest
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.load_rows import REQUEST, decoded
from scheduler.store.packing import Records, unpack


class SavedRecord(NamedTuple):
    """A load test's latest record."""

    record: LoadRecord
    is_by_last_owner: bool  # otherwise the process that wrote it has gone


class Mix(NamedTuple):
    """What a sample's `request` stands for."""

    endpoints: list[str]
    requests: Records  # of `REQUEST`


def count_load_tests(file: RunFile) -> int:
    earlier = file.meta(meta.EXPERIMENTS)
    count: int = file.value("SELECT count(*) FROM load_tests WHERE number > ?", len(earlier))
    return sum(map(bool, earlier)) + count


def saved_records(file: RunFile) -> list[SavedRecord]:
    select = """
        SELECT number, record, owner IS (SELECT value FROM meta WHERE key = 'owner')
        FROM load_tests"""
    found = []
    for number, text, is_by_last_owner in file.rows(select):
        with _reading(file, number):
            found.append(SavedRecord(decoded(text, LoadRecord), bool(is_by_last_owner)))
    return found


def saved_set_up(file: RunFile, number: int) -> LoadTest | None:
    text = file.value("SELECT test FROM load_set_ups WHERE number = ?", number)
    with _reading(file, number):
        return None if text is None else decoded(text, LoadTest)


def numbers_with_set_ups(file: RunFile) -> list[int]:
    return [number for (number,) in file.rows("SELECT number FROM load_set_ups")]


def saved_mix(file: RunFile, number: int) -> Mix | None:
    """None for a test from before format 4."""
    row = file.row("SELECT endpoints, requests FROM load_set_ups WHERE number = ?", number)
    with _reading(file, number):
        return Mix(decoded(row[0], list[str]), unpack(row[1], REQUEST)) if row else None


def saved_samples(file: RunFile, number: int) -> Iterator[Samples]:
    """In the order in which they ended."""
    for blob in _blobs(file, "load_samples", "test", number):
        with _reading(file, number):
            samples = unpack(blob, SAMPLE)
        yield samples


def count_samples(file: RunFile, number: int) -> tuple[int, int]:
    """Those that are there, and those that were lost while the file could not be written."""
    select = """
        SELECT total(count * (length(data) NOT NULL)), total(count * (length(data) IS NULL))
        FROM load_samples WHERE test = ?"""
    kept, lost = file.row(select, number)
    return int(kept), int(lost)


def earlier_samples(file: RunFile, number: int) -> Iterator[NDArray[np.float64]]:
    """From before format 4. Their columns are due, sent, ended and status."""
    for blob in _blobs(file, "samples", "experiment", number):
        with _reading(file, number):
            rows = np.frombuffer(blob, "<f8").reshape(-1, 4)
        yield rows


def count_earlier_samples(file: RunFile, number: int) -> int:
    select = "SELECT total(length(data)) / 32 FROM samples WHERE experiment = ?"
    return int(file.value(select, number))


def _blobs(file: RunFile, table: str, column: str, test: int) -> Iterator[bytes]:
    """A query for each, since one that stayed open would keep the log from being merged."""
    select = f"SELECT number FROM {table} WHERE {column} = ? AND length(data) ORDER BY number"
    for (number,) in list(file.rows(select, test)):
        select = f"SELECT data FROM {table} WHERE number = ? AND {column} = ?"
        if blob := file.value(select, number, test):  # unless the test has just been deleted
            yield blob


@contextlib.contextmanager
def _reading(file: RunFile, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise DamagedRunFile(file.path, f"load test {number}: {error}") from None
