"""The body of a chat request, from a plain form."""

import json
from typing import Any

from scheduler.providers.presets import Provider


def chat_template(
    provider: Provider, model: str, system: str, prompt: str, max_tokens: int, stream: bool
) -> str:
    cap: Any = max_tokens
    for name in reversed(provider.cap_field.split(".")):
        cap = {name: cap}
    body: dict[str, Any] = {"model": model, **cap}
    messages = [{"role": "user", "content": prompt}]
    if system and provider.style == "anthropic":
        body["system"] = system
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    if stream or provider.style == "ollama":  # Ollama streams unless it is told not to.
        body["stream"] = stream
    if stream and provider.style == "openai":
        body["stream_options"] = {"include_usage": True}
    return json.dumps(body | {"messages": messages}, indent=2, ensure_ascii=False)
