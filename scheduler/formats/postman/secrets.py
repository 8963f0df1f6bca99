"""Keeping a saved secret out of sight.

A job is masked by what it holds, such as a header's name or a value's shape. That a value was a
secret in Postman is lost once it is in a job, so a job that would show one is refused.
"""

from collections.abc import Mapping
from urllib.parse import unquote

import msgspec

from scheduler.formats.escapes import in_json_string
from scheduler.formats.postman.schema import Entry
from scheduler.model.credentials import credential_fields
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec, encode_spec

_SHORTEST = 8
_SHORTEST_WORD = 16


def is_secret(name: str, entry: Entry) -> bool:
    """Marked as one, or named as a key is."""
    labelled = msgspec.json.encode({name: entry.text[:200]}).decode()
    return bool(entry.text) and (entry.type == "secret" or bool(credential_fields(labelled)))


def refuse_if_shown(spec: JobSpec, secrets: Mapping[str, str]) -> None:
    """`secrets` are the values by their names. Raises ValueError."""
    shown = None
    for name, value in secrets.items():
        if len(value) < (_SHORTEST_WORD if value.isalpha() else _SHORTEST):
            continue  # It may stand elsewhere in the job by chance.
        shown = shown or encode_spec(spec.masked(Masker())).decode()
        spellings = (in_json_string(value), in_json_string(in_json_string(value)))
        if any(each in shown for each in spellings) or value in unquote(shown):
            raise ValueError(
                f"{{{{{name}}}}} is a secret, and where this request puts it, it would not be "
                "masked: to send it even so, give its value as a variable"
            )


def without_secrets(message: str, secrets: Mapping[str, str]) -> str:
    """The run's masker has not been told of them."""
    masker = Masker()
    for value in secrets.values():
        masker.learn(value)
    return masker.known(message)
