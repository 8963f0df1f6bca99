"""What a batch is likely to cost and how long it will take, before it starts.

The first rows stand for all of them. Tried rows, where there are any, replace the guesses. A limit
that the server has yet to reveal cannot be counted, so the time errs on the short side.
"""

from collections import Counter
from collections.abc import Sequence
from math import ceil, isfinite
from statistics import fmean
from typing import NamedTuple

from scheduler.api.answers import BatchRow, State
from scheduler.config.lanes import lane_config
from scheduler.core.limits import Cost, Limits, Rate, Unit
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules
from scheduler.core.tokens import NOT_STATED, Estimator, JobSize, Usage
from scheduler.model.inputs import Recipe
from scheduler.model.settings import Settings, with_default_slots
from scheduler.model.wording import dollars
from scheduler.session.preview import Preview

_BYTES_IN_A_TOKEN = 4
_FREE_ANSWER = 256  # tokens
_TEXT_CELL, _SHORT_CELL = 30, 8
_MOST_LANES = 50


class Estimate(NamedTuple):
    """None is unknown. `most_dollars` is for one attempt at each row, each as dear as it can be."""

    dollars: float | None
    most_dollars: float | None
    seconds: float | None
    limits: str


class _Measured(NamedTuple):
    """The means of the tried rows."""

    dollars: float | None
    seconds: float | None
    tokens: float | None


def estimate(found: Preview, settings: Settings, rows: int, tried: Sequence[BatchRow]) -> Estimate:
    """For `rows` rows that are yet to be sent."""
    settings = with_default_slots(settings)
    shares = Counter(lane for lane, _ in found.sizes).most_common(_MOST_LANES)
    lanes = {lane: lane_config(settings, lane).rules for lane, _ in shares}
    words = _in_words(settings, lanes)
    sizes = [(lane, size) for lane, size in found.sizes if lane in lanes]
    if not sizes:
        return Estimate(None, None, None, words)
    good = [row for row in tried if row.state is State.SUCCEEDED and row.answer]
    measured = _Measured(
        _mean([row.cost for row in good if row.cost]),
        _mean([row.took for row in good if row.took is not None]),
        _mean([row.tokens for row in good if row.tokens]),
    )
    usages = [_likely_usage(size, found.recipe) for _, size in sizes]
    if measured.tokens and (guessed := fmean(each.input + each.output for each in usages)):
        scale = measured.tokens / guessed
        usages = [Usage(round(u.input * scale), round(u.output * scale)) for u in usages]
    costs: dict[str, list[Cost]] = {lane: [] for lane in lanes}
    likely, most = [], []
    for (lane, size), usage in zip(sizes, usages, strict=True):
        policy = lanes[lane].policy
        costs[lane].append(_counted(size, usage, policy))
        if pricing := policy.pricing:
            most.append(pricing.bound(size))
            lacks_tokens = not usage.input and (pricing.per_input_token or pricing.per_output_token)
            if not lacks_tokens and (measured.seconds is not None or not pricing.per_second):
                for_time = (measured.seconds or 0) * pricing.per_second
                likely.append(
                    pricing.of_tokens(usage) + size.requests * pricing.per_request + for_time
                )
    each = measured.dollars or (fmean(likely) if len(likely) == len(sizes) else None)
    is_bounded = len(most) == len(sizes) and all(map(isfinite, most))
    times = [
        _time(settings.limits(), (), [c for own in costs.values() for c in own], rows, measured)
    ]
    for lane, count in shares:
        limits, policy = lanes[lane][:2]
        own_rows = round(rows * count / len(found.sizes))
        times.append(_time(limits, policy.judged_over, costs[lane], own_rows, measured))
    return Estimate(
        None if each is None else each * rows,
        max(fmean(most), each or 0) * rows if is_bounded else None,
        max(times) or None,
        words,
    )


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None


def _likely_usage(size: JobSize, recipe: Recipe) -> Usage:
    if not size.text_bytes:
        return Usage(max(size.tokens, 0), 0)
    asked = [column for column in recipe.columns if column.path is None]
    cells = (_TEXT_CELL if c.type == "text" and not c.one_of else _SHORT_CELL for c in asked)
    output = sum(cells) or _FREE_ANSWER
    if size.output_cap != NOT_STATED:
        output = min(output, size.output_cap)
    return Usage(ceil(size.text_bytes / _BYTES_IN_A_TOKEN) + size.media_tokens, output)


def _counted(size: JobSize, usage: Usage, policy: Policy) -> Cost:
    """What stays charged against the limits."""
    estimator = Estimator()
    estimator.accounting = policy.accounting
    return estimator.actual_cost(size._replace(text_bytes=0), usage)


def _time(
    limits: Limits, spans: tuple[float, ...], costs: list[Cost], rows: int, measured: _Measured
) -> float:
    """Under one set of limits. It is 0 if nothing is known."""
    took, waits = measured.seconds or 0, [0.0]
    for unit, rates in zip(Unit, limits.windows(), strict=True):
        if each := fmean(cost[unit] for cost in costs) if rates else 0:
            burst = limits.burst if unit == 0 else None
            finer = [part for rate in rates for part in rate.slices(spans)] if unit == 0 else []
            waits += [_last_start(rate, each, rows) for rate in (*rates, *finer)]
            if burst:
                waits.append((rows * each - burst) * min(r.period / r.amount for r in rates))
    rounds = ceil(rows / limits.slots) if limits.slots else 0
    return max(max(waits) + took, rounds * took) if rows else 0


def _last_start(rate: Rate, each: float, rows: int) -> float:
    """A window's whole amount may start at once."""
    return (rows - 1) // max(int(rate.amount / each), 1) * rate.period


def _in_words(settings: Settings, lanes: dict[str, LaneRules]) -> str:
    run, own = settings.limits(), {rules.limits for rules in lanes.values()}
    lane = own.pop() if len(own) == 1 else Limits()
    each = " in each lane" if len(lanes) > 1 else ""
    slots = [run.slots, None if each else lane.slots]
    parts = [f"{min(filter(None, slots), default=0):,} at once"]
    for limits, where in ((run, ""), (lane, each)):
        for unit, rates in zip(Unit, limits.windows(), strict=True):
            parts += [f"{str(rate).replace('/', f' {unit.label}/')}{where}" for rate in rates]
    if own:
        parts.append("each lane's own limits")
    if not (own or run.rates or lane.rates):
        is_learning = any(rules.policy.learned_share for rules in lanes.values()) or not lanes
        parts.append("the rate that the server allows" if is_learning else "no rate limit")
    if settings.budget is not None:
        parts.append(f"a budget of {dollars(settings.budget)}")
    return ", ".join(parts)
