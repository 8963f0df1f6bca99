"""Asking a model for columns: as a JSON schema in its provider's form, and in words."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import ModelCall
from scheduler.providers.presets import Provider, Structured, common_rules

INSTRUCTION = "Answer with only a JSON object that has these keys:"
WORDS_FOR_TYPES = {"text": "text", "number": "a number", "boolean": "true or false"}
_SCHEMA_TYPES = {"text": "string", "number": "number", "boolean": "boolean"}
_SCHEMA_GOES_HERE = "$schema"


class Asking(NamedTuple):
    """What a request gains: `fields` in its body, and an `instruction` after its prompt."""

    fields: dict[str, Any]
    instruction: str


def asking_for(columns: Sequence[AnswerColumn], provider: Provider, call: ModelCall) -> Asking:
    """Columns with a path are picked from the reply, so they are not asked for."""
    if not (columns := [column for column in columns if not column.path]):
        return Asking({}, "")
    ways = provider.structured if call.structured else []
    way = next((each for each in ways if _suits(each, call, columns)), None)
    fields = _with_schema(common_rules().forms[way.form], _schema_of(columns)) if way else {}
    return Asking(fields, "" if way and way.is_shown else _instruction_for(columns))


def has_structured_form(body: Any) -> bool:
    """Whether a request to a model has one, whoever wrote it."""
    fields = {field for form in common_rules().forms.values() for field in form}
    return isinstance(body, dict) and "messages" in body and bool(fields & body.keys())


def _suits(way: Structured, call: ModelCall, columns: Sequence[AnswerColumn]) -> bool:
    words = "".join(word for column in columns for word in (column.name, *column.one_of))
    return (
        any(fnmatchcase(call.name, pattern) for pattern in way.models)
        and (way.can_stream or not call.stream)
        and (way.takes_quotes or not ('"' in words or "\\" in words))
    )


def _schema_of(columns: Sequence[AnswerColumn]) -> dict[str, Any]:
    properties = {
        column.name: {
            "type": _SCHEMA_TYPES[column.type],
            **({"enum": list(column.one_of)} if column.one_of else {}),
            **({"description": column.about} if column.about else {}),
        }
        for column in columns
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _with_schema(form: Any, schema: dict[str, Any]) -> Any:
    if isinstance(form, dict):
        return {name: _with_schema(value, schema) for name, value in form.items()}
    return schema if form == _SCHEMA_GOES_HERE else form


def _instruction_for(columns: Sequence[AnswerColumn]) -> str:
    lines = [INSTRUCTION]
    for column in columns:
        options = ", ".join(map(_quoted, column.one_of))
        kind = f"one of {options}" if options else WORDS_FOR_TYPES[column.type]
        about = f" ({' '.join(column.about.split())})" if column.about.strip() else ""
        lines.append(f"- {_quoted(column.name)}: {kind}{about}")
    return "\n".join(lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
