"""The limits that a reply's headers advertise.

Servers say the same three things in many spellings: the limit, what remains of it, and when it
resets. Most use a family of three headers. The IETF drafts use one structured `RateLimit` header,
and Shopify gives "used/size". Each becomes an `Advertised`, and `core.advertised_limit` decides
what to do about it.

A reset can be seconds, a duration such as `6m0s`, a date, or seconds or milliseconds since the
epoch; numbers are told apart by their size. A moment is turned into a wait by the server's own
clock if its `Date` shows that ours is off. Azure adds the length of its window, and may then leave
the reset out, which is at most that far off.
"""

import re
from collections.abc import Iterator, Mapping

from scheduler.core.advertised_limit import Advertised
from scheduler.core.limits import MAX_COUNT, MAX_SECONDS, Unit
from scheduler.providers.delays import decimal, go_duration, server_time, timestamp

_UNITS = {
    "requests": Unit.REQUESTS,
    "tokens": Unit.TOKENS,
    "project-tokens": Unit.TOKENS,
    "input-tokens": Unit.INPUT_TOKENS,
    "output-tokens": Unit.OUTPUT_TOKENS,
}
# The names of limit, remaining and reset differ by one word, marked {}.
_FAMILIES = [
    *((f"x-ratelimit-{{}}-{name}", unit) for name, unit in _UNITS.items()),
    *((f"anthropic-ratelimit-{name}-{{}}", unit) for name, unit in _UNITS.items()),
    ("x-ratelimit-{}", Unit.REQUESTS),
    ("x-rate-limit-{}", Unit.REQUESTS),
    ("ratelimit-{}", Unit.REQUESTS),
]
_BY_REMAINING = {pattern.format("remaining"): (pattern, unit) for pattern, unit in _FAMILIES}
_SHOPIFY = "x-shopify-shop-api-call-limit"
_MARKERS = frozenset({*_BY_REMAINING, "ratelimit", _SHOPIFY})
_SHOPIFY_DRAIN_SECONDS = 20.0
_PARAMETER = re.compile(r'([a-z]+)=("[^"]*"|[^;,\s]*)')


def advertised(headers: Mapping[str, str], wall: float) -> list[Advertised]:
    """`headers` has lower-case names. Anything malformed or negative is passed over."""
    found: list[Advertised | None] = []
    for name in sorted(_MARKERS.intersection(headers)):
        if name == "ratelimit":
            found += _structured(headers)
        elif name == _SHOPIFY:
            found.append(_shopify(headers[name]))
        else:
            found.append(_family(*_BY_REMAINING[name], headers, wall))
    return [each for each in found if each is not None]


def _build(
    name: str,
    unit: Unit,
    limit: float | None,
    remaining: float | None,
    reset: float | None,
    period: float | None = None,
    *,
    from_receipt: bool = False,
) -> Advertised | None:
    if remaining is None or limit == 0 or max(remaining, limit or 0) > MAX_COUNT:
        return None
    if reset is not None:
        reset = min(max(reset, 0.0), MAX_SECONDS)
    whole = None if limit is None else max(int(limit), 1)
    period = period if period and period <= MAX_SECONDS else None
    return Advertised(name, unit, whole, int(remaining), reset, period, from_receipt)


def _family(pattern: str, unit: Unit, headers: Mapping[str, str], wall: float) -> Advertised | None:
    limit_text, _, policies = headers.get(pattern.format("limit"), "").partition(",")
    limit = decimal(limit_text.partition(";")[0])
    remaining = decimal(headers[pattern.format("remaining")])
    if limit is None and limit_text:
        return None
    if (
        remaining
        and unit is not Unit.REQUESTS
        and pattern.startswith("anthropic")
        and remaining % 1000 == 0
    ):
        remaining -= 500  # It is rounded to the nearest thousand.
    text = headers.get(pattern.format("reset-after")) or headers.get(pattern.format("reset"), "")
    reset, moment = decimal(text), None
    if reset is None:
        reset = go_duration(text)
        moment = timestamp(text) if reset is None else None
    elif reset >= 1e9:
        moment = reset / 1000 if reset >= 1e12 else reset
    if moment is not None:
        reset = moment - server_time(headers, wall)
    period = _period_of(limit, f"{policies},{headers.get('ratelimit-policy', '')}")
    if renewal := decimal(headers.get(pattern.format("renewalperiod"))):
        period, reset = renewal, renewal if reset is None else reset
    name = pattern.replace("-{}", "")
    return _build(name, unit, limit, remaining, reset, period, from_receipt=moment is not None)


def _items(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    for item in text.split(",")[:20]:
        name, _, parameters = item.partition(";")
        yield name.strip().strip('"'), dict(_PARAMETER.findall(parameters))


def _period_of(limit: float | None, policies: str) -> float | None:
    matching = (values for name, values in _items(policies) if limit and decimal(name) == limit)
    return decimal(next(matching, {}).get("w"))


def _structured(headers: Mapping[str, str]) -> Iterator[Advertised | None]:
    text, policy_text = headers["ratelimit"], headers.get("ratelimit-policy", "")
    if "remaining=" in text:
        values = {key: decimal(value) for key, value in _PARAMETER.findall(text)}
        limit, remaining, reset = map(values.get, ("limit", "remaining", "reset"))
        period = _period_of(limit, policy_text)
        yield _build("ratelimit", Unit.REQUESTS, limit, remaining, reset, period)
        return
    policies = dict(_items(policy_text))
    for name, state in _items(text):
        policy = policies.get(name, {})
        if policy.get("qu", "requests").strip('"') == "requests":
            limit, period = decimal(policy.get("q")), decimal(policy.get("w"))
            remaining, reset = decimal(state.get("r")), decimal(state.get("t"))
            yield _build(f"ratelimit-{name[:40]}", Unit.REQUESTS, limit, remaining, reset, period)


def _shopify(text: str) -> Advertised | None:
    used, _, size = (decimal(part) for part in text.partition("/"))
    if used is None or not size:
        return None
    reset = _SHOPIFY_DRAIN_SECONDS * used / size
    return _build(_SHOPIFY, Unit.REQUESTS, size, max(size - used, 0), reset, _SHOPIFY_DRAIN_SECONDS)
