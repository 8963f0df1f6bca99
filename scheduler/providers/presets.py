"""Provider presets, which are data in `resources/providers.toml`."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec

from scheduler.core.tokens import Accounting
from scheduler.model.credentials import is_credential
from scheduler.model.spec import JobSpec, origin_of
from scheduler.providers import graphql
from scheduler.providers.error_rules import ErrorRule, Status

_READING_METHODS = ("GET", "HEAD", "OPTIONS")


class Structured(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One way in which a provider takes a schema for the answer, and when it can be used."""

    form: str  # one of `common.forms`
    models: tuple[str, ...] = ("*",)
    is_shown: bool = False  # The model sees the schema, so the prompt need not repeat it.
    can_stream: bool = True
    takes_quotes: bool = True  # in a name or an option


class ModelList(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a provider lists its models, and the fields of that reply."""

    path: str = "/v1/models"
    items: str = "data"
    name: str = "id"
    prefix: str = ""  # that is no part of a name
    more: str | None = None  # It is true while there is another page,
    cursor: str | None = None  # which is asked for with this field's value
    cursor_parameter: str | None = None  # in this parameter.


class Provider(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """One API's address, way of passing a key, and habits. It names a key, and never holds one."""

    title: str
    name: str = ""
    base_url: str | None = None
    hosts: list[str] = []
    roots: Annotated[list[str], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: ["/v1"]
    )
    base_paths: list[str] = []
    auth_header: str = "Authorization"
    auth_prefix: str = "Bearer "
    key_name: str | None = None
    headers: dict[str, str] = {}
    timeout: str = "60s"
    accounting: Accounting = "used"
    judged_over: tuple[float, ...] = ()
    write_cost: int = 1
    states_cost: bool = False
    graphql_path: str | None = None
    retry_statuses: list[Status] = []
    errors: list[ErrorRule] = []
    style: Literal["openai", "anthropic", "ollama"] | None = None
    chat_path: str = "/v1/chat/completions"
    cap_field: str = "max_tokens"
    temperature_field: str = "temperature"
    structured: list[Structured] = []
    models: ModelList = ModelList()
    priced_as: str | None = None  # its id in genai-prices
    plan: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """What `--preset` applies."""
        return {"provider": self.name, **self.plan}

    def only_reads(self, spec: JobSpec) -> bool:
        if spec.http_method in _READING_METHODS:
            return True
        path = (spec.url or "").partition("?")[0].rstrip("/")
        is_graphql = self.graphql_path is not None and path.endswith(self.graphql_path)
        return is_graphql and graphql.is_query(spec)

    def fill_in(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A lane's settings, with this provider's wherever the user gave none."""
        user_headers = fields.get("headers", {})
        headers = dict(self.headers)
        has_key = "token_command" in fields or any(
            is_credential(*pair) for pair in user_headers.items()
        )
        if self.key_name and not has_key:
            headers[self.auth_header] = f"{self.auth_prefix}${{{self.key_name}}}"
        user_names = {name.lower() for name in user_headers}
        headers = {name: value for name, value in headers.items() if name.lower() not in user_names}
        defaults = {"base_url": self.base_url, "timeout": self.timeout}
        return {**defaults, **fields, "headers": headers | user_headers}


class CommonRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What holds for every server, with a preset or without."""

    endpoints: list[str]
    forms: dict[str, dict[str, Any]]
    errors: list[ErrorRule]


def provider_presets() -> dict[str, Provider]:
    return _read()[1]


def common_rules() -> CommonRules:
    return _read()[0]


@lru_cache(maxsize=256)
def provider_at(url: str) -> Provider | None:
    """The provider whose own host the URL names."""
    authority = origin_of(url).authority
    for provider in provider_presets().values():
        own = [origin_of(provider.base_url).authority] if provider.base_url else []
        if any(fnmatchcase(authority, host) for host in (*own, *provider.hosts)):
            return provider
    return None


@cache
def _read() -> tuple[CommonRules, dict[str, Provider]]:
    tables = tomllib.loads(files("resources").joinpath("providers.toml").read_text("utf-8"))
    common = msgspec.convert(tables.pop("common"), CommonRules)
    return common, {
        name: msgspec.convert({**table, "name": name}, Provider) for name, table in tables.items()
    }
