"""The body of a chat request, from a plain form."""

import json
import re
from collections.abc import Sequence
from math import isfinite
from typing import Any

from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall, Recipe
from scheduler.model.json_fields import whole_characters
from scheduler.providers.column_asking import asking_for
from scheduler.providers.column_checks import check_columns
from scheduler.providers.presets import Provider, provider_presets

# It stands for a brace that must not open a blank, until that is written as a JSON escape.
_BRACE = "\ud800"
_SECOND_BRACE = re.compile(r"(?<=\{)\{")


def model_recipe(call: ModelCall, columns: Sequence[AnswerColumn]) -> Recipe:
    """Its lane is named after the provider. Raises InputError if the call is unsound."""
    provider = _checked(call)
    try:
        check_columns(columns)
    except ValueError as error:
        raise InputError(str(error)) from None
    fields, instruction = asking_for(columns, provider, call)
    prompt = whole_characters(call.prompt)
    if instruction:
        prompt = f"{prompt.rstrip()}\n\n{_without_blanks(instruction)}"
    body = _body(provider, call, prompt) | _without_blanks(fields)
    text = json.dumps(body, indent=2, ensure_ascii=False).replace(_BRACE, r"\u007b")
    return Recipe(
        url=provider.chat_path, body=text, lane=provider.name, model=call, columns=list(columns)
    )


def _checked(call: ModelCall) -> Provider:
    providers = {name: each for name, each in provider_presets().items() if each.style}
    if call.provider not in providers:
        raise InputError(
            f"{call.provider[:40]!r} is not a provider of models: use one of {', '.join(providers)}"
        )
    if not call.name.strip():
        raise InputError("name the model")
    if not (call.prompt.strip() or call.picture):
        raise InputError("the prompt is empty")
    if call.max_tokens < 1:
        raise InputError("an answer needs at least 1 token")
    if call.temperature is not None and not (isfinite(call.temperature) and call.temperature >= 0):
        raise InputError("the temperature must be 0 or more")
    return providers[call.provider]


def _body(provider: Provider, call: ModelCall, prompt: str) -> dict[str, Any]:
    body: dict[str, Any] = {"model": call.name}
    _put(body, provider.cap_field, call.max_tokens)
    if call.temperature is not None:
        _put(body, provider.temperature_field, call.temperature)
    picture, system = call.picture, whole_characters(call.system)
    content = _with_picture(provider, prompt, picture) if picture else {"content": prompt}
    messages = [{"role": "user", **content}]
    if system and provider.style == "anthropic":
        body["system"] = system
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    if call.stream or provider.style == "ollama":  # Ollama streams unless it is told not to.
        body["stream"] = call.stream
    if call.stream and provider.style == "openai":
        body["stream_options"] = {"include_usage": True}
    return body | {"messages": messages}


def _put(body: dict[str, Any], field: str, value: Any) -> None:
    *tables, name = field.split(".")
    for table in tables:
        body = body.setdefault(table, {})
    body[name] = value


def _without_blanks(value: Any) -> Any:
    """The body is a template, and a column's name or option may have `{{braces}}` of its own."""
    if isinstance(value, dict):
        return {_without_blanks(name): _without_blanks(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_blanks, value))
    return _SECOND_BRACE.sub(_BRACE, whole_characters(value)) if isinstance(value, str) else value


def _with_picture(provider: Provider, prompt: str, column: str) -> dict[str, Any]:
    data, kind = f"{{{{$base64 {column}}}}}", f"{{{{$type {column}}}}}"
    if provider.style == "ollama":
        return {"content": prompt, "images": [data]}
    picture = {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    if provider.style == "anthropic":
        picture = {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
    return {"content": [picture, {"type": "text", "text": prompt}]}
