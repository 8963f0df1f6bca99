"""Which saved variables are secrets."""

from collections.abc import Mapping

import msgspec

from scheduler.formats.postman.schema import Entry
from scheduler.model.credentials import credential_fields
from scheduler.model.masking import Masker


def is_secret(name: str, entry: Entry) -> bool:
    """Marked as one, or named as a key is."""
    labelled = msgspec.json.encode({name: entry.text[:200]}).decode()
    return bool(entry.text) and (entry.type == "secret" or bool(credential_fields(labelled)))


def without_secrets(message: str, secrets: Mapping[str, str]) -> str:
    """The run's masker has not been told of them."""
    masker = Masker()
    for value in secrets.values():
        masker.learn(value)
    return masker.known(message)
