"""A lane's own conditions on the body of a reply."""

import json
import re

from scheduler.model.settings import Success
from scheduler.senders.http.large_json import field_of

_SEARCH_STEP = 2**18


def contains(body: bytes, pattern: re.Pattern[bytes]) -> bool:
    """In steps, between which other threads can run. No match may be longer than the pattern."""
    reach = _SEARCH_STEP + len(pattern.pattern)
    return any(pattern.search(body, at, at + reach) for at in range(0, len(body), _SEARCH_STEP))


def unmet_condition(success: Success | None, body: bytes) -> str | None:
    if success is None:
        return None
    if success.text and not contains(body, re.compile(re.escape(success.text.encode()))):
        return f"the reply lacks the text {success.text!r}"
    if success.json_field is not None:
        value = field_of(body, success.json_field)
        if success.equals is None and (value is None or value is False):
            return f"the reply lacks the field {success.json_field}"
        if success.equals is not None and value != success.equals:
            found, wanted = json.dumps(value)[:100], json.dumps(success.equals)
            return f"the reply's {success.json_field} is {found}, not {wanted}"
    return None
