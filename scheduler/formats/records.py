"""JSON records and their lines, whether one to a line or in an array."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.text import Text, Unreadable
from scheduler.model.decode_errors import explain_decode_error, line_of
from scheduler.model.errors import NeedsConsent
from scheduler.model.spec import MAX_NESTING, JobSpec, check_nesting

T = TypeVar("T")
Records = Iterable[tuple[int, str]]  # each one's line, and its JSON


def json_lines(text: Text) -> Records:
    for number, line in text.lines():
        if (line := line.strip()) and not line.startswith(("#", "//")):
            yield number, line


def decode_document(document: str, kind: type[T]) -> T:
    data = document.encode()
    try:
        return msgspec.json.decode(data, type=kind)
    except RecursionError:
        raise Unreadable(f"the JSON is nested more than {MAX_NESTING} levels deep") from None
    except msgspec.DecodeError as error:
        line = None if isinstance(error, msgspec.ValidationError) else line_of(error, data)
        raise Unreadable(explain_decode_error(error, data), line) from None


def located(document: str, parts: Iterable[msgspec.Raw]) -> Records:
    offset, line = 0, 1
    for part in parts:
        record = bytes(part).decode()
        start = document.find(record, offset)
        line += document.count("\n", offset, start)
        yield line, record
        offset, line = start + len(record), line + record.count("\n")


def json_array(text: Text) -> Records:
    document = text.whole()
    return located(document, decode_document(document, list[msgspec.Raw]))


def as_jobs(records: Records, convert: Callable[[str], JobSpec]) -> Iterator[Item]:
    for line, record in records:
        try:
            if len(record) > MAX_NESTING:
                check_nesting(record.encode())
            if "\n" in record:
                record = msgspec.json.format(record, indent=-1)
            yield ParsedJob(line, convert(record))
        except msgspec.DecodeError as error:
            yield BadRow(line, explain_decode_error(error, record))
        except NeedsConsent:
            raise
        except ValueError as error:
            yield BadRow(line, str(error))


def first_object(records: Records) -> dict[str, Any]:
    for _, (_, record) in zip(range(20), records, strict=False):
        try:
            return msgspec.json.decode(record, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            continue
    return {}
