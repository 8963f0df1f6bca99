"""A cell arrives as its value, wherever a template puts it. Python's own parsers are the judges."""

import base64
import json
import random
import sys
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

import pytest
import xlsxwriter

from scheduler.formats.cells import SheetCell
from scheduler.formats.template import Template
from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.inputs import ModelCall, Recipe
from scheduler.model.spec import encode_spec
from scheduler.providers.attachments import attachments_of
from scheduler.providers.prompts import model_recipe
from sluiceway import Dispatcher
from tests.support.reading import URL, meta_of, notes_of, read
from tests.support.server import parts_of

CELLS = "team,active\nR&D <west>,FALSE\nSales,True\n"
PIECES = [
    *"a é東😀&<>\"'%+=?#/\\;,@$\t\r\n]",
    "]]>",
    "{{c}}",
    "\r\n--edge\r\n",
    "&amp;",
    "%41",
    "-->",
]
MULTIPART = '--edge\nContent-Disposition: form-data; name="c"\n\n{{c}}\n--edge--\n'
XML = "<a b='{{c}}' c=\">{{c}}\"><!-- it's --><d>{{c}}</d><e><![CDATA[<{{c}}]]></e></a>"
FORM = "application/x-www-form-urlencoded"


def random_cells(count):
    rng = random.Random(16)
    return [
        "x" + "".join(rng.choices(PIECES, k=rng.randrange(8))) + rng.choice("y]")
        for _ in range(count)
    ]


def from_url(request):
    url = urlsplit(request.path)
    return [unquote(url.path.removeprefix("/a/")), *parse_qs(url.query)["q"]]


def from_xml(request):
    root = ElementTree.fromstring(request.body)
    return [root.get("b"), root.get("c")[1:], root[0].text, root[1].text[1:]]


def from_form(request):
    return (
        parse_qs(request.body.decode())["c"] if request.headers["content-type"] == FORM else [None]
    )


def from_parts(request):
    return [part.get_payload(decode=True).decode() for part in parts_of(request)]


PLACES = {
    "url": ({"url": "/a/{{c}}?q={{c}}"}, from_url),
    "json": ({"body": '["{{c}}", {{c}}]'}, lambda request: json.loads(request.body)),
    "xml": ({"body": XML}, from_xml),
    "form": ({"body": "a=1\n&c={{c}}\n"}, from_form),
    "stated form": (
        {"body": "a=b c&c={{c}}", "content_type": FORM, "headers": {"Content-Type": FORM}},
        from_form,
    ),
    "written multipart": ({"body": MULTIPART}, from_parts),
    "multipart": ({"form": ["c={{c}}", "d={{c}}"]}, from_parts),
    "json in multipart": (
        {"form": ['c={"a": "{{c}}"}']},
        lambda request: json.loads(from_parts(request)[0]).values(),
    ),
    "text": ({"body": "{{c}}"}, lambda request: [request.body.decode()]),
    "header": ({"headers": {"C": "{{c}}"}}, lambda request: [request.headers["c"]]),
}


@pytest.mark.parametrize("place", PLACES)
async def test_the_server_gets_the_cell(place, server):
    fields, values_in = PLACES[place]
    template = Template(Recipe(**fields | {"url": server.url + fields.get("url", "/")}))
    cells = [cell for cell in random_cells(60) if place != "header" or not {*cell} & {*"\r\n"}]
    async with Dispatcher(slots=1) as dispatcher:
        for cell in cells:
            await dispatcher.submit(json.loads(encode_spec(template.apply({"c": cell}))))
    assert [set(values_in(request)) for request in server.log] == [{cell} for cell in cells]


def test_a_cell_is_one_argument():
    template = Template(Recipe(command=f"'{sys.executable}' --a={{{{c}}}} '{{{{c}}}}'"))
    for cell in random_cells(60):
        assert template.apply({"c": cell}).command[1:] == [f"--a={cell}", cell]


def test_xml_is_escaped_and_booleans_are_booleans():
    jobs = read(CELLS, recipe=Recipe(url=URL, body="<item><team>{{team}}</team></item>\n"))
    assert jobs[0].body == "<item><team>R&amp;D &lt;west&gt;</team></item>\n"
    jobs = read(CELLS, recipe=Recipe(url=URL, body='{"team": "{{team}}", "active": {{active}}}'))
    assert [json.loads(job.content())["active"] for job in jobs] == [False, True]


def test_a_bare_body_fills_its_headers_and_its_id():
    recipe = Recipe(url=URL, headers={"A": "{{user}}"}, id_column="user")
    [job] = read('{"user": "ann"}', recipe=recipe)
    assert (job.id, job.headers, job.content()) == ("ann", {"A": "ann"}, b'{"user": "ann"}')


def test_a_stated_type_is_not_replaced():
    kind = f"{FORM}; charset=utf-8"
    assert not read(CELLS, recipe=Recipe(url=URL, body="a={{team}}", content_type=kind))[0].headers
    plain = Recipe(url=URL, body="<doc>{{team}}</doc>", content_type="text/plain")
    assert read(CELLS, recipe=plain)[0].body == "<doc>R&D <west></doc>"


@pytest.mark.parametrize(
    "url", [f"{URL}users/{{{{id}}}}", "/users/{{id}}/posts", "/u{{id}}.json", "{{site}}/{{id}}"]
)
@pytest.mark.parametrize("cell", ["", " ", None])
def test_an_empty_cell_in_a_path_is_a_bad_row_unless_allowed(url, cell):
    text = f"id,site\n7,{URL}a\n{cell},{URL}a\n"
    if cell is None:
        text = "\n" + "".join(json.dumps({"id": n, "site": f"{URL}a"}) + "\n" for n in (7, None))
    with pytest.raises(InputError, match=r"^f:3: its 'id' cell is empty, which would send it to"):
        read(text, recipe=Recipe(url=url, method="DELETE"))
    assert len(read(text, recipe=Recipe(url=url, allow_empty_cells=True))) == 2


@pytest.mark.parametrize(
    ("url", "cells", "made"),
    [
        ("http://h/?q={{a}}", ("", ""), "http://h/?q="),
        ("{{a}}?q={{b}}", ("http://h/?p=1#top", "&"), "http://h/?p=1&q=%26"),
        ("{{a}}{{b}}", ("http://h/?p=", ""), "http://h/?p="),
        ("http://{{a}}/{{b}}", ("h.example:81", "a:b"), "http://h.example:81/a%3Ab"),
        ("http://u:{{a}}@{{b}}/", ("p:@", "[::1]:81"), "http://u:p%3A%40@[::1]:81/"),
        ("{{a}}/../{{b}}", ("http://h/p", "q"), "http://h/p/../q"),
        ("http://h/{{$raw a}}", ("docs/a.txt", ""), "http://h/docs/a.txt"),
    ],
)
def test_each_part_of_a_url(url, cells, made):
    assert Template(Recipe(url=url)).apply(dict(zip("ab", cells, strict=True))).url == made


@pytest.mark.parametrize(
    ("fields", "cell", "cause"),
    [
        ({"url": "{{site}}/users/{{c}}"}, "..", "would change the URL's path"),
        ({"url": "{{site}}{{c}}"}, "..", "would change the URL's path"),
        ({"url": "http://{{c}}.example/"}, "other.test/", "bad URL"),
        (
            {"url": URL, "body": "<a>{{c}}</a>"},
            "a\x01b",
            r"its 'c' cell: XML cannot hold .* U\+0001",
        ),
        ({"url": URL, "headers": {"A": "{{c}}"}}, "a\nB: c", "line break"),
        ({"url": URL, "body": '{"a": {{$raw c}}}'}, "[1,", "leaves the JSON invalid"),
        ({"url": URL, "upload": "{{c}}"}, "", "not the name of a file"),
    ],
)
def test_a_cell_that_cannot_arrive_is_a_bad_row(fields, cell, cause):
    with pytest.raises(InputError, match=f"^f:1: .*{cause}"):
        read(json.dumps({"site": URL, "c": cell}), recipe=Recipe(**fields))


def test_a_sheets_cell_gives_what_its_place_needs():
    price, page = SheetCell("$1,234.50"), SheetCell("Home")
    price.number, page.link = "1234.5", f"{URL}home"
    body = '[{{price}}, "{{price}}", "{{$value price}}", "{{page}}", "{{$link page}}"]'
    job = Template(Recipe(url="{{page}}", body=body)).apply({"price": price, "page": page})
    assert json.loads(job.content()) == [1234.5, "$1,234.50", "1234.5", "Home", page.link]
    assert job.url == page.link and meta_of(job) == {"price": "1234.5", "page": page.link}


@pytest.fixture
def table():
    Path("data").mkdir()
    Path("data/a.png").write_bytes(b"\x89PNG\0")
    Path("data/a.txt").write_bytes('say\r\n"12"'.encode("utf-16"))
    Path("outside.txt").write_text("private")
    Path("data/t.csv").write_text("photo,notes,other\na.png,a.txt,../outside.txt\n")
    return Path("data/t.csv")


def test_a_file_that_a_cell_names_can_go_inside_json(table):
    body = '{"a": "data:image/png;base64,{{$base64 photo}}", "b": {{$file notes}}}'
    [job] = read(table, recipe=Recipe(url=URL, body=body))
    picture = f"data:image/png;base64,{base64.b64encode(b'%cPNG%c' % (0x89, 0)).decode()}"
    assert json.loads(job.content()) == {"a": picture, "b": 'say\r\n"12"'}
    Path("data/a.txt").write_bytes("Dvořák".encode("cp1250"))
    with pytest.raises(InputError, match="its 'notes' cell: the file is not Unicode"):
        read(table, recipe=Recipe(url=URL, body=body))


@pytest.mark.parametrize(
    "fields",
    [
        {"upload": "{{other}}"},
        {"form": ["f=@{{other}}"]},
        {"body": MULTIPART.replace("{{c}}", "< {{other}}")},
        {"body": '["{{$base64 other}}"]'},
        {"body": "{{$file other}}"},
    ],
)
def test_a_cell_names_no_file_outside_the_folder_unless_allowed(table, fields):
    with pytest.raises(NeedsConsent):
        read(table, recipe=Recipe(url=URL, **fields), skip_bad_rows=True)
    assert read(table, recipe=Recipe(url=URL, **fields), allow_outside_files=True)


def test_a_cell_that_begins_with_an_at_sign_is_text():
    job = Template(Recipe(url=URL, form=["a={{c}}"])).apply({"c": "@outside.txt"})
    assert (job.multipart[0].value, job.multipart[0].file) == ("@outside.txt", None)


def test_a_number_that_is_sent_rounded_is_noted_and_its_value_can_be_had():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["price", "lat", "day"])
        for column, (value, code) in enumerate(
            [(1500, "$#,##0.00"), (51.50735, "0.00"), (45355, "d-mmm")]
        ):
            sheet.write(1, column, value, book.add_format({"num_format": code}))
    [note] = notes_of(Path("t.xlsx"), recipe=Recipe(url=URL, body="{{price}} {{lat}}"))
    assert "on line 2, 51.50735 is 51.51" in note and "{{$value lat}}" in note
    recipe = Recipe(url=URL, body="{{price}} {{$value lat}} {{day}} {{$value day}}")
    assert read(Path("t.xlsx"), recipe=recipe)[0].body == "$1,500.00 51.50735 4-Mar 2024-03-04"
    assert not notes_of(Path("t.xlsx"), recipe=recipe)


def test_a_multipart_body_that_is_not_a_form_stays_as_it_is_written():
    body = '--b\nContent-Disposition: attachment; filename="x"\n\n{{team}}\n--b--\n'
    assert read(CELLS, recipe=Recipe(url=URL, body=body))[1].body == body.replace(
        "{{team}}", "Sales"
    )


def test_an_empty_cell_in_a_query_is_a_bad_row_only_for_a_delete():
    assert read("id,a\n,1\n", recipe=Recipe(url=URL + "?id={{id}}"))[0].url == f"{URL}?id="
    with pytest.raises(InputError, match="its 'id' cell is empty, which could delete much more"):
        read("id,a\n,1\n", recipe=Recipe(url=URL + "?id={{id}}", method="delete"))


def test_a_likely_slip_is_noted():
    recipe = Recipe(url=URL + "{ID}", body='{"price": {{price}}}')
    braces, comma = notes_of("id;price\n1;12\n2;12,50\n3;1,5\n", recipe=recipe)
    assert "A cell is {{id}}" in braces and "on line 3, 12,50 is sent as text" in comma


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_a_prompt_shows_its_picture_as_each_provider_takes_it(table, provider):
    call = ModelCall(provider=provider, name="m", prompt="Hi", picture="photo")
    [job] = read(table, recipe=Recipe(url=URL, body=model_recipe(call, []).body))
    [picture] = attachments_of(json.loads(job.content()))
    assert picture.length == len("iVBORwA=") and b"iVBORwA=" in job.content()
    assert provider == "ollama" or b"image/png" in job.content()
