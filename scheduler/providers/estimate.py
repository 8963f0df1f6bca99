"""What the body of a request says about the tokens that it can use.

A budget rests on these figures, so each is an upper bound, and whatever is in doubt is reported
as not stated. Only `media_tokens` is a guess, and it serves the token limit alone.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from typing import Any, NamedTuple

from scheduler.core.tokens import NOT_STATED, PLAIN, JobSize
from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.spec import JobSpec
from scheduler.providers.attachments import Attachment, attachments_of, plain_name

_MOST = 10**9
_LARGEST_PROMPT = 64 * 2**20
# Tokens that servers add to what they are sent.
_CHAT_TEMPLATE = 128
_TOOL_PROMPT = 1_000

# Each is a `plain_name`.
_OPTION_TABLES = (
    *("generationconfig", "inferenceconfig", "textgenerationconfig", "parameters", "options"),
    *("samplingparams", "extrabody", "google", "thinkingconfig"),
)
_CAPS = (
    *("maxtokens", "maxcompletiontokens", "maxoutputtokens", "maxnewtokens", "maxgenlen"),
    *("maxtokenstosample", "maxtokencount", "numpredict", "npredict"),
)
_CHOICES = ("n", "bestof", "candidatecount", "numgenerations", "numreturnsequences", "samplecount")
_BATCHES = ("prompt", "prompts", "inputs", "instances")
_STORED_INPUT = ("previousresponseid", "conversation", "conversationid", "cachedcontent")
_SEARCHES = ("websearchoptions", "searchparameters", "plugins", "mcpservers", "datasources")
_OWN_TOOLS = (None, "function", "custom")
_MAY_ATTACH = re.compile(rb'"(?:image|document|file|input_|video_url|audio_url|inline)')
_MAY_BE_A_MODEL_CALL = re.compile(
    rb'"(?:messages|contents|prompt|input|max\w{4,20}|n\w*_predict)"', re.IGNORECASE
)

Fields = list[tuple[str, Any]]


class _BodySize(NamedTuple):
    text_bytes: int
    output_cap: int
    hidden_input: int
    media_tokens: int


def job_size_of(spec: JobSpec) -> JobSize:
    has_body = spec.url is not None and (
        spec.json or spec.body or spec.body_base64 or spec.body_file
    )
    size = _size_of(spec) if has_body else None
    if size is None and spec.tokens is None and spec.requests == 1:
        return PLAIN
    return JobSize(spec.requests, NOT_STATED if spec.tokens is None else spec.tokens, *(size or ()))


def without_tokens_if_bodiless(spec: JobSpec, job_size: JobSize) -> JobSize:
    """A request with no body has no prompt. Saying so costs speed, so only priced lanes do."""
    has_body = spec.json or spec.body or spec.body_base64 or spec.is_upload
    is_bodiless = spec.url is not None and not has_body
    return job_size._replace(tokens=0) if is_bodiless and spec.tokens is None else job_size


def _size_of(spec: JobSpec) -> _BodySize | None:
    """None unless it looks like a request to a language model."""
    data = _json_in(spec.body_file) if spec.body_file else spec.content()
    body = json_or_none(data) if _MAY_BE_A_MODEL_CALL.search(data) else None
    if not isinstance(body, dict):
        return None
    fields = list(_fields(body))
    caps = [value for name, value in fields if name in _CAPS]
    is_chat = "messages" in body or "contents" in body
    if not (is_chat or caps or (body.get("model") and ("prompt" in body or "input" in body))):
        return None
    endpoint = (spec.url or "").partition("?")[0].rpartition("/")[2]
    embeds = not (is_chat or caps) and "embed" in f"{endpoint} {body.get('model')}".lower()
    cap = 0 if embeds else _output_cap(body, fields, caps)
    attachments = list(attachments_of(body)) if _MAY_ATTACH.search(data) else []
    text_bytes = len(data)
    if encoded := sum(each.length for each in attachments):
        text_bytes -= encoded + data.count(rb"\/")  # Some writers escape base64's slashes.
    hidden = _hidden_input(body, fields, attachments)
    if hidden != NOT_STATED and b'"cache_control"' in data:  # A cache write costs up to double.
        hidden += text_bytes + hidden
    media_tokens = sum(each.likely_tokens for each in attachments)
    return _BodySize(text_bytes, cap, min(hidden, _MOST), min(media_tokens, _MOST))


def _json_in(path: str) -> bytes:
    """Nothing, if the file is not a JSON object of a size that a model's API takes."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        if file.peek(64).lstrip().startswith(b"{"):
            return file.read(_LARGEST_PROMPT)
    return b""


def _fields(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if (name := plain_name(key)) in _OPTION_TABLES and isinstance(value, dict):
            yield from _fields(value)
        elif value is not None:
            yield name, value


def _count(value: Any) -> int | None:
    """Servers also take "100" and 100.0. To some, zero and less mean no limit."""
    try:
        return count if (count := min(ceil(float(value)), _MOST)) > 0 else None
    except (TypeError, ValueError, OverflowError):
        return None


def _output_cap(body: dict[str, Any], fields: Fields, caps: list[Any]) -> int:
    choices = [value for name, value in fields if name in _CHOICES and value != 0]
    if not caps or None in map(_count, caps + choices):
        return NOT_STATED
    thinking = [value for name, value in fields if name == "thinkingbudget"]
    if isinstance(reasoning := body.get("reasoning"), dict):
        thinking.append(reasoning.get("max_tokens"))
    prompts = [len(value) for name, value in fields if name in _BATCHES and _is_batch(value)]
    each = _largest(caps, 0) + _largest(thinking, 0)
    return min(each * _largest(choices, 1) * _largest(prompts, 1), _MOST)


def _largest(values: list[Any], least: int) -> int:
    return max([least, *filter(None, map(_count, values))])


def _is_batch(value: Any) -> bool:
    """A list of numbers is one prompt, already in tokens."""
    return isinstance(value, list) and not all(isinstance(item, int) for item in value)


def _hidden_input(body: dict[str, Any], fields: Fields, attachments: list[Attachment]) -> int:
    """Input tokens that the bytes of the body's text do not cover."""
    tools = body["tools"] if isinstance(body.get("tools"), list) else []
    if (
        any(each.most_tokens is None for each in attachments)
        or any(name in _SEARCHES or (name in _STORED_INPUT and value) for name, value in fields)
        or any(map(_runs_on_the_server, tools))
        or isinstance(body.get("prompt"), dict)
        or str(body.get("model")).endswith(":online")
    ):
        return NOT_STATED
    hidden = _CHAT_TEMPLATE + sum(each.most_tokens or 0 for each in attachments)
    has_own_prompt = any(name in ("functions", "toolconfig", "outputformat") for name, _ in fields)
    if tools or has_own_prompt or pick(body, "output_config.format"):
        hidden += _TOOL_PROMPT
    return hidden


def _runs_on_the_server(tool: Any) -> bool:
    if not isinstance(tool, dict):
        return False
    if "type" in tool or "name" in tool:
        return tool.get("type") not in _OWN_TOOLS
    return any(plain_name(key) not in ("functiondeclarations", "function") for key in tool)
