"""A lane's `success` rule: its own conditions on the status and the body of a reply."""

import json
import re
from collections.abc import Mapping

from scheduler.model.settings import Success
from scheduler.senders.judging.large_json import field_of
from scheduler.senders.judging.text import as_utf8, contains, shortened


def has_good_status(success: Success | None, status: int) -> bool:
    if success and success.statuses:
        return status in success.statuses
    return 200 <= status < 300


def unmet_condition(
    success: Success | None, body: bytes, headers: Mapping[str, str] | None = None
) -> str | None:
    """What the body lacks, in words for the user. `headers` say which charset it is in."""
    if success is None:
        return None
    body = as_utf8(body, headers)
    if success.text and not contains(body, re.compile(re.escape(success.text.encode()))):
        return f"the reply lacks the text {success.text!r}"
    if success.json_field is not None:
        value = field_of(body, success.json_field)
        if success.equals is None and (value is None or value is False):
            return f"the reply lacks the field {success.json_field}"
        if success.equals is not None and value != success.equals:
            found, wanted = shortened(json.dumps(value), 100), json.dumps(success.equals)
            return f"the reply's {success.json_field} is {found}, not {wanted}"
    return None
