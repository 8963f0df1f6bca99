"""The settings in force for one lane, with inheritance and defaults worked out."""

from dataclasses import dataclass
from math import inf
from typing import Any

import msgspec

from scheduler.core.budget import Pricing
from scheduler.core.limits import parse_duration
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules
from scheduler.core.tokens import NOT_STATED
from scheduler.model.credentials import is_credential
from scheduler.model.settings import (
    EVERY_LANE,
    LIMIT_FIELDS,
    LaneSettings,
    Prices,
    Rules,
    SettingError,
    Settings,
    overlay,
)
from scheduler.providers.presets import Provider, provider_presets

DEFAULT_TIMEOUT = 60.0
DEFAULT_COMMAND_TIMEOUT = 3600.0
DEFAULT_MAX_REPLY_BYTES = 64 * 2**20
_DEFAULT_POLICY = Policy()
_INHERITED = frozenset(Rules.__struct_fields__) - frozenset(LIMIT_FIELDS)


@dataclass(frozen=True, slots=True, eq=False)
class LaneConfig:
    options: LaneSettings
    rules: LaneRules
    provider: Provider | None
    timeout: float | None
    arrival_margin: float | None
    max_reply_bytes: int
    plain_headers: dict[str, str]
    # By owner: None for the run's own, else the name of the lane's table.
    credentials: dict[str | None, dict[str, str]]


def lane_config(settings: Settings, name: str, guess: Provider | None = None) -> LaneConfig:
    """`guess` is the provider that the host suggests. It lends its rules, but never a key."""
    table = name if name in settings.lanes else EVERY_LANE
    own = settings.lanes.get(table, LaneSettings())
    inherited = {key: value for key, value in settings.as_dict().items() if key in _INHERITED}
    fields: dict[str, Any] = overlay(inherited, msgspec.to_builtins(own))
    provider = _provider(fields.get("provider"), table)
    if provider is not None:
        fields = provider.fill_in(fields)
    elif guess is not None:
        provider, fields = guess, {"timeout": guess.timeout, **fields}
    options = msgspec.convert(fields, LaneSettings)
    timeout = parse_duration(options.timeout) if options.timeout else None

    # A lane's first own setting copies the table for every lane. Its keys keep their owner.
    for_all = settings.lanes.get(EVERY_LANE, LaneSettings())
    stands_in = (own.base_url, own.provider) == (for_all.base_url, for_all.provider)
    credentials: dict[str | None, dict[str, str]] = {}
    plain_headers = {}
    for header, value in options.headers.items():
        if is_credential(header, value):
            from_run = header not in own.headers and (
                header in settings.headers or not own.provider
            )
            is_copy = stands_in and for_all.headers.get(header) == value
            owner = None if from_run else EVERY_LANE if is_copy else table
            credentials.setdefault(owner, {})[header] = value
        else:
            plain_headers[header] = value
    if options.token_command:
        is_copy = stands_in and own.token_command == for_all.token_command
        owner = None if not own.token_command else EVERY_LANE if is_copy else table
        credentials.setdefault(owner, {})

    patience = parse_duration(options.give_up_after or _DEFAULT_POLICY.give_up_after)
    policy = Policy(
        retries=_DEFAULT_POLICY.retries if options.retries is None else options.retries,
        breaker=options.breaker is not False,
        give_up_after=inf if settings.unattended else patience,
        has_credentials=bool(credentials),
        accounting=options.accounting or (provider.accounting if provider else "used"),
        pricing=_pricing(options, timeout),
        learned_share=None if options.learn_limits is False else (options.use_at_most or 100) / 100,
        adaptive=bool(options.adaptive),
    )
    return LaneConfig(
        options=options,
        rules=LaneRules(own.limits(), policy, _all_shared(settings, name)),
        provider=provider,
        timeout=timeout,
        arrival_margin=parse_duration(options.arrival_margin) if options.arrival_margin else None,
        max_reply_bytes=options.max_reply_bytes or DEFAULT_MAX_REPLY_BYTES,
        plain_headers=plain_headers,
        credentials=credentials,
    )


def _pricing(options: LaneSettings, timeout: float | None) -> Pricing | None:
    prices = options.prices
    if prices is None or prices == Prices():
        return None
    return Pricing(
        prices.input_per_million / 1e6,
        prices.output_per_million / 1e6,
        prices.per_request,
        prices.per_slot_minute / 60,
        timeout or DEFAULT_COMMAND_TIMEOUT,
        NOT_STATED if options.max_job_tokens is None else options.max_job_tokens,
    )


def _provider(name: str | None, table: str) -> Provider | None:
    if name is not None and name not in provider_presets():
        path = "provider" if table == EVERY_LANE else f"lanes.{table}.provider"
        raise SettingError(path, f"{name!r} is not one of {', '.join(provider_presets())}")
    return provider_presets()[name] if name else None


def _all_shared(settings: Settings, name: str) -> tuple[str, ...]:
    """Sharing a lane means sharing whatever that lane shares."""
    reached = [name]
    for lane in reached:
        if lane in settings.lanes:
            reached += [other for other in settings.lanes[lane].shares if other not in reached]
    return tuple(dict.fromkeys(reached[1:]))
