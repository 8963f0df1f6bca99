"""Results that earlier releases stored."""

from scheduler.model.load_record import LoadRecord, Verdict
from scheduler.model.load_result import LoadResult


def record_of_result(number: int, result: LoadResult) -> LoadRecord:
    verdict = Verdict("bad" if result.exit_status() else "good", result.verdict())
    return LoadRecord(number=number, result=result, verdict=verdict)
