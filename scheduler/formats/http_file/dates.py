"""`{{$timestamp}}`, `{{$datetime}}` and `{{$localDatetime}}`, with their offsets and formats."""

import calendar
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

DATE_VARIABLES = ("$timestamp", "$datetime", "$localDatetime")

_USE = re.compile(
    r"""(?:\$timestamp|\$\w+time\s+(?P<form>rfc1123|iso8601|'.+'|".+"))"""
    r"(?:\s+(?P<count>[-+]?\d+)\s+(?P<unit>ms|[yQMwdhms]))?"
)
_MONTHS_IN = {"y": 12, "Q": 3, "M": 1}
_SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
# Day.js's, which are in English whatever the machine's language.
_TOKEN = re.compile(r"\[([^\]]+)\]|YYYY|YY|M{1,4}|DD?|d{1,4}|HH?|hh?|[aA]|mm?|ss?|ZZ?|SSS")
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"


def date_value(name: str) -> str:
    if (use := _USE.fullmatch(name)) is None:
        raise ValueError(
            f"{{{{{name}}}}} is not written as $timestamp -3 h or $datetime iso8601 1 d would be"
        )
    try:
        moment = _shifted(datetime.now(UTC), int(use["count"] or 0), use["unit"] or "s")
        is_local = name.startswith("$local")
        moment = moment.astimezone() if is_local else moment
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{{{{{name}}}}} is too far from today") from None
    match use["form"]:
        case None:
            return str(int(moment.timestamp()))
        case "rfc1123":
            return format_datetime(moment, usegmt=not is_local)
        case "iso8601" if is_local:
            return moment.isoformat(timespec="seconds")
        case "iso8601":
            return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    values = _token_values(moment)
    return _TOKEN.sub(lambda token: token[1] or values[token[0]], use["form"][1:-1])


def _shifted(moment: datetime, count: int, unit: str) -> datetime:
    if unit in _SECONDS_IN:
        return moment + timedelta(seconds=count * _SECONDS_IN[unit])
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS_IN[unit], 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year, month + 1, day)


def _token_values(moment: datetime) -> dict[str, str]:
    weekday, zone = moment.isoweekday() % 7, f"{moment:%z}"
    month, day = _MONTHS.split()[moment.month - 1], _DAYS.split()[weekday]
    half = "AM" if moment.hour < 12 else "PM"
    values = {"YYYY": f"{moment.year:04}", "YY": f"{moment:%y}", "MMMM": month, "MMM": month[:3]}
    values |= {"dddd": day, "ddd": day[:3], "dd": day[:2], "d": str(weekday)}
    values |= {"A": half, "a": half.lower(), "Z": f"{zone[:3]}:{zone[3:]}", "ZZ": zone}
    values["SSS"] = f"{moment:%f}"[:3]
    for letter, code in zip("MDHhms", "mdHIMS", strict=True):
        padded = moment.strftime(f"%{code}")
        values |= {letter * 2: padded, letter: str(int(padded))}
    return values
