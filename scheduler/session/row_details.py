"""A row of a table, and the prompt that was made of it, as text to read."""

from typing import Any

from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec

_MOST_READ = 2**21


def columns_in_words(cells: dict[str, str]) -> str:
    lines = (f"{name}: {cell}" for name, cell in cells.items())
    return "\n".join(lines) if any(cells.values()) else ""


def prompt_of(spec: JobSpec) -> str:
    """The messages of a chat request, or nothing. It is not masked."""
    content = spec.content() if spec.url else b""
    document = json_or_none(content) if len(content) <= _MOST_READ else None
    if not isinstance(document, dict) or not isinstance(document.get("messages"), list):
        return ""
    said = [("system", _text_of(document.get("system")))]
    said += [
        (str(message.get("role")), _text_of(message.get("content")))
        for message in document["messages"]
        if isinstance(message, dict)
    ]
    return "\n\n".join(text if who == "user" else f"({who}) {text}" for who, text in said if text)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict))
        return "\n".join(str(part.get("text", "(a picture or a file)")) for part in parts)
    return content if isinstance(content, str) else ""
