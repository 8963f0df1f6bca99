"""`.http` files, by the rules of VS Code's REST Client."""

import json
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import pytest

from scheduler.formats.http_file import dates
from scheduler.model.errors import InputError, NeedsConsent
from tests.support.reading import URL, read
from tests.support.request_files import notes_of, saved

FORM = "Content-Type: application/x-www-form-urlencoded"
MULTIPART = "Content-Type: multipart/form-data; boundary=e"
GRAPHQL = "X-Request-Type: GraphQL"


def one(text, **options):
    [job] = read(saved(text, "a.http"), **options)
    return job


def test_a_form_a_multipart_body_a_login_and_graphql():
    form, multipart, graphql = read(Path(__file__).parents[1] / "fixtures" / "forms.http")
    assert form.body == "name=first&colour=blue"
    assert form.headers["Authorization"] == "Basic dXNlcjpleGFtcGxl"
    assert multipart.body == (
        '--edge\r\nContent-Disposition: form-data; name="title"\r\n\r\nA weir\r\n--edge--'
    )
    assert graphql.body == '{"query":"query { items { id } }","variables":{}}'
    assert graphql.headers == {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("header", "lines", "sent"),
    [
        (FORM, "a=é b+%20\n&c=100%|[]\nd", b"a=%C3%A9%20b+%20&c=100%25%7C[]%0Ad"),
        (FORM + "; charset=utf-8", "a={{v}}\n# &b=2\n&c={{%v}}\n\n", b"a=x&y&c=x%26y"),
        ("Content-Type: application/x-ndjson", "{}\n{}\n\n", b"{}\n{}\n"),
        ("A: b", '{\n  // why\n  "a": 1\n}\n\n# end', b'{\n  "a": 1\n}'),
        ("A: b", "< ./bytes.bin", b"\xff\n{{v}}"),
        ("A: b", "before\n< bytes.bin\nafter", b"before\n\xff\n{{v}}\nafter"),
        ("A: b", "<@latin1 bytes.bin", "ÿ\nx&y".encode()),
        ("A: b", "<a>\n< 5 of them\n</a>", b"<a>\n< 5 of them\n</a>"),
        ("A: b", "a\n\n> {% client.log(1) %}", b"a"),
        (MULTIPART, "--e\n\n< ./bytes.bin\n--e--", b"--e\r\n\r\n\xff\n{{v}}\r\n--e--\r\n"),
        (
            GRAPHQL,
            'query Find($a: ID) {\n b }\n\n{\n "a": "{{v}}"\n}',
            b'{"query":"query Find($a: ID) {\\n b }","operationName":"Find",'
            b'"variables":{"a":"x&y"}}',
        ),
    ],
)
def test_bodies(header, lines, sent):
    Path("bytes.bin").write_bytes(b"\xff\n{{v}}")
    assert one(f"@v = x&y\nPOST {URL}\n{header}\n\n{lines}").content() == sent


@pytest.mark.parametrize(
    ("typed", "login"),
    [
        ("Basic a:b", "a:b"),
        ("basic a b c", "a:b c"),
        ("Basic é:b c:d", "é:b c:d"),
        ("Basic YTpi", "a:b"),
    ],
)
def test_a_login_is_encoded_once(typed, login):
    sent = one(f"GET {URL}\nAuthorization: {typed}").headers["Authorization"]
    assert sent == f"Basic {b64encode(login.encode()).decode()}"


def test_a_request_line_and_its_headers():
    job = one(
        f"@verb = PUT\n@two = A: 1\\nA: 2\n# @name first\n{{{{verb}}}}\t{URL}a b|c\n  ?d=1\n"
        "  // &e=2\n  &f=%2F HTTP/1.1\n{{two}}\nCookie: a=1\nCookie: b=2\n"
        "###\nHTTP/1.1 200 OK\n\nan example of its reply"
    )
    assert (job.method, job.url) == ("PUT", f"{URL}a%20b%7Cc?d=1&f=%2F")
    assert job.headers == {"A": "1,2", "Cookie": "a=1;b=2"}


def test_a_curl_command_takes_the_files_variables():
    text = f"@v = 7\n###\n# a comment\ncurl {URL}{{{{v}}}} \\\n  -F a={{{{v}}}}\n"
    job = one(text)
    assert (job.url, job.multipart[0].value) == (f"{URL}7", "7")
    with pytest.raises(InputError, match=r"a.http:4: .*--colour"):
        one(text.replace("-F", "--colour"))


def test_a_variable_has_one_value_in_a_request_and_another_in_the_next():
    request = f"POST {URL}\n\n{{{{id}}}} {{{{id}}}} {{{{$guid}}}} {{{{$randomInt 4 5}}}}\n###\n"
    first, second = (job.body.split() for job in read("@id = {{$guid}}\n" + request * 2))
    assert first[0] == first[1] != first[2] and first[0] != second[0] and first[3] == "4"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("$timestamp", "1706713445"),
        ("$timestamp -3 h", "1706702645"),
        ("$datetime iso8601 1 M", "2024-02-29T15:04:05.678Z"),
        ("$datetime rfc1123 -1 y", "Tue, 31 Jan 2023 15:04:05 GMT"),
        ("$datetime 'ddd D MMMM YY [at] h:mm A Z' 1 w", "Wed 7 February 24 at 3:04 PM +00:00"),
        ('$datetime "YYYY-MM-DDTHH:mm:ss.SSS" 2 ms', "2024-01-31T15:04:05.680"),
    ],
)
def test_times(variable, value, monkeypatch):
    class Fixed(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2024, 1, 31, 15, 4, 5, 678_000, UTC)

    monkeypatch.setattr(dates, "datetime", Fixed)
    assert one(f"POST {URL}\n\n{{{{{variable}}}}}").body == value


def test_what_would_be_asked_for_can_be_given():
    text = f"# @prompt code Your code\nPOST {URL}\n\n{{{{code}}}} {{{{$dotenv KEY}}}}"
    assert one(text, variables={"code": "1", "KEY": "2"}).body == "1 2"
    with pytest.raises(InputError, match=r"a.http:2: it would ask for code"):
        one(text)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("Authorization: Digest user secret", "Digest takes an exchange"),
        ("Authorization: AWS id secret region:x", "not signed for AWS"),
        ("A: {{login.response.body.$.token}}", "comes from another request"),
        ("A: {{$aadToken}}", "through a browser"),
        ("A: {{$randomInt 5 5}}", "a lower and a higher number"),
        ("A: {{$datetime}}", "is not written as"),
        ("A: {{$timestamp 99999 y}}", "too far"),
        ("A: {{loop}}", "without end"),
        ("\na\n< ./absent", "absent: no such file"),
        ("\n<@rot a.http", "no encoding named 'rot'"),
        (f"{GRAPHQL}\n\n{{ a }}\n\nfragment b", "its variables in JSON"),
    ],
)
def test_refusals(rest, cause):
    with pytest.raises(InputError, match=f"a.http:2: .*{cause}") as raised:
        one(f"@loop = {{{{loop}}}}\nPOST {URL}\n{rest}")
    assert "secret" not in str(raised.value)


def test_variables_cannot_multiply_without_end():
    lines = [f"@v{n} = " + f"{{{{v{n + 1}}}}}" * 100 for n in range(8)]
    with pytest.raises(InputError, match="over 32 MB"):
        one("\n".join([*lines, "@v8 = a", f"GET {URL}{{{{v0}}}}"]))


def test_a_part_from_outside_the_folder_needs_consent():
    with pytest.raises(NeedsConsent):
        one(f"POST {URL}\n\na\n< ../private")


def test_notes():
    notes = notes_of(f"@a = 1\n# @no-redirect\nPOST {URL}\n\n# Title\ntext\n###\n@a = 2\n")
    for note, words in zip(notes, ["follow_redirects", "comment", "more than once"], strict=True):
        assert words in note


def test_graphql_from_a_file():
    Path("q.graphql").write_text("{ a }\n")
    assert json.loads(one(f"POST {URL}\n{GRAPHQL}\n\n< q.graphql").body)["query"] == "{ a }\n"
