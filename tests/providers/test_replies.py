import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.core.attempt import Verdict
from scheduler.providers.advertised import advertised
from scheduler.providers.delays import retry_after
from scheduler.providers.meanings import meaning_of
from scheduler.providers.streams import Assembler
from scheduler.providers.usage import answer_of, flag_of, usage_of

NOW = 1_790_467_200  # 2026-09-27 00:00:00 UTC


def three(pattern, *values):
    return {
        pattern.format(n): str(v)
        for n, v in zip(("limit", "remaining", "reset"), values, strict=False)
    }


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        *(
            (three("x-ratelimit-{}-requests", 60, 59, text), [(0, 60, 59, seconds)])
            for text, seconds in {
                "1s": 1,
                "6m0s": 360,
                "17ms": 0.017,
                "23h47m36.5s": 85656.5,
                "7": 7,
            }.items()
        ),
        (three("x-ratelimit-{}-project-tokens", 900, 5, "1.5s"), [(1, 900, 5, 1.5)]),
        (three("x-ratelimit-{}-tokens", -1, -1, 0), []),
        (three("x-ratelimit-{}-tokens", -1, 5, 0), []),
        (
            three("anthropic-ratelimit-requests-{}", 50, 49, "2026-09-27T00:00:32Z"),
            [(0, 50, 49, 32)],
        ),
        (three("anthropic-ratelimit-output-tokens-{}", 8000, 7000), [(3, 8000, 6500, None)]),
        (three("x-ratelimit-{}", 5000, 4, NOW + 60), [(0, 5000, 4, 60)]),
        (three("x-ratelimit-{}", 20, 0, (NOW + 9) * 1000), [(0, 20, 0, 9)]),
        (
            three("x-ratelimit-{}", 5, 1, NOW + 0.5) | {"x-ratelimit-reset-after": "64.5"},
            [(0, 5, 1, 64.5)],
        ),
        (three("ratelimit-{}", "100, 100;w=10", 50, 5), [(0, 100, 50, 5)]),
        ({"ratelimit": "limit=100, remaining=50, reset=5"}, [(0, 100, 50, 5)]),
        (
            {"ratelimit": '"a";r=50;t=30', "ratelimit-policy": '"a";q=100;w=60,"b";q=9'},
            [(0, 100, 50, 30)],
        ),
        ({"ratelimit": '"a";r=5', "ratelimit-policy": '"a";q=9;qu="content-bytes"'}, []),
        ({"x-shopify-shop-api-call-limit": "30/40"}, [(0, 40, 10, 15)]),
    ],
)
def test_advertised_limits(headers, expected):
    assert [each[1:5] for each in advertised(headers, NOW)] == expected


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "Sunday, 27-Sep-26 00:00:05 GMT"}, 5),
        ({"retry-after": "Sun Sep 27 00:00:05 2026"}, 5),
        (
            {
                "retry-after": "Sun, 06 Nov 1994 08:49:37 GMT",
                "date": "Sun, 06 Nov 1994 08:49:30 GMT",
            },
            7,
        ),
        *(({"retry-after": text}, None) for text in ("inf", "1e999", "1_0")),
    ],
)
def test_delays(headers, seconds):
    assert retry_after(headers, NOW) == seconds


def error(**fields):
    return {"error": fields}


@pytest.mark.parametrize(
    ("status", "headers", "body", "verdict", "wait"),
    [
        (
            429,
            {},
            error(code="rate_limit_exceeded", message="Please try again in 41.7s"),
            "THROTTLED",
            41.7,
        ),
        (429, {}, error(code="slow_down"), "THROTTLED", None),
        *(
            (429, {}, error(type=t), "BLOCKED", None)
            for t in ("insufficient_quota", "billing_not_active")
        ),
        (429, {}, error(code="project_spend_limit_exceeded"), "BLOCKED", None),
        (
            429,
            {},
            error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
            "BLOCKED",
            None,
        ),
        (
            400,
            {},
            error(message="You have reached your specified API usage limits"),
            "BLOCKED",
            None,
        ),
        (402, {}, error(code=402), "BLOCKED", None),
        (402, {"retry-after": "3"}, error(code=402), "THROTTLED", 3),
        (401, {}, error(code="invalid_api_key"), "BLOCKED", None),
        (401, {}, None, "UNAUTHORIZED", None),
        (429, {}, error(message="Request too large for this model"), "FAILED", None),
        (413, {}, None, "FAILED", None),
        (
            429,
            {},
            [error(status="RESOURCE_EXHAUSTED", details=[{"retryDelay": "36s"}])],
            "THROTTLED",
            36,
        ),
        (
            429,
            {},
            error(details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]),
            "BLOCKED",
            None,
        ),
        (
            429,
            {},
            error(metadata={"headers": three("X-RateLimit-{}", 20, 0, (NOW + 9) * 1000)}),
            "THROTTLED",
            9,
        ),
        (429, {}, {"retry_after": 64.5}, "THROTTLED", 64.5),
        (403, three("x-ratelimit-{}", 60, 0, NOW + 30), None, "THROTTLED", 30),
        (403, {}, {"message": "You have exceeded a secondary rate limit"}, "THROTTLED", 60),
        (403, {}, None, "FAILED", None),
        (200, {}, error(code=429), "THROTTLED", None),
        (200, {}, error(type="overloaded_error"), "RETRY", None),
        *((status, {}, None, "RETRY", None) for status in (408, 503, 529)),
        (500, {}, None, "RETRY_IF_SAFE", None),
        (400, {"x-should-retry": "true"}, None, "RETRY", None),
        (429, {"x-should-retry": "false", "retry-after": "1"}, None, "FAILED", None),
    ],
)
def test_errors_by_meaning(status, headers, body, verdict, wait):
    meaning = meaning_of(status, headers, body, None, NOW)
    assert (meaning.verdict, meaning.retry_after) == (Verdict[verdict], wait)


def events(*documents, end="\n\n"):
    return "".join(f"data: {json.dumps(d, ensure_ascii=False)}{end}" for d in documents).encode()


CHAT = [{"choices": [{"delta": {"content": text}}]} for text in ("a\u2028", "é")]
STOP = {
    "choices": [{"delta": {}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 2},
}
MESSAGE = [
    {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 4, "cache_read_input_tokens": 5, "output_tokens": 1}},
    },
    {"type": "ping"},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "a\u2028é"}},
    {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 2}},
    {"type": "message_stop"},
]


@given(
    st.sampled_from([[*CHAT, STOP], MESSAGE]),
    st.sampled_from(["\n\n", "\r\n\r\n", "\r\r"]),
    st.integers(1, 50),
)
def test_a_stream_assembles_however_it_is_cut_up(documents, end, size):
    data, stream = b"\xef\xbb\xbf: comment\n\n" + events(*documents, end=end), Assembler()
    text = "".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
    assert text == answer_of(stream.document()) == "a\u2028é"
    assert stream.complete and usage_of(stream.document())[:2] == (9, 2)


def test_a_stream_without_its_ending_is_not_complete():
    stream = Assembler()
    stream.feed(events(*CHAT))
    assert stream.recognised and not stream.complete


@pytest.mark.parametrize(
    ("text", "reason", "flag"),
    [("", "stop", "empty"), ("a", "length", "truncated"), ("a", "stop", None)],
)
def test_answers_are_flagged(text, reason, flag):
    assert flag_of({"choices": [{"message": {"content": text}, "finish_reason": reason}]}) == flag
