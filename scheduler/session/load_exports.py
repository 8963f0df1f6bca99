"""Exporting load tests: a row for each request, or their records for a report."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from scheduler.formats.sample_rows import UNKNOWN_CAUSE, SampleRows, Sent
from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_samples import Cause
from scheduler.model.wording import counted
from scheduler.session.earlier_load_tests import count_sent, samples_of_earlier
from scheduler.session.stored_load_tests import CRASHED, records_of, set_up_of
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.load_rows import REQUEST
from scheduler.store.load_tests import (
    Mix,
    count_load_tests,
    count_samples,
    numbers_with_set_ups,
    saved_mix,
    saved_samples,
)
from scheduler.store.status import count_jobs
from scheduler.system.taking_turns import give_way

_ROWS_AT_ONCE = 2000  # a few milliseconds of work
_NO_MIX = Mix([""], np.zeros(1, REQUEST))
# Told how many requests an export has gone through, and how many there are.
on_samples: ContextVar[Callable[[int, int], None] | None] = ContextVar("on_samples", default=None)


def is_of_load_tests(file: RunFile, export: Export) -> bool:
    """A run that has jobs too exports those, unless load tests are named."""
    return bool(export.load_tests or (count_load_tests(file) and not count_jobs(file).total))


def files_of_load_tests(file: RunFile) -> list[Path]:
    tests = filter(None, (set_up_of(file, number) for number in numbers_with_set_ups(file)))
    named = (name for test in tests for name in (test.target, test.options.data))
    return [Path(name) for name in named if name and "://" not in str(name)]


def chosen_tests(records: list[LoadRecord], numbers: Sequence[int]) -> list[LoadRecord]:
    """In the order of `numbers`, or with none all of them. Raises InputError."""
    by_number = {record.number: record for record in records}
    for number in numbers:
        if number not in by_number:
            has = counted(len(records), "load test") if records else "none"
            if max(by_number, default=0) > len(records):  # Some were deleted.
                has += f", numbered {', '.join(map(str, sorted(by_number)))}"
            raise InputError(f"the run has no load test {number}: it has {has}")
    return [by_number[number] for number in dict.fromkeys(numbers or by_number)]


def baseline_first(records: list[LoadRecord]) -> list[LoadRecord]:
    """The earliest with a success leads, since nothing can be compared with one that has none."""
    for place, record in enumerate(records):
        if any(step.succeeded for step in record.result.steps or [record.result]):
            return [record, *records[:place], *records[place + 1 :]]
    return records


def of_two_runs(
    first: list[LoadRecord], second: list[LoadRecord], paths: tuple[Path, Path]
) -> list[LoadRecord]:
    """The second's are numbered on from the first's, and each says which run it is of."""
    if not (first and second):
        return first or second
    names = [path.stem for path in paths]
    if names[0] == names[1]:
        names = ["First run", "Second run"]
    runs = ((names[0], first, 0), (names[1], second, max(each.number for each in first)))
    return [
        replace(
            record,
            number=record.number + before,
            name=record.name or (name if len(records) == 1 else f"{name}: {record.title}"),
            set_up=[("Run", f"{name}, load test {record.number}"), *record.set_up],
        )
        for name, records, before in runs
        for record in records
    ]


def write_samples(file: RunFile, export: Export, out: BinaryIO) -> list[str]:
    """Gives back what the user should be told. Raises InputError."""
    rows = SampleRows(_format_of(export))
    records = chosen_tests(records_of(file), export.load_tests)
    counts = [count_samples(file, record.number) for record in records]
    total = sum(n or count_sent(each.result) for each, (n, _) in zip(records, counts, strict=True))
    tell, done, written = on_samples.get(), 0, 0
    out.write(rows.header(is_a_file=not export.is_stream))
    for record in records:
        for count, sent in _requests_of(file, record, export.format == "failures"):
            out.write(rows.rows(sent))
            done, written = done + count, written + len(sent.samples)
            if tell:
                tell(done, total)
            give_way()
    if gone := {each.number for each in records} & {*file.meta(meta.DELETED_LOAD_TESTS)}:
        raise InputError(f"load test {min(gone)} was deleted while it was being exported")
    notes = [] if written else [f"No request {'failed' if done else 'was recorded'}."]
    for record, (_, lost) in zip(records, counts, strict=True):
        test = f"Load test {record.number}"
        if record.going_on:
            notes.append(f"{test} is still going on, so it has rows only up to now.")
        elif record.result.aborted == CRASHED:
            notes.append(f"{test} was cut short, so it has rows only up to its last record.")
        if lost:
            why = "the run file could not be written at the time"
            notes.append(f"{test} lacks the rows of {counted(lost, 'request')}: {why}.")
    return notes


def _format_of(export: Export) -> str:
    format = export.table_format or export.format
    if format == "xlsx":
        raise InputError(
            f"{export.path}: a load test can have more requests than a sheet has rows, "
            "so export them as .csv, which a spreadsheet opens too"
        )
    if format == "openai-batch" or export.picks:
        lacking = "no field can be picked" if export.picks else "it has no batch output"
        raise InputError(f"a load test keeps no replies, so {lacking}")
    return format


def _requests_of(
    file: RunFile, record: LoadRecord, only_failures: bool
) -> Iterator[tuple[int, Sent]]:
    """Each piece comes with the number of samples that it was chosen from."""
    mix = saved_mix(file, record.number)
    chunks = saved_samples(file, record.number) if mix else samples_of_earlier(file, record)
    names, requests = mix or _NO_MIX
    left_out = [Cause.DROPPED, *([Cause.OK, UNKNOWN_CAUSE] if only_failures else [])]
    for chunk in chunks:
        for start in range(0, len(chunk), _ROWS_AT_ONCE):
            piece = chunk[start : start + _ROWS_AT_ONCE]
            samples = piece[~np.isin(piece["cause"], left_out)]
            of = requests[samples["request"]]
            sent = Sent(record.number, record.began, samples, names, of["endpoint"], of["line"])
            yield len(piece), sent
