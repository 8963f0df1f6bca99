"""The options of `load` that state the load, laid over those of a saved profile."""

from typing import Any

from scheduler.cli.console import say
from scheduler.model.errors import InputError
from scheduler.model.load_profile import PARSERS, Profile, parse_fields, profile_from
from scheduler.model.load_thresholds import parse_threshold

Fields = dict[str, Any]
OPTIONS = (*PARSERS, "shape", "poisson", "http", "stages", "thresholds")
_SWEEP = ("sweep", "sweep_values")
_STAGES = ("stages", "stages_in")


def profile_of(given: Fields, saved: Fields) -> Profile:
    """Takes the profile's options out of `given`. Raises InputError."""
    typed = {name: value for name in OPTIONS if (value := given.pop(name)) not in (None, ())}
    stated = parse_fields(typed)
    if given.pop("no_reuse"):
        stated["reuse"] = False
    fields = _not_replaced(saved, stated) | stated
    if "thresholds" in stated or "p95_under" in stated:
        fields |= _thresholds(saved, stated)
    if fields.get("stages") and "duration" in stated:
        raise InputError("--duration cannot go with stages, each of which has its own")
    profile = profile_from(fields)
    for name, needed in _lacking(profile).items():
        if name in typed:
            say(f"--{name} does nothing without {needed}")
    return profile


def _not_replaced(saved: Fields, stated: Fields) -> Fields:
    """One way of stating the load takes the place of another."""
    gone: list[str] = []
    if "stages" in stated:
        is_a_cap = stated["stages_in"] == "rate" and saved and profile_from(saved).is_open
        gone += [*_SWEEP, "rate", "shape", "peak", *([] if is_a_cap else ["slots"])]
    elif "sweep" in stated:
        gone += _STAGES
    elif "rate" in stated or (
        "slots" in stated and "slots" in (saved.get("stages_in"), saved.get("sweep"))
    ):
        gone += [*_STAGES, *_SWEEP]
    if "rate" in stated or "rate" in (stated.get("stages_in"), stated.get("sweep")):
        gone.append("think_time")
    return {name: value for name, value in saved.items() if name not in gone}


def _thresholds(saved: Fields, stated: Fields) -> Fields:
    """One that is given replaces the profile's for the same figure and percentile."""
    typed = stated.get("thresholds", [])
    taken = {parse_threshold(text)[:2] for text in typed}
    p95 = stated.get("p95_under", None if ("latency", 95) in taken else saved.get("p95_under"))
    taken |= {("latency", 95)} if "p95_under" in stated else set()
    kept = [text for text in saved.get("thresholds", []) if parse_threshold(text)[:2] not in taken]
    return {"thresholds": [*kept, *typed], "p95_under": p95}


def _lacking(profile: Profile) -> dict[str, str]:
    """The options that this profile has no use for, each with what it goes with."""
    lacking = {} if profile.is_open else {"poisson": "--rate"}
    if profile.shape == "constant":
        lacking["peak"] = "--shape"
    if profile.shape != "steps":
        lacking["steps"] = "--shape steps"
    return lacking
