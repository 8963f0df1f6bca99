"""GraphQL, where a read is a POST and an error is a 200."""

import re
from typing import Any

from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.spec import JobSpec

_REPLY_FIELDS = frozenset({"data", "errors", "extensions"})
_WRITES = re.compile(r"\bmutation\b")


def is_query(spec: JobSpec) -> bool:
    """Whether the body surely only reads. The word `mutation` anywhere in it leaves a doubt."""
    text = pick(json_or_none(spec.content()), "query")
    return isinstance(text, str) and not _WRITES.search(text)


def errors_of(document: Any) -> list[dict[str, Any]]:
    """Empty unless the reply has GraphQL's shape, since elsewhere `errors` may be data."""
    if not isinstance(document, dict) or not document.keys() <= _REPLY_FIELDS:
        return []
    errors = document.get("errors")
    if not isinstance(errors, list) or not isinstance(document.get("data"), dict | None):
        return []
    return [each for each in errors if isinstance(pick(each, "message"), str)]


def is_partial(document: Any) -> bool:
    """Whether some fields were answered, although others have errors."""
    data = document.get("data") if errors_of(document) else None
    return any(value is not None for value in (data or {}).values())
