"""Assembling a streamed answer into the document that the same request gives unstreamed.

Then usage, picked fields and exports need to know only one shape of reply. The first event that
has a provider's shape says which of the `stream_formats` the stream is in.
"""

import re
from collections.abc import Iterator
from typing import Any

from scheduler.model.json_fields import json_or_none, whole_characters
from scheduler.providers.deltas import finished
from scheduler.providers.sse import EventParser
from scheduler.providers.stream_formats import (
    AnthropicMessage,
    Event,
    Gemini,
    Ollama,
    OpenAiChat,
    OpenAiResponse,
    StreamFormat,
)
from scheduler.providers.usage import is_from_gemini, is_from_ollama

_DONE = re.compile(rb"\s*\[DONE\]\s*")
_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")


class Assembler:
    """Joins the server-sent events of one answer. It passes over those that it does not know."""

    def __init__(self) -> None:
        self._parser = EventParser()
        self._format: StreamFormat | None = None
        self._error: Event | None = None
        self._saw_done = False
        self._half_character = ""

    @property
    def recognised(self) -> bool:
        """Whether the stream is a model's answer, or an error."""
        return self._format is not None or self._error is not None

    @property
    def complete(self) -> bool:
        """Whether the answer's ending has come."""
        return self._format is not None and self._format.is_complete(self._saw_done)

    @property
    def pieces(self) -> int:
        """How many events have brought tokens: of the answer, of reasoning or of a tool call."""
        return self._format.pieces if self._format else 0

    @property
    def error(self) -> Any:
        """A whole error document, or None."""
        return finished(self._error or (self._format and self._format.error))

    def document(self) -> dict[str, Any]:
        return finished(self._format.document()) if self._format else {}

    def feed(self, chunk: bytes) -> str:
        """The text that this chunk adds to the answer."""
        text = self._half_character + "".join(self._texts(chunk))
        # Servers that count in UTF-16 can split a character between two events.
        whole = len(text) - 1 if "\ud800" <= text[-1:] <= "\udbff" else len(text)
        self._half_character = text[whole:]
        return whole_characters(text[:whole])

    def close(self) -> None:
        """The reply has ended. An event that it left unfinished does not count."""

    def _texts(self, chunk: bytes) -> Iterator[str]:
        for name, data in self._parser.feed(chunk):
            if isinstance(event := json_or_none(data, keep_surrogates=True), dict):
                yield self._take(str(event.get("type", name)), event)
            elif _DONE.fullmatch(data):
                self._saw_done = True
            elif name == "error" and self._format and not self._error:
                self._error = {"error": {"message": data.decode(errors="replace") or "no details"}}

    def _take(self, kind: str, event: Event) -> str:
        if not self._error and (event.get("error") or kind == "error"):
            self._error = finished(event if event.get("error") else {"error": event})
        format_class = self._format_of(kind, event)
        if self._format is None and format_class:
            self._format = format_class()
        if self._format is None or type(self._format) is not format_class:
            return ""
        try:
            return self._format.take(kind, event)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            return ""  # An event of another shape is somebody's extension.

    def _format_of(self, kind: str, event: Event) -> type[StreamFormat] | None:
        so_far = type(self._format)
        if "choices" in event or (so_far is OpenAiChat and ("usage" in event or "x_groq" in event)):
            return OpenAiChat
        if kind.startswith("response."):
            return OpenAiResponse
        if kind in AnthropicMessage.EVENTS:
            return AnthropicMessage
        if so_far is Gemini or is_from_gemini(event):
            return Gemini
        return Ollama if is_from_ollama(event) else None


class LineAssembler(Assembler):
    """Joins an answer that comes as JSON Lines, as Ollama's does.

    Most replies of that type are plain data. At the first line that cannot be part of one answer
    it stops reading, and the reply is not `recognised`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._partial = bytearray()
        self._is_data = False

    def close(self) -> None:
        if self._format is None or json_or_none(self._partial) is not None:
            self.feed(b"\n")  # Otherwise the last line was cut, and the answer with it.

    def _texts(self, chunk: bytes) -> Iterator[str]:
        if self._is_data:
            return
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            line, self._partial = self._partial, bytearray()
            line += part
            if not line or line.isspace():
                continue
            event = json_or_none(line, keep_surrogates=True)
            is_error = self._format and isinstance(event, dict) and event.get("error")
            if not (is_error or (is_from_ollama(event) and not self.complete)):
                self._is_data, self._format, self._error = True, None, None
                return
            yield self._take("", event)
        self._partial += rest


def assembler_for(headers: dict[str, str]) -> Assembler | None:
    """None unless a reply with these headers may be a streamed answer."""
    kind = headers.get("content-type", "").lower()
    if kind.startswith("text/event-stream"):
        return Assembler()
    return LineAssembler() if kind.startswith(_JSON_LINES) else None
