"""What a language model's reply used, what it says, and whether it looks incomplete."""

from typing import Any

from scheduler.core.tokens import Usage
from scheduler.model.json_fields import pick

EMPTY, TRUNCATED, FILTERED, REFUSED = "empty", "truncated", "filtered", "refused"
_STOP_REASONS = (
    "choices[0].finish_reason",
    "choices[0].native_finish_reason",
    "stop_reason",
    "incomplete_details.reason",
    "candidates[0].finishReason",
    "done_reason",
)
# In lower case. The first flag that fits is the one given.
_REASONS_OF_FLAGS = {
    REFUSED: ("refusal",),
    FILTERED: (
        *("content_filter", "content_filtered", "guardrail_intervened", "sensitive", "safety"),
        *("recitation", "blocklist", "prohibited_content", "spii", "language", "model_armor"),
        *("image_safety", "image_prohibited_content", "image_recitation"),
    ),
    TRUNCATED: (
        *("length", "max_tokens", "max_output_tokens", "max_messages", "model_length"),
        *("model_context_window_exceeded", "pause_turn", "compaction", "steered", "abort"),
        *("server_timeout", "reasoning_deadline_exceeded", "insufficient_system_resource"),
        *("schema_enforcement_failed", "malformed_function_call", "unexpected_tool_call"),
        *("too_many_tool_calls", "other"),
    ),
}
_OUTPUT_BESIDES_TEXT = (
    *("choices[0].message.tool_calls", "choices[0].message.function_call"),
    *("choices[0].message.audio", "choices[0].message.images", "message.tool_calls"),
)
_GEMINI_OUTPUT_BESIDES_TEXT = ("functionCall", "inlineData", "executableCode")
# What Anthropic's cache costs, in plain input tokens.
_CACHE_READ, _CACHE_WRITE, _CACHE_WRITE_FOR_AN_HOUR = 0.1, 1.25, 2.0
_MOST_DOLLARS = 10**6


def _count(table: dict[str, Any], *names: str) -> int | None:
    values = (table.get(name) for name in names)
    return next((value for value in values if type(value) is int and 0 <= value < 2**31), None)


def usage_of(document: Any, *, states_cost: bool = False) -> Usage | None:
    """The tokens that a reply says it used, in any provider's words. None if it does not say."""
    usage = (
        pick(document, "usage") or pick(document, "usageMetadata") or pick(document, "x_groq.usage")
    )
    if usage is None and pick(document, "model") is not None:  # Ollama's are at the top.
        usage = {
            "prompt_tokens": document.get("prompt_eval_count"),
            "completion_tokens": document.get("eval_count"),
        }
    if not isinstance(usage, dict):
        return None
    input_tokens = _count(usage, "prompt_tokens", "input_tokens", "promptTokenCount")
    output_tokens = _count(usage, "completion_tokens", "output_tokens", "candidatesTokenCount")
    total = _count(usage, "total_tokens", "totalTokenCount")
    dollars = _dollars(document, usage, states_cost)
    if input_tokens is None:
        if output_tokens is None:
            return Usage(total, 0, is_partial=True, dollars=dollars) if total else None
        if total is None:
            return Usage(0, output_tokens, is_partial=True, dollars=dollars)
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
    surcharge = (
        (_CACHE_READ - 1) * cache_reads
        + (_CACHE_WRITE - 1) * cache_writes
        + (_CACHE_WRITE_FOR_AN_HOUR - _CACHE_WRITE) * (for_an_hour or 0)
    )
    is_partial = not all_input or (output_tokens is None and total is None)
    return Usage(all_input, output, cache_reads, surcharge, is_partial, dollars)


def _dollars(document: Any, usage: dict[str, Any], states_cost: bool) -> float | None:
    """OpenRouter's exact bill. Others have a `cost` too, in units that only they know."""
    is_marked = "is_byok" in usage or str(pick(document, "id")).startswith("gen-")
    if not (states_cost or is_marked or "cost_details" in usage):
        return None
    cost = _amount(usage.get("cost"))
    upstream = _amount(pick(usage, "cost_details.upstream_inference_cost"))
    if cost is None or not usage.get("is_byok", (upstream or 0) > cost):
        return cost
    # With the user's own key, `cost` is only OpenRouter's fee, and the provider bills the rest.
    return None if upstream is None else cost + upstream


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_DOLLARS else None


def is_from_ollama(document: Any) -> bool:
    """Whether it is an answer in Ollama's own format, or one line of a streamed one."""
    return (
        isinstance(pick(document, "done"), bool)
        and "model" in document
        and (isinstance(document.get("message"), dict) or isinstance(document.get("response"), str))
    )


def is_from_gemini(document: Any) -> bool:
    """Other services have `candidates` too, and a blocked prompt has none."""
    marks = (
        *("candidates[0].content.parts", "candidates[0].finishReason"),
        "promptFeedback.blockReason",
    )
    return any(pick(document, mark) is not None for mark in marks) or (
        pick(document, "usageMetadata") is not None and "candidates" in document
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text_of(content: Any, field: str = "text") -> str:
    """A message's content is a string or a list of parts. Thoughts are left out."""
    if isinstance(content, str):
        return content
    texts = (pick(part, field) for part in _listed(content) if not pick(part, "thought"))
    return "".join(text for text in texts if isinstance(text, str))


def _response_text(document: Any, field: str) -> str:
    messages = (
        item for item in _listed(pick(document, "output")) if pick(item, "type") == "message"
    )
    return "".join(text_of(_listed(message.get("content")), field) for message in messages)


def answer_of(document: Any) -> str | None:
    """The text of a model's answer, or None if the document is not one."""
    if not isinstance(document, dict):
        return None
    choice = pick(document, "choices[0]")
    if isinstance(choice, dict) and choice.keys() & {"message", "text", "finish_reason"}:
        spoken = pick(choice, "message.audio.transcript")
        return text_of(pick(choice, "message.content") or choice.get("text") or spoken)
    if document.get("type") == "message":
        return text_of(_listed(document.get("content")))
    if document.get("object") == "response" and isinstance(document.get("output"), list):
        return _response_text(document, "text")
    if is_from_ollama(document):
        return text_of(pick(document, "message.content") or document.get("response"))
    if is_from_gemini(document):
        return text_of(pick(document, "candidates[0].content.parts"))
    return None


def refusal_of(document: Any) -> str:
    """The words in which a model declined, where they come apart from its answer."""
    in_chat = text_of(pick(document, "choices[0].message.refusal"))
    return in_chat or _response_text(document, "refusal")


def why_stopped(document: Any, flag: str) -> str | None:
    """The provider's own word for stopping, if it gave one that earns this flag."""
    for place in _STOP_REASONS:
        if isinstance(reason := pick(document, place), str):
            word = reason.partition(":")[0]  # as in "content_filter: OTHER"
            if word.lower() in _REASONS_OF_FLAGS.get(flag, ()):
                return word
    return None


def flag_of(document: Any) -> str | None:
    """What is wrong with an answer that succeeded but may be of no use."""
    answer = answer_of(document)
    if answer is None:
        return None
    if refusal_of(document):
        return REFUSED
    if pick(document, "promptFeedback.blockReason"):
        return FILTERED
    for flag in _REASONS_OF_FLAGS:
        if why_stopped(document, flag):
            return flag
    if document.get("status") == "incomplete":
        return TRUNCATED
    return None if answer.strip() or _has_other_output(document) else EMPTY


def _has_other_output(document: dict[str, Any]) -> bool:
    """A call of a tool, a picture or a sound is an answer too."""
    parts = _listed(pick(document, "candidates[0].content.parts"))
    return (
        any(pick(document, place) for place in _OUTPUT_BESIDES_TEXT)
        or document.get("stop_reason") == "tool_use"
        or any(pick(part, name) for part in parts for name in _GEMINI_OUTPUT_BESIDES_TEXT)
        or any(
            str(pick(item, "type")).endswith(("_call", "_request"))
            for item in _listed(document.get("output"))
            if pick(item, "type") not in ("web_search_call", "file_search_call")
        )
    )
