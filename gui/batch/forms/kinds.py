"""The kinds of work, and which of them a recipe is or some data suggests."""

from collections.abc import Mapping, Sequence
from typing import Any

from gui.batch.forms.blanks import blank_for
from scheduler.formats.template import column_key
from scheduler.model.inputs import Recipe

MODEL, REQUEST, COMMAND, HANDLER, WHOLE = "model", "request", "command", "handler", "whole"
TITLES = {
    MODEL: "Ask a model",
    REQUEST: "Call an API",
    COMMAND: "Run a command",
    HANDLER: "Python",
    WHOLE: "Send as it is",
}
_ROWS_SEEN, _COLUMNS_SEEN = 20, 200
_WORDS_OF_PROSE = 4


def kind_of(recipe: Recipe) -> str | None:
    if not (recipe.is_set or recipe.model):
        return None
    if recipe.model:
        return MODEL
    return COMMAND if recipe.command else HANDLER if recipe.handler else REQUEST


def has_urls(columns: Sequence[str]) -> bool:
    """Such a table can be sent with no template."""
    return "url" in map(column_key, columns)


def likely_prompt(columns: Sequence[str]) -> str:
    asked = (name for name in columns if "prompt" in name.lower() or "question" in name.lower())
    return next(filter(None, map(blank_for, asked)), "")


def likely_kind(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    """Prose is mostly for a model, and ids, links and numbers for an API."""
    keys = {column_key(name): name for name in columns[:_COLUMNS_SEEN]}
    if not columns or likely_prompt(columns):
        return MODEL
    if keys.keys() & {"command", "cmd"}:
        return COMMAND
    if "url" in keys:
        keys.pop("body", None)
    cells = (row.get(name) for row in rows[:_ROWS_SEEN] for name in keys.values())
    has_prose = any(str(cell)[:500].count(" ") >= _WORDS_OF_PROSE - 1 for cell in cells)
    if "url" in keys and ("method" in keys or not has_prose):
        return WHOLE
    return MODEL if has_prose else REQUEST
