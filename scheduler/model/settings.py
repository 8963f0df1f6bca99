"""The settings of a run, as written in TOML and kept in the run file.

`Settings` holds only what was written, so that a value that is not set can be inherited;
`config.lanes` works out what is in force. Files, options and live edits are all plain tables. They
are laid over one another with `overlay`, and the whole is then checked by `settings_from`. A change
gives a new object, so one that is refused leaves nothing half applied.
"""

from collections.abc import Callable, Mapping
from datetime import time
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from scheduler.core.limits import MAX_SLOTS, Limits, Unit, parse_duration, parse_rate
from scheduler.core.tokens import Accounting
from scheduler.model.credentials import is_credential
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.json_fields import parse_path
from scheduler.model.local_time import parse_day, parse_time_of_day
from scheduler.model.spec import check_header, origin_of

SETTINGS_VERSION = 1
DEFAULT_SLOTS = 10
ADAPTIVE_SLOTS = 256
EVERY_LANE = "*"
RATE_FIELDS = ("rates", "tokens", "input_tokens", "output_tokens")
LIMIT_FIELDS = ("slots", "burst", *RATE_FIELDS)
SCHEDULED_FIELDS = ("rates", "slots", "tokens", "paused")
MOST_SCHEDULE_ENTRIES = 200

Count = Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
Duration = float | str
Dollars = Annotated[float, Meta(ge=0, le=10**9)]


class SettingError(ValueError):
    """A setting is wrong. `path` names it, as in `lanes.openai.rates`."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}" if path else cause)
        self.path = path
        self.cause = cause


class _Table(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Success(_Table):
    """What a reply must have to count as a success. Every part that is set must hold."""

    statuses: list[Annotated[int, Meta(ge=0, le=999)]] | None = None
    text: str | None = None
    json_field: str | None = None
    equals: str | int | float | bool | None = None


class Prices(_Table):
    """What the far side charges, in dollars."""

    input_per_million: Dollars = 0
    output_per_million: Dollars = 0
    per_request: Dollars = 0
    per_slot_minute: Dollars = 0
    free: bool = False  # prices of 0 are meant, so a budget accepts them


class Rules(_Table):
    """The settings that both the run and a lane can have. None or empty means not set.

    Limits belong to the level that sets them. A lane inherits the rest from the run.
    """

    slots: Count | None = None
    rates: list[str] = []
    burst: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    tokens: list[str] = []
    input_tokens: list[str] = []
    output_tokens: list[str] = []

    retries: Annotated[int, Meta(ge=0, le=1000)] | None = None
    timeout: Duration | None = None
    repeatable: bool | None = None
    breaker: bool | None = None
    give_up_after: Duration | None = None
    arrival_margin: Duration | None = None
    success: Success | None = None

    base_url: str | None = None
    headers: dict[str, str] = {}
    idempotency_key: bool | None = None
    follow_redirects: bool | None = None
    max_reply_bytes: Annotated[int, Meta(ge=1, le=900_000_000)] | None = None
    save_to: str | None = None
    transport: Literal["pyreqwest", "httpx"] | None = None
    http2: bool | None = None
    proxy: str | None = None
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None

    env: dict[str, str] = {}
    retry_codes: list[int] | None = None
    throttle_codes: list[int] | None = None
    handler: str | None = None

    provider: str | None = None
    token_command: list[str] | None = None
    accounting: Accounting | None = None
    prices: Prices | None = None
    max_job_tokens: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    learn_limits: bool | None = None
    use_at_most: Annotated[int, Meta(ge=1, le=100)] | None = None
    adaptive: bool | None = None

    def limits(self) -> Limits:
        texts = (self.rates, self.tokens, self.input_tokens, self.output_tokens)
        return _limits(self.slots, self.burst, *map(tuple, texts))


@lru_cache(maxsize=1024)
def _limits(slots: int | None, burst: int | None, *texts: tuple[str, ...]) -> Limits:
    """Equal limits are mostly the same object, which is quick to compare for many lanes."""
    rates, tokens, inputs, outputs = (tuple(dict.fromkeys(map(parse_rate, each))) for each in texts)
    return Limits(slots, rates, burst, tokens, inputs, outputs)


class LaneSettings(Rules):
    """One lane's table of settings. It is also bound by the limits of the lanes it `shares`."""

    shares: list[str] = []


class ScheduleEntry(_Table, kw_only=True, rename={"start": "from", "end": "to"}):
    """Limits, or a pause, for a part of the day in local time. None or empty means not set."""

    start: str
    end: str
    days: list[str] = []  # on which it starts; empty for every day
    lane: str | None = None  # None for the whole run
    rates: list[str] = []
    slots: Count | None = None
    tokens: list[str] = []
    paused: bool | None = None


class Temporary(msgspec.Struct, frozen=True):
    """The operator's value for one field of a lane or of the run, until a time since the epoch."""

    lane: str | None
    field: str
    value: Any
    until: float
    hides: Any = None  # the schedule's value, if it was given for that stretch alone
    is_shared_stretch: bool = False  # it stands for the schedule of another instance


class Settings(Rules):
    """All the settings of a run: its own, and a table for each lane.

    `settings_from` and `changed` give checked ones. Treat them as fixed, since they are shared.
    """

    version: int = SETTINGS_VERSION
    aging: Duration | None = None
    unattended: bool = False
    budget: Dollars | None = None
    share: str | None = None
    share_as: str | None = None
    workers: str | None = None
    metrics: str | None = None
    schedule: list[ScheduleEntry] = []
    lanes: dict[str, LaneSettings] = {}

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return {**fields, "version": SETTINGS_VERSION}

    def changed(self, changes: Mapping[str, Any], lane: str | None = None) -> "Settings":
        """A checked copy. None clears a setting."""
        if lane is None and "lanes" in changes:
            return settings_from(overlay(self.as_dict(), changes))
        if lane is None:  # There may be thousands of tables, and those need no second check.
            own = settings_from(overlay(replace(self, lanes={}).as_dict(), changes))
            return replace(own, lanes=self.lanes)
        # A lane's first own setting must not cost it what every lane is given.
        base = lane_settings(self, lane)
        if lane not in self.lanes and changes.get("base_url"):  # Its keys are for another address.
            plain = {name: v for name, v in base.headers.items() if not is_credential(name, v)}
            base = replace(base, headers=plain, token_command=None)
        table = _lane_from(overlay(msgspec.to_builtins(base), changes), lane)
        settings = replace(self, lanes={**self.lanes, lane: table})
        _check_shares(settings, lane, table.shares)
        return settings


def lane_settings(settings: Settings, name: str) -> LaneSettings:
    """The lane's own table, or else the one for every lane."""
    return settings.lanes.get(name) or settings.lanes.get(EVERY_LANE) or LaneSettings()


def rules_of(settings: Settings, lane: str | None) -> Rules:
    """The table that states the limits of a lane, or of the run."""
    return settings if lane is None else lane_settings(settings, lane)


def with_default_slots(settings: Settings) -> Settings:
    """The run's default never cuts below what its lanes were given."""
    if settings.slots is not None:
        return settings
    lanes = settings.lanes.values()
    adapts = settings.adaptive or any(lane.adaptive for lane in lanes)
    asked = {name: lane.slots or 0 for name, lane in settings.lanes.items()}
    for entry in settings.schedule:
        if entry.lane is not None:
            asked[entry.lane] = max(asked.get(entry.lane, 0), entry.slots or 0)
    slots = max(ADAPTIVE_SLOTS if adapts else DEFAULT_SLOTS, sum(asked.values()))
    return settings.changed({"slots": min(slots, MAX_SLOTS)})


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged, other values replaced, and None removes a key."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            below = merged.get(key)
            below = below if isinstance(below, Mapping) else {}
            if key == "headers":
                replaced = {name.lower() for name in value}
                below = {name: v for name, v in below.items() if name.lower() not in replaced}
            merged[key] = overlay(below, value)
        else:
            merged[key] = [value] if key in RATE_FIELDS and isinstance(value, str) else value
    return merged


def settings_from(fields: Mapping[str, Any]) -> Settings:
    """Checked settings, from plain values. Raises SettingError."""
    version = fields.get("version", SETTINGS_VERSION)
    if isinstance(version, int) and version > SETTINGS_VERSION:
        raise SettingError("version", f"format {version} needs a newer Sluiceway")
    fields = overlay({}, fields)
    lanes = fields.get("lanes")
    # Lanes are converted one by one, because msgspec's errors do not name a table's keys.
    for name, lane in lanes.items() if isinstance(lanes, dict) else ():
        _lane_from(lane, name)
    if isinstance(entries := fields.get("schedule"), list | tuple):
        if len(entries) > MOST_SCHEDULE_ENTRIES:
            raise SettingError("schedule", f"it can have at most {MOST_SCHEDULE_ENTRIES} entries")
        fields["schedule"] = [_entry_from(each, number) for number, each in enumerate(entries)]
    settings: Settings = _convert(fields, Settings, "")
    _check_rules(settings, "")
    _check("aging", parse_duration, settings.aging)
    for name, lane in settings.lanes.items():
        _check_shares(settings, name, lane.shares)
    return settings


def _lane_from(fields: object, name: str) -> LaneSettings:
    table: LaneSettings = _convert(fields, LaneSettings, f"lanes.{name}.")
    _check_rules(table, f"lanes.{name}.")
    return table


def _entry_from(fields: object, number: int) -> Any:
    """One entry of a schedule, checked, as plain values."""
    prefix = f"schedule[{number}]."
    if isinstance(fields, Mapping):
        fields = overlay({}, fields)
        for key in ("from", "to"):
            if isinstance(fields.get(key), time):  # TOML has such a type, for a time in no quotes.
                fields[key] = fields[key].isoformat()
            elif key not in fields:
                raise SettingError(prefix + key, "give a time of day, such as 19:00")
    entry: ScheduleEntry = _convert(fields, ScheduleEntry, prefix)
    _check(prefix + "from", parse_time_of_day, entry.start)
    _check(prefix + "to", parse_time_of_day, entry.end)
    for day in entry.days:
        _check(prefix + "days", parse_day, day)
    _check_rates(entry, prefix)
    if entry.lane is not None and not entry.lane.strip():
        raise SettingError(prefix + "lane", "name a lane, or leave it out for the whole run")
    if all(getattr(entry, field) in (None, []) for field in SCHEDULED_FIELDS):
        raise SettingError(prefix + "rates", "give a rate, slots or tokens, or make it a pause")
    return msgspec.to_builtins(entry)


def _convert(fields: object, kind: type[_Table], prefix: str) -> Any:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        text = explain_decode_error(error)
        path, _, cause = text.partition(": ") if " - at " in str(error) else ("", "", text)
        if cause.startswith("unknown field"):
            path = ".".join(filter(None, [path, cause.split("'")[1]]))
            cause = "there is no such setting"
        raise SettingError((prefix + path).rstrip("."), cause) from None


def _check(path: str, parse: Callable[[Any], object], value: object) -> None:
    try:
        if value is not None:
            parse(value)
    except ValueError as error:
        raise SettingError(path, str(error)) from None


def _check_rates(table: _Table, prefix: str) -> None:
    for unit, field in zip(Unit, RATE_FIELDS, strict=True):
        for text in getattr(table, field, ()):
            _check(prefix + field, partial(parse_rate, unit=unit), text)


def _check_rules(rules: Rules, prefix: str) -> None:
    _check_rates(rules, prefix)
    for field in ("timeout", "give_up_after", "arrival_margin"):
        _check(prefix + field, parse_duration, getattr(rules, field))
    for header in rules.headers.items():
        _check(prefix + "headers", lambda pair: check_header(*pair), header)
    _check(prefix + "base_url", origin_of, rules.base_url)
    _check(prefix + "success.json_field", parse_path, rules.success and rules.success.json_field)
    if rules.burst is not None and not rules.rates:
        raise SettingError(prefix + "burst", "a burst needs a rate to spread")
    if rules.client_key and not rules.client_cert:
        raise SettingError(prefix + "client_key", "a key needs a client_cert")


def _check_shares(settings: Settings, name: str, shares: list[str]) -> None:
    path = f"lanes.{name}.shares"
    if shares and name == EVERY_LANE:
        raise SettingError(path, "limits common to every lane belong at the top of the settings")
    for other in shares:
        if other in (name, EVERY_LANE) or other not in settings.lanes:
            raise SettingError(path, f"there is no other lane named {other!r}")
