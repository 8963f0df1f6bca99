"""What a language model's reply used, what it says, and whether it looks incomplete."""

from typing import Any

from scheduler.core.tokens import Usage
from scheduler.model.json_fields import pick

EMPTY, TRUNCATED = "empty", "truncated"
_STOP_REASONS = (
    "choices[0].finish_reason",
    "stop_reason",
    "incomplete_details.reason",
    "candidates[0].finishReason",
)
_CUT_SHORT = ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS")


def _count(table: dict[str, Any], *names: str) -> int | None:
    values = (table.get(name) for name in names)
    return next((value for value in values if type(value) is int and 0 <= value < 2**31), None)


def usage_of(document: Any) -> Usage | None:
    """The tokens that a reply says it used, in any provider's words. None if it does not say."""
    usage = pick(document, "usage") or pick(document, "usageMetadata")
    if not isinstance(usage, dict):
        return None
    input_tokens = _count(usage, "prompt_tokens", "input_tokens", "promptTokenCount")
    output_tokens = _count(usage, "completion_tokens", "output_tokens", "candidatesTokenCount")
    total = _count(usage, "total_tokens", "totalTokenCount")
    if input_tokens is None:
        if output_tokens is None:
            return Usage(total, 0, is_partial=True) if total else None
        if total is None:
            return Usage(0, output_tokens, is_partial=True)
        input_tokens = max(total - output_tokens, 0)
    cache_reads = _count(usage, "cache_read_input_tokens") or 0
    cache_writes = _count(usage, "cache_creation_input_tokens") or 0
    all_input = input_tokens + cache_reads + cache_writes
    # Hidden thinking is billed as output, and may show only in the total.
    unlisted = (total or 0) - (all_input if "input_tokens" in usage else input_tokens)
    output = max((output_tokens or 0) + (_count(usage, "thoughtsTokenCount") or 0), unlisted)
    if not all_input and not output:
        return None  # Some proxies send zeros for what they did not count.
    lifetimes = usage.get("cache_creation")
    for_an_hour = isinstance(lifetimes, dict) and _count(lifetimes, "ephemeral_1h_input_tokens")
    surcharge = 0.25 * cache_writes + 0.75 * (for_an_hour or 0)
    is_partial = not all_input or (output_tokens is None and total is None)
    return Usage(all_input, output, cache_reads, surcharge, is_partial)


def _joined(parts: Any) -> str:
    texts = (pick(part, "text") for part in parts) if isinstance(parts, list) else ()
    return "".join(text for text in texts if isinstance(text, str))


def answer_of(document: Any) -> str | None:
    """The text of a model's answer, or None if the document is not one."""
    if not isinstance(document, dict):
        return None
    if isinstance(choice := pick(document, "choices[0]"), dict):
        text = pick(choice, "message.content") or choice.get("text") or ""
        return text if isinstance(text, str) else _joined(text)
    if document.get("type") == "message":
        return _joined(document.get("content"))
    if document.get("object") == "response" and isinstance(items := document.get("output"), list):
        messages = (item for item in items if pick(item, "type") == "message")
        return "".join(_joined(message.get("content")) for message in messages)
    if "candidates" in document:
        return _joined(pick(document, "candidates[0].content.parts"))
    return None


def flag_of(document: Any) -> str | None:
    """EMPTY or TRUNCATED, for an answer that succeeded but may be of no use."""
    answer = answer_of(document)
    if answer is None:
        return None
    reasons = [pick(document, place) for place in _STOP_REASONS]
    if any(reason in _CUT_SHORT for reason in reasons):
        return TRUNCATED
    calls_a_tool = (
        pick(document, "choices[0].message.tool_calls")
        or "tool_use" in reasons
        or pick(document, "output[-1].type") == "function_call"
    )
    return EMPTY if not answer.strip() and not calls_a_tool else None
