"""Settings as the text of a field, and back."""

import re
import shlex
from typing import Any, NamedTuple

from scheduler.formats.template import split_command


class Field(NamedTuple):
    """How one setting is shown in a form, and how its text is read."""

    name: str  # with a dot for one inside a table
    title: str
    kind: str  # text, whole, number, list, wholes, words, pairs, switch or choice
    hint: str = ""
    only: str = ""  # "run" or "lane"


PAGES = {
    "Limits": (
        Field("slots", "Slots", "whole", "jobs at once"),
        Field("rates", "Rates", "list", "50/min, 10000/day"),
        Field("burst", "Burst", "whole", "spread starts evenly, at most this many together"),
        Field("tokens", "Tokens", "list", "90000/min"),
        Field("input_tokens", "Input tokens", "list", "where the provider counts them apart"),
        Field("output_tokens", "Output tokens", "list", "where the provider counts them apart"),
        Field("shares", "Shares limits of", "list", "other lanes, by name", "lane"),
        Field(
            "aging", "Aging", "text", "10s: a waiting job gains a priority step this often", "run"
        ),
        Field("learn_limits", "Learn limits from replies", "switch", "yes"),
        Field("use_at_most", "Use at most, %", "whole", "of advertised limits: 100"),
        Field("adaptive", "Adaptive", "switch", "no"),
    ),
    "Retries": (
        Field("retries", "Retries", "whole", "2"),
        Field("timeout", "Timeout", "text", "60s, and 1h for commands"),
        Field("repeatable", "Safe to send twice", "switch", "only GET and the like"),
        Field("idempotency_key", "Send an Idempotency-Key", "switch", "no"),
        Field("breaker", "Circuit breaker", "switch", "yes"),
        Field("give_up_after", "Terminal gives up after", "text", "5min"),
        Field("success.statuses", "Success: statuses", "wholes", "any 2xx, or exit code 0"),
        Field("success.text", "Success: text", "text", "that the reply must hold"),
        Field("success.json_field", "Success: JSON field", "text", "data.ok"),
        Field("success.equals", "…which equals", "text", "anything but null or false"),
    ),
    "Connection": (
        Field("provider", "Provider", "choice"),
        Field("base_url", "Base URL", "text", "https://api.example.com"),
        Field("headers", "Headers", "pairs", "Authorization: Bearer ${MY_KEY}"),
        Field("token_command", "Token command", "words", "prints a short-lived token"),
        Field("proxy", "Proxy", "text", "the system's"),
        Field("ca_file", "CA file", "text", "a PEM file, beside the system's roots"),
        Field("client_cert", "Client certificate", "text", "a PEM file"),
        Field("client_key", "Client key", "text", "a PEM file"),
        Field("follow_redirects", "Follow redirects", "switch", "yes"),
        Field("http2", "HTTP/2", "switch", "where offered"),
        Field("transport", "Transport", "choice"),
        Field("max_reply_bytes", "Largest reply, bytes", "whole", "64 MB"),
    ),
    "Cost": (
        Field("budget", "Budget, $", "number", "a hard cap; needs prices and max_tokens", "run"),
        Field("prices.input_per_million", "$ per million input tokens", "number"),
        Field("prices.output_per_million", "$ per million output tokens", "number"),
        Field("prices.per_request", "$ per request", "number"),
        Field("prices.per_slot_minute", "$ per minute in a slot", "number"),
        Field("max_job_tokens", "Max job tokens", "whole", "where a job does not say its most"),
        Field("accounting", "Tokens that stay charged", "choice"),
    ),
    "Commands": (
        Field("handler", "Python handler", "text", "path/to/file.py:name"),
        Field("env", "Environment", "pairs", "API_KEY: ${MY_KEY}"),
        Field("retry_codes", "Exit codes to retry", "wholes", "75"),
        Field("throttle_codes", "Exit codes for throttled", "wholes"),
    ),
    "Other machines": (
        Field("share", "Share limits through", "text", "redis://host:6379/0", "run"),
        Field("share_as", "…under the name", "text", "default", "run"),
        Field("workers", "Dask workers", "text", "tcp://scheduler:8786", "run"),
        Field("metrics", "Prometheus port", "text", "off; 9464 serves it on loopback", "run"),
    ),
}
_KINDS = {field.name: field.kind for page in PAGES.values() for field in page}


def parse_field(name: str, text: str) -> Any:
    """None for an empty field. Raises ValueError."""
    kind, text = _KINDS[name], text.strip()
    if not text:
        return None
    if kind == "list":  # A comma between digits is a thousands mark.
        return [part.strip() for part in re.split(r"(?<!\d),|,(?!\d{3})", text) if part.strip()]
    if kind == "words":
        return split_command(text)
    if kind == "pairs":
        pairs = [line.partition(":") for line in text.splitlines() if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise ValueError("write each line as Name: value")
        return {key.strip(): value.strip() for key, _, value in pairs}
    try:
        if kind == "wholes":
            return [int(part) for part in text.replace(",", " ").split()]
        return {"whole": int, "number": float}.get(kind, str)(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a {'' if kind == 'number' else 'whole '}number"
        ) from None


def show_field(name: str, value: Any) -> str:
    kind = _KINDS[name]
    if value is None:
        return ""
    if kind == "pairs":
        return "\n".join(f"{key}: {text}" for key, text in value.items())
    if kind == "words":
        return shlex.join(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)
