"""Errors in JSON and TOML, in the user's words."""

from pathlib import Path

import pytest

from scheduler.cli.console import with_options
from scheduler.config.files import read_load_test, read_settings
from scheduler.model.errors import InputError
from tests.support.reading import URL, read


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ('"meta": {"a": NaN}}', "JSON has no NaN: write null, or put it in double quotes"),
        ('"meta": [-Infinity]}', "JSON has no -Infinity"),
        ('"meta": nan}', "JSON has no nan"),
        ('"repeatable": True}', "write true, false or null, not True"),
        ("'id': 1}", "straight double quotes"),
        ('"id": “a”}', "straight double quotes"),
        ("id: 1}", "a name is not in double quotes"),
        ('"id": 1,}', "a comma comes before a closing bracket"),
        ('"id": 1 "lane": "a"}', "a comma or a closing bracket is missing"),
        ('"id": 1', "it ends too soon"),
        ('"id": 1} {}', "more follows after its end"),
        (r'"body": "C:\data"}', "a backslash inside text must be written twice"),
        ('"body": hello}', "text is not in double quotes"),
        ('"priority": 1.5}', "priority: it must be a whole number, not a fraction"),
        ('"priority": 9999999}', "priority: it must be at most 1,000,000"),
        ('"headers": {"a": 1}}', "headers: it must be text, in quotes"),
        ('"headers": ["a"]}', "headers: it must be a table of names and values, not a list"),
        ('"multipart": [{"value": "a"}]}', "multipart[0]: 'name' is missing"),
    ],
)
def test_a_bad_job_line(rest, cause):
    with pytest.raises(InputError) as caught:
        read(f'{{"url": "{URL}"}}\n{{"url": "{URL}", {rest}\n')
    assert str(caught.value).startswith("f:2: ") and cause in str(caught.value)
    assert "byte" not in str(caught.value) and "`" not in str(caught.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('slots = "5"', "slots: it must be a whole number, without quotes"),
        ("slots = 0", "slots: it must be at least 1"),
        ('http2 = "no"', "http2: it must be true or false, without quotes"),
        ("retry_codes = 3", "retry_codes: it must be a list, in square brackets"),
        ('transport = "curl"', "transport: 'curl' is not one of the choices"),
        ("rates = 50/min", 'more follows the value: text goes in double quotes, as in "50/min"'),
        ("transport = httpx", 'this is not a value: text goes in double quotes, as in "50/min"'),
        (
            "slots =\xa05",
            "it holds a no-break space, as text pasted from a page can: type it again",
        ),
        ("slots: 5", "write a setting as name = value"),
        ("retries = 2", "this is set twice"),
        ("timeout = “5s”", 'text goes in straight quotes ("), not curly ones'),
        ('timeout = "5s', "a quote is not closed"),
        (
            r'ca_file = "C:\Users\ca.pem"',
            "inside double quotes, write a backslash twice, or use single quotes",
        ),
    ],
)
def test_a_bad_setting(line, message):
    Path("s.toml").write_text(f"retries = 1\n{line}\n", "utf-8")
    with pytest.raises(InputError) as caught:
        read_settings(Path("s.toml"))
    assert str(caught.value) == f"s.toml:2: {message}"


def test_a_bad_profile():
    Path("p.toml").write_text('rate = 5\nslots = "5"\n')
    with pytest.raises(InputError, match=r"^p\.toml:2: slots: it must be a whole number, without"):
        read_load_test(Path("p.toml"))


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ('{"prompt": "a"}', "--url"),
        ("name,age\nAnn,3\n", "--command"),
        ("GET {{host}}/a", "--var"),
        ("# @prompt host\nGET {{host}}/a", "--var"),
        (f"GET {URL}{{{{$dotenv A}}}}", "--var"),
    ],
)
def test_only_the_terminal_names_an_option(text, option):
    with pytest.raises(InputError) as caught:
        read(text)
    assert "--" not in str(caught.value) and option in with_options(str(caught.value))


def test_the_users_own_words_get_no_option():
    assert with_options("bad URL 'give a URL': it must") == "bad URL 'give a URL': it must"
