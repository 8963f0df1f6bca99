"""`{{$prompt 500}}`: a new text of that many tokens for each request."""

import json
import re

import pytest

from scheduler.formats.template import Template
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall, Recipe
from scheduler.providers.prompts import model_recipe


def prompts(blank, count):
    call = ModelCall(provider="openai-compatible", name="m", prompt=blank, stream=True)
    template = Template(model_recipe(call, []))
    assert template.varies and not template.columns
    bodies = [json.loads(bytes(template.apply({}).json)) for _ in range(count)]
    assert all(body["stream_options"] == {"include_usage": True} for body in bodies)
    return [body["messages"][0]["content"] for body in bodies]


def tokens_of(text):
    return re.findall(r"\w+|[,.]", text)


@pytest.mark.parametrize("length", [*range(25, 37), 500, 200_000])
def test_a_prompt_has_as_many_words_and_marks_as_were_asked_for(length):
    [prompt] = prompts(f"{{{{ $prompt {length:,} }}}}", 1)
    assert len(tokens_of(prompt)) == length
    assert prompt.endswith("Continue this story at great length, in detail.")


def test_no_two_prompts_share_a_block_of_a_prefix_cache():
    starts = {tuple(tokens_of(prompt)[:16]) for prompt in prompts("{{$prompt 40}}", 2000)}
    assert len(starts) == 2000


@pytest.mark.parametrize("length", ["", "24", "200001", "many", "-50", "1e3", "9" * 150])
def test_a_length_out_of_bounds_is_refused_with_the_bounds(length):
    with pytest.raises(InputError, match="needs a length of 25 to 200,000 tokens"):
        Template(Recipe(url="http://127.0.0.1/", body=f'{{"a": "{{{{$prompt {length}}}}}"}}'))
