"""What a budget reserves for a body, and what it makes of a reply's usage."""

import json
from pathlib import Path

import pytest

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec, spec_from
from scheduler.providers.estimate import job_size_of
from scheduler.providers.usage import usage_of

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
CAPPED = CHAT | {"max_tokens": 100}
BOTH = {"input_per_million": 1, "output_per_million": 1}


def reserved(job, prices, url="http://a.test/v1/chat", **settings):
    """In millionths of a dollar, which at these prices is in tokens."""
    router = Router(settings_from({"budget": 5, "prices": prices, **settings}), Secrets(), {})
    lane, job_size = router.admit(spec_from(job if "command" in job else {"url": url, **job}))
    return round(router.config(lane).rules.policy.pricing.bound(job_size) * 1e6)


def with_part(part):
    return CAPPED | {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("body", "output"),
    [
        ({"model": "m", "message": "Hi", "max_tokens": 100}, 100),
        (CHAT | {"max_tokens": "100"}, 100),
        (CHAT | {"max_tokens": 100.0, "n": "3"}, 300),
        (CAPPED | {"max_completion_tokens": 4000}, 4000),
        (CAPPED | {"n": 2, "best_of": 5}, 500),
        (CAPPED | {"reasoning": {"max_tokens": 2000}}, 2100),
        ({"model": "m", "prompt": ["a", "b", "c"], "max_tokens": 100, "n": 2}, 600),
        ({"model": "m", "prompt": [1, 2, 3], "max_tokens": 100}, 100),
        ({"contents": [], "generationConfig": {"maxOutputTokens": 100, "candidateCount": 4}}, 400),
        ({"contents": [], "generation_config": {"max_output_tokens": 100}}, 100),
        ({"inputs": "Hi", "parameters": {"max_new_tokens": 100, "num_return_sequences": 2}}, 200),
        (CHAT | {"options": {"num_predict": 100}}, 100),
        ({"messages": [], "inferenceConfig": {"maxTokens": 100}}, 100),
        ({"model": "text-embedding-3", "input": ["a", "b"]}, 0),
    ],
)
def test_every_field_that_multiplies_output_counts(body, output):
    assert reserved({"json": body}, {"output_per_million": 1}) == output


@pytest.mark.parametrize(
    ("body", "at_least"),
    [
        (CAPPED | {"tools": [{"name": "f", "input_schema": {}}]}, 800),
        (CAPPED | {"tools": [{"type": "function", "function": {"name": "f"}}]}, 800),
        (
            with_part({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}),
            37_000,
        ),
        (with_part({"type": "image", "source": {"media_type": "image/png", "data": "AA"}}), 1600),
        (with_part({"type": "text", "text": "a" * 5000, "cache_control": {}}), 10_000),
    ],
)
def test_input_that_the_server_adds_is_allowed_for(body, at_least):
    assert reserved({"json": body}, {"input_per_million": 1}) >= at_least


@pytest.mark.parametrize(
    "job",
    [
        {"command": ["ask-a-model"]},
        {"body": "Tell me a story"},
        {"body_file": __file__},
        {"json": {"model": "m", "message": "Hi"}},
        {"json": CHAT},
        {"json": CHAT, "tokens": 10},
        {"json": CHAT | {"max_tokens": 0}},
        {"json": CHAT | {"max_tokens": -1}},
        {"json": CHAT | {"model": "embedded-chat"}},
        {"json": CAPPED | {"n": "several"}},
        {"json": CAPPED | {"previous_response_id": "resp_1"}},
        {"json": CAPPED | {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}},
        {"json": CAPPED | {"tools": [{"google_search": {}}]}},
        {"json": with_part({"type": "image_url", "image_url": {"url": "https://a.test/a.png"}})},
        {"json": with_part({"type": "document", "source": {"media_type": "application/pdf"}})},
        {"json": with_part({"type": "file", "file": {"file_id": "file-1"}})},
        {"json": CAPPED | {"contents": [{"parts": [{"fileData": {"fileUri": "files/1"}}]}]}},
    ],
)
def test_what_cannot_be_bounded_is_refused_with_the_way_to_bound_it(job):
    with pytest.raises(ValueError, match="max_job_tokens"):
        reserved(job, BOTH)
    assert 9000 <= reserved(job, BOTH, max_job_tokens=9000) < 10_000
    assert reserved(job, {"per_request": 1}) == 10**6


def test_a_request_with_no_body_uses_no_tokens_unless_it_says_so():
    assert (reserved({}, BOTH), reserved({"tokens": 70}, BOTH)) == (0, 70)


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 912}, (9, 903)),
        ({"prompt_tokens": 9, "completion_tokens": 30, "total_tokens": 12}, (9, 30)),
        ({"promptTokenCount": 9, "totalTokenCount": 912}, (9, 903)),
        ({"input_tokens": 9, "output_tokens": 3, "total_tokens": 912}, (9, 903)),
        ({"input_tokens": 9, "output_tokens": 3, "cache_creation_input_tokens": 100}, (134, 3)),
    ],
)
def test_usage_counts_all_that_is_billed(usage, billed):
    found = usage_of({"usage": usage})
    assert (found.input + found.surcharge, found.output) == billed and not found.is_partial


@pytest.mark.parametrize(
    "usage", [{"total_tokens": 912}, {"prompt_tokens": 9}, {"prompt_tokens": 0, "total_tokens": 0}]
)
def test_usage_that_leaves_a_side_out_confirms_no_cost(usage):
    found = usage_of({"usage": usage})
    assert found is None or found.is_partial


def test_a_prompt_that_is_uploaded_is_sized_like_any_other():
    body = json.dumps({"model": "m", "max_tokens": 300, "messages": [{"content": "a" * 500}]})
    Path("chat.json").write_text(body)
    size = job_size_of(JobSpec(url="http://localhost/", body_file="chat.json"))
    assert (
        size == job_size_of(JobSpec(url="http://localhost/", body=body)) and size.output_cap == 300
    )
