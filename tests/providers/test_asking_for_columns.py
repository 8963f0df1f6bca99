"""The request that asks a model for columns, and what servers make of it."""

import json

import httpx
import pytest
from msgspec.structs import replace
from pydantic import ConfigDict, TypeAdapter

from scheduler.formats.template import Template
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall
from scheduler.providers.answer_columns import fill_columns
from scheduler.providers.column_asking import INSTRUCTION
from scheduler.providers.estimate import job_size_of
from scheduler.providers.presets import provider_presets
from scheduler.providers.prompts import model_recipe
from scheduler.providers.streams import Assembler
from tests.providers.judged import CHAT, HOST, Run, error
from tests.support.programs import practice_server

PROVIDERS = [name for name, provider in provider_presets().items() if provider.style]
COLUMNS = [
    AnswerColumn("category", one_of=("bug", "billing", "other")),
    AnswerColumn("score", "number", about="from 1 to 5"),
    AnswerColumn("urgent", "boolean"),
    AnswerColumn("summary"),
    AnswerColumn("model", path="model"),
]
SCHEMA = {
    "type": "object",
    "properties": {
        "category": {"type": "string", "enum": ["bug", "billing", "other"]},
        "score": {"type": "number", "description": "from 1 to 5"},
        "urgent": {"type": "boolean"},
        "summary": {"type": "string"},
    },
    "required": ["category", "score", "urgent", "summary"],
    "additionalProperties": False,
}
IN_OPENAIS_FORM = {
    "type": "json_schema",
    "json_schema": {"name": "answer", "strict": True, "schema": SCHEMA},
}
FORM_FIELDS = {"response_format", "output_config", "format"}


def job(provider, columns=COLUMNS, cell="Cannot log in", **call):
    call = replace(ModelCall(provider=provider, name="m", prompt="Ticket: {{Subject}}"), **call)
    template = Template(model_recipe(call, columns))
    assert template.columns == ["Subject"]
    return template.apply({"Subject": cell})


def body(*arguments, **call):
    return json.loads(job(*arguments, **call).content())


def prompt_of(sent):
    return sent["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("provider", "model", "field", "value", "is_in_prompt"),
    [
        ("openai", "m", "response_format", IN_OPENAIS_FORM, False),
        ("azure", "m", "response_format", IN_OPENAIS_FORM, False),
        (
            "anthropic",
            "m",
            "output_config",
            {"format": {"type": "json_schema", "schema": SCHEMA}},
            False,
        ),
        ("gemini", "m", "response_format", IN_OPENAIS_FORM, True),
        ("openrouter", "m", "response_format", IN_OPENAIS_FORM, True),
        ("openai-compatible", "m", "response_format", IN_OPENAIS_FORM, True),
        ("groq", "openai/gpt-oss-20b", "response_format", IN_OPENAIS_FORM, True),
        ("groq", "m", "response_format", {"type": "json_object"}, True),
        ("ollama", "m", "format", SCHEMA, True),
    ],
)
def test_each_provider_is_asked_in_its_own_form(provider, model, field, value, is_in_prompt):
    sent = body(provider, name=model)
    assert (sent[field], sent.keys() & FORM_FIELDS) == (value, {field})
    assert (INSTRUCTION in prompt_of(sent)) is is_in_prompt


def test_the_official_clients_types_allow_the_requests():
    from anthropic import transform_schema
    from anthropic.types import OutputConfigParam
    from anthropic.types.message_create_params import MessageCreateParamsBase
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from openai.types.shared_params import ResponseFormatJSONSchema

    for sent, whole, field, part in (
        (
            body("openai", temperature=0),
            CompletionCreateParamsBase,
            "response_format",
            ResponseFormatJSONSchema,
        ),
        (
            body("anthropic", system="Be brief"),
            MessageCreateParamsBase,
            "output_config",
            OutputConfigParam,
        ),
    ):
        assert sent.keys() <= whole.__annotations__.keys()
        checker = TypeAdapter(list[part], config=ConfigDict(extra="forbid"))
        assert checker.validate_python([sent[field]], strict=True) == [sent[field]]
    # Anthropic's client moves whatever the API does not take into a description.
    assert json.dumps(transform_schema(SCHEMA)).count("description") == 1


@pytest.mark.parametrize("provider", PROVIDERS)
def test_columns_can_be_asked_for_in_the_prompt_only(provider):
    sent = body(provider, structured=False)
    assert not sent.keys() & FORM_FIELDS
    assert prompt_of(sent).splitlines() == [
        "Ticket: Cannot log in",
        "",
        INSTRUCTION,
        '- "category": one of "bug", "billing", "other"',
        '- "score": a number (from 1 to 5)',
        '- "urgent": true or false',
        '- "summary": text',
    ]
    picked = body(provider, COLUMNS[-1:])
    assert not picked.keys() & FORM_FIELDS and prompt_of(picked) == "Ticket: Cannot log in"


def test_where_a_form_would_be_refused_the_prompt_asks():
    inches = [AnswerColumn("size", one_of=('13"', '15"'))]
    for sent in (body("groq", stream=True), body("openai", inches), body("ollama", inches)):
        assert not sent.keys() & FORM_FIELDS and INSTRUCTION in prompt_of(sent)


@pytest.mark.parametrize(
    "word", ["{{Subject}}", "{{{x}}}", 'a "b" \\', "größe 字", "$schema", "}}"]
)
def test_a_name_or_an_option_arrives_as_it_was_written(word):
    sent = body("openai-compatible", [AnswerColumn(word, one_of=(word, "b"), about=word)], '"}}')
    assert sent["response_format"]["json_schema"]["schema"]["properties"] == {
        word: {"type": "string", "enum": [word, "b"], "description": word}
    }
    quoted = json.dumps(word, ensure_ascii=False)
    assert prompt_of(sent).startswith('Ticket: "}}\n')
    assert prompt_of(sent).endswith(f'- {quoted}: one of {quoted}, "b" ({word})')


def test_a_temperature_is_sent_only_if_it_is_set():
    assert "temperature" not in body("openai")
    assert body("openai", temperature=0.0)["temperature"] == 0
    assert body("ollama", temperature=0.5)["options"] == {"num_predict": 512, "temperature": 0.5}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"provider": "github"}, "not a provider of models"),
        ({"name": " "}, "name the model"),
        ({"prompt": ""}, "the prompt is empty"),
        ({"max_tokens": 0}, "at least 1 token"),
        ({"temperature": float("nan")}, "0 or more"),
        ({"columns": COLUMNS * 2}, "two columns are named"),
    ],
)
def test_an_unsound_call_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        job(**{"provider": "openai"} | call)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_most_that_a_row_can_cost_counts_the_schema(provider):
    options = tuple(f"option number {n}" for n in range(300))
    plain, asking = (
        job_size_of(job(provider, c)) for c in ([], [AnswerColumn("a", one_of=options)])
    )
    assert asking.text_bytes - plain.text_bytes > len("".join(options))
    assert asking.output_cap == plain.output_cap == 512
    assert asking.hidden_input - plain.hidden_input == (1000 if provider == "anthropic" else 0)


@pytest.mark.parametrize(
    ("provider", "status", "refusal"),
    [
        ("openai", 400, error(message="'response_format' of type 'json_schema' is not supported")),
        ("anthropic", 400, error(message="'claude-3-haiku' does not support output format.")),
        ("groq", 400, error(message="Failed to generate JSON.", code="json_validate_failed")),
        ("gemini", 400, [error(message="JSON mode is not enabled for this model")]),
        ("ollama", 500, {"error": "invalid JSON schema in format"}),
        ("openai-compatible", 422, {"detail": "Unused fields: {'response_format'}"}),
    ],
)
def test_a_refused_form_fails_once_and_says_what_to_do(provider, status, refusal):
    request = {"url": f"{HOST}/chat", "json": body(provider)}
    key = {provider_presets()[provider].auth_header: "Bearer abcdefgh"}
    done = Run(
        lambda now: (status, {}, refusal), request, provider=provider, base_url=HOST, headers=key
    ).run(60)
    assert done.states == ["failed"] and len(done.starts) == 1
    assert "ask for the JSON in the prompt only" in done.said[0]


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (CHAT, "The body must be a JSON object"),
        (CHAT | {"format": SCHEMA}, "The prompt is too long"),
    ],
)
def test_other_refusals_give_no_such_advice(sent, message):
    done = Run(lambda now: (400, {}, error(message=message)), {"url": HOST, "json": sent}).run(60)
    assert done.said == [f"400 Bad Request: {message}"]


def test_the_practice_server_answers_with_columns():
    def ask(provider, cell, **call):
        spec = job(provider, cell=cell, **call)
        reply = client.post(spec.url, content=spec.content()).content
        if call.get("stream"):
            (stream := Assembler()).feed(reply)
            reply = json.dumps(stream.document()).encode()
        return fill_columns(COLUMNS, reply)

    with practice_server("--latency", "0") as url, httpx.Client(base_url=url) as client:
        assert [each["id"] for each in client.get("/v1/models").json()["data"]] == ["practice"]
        first = ask("openai", "Cannot log in")
        assert first.problem == "" and first.cells["summary"] == "Cannot log in"
        assert first == ask("anthropic", "Cannot log in", stream=True)
        assert first == ask("openai-compatible", "Cannot log in", stream=True)
        labels = [ask("openai", cell).cells["category"] for cell in ("An invoice", "Hello?")]
        assert [first.cells["category"], *labels] == ["bug", "billing", "other"]
        assert "cut off" in ask("openai", "Hello?", max_tokens=3).problem
        problems = [ask("openai", f"Row {n}", structured=False).problem for n in range(20)]
        assert problems == ([""] * 9 + ["The model declined to answer"]) * 2
