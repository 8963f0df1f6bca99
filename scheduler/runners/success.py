"""A lane's own conditions on the body of a reply."""

import json

from scheduler.config.settings import Success
from scheduler.providers.fields import json_or_none, pick


def unmet_condition(success: Success | None, body: bytes) -> str | None:
    if success is None:
        return None
    if success.text is not None and success.text.encode() not in body:
        return f"the reply lacks the text {success.text!r}"
    if success.json_field is not None:
        value = pick(json_or_none(body), success.json_field)
        if success.equals is None and (value is None or value is False):
            return f"the reply lacks the field {success.json_field}"
        if success.equals is not None and value != success.equals:
            found, wanted = json.dumps(value)[:100], json.dumps(success.equals)
            return f"the reply's {success.json_field} is {found}, not {wanted}"
    return None
