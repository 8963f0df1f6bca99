"""Provider presets, which are data in `resources/providers.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec

from scheduler.core.tokens import Accounting
from scheduler.model.credentials import is_credential


class Provider(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One API's address, way of passing a key, and habits. It names a key, and never holds one."""

    title: str
    name: str = ""
    base_url: str | None = None
    auth_header: str = "Authorization"
    auth_prefix: str = "Bearer "
    key_name: str | None = None
    headers: dict[str, str] = {}
    timeout: str = "60s"
    accounting: Accounting = "used"
    retry_statuses: list[int] = []
    style: Literal["openai", "anthropic"] | None = None
    chat_path: str = "/v1/chat/completions"
    cap_field: str = "max_tokens"
    plan: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """What `--preset` applies."""
        return {"provider": self.name, **self.plan}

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


@cache
def provider_presets() -> dict[str, Provider]:
    tables = tomllib.loads(files("resources").joinpath("providers.toml").read_text("utf-8"))
    return {
        name: msgspec.convert({**table, "name": name}, Provider) for name, table in tables.items()
    }
