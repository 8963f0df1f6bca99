"""The settings in force for one lane, with inheritance and defaults worked out.

There are three levels: the lane's own table (or `*`, if it has none), then the run's settings, then
the provider's preset, which only fills gaps. Limits are not inherited. The run's limits bind all
lanes together, and a copy in each lane would mean something else.

Merging the levels would lose where each credential was written, and that decides which hosts may
get it. So credentials are kept by their owner, for `routing` to judge.
"""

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
from scheduler.providers.presets import Provider, provider_at, provider_presets

DEFAULT_TIMEOUT = 60.0
DEFAULT_COMMAND_TIMEOUT = 3600.0
DEFAULT_MAX_REPLY_BYTES = 64 * 2**20
_DEFAULT_POLICY = Policy()
_INHERITED = frozenset(Rules.__struct_fields__) - frozenset(LIMIT_FIELDS)


@dataclass(frozen=True, slots=True, eq=False)
class LaneConfig:
    """Everything in force for one lane. It never changes: new settings give a new one.

    `options` is the lane's table laid over the run's and the provider's, and `rules` is the part
    that the core needs. Headers still hold their `${NAME}` references. They are split into plain
    ones, which go with every request, and credentials, which go only where the `Router` allows.
    """

    options: LaneSettings
    rules: LaneRules
    preset: Provider | None  # the one that it names, or that its host suggests
    timeout: float | None
    arrival_margin: float | None
    max_reply_bytes: int
    plain_headers: dict[str, str]
    # By owner: None for the run's own, else the name of the lane's table.
    # The owner of a `token_command` is here even if it has no header.
    credentials: dict[str | None, dict[str, str]]

    @property
    def provider(self) -> Provider | None:
        """Its preset, if that is for language models."""
        return self.preset if self.preset and self.preset.style else None


def lane_config(settings: Settings, name: str, guess: Provider | None = None) -> LaneConfig:
    """`guess` is the provider that the host suggests. It lends its rules, but never a key."""
    table = name if name in settings.lanes else EVERY_LANE
    own = settings.lanes.get(table, LaneSettings())
    fields: dict[str, Any] = overlay(inherited(settings), msgspec.to_builtins(own))
    provider = _provider(fields.get("provider"), table)
    if own.base_url and table != EVERY_LANE:
        guess = provider_at(own.base_url)
    if provider is not None:
        fields = provider.fill_in(fields)
    elif guess is not None:
        provider, fields = guess, {"timeout": guess.timeout, **fields}
    options = msgspec.convert(fields, LaneSettings)
    timeout = parse_duration(options.timeout) if options.timeout else None

    credentials = _credentials_by_owner(settings, table, own, options)
    give_up_after = parse_duration(options.give_up_after or _DEFAULT_POLICY.give_up_after)
    search_for = parse_duration(options.give_up_after or _DEFAULT_POLICY.search_for)
    policy = Policy(
        retries=_DEFAULT_POLICY.retries if options.retries is None else options.retries,
        breaker=options.breaker is not False,
        give_up_after=inf if settings.unattended else give_up_after,
        search_for=inf if settings.unattended else search_for,
        has_credentials=bool(credentials),
        accounting=options.accounting or (provider.accounting if provider else "used"),
        pricing=_pricing(options, timeout),
        learned_share=None if options.learn_limits is False else (options.use_at_most or 100) / 100,
        adaptive=bool(options.adaptive),
        judged_over=host.judged_over if (host := guess or provider) else (),
    )
    return LaneConfig(
        options=options,
        rules=LaneRules(own.limits(), policy, _all_shared(settings, name)),
        preset=provider,
        timeout=timeout,
        arrival_margin=parse_duration(options.arrival_margin) if options.arrival_margin else None,
        max_reply_bytes=options.max_reply_bytes or DEFAULT_MAX_REPLY_BYTES,
        plain_headers={k: v for k, v in options.headers.items() if not is_credential(k, v)},
        credentials=credentials,
    )


def inherited(settings: Settings) -> dict[str, Any]:
    """What the run's own table gives to each lane."""
    fields = msgspec.structs.replace(settings, lanes={}, schedule=[]).as_dict()
    return {key: value for key, value in fields.items() if key in _INHERITED}


def _credentials_by_owner(
    settings: Settings, table: str, own: LaneSettings, options: LaneSettings
) -> dict[str | None, dict[str, str]]:
    """`own` is the lane's table, and `options` is that with all that it inherits."""
    # A lane's first own setting copies the table for every lane. Its keys keep their owner.
    for_all = settings.lanes.get(EVERY_LANE, LaneSettings())
    same_address = (own.base_url, own.provider) == (for_all.base_url, for_all.provider)

    def owner(from_run: bool, same_as_for_all: bool) -> str | None:
        if from_run:
            return None
        return EVERY_LANE if same_address and same_as_for_all else table

    credentials: dict[str | None, dict[str, str]] = {}
    for header, value in options.headers.items():
        if is_credential(header, value):
            from_own_provider = bool(own.provider) and header not in settings.headers
            from_run = header not in own.headers and not from_own_provider
            whose = owner(from_run, for_all.headers.get(header) == value)
            credentials.setdefault(whose, {})[header] = value
    if options.token_command:
        whose = owner(not own.token_command, own.token_command == for_all.token_command)
        credentials.setdefault(whose, {})
    return credentials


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
