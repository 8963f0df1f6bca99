"""What the body of a request says about its size in tokens."""

from typing import Any

import msgspec

from scheduler.core.tokens import NOT_STATED
from scheduler.spec import JobSpec

_MOST = 10**9


class _Body(msgspec.Struct, gc=False):
    model: Any = None
    messages: msgspec.Raw = msgspec.Raw()
    prompt: msgspec.Raw = msgspec.Raw()
    input: msgspec.Raw = msgspec.Raw()
    contents: msgspec.Raw = msgspec.Raw()
    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    generation_config: Any = msgspec.field(default=None, name="generationConfig")
    n: Any = None


_decode = msgspec.json.Decoder(_Body).decode


def size_of(spec: JobSpec) -> tuple[int, int] | None:
    """Its bytes and its output cap, if it looks like a request to a language model."""
    data = spec.json or (spec.body or "").encode()
    try:
        body = _decode(data)
    except (msgspec.DecodeError, RecursionError):
        return None
    caps = [body.max_tokens, body.max_completion_tokens, body.max_output_tokens]
    if isinstance(body.generation_config, dict):
        caps.append(body.generation_config.get("maxOutputTokens"))
    cap = next((cap for cap in caps if type(cap) is int and cap >= 0), None)
    has_text = body.prompt or body.input
    if not (body.messages or body.contents or (has_text and (body.model or cap is not None))):
        return None
    if cap is None and "embed" in f"{spec.url} {body.model}":
        cap = 0
    if cap and type(body.n) is int and body.n > 1:
        cap *= body.n
    return len(data), NOT_STATED if cap is None else min(cap, _MOST)
