"""Which events of a stream count as tokens, and the times that follow from them."""

import json

import pytest

from scheduler.model.token_times import TokenTimes, with_pieces
from scheduler.providers.streams import assembler_for


def chat(**delta):
    return {"choices": [{"delta": delta}]}


def block(**delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


def response(kind, **more):
    return {"type": f"response.{kind}", "output_index": 0, **more}


def gemini(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}}]}


def ollama(**message):
    return {"model": "m", "created_at": "x", "done": False, "message": message}


STREAMS = {  # each event, and whether it counts
    "chat": [
        (chat(role="assistant", content=""), False),
        (chat(content=None, reasoning_content="Hm"), True),
        (chat(reasoning="so"), True),
        (chat(content="Hi"), True),
        (chat(tool_calls=[{"index": 0, "function": {"arguments": "{"}}]), True),
        ({"choices": [{"delta": {}, "finish_reason": "stop"}]}, False),
        ({"choices": [], "usage": {"completion_tokens": 4}}, False),
    ],
    "completion": [({"choices": [{"text": ""}]}, False), ({"choices": [{"text": "a"}]}, True)],
    "message": [
        ({"type": "message_start", "message": {"content": []}}, False),
        ({"type": "ping"}, False),
        (block(type="thinking_delta", thinking="Hm"), True),
        (block(type="signature_delta", signature="abc"), False),
        (block(type="text_delta", text="Hi"), True),
        (block(type="input_json_delta", partial_json=""), False),
        (block(type="input_json_delta", partial_json="{"), True),
        ({"type": "message_stop"}, False),
    ],
    "response": [
        (response("created", response={}), False),
        (response("output_item.added", item={"type": "function_call"}), False),
        (response("reasoning_summary_text.delta", delta="Hm"), True),
        (response("function_call_arguments.delta", delta="{"), True),
        (response("output_text.delta", delta="Hi"), True),
        (response("output_text.done", text="Hi"), False),
    ],
    "gemini": [
        (gemini({"text": "Hm", "thought": True}), True),
        (gemini({"functionCall": {"name": "f"}}), True),
        (gemini({"text": ""}), False),
    ],
    "ollama": [
        (ollama(role="assistant", content=""), False),
        (ollama(content="", thinking="Hm"), True),
        (ollama(content="Hi"), True),
    ],
}


@pytest.mark.parametrize("api", STREAMS)
def test_answers_reasoning_and_tool_calls_count_and_empty_events_do_not(api):
    kind, frame = "text/event-stream", "data: {}\n\n"
    if api == "ollama":
        kind, frame = "application/x-ndjson", "{}\n"
    stream, times = assembler_for({"content-type": kind}), None
    for now, (event, _) in enumerate(STREAMS[api]):
        stream.feed(frame.format(json.dumps(event)).encode())
        times = with_pieces(times, stream.pieces, now)
    counted = [now for now, (_, counts) in enumerate(STREAMS[api]) if counts]
    assert times == TokenTimes(counted[0], counted[-1], len(counted))


def test_the_gap_goes_by_the_servers_count_and_else_by_the_pieces():
    times = TokenTimes(first=1.0, last=3.0, pieces=5)
    assert (times.tokens(21), times.gap(21)) == (21, 0.1)
    assert (times.tokens(None), times.gap(None)) == (5, 0.5)
    assert times.gap(1) is None
    assert TokenTimes(1.0, 1.0, 5).gap(21) is None, "it came all at once"
