"""Something opened and never closed is refused, after work in proportion to its size.

Where no count of work can be had, the input is so long that quadratic work would take many minutes.
"""

import contextlib

import pytest

from scheduler.formats import delimited
from scheduler.formats.reading import open_source
from scheduler.formats.source import BadRow
from scheduler.formats.template import Template
from scheduler.formats.text import Text, named_errors
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe

URL = "http://localhost/"
LONG = 400_000


def items(text, **options):
    origin = Input("f", data=text.encode())
    with contextlib.closing(open_source(origin, ReadOptions(**options))) as s, named_errors(origin):
        return list(s.items)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("rest", [f"{URL},plain\n", f'{URL},""\n', 'a","b\n', "\n"], ids=repr)
def test_reading_stops_where_an_open_quote_outgrows_a_row(separator, rest, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE", 10_000)
    read, lines = [], Text.lines_as_written
    monkeypatch.setattr(
        Text, "lines_as_written", lambda text: (read.append(n) or n for n in lines(text))
    )
    monkeypatch.setattr("scheduler.formats.reading.find_separator", lambda *_: separator)
    text = f'url,note\n{URL},a\n{URL},"open\n' + rest * 30_000
    with pytest.raises(InputError, match=r"^f:3: a quote is opened here and is still not closed"):
        items(text.replace(",", separator))
    assert 0 < len(read) <= 10_000


def test_a_row_that_swallows_others_says_how_far_it_runs():
    text = f'url,note\n{URL},"open\n' + f"{URL},plain\n" * 50
    cause = "a quote is opened here and never closed; the row runs on to line 52"
    assert items(text) == [BadRow(2, cause)]


def test_a_stray_quote_after_many_spaces_is_a_bad_row():
    [bad] = items('url,note\n"a"b",' + " " * LONG + 'x"\n')
    assert bad.line == 2 and "a quote is out of place" in bad.cause


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"curl {URL} -d " + ("a" * 200 + "\\ ") * 50_000 + "'", 1),
        (f"curl {URL}" + "\n" * 150_000 + 'curl "', 150_001),
        (f'curl.exe {URL} -d "a^\n', 1),
    ],
    ids=["after a word of many pieces", "after many blank lines", "in cmd, before a last caret"],
)
def test_an_open_quote_in_a_curl_command_is_refused(text, line):
    with pytest.raises(InputError, match=f"^f:{line}: a quote is never closed"):
        items(text)


@pytest.mark.parametrize("text", [f"curl {URL} \\", f"curl.exe {URL} ^", f"curl.exe {URL} ^\n"])
def test_a_curl_command_that_ends_in_a_continuation_is_not_lost(text):
    assert [job.spec.url for job in items(text)] == [URL]


@pytest.mark.parametrize(
    ("form", "line"), [("http", "&a=" + "b" * 200), ("http", "a: " + "b" * 200), ("vegeta", "a: b")]
)
def test_a_request_whose_head_never_ends_is_read_once(form, line):
    [job] = items(f"GET {URL}\n" + f"{line}\n" * 100_000, format=form)
    assert (job.spec.url + str(job.spec.headers)).count(line[3:]) == 100_000


@pytest.mark.parametrize("rest", ['"' + 'a\\"' * LONG, "[" * LONG], ids=["string", "array"])
def test_a_json_line_that_is_never_closed_spoils_only_itself(rest):
    bad, good = items(f'{{"url": {rest}\n{{"url": "{URL}"}}\n')
    assert "JSON" in bad.cause and good.spec.url == URL


@pytest.mark.parametrize(
    "body",
    ["x{{" + " " * LONG, "x{{a" + " " * LONG, "a=b" + "&c" * 60 + " d"],
    ids=["braces", "braces and a name", "almost a form"],
)
def test_what_only_begins_as_a_placeholder_or_a_form_is_plain_text(body):
    spec = Template(Recipe(url=URL, body=body)).apply({})
    assert spec.body == body and not spec.headers


def test_an_open_string_in_a_template_is_refused():
    with pytest.raises(InputError, match="the template, line 2: not valid JSON"):
        Template(Recipe(url=URL, body='{\n"a": "' + "{{a}} text " * 60_000))
    with pytest.raises(InputError, match="the command is longer than"):
        Template(Recipe(command="echo '" + "a" * 20 * LONG))
