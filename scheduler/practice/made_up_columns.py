"""What the pretend model answers when it is asked for columns, by a schema or in its prompt."""

import json
import re
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from scheduler.model.json_fields import json_or_none, pick
from scheduler.providers.column_asking import INSTRUCTION, WORDS_FOR_TYPES

_SCHEMA_PLACES = ("response_format.json_schema.schema", "output_config.format.schema")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_ASKED = re.compile(rf"^- ({_STRING}): (?:one of ((?:{_STRING}(?:, )?)++)|(.*))", re.MULTILINE)
_TROUBLE = ("cannot", "can't", "error", "fail", "stop", "crash", "broken", "expired", "wrong")
_MONEY = ("bill", "invoice", "charge", "refund", "seat", "pay", "price")
# So that a demonstration's tickets get believable labels.
_SIGNS = {"bug": _TROUBLE, "high": _TROUBLE, "billing": _MONEY, "normal": _MONEY}
_WORDS_OF_TEXT = 8
_DRESSINGS = ("{}", "```json\n{}\n```", "Here is the answer: {} I hope that it helps.")
_DECLINES_EVERY = 10


def answer_for(request: dict[str, Any], prompt: str, turns: Iterator[int]) -> str | None:
    """None unless columns are asked for. The same prompt gets the same values.

    Without a schema it takes one of the `turns`, and declines on every tenth.
    """
    row, is_instructed, instruction = prompt.rpartition(INSTRUCTION)
    properties = _properties(request)
    if properties is None and not is_instructed:
        return None
    if properties is None and next(turns) % _DECLINES_EVERY == 0:
        return "Sorry, I cannot classify this."
    row = (row if is_instructed else prompt).strip()
    wanted = properties or _asked_in(instruction)
    answer = {name: _value(name, column, row) for name, column in wanted.items()}
    dressing = "{}" if properties else _DRESSINGS[_number_of(row) % len(_DRESSINGS)]
    return dressing.format(json.dumps(answer, ensure_ascii=False))


def _properties(request: dict[str, Any]) -> dict[str, Any] | None:
    found = (pick(request, f"{place}.properties") for place in _SCHEMA_PLACES)
    return next((each for each in found if isinstance(each, dict)), None)


def _asked_in(instruction: str) -> dict[str, Any]:
    properties = {}
    for name, options, words in _ASKED.findall(instruction):
        kinds = (kind for kind, start in WORDS_FOR_TYPES.items() if words.startswith(start))
        if names := json_or_none(f"[{name}]".encode()):
            enum = json_or_none(f"[{options}]".encode())
            properties[names[0]] = {"type": next(kinds, "text"), "enum": enum}
    return properties


def _value(name: str, column: Any, row: str) -> Any:
    number, kind = _number_of(name + row), pick(column, "type")
    if isinstance(options := pick(column, "enum"), list) and options:
        text = row.lower()
        scores = [_signs_of(str(option).lower(), text) for option in options]
        most = max(scores)
        best = [option for option, score in zip(options, scores, strict=True) if score == most]
        plain = [option for option in best if str(option).lower() not in _SIGNS] or best
        return plain[number % len(plain)]
    if kind in ("number", "integer"):
        return number % 5 + 1
    if kind == "boolean":
        return number % 3 == 0
    pieces = [piece for piece in re.split(r"\n|: ", row) if piece.strip()] or [""]
    return " ".join(pieces[-1].split()[:_WORDS_OF_TEXT])


def _signs_of(option: str, text: str) -> int:
    """A prompt may list the options, which gives each one the same start."""
    return text.count(option) + sum(text.count(sign) for sign in _SIGNS.get(option, ()))


def _number_of(text: str) -> int:
    return crc32(text.encode(errors="replace"))
