"""Limits as Redis holds them: a small JSON text for each lane, and nothing else of the settings.

Redis enforces the limits in force. Where those are not the stated ones, the text also has the
stated ones, and when each field goes back. So another instance does not take a night's rate for
its own setting, and puts the day's back even if the instance with the schedule has gone.
"""

import json
from collections.abc import Iterable
from typing import Any

from scheduler.config.overrides import InForce
from scheduler.core.limits import Rate, Unit
from scheduler.model.settings import RATE_FIELDS, Rules, Temporary, rules_of

RUN_GATE = ""


def figures_of(in_force: InForce, also: Iterable[str] = ()) -> dict[str, str]:
    """For the run, for each lane that has limits of its own, and for the lanes in `also`."""
    names = [RUN_GATE, *in_force.settings.lanes, *filter(None, in_force.named), *also]
    return {name: _text_of(in_force, name or None) for name in dict.fromkeys(names)}


def _text_of(in_force: InForce, lane: str | None) -> str:
    level = in_force.level(lane)
    figures = _figures_in(level.rules)
    if level.overrides:
        figures["stated"] = _figures_in(rules_of(in_force.settings, lane))
        figures["until"] = {field: each.until for field, each in level.overrides.items()}
        figures["scheduled"] = [
            field
            for field in level.overrides
            if in_force.stretch(lane, field) or in_force.shared_stretch(lane, field)
        ]
    return json.dumps(figures)


def _figures_in(rules: Rules) -> dict[str, Any]:
    limits = rules.limits()
    windows = [[unit, *rate] for unit, rates in enumerate(limits.windows()) for rate in rates]
    stated = {"slots": limits.slots, "burst": limits.burst}
    return {"windows": windows, **{k: v for k, v in stated.items() if v}}


def changes_of(text: str, rules: Rules) -> dict[str, Any]:
    """What would make `rules` state the same limits as the text does."""
    figures = json.loads(text)
    theirs, ours = _fields_in(figures.get("stated", figures)), _fields_in(_figures_in(rules))
    return {field: value for field, value in theirs.items() if value != ours[field]}


def temporaries_in(text: str, lane: str | None) -> list[Temporary]:
    figures = json.loads(text)
    values = _fields_in(figures)
    return [
        Temporary(lane, field, values[field], until, None, field in figures["scheduled"])
        for field, until in figures.get("until", {}).items()
    ]


def _fields_in(figures: dict[str, Any]) -> dict[str, Any]:
    fields = {"slots": figures.get("slots"), "burst": figures.get("burst")}
    for unit, field in enumerate(RATE_FIELDS):
        fields[field] = [str(Rate(*w[1:])) for w in figures["windows"] if w[0] == unit]
    return fields


def describe_window(text: str, number: int) -> str:
    unit, amount, period = json.loads(text)["windows"][number - 1]
    return f"{Rate(amount, period)} {Unit(unit).label if unit else ''}".strip()


def describe_figures(text: str) -> str:
    figures = json.loads(text)
    parts = [describe_window(text, number + 1) for number in range(len(figures["windows"]))]
    parts += [f"{name} {figures[name]}" for name in ("slots", "burst") if name in figures]
    return ", ".join(parts) or "no limits"
