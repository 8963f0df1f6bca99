"""JSON records as the rows of a table."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from scheduler.formats.records import Records
from scheduler.formats.source import DataRow
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.spec import MAX_NESTING, check_nesting

decode_row = msgspec.json.Decoder(dict[str, Any]).decode
_BEFORE_AN_ITEM = re.compile(r"\s*[\[,]\s*")


def as_rows(records: Records) -> Iterator[DataRow]:
    for line, record in records:
        try:
            if len(record) > MAX_NESTING:
                check_nesting(record.encode())
            yield line, decode_row(record)
        except msgspec.DecodeError as error:
            yield line, explain_decode_error(error, record)
        except ValueError as error:
            yield line, str(error)


def array_start(head: str) -> list[tuple[int, str]]:
    """The records that lie wholly in the first part of an array."""
    records, decoder, line, start, end = [], json.JSONDecoder(), 1, 0, 0
    with suppress(ValueError, RecursionError):
        while gap := _BEFORE_AN_ITEM.match(head, end):
            line += head.count("\n", start, gap.end())
            start, end = gap.end(), decoder.raw_decode(head, gap.end())[1]
            records.append((line, head[start:end]))
    return records
