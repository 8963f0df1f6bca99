"""Random streams in each provider's format, and what the official clients make of them."""

import json

import anthropic
import httpx2
import openai

WORDS = ["Weir", " é", "日本", "😀", "\u2028", '"', "\\", "\n", "}{", " ", "data: ", "[DONE]"]
ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def words(random):
    return random.choices(WORDS, k=random.randint(1, 4))


def cut_up(random, whole, cuts=3):
    places = sorted(random.randint(0, len(whole)) for _ in range(cuts))
    return [whole[a:b] for a, b in zip([0, *places], [*places, len(whole)], strict=True)]


def in_turns(random, queues):
    """Each queue keeps its order, and they begin in order, as the clients require."""
    merged = [queue.pop(0) for queue in queues]
    while queues := [queue for queue in queues if queue]:
        merged.append(random.choice(queues).pop(0))
    return merged


def arguments(random):
    value = {"q": "".join(words(random)), "n": [12, -1.5, True, None], "o": {"k": words(random)}}
    return json.dumps(value, ensure_ascii=random.random() < 0.5)


def as_sse(random, events):
    end, escape = random.choice(["\n", "\r\n", "\r"]), random.random() < 0.5
    lines = []
    for event in events:
        if random.random() < 0.1:
            lines += [": keep-alive", ""]
        if "type" in event:
            lines.append(f"event: {event['type']}")
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=escape)
        lines += [f"data:{random.choice(['', ' '])}{data}", ""]
    return "".join(line + end for line in lines).encode()


def _choice(random, index):
    def tool_call(number):
        start = {"id": f"c{number}", "type": "function", "function": {"name": f"f{number}"}}
        pieces = [{"function": {"arguments": text}} for text in cut_up(random, arguments(random))]
        return [{"tool_calls": [{"index": number, **each}]} for each in (start, *pieces)]

    def thought(number):
        pieces = [*({"text": word} for word in words(random)), {"signature": "sig"}]
        label = {"type": "reasoning.text", "index": number}
        return [{"reasoning_details": [label | piece]} for piece in pieces]

    cited = [{"type": "url_citation", "url_citation": {"url": word}} for word in words(random)]
    kinds = [
        *([{key: word} for word in words(random)] for key in ("content", "refusal", "reasoning")),
        [{"annotations": cited}],
        [
            {"audio": {"id": "a"}},
            *({"audio": {"data": "QUJD", "transcript": word}} for word in words(random)),
            {"audio": {"expires_at": 7}},
        ],
        [
            {"function_call": {"name": "f"}},
            *({"function_call": {"arguments": t}} for t in cut_up(random, arguments(random))),
        ],
        in_turns(random, [tool_call(n) for n in range(random.randint(1, 3))]),
        in_turns(random, [thought(n) for n in range(random.randint(1, 2))]),
    ]
    choices = [{"delta": {"role": "assistant", "content": random.choice(["", None])}}]
    has_logprobs = random.random() < 0.5
    for delta in in_turns(random, random.sample(kinds, random.randint(1, 3))):
        choices.append({"delta": delta, "logprobs": None})
        if has_logprobs and (key := next(iter(delta))) in ("content", "refusal"):
            token = {"token": delta[key], "logprob": -random.random(), "top_logprobs": []}
            choices[-1]["logprobs"] = {"content": None, "refusal": None, key: [token]}
    reason = random.choice(["stop", "length", "tool_calls", "content_filter"])
    choices.append({"delta": {}, "finish_reason": reason})
    return [{"index": index, "finish_reason": None, **choice} for choice in choices]


def chat_events(random):
    top = {"id": "c", "object": "chat.completion.chunk", "model": "m", "system_fingerprint": "fp"}
    choices = in_turns(random, [_choice(random, n) for n in range(random.randint(1, 2))])
    events = [
        top | {"created": 5 + n, "obfuscation": "x", "usage": None, "choices": [choice]}
        for n, choice in enumerate(choices)
    ]
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
    return [*events, top | {"choices": [], "usage": usage}, "[DONE]"]


def message_events(random):
    def texts(kind, field, pieces):
        return [{"type": f"{kind}_delta", field: piece} for piece in pieces]

    def tool(kind):
        text = arguments(random)
        text = random.choice([text, text, "", text[: random.randint(1, len(text))]])
        start = {"type": kind, "id": "t", "name": "web_search", "input": {}}
        return start, texts("input_json", "partial_json", cut_up(random, text))

    cited = [{"type": "char_location", "cited_text": word} for word in words(random)]
    said = [texts("text", "text", words(random)), texts("citations", "citation", cited)]
    found = [{"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "e"}]
    blocks = [
        ({"type": "text", "text": random.choice(["", "So"])}, in_turns(random, said)),
        ({"type": "text", "text": ""}, texts("text", "text", words(random))),
        (
            {"type": "thinking", "thinking": "", "signature": ""},
            texts("thinking", "thinking", words(random)) + texts("signature", "signature", "ab"),
        ),
        ({"type": "redacted_thinking", "data": "xyz"}, []),
        ({"type": "web_search_tool_result", "tool_use_id": "t", "content": found}, []),
        tool("tool_use"),
        tool("server_tool_use"),
    ]
    usage = {"input_tokens": 9, "output_tokens": 1, "cache_read_input_tokens": 30}
    message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
    queues = [
        [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
            {"type": "content_block_stop", "index": index},
        ]
        for index, (start, deltas) in enumerate(random.sample(blocks, random.randint(1, 4)))
    ]
    reason = random.choice(["end_turn", "max_tokens", "pause_turn", "refusal", "tool_use"])
    totals = {"output_tokens": 40, "input_tokens": random.choice([None, 90])}
    totals["server_tool_use"] = random.choice([None, {"web_search_requests": 1}])
    return [
        {"type": "message_start", "message": message},
        {"type": "ping"},
        *in_turns(random, queues),
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": totals},
        {"type": "message_stop"},
    ]


def response_events(random):
    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    response = {"id": "r", "object": "response", "status": "in_progress", "output": []}
    events, output = [event("created", response=response)], []
    for index in range(random.randint(1, 3)):
        at, pieces = {"output_index": index, "item_id": f"i{index}"}, words(random)
        if random.random() < 0.6:
            start = {"type": "message", "id": f"i{index}", "role": "assistant", "content": []}
            part = {"type": "output_text", "text": "", "annotations": []}
            at["content_index"] = 0
            middle = [event("content_part.added", part=part, **at)]
            middle += [event("output_text.delta", delta=p, logprobs=[], **at) for p in pieces]
            cited = [{"type": "url_citation", "url": "u"}]
            item = start | {"content": [part | {"text": "".join(pieces), "annotations": cited}]}
        else:
            start = {"type": "function_call", "id": f"i{index}", "call_id": f"c{index}"}
            start |= {"name": "f", "arguments": ""}
            middle = [event("function_call_arguments.delta", delta=p, **at) for p in pieces]
            item = start | {"arguments": "".join(pieces)}
        events += [event("output_item.added", item=start, output_index=index), *middle]
        events.append(event("output_item.done", item=item, output_index=index))
        output.append(item)
    last = {"status": "completed", "output": random.choice([output, None])}
    last["usage"] = {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13}
    return [*events, event("completed", response=response | last)]


class Clients:
    """The official clients, on a transport that gives them `chunks` and uses no network."""

    def __init__(self):
        def answer(_):
            headers = {"content-type": "text/event-stream"}
            return httpx2.Response(200, headers=headers, content=iter(self.chunks))

        self.chunks = []
        client = httpx2.Client(transport=httpx2.MockTransport(answer), trust_env=False)
        options = {"api_key": "k", "base_url": "http://model.test", "http_client": client}
        self._openai, self._anthropic = openai.OpenAI(**options), anthropic.Anthropic(**options)

    def chat(self):
        with self._openai.chat.completions.stream(**ASKED) as stream:
            # The final completion is the same, but is withheld if the answer is not whole.
            return stream.until_done().current_completion_snapshot.to_dict(warnings=False)

    def response(self):
        with self._openai.responses.stream(model="m", input="Hi") as stream:
            return stream.get_final_response().to_dict(warnings=False)

    def message(self):
        with self._anthropic.messages.stream(**ASKED, max_tokens=9) as stream:
            return stream.get_final_message().to_dict(warnings=False)


def without_nulls(value):
    """The clients add fields that are null."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
