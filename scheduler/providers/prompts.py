"""The body of a chat request, from a plain form."""

import json
from typing import Any

from scheduler.providers.presets import Provider


def chat_template(
    provider: Provider, model: str, system: str, prompt: str, max_tokens: int, stream: bool
) -> str:
    body: dict[str, Any] = {"model": model, provider.cap_field: max_tokens}
    messages = [{"role": "user", "content": prompt}]
    if system and provider.style == "anthropic":
        body["system"] = system
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    if stream:
        body["stream"] = True
        if provider.style == "openai":
            body["stream_options"] = {"include_usage": True}
    return json.dumps(body | {"messages": messages}, indent=2, ensure_ascii=False)
