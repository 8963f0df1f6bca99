"""vegeta's targets, in its `http` and `json` forms."""

import re
from collections.abc import Iterator

import msgspec

from scheduler.formats.captured import Reading, request_spec, split_header
from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.text import Text
from scheduler.model.errors import NeedsConsent
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec

TARGET = re.compile(r"([A-Z]+)\s+(\S+)")


class _Target(msgspec.Struct, forbid_unknown_fields=True):
    method: str
    url: str
    header: dict[str, list[str]] | None = None
    body: bytes | None = None


def json_target(record: str) -> JobSpec:
    target = msgspec.json.decode(record, type=_Target)
    pairs = [(name, value) for name, values in (target.header or {}).items() for value in values]
    return request_spec(target.method, target.url, pairs, target.body)


def read_targets(text: Text, origin: Input, options: ReadOptions) -> Iterator[Item]:
    block: list[tuple[int, str]] = []
    reading = Reading(origin, options)
    for number, line in text.lines():
        line = line.strip()
        if block and (not line or TARGET.fullmatch(line)):
            yield _target(block, reading)
            block = []
        if line and not line.startswith("#"):
            block.append((number, line))
    if block:
        yield _target(block, reading)


def _target(block: list[tuple[int, str]], reading: Reading) -> Item:
    (first, line), pairs, body = block[0], [], None
    if not (match := TARGET.fullmatch(line)):
        return BadRow(first, f"{line[:60]!r} is not a target: write it as GET https://host/path")
    for number, line in block[1:]:
        try:
            if line.startswith("@"):
                if body is not None:
                    raise ValueError("a target can have only one @file as its body")
                body = reading.body(line[1:])
            else:
                pairs.append(split_header(line))
        except NeedsConsent:
            raise
        except ValueError as error:
            return BadRow(number, str(error))
    return ParsedJob(first, request_spec(match[1], match[2], pairs, body))
