"""Assembling a streamed answer into the document that the same request gives unstreamed.

Then usage, picked fields and exports need to know only one shape of reply. Each event's own shape
says which protocol it is of. OpenAI's chat streams send pieces of each choice, and Anthropic's of
each content block; both are merged by their index. OpenAI's response streams end with the whole
document, which is taken as it is.

In a merge, strings continue one another, except those that name something, such as `role` and `id`.
Their pieces are kept in a list and joined at the end, so a long answer takes linear time.
"""

import re
from typing import Any

from scheduler.model.json_fields import json_or_none, pick
from scheduler.providers.sse import EventParser

_DONE = re.compile(rb"\s*\[DONE\]\s*")
_RESPONSE_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_ANTHROPIC_TEXT_FIELDS = ("text", "thinking", "signature", "partial_json")
_REPEATED_NOT_CONTINUED = ("role", "id", "type", "name")


class _Pieces(list[str]):
    """A string that is still arriving."""


def _merge(target: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if isinstance(value, str) and key not in _REPEATED_NOT_CONTINUED:
            if not isinstance(target.get(key), _Pieces):
                target[key] = _Pieces()
            target[key].append(value)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        elif key == "tool_calls" and isinstance(value, list):
            calls = target.setdefault(key, [])
            for call in value:
                if not calls or call.get("index", len(calls)) != calls[-1].get("index"):
                    calls.append({})
                _merge(calls[-1], call)
        elif value is not None:
            target[key] = value


def _finished(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _finished(item) for key, item in value.items()}
    return [_finished(item) for item in value] if isinstance(value, list) else value


class Assembler:
    """Joins the events of one streamed answer. It passes over those that it does not know.

    It understands OpenAI's chat, completion and response streams, and Anthropic's. `recognised`
    says that the stream is one of these, and `complete` that its ending has come.
    """

    def __init__(self) -> None:
        self.recognised = False
        self.complete = False
        self.error: Any = None  # a whole error document
        self._parser = EventParser()
        self._document: dict[str, Any] = {}
        self._parts: dict[int, dict[str, Any]] = {}  # choices, or content blocks

    def feed(self, chunk: bytes) -> str:
        """The text that this chunk adds to the answer."""
        text = ""
        for name, data in self._parser.feed(chunk):
            if _DONE.fullmatch(data):
                self.complete = True
            elif isinstance(event := json_or_none(data), dict):
                try:
                    text += self._take(name, event)
                except (AttributeError, KeyError, TypeError, RecursionError):
                    continue  # An event of another shape is somebody's extension.
        return text

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = _finished(self._document)
        parts = [_finished(self._parts[index]) for index in sorted(self._parts)]
        if document.get("type") == "message":
            for block in parts:
                if arguments := block.pop("partial_json", None):
                    block["input"] = json_or_none(arguments.encode())
            document["content"] = parts
        elif parts:
            document["choices"] = parts
            document["object"] = str(document.get("object", "")).removesuffix(".chunk")
        return document

    def _take(self, name: str, event: dict[str, Any]) -> str:
        kind = str(event.get("type", name))
        if event.get("error") or kind == "error":
            self.recognised = True
            self.error = event if event.get("error") else {"error": event}
        elif "choices" in event:
            return self._take_chat(event)
        elif kind.startswith("response."):
            return self._take_response(kind, event)
        elif kind.startswith(("message_", "content_block_")):
            return self._take_message(kind, event)
        return ""

    def _take_chat(self, event: dict[str, Any]) -> str:
        self.recognised = True
        choices = event.pop("choices") or []
        self._document |= {key: value for key, value in event.items() if value is not None}
        text = ""
        for choice in choices:
            index = int(choice.get("index") or 0)
            part = self._parts.setdefault(index, {"index": index, "finish_reason": None})
            if "text" in choice:
                _merge(part, {"text": choice["text"]})
            else:
                _merge(part.setdefault("message", {}), choice.get("delta") or {})
            part["finish_reason"] = choice.get("finish_reason") or part["finish_reason"]
            text += choice.get("text") or pick(choice, "delta.content") or ""
        if self._parts and all(part["finish_reason"] for part in self._parts.values()):
            self.complete = True
        return text

    def _take_response(self, kind: str, event: dict[str, Any]) -> str:
        self.recognised = True
        if kind in _RESPONSE_ENDINGS:
            self._document, self.complete = dict(event["response"]), True
            if kind == "response.failed":
                self.error = {"error": self._document.get("error") or "the response failed"}
        return str(event["delta"]) if kind == "response.output_text.delta" else ""

    def _take_message(self, kind: str, event: dict[str, Any]) -> str:
        self.recognised = True
        if kind == "message_start":
            self._document = {**event["message"], "type": "message"}
        elif kind == "content_block_start":
            _merge(self._parts.setdefault(int(event["index"]), {}), event["content_block"])
        elif kind == "content_block_delta":
            delta = event["delta"]
            pieces = {key: delta[key] for key in _ANTHROPIC_TEXT_FIELDS if key in delta}
            _merge(self._parts.setdefault(int(event["index"]), {"type": "text"}), pieces)
            return str(delta.get("text", ""))
        elif kind == "message_delta":
            self._document |= event.get("delta") or {}
            # These are running totals, so they replace the earlier ones.
            totals = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            self._document["usage"] = (self._document.get("usage") or {}) | totals
        elif kind == "message_stop":
            self.complete = True
        return ""


def assembler_for(headers: dict[str, str]) -> Assembler | None:
    """None unless a reply with these headers is a stream."""
    return Assembler() if headers.get("content-type", "").startswith("text/event-stream") else None
