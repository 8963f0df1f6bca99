"""The numbers of a load test, as its verdict and its tables write them."""

from math import floor, log10

from scheduler.model.load_thresholds import Metric
from scheduler.model.wording import duration

NOT_MEASURED = "–"  # noqa: RUF001


def numbered(number: int, title: str) -> str:
    """On one line. With a full stop after it, the number would run into a title of "4 workers"."""
    return " ".join(f"#{number} · {title}".split()).removesuffix(" ·")


def amount(value: float | None) -> str:
    """To three digits, but with every whole one."""
    if value is None:
        return NOT_MEASURED
    if value <= 0 or value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.{min(2 - floor(log10(value)), 3)}f}".rstrip("0").rstrip(".")


def rate_in_words(per_second: float) -> str:
    if not per_second or per_second >= 0.1:
        return f"{amount(per_second)} a second"
    if per_second >= 0.999 / 60:
        return f"{amount(per_second * 60)} a minute"
    return f"{amount(per_second * 3600)} an hour"


def load_in_words(load: float, is_open: bool) -> str:
    if is_open:
        return rate_in_words(load)
    return f"{amount(load)} slot{'' if amount(load) == '1' else 's'}"


def time_in_words(seconds: float | None) -> str:
    """Finer than `duration`, since latencies are compared."""
    if seconds is None:
        return NOT_MEASURED
    if seconds < 1e-5:
        return "under 0.01 ms"
    if seconds < 0.9995:
        return f"{amount(round(seconds * 1000, 2))} ms"
    return f"{amount(seconds)} s" if seconds < 59.95 else duration(seconds)


def share_in_words(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return NOT_MEASURED
    if 0 < share < 0.0001:
        return "under 0.01%"
    if 0.9999 < share < 1:
        return "over 99.99%"
    digits = 1 if 0.01 <= share <= 0.99 else 2
    return f"{round(share * 100, digits):g}%"


def metric_in_words(metric: Metric, value: float | None) -> str:
    return amount(value) if metric == "tokens_per_second" else time_in_words(value)
