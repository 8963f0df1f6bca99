"""The many ways in which servers say "wait"."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from scheduler.core.limits import MAX_SECONDS

_DECIMAL = re.compile(r"\+?([0-9]{1,16}(\.[0-9]{0,32})?|\.[0-9]{1,32})([eE][-+]?[0-9]{1,2})?")
_GO_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ms|us|h|m|s|d)"
_GO_DURATION = re.compile(rf"(?:{_GO_PART})+")
_UNIT_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
# `Date` has whole seconds, so it only beats our own clock when the two plainly disagree.
_TOLERATED_SKEW = 2.0


def decimal(text: str | None) -> float | None:
    """Stricter than `float`, which accepts `nan`, `-1`, `1e999` and `1_0`."""
    return float(text) if text is not None and _DECIMAL.fullmatch(text.strip()) else None


def go_duration(text: str) -> float | None:
    """Seconds, from text such as `6m0s` or `20ms`."""
    if not _GO_DURATION.fullmatch(text.strip()):
        return None
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_GO_PART, text))


def timestamp(text: str) -> float | None:
    """An HTTP date in any of its three forms, or RFC 3339."""
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            moment = parse(text.strip())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            continue
    return None


def server_time(headers: Mapping[str, str], wall: float) -> float:
    """Now by the server's clock, against which the moments in its headers are read."""
    stated = timestamp(headers.get("date", ""))
    return stated if stated is not None and abs(stated - wall) > _TOLERATED_SKEW else wall


def retry_after(headers: Mapping[str, str], wall: float) -> float | None:
    """Seconds to wait, or None where the server gave nothing usable."""
    if milliseconds := decimal(headers.get("retry-after-ms")):
        return min(milliseconds / 1000, MAX_SECONDS)
    text = headers.get("retry-after")
    if text is None:
        return None
    seconds = decimal(text)
    if seconds is None and (moment := timestamp(text)) is not None:
        seconds = moment - server_time(headers, wall)
    return min(seconds, MAX_SECONDS) if seconds and seconds > 0 else None
