"""A profile's values as the text of a field, and back. What is shown reads back as it was."""

from typing import Any

from PySide6.QtWidgets import QLineEdit

from gui.batch.forms.base import needed
from gui.common.entries import EntryError, bound_in_words
from scheduler.model.load_profile import Profile, ProfileError, parse_fields, profile_from

_UNITS = {"h": 3600, "min": 60, "s": 1}


def value_in(edit: QLineEdit, field: str, what: str) -> Any:
    """Read as the profile's `field` is. Raises EntryError, which asks for `what` if it is empty."""
    try:
        parsed = parse_fields({field: needed(edit, what)})
    except ProfileError as error:
        raise EntryError(edit, error.cause) from None
    return parsed.get(field, parsed.get("sweep_values"))


def checked_profile(fields: dict[str, Any], edits: dict[str, QLineEdit]) -> Profile:
    """`edits` are by the place that an error may name. The first gets the blame for any other."""
    try:
        return profile_from(fields)
    except ProfileError as error:
        places = (error.place, error.place.partition(".")[0], *edits)
        edit = next(edits[place] for place in places if place in edits)
        raise EntryError(edit, bound_in_words(error.cause, "{:,}".format)) from None


def number_text(value: float) -> str:
    return f"{value:.12g}"


def rate_text(per_second: float) -> str:
    for unit in ("s", "min", "h"):
        count = round(per_second * _UNITS[unit], 3)
        if count / _UNITS[unit] == per_second:
            return f"{number_text(count)}/{unit}".removesuffix("/s")
    return repr(per_second)


def time_text(seconds: float) -> str:
    if seconds < 1:
        return f"{number_text(seconds * 1000)}ms"
    unit = next((unit for unit, size in _UNITS.items() if not seconds % size), "s")
    return f"{number_text(seconds / _UNITS[unit])}{unit}"


def share_text(share: float) -> str:
    return f"{number_text(share * 100)}%"
