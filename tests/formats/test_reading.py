import contextlib
import io
import json
import tracemalloc
import zipfile
from urllib.parse import unquote

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from scheduler.formats.detect import TITLES
from scheduler.formats.reading import open_source
from scheduler.formats.template import Template
from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.support.programs import SAMPLES
from tests.support.reading import URL, notes_of, read

TABLE = f'id,note,URL\n007,"café, ""x""\nnext",{URL}a\n008,plain,{URL}b\n'
EXPECTED = [("007", f"{URL}a", {"note": 'café, "x"\nnext'}), ("008", f"{URL}b", {"note": "plain"})]


def summary(jobs):
    return [(job.id, job.url, json.loads(bytes(job.meta))) for job in jobs]


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"strings_to_urls": False}) as book:
        zeros = book.add_format({"num_format": "000"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row, zeros)
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "count", "recipe"),
    [
        ("openai_batch_input_vllm.jsonl", 2, {}),
        ("cookbook_parallel_head200.jsonl", 200, {"url": URL}),
        ("http_azure_search_quickstart.rest", 6, {}),
        ("har_chrome_http2.har", 11, {}),
        ("har_firefox_http11.har", 12, {}),
        ("curl_bash_chrome_post.txt", 1, {}),
        ("urls_lighthouse.txt", 3, {}),
        ("prompts_awesome_chatgpt.csv", 136, {"url": URL, "body": '{"p": "{{prompt}}"}'}),
    ],
)
def test_public_samples(name, count, recipe):
    if not (SAMPLES / name).exists():
        pytest.skip("the samples are not here")
    assert len(read(SAMPLES / name, recipe=Recipe(**recipe))) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace("\n", "\r\n").replace("\r\nnext", "\nnext"),
        TABLE.replace(",", ";").replace("é;", "é,"),
        TABLE.replace(",", "\t").replace("é\t", "é,"),
        f"sep=,\nMy jobs\n\n{TABLE}\n,,\n",
        TABLE.replace(",", " , ").replace("é , ", "é,"),
    ],
)
def test_tables_as_people_save_them(text, encoding):
    assert summary(read(text.encode(encoding))) == EXPECTED


def test_workbooks():
    rows = [
        ["My jobs"],
        [],
        ["id", "note", "URL"],
        *([int(i), m["note"], u] for i, u, m in EXPECTED),
    ]
    assert summary(read(workbook(Notes=[["hello"]], Jobs=rows))) == EXPECTED
    with pytest.raises(InputError, match="choose a sheet"):
        read(workbook(A=rows, B=rows))
    assert len(read(workbook(A=rows, B=rows[:4]), sheet="b")) == 1


@pytest.mark.parametrize(
    "text",
    [
        rf"""curl '{URL}x' \{chr(10)} -H 'A: b' --data-raw $'it\'s "\u00e9"' --compressed""",
        f'curl ^"{URL}x^" ^\n -H ^"A: b^" ^\n --data-raw ^"it\'s ^\\^"é^\\^"^"',
        f'@host = {URL}\n### one\nPOST {{{{host}}}}x HTTP/1.1\nA: b\n\nit\'s "é"\n',
        json.dumps(
            {"method": "POST", "url": f"{URL}x", "header": {"A": ["b"]}, "body": "aXQncyAiw6ki"}
        ),
        json.dumps([{"url": f"{URL}x", "headers": {"A": "b"}, "body": 'it\'s "é"'}], indent=1),
    ],
)
def test_one_request_in_each_format(text):
    [job] = read(text)
    assert (job.http_method, job.url, job.headers["A"], job.body) == (
        "POST",
        f"{URL}x",
        "b",
        'it\'s "é"',
    )


@pytest.mark.parametrize("wrap", [lambda item: item, lambda item: {"requests": [item]}])
def test_anthropic_batches(wrap):
    [job] = read(json.dumps(wrap({"custom_id": "a", "params": {"model": "m"}})))
    assert (job.id, job.url, json.loads(job.content())) == (
        "a",
        f"{URL}v1/messages",
        {"model": "m"},
    )


def test_metadata_is_kept_back_from_a_bare_body():
    [job] = read('{"input": 1, "metadata": {"row": 7}}', recipe=Recipe(url=URL))
    assert (job.content(), bytes(job.meta)) == (b'{"input":1}', b'{"row": 7}')


def test_a_job_file_reads_only_its_own_folder(tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    (tmp_path / "outside").write_text("private")
    (folder / "t.txt").write_text(f"POST {URL}\n@../outside\nGET {URL}\n")
    with pytest.raises(NeedsConsent):
        read(folder / "t.txt")
    assert [job.body for job in read(folder / "t.txt", allow_outside_files=True)] == [
        "private",
        None,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{{"url": "{URL}"}}\n{{"url": ', "f:2: not valid JSON"),
        (f"{URL}\nhtp://x\n", "f:2: bad URL"),
        (f'url,a\n{URL},"open\n{URL},b\n', "f:2: a quote is opened"),
        (f"url,a\n{URL},b,c\n", "f:2: the row has 3 cells"),
        (f"url,URL\n{URL},{URL}\n", "f:1: two columns"),
        (f'curl {URL} -H "A: $HOME"', "expands nothing"),
        (f"GET {URL}{{{{$processEnv HOME}}}}", "cannot read the environment"),
        (f"url,a\n{URL},x\n{URL},東京。\n".encode("cp932"), "f:3: .* choose its encoding"),
        ('{"url": "x", "json": ' + "[" * 100_000, "nested"),
        ("[" * 100_000, "nested|JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_names_its_place_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_oversized_input_is_refused_in_bounded_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(50 * 2**20))
    with (tmp_path / "long.jsonl").open("w") as file:
        file.writelines(['{"url": "', *["x" * 2**20] * 120])
    tracemalloc.start()
    try:
        for name, message in (("bomb.xlsx", "inflates"), ("long.jsonl", "at most 32 MB")):
            with pytest.raises(InputError, match=message):
                read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


PIECES = [
    URL,
    "curl ",
    "GET ",
    "url",
    '{"url":',
    '{"log":{"entries":[',
    "-d",
    "-H",
    "###",
    "$'",
    "{{",
    "@a=",
]


@pytest.mark.parametrize("format", [None, *TITLES])
@given(
    st.binary(max_size=60)
    | st.lists(st.sampled_from([*PIECES, *"\n\r\t ,;:\"'\\^[]{}a1é\0@"]), max_size=25).map("".join)
)
def test_any_bytes_give_jobs_or_a_clear_error(format, data):
    try:
        assert all(job.url for job in read(data, format=format))
    except InputError as error:
        assert str(error).startswith("f")


@given(st.text(min_size=1).filter(lambda t: t.strip(".")) | st.just('"a"\n&b/$(x) {{x}}'))
def test_a_cell_arrives_as_exactly_its_text(cell):
    request = Template(Recipe(url=URL + "{{c}}?q={{c}}", body='{"a": "<{{c}}>"}')).apply(
        {"c": cell}
    )
    assert list(map(unquote, request.url.removeprefix(URL).split("?q="))) == [cell, cell]
    assert json.loads(request.content()) == {"a": f"<{cell}>"}
    assert Template(Recipe(command="echo {{ c }}")).apply({"c": cell}).command == ["echo", cell]


@pytest.mark.parametrize(("value", "is_kept"), [("identity", True), ("gzip, br, dcb", False)])
def test_a_coding_that_was_asked_for_is_kept_but_not_a_browsers_list(value, is_kept):
    [job] = read(f"curl {URL} -H 'Accept-Encoding: {value}'")
    assert job.headers == ({"Accept-Encoding": value} if is_kept else None)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"""curl -X DELETE '{URL}?where={{"a":1,"b":2}}'""", "makes a request for each"),
        (f"@p = C:\\temp\nPOST {URL}\n\n{{{{p}}}}", "a backslash is an escape"),
        (f"POST {URL} HTTP/1.1\n\n#ff0000", "is a comment, and is not sent"),
    ],
)
def test_what_another_tool_does_unexpectedly_is_noted(text, note):
    assert note in notes_of(text)[0]


def test_blank_lines_before_a_body_are_not_a_part_of_it():
    assert read(f"POST {URL} HTTP/1.1\n\n\n<?xml ?>")[0].body == "<?xml ?>"


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("users/<id>/sessions", "write a value in place of <id>"),
        ("users/<user id>?force=1", "write a value in place of <user id>"),
        ("r -u <token>", "write a value in place of <token>"),
        ("r?dry=0&id=7", "cut it short at its &"),
        ("r;id=7", "cut it short at its ;"),
        ("r?age>7", "cut it short at its >"),
        ("r\n  -H 'If-Match: 7'", "end this one with"),
        ("users/$ID", "the shell variable $ID"),
        ('r -H "Authorization: Bearer ${KEY}"', "the shell variable ${KEY}"),
    ],
)
def test_no_part_of_a_curl_command_that_is_not_whole_is_sent(rest, cause):
    origin = Input("f", data=f"curl -X DELETE {URL}{rest}\ncurl {URL}a;curl {URL}b > c".encode())
    with contextlib.closing(open_source(origin, ReadOptions())) as source:
        first, *others = source.items
    assert first.line == 1 and cause in first.cause
    assert [item.spec.url for item in others if hasattr(item, "spec")] == [f"{URL}a", f"{URL}b"]


def test_a_curl_command_in_a_markdown_fence():
    assert read(f"```bash\ncurl {URL} -d 'a\n```\nb'\n```\n")[0].body == "a\n```\nb"
