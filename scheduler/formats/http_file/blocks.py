"""Parting a file into its requests, their settings in comments, and its variables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.formats.captured import Reading
from scheduler.formats.curl import curl_items
from scheduler.formats.http_file.request import request_of
from scheduler.formats.http_file.variables import Variables
from scheduler.formats.source import BadRow, Item, ParsedJob, Source
from scheduler.formats.text import Text
from scheduler.model.errors import NeedsConsent
from scheduler.model.inputs import Input, ReadOptions

DEFINITION = re.compile(r"@([\w.-]+)\s*=(.*)")
_COMMENT = re.compile(r"\s*+(?:#++|//++)\s*+(?:@([\w-]+)\s*+(\S*))?")
_SCRIPT = re.compile(r"> \{%|> \S+\.js$|>>!? \S|<> \S+$")
_REPLY = re.compile(r"\s*+HTTP/[\d.]+")
_CURL = re.compile(r"\s*+curl\s", re.IGNORECASE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_COMMENT_IN_BODY = "A body's line that begins with # or // is a comment, and is not sent."
_SETTINGS = {
    "no-redirect": "@no-redirect is left out: the lane's follow_redirects setting decides.",
    "note": "A request that is marked with @note is sent like any other, without a question.",
}


class _Definition(NamedTuple):
    line: int
    name: str
    value: str


@dataclass(slots=True)
class _Block:
    """One request's lines, without comments."""

    first: int = 0
    lines: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)


def read_http(text: Text, origin: Input, options: ReadOptions) -> Source:
    reading = Reading(origin, options)
    return Source("http", _items(text.whole(), reading), notes=reading.notes)


def _items(document: str, reading: Reading) -> Iterator[Item]:
    """A variable has its latest value above the request, or else its first one below."""
    blocks, definitions = _parted(document, reading)
    definitions.reverse()
    variables = Variables({each.name: each.value for each in definitions}, reading)
    if any(variables.values[each.name] != each.value for each in definitions):
        reading.note("A variable is set more than once. Each request has the last value above it.")
    for block in blocks:
        while definitions and definitions[-1].line < block.first:
            above = definitions.pop()
            variables.values[above.name] = above.value
        try:
            yield from _jobs(block, variables, reading)
        except NeedsConsent:
            raise
        except ValueError as error:
            yield BadRow(block.first, str(error))


def _parted(document: str, reading: Reading) -> tuple[list[_Block], list[_Definition]]:
    blocks, definitions = [_Block()], []
    comment_in_body = in_body = False
    for number, line in enumerate(document.split("\n"), 1):
        block = blocks[-1]
        if line.startswith("###"):
            blocks.append(_Block())
            comment_in_body = in_body = False
        elif comment := _COMMENT.match(line):
            comment_in_body = in_body
            # One that touches the body, or has no space after its mark, may well be a part of it.
            if in_body and (block.lines[-1].strip() or re.match(r"\s*#\w", line)):
                reading.note(_COMMENT_IN_BODY)
            if comment[1] == "prompt" and comment[2]:
                block.prompts.append(comment[2])
            elif comment[1] in _SETTINGS:
                reading.note(_SETTINGS[comment[1]])
        elif block.lines:
            block.lines.append(line)
            in_body = in_body or not line.strip()
            if comment_in_body and line.strip():
                reading.note(_COMMENT_IN_BODY)
        elif definition := DEFINITION.match(line.strip()):
            value = re.sub(r"\\(.?)", lambda m: _ESCAPES.get(m[1], m[1]), definition[2].strip())
            if "\\" in definition[2]:
                reading.note("In a variable, a backslash is an escape: write it twice to send it.")
            definitions.append(_Definition(number, definition[1], value))
        elif line.strip():
            block.first, block.lines = number, [line]
    return [each for each in blocks if each.lines and not _REPLY.match(each.lines[0])], definitions


def _jobs(block: _Block, variables: Variables, reading: Reading) -> Iterator[Item]:
    lines = block.lines
    for name in block.prompts:
        if name not in reading.options.variables:
            raise ValueError(f"it would ask for {name}: give it as a variable")
    if lines[0].lstrip().startswith("< "):
        raise ValueError("a script comes before this request, and scripts are not run")
    if script := next((n for n, line in enumerate(lines) if _SCRIPT.match(line)), None):
        reading.note("What a file does with a reply, such as a script, is not run.")
        lines = lines[:script]
    while not lines[-1].strip():
        lines.pop()
    variables.begin_request()
    text = variables.fill("\n".join(lines))
    if command := _CURL.match(text):
        for item in curl_items(f"curl {text[command.end() :]}", reading):
            item.line += block.first - 1
            yield item
    else:
        yield ParsedJob(block.first, request_of(text, variables, reading))
