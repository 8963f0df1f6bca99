"""How the events of each provider's stream add up to the reply that it gives unstreamed."""

from abc import ABC, abstractmethod
from typing import Any

from scheduler.model.json_fields import json_or_none, pick
from scheduler.providers.deltas import continue_text, finished, merge
from scheduler.providers.usage import text_of

Event = dict[str, Any]

_SAID_AT_THE_START = ("id", "created", "model", "object")
_MADE_BY_THE_MODEL = (
    *("content", "refusal", "audio", "tool_calls", "function_call"),
    *("reasoning", "reasoning_content", "reasoning_details", "thinking"),
)
_RESPONSE_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class StreamFormat(ABC):
    """One answer, as far as it has arrived. An event of the wrong shape may raise."""

    def __init__(self) -> None:
        self.error: Event | None = None  # an error document, for one told in the format's own way
        self.pieces = 0  # the events so far that brought something which the model made
        self._top: Event = {}
        self._parts: dict[int, Event] = {}  # choices, blocks or items, by their index
        self._ended = False

    @abstractmethod
    def take(self, kind: str, event: Event) -> str:
        """Returns the text that the event adds to the answer."""

    @abstractmethod
    def document(self) -> Event:
        """It may still hold pieces, for `finished` to join."""

    def is_complete(self, saw_done: bool) -> bool:
        """`saw_done` says that `[DONE]` has come."""
        return self._ended

    def _in_order(self) -> list[Event]:
        return [self._parts[index] for index in sorted(self._parts)]


def _update(target: Event, news: Event) -> None:
    """A blank does not erase what an earlier event said."""
    for key, value in news.items():
        if value or target.get(key) is None:
            target[key] = value


class OpenAiChat(StreamFormat):
    """Chat and text completions, which most other providers copy: pieces of each choice."""

    def take(self, kind: str, event: Event) -> str:
        choices = event.pop("choices", None) or []
        event.pop("obfuscation", None)
        if isinstance(groq := event.get("x_groq"), dict):
            event["x_groq"] = (self._top.get("x_groq") or {}) | groq
            event["usage"] = event.get("usage") or groq.get("usage")
            if problem := groq.get("error"):
                self.error = {"error": {"message": problem} if type(problem) is str else problem}
        for key in _SAID_AT_THE_START:
            if self._top.get(key):
                event.pop(key, None)
        _update(self._top, event)
        return "".join(map(self._take_choice, choices))

    def _take_choice(self, choice: Event) -> str:
        index = int(choice.pop("index", None) or 0)
        part = self._parts.setdefault(index, {"index": index, "finish_reason": None})
        if isinstance(delta := choice.pop("delta", None), dict):
            choice.pop("message", None)  # Some servers add all of it so far.
            merge(part.setdefault("message", {}), delta)
            text = text_of(delta.get("content"))
            self.pieces += bool(text) or any(map(delta.get, _MADE_BY_THE_MODEL))
        else:
            text = text_of(choice.get("text"))
            self.pieces += bool(text)
        for key in ("text", "logprobs", "token_ids"):
            if choice.get(key) is not None:
                merge(part, {key: choice.pop(key)})
        if part["finish_reason"] == "error":
            choice.pop("finish_reason", None)
        _update(part, choice)
        return text

    def is_complete(self, saw_done: bool) -> bool:
        reasons = [part["finish_reason"] for part in self._parts.values()]
        return saw_done or (bool(reasons) and all(reasons))

    def document(self) -> Event:
        kind = str(self._top.get("object", "")).removesuffix(".chunk")
        return self._top | {"object": kind, "choices": self._in_order()}


class OpenAiResponse(StreamFormat):
    """The Responses API. Its last event holds the whole document, though some omit the output."""

    def take(self, kind: str, event: Event) -> str:
        self.pieces += kind.endswith(".delta") and bool(event.get("delta"))
        if isinstance(response := event.get("response"), dict) and not self._ended:
            self._top, self._ended = response, kind in _RESPONSE_ENDINGS
            if kind == "response.failed":
                self.error = {"error": response.get("error") or "the response failed"}
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._parts[int(event["output_index"])] = dict(event["item"])
        elif kind == "response.content_part.added":
            item = self._parts[event["output_index"]]
            item.setdefault("content", []).append(event["part"])
        elif kind == "response.function_call_arguments.delta":
            continue_text(self._parts[event["output_index"]], "arguments", text_of(event["delta"]))
        elif kind == "response.output_text.delta":
            text = text_of(event["delta"])
            if part := pick(self._parts.get(event.get("output_index", 0)), "content[-1]"):
                continue_text(part, "text", text)
            return text
        return ""

    def document(self) -> Event:
        return self._top | {"output": self._top.get("output") or self._in_order()}


class AnthropicMessage(StreamFormat):
    """The Messages API: pieces of each content block."""

    EVENTS = (
        *("message_start", "message_delta", "message_stop"),
        *("content_block_start", "content_block_delta", "content_block_stop"),
    )

    def take(self, kind: str, event: Event) -> str:
        if kind == "message_start":
            self._top = dict(event["message"])
            self._parts = dict(enumerate(map(dict, self._top.get("content") or [])))
        elif kind == "content_block_start":
            block = self._parts[int(event["index"])] = dict(event["content_block"])
            if block.get("type") == "fallback":  # Another model has taken over.
                self._top["model"] = block["to"]["model"]
        elif kind == "content_block_delta":
            block = self._parts.setdefault(int(event["index"]), {"type": "text"})
            return self._take_delta(block, event["delta"])
        elif kind == "message_delta":
            event.pop("type", None)
            # These are running totals, so they replace the earlier ones.
            self._top["usage"] = _replaced(self._top.get("usage"), event.pop("usage", None))
            self._top = _replaced(self._top, (event.pop("delta", None) or {}) | event)
        elif kind == "message_stop":
            self._ended = True
        return ""

    def _take_delta(self, block: Event, delta: Event) -> str:
        for key, value in delta.items():
            if key in ("text", "thinking", "partial_json"):
                continue_text(block, key, text_of(value))
                self.pieces += bool(value)
            elif key == "citation":
                block["citations"] = block.get("citations") or []
                block["citations"].append(value)
            elif key != "type":
                block[key] = value
        return text_of(delta.get("text"))

    def is_complete(self, saw_done: bool) -> bool:
        return self._ended or saw_done

    def document(self) -> Event:
        return self._top | {"type": "message", "content": list(map(_with_input, self._in_order()))}


def _replaced(earlier: Event | None, news: Event | None) -> Event:
    return (earlier or {}) | {k: v for k, v in (news or {}).items() if v is not None}


def _with_input(block: Event) -> Event:
    """A tool's input arrives as text, which the output cap may cut anywhere."""
    rest = {key: value for key, value in block.items() if key != "partial_json"}
    if not (data := text_of(finished(block.get("partial_json"))).encode()):
        return rest
    if (arguments := json_or_none(data)) is not None:
        return rest | {"input": arguments}
    import jiter  # Few answers need it.

    try:
        return rest | {"input": jiter.from_json(data, partial_mode=True, allow_inf_nan=False)}
    except ValueError:
        return block


class Gemini(StreamFormat):
    """Gemini's own API: each event is a small reply with the next parts of each candidate."""

    def take(self, kind: str, event: Event) -> str:
        candidates = event.pop("candidates", None) or []
        _update(self._top, event)
        return "".join(map(self._take_candidate, candidates))

    def _take_candidate(self, candidate: Event) -> str:
        whole = self._parts.setdefault(int(candidate.get("index") or 0), {})
        content = candidate.pop("content", None) or {}
        new_parts = content.pop("parts", None) or []
        text = text_of(new_parts)
        self.pieces += any(part.get("text") or part.get("functionCall") for part in new_parts)
        _update(whole, candidate)
        _update(whole.setdefault("content", {}), content)
        parts = whole["content"].setdefault("parts", [])
        for part in new_parts:
            last = parts[-1] if parts else {}
            is_same_kind = "text" in last and last.get("thought") == part.get("thought")
            if "text" in part and is_same_kind and "thoughtSignature" not in last:
                merge(last, part)
            else:
                parts.append(dict(part))
        return text

    def is_complete(self, saw_done: bool) -> bool:
        reasons = [candidate.get("finishReason") for candidate in self._parts.values()]
        return all(reasons) if reasons else bool(pick(self._top, "promptFeedback.blockReason"))

    def document(self) -> Event:
        return self._top | ({"candidates": self._in_order()} if self._parts else {})


class Ollama(StreamFormat):
    """Ollama's own API: each line is a small reply, and the last has `done` and the counts."""

    def take(self, kind: str, event: Event) -> str:
        message = event.pop("message", None)
        self._continue(self._top, event)
        if message is not None:
            self._continue(self._top.setdefault("message", {}), message)
        self._ended = event["done"]
        made = (message or event).get
        self.pieces += any(map(made, ("response", *_MADE_BY_THE_MODEL)))
        return text_of(pick(message, "content") or event.get("response"))

    @staticmethod
    def _continue(target: Event, piece: Event) -> None:
        for key, value in piece.items():
            if key in ("content", "response", "thinking"):
                continue_text(target, key, text_of(value))
            elif key in ("tool_calls", "images", "logprobs"):  # Each entry comes whole.
                target.setdefault(key, []).extend(value or [])
            else:
                _update(target, {key: value})

    def document(self) -> Event:
        return self._top
