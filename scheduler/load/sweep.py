"""Reading a sweep: where the knee is, and the most that the server takes within bounds."""

from typing import Any

from scheduler.load.profile import Profile

_STILL_SCALING = 0.1  # of the extra throughput that the extra load could have brought


def error_share(result: dict[str, Any]) -> float:
    offered = result["sent"] + result["dropped"]
    return float((result["failed"] + result["dropped"]) / offered) if offered else 1.0


def breaches(result: dict[str, Any], profile: Profile) -> list[str]:
    found, p95, errors = [], result["latency"]["p95"], error_share(result)
    if profile.p95_under is not None and (p95 is None or p95 > profile.p95_under):
        found.append(f"p95 is {p95 or float('inf'):.3g} s, not under {profile.p95_under:g} s")
    if profile.errors_under is not None and errors > profile.errors_under:
        found.append(f"errors are {errors:.1%}, not under {profile.errors_under:.1%}")
    return found


def knee(steps: list[dict[str, Any]]) -> float | None:
    """The first setting that gives nearly the best throughput, if more load then stops paying."""
    valid = [step for step in steps if step["valid"] and step["throughput"]]
    if len(valid) < 2:
        return None
    best = max(step["throughput"] for step in valid)
    bend = next(step for step in valid if step["throughput"] >= 0.92 * best)
    last = valid[-1]
    if bend is last:
        return None
    gained = last["throughput"] / bend["throughput"] - 1
    offered = last["setting"] / bend["setting"] - 1
    return float(bend["setting"]) if gained < max(_STILL_SCALING, 0.5 * offered) * 0.9 else None


def capacity(steps: list[dict[str, Any]], profile: Profile) -> float | None:
    """The highest setting before the first that broke a bound."""
    most = None
    if profile.p95_under is None and profile.errors_under is None:
        return None
    for step in steps:
        if step["valid"]:
            if breaches(step, profile):
                break
            most = step["setting"]
    return most


def limit_for(result: dict[str, Any]) -> dict[str, Any] | None:
    """The change to a lane that a sweep suggests."""
    bounded = result["profile"]["p95_under"] or result["profile"]["errors_under"] is not None
    value = result.get("capacity" if bounded else "knee")
    if not value:
        return None
    if result["profile"]["sweep"] == "slots":
        return {"slots": int(value)}
    rate = f"{int(value)}/s" if value % 1 == 0 else f"{max(int(value * 60), 1)}/min"
    return {"rates": [rate], "burst": max(int(value / 20), 1)}
