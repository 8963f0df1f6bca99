"""What a reply puts in a recipe's columns."""

import json
from pathlib import Path
from random import Random

import msgspec
import pytest

from scheduler.model.columns import AnswerColumn
from scheduler.model.masking import MASK
from scheduler.providers.answer_columns import LARGEST_REPLY, check_columns, fill_columns, json_in
from scheduler.providers.streams import Assembler

CATEGORY = AnswerColumn("category", one_of=("bug", "Billing", "other"))
SCORE, URGENT = AnswerColumn("score", "number"), AnswerColumn("Is urgent", "boolean")
SUMMARY = AnswerColumn("summary", about="five words")
BOTH = [CATEGORY, SCORE]
GOOD, CELLS = '{"category": "bug", "score": 2}', {"category": "bug", "score": 2}
HTTP = {"content-type": "application/json"}


def said(text, reason="stop", **message):
    choice = {"message": {"content": text, **message}, "finish_reason": reason}
    return json.dumps({"choices": [choice]}).encode()


def one(column, value):
    cells, problem = fill_columns([column], said(json.dumps({column.name: value})), HTTP)
    return cells[column.name], problem


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        f"```json\n{GOOD}\n```",
        f'Sure {{see [1]}}, the "answer: {GOOD}. Anything else?',
        f'<think>Perhaps {{"category": "other"</think>\n{GOOD}',
        f'Perhaps {{"category": "other"}}.</think>{GOOD}',
        f"[{GOOD}]",
        '{"category": "bug", "note": ",}", "score": 2,\n}',
        f'{{"result": [{GOOD}]}}',
        f"{GOOD} That is: {GOOD}",
        f'Like {{"category": <name>}}, so {GOOD}',
        f'For {{"id": 7}}: {GOOD}',
        '{" Category": "BUG ", "SCORE": "2", "why": "a </think> and a }\nsecond line"}',
    ],
)
def test_json_is_found_however_it_is_dressed(text):
    assert fill_columns(BOTH, said(text), HTTP) == (CELLS, "")


@pytest.mark.parametrize(
    "document",
    [
        json.loads(said(None, tool_calls=[{"function": {"arguments": GOOD}}])),
        {"type": "message", "content": [{"type": "tool_use", "input": CELLS}]},
        {"type": "message", "content": [{"type": "thinking"}, {"type": "text", "text": GOOD}]},
        {
            "model": "m",
            "done": True,
            "message": {"tool_calls": [{"function": {"arguments": CELLS}}]},
        },
        {"object": "response", "output": [{"type": "function_call", "arguments": GOOD}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"args": CELLS}}]}}]},
    ],
)
def test_each_providers_answers_and_calls_are_read(document):
    assert fill_columns(BOTH, json.dumps(document).encode(), HTTP) == (CELLS, "")


def test_a_streamed_answer_is_read_once_it_is_joined():
    stream = Assembler()
    for letter in GOOD:
        stream.feed(
            f"data: {json.dumps({'choices': [{'delta': {'content': letter}}]})}\n\n".encode()
        )
    body = json.dumps(stream.document()).encode()
    assert fill_columns(BOTH, body, {"content-type": "text/event-stream"}) == (CELLS, "")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (said("It is a bug, I think"), "The answer was not JSON"),
        (said("Sorry, I cannot classify this"), "The model declined to answer"),
        (said(None, refusal="No"), "The model declined to answer"),
        (said(" "), "The answer was empty"),
        (said(f"<think>{GOOD}"), "The answer was empty"),
        (said(GOOD[:-1]), "The answer stops in the middle of its JSON"),
        (
            said(f'{{"example": {GOOD}, "real": {{"cat'),
            "The answer stops in the middle of its JSON",
        ),
        (said(f'[{GOOD}, {{"cat', "length"), "The answer was cut off: allow it more tokens"),
        (said(f'{{"example": {GOOD}, oops}}'), "The answer was not valid JSON"),
        (said('{"a": 1}'), "The answer has no category; The answer has no score"),
        (said(f'{{"type": "object", "properties": {GOOD}}}'), "The answer repeats the schema"),
        (said(GOOD * 21), "The answer has more than 20 pieces of JSON"),
        (said("x" * 200_001), "The answer is longer than 200,000 characters"),
        (said("x" * LARGEST_REPLY), "The reply is over 2 MB"),
        (b"\x89PNG\0", "The reply is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_with_nothing_to_take_says_why(body, problem):
    assert fill_columns(BOTH, body, HTTP) == ({"category": None, "score": None}, problem)


@pytest.mark.parametrize(
    "text",
    [
        GOOD + ' or {"category": "other", "score": 2}',
        f'[{GOOD}, {{"category": "other"}}]',
        '{"category": "bug", "score": 2, "category": "other"}',
        '{"category": "bug", "score": 2, "Category": "other"}',
    ],
)
def test_of_two_values_neither_is_chosen(text):
    cells, problem = fill_columns(BOTH, said(text), HTTP)
    assert cells == {"category": None, "score": 2} and "more than once" in problem


@pytest.mark.parametrize(
    ("column", "value", "cell"),
    [
        (CATEGORY, " billing", "Billing"),
        (AnswerColumn("stars", one_of=("1", "2")), 2.0, "2"),
        (AnswerColumn("ok", one_of=("Yes", "No")), False, "No"),
        (AnswerColumn("où", one_of=("Café",)), "CAFE\u0301", "Café"),
        *((SCORE, *pair) for pair in [("-3", -3), (" 1.50", 1.5), ("1e3", 1000.0), (0, 0)]),
        *((URGENT, *pair) for pair in [("Yes", True), ("FALSE", False), (False, False)]),
        *((SUMMARY, *pair) for pair in [(7, "7"), (["é"], '["é"]'), (None, None), ("", "")]),
        (SUMMARY, "half \ud83d", "half \ufffd"),
    ],
)
def test_a_value_that_can_mean_one_thing_fits(column, value, cell):
    found, problem = one(column, value)
    assert (found, type(found), problem) == (cell, type(cell), "")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *((CATEGORY, each) for each in ("bugs", "bug, other", ["bug"], None, "", True)),
        *((SCORE, each) for each in ("1,5", "1,000", "5%", "1_0", "٣", "1e999", True, 10**30)),
        *((SCORE, each) for each in (float("nan"), float("inf"), "3 or 4", {"type": "number"})),
        *((URGENT, each) for each in ("maybe", 1, "true or false")),
        *((SUMMARY, each) for each in ({"type": "string"}, "five words", "<summary>")),
    ],
)
def test_any_other_does_not(column, value):
    cell, problem = one(column, value)
    assert cell is None and problem


def test_cells_that_fit_are_kept_beside_one_that_does_not():
    urgency = AnswerColumn("urgency", one_of=("low", "normal", "high"))
    answer = said('{"urgency": "urgent", "is_urgent": "yes"}')
    assert fill_columns([urgency, URGENT], answer, HTTP) == (
        {"urgency": None, "Is urgent": True},
        "urgency is 'urgent', which is not one of low, normal, high",
    )


def test_a_types_name_is_an_echo_only_if_nothing_else_was_answered():
    echo, real = (f'{{"summary": "string", "score": {score}}}' for score in ('"number"', 1))
    assert fill_columns([SUMMARY, SCORE], said(echo), HTTP).cells["summary"] is None
    assert fill_columns([SUMMARY, SCORE], said(real), HTTP).cells["summary"] == "string"


@pytest.mark.parametrize(
    ("column", "text", "cell"),
    [
        *(
            (CATEGORY, each, "Billing")
            for each in ("billing.", '"Billing"', "**Category:** billing")
        ),
        (CATEGORY, "<think>bug?</think>```\nbilling\n```", "Billing"),
        (AnswerColumn("land", one_of=("U.S.", "UK")), "u.s.", "U.S."),
        (SCORE, "4.", 4),
        (URGENT, "No.", False),
        (
            SUMMARY,
            "Sorry for the wait. I cannot wait either.",
            "Sorry for the wait. I cannot wait either.",
        ),
        *((CATEGORY, each, None) for each in ("not a bug", "bug or billing", '{"kind": "bug"}')),
        *((each, "Sorry, I cannot classify this", None) for each in (CATEGORY, SCORE, SUMMARY)),
        (SUMMARY, "I'm sorry, but I can't help with that.", None),
        (SUMMARY, '{"summary": "It was', None),
    ],
)
def test_a_lone_column_may_be_answered_without_json(column, text, cell):
    cells, problem = fill_columns([column], said(text), HTTP)
    assert (cells[column.name], bool(problem)) == (cell, cell is None)


def test_bare_text_that_was_cut_off_is_not_taken():
    assert fill_columns([SCORE], said("12", "length"), HTTP).cells == {"score": None}


def test_an_apis_fields_are_picked_as_a_sheet_would_hold_them():
    reply = {"Total": 2.5, "ok": True, "note": None, "id": 2**60, "zip": "007", "a": [{"b": [1]}]}
    columns = [AnswerColumn(name) for name in ("total", "ok", "id", "zip")]
    columns += [AnswerColumn("note", "number"), AnswerColumn("deep", path="a[0].b")]
    columns += [AnswerColumn("nothing", path="note"), AnswerColumn("gone", path="a[1].b")]
    assert fill_columns(columns, json.dumps(reply).encode(), HTTP) == (
        {"total": 2.5, "ok": True, "id": str(2**60), "zip": "007", "deep": "[1]"}
        | dict.fromkeys(["note", "nothing", "gone"]),
        "The reply has no a[1].b",
    )


def test_a_long_reply_is_read_if_it_is_strict_json():
    reply = json.dumps({"items": ["x" * 1000] * 1000, "score": 2})
    assert fill_columns([SCORE], reply.encode(), HTTP) == ({"score": 2}, "")
    assert fill_columns([SCORE], reply[:-1].encode(), HTTP).cells == {"score": None}


@pytest.mark.parametrize("rest", [{"type": "message"}, {"choices": [{"text": "Tea"}]}])
def test_an_api_that_resembles_a_model_is_read_as_an_api(rest):
    reply = json.dumps({"summary": "Sent"} | rest).encode()
    assert fill_columns([SUMMARY], reply, HTTP) == ({"summary": "Sent"}, "")


def test_headers_are_picked_from_any_reply_and_keys_are_masked():
    headers = {"x-left": "41", "x-api-key": "sk-abcdefghijklmnop"}
    paths = {"left": "Header: X-Left", "key": "header:x-api-key", "tag": "header:ETag"}
    columns = [
        AnswerColumn(name, "number" if name == "left" else "text", path=path)
        for name, path in paths.items()
    ]
    assert fill_columns(columns, b"\0", headers) == (
        {"left": 41, "key": MASK, "tag": None},
        "The reply has no etag header",
    )


def test_a_path_picks_from_a_models_whole_reply():
    columns = [CATEGORY, AnswerColumn("why", path="choices[0].finish_reason")]
    assert fill_columns(columns, said("bug"), HTTP) == ({"category": "bug", "why": "stop"}, "")


def test_a_commands_output_may_be_bare_or_follow_its_log():
    assert fill_columns([SCORE], b"42\n") == ({"score": 42}, "")
    assert fill_columns(BOTH, f"[info] starting\n{GOOD}\n".encode()) == (CELLS, "")
    assert fill_columns(BOTH, b"done").problem == "The output was not JSON"


def test_a_web_page_or_a_list_of_records_is_not_one_rows_answer():
    page = fill_columns([SUMMARY], b"<p>Log in</p>", {"content-type": "text/html"})
    assert page == ({"summary": None}, "The reply was not JSON")
    assert fill_columns(BOTH, f"[{GOOD}, {{}}]".encode(), HTTP).cells["score"] is None


def test_what_a_small_model_really_said():
    """SmolLM2-135M-Instruct, asked in the prompt only. The cells are model-labelled."""
    columns = {
        "category": AnswerColumn("category", one_of=("bug", "billing", "other")),
        "urgency": AnswerColumn("urgency", one_of=("low", "normal", "high")),
        "summary": AnswerColumn("summary"),
    }
    lines = Path(__file__).with_name("small_model_answers.jsonl").read_text("utf-8").splitlines()
    assert len(lines) == 40
    for case in map(json.loads, lines):
        asked = [columns[name] for name in case["cells"]]
        cells, problem = fill_columns(asked, said(case["text"], case["finish_reason"]), HTTP)
        assert (cells, bool(problem)) == (case["cells"], None in cells.values()), case["text"]


def test_the_object_in_a_text():
    assert json_in(f"So: ```json\n[{GOOD}]\n```") == CELLS
    assert [json_in(text) for text in ("no", "[1]", GOOD[:-1], GOOD + '{"a": 1}')] == [None] * 4


AWKWARD = (
    '"',
    "\\",
    "{",
    "}",
    "{{a}}",
    "[",
    " ",
    "é",
    "字",
    "😀",
    "</think>",
    "```",
    ",",
    "a",
    "B",
)


def random_case(random):
    def word(number):
        return f"w{number}{''.join(random.choices(AWKWARD, k=random.randint(0, 4)))}x"

    columns, cells = [], {}
    for number in range(random.randint(2, 5)):
        name, options = word(number), tuple(map(word, range(3)))
        column, cells[name] = random.choice(
            [
                (AnswerColumn(name), word(9)),
                (AnswerColumn(name, one_of=options), random.choice(options)),
                (AnswerColumn(name, "number"), random.choice([random.random(), -7])),
                (AnswerColumn(name, "boolean"), random.random() < 0.5),
            ]
        )
        columns.append(column)
    indent, only_ascii = random.choice([None, 2]), random.random() < 0.5
    return columns, cells, json.dumps(cells, indent=indent, ensure_ascii=only_ascii)


def test_any_answer_comes_back_whole_and_no_part_of_one_is_taken():
    dressings = (
        "%s",
        "```json\n%s\n```",
        "Here: %s Bye",
        "<think>{</think>%s",
        '{"r": %s}',
        "[%s]",
    )
    for seed in range(1000):
        random = Random(seed)
        columns, cells, text = random_case(random)
        check_columns(columns)
        assert fill_columns(columns, said(random.choice(dressings) % text)) == (cells, ""), seed
        cut = fill_columns(columns, said(text[: random.randrange(len(text))]))
        assert cut.problem and set(cut.cells.values()) == {None}, seed


def test_whatever_comes_each_cell_has_its_type_and_can_be_stored():
    junk = (*AWKWARD, "\\ud83d", "NaN", "1e999", "9" * 5000, "[" * 2000, '{"a":' * 2000, "\0", ":")
    kinds = {"text": (str,), "number": (int, float), "boolean": (bool,)}
    for seed in range(1500):
        random = Random(seed)
        columns, _, text = random_case(random)
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(text))
            text = text[:at] + random.choice(junk) + text[at + random.randint(0, 5) :]
        columns, is_model = columns[: random.randint(1, 5)], random.random() < 0.7
        cells, problem = fill_columns(columns, said(text) if is_model else text.encode(), HTTP)
        assert msgspec.json.decode(msgspec.json.encode([cells, problem])) == [cells, problem], seed
        assert list(cells) == [column.name for column in columns] and len(problem) < 600, seed
        for column in columns if is_model else ():
            cell = cells[column.name]
            assert cell is None or type(cell) in kinds[column.type], seed
            assert cell is None or cell in (column.one_of or [cell]), seed


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ([SCORE, AnswerColumn(" ")], "column 2 has no name"),
        ([SCORE, SCORE], "two columns are named 'score'"),
        ([URGENT, AnswerColumn("is_urgent")], "need names that differ more"),
        ([AnswerColumn("a\nb")], "line break"),
        ([AnswerColumn("a" * 201)], "longer than 200"),
        ([AnswerColumn(f"c{n}") for n in range(101)], "the most is 100"),
        ([AnswerColumn("a", one_of=("x", ""))], "has an empty option"),
        ([AnswerColumn("a", one_of=("x", "X"))], "has the option 'X' twice"),
        ([AnswerColumn("a", one_of=tuple(map(str, range(1001))))], "the most is 1,000"),
        ([AnswerColumn("a", "number", ("1",))], "cannot also be a number"),
        ([AnswerColumn("a", path="b[")], "is not a field"),
        ([AnswerColumn("a", path="header:")], "as in header:ETag"),
    ],
)
def test_unsound_columns_are_refused_in_plain_words(columns, words):
    with pytest.raises(ValueError, match=words):
        check_columns(columns)
