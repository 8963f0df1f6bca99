"""The load tests that a run file holds, whichever format it was in. All of it may block."""

from msgspec.structs import replace

from scheduler.model.load_record import LoadRecord
from scheduler.model.load_test import LoadTest
from scheduler.session.earlier_load_tests import earlier_records
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.load_tests import saved_records, saved_set_up
from scheduler.store.lock import is_owned

CRASHED = "the program that ran it stopped before its end"


def records_of(file: RunFile) -> list[LoadRecord]:
    """By number, from 1. One that a crash left going on comes back as cut short."""
    records = {record.number: record for record in earlier_records(file)}
    for record, is_by_last_owner in saved_records(file):
        has_crashed = record.going_on and not (is_by_last_owner and is_owned(file.path))
        records[record.number] = cut_short(record) if has_crashed else record
    return [records[number] for number in sorted(records)]


def set_up_of(file: RunFile, number: int) -> LoadTest | None:
    """None for a test of a version that did not keep it."""
    return saved_set_up(file, number)


def history_of(file: RunFile, number: int) -> bytes:
    """For `History.from_bytes`. Empty if it has no plots."""
    return file.meta(meta.experiment_history(number))


def cut_short(record: LoadRecord) -> LoadRecord:
    verdict = record.verdict
    said = ["Its last record has no request, and any that ended after it are missing."]
    if record.detail.outcomes:
        lack = "These figures are from its last record, and lack the requests after it."
        said = [verdict.headline, *verdict.sentences, lack]
    look = "doubtful" if verdict.look == "good" else verdict.look
    return replace(
        record,
        going_on=False,
        result=replace(record.result, aborted=record.result.aborted or CRASHED),
        verdict=replace(
            verdict, look=look, headline=f"It was cut short: {CRASHED}.", sentences=said
        ),
    )
