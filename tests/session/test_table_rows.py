"""The rows behind the grid are those of the jobs, and a preview shows what will be sent."""

import asyncio
import contextlib
import io
import json
import sys

import pytest
import xlsxwriter

from scheduler.formats import reading
from scheduler.formats.reading import open_source
from scheduler.formats.source import BadRow
from scheduler.formats.workbook import book as book_module
from scheduler.model.errors import WhichSheet
from scheduler.model.inputs import Input, ModelCall, ReadOptions, Recipe
from scheduler.model.settings import Settings
from scheduler.providers.prompts import model_recipe
from scheduler.session.offline import RowTable, first_look, preview, request_for

HANDLER = Recipe(handler=True)
TICKETS = [["Ticket", "Subject"], *([1000 + n, f"Subject {n}"] for n in range(30))]
RECORDS = [{"n": n, "text": f"é\n{n}"} for n in range(700)]


def workbook(active=None, merge=None, **sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if merge:
                sheet.merge_range(merge, "")
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name == active:
                sheet.activate()
    return data.getvalue()


def given(data):
    return Input("in", data=data if isinstance(data, bytes) else data.encode())


def whole(data):
    table = RowTable(origin := given(data), first_look(origin, ReadOptions()))
    asyncio.run(table.read_on())
    with contextlib.closing(table):
        return table, [table.row(n) for n in range(len(table))]


def as_jobs(data):
    with contextlib.closing(open_source(given(data), ReadOptions(recipe=HANDLER))) as source:
        return [
            (
                item.line,
                item.cause if isinstance(item, BadRow) else json.loads(bytes(item.spec.meta)),
            )
            for item in source.items
        ]


@pytest.mark.parametrize(
    ("data", "bad"),
    [
        ("Title\n\nn;text\n" + "".join(f'{n};"a\nb"\n\n' for n in range(700)) + "1;2;3\n", 1),
        (workbook(Sheet=[["Title"], [], *TICKETS, *TICKETS[1:] * 20], merge="B5:B7"), 0),
        ("\n".join([*map(json.dumps, RECORDS), "", "[1]", "{broken"]), 2),
        (json.dumps(RECORDS, indent=2), 0),
        (json.dumps(RECORDS), 0),
        ("".join(f"# note\nhttp://a.test/{n}\n" for n in range(700)), 0),
    ],
    ids=["csv", "xlsx", "jsonl", "array", "array on one line", "urls"],
)
def test_every_row_has_the_line_and_the_cells_of_its_job(data, bad, monkeypatch):
    for module in (reading, book_module):  # so that the first rows are only a glance
        monkeypatch.setattr(module, "LARGE", 0)
    table, rows = whole(data)
    assert rows == as_jobs(data) and len(rows) > 600
    assert table.is_counted and (table.count, table.bad) == (len(rows) - bad, bad)
    glanced = first_look(given(data), ReadOptions()).rows
    assert [line for line, _ in glanced] == table.lines(0, 200)
    assert glanced[10:] == rows[10:200]


def test_the_rows_before_a_fault_are_kept():
    table, rows = whole(("n,t\n" + "1,é\n" * 90_000).encode() + b"2,\xff\n")
    assert len(rows) > 80_000 and not table.is_counted
    assert table.error.startswith("in:90002: the text is not Unicode")


def test_a_table_that_is_closed_reads_no_more():
    origin = given("n\n" + "1\n" * 50_000)
    table = RowTable(origin, first_look(origin, ReadOptions()))
    table.on_more.append(table.close)
    asyncio.run(table.read_on())
    assert len(table) < 2000 and not table.is_counted


@pytest.mark.parametrize(
    ("text", "columns", "holds_requests"),
    [
        ("a,b\n1,2", ["a", "b"], False),
        (",a,b\n0,x,y\n1,x,y", ["a", "b"], False),
        ("id,url\n1,http://a.test/", ["id", "url"], True),
        ("http://a.test/", ["url"], True),
        ('{"url": "http://a.test/", "title": "x"}\n{"more": 1}', ["url", "title", "more"], False),
        ('{"url": "http://a.test/", "headers": {"X-Key": "k"}}', [], True),
        ("curl http://a.test/", [], True),
    ],
)
def test_data_is_told_from_requests(text, columns, holds_requests):
    look = first_look(given(text), ReadOptions())
    assert (look.columns, look.holds_requests, look.error) == (columns, holds_requests, "")


@pytest.mark.parametrize(("last", "expected"), [("T-x1", "Ticket"), ("T-7", None), ("", None)])
def test_an_id_column_differs_in_every_row(last, expected):
    text = "Ticket,customer id\n" + "".join(f"T-{n},{n % 9}\n" for n in range(500))
    assert whole(f"{text}{last},1\n")[0].likely_id_column() == expected


NOTES, COVER = [["Made up."], ["Ask Ann."]], [["Owner", "Ann"], ["Date", "May"]]


@pytest.mark.parametrize(
    ("data", "preferred", "shown", "in_the_terminal"),
    [
        (workbook(Notes=NOTES[:1], T=TICKETS), None, "T", "T"),
        (workbook(Notes=NOTES, T=TICKETS), "gone", "T", "T"),
        (workbook(Cover=COVER, T=TICKETS), None, "T", None),
        (workbook(A=TICKETS, B=TICKETS, active="B"), None, "B", None),
        (workbook(A=TICKETS, B=TICKETS, active="B"), "a", "A", None),
        (workbook(Prompts=[row[1:] for row in TICKETS], Cover=COVER), None, "Prompts", None),
    ],
    ids=range(6),
)
def test_the_sheet_that_is_chosen(data, preferred, shown, in_the_terminal):
    assert first_look(given(data), ReadOptions(), preferred).options.sheet == shown
    with contextlib.nullcontext() if in_the_terminal else pytest.raises(WhichSheet):
        assert open_source(given(data), ReadOptions(recipe=HANDLER)).sheet == in_the_terminal


@pytest.mark.parametrize("text", ["a,b\n1,2", '{"a": 1}'])
def test_a_preview_does_not_talk_like_the_terminal(text):
    found = preview(given(text), ReadOptions(), Settings())
    (said,) = filter(None, [found.error, *found.problems.shown])
    assert "what to do with each row" in said and "give a" not in said


def test_a_preview_shows_the_words_of_a_command_and_its_lane():
    text = f"cmd,region\n{sys.executable} 'two words' x,eu\nno-such-program-here y,us\n"
    found = preview(
        given(text), ReadOptions(recipe=Recipe(command="{{cmd}}", lane="{{region}}")), Settings()
    )
    assert [(job.line, job.lane) for job in found.jobs] == [(2, "eu"), (3, "us")]
    assert found.jobs[0].text.endswith(" 'two words' x") and found.is_whole
    assert found.notes == ["there is no program named 'no-such-program-here' on this machine."]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_prompt_reads_as_it_was_written_without_its_secrets(provider):
    call = ModelCall(provider=provider, name="m", system="Be kind.", prompt="{{a}}\n{{password}}")
    settings = Settings().changed({"provider": provider}, provider)
    options, cells = (
        ReadOptions(recipe=model_recipe(call, [])),
        {"a": 'é "x"', "password": "hunter"},
    )
    prompt, request = request_for(cells, options, settings, given(""))
    assert prompt == 'System:\nBe kind.\n\nPrompt:\né "x"\n***'
    assert request.startswith("POST https://") and "hunter" not in request
