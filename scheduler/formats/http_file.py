"""`.http` and `.rest` files.

Lines of `###` part the requests. Each has a request line, headers, a blank line and a body, and may
be preceded by `@name = value` definitions. A response script ends the body and is not run.

Variables can use one another, so a few lines could expand without end. Each filling therefore has a
limit on its depth and on its size.
"""

import re
import time
import uuid
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from scheduler.formats.captured import request_spec, split_header
from scheduler.formats.neighbours import read_neighbour
from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.text import MAX_LINE, Text
from scheduler.model.errors import NeedsConsent
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec

DEFINITION = re.compile(r"@([\w.-]+)\s*=(.*)")
_USE = re.compile(r"\{\{([^{}]{1,200})\}\}")
_VERSION = re.compile(r"\sHTTP/[\d.]+$")
_SCRIPT = re.compile(r"> \{%|> \S+\.js$|>>!? \S")
_DEEPEST = 10
_COST_OF_A_USE = 1000  # in characters, so that empty variables cannot multiply without end either


class _Definition(NamedTuple):
    line: int
    name: str
    value: str


class _Variables:
    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self._room = MAX_LINE

    def fill(self, text: str) -> str:
        self._room = MAX_LINE
        return self._fill(text, 0)

    def _fill(self, text: str, depth: int) -> str:
        self._room -= len(text) + (_COST_OF_A_USE if depth else 0)
        if depth > _DEEPEST or self._room < 0:
            raise ValueError("its variables refer to each other without end")
        return _USE.sub(lambda use: self._value(use[1].strip(), depth), text)

    def _value(self, name: str, depth: int) -> str:
        if name in self.values:
            return self._fill(self.values[name], depth + 1)
        if name in ("$guid", "$uuid", "$random.uuid"):
            return str(uuid.uuid4())
        if name == "$timestamp":
            return str(int(time.time()))
        if name.startswith(("$processEnv", "$dotenv", "$env")):
            raise ValueError(f"{{{{{name}}}}}: a job file cannot read the environment; use --var")
        raise ValueError(f"{{{{{name}}}}} is not defined: give it with --var {name}=VALUE")


def read_http(text: Text, origin: Input, options: ReadOptions) -> Iterator[Item]:
    """A variable has its latest value above the request, or else its first one below."""
    definitions: list[_Definition] = []
    blocks: list[list[tuple[int, str]]] = [[]]
    for number, line in enumerate(text.whole().split("\n"), 1):
        if line.startswith("###"):
            blocks.append([])
        elif blocks[-1]:
            blocks[-1].append((number, line))
        elif definition := DEFINITION.match(line.strip()):
            definitions.append(_Definition(number, definition[1], definition[2].strip()))
        elif line.strip() and not line.lstrip().startswith(("#", "//")):
            blocks[-1].append((number, line))
    definitions.reverse()
    variables = _Variables({each.name: each.value for each in definitions})
    for block in filter(None, blocks):
        first = block[0][0]
        while definitions and definitions[-1].line < first:
            above = definitions.pop()
            variables.values[above.name] = above.value
        variables.values |= options.variables
        try:
            spec = _request([line for _, line in block], variables, origin, options)
            yield ParsedJob(first, spec)
        except NeedsConsent:
            raise
        except ValueError as error:
            yield BadRow(first, str(error))


def _request(
    lines: list[str], variables: _Variables, origin: Input, options: ReadOptions
) -> JobSpec:
    blank = next((index for index, line in enumerate(lines) if not line.strip()), len(lines))
    target, *head = (line.strip() for line in lines[:blank])
    query = list(takewhile(lambda line: line.startswith(("?", "&")), head))
    target, head = _VERSION.sub("", target + "".join(query)).strip(), head[len(query) :]
    method, _, rest = target.partition(" ")
    if not (rest and method.isalpha()):
        method, rest = "GET", target
    pairs = [split_header(variables.fill(h)) for h in head if not h.startswith(("#", "//"))]
    url = variables.fill(rest.strip())
    host = next((value for name, value in pairs if name.lower() == "host"), None)
    if url.startswith("/") and host and not options.base_url:
        url = f"{'https' if host.endswith(':443') else 'http'}://{host}{url}"
    elif options.base_url and not url.startswith(("http://", "https://", "/")):
        url = "/" + url.partition("/")[2]  # Its host is a placeholder.
    return request_spec(method, url, pairs, _body(lines[blank + 1 :], variables, origin, options))


def _body(
    lines: list[str], variables: _Variables, origin: Input, options: ReadOptions
) -> str | bytes:
    lines = lines[: next((n for n, line in enumerate(lines) if _SCRIPT.match(line)), None)]
    while lines and (not lines[-1].strip() or lines[-1].startswith(("# ", "// "))):
        lines.pop()
    body = "\n".join(lines).strip("\n")
    if body.startswith("< ") and "\n" not in body:
        return read_neighbour(origin, variables.fill(body[2:].strip()), options)
    if any(line.startswith(("< ./", "< ../", "<@ ")) for line in lines):
        raise ValueError("a file can be a whole body, but not a part of one")
    return variables.fill(body)
