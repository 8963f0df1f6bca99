"""Times of day and days of the week, on this machine's clock.

A time of day stands for the first moment at which the clock shows it, or a later time. So one that
daylight saving skips is the moment of the skip, and one that comes twice is its first coming. That
keeps times in their order, and stretches that meet on other days meet on those days too.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?")
_DAY = 86400
_DAYS_AHEAD = 8


def parse_time_of_day(text: str) -> int:
    """Seconds after midnight."""
    if match := _TIME.fullmatch(text.strip()):
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0)
        if seconds <= _DAY:
            return seconds
    raise ValueError(f"{text!r} is not a time of day: write it as 07:00 or 19:30")


def parse_day(text: str) -> int:
    """Monday is 0."""
    typed = text.strip().lower()
    for number, name in enumerate(_DAY_NAMES):
        if len(typed) >= 3 and name.startswith(typed):
            return number
    raise ValueError(f"{text!r} is not a day: choose from {', '.join(DAYS)}")


def occurrences(start: str, end: str, days: list[str], now: float) -> Iterator[tuple[float, float]]:
    """When a daily stretch begins and ends, from before `now` until over a week after it.

    One that crosses midnight belongs to the day on which it starts. No `days` means every day.
    """
    begins, ends = parse_time_of_day(start), parse_time_of_day(end)
    ends = begins + ((ends - begins) % _DAY or _DAY)
    weekdays, today = set(map(parse_day, days)), date.fromtimestamp(now)
    for offset in range(-2, _DAYS_AHEAD + 1):
        day = today + timedelta(offset)
        if not weekdays or day.weekday() in weekdays:
            since, until = _moment(day, begins), _moment(day, ends)
            if since < until:
                yield since, until


def time_in_words(moment: float, now: float) -> str:
    """With its day if that could be mistaken, and with its seconds if it is near."""
    shown = datetime.fromtimestamp(moment)
    if moment - now >= _DAY:
        return shown.strftime("%a %H:%M" if moment - now < 6 * _DAY else "%d %b %H:%M")
    return shown.strftime("%H:%M:%S" if shown.second and moment - now < 600 else "%H:%M")


def _moment(day: date, seconds: int) -> float:
    shown = datetime.combine(day, time()) + timedelta(seconds=seconds)
    early, late = int(shown.replace(fold=1).timestamp()), int(shown.timestamp())
    while early < late:  # Only for a time that is skipped, whose two readings lie about the skip.
        middle = (early + late) // 2
        early, late = (
            (middle + 1, late) if datetime.fromtimestamp(middle) < shown else (early, middle)
        )
    return float(late)
