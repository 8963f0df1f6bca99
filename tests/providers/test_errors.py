"""What each provider's errors do to a job and to its lane."""

import json
from itertools import pairwise

import pytest

from scheduler.config import files
from scheduler.core.budget import Billing
from scheduler.model.inputs import ModelCall
from scheduler.model.work import work_for
from scheduler.providers import paths, presets
from scheduler.providers.billing import billing_of
from scheduler.providers.prompts import model_recipe
from sluiceway import Dispatcher, JobFailed
from tests.providers.judged import CHAT, HOST, KEY, OK, Run, error, once
from tests.support.server import Reply

MODEL_PROVIDERS = [name for name, each in presets.provider_presets().items() if each.style]
QUERY = {"url": f"{HOST}/graphql", "json": {"query": "query { viewer { login } }"}}
MUTATION = {"url": f"{HOST}/graphql", "json": {"query": "# Star it\nmutation { a b }"}}


def run(server, provider=None, job=None, **more):
    return Run(server, job, provider=provider, base_url=HOST, headers=KEY, **more).run()


def gemini(code, status, message):
    return code, {}, [error(code=code, status=status, message=message)]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("provider", "reply", "reason"),
    [
        ("gemini", gemini(400, "INVALID_ARGUMENT", "Please pass a valid API key"), "the key"),
        ("gemini", gemini(400, "INVALID_ARGUMENT", "API key expired. Renew it."), "the key"),
        ("gemini", (400, {}, error(details=[{}, {"reason": "API_KEY_INVALID"}])), "the key"),
        *(
            ("gemini", gemini(429, "RESOURCE_EXHAUSTED", message), "billing")
            for message in (
                "Your project has exceeded its monthly spending cap.",
                "Your billing account has exceeded its spending cap.",
                "Your prepayment credits are depleted.",
            )
        ),
        ("groq", (400, {}, error(code="blocked_api_access")), "billing"),
        ("openrouter", (403, {}, error(code=403, message="Key limit exceeded (daily)")), "billing"),
    ],
)
def test_a_bad_key_or_a_spent_limit_holds_the_lane_for_free(provider, named, reply, reason):
    done = run(lambda now: reply, provider if named else None, count=20, slots=1)
    assert done.states == ["queued"] * 20 and len(done.starts) == 1
    assert done.hold.startswith(reason)
    work = work_for(done.spec, "a")
    assert billing_of(work, done.findings[0], was_sent=True) is Billing.REFUSED


@pytest.mark.parametrize(
    ("provider", "reply", "state"),
    [
        ("gemini", gemini(400, "INVALID_ARGUMENT", "Unknown name 'x'"), "failed"),
        ("gemini", gemini(429, "RESOURCE_EXHAUSTED", "Check your billing details"), "succeeded"),
        ("openrouter", (403, {}, error(code=403, message="Your input was flagged")), "failed"),
        ("groq", (498, {}, error(message="Flex tier capacity exceeded")), "succeeded"),
        (None, (498, {}, error(message="Invalid token")), "failed"),
    ],
)
def test_errors_that_look_alike_hold_nothing(provider, reply, state):
    done = run(once(reply), provider)
    assert (done.states, done.hold) == ([state], None)


@pytest.mark.parametrize("status", [500, 501, 502, 504, 520, 524, 599])
def test_only_a_model_provider_gets_a_post_again_after_any_5xx(status):
    for provider in (*MODEL_PROVIDERS, "github", "browserbase-free", None):
        done = run(once((status, {}, b"")), provider)
        assert done.states == ["succeeded" if provider in MODEL_PROVIDERS else "failed"]


@pytest.mark.parametrize("status", [408, 500, 502, 503, 504, 529])
def test_a_link_is_not_fetched_again_before_the_time_asked(status):
    done = run(once((status, {"retry-after": "5"}, b"")), job={"url": HOST})
    assert done.times == [0, pytest.approx(5, abs=0.01)]


@pytest.mark.parametrize(("status", "second_start"), [(529, 5), (500, 0)])
def test_other_jobs_wait_too_only_if_the_server_is_overloaded(status, second_start):
    done = run(once((status, {"retry-after": "5"}, b"")), "anthropic", count=2, slots=1)
    assert done.times[1] == second_start and done.states == ["succeeded"] * 2


def test_the_time_asked_is_kept_in_an_outage():
    def server(now):
        return (500, {"retry-after": "40"}, b"") if now < 100 else OK

    done = run(server, "openai", count=50, slots=1, latency=0.01)
    for job in done.jobs:
        times = [attempt.started for attempt in done.starts if attempt.job == job]
        assert all(later - earlier >= 40 for earlier, later in pairwise(times))
    assert done.states == ["succeeded"] * 50


def test_a_job_that_is_asked_to_wait_beyond_our_patience_fails():
    done = run(once((500, {"retry-after": "3600"}, b"")), job={"url": HOST})
    assert done.states == ["failed"] and len(done.starts) == 1


@pytest.mark.parametrize("provider", ["openrouter", None])
@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"finish_reason": "error"}, "stopped with an error"),
        ({"finish_reason": "stop", **error(code=502, message="Upstream left")}, "Upstream left"),
    ],
)
def test_a_choice_that_broke_off_fails_and_is_not_paid_for_twice(provider, choice, said):
    choices = [{"finish_reason": "stop", "error": None}, {"message": {"content": "Ha"}, **choice}]
    done = run(once((200, {}, {"choices": choices})), provider)
    assert done.states == ["failed"] and said in done.findings[0].message


async def test_a_streamed_choice_that_broke_off_fails(serve):
    chunks = [
        {"delta": {"content": "Ha"}},
        {"delta": {}, "finish_reason": "error", **error(code=502, message="Upstream left")},
    ]
    body = "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in chunks)
    headers = {"content-type": "text/event-stream"}
    server = serve(lambda _: Reply(200, f"{body}data: [DONE]\n\n".encode(), headers))
    async with Dispatcher(preset="openrouter", base_url=server.url, headers=KEY) as dispatcher:
        with pytest.raises(JobFailed, match="Upstream left"):
            await dispatcher.submit({"url": "/v1/chat/completions", "json": CHAT})
    assert len(server.log) == 1


async def test_links_that_want_a_login_fail_and_hold_nothing(serve):
    server = serve(lambda request: Reply(200 if request.path == "/open" else 401))
    async with Dispatcher(slots=1) as dispatcher:
        links = [f"{server.url}/{n}?ref=a1b2c3d4e5f6a7b8c9d0e1f2a3b4" for n in range(5)]
        jobs = [dispatcher.submit(link) for link in (*links, f"{server.url}/open")]
    assert [job.state for job in jobs] == ["failed"] * 5 + ["succeeded"]
    assert len(server.log) == 6


@pytest.mark.parametrize(
    ("job", "settings", "requests"),
    [
        ({"url": HOST}, {"headers": KEY}, 1),
        ({"url": HOST, "headers": KEY}, {}, 3),
        ({"url": HOST, "headers": {"Cookie": "id=1"}}, {}, 3),
        ({"url": "http://ada:pw@api.test"}, {}, 3),
        ({"url": f"{HOST}/?api_key=abc"}, {}, 3),
        ({"url": HOST, "json": {"api_key": "abc"}}, {}, 3),
        ({"url": HOST, "json": CHAT}, {}, 3),  # All of a model's API needs the missing key.
    ],
)
def test_a_refused_credential_holds_the_lane(job, settings, requests):
    done = Run(lambda now: (401, {}, b""), job, count=9, slots=1, **settings).run()
    assert "401" in done.hold and len(done.starts) == requests


def test_a_key_that_is_for_another_host_does_not_make_a_401_hold():
    lanes = {"mine": {"base_url": "http://other.test", "headers": KEY}}
    done = Run(lambda now: (401, {}, b""), {"url": HOST, "lane": "mine"}, count=4, lanes=lanes)
    assert done.run().states == ["failed"] * 4


def graphql(data=None, **fields):
    return {"errors": [{"message": "No.", **fields}]} | ({} if data is None else {"data": data})


@pytest.mark.parametrize("provider", ["github", None])
@pytest.mark.parametrize("job", [QUERY, MUTATION])
@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "90"}, graphql(type="RATE_LIMIT"), 90),
        ({"retry-after": "7"}, graphql(type="RATE_LIMITED"), 7),
        ({}, graphql(message="You have exceeded a secondary rate limit"), 60),
        ({}, graphql({"addComment": None}, message="was submitted too quickly"), 60),
    ],
)
def test_a_graphql_throttle_is_waited_out(provider, job, headers, body, wait):
    done = run(once((200, headers, body)), provider, job, retries=0)
    assert done.states == ["succeeded"] and done.times == [0, pytest.approx(wait, abs=0.1)]


@pytest.mark.parametrize(
    ("job", "reply", "state", "requests"),
    [
        (QUERY, (200, {}, graphql()), "failed", 1),
        (QUERY, (200, {}, graphql({"repository": None}, type="NOT_FOUND")), "failed", 1),
        (QUERY, (200, {}, graphql({"a": 0, "b": None}, type="NOT_FOUND")), "succeeded", 1),
        (QUERY, (200, {}, {"data": {"a": None}, "errors": []}), "succeeded", 1),
        (QUERY, (200, {}, graphql() | {"checked": 3}), "succeeded", 1),
        (QUERY, (200, {}, graphql({"a": 1, "b": None}, type="RATE_LIMITED")), "succeeded", 2),
        (MUTATION, (200, {}, graphql({"a": 1, "b": None}, type="RATE_LIMITED")), "failed", 1),
        (QUERY, (502, {}, b""), "succeeded", 2),
        (MUTATION, (502, {}, b""), "failed", 1),
        (QUERY | {"url": f"{HOST}/issues"}, (502, {}, b""), "failed", 1),
        *(
            (job, (200, {}, graphql(message="Something went wrong while executing your query")), *e)
            for job, e in ((QUERY, ("succeeded", 2)), (MUTATION, ("failed", 1)))
        ),
    ],
)
def test_graphql_errors_with_and_without_data(job, reply, state, requests):
    done = run(once(reply), "github", job)
    assert (done.states, len(done.starts)) == ([state], requests)


def test_a_success_rule_takes_graphql_errors_but_not_a_throttle():
    replies = iter([graphql(extensions={"code": "THROTTLED"}), graphql()])
    done = run(lambda now: (200, {}, next(replies)), job=QUERY, success={"statuses": [200]})
    assert (done.states, len(done.starts)) == (["succeeded"], 2)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        *((name, {"status": "built", **error(message=None)}) for name in ("github", "groq", None)),
        ("github", {"url": "u", "status": "errored", **error(message="Page build failed.")}),
    ],
)
def test_a_field_named_error_can_be_part_of_a_good_reply(provider, body):
    done = run(once((200, {}, body)), provider, {"url": HOST})
    assert (done.states, len(done.starts)) == (["succeeded"], 1)


@pytest.mark.parametrize(
    ("job", "rate", "in_a_minute"),
    [
        ({"url": HOST}, "100/min", 100),
        ({"url": HOST, "method": "DELETE"}, "100/min", 20),
        ({"url": HOST, "method": "PATCH", "requests": 2}, "100/min", 50),
        (QUERY, "100/min", 100),
        (MUTATION, "100/min", 20),
        (MUTATION, "1/min", 1),
    ],
)
def test_a_write_to_github_costs_five_points(job, rate, in_a_minute):
    done = Run(
        lambda now: OK, job, 101, provider="github", base_url=HOST, headers=KEY, rates=[rate]
    )
    assert len(done.run(59).starts) == in_a_minute


def test_a_write_costs_one_request_if_the_preset_was_not_chosen():
    job = {"url": "https://api.github.com/x", "method": "DELETE"}
    assert len(Run(lambda now: OK, job, 20, rates=["10/min"]).run(59).starts) == 10


@pytest.mark.parametrize("stream", [True, False])
def test_ollama_is_asked_in_its_own_form(stream):
    asked = {"name": "m", "system": "Be brief", "prompt": "Hi", "max_tokens": 50, "stream": stream}
    assert json.loads(model_recipe(ModelCall(provider="ollama", **asked), []).body) == {
        "model": "m",
        "options": {"num_predict": 50},
        "stream": stream,
        "messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}],
    }


NO_MODEL = (404, {}, {"error": "model 'm' not found"})


def test_a_model_that_ollama_lacks_holds_the_lane_at_the_third_job():
    done = run(lambda now: NO_MODEL, "ollama", count=9, slots=1)
    assert done.states == ["failed"] * 2 + ["queued"] * 7 and "'m' not found" in done.hold


def test_a_mistyped_model_among_good_ones_fails_alone():
    replies = iter([NO_MODEL, OK] * 4)
    done = run(lambda now: next(replies), "ollama", count=8, slots=1)
    assert done.states == ["failed", "succeeded"] * 4


def test_a_full_queue_at_ollama_spends_no_retry():
    busy = (503, {}, {"error": "server busy, please try again.  maximum pending requests exceeded"})
    done = run(lambda now: busy if now < 20 else OK, "ollama", count=3, retries=0)
    assert done.states == ["succeeded"] * 3


MADE_UP = """
[weir]
title = "Weir"
base_url = "https://api.weir.test"
roots = ["/llm/v7"]
auth_header = "X-Weir-Key"
auth_prefix = ""
key_name = "WEIR_KEY"
style = "openai"
retry_statuses = [423]

[[weir.errors]]
means = "throttled"
statuses = [402]
codes = ["spill_*"]
wait = 0.01

[[weir.errors]]
means = "billing"
statuses = ["4xx"]
message = "(?i)run dry"
"""


@pytest.fixture
def made_up_provider(tmp_path, monkeypatch):
    shipped = presets.files("resources").joinpath("providers.toml").read_text("utf-8")
    (tmp_path / "providers.toml").write_text(shipped + MADE_UP, "utf-8")
    monkeypatch.setattr(presets, "files", lambda package: tmp_path)
    monkeypatch.setenv("WEIR_KEY", "weir-key-1")
    caches = (presets._read, presets.provider_at, files.presets, paths._rewrites)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


async def test_a_provider_is_added_by_data_alone(made_up_provider, serve):
    replies = iter([Reply(402, error(code="spill_over")), Reply(423), Reply()])
    server = serve(lambda _: next(replies))
    async with Dispatcher(preset="weir", base_url=f"{server.url}/llm/v7/", retries=1) as dispatcher:
        await dispatcher.submit({"url": "/v1/chat/completions", "json": CHAT})
    seen = [(request.path, request.headers["x-weir-key"]) for request in server.log]
    assert seen == [("/llm/v7/chat/completions", "weir-key-1")] * 3

    dry = (418, {}, error(message="Your account has Run Dry"))
    assert run(once(dry), "weir").hold.startswith("billing")
    assert run(once(dry), "openai").states == ["failed"]
