"""The body of a chat request, from a plain form."""

import json
from collections.abc import Sequence
from typing import Any

from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import ModelCall, Recipe
from scheduler.providers.presets import Provider, provider_presets


def model_recipe(call: ModelCall, columns: Sequence[AnswerColumn]) -> Recipe:
    """Its lane is named after the provider. Raises InputError if the call is unsound."""
    provider = provider_presets()[call.provider]
    body = chat_template(
        provider,
        call.name,
        call.system,
        call.prompt,
        call.max_tokens,
        call.stream,
        picture=call.picture,
    )
    return Recipe(
        url=provider.chat_path, body=body, lane=provider.name, model=call, columns=list(columns)
    )


def chat_template(
    provider: Provider,
    model: str,
    system: str,
    prompt: str,
    max_tokens: int,
    stream: bool,
    *,
    picture: str | None = None,
) -> str:
    """`picture` is the column that names a file to show with the prompt."""
    cap: Any = max_tokens
    for name in reversed(provider.cap_field.split(".")):
        cap = {name: cap}
    body: dict[str, Any] = {"model": model, **cap}
    content = _with_picture(provider, prompt, picture) if picture else {"content": prompt}
    messages = [{"role": "user", **content}]
    if system and provider.style == "anthropic":
        body["system"] = system
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    if stream or provider.style == "ollama":  # Ollama streams unless it is told not to.
        body["stream"] = stream
    if stream and provider.style == "openai":
        body["stream_options"] = {"include_usage": True}
    return json.dumps(body | {"messages": messages}, indent=2, ensure_ascii=False)


def _with_picture(provider: Provider, prompt: str, column: str) -> dict[str, Any]:
    data, kind = f"{{{{$base64 {column}}}}}", f"{{{{$type {column}}}}}"
    if provider.style == "ollama":
        return {"content": prompt, "images": [data]}
    picture = {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    if provider.style == "anthropic":
        picture = {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
    return {"content": [picture, {"type": "text", "text": prompt}]}
