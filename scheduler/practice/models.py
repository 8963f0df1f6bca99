"""Pretend language models, in OpenAI's and Anthropic's styles."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Self

from scheduler.model.json_fields import pick
from scheduler.practice.made_up_columns import answer_for
from scheduler.providers.usage import text_of

MODEL_LIST = {"object": "list", "data": [{"id": "practice", "object": "model"}], "has_more": False}
_OPENING = "This is a practice answer to:"
_LONGEST_ANSWER = 40
_LONGEST_FILLED = 10_000


@dataclass(slots=True)
class Completion:
    """A made-up answer to a chat request, whole or streamed: its columns, or else an echo of it."""

    anthropic: bool
    model: str
    streams: bool
    input_tokens: int
    cap: int
    words: list[str]  # one token each
    cut_short: bool

    @classmethod
    def of(cls, request: Any, anthropic: bool, turns: Iterator[int], fills: bool = False) -> Self:
        """If it `fills`, an echo goes on up to the cap. Raises ValueError where an API refuses."""
        if not isinstance(request, dict) or not isinstance(request.get("messages"), list):
            raise ValueError("the body must be a JSON object with a list of messages")
        cap = request.get("max_tokens") or request.get("max_completion_tokens") or 0
        if not isinstance(cap, int) or cap < 0 or (anthropic and not cap):
            raise ValueError("max_tokens must be a positive whole number")
        texts = [str(m.get("content", "")) for m in request["messages"] if isinstance(m, dict)]
        size = len(str(request.get("system", ""))) + sum(map(len, texts))
        echo = f"{_OPENING} {texts[-1] if texts else ''}".split()[:_LONGEST_ANSWER]
        if fills and cap:
            echo = list(islice(cycle(echo), min(cap, _LONGEST_FILLED)))
        columns = answer_for(request, text_of(pick(request, "messages[-1].content")), turns)
        source = columns.split(" ") if columns else echo
        words = [f"{word} " for word in source[: cap or None]]
        cut_short = len(words) < len(source)
        model, streams = str(request.get("model", "practice")), bool(request.get("stream"))
        return cls(anthropic, model, streams, size // 4 + 1, cap, words, cut_short)

    def document(self) -> dict[str, Any]:
        text = "".join(self.words).strip()
        input_tokens, output_tokens = self.input_tokens, len(self.words)
        if self.anthropic:
            return {
                "type": "message",
                "role": "assistant",
                "model": self.model,
                "content": [{"type": "text", "text": text}],
                "stop_reason": "max_tokens" if self.cut_short else "end_turn",
                "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
            }
        message = {"role": "assistant", "content": text}
        reason = "length" if self.cut_short else "stop"
        return {
            "object": "chat.completion",
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": input_tokens,
                "completion_tokens": output_tokens,
                "total_tokens": input_tokens + output_tokens,
            },
        }

    @property
    def events_before_tokens(self) -> int:
        return 2 if self.anthropic else 0

    def events(self) -> Iterator[bytes]:
        words = [*self.words[:-1], self.words[-1].strip()]
        whole = self.document()
        events_of = self._anthropic_events if self.anthropic else self._openai_events
        for event in events_of(words, whole):
            name = f"event: {event['type']}\n" if self.anthropic else ""
            yield f"{name}data: {json.dumps(event)}\n\n".encode()
        if not self.anthropic:
            yield b"data: [DONE]\n\n"

    def _openai_events(self, words: list[str], whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
        base = {"object": "chat.completion.chunk", "model": self.model}
        for word in words:
            yield base | {
                "choices": [{"index": 0, "delta": {"role": "assistant", "content": word}}]
            }
        reason = whole["choices"][0]["finish_reason"]
        yield base | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        yield base | {"choices": [], "usage": whole["usage"]}

    def _anthropic_events(
        self, words: list[str], whole: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        usage = {"input_tokens": self.input_tokens, "output_tokens": 1}
        yield {
            "type": "message_start",
            "message": whole | {"content": [], "stop_reason": None, "usage": usage},
        }
        yield {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": ""},
        }
        for word in words:
            yield {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": word},
            }
        yield {"type": "content_block_stop", "index": 0}
        ending = {"stop_reason": whole["stop_reason"]}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": len(words)}}
        yield {"type": "message_stop"}
