"""Limits as Redis holds them: a small JSON text for each lane, and nothing else of the settings."""

import json
from typing import Any

from scheduler.core.limits import Rate, Unit
from scheduler.model.settings import RATE_FIELDS, Rules, Settings

RUN_GATE = ""


def figures_of(settings: Settings) -> dict[str, str]:
    tables: dict[str, Rules] = {RUN_GATE: settings, **settings.lanes}
    return {limiter: _text_of(rules) for limiter, rules in tables.items()}


def _text_of(rules: Rules) -> str:
    limits = rules.limits()
    windows = [[unit, *rate] for unit, rates in enumerate(limits.windows()) for rate in rates]
    stated = {"slots": limits.slots, "burst": limits.burst}
    return json.dumps({"windows": windows, **{k: v for k, v in stated.items() if v}})


def changes_of(text: str) -> dict[str, Any]:
    figures = json.loads(text)
    changes = {"slots": figures.get("slots"), "burst": figures.get("burst")}
    for unit, field in enumerate(RATE_FIELDS):
        changes[field] = [str(Rate(*w[1:])) for w in figures["windows"] if w[0] == unit] or None
    return changes


def describe_window(text: str, number: int) -> str:
    unit, amount, period = json.loads(text)["windows"][number - 1]
    return f"{Rate(amount, period)} {Unit(unit).label if unit else ''}".strip()


def describe_figures(text: str) -> str:
    figures = json.loads(text)
    parts = [describe_window(text, number + 1) for number in range(len(figures["windows"]))]
    parts += [f"{name} {figures[name]}" for name in ("slots", "burst") if name in figures]
    return ", ".join(parts) or "no limits"
