"""Times, money and counts, in the words that every face of the program uses."""

import time
from math import ceil

from scheduler.core.budget import Charge


def duration(seconds: float) -> str:
    if seconds < 0.0095:
        return f"{max(seconds, 0) * 1000:.1f} ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    if whole < 3600:
        return f"{whole // 60} min {whole % 60} s".removesuffix(" 0 s")
    minutes = round(seconds / 60)
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{seconds / 86400:.1f} days"


def clock(seconds_from_now: float, like: float = 0) -> str:
    """It is written no more finely than a time that is `like` seconds away."""
    moment = time.localtime(time.time() + min(seconds_from_now, 1e9))
    if (away := max(seconds_from_now, like)) < 600:
        return time.strftime("%H:%M:%S", moment)
    return time.strftime("%H:%M" if away < 20 * 3600 else "%d %b %H:%M", moment)


def ending(seconds: float, unsure: tuple[float, float] | None) -> str:
    """When a run ends, by the clock."""
    times = (
        dict.fromkeys(clock(each, max(unsure)) for each in unsure) if unsure else [clock(seconds)]
    )
    return f"ends {' to '.join(times)}"


def countdown(seconds: float) -> str:
    """It never shows less than is left."""
    return f"{max(ceil(seconds), 0)} s" if seconds <= 59 else duration(ceil(seconds))


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"


def spending(charge: Charge) -> str:
    """An estimate is never called money spent."""
    spent, estimated = (
        f"{dollars(charge.confirmed)} spent",
        f"{dollars(charge.estimated)} estimated",
    )
    if not charge.estimated:
        return spent
    return f"{spent} + {estimated}" if charge.confirmed else estimated


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
