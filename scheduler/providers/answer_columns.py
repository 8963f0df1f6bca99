"""Filling a recipe's columns from a reply."""

from collections.abc import Mapping, Sequence

from scheduler.model.columns import AnswerColumn, Filled
from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.reply_text import reply_text
from scheduler.providers.usage import answer_of

UNFIT = "unfit"


def fill_columns(
    columns: Sequence[AnswerColumn], body: bytes, headers: Mapping[str, str] | None = None
) -> Filled:
    """`body` is a good reply, a command's output or a handler's result. It never raises."""
    document = json_or_none(reply_text(body, headers).encode())
    answer = answer_of(document)
    said = document if answer is None else json_or_none(answer.encode())
    cells = {c.name: pick(document, c.path) if c.path else pick(said, c.name) for c in columns}
    return Filled(cells, "" if said else "The answer was not JSON")
