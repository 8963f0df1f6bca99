"""Finding the JSON in a model's answer: bare, fenced, among prose, after thinking, in a call."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.model.json_fields import (
    float_or_text,
    int_or_text,
    json_or_none,
    pick,
    whole_characters,
)
from scheduler.providers.usage import answer_of

LONGEST_SEARCHED = 200_000  # characters
MOST_OBJECTS = 20
_THINKING = re.compile(r"\s*<(?:think|thinking|thought|reasoning)>|\s*\[THINK]", re.IGNORECASE)
_THOUGHT_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK]", re.IGNORECASE)
_OPENING = re.compile(r"""(?:\[\s*+)?\{\s*+(?:["']|\w++\s*+:|//|\Z)""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+")|,(?=\s*+[]}])', re.DOTALL)
_UNFINISHED = "stops in the middle of its JSON"
_MARKS_OF_A_MODEL = (
    *("choices[0].message", "choices[0].finish_reason", "content[0].type", "stop_reason"),
    *("model", "usage", "output", "candidates", "promptFeedback"),
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_MOST_TOKENS = 2000  # of broken JSON, in the search for its end


class Repeating(dict[str, Any]):
    """An object that gives some name twice. `pairs` has every value."""

    pairs: list[tuple[str, Any]]


class Found(NamedTuple):
    """The objects and arrays in a text. There are none if it has a `flaw`."""

    values: list[Any]
    flaw: str = ""  # to follow "The answer "


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = Repeating(plain)
    repeating.pairs = pairs
    return repeating


# Not strict, since models write line breaks inside strings.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_of,
    parse_float=float_or_text,
    parse_int=int_or_text,
    parse_constant=str,
    strict=False,
)


def document_in(text: str) -> Any:
    """The object or array that is the whole text, or None. A long one must be strict JSON."""
    if len(text) <= LONGEST_SEARCHED:
        return json_or_none(text.encode())
    try:
        value = msgspec.json.decode(text)  # Reading leniently takes six times as long.
    except (msgspec.DecodeError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def without_thinking(text: str) -> str:
    """Some servers put the opening tag in the prompt, so that only the closing one comes back."""
    end = _THOUGHT_ENDS.search(text)
    if _THINKING.match(text):
        return text[end.end() :] if end else ""
    if end and json_values_in(text[: end.start()]).flaw != _UNFINISHED:
        return text[end.end() :]
    return text


def json_values_in(text: str) -> Found:
    """What lies inside broken JSON is not taken, since it may be any part of the answer."""
    if len(text) > LONGEST_SEARCHED:
        return Found([], f"is longer than {LONGEST_SEARCHED:,} characters")
    values: list[Any] = []
    end = tries = 0
    while opening := _OPENING.search(text, end):
        if (tries := tries + 1) > MOST_OBJECTS:
            return Found([], f"has more than {MOST_OBJECTS} pieces of JSON")
        start = opening.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            if not (end := _end_of_broken(text, start)):
                return Found([], _UNFINISHED)
            value = _without_last_commas(text[start:end])
        if value is not None:
            has_halves = _SURROGATE.search(text, start, end)
            values.append(_with_whole_characters(value) if has_halves else value)
    return Found(values, "was not valid JSON" if tries and not values else "")


def _without_last_commas(text: str) -> Any:
    """That is the one slip that is mended, since it cannot change a value. None for any other."""
    try:
        return _DECODER.decode(_STRING_OR_LAST_COMMA.sub(r"\1", text))
    except (ValueError, RecursionError):
        return None


def _with_whole_characters(value: Any) -> Any:
    try:
        text = json.dumps(value, ensure_ascii=False)
        return value if (whole := whole_characters(text)) == text else _DECODER.decode(whole)
    except RecursionError:
        return None


def _end_of_broken(text: str, start: int) -> int:
    """0 if its brackets are not closed."""
    depth = 0
    tokens = _STRING_OR_BRACKET.finditer(text, start)
    for _, token in zip(range(_MOST_TOKENS), tokens, strict=False):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth:
            return token.end()
    return 0


def json_in(text: str) -> dict[str, Any] | None:
    """The JSON object in a model's text. None if there is none, or there are two that differ."""
    values = json_values_in(without_thinking(text)).values
    items = [item for value in values for item in (value if type(value) is list else [value])]
    if items and isinstance(items[0], dict) and all(item == items[0] for item in items):
        return items[0]
    return None


def models_answer(document: Any) -> str | None:
    """As `answer_of`, but sure of it: a poll has `choices`, and a chat's API has messages."""
    is_marked = any(pick(document, mark) is not None for mark in _MARKS_OF_A_MODEL)
    return answer_of(document) if is_marked else None


def tool_arguments(document: Any) -> Iterator[Any]:
    """Those of each tool that a model's reply calls: an object, or its JSON text."""
    for place, field in (
        ("choices[0].message.tool_calls", "function.arguments"),
        ("message.tool_calls", "function.arguments"),
        ("content", "input"),
        ("output", "arguments"),
        ("candidates[0].content.parts", "functionCall.args"),
    ):
        if isinstance(calls := pick(document, place), list):
            for call in calls[:MOST_OBJECTS]:
                is_the_servers = pick(call, "type") in (
                    "server_tool_use",
                    "mcp_tool_use",
                    "mcp_call",
                )
                if (arguments := pick(call, field)) and not is_the_servers:
                    yield arguments
    if arguments := pick(document, "choices[0].message.function_call.arguments"):
        yield arguments
