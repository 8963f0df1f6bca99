"""A streamed answer becomes the document that the official clients make of the same bytes."""

import json
import os
from random import Random

import anthropic
import openai
import pytest

from scheduler.providers.streams import assembler_for
from scheduler.providers.usage import answer_of, flag_of, usage_of
from tests.support import streams
from tests.support.streams import as_sse, cut_up, without_nulls

SEEDS = range(*json.loads(os.environ.get("STREAM_SEEDS", "[16]")))
EVENTS = {
    "chat": streams.chat_events,
    "message": streams.message_events,
    "response": streams.response_events,
}


@pytest.fixture(scope="module")
def clients():
    return streams.Clients()


def assembled(chunks, kind="text/event-stream"):
    stream = assembler_for({"content-type": kind})
    shown = "".join(stream.feed(chunk) for chunk in chunks)
    stream.close()
    return stream, shown


def of_events(*events):
    return assembled([f"data: {json.dumps(event)}\n\n".encode() for event in events])


def of_deltas(*deltas):
    stream, _ = of_events(*({"choices": [{"delta": delta}]} for delta in deltas))
    return stream.document()["choices"][0]["message"]


@pytest.mark.parametrize("api", EVENTS)
def test_a_whole_stream_is_what_the_client_makes_of_it(clients, api):
    for seed in SEEDS:
        random = Random(seed)
        clients.chunks = cut_up(random, as_sse(random, EVENTS[api](random)), 40)
        stream, _ = assembled(clients.chunks)
        assert without_nulls(stream.document()) == without_nulls(getattr(clients, api)()), seed
        assert stream.complete and not stream.error, seed


@pytest.mark.parametrize("api", EVENTS)
def test_a_stream_cut_short_is_not_complete_and_keeps_what_came(clients, api):
    for seed in SEEDS[::2]:
        random = Random(seed)
        events = EVENTS[api](random)
        kept = random.randint(2, len(events) - (3 if api == "chat" else 1))
        data = as_sse(random, events[:kept]) + b'data: {"choi'
        clients.chunks = cut_up(random, data, 10)
        stream, shown = assembled(clients.chunks)
        assert stream.recognised and not stream.complete, seed
        if api == "response":
            assert answer_of(stream.document()) == shown, seed
            with pytest.raises(RuntimeError, match=r"response\.completed"):
                clients.response()
        else:
            assert without_nulls(stream.document()) == without_nulls(getattr(clients, api)()), seed


@pytest.mark.parametrize("api", EVENTS)
def test_an_error_in_a_stream_is_the_one_that_the_client_raises(clients, api):
    for seed in SEEDS[::4]:
        random = Random(seed)
        events = EVENTS[api](random)
        error = {"error": {"type": "overloaded_error", "message": "".join(streams.words(random))}}
        error |= {} if api == "chat" else {"type": "error"}
        events.insert(random.randrange(len(events)), error)
        clients.chunks = cut_up(random, as_sse(random, events), 10)
        with pytest.raises((openai.APIError, anthropic.APIError)) as raised:
            getattr(clients, api)()
        found = assembled(clients.chunks)[0].error
        assert raised.value.body == (found if api == "message" else found["error"]), seed


def call(index, its_id, name, arguments):
    piece = {"index": index, "id": its_id, "function": {"name": name, "arguments": arguments}}
    return {"tool_calls": [without_nulls(piece)]}


A, B = ('{"a":', "1}"), ('{"b":', "2}")
TOOL_CALLS = {
    "the second first": [(1, "y", "g", B[0]), (0, "x", "f", "".join(A)), (1, None, None, B[1])],
    "all repeated": [
        (0, "x", "f", A[0]),
        (1, "y", "g", B[0]),
        (0, "x", "f", A[1]),
        (1, "y", "g", B[1]),
    ],
    "blanks": [(0, "x", "f", A[0]), (0, "", "", A[1]), (1, "y", "g", B[0]), (1, "", "", B[1])],
    "no index": [
        (None, "x", "f", A[0]),
        (None, "y", "g", B[0]),
        (None, "x", None, A[1]),
        (None, "y", None, B[1]),
    ],
    "no index, and an id once": [
        (None, "x", "f", A[0]),
        (None, None, None, A[1]),
        (None, "y", "g", "".join(B)),
    ],
    "no index or id": [
        (None, None, "f", A[0]),
        (None, None, None, A[1]),
        (None, None, "g", "".join(B)),
    ],
    "one index": [
        (0, "x", "f", A[0]),
        (0, None, None, A[1]),
        (0, "y", "g", B[0]),
        (0, None, None, B[1]),
    ],
    "one index and no id": [(0, "", "f", "".join(A)), (0, "", "g", "".join(B))],
    "one id": [
        (0, "x", "f", A[0]),
        (1, "x", "g", B[0]),
        (0, "x", None, A[1]),
        (1, "x", None, B[1]),
    ],
    "a new id for each piece": [
        (0, "x", "f", A[0]),
        (0, "z", None, A[1]),
        (1, "y", "g", "".join(B)),
    ],
}


@pytest.mark.parametrize("pieces", TOOL_CALLS.values(), ids=TOOL_CALLS)
def test_tool_calls_are_told_apart_where_the_client_cannot(pieces):
    calls = of_deltas(*(call(*piece) for piece in pieces))["tool_calls"]
    assert [each["function"] for each in calls] == [
        {"name": "f", "arguments": '{"a":1}'},
        {"name": "g", "arguments": '{"b":2}'},
    ]


def test_labels_that_are_repeated_are_kept_once_and_lists_with_no_index_grow():
    label = {"type": "reasoning.summary", "format": "v1", "index": 0}
    secret = {"type": "reasoning.encrypted", "data": "xyz", "index": 0}
    details = [label | {"summary": "a"}, label | {"summary": "b"}, secret]
    message = of_deltas(
        *(
            {"role": "assistant", "reasoning_details": [each], "annotations": [{"url": n}]}
            for n, each in enumerate(details)
        )
    )
    assert message == {
        "role": "assistant",
        "reasoning_details": [label | {"summary": "ab"}, secret],
        "annotations": [{"url": 0}, {"url": 1}, {"url": 2}],
    }


def test_content_may_change_between_parts_and_text():
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    message = of_deltas(*({"content": each} for each in ("", thinking, "Y", "es")))
    assert message["content"] == [*thinking, {"type": "text", "text": "Yes"}]


def test_a_character_split_between_two_events_is_joined():
    pieces = ["Nice \ud83d", "\ude00 \ud83d", "!"]
    stream, shown = of_events(*({"choices": [{"delta": {"content": p}}]} for p in pieces))
    assert shown == answer_of(stream.document()) == "Nice 😀 \ufffd!"


def test_one_finished_choice_does_not_complete_a_stream_of_two():
    first, second = {"index": 0, "delta": {}, "finish_reason": "stop"}, {"index": 1, "delta": {}}
    assert not of_events({"choices": [first]}, {"choices": [second]})[0].complete


def test_groq_has_its_usage_and_errors_in_a_field_of_its_own():
    start = {"choices": [{"delta": {"content": "Hi"}}], "x_groq": {"id": "r"}}
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    stream, _ = of_events(start, {"choices": [], "x_groq": {"usage": usage}})
    assert (stream.document()["usage"], stream.document()["x_groq"]["id"]) == (usage, "r")
    stream, _ = of_events(start, {"choices": [], "x_groq": {"error": "over capacity"}})
    assert stream.error == {"error": {"message": "over capacity"}}


def test_the_error_of_a_choice_stays_in_the_document():
    failed = {"finish_reason": "error", "error": {"code": 502}}
    last = {"delta": {}, "finish_reason": "stop", "error": None}
    stream, _ = of_events({"choices": [{"delta": {}, **failed}]}, {"choices": [last]})
    assert stream.document()["choices"] == [{"index": 0, "message": {}, **failed}]


def test_a_stream_of_gemini_is_assembled():
    def event(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    thought, tool = {"text": "Hm", "thought": True}, {"functionCall": {"name": "f"}}
    events = [event(part) for part in (thought, {"text": "A "}, {"text": "weir"})]
    assert not of_events(*events)[0].complete
    usage = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2}}
    stream, shown = of_events(*events, event(tool, finishReason="SAFETY") | usage)
    document = stream.document()
    assert document["candidates"][0]["content"]["parts"] == [thought, {"text": "A weir"}, tool]
    assert stream.complete and shown == answer_of(document) == "A weir"
    assert (usage_of(document)[:2], flag_of(document)) == ((9, 2), "filtered")


def test_a_stream_of_ollama_is_assembled_however_it_is_cut_up():
    calls = [{"function": {"name": "f", "arguments": {"id": n}}} for n in range(2)]
    pieces = [{"thinking": "H"}, {"thinking": "m"}, {"content": "é\u2028"}, {"content": "😀"}]
    pieces += [{"tool_calls": [each]} for each in calls]
    blank = {"role": "assistant", "content": ""}
    last = {"model": "m", "message": blank, "done": True, "done_reason": "stop", "eval_count": 4}
    lines = [*({"model": "m", "message": blank | each, "done": False} for each in pieces), last]
    whole = blank | {"content": "é\u2028😀", "thinking": "Hm", "tool_calls": calls}
    for seed in SEEDS:
        random = Random(seed)
        end = random.choice(["\n", "\r\n"])
        text = end.join(json.dumps(line, ensure_ascii=False) for line in lines) + end * (seed % 3)
        stream, shown = assembled(cut_up(random, text.encode(), 20), "application/x-ndjson")
        assert stream.complete and stream.document() == last | {"message": whole}
        assert shown == whole["content"]


def test_events_of_any_shape_raise_nothing():
    odd = [None, 1, "x", "\ud83d", [], [1], [[]], {}, {"index": []}, [{"index": {}}], True]

    def spoil(random, value):
        if random.random() < 0.04:
            return random.choice(odd)
        if isinstance(value, dict):
            return {key: spoil(random, item) for key, item in value.items()}
        return [spoil(random, item) for item in value] if isinstance(value, list) else value

    for seed in SEEDS:
        random = Random(seed)
        for events_of in EVENTS.values():
            stream, shown = of_events(*(spoil(random, each) for each in events_of(random)))
            document = stream.document()
            found = [shown, document, stream.error, stream.complete, usage_of(document)]
            json.dumps(
                [*found, answer_of(document), flag_of(document)], ensure_ascii=False
            ).encode()
