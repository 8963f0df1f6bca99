"""What a run makes of a model's reply: its answer, its flag, its usage and its cost."""

import asyncio
import base64
import csv
import json
import struct
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random

import openpyxl
import pytest

from scheduler.api import queries
from scheduler.core.tokens import Estimator, Usage
from scheduler.model.exporting import Export
from scheduler.model.spec import spec_from
from scheduler.providers.estimate import job_size_of
from scheduler.providers.usage import flag_of, usage_of
from scheduler.session.exports import write_export
from sluiceway import Dispatcher, JobFailed
from tests.support.server import Reply

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 100}
USAGE = {"prompt_tokens": 9, "completion_tokens": 2}
LINES, EVENTS = {"content-type": "application/x-ndjson"}, {"content-type": "text/event-stream"}


def chat(reason="stop", usage=USAGE, **message):
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


def claude(reason):
    return {"type": "message", "content": [{"type": "text", "text": "a"}], "stop_reason": reason}


def response(*output, **fields):
    return {"object": "response", "output": list(output), **fields}


def gemini(reason, **part):
    return {"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]}


def lines(*documents):
    return "".join(json.dumps(each) + "\n" for each in documents).encode()


def exported(format="", picks=()):
    write_export(Path("r"), Export(Path("o.jsonl"), format, list(picks)))
    text = Path("o.jsonl").read_text("utf-8")
    return [json.loads(line, parse_constant=pytest.fail) for line in text.split("\n")[:-1]]


async def run(serve, replies, **settings):
    """One job for each reply. Returns the texts of their details, and the run's summary."""
    server = serve(lambda request: replies[int(request.path[1:])])
    async with Dispatcher(run_file="r", retries=0, **settings) as dispatcher:
        for number in range(len(replies)):
            job = dispatcher.submit({"url": f"{server.url}/{number}", "json": CHAT})
            await asyncio.gather(job, return_exceptions=True)
        control = dispatcher._control_for_a_window()
        details = [await control.query(queries.JobDetail(n)) for n in range(len(replies))]
        summary = await control.query(queries.Summary())
    assert len(server.log) == len(replies)
    return [{s.heading: s.text for s in detail.sections} for detail in details], summary


@pytest.mark.parametrize(
    ("document", "flag"),
    [
        (chat("content_filter", content="a"), "filtered"),
        (chat("content_filter: OTHER"), "filtered"),
        (chat(content=None, refusal="No"), "refused"),
        (chat(content="a", refusal=None), None),
        (chat(audio={"transcript": "a"}), None),
        (chat(function_call={"name": "f"}), None),
        (claude("refusal"), "refused"),
        (claude("pause_turn"), "truncated"),
        (claude("model_context_window_exceeded"), "truncated"),
        (claude("stop_sequence"), None),
        (
            response(status="incomplete", incomplete_details={"reason": "content_filter"}),
            "filtered",
        ),
        (response(status="incomplete", incomplete_details={"reason": "new"}), "truncated"),
        (response({"type": "message", "content": [{"refusal": "No"}]}), "refused"),
        (response({"type": "custom_tool_call"}), None),
        (response({"type": "web_search_call"}), "empty"),
        (gemini("SAFETY"), "filtered"),
        (gemini("RECITATION", text="a"), "filtered"),
        (gemini("STOP", functionCall={"name": "f"}), None),
        (gemini("STOP", text="Hm", thought=True), "empty"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
        ({"candidates": [{"name": "A place"}]}, None),
        ({"choices": [{"label": "Yes", "votes": 3}]}, None),
    ],
)
def test_an_answer_that_is_not_whole_is_flagged(document, flag):
    assert flag_of(document) == flag


async def test_flags_show_in_details_summaries_and_exports(serve):
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}}
    bodies = [
        chat("content_filter", content="a"),
        chat(refusal="No"),
        claude("pause_turn"),
        blocked,
    ]
    details, summary = await run(serve, [Reply(body=body) for body in bodies])
    assert [each["flag"] for each in exported()] == ["filtered", "refused", "truncated", "filtered"]
    assert [each["Answer"] for each in details[:3]] == [
        "A content filter held back all or part of the answer (content_filter).\na",
        "The model refused to answer.\nNo",
        "The answer was stopped before its end (pause_turn).\na",
    ]
    assert "4 answers empty, cut short, filtered or refused" in summary.totals


async def test_the_replies_of_ollama_are_answers_and_other_lines_stay_as_they_came(serve):
    first = {"model": "m", "response": "A ", "done": False}
    last = first | {"response": "weir", "done": True, "prompt_eval_count": 9, "eval_count": 2}
    data = [lines({"a": 1}, {"error": "a row"}), lines(last, last), lines(first, {"a": 1})]
    replies = [
        Reply(body=iter([lines(first), lines(last)]), headers=LINES),
        Reply(body=lines(first, last), headers={"content-type": "application/json"}),
        Reply(body=last | {"response": "A weir", "done_reason": "length"}),
        *(Reply(body=body, headers=LINES) for body in data),
        Reply(body=lines(first, {"error": "out of memory"}), headers=LINES),
        Reply(body=lines(first, last)[:-9], headers=LINES),
        Reply(body=first),
    ]
    await run(serve, replies)
    results = exported()
    for result, flag in zip(results, (None, None, "truncated"), strict=False):
        assert (result["answer"], result.get("flag")) == ("A weir", flag)
        assert result["usage"] == {"input_tokens": 9, "output_tokens": 2}
    assert [(r["state"], r["body"].encode()) for r in results[3:6]] == [
        ("succeeded", body) for body in data
    ]
    assert "out of memory" in results[6]["error"]["message"]
    assert [result["error"]["kind"] for result in results[7:]] == ["cut_short"] * 2


async def test_an_error_ends_a_stream_badly_whatever_the_success_rule(serve):
    event = {"choices": [{"delta": {}, "finish_reason": "error"}], "error": {"message": "gone"}}
    reply = Reply(body=f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode(), headers=EVENTS)
    await run(serve, [reply], success={"statuses": [200]})
    assert "gone" in exported()[0]["error"]["message"]


async def test_json_that_only_python_and_browsers_read_reaches_every_export(serve):
    odd = {"score": float("nan"), "far": [float("-inf")], "big": 10**400, "ok": True}
    body = json.dumps(chat(content="Nice \ud83d") | odd).encode()
    starts = (b"", b"\xef\xbb\xbf", b" \n" * 5000, b" " * 2**20)
    replies = [Reply(body=start + body) for start in starts]
    details, _ = await run(serve, replies, success={"json_field": "ok"})
    assert [each["Answer"] for each in details[:3]] == ["Nice \ufffd"] * 3
    assert details[2]["Reply"] == body.decode()
    picks = ["score", "far", "big"]
    for result in exported(picks=picks):
        assert (result["state"], result["answer"]) == ("succeeded", "Nice \ufffd")
        assert result["picked"] == {"score": "NaN", "far": ["-Infinity"], "big": 10**400}
        assert result["usage"]["input_tokens"] == 9
    assert [each["response"]["body"]["score"] for each in exported("openai-batch")] == ["NaN"] * 4
    for name in ("o.csv", "o.xlsx", "o.html"):
        write_export(Path("r"), Export(Path(name), "", picks))
    with closing(openpyxl.load_workbook("o.xlsx")) as book, open("o.csv", encoding="utf-8") as file:
        for row in (list(book.active.values)[1], list(islice(csv.reader(file), 2))[1]):
            assert {"Nice \ufffd", "NaN", str(10**400)} <= set(row)


@pytest.mark.parametrize(
    ("said", "dollars"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost": 0.5, "is_byok": True}, None),
        ({"cost": -1, "is_byok": False}, None),
        ({"cost": 40}, None),  # Some other server's, in who knows what.
    ],
)
def test_the_cost_that_openrouter_states_is_read(said, dollars):
    assert usage_of({"usage": USAGE | said}).dollars == dollars


@pytest.mark.parametrize("prices", [None, {"output_per_million": 10_000, "per_request": 1}])
async def test_a_stated_cost_is_the_cost_of_the_job(serve, prices):
    body = chat(content="a", usage=USAGE | {"cost": 0.25}) | {"id": "gen-1"}
    _, summary = await run(serve, [Reply(body=body)] * 2, prices=prices)
    assert [(r["cost"], r.get("cost_is_estimate")) for r in exported()] == [(0.25, None)] * 2
    assert "$0.5000 spent" in summary.totals


def test_the_cache_of_anthropic_has_prices_of_its_own():
    usage = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 1000}
    usage |= {"cache_creation_input_tokens": 300}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 200}}
    found = usage_of({"usage": usage})
    assert found.input + found.surcharge == pytest.approx(10 + 100 + 125 + 400)


def picture(kind="png", width=1000, height=750, size=450_000):
    """A true header, and noise after it."""
    start = {
        "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height),
        "gif": b"GIF89a" + struct.pack("<HH", width, height),
        "jpeg": b"\xff\xd8\xff\xe1\xff\xff"
        + bytes(65_533)
        + b"\xff\xc0\0\x11\x08"
        + struct.pack(">HH", height, width),
        "unknown": b"?",
    }[kind]
    return base64.b64encode(start + Random(0).randbytes(size)).decode()


def showing(part):
    return CHAT | {"messages": [{"role": "user", "content": [part]}]}


def with_url(data):
    return showing({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}})


def size_of(body):
    return job_size_of(spec_from({"url": "http://a.test/", "json": body}))


@pytest.mark.parametrize("kind", ["png", "gif", "jpeg"])
def test_a_picture_counts_by_its_pixels_in_each_api(kind):
    data, media_type = picture(kind), f"image/{kind}"
    source = {"type": "base64", "media_type": media_type, "data": data}
    for body in (
        with_url(data),
        showing({"type": "image", "source": source}),
        showing({"type": "input_image", "image_url": f"data:{media_type};base64,{data}"}),
        showing({"image": {"format": kind, "source": {"bytes": data}}}),
        {"contents": [{"parts": [{"inlineData": {"mimeType": media_type, "data": data}}]}]},
        {"model": "m", "prompt": "What?", "images": [data]},
    ):
        assert 1000 < Estimator().cost(size_of(body)).input_tokens < 1100
        assert size_of(body).hidden_input > 48_169  # the most that gpt-4o-mini counts


def test_pictures_teach_the_guess_for_pictures_and_leave_that_for_text():
    estimator, text, shown = Estimator(), size_of(CHAT), size_of(with_url(picture()))
    before = estimator.cost(text)
    estimator.actual_cost(shown, Usage(25_000, 5))
    assert estimator.cost(text) == before
    assert 25_000 <= estimator.cost(shown).input_tokens < 25_100


async def test_a_large_attachment_is_sent_under_a_small_token_limit(serve):
    data = picture("unknown")
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    server = serve()
    for body in (
        with_url(picture()),
        with_url(data),
        showing({"type": "document", "source": source}),
        showing({"type": "input_audio", "input_audio": {"data": data, "format": "mp3"}}),
    ):
        async with Dispatcher(tokens=["10000/min"]) as dispatcher:
            await dispatcher.submit({"url": server.url, "json": body})
    assert len(server.log) == 4


@pytest.mark.parametrize(("text", "sent"), [("", 2), ("Half an ans", 1)])
async def test_a_stream_that_fails_is_sent_again_only_before_any_output(server, text, sent):
    events = [{"choices": [{"delta": {"content": text}}]}, {"error": {"code": 500, "message": "x"}}]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    server.answer = lambda _: Reply(body=body, headers={"content-type": "text/event-stream"})
    async with Dispatcher(provider="openai-compatible", base_url=server.url, retries=1) as made:
        with pytest.raises(JobFailed):
            await made.submit({"url": "/v1/chat/completions", "json": {"messages": []}})
    assert len(server.log) == sent
