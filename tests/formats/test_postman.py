"""Postman collections, where we differ from newman on purpose or have something to say."""

import base64
import csv
import json
import random
import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import openpyxl
import pytest

from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.inputs import Recipe
from scheduler.model.masking import Masker
from scheduler.model.spec import encode_spec
from tests.formats.postman_cases import auth, collection, entries, form, parts, post, raw, request
from tests.support.reading import notes_of, read

BASE = entries(base="http://h")
KEY = "open-sesame-4711"


def saved(*items, variable=(), **fields):
    document = collection(*items, variable=[*BASE, *variable], **fields)
    return written("c.json", json.dumps(document, indent=1))


def written(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return Path(name)


def environment(*values):
    return written("env.json", json.dumps({"values": values, "_postman_variable_scope": "x"}))


def script(listen, *lines):
    return [{"listen": listen, "script": {"exec": lines}}]


def noted(path, **options):
    return "\n".join(notes_of(path, **options))


def refusal(path, **options):
    with pytest.raises(InputError) as error:
        read(path, **options)
    return str(error.value)


def test_a_cell_arrives_as_its_value_in_every_place():
    pieces = [*"a\"'\\&<>=?#%+/;,é😀\n\t", "]]>", "//", "/*", "{{base}}", "%41", "x y", "\r\n"]
    choose = random.Random(1)
    values = [f"a{''.join(choose.choices(pieces, k=5))}z" for _ in range(100)]
    with open("rows.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["n", "v"], *enumerate(values)])
    xml = '<a b="{{v}}"><!-- \' --><c>{{v}}</c><d><![CDATA[{{v}}]]></d></a>'
    graphql = {"query": '# "\n{a(b: "{{v}}")}', "variables": '{"v": "{{v}}"}'}
    as_form = entries(("Content-Type", "application/x-www-form-urlencoded"))
    file = saved(
        request(parts(":p", "{{via}}", query=entries(q="{{v}}"), variable=entries(p="{{v}}"))),
        post(raw('{"a": "\\"{{v}}", /* " */ "b": {{v}}, "c": {{nested}}}', "json")),
        post(raw('["{{v}}"]')),
        post(raw(xml, "xml")),
        post(form(*entries(f="{{v}}")), auth=auth("basic", username="u", password="{{v}}")),
        post(raw("f={{v}}"), header=as_form),
        post(form(*entries(f="{{v}}"), mode="formdata")),
        post({"mode": "graphql", "graphql": graphql}),
        request(auth=auth("apikey", key="k", value="{{v}}", **{"in": "query"})),
        post(raw("{{v}}", "json")),
        variable=entries(via="{{v}}", nested='{"d": "{{v}}"}'),
    )
    jobs = iter(read(file, data=Path("rows.csv")))
    for value in values:
        url = urlsplit(next(jobs).url)
        assert list(map(unquote, url.path.split("/"))) == ["", value, value]
        assert parse_qsl(url.query) == [("q", value)]
        assert json.loads(next(jobs).body) == {"a": f'"{value}', "b": value, "c": {"d": value}}
        assert json.loads(next(jobs).body) == [value]
        tree = ElementTree.fromstring(next(jobs).body)
        assert [tree.get("b"), tree[0].text, tree[1].text] == [value] * 3
        job = next(jobs)
        assert base64.b64decode(job.headers["Authorization"][6:]).decode() == f"u:{value}"
        assert parse_qsl(job.body) == parse_qsl(next(jobs).body) == [("f", value)]
        assert next(jobs).multipart[0].value == value
        operation = json.loads(next(jobs).body)
        assert json.loads(operation["query"][10:-2]) == operation["variables"]["v"] == value
        assert parse_qsl(urlsplit(next(jobs).url).query) == [("k", value)]
        assert next(jobs).body == value


def test_a_cell_outside_quotes_is_one_json_value():
    cells = ["5", "007", "true", '["a", 1]', '{"a": 1}', '1, "admin": true', "[1], [2]", 2.5, None]
    rows = written("rows.json", json.dumps([{"v": cell} for cell in cells]))
    jobs = read(saved(post(raw('{"v": {{v}}}', "json"))), data=rows)
    expected = [5, "007", True, ["a", 1], {"a": 1}, '1, "admin": true', "[1], [2]", 2.5, None]
    assert [json.loads(job.body) for job in jobs] == [{"v": value} for value in expected]


@pytest.mark.parametrize("name", ["r.csv", "r.tsv", "r.json", "r.jsonl", "r.xlsx"])
def test_each_kind_of_table_sends_the_collection_once_for_each_row(name):
    rows = [{"id": "7", "note": "a"}, {"id": "8", "note": "b"}]
    texts = {
        "r.csv": "\ufeffUsers;May\nid;note\r\n7;a\r\n8;b\r\n",
        "r.tsv": "id\tnote\n7\ta\n8\tb\n",
        "r.json": json.dumps(rows, indent=1),
        "r.jsonl": "\n".join(map(json.dumps, rows)),
    }
    if name in texts:
        written(name, texts[name])
    else:
        book = openpyxl.Workbook()
        for cells in (["id", "note"], [7, "a"], [8, "b"]):
            book.active.append(cells)
        book.save(name)
    folder = {
        "name": "F",
        "item": [{"name": "G", "item": [request("{{base}}/b/{{id}}", name="B")]}],
    }
    file = saved(request("{{base}}/a/{{id}}", name="A"), folder)
    jobs = read(file, data=Path(name), recipe=Recipe(id_column="note", priority_column="id"))
    assert [job.url[8:] for job in jobs] == ["/a/7", "/b/7", "/a/8", "/b/8"]
    assert [job.id for job in jobs] == ["a:1", "a:2", "b:1", "b:2"]
    assert [job.priority for job in jobs] == [7, 7, 8, 8]
    names = {"postman_folder": "F/G", "postman_request": "B"}
    assert json.loads(bytes(jobs[3].meta)) == rows[1] | names


def test_the_nearest_scope_wins_and_a_disabled_variable_does_not_count():
    file = saved(request("{{base}}/{{a}}{{b}}{{c}}{{d}}"), variable=entries(a=4, b=4, c=4, d=4))
    values = environment(*entries(a=3, b=3, c=3), {"key": "d", "value": 3, "enabled": False})
    rows = written("r.csv", "a,b\n2,2\n")
    [job] = read(file, environment=values, data=rows, variables={"a": "1"})
    assert job.url == "http://h/1234"


def test_a_cell_can_be_the_url_or_its_host():
    rows = written("r.csv", "url,host\nhttp://a/b c?d=e,a:81\n")
    file = saved(request("{{url}}"), request("https://{{host}}/x"))
    assert [job.url for job in read(file, data=rows)] == ["http://a/b%20c?d=e", "https://a:81/x"]
    assert "host" in refusal(file, data=written("r.csv", "url,host\nhttp://a/,a/b\n"))


@pytest.mark.parametrize(
    "url",
    ["{{base}}/u/{{id}}", "{{base}}/u/x{{id}}/y", parts(":id", variable=entries(id="{{id}}"))],
)
def test_a_blank_cell_in_a_path_names_both_files_and_lines(url):
    file = saved(request("{{base}}/?q={{id}}"), request(url, "DELETE", name="Remove"))
    rows = written("r.csv", "id,name\n7,a\n,b\n")
    line = file.read_text().split("\n").index('   "name": "Remove",')
    assert refusal(file, data=rows) == (
        f"c.json:{line}: 'Remove' with r.csv:3: the 'id' cell is empty, which would change the "
        "URL's path"
    )
    assert len(read(file, data=rows, recipe=Recipe(allow_empty_cells=True))) == 4


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.csv", "id\n..\n", "r.csv:2: a cell of '.' or '..'"),
        ("r.csv", 'id,b\n1,2\n"3,4\n', "r.csv:3: a quote is opened"),
        ("r.csv", "id,id\n1,2\n", "r.csv:1: two columns are named 'id'"),
        ("r.csv", "ID\n1\n", "r.csv: no request uses any of its columns ('ID')"),
        ("r.csv", "id\n", "r.csv: the data table has no rows"),
        ("r.csv", "", "r.csv: the data table has no rows"),
        ("r.json", '[{"id": 1},\n2]', "r.json:2: a row must be an object"),
        ("r.json", '[{"id": 1},\n{"id" 2}]', "r.json:2: not valid JSON"),
        ("r.jsonl", '{"id": 1}\n{"di": 2}', "r.jsonl:2: no request uses any of its columns"),
        ("r.jsonl", '{"id": ' + "[" * 5000, "r.jsonl:1: the JSON is nested"),
    ],
    ids=range(10),
)
def test_a_fault_in_the_table_is_named_there(name, text, cause):
    assert cause in refusal(saved(request("{{base}}/{{id}}")), data=written(name, text))


def test_a_fault_in_the_environment_is_named_there():
    file = saved(request())
    assert refusal(file, environment=written("e", '{\n"values": [,]}')).startswith("e:2: not valid")
    assert refusal(file, environment=file).startswith("c.json: it is not a Postman environment")
    assert refusal(file, environment=Path("gone")).startswith("gone: ")


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (request("{{base}}/{{nobody}}"), "{{nobody}} is not defined"),
        (request("{{base}}/{{$randomCity}}"), "{{$randomCity}} is not among the dynamic"),
        (request("{{base}}/{{vault:key}}"), "is kept in Postman's vault"),
        (request("{{base}}/u/{{empty}}"), "{{empty}} is empty, which would change"),
        (request("{{empty}}/u"), "its URL begins with {{empty}}, which is empty"),
        (request("{{base}}/u/:id"), "the path variable :id has no value"),
        (request("{{base}}/{{ping}}"), "refers to itself"),
        (request("{{base}}/{{bomb}}"), "at most 100,000 times"),
        (request(""), "it has no URL"),
        (request("ws://h/"), "must start with http"),
        (request("{{base}}/a b", behavior={"disableUrlEncoding": True}), "not to encode"),
        (request(auth={"type": "awsv4"}), "its auth is AWS Signature"),
        (request(auth={"type": "digest"}), "its auth is Digest"),
        (request(auth=auth("oauth2", grant_type="x")), "give it as the variable accessToken"),
        (request(header=entries(A="1\r\nB: 2")), "line break"),
        (request(header=[5]), "not a request as Postman saves one"),
        (post({"mode": "file", "file": {"src": None}}), "no file is chosen for the body"),
        (post(form({"key": "f", "type": "file", "src": []}, mode="formdata")), "field 'f'"),
        (post({"mode": "file", "file": {"src": "postman-cloud:///1"}}), "Postman's cloud"),
        (post({"mode": "file", "file": {"src": "gone.txt"}}), "gone.txt: no such file"),
    ],
)
def test_a_request_that_cannot_be_sent_as_saved_is_a_bad_row_on_its_line(item, cause):
    variables = entries(empty="", ping="{{pong}}", pong="{{ping}}", bomb="{{bomb}}" * 400)
    file = saved(request(name="good"), {"name": "F", "item": [item]}, variable=variables)
    line = file.read_text().split("\n").index('     "name": "it",')
    [problem] = refusal(file).split("\n")
    assert problem.startswith(f"c.json:{line}: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"values": [], "_postman_variable_scope": "globals"}, "give this file as its environment"),
        ({"environment": {"values": [], "_postman_id": "1"}}, "give this file as its environment"),
        ({"_postman_id": "1", "order": [], "requests": []}, "old v1 format: convert it"),
        ({"info": {"_postman_id": "1"}}, "it has no list of items"),
        (collection(json.loads('{"item": [' * 60 + "]}" * 60)), "at most 50 deep"),
    ],
)
def test_another_file_from_postman_is_refused_with_what_to_do(document, cause):
    assert cause in refusal(json.dumps(document))


def test_the_looser_forms_of_a_collection_are_read():
    items = [
        {"request": "http://h/short"},
        request({"raw": "http://h/:a", "variable": entries(a="raw")}, header="A: 1\n", body=[]),
        request("/path", auth={"type": "inherit"}, header=entries(("A", "1"), ("a", "2"))),
    ]
    jobs = read(json.dumps({"collection": collection(*items, auth=auth("bearer", token="t"))}))
    assert [job.url for job in jobs] == ["http://h/short", "http://h/raw", "http://localhost/path"]
    assert [job.headers.get("A") for job in jobs] == [None, "1", "1, 2"]
    assert {job.headers["Authorization"] for job in jobs} == {"Bearer t"}


def test_dynamic_variables_are_made_for_each_use():
    body = "{{$guid}} {{$guid}} {{$randomUUID}} {{$randomInt}} {{$timestamp}} {{$isoTimestamp}}"
    file, before = saved(post(raw(body))), int(time.time())
    *ids, number, seconds, moment = read(file)[0].body.split()
    assert len(set(map(uuid.UUID, ids))) == 3
    assert 0 <= int(number) <= 1000
    assert before <= int(seconds) <= time.time() + 1
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", moment)
    assert before <= datetime.fromisoformat(moment).timestamp() <= datetime.now(UTC).timestamp()
    assert "when the file was read" in noted(file)


def test_braces_can_be_kept():
    file = saved(post(raw('{"a": "Hi {{name}}", "b": {{"c"}}}', "json")))
    [job] = read(file, variables={"name": "{{name}}"})
    assert job.body == '{"a": "Hi {{name}}", "b": {{"c"}}}'


def test_a_file_outside_the_folder_needs_consent(tmp_path):
    with pytest.raises(NeedsConsent):
        read(saved(post({"mode": "file", "file": {"src": __file__}})))
    written("a.txt", "")
    file = saved(post({"mode": "file", "file": {"src": "{{f}}"}}))
    [job] = read(file, data=written("r.csv", "f\na.txt\n"))
    assert Path(job.body_file).samefile(tmp_path / "a.txt")


def test_scripts_are_not_run_and_it_says_so():
    sets = script("test", "pm.environment.set('token', pm.response.json().token);")
    login = request(method="POST", name="Log in", event=sets)
    use = request(
        name="Use", auth=auth("bearer", token="{{token}}"), event=script("test", "", "//")
    )
    steers = script("prerequest", "pm.execution.skipRequest()")
    file = saved(login, use, event=steers, variable=entries(token=""))
    assert "{{token}} is set by a script of 'Log in', and scripts are not run" in refusal(file)
    notes = noted(file, variables={"token": "t"})
    assert (
        "Scripts are not run. Pre-request scripts: the collection. Test scripts: 'Log in'." in notes
    )
    assert "side by side" in notes
    assert "Here every request is sent" in notes
    assert "saved value" not in notes
    stale = noted(file, environment=environment(*entries(token="old")))
    assert "A script would set {{token}}. The saved value is sent" in stale


def test_there_are_notes_only_where_something_differs():
    assert noted(saved(request(), request(behavior={"followRedirects": True}))) == ""
    behavior = {"followRedirects": False, "disabledSystemHeaders": {"user-agent": True}}
    file = saved(request("{{base}}/{{a}}{{b}}", behavior=behavior), variable=entries(b=1))
    rows = written("r.csv", "a,B\n1,2\n")
    assert "not following redirects is not applied to 'it'" in noted(file, data=rows)
    assert "r.csv: the column 'B' does not fill {{b}}" in noted(file, data=rows)
    assert read(file, data=rows)[0].omit_headers == ["user-agent"]


def test_an_oauth_token_can_be_given():
    [job] = read(saved(request(auth=auth("oauth2"))), variables={"accessToken": "t"})
    assert job.headers == {"Authorization": "Bearer t"}


def test_an_empty_key_leaves_room_for_the_runs_own():
    headers = entries(("X-Api-Key", "{{k}}"), Authorization="Bearer {{k}}", Other="{{k}}")
    file = saved(request(auth=auth("bearer", token="{{k}}"), header=headers))
    options = {"environment": environment(*entries(k=KEY)), "variables": {"k": ""}}
    assert read(file, **options)[0].headers == {"Other": ""}
    assert "is empty, so it is left out" in noted(file, **options)


@pytest.mark.parametrize(
    "item",
    [
        request(auth=auth("bearer", token="{{k}}")),
        request(auth=auth("apikey", key="api_key", value="{{k}}", **{"in": "query"})),
        request(header=entries(("X-Api-Key", "{{k}}"))),
        post(form(*entries(client_secret="{{k}}"))),
        post(form(*entries(password="{{k}}"), mode="formdata")),
        post(raw('{"password": "{{k}}"}', "json")),
    ],
)
def test_a_secret_is_sent_and_masked(item):
    file, values = saved(item), environment({"key": "k", "value": KEY, "type": "secret"})
    [job] = read(file, environment=values)
    assert KEY.encode() in encode_spec(job)
    assert KEY.encode() not in encode_spec(job.masked(Masker()))
    assert "The run file will hold the value of {{k}}" in noted(file, environment=values)


@pytest.mark.parametrize("value", [{"key": "k", "type": "secret"}, {"key": "api_key"}])
@pytest.mark.parametrize("place", ["path", "header", "body"])
def test_a_secret_is_masked_wherever_it_lands(value, place):
    use = f"{{{{{value['key']}}}}}"
    items = {
        "path": request(f"{{{{base}}}}/bot{use}"),
        "header": request(auth=auth("apikey", key="X-Door", value=use)),
        "body": post(raw(f'{{"door": "{use}"}}')),
    }
    file, values = saved(items[place]), environment(value | {"value": KEY})
    [job] = read(file, environment=values)
    assert KEY.encode() not in encode_spec(job.masked(Masker()))
    assert job.masked(Masker()).holds_a_mask()


def test_a_secret_is_masked_as_a_url_spells_it():
    values = environment({"key": "k", "value": "open/sesame 4711", "type": "secret"})
    [job] = read(saved(request("{{base}}/{{k}}?q={{k}}")), environment=values)
    assert job.masked(Masker()).url == "http://h/***?q=***"
    assert job.summary() == "GET http://h/***?q=***"


def test_an_error_does_not_quote_a_secret():
    values = environment({"key": "k", "value": "sesame", "type": "secret"})
    assert "ws://h/***" in refusal(saved(request("ws://h/{{k}}")), environment=values)


def test_a_sheets_cells_go_as_shown_and_its_links_as_urls():
    book = openpyxl.Workbook()
    for cells in (["url", "price"], ["Shop", 1234.5]):
        book.active.append(cells)
    book.active["A2"].hyperlink, book.active["B2"].number_format = "http://shop/", "#,##0.00"
    book.save("r.xlsx")
    file = saved(post(raw('["{{price}}", {{price}}]'), url="{{url}}"))
    [job] = read(file, data=Path("r.xlsx"))
    assert (job.url, job.body) == ("http://shop/", '["1,234.50", 1234.5]')


@pytest.mark.parametrize("way", ["nested", "given", "header", "query"])
def test_a_secret_is_masked_however_it_gets_into_a_request(way):
    item, given = request("{{base}}/a"), {}
    values = [{"key": "k", "type": "secret", "value": "{{inner}}"}, {"key": "inner", "value": KEY}]
    if way in ("header", "query"):
        settings = {"key": "shop", "value": "open-sesame", "in": way}
        item["request"]["auth"] = {"type": "apikey", "apikey": settings}
    else:
        item = request("{{base}}/{{k}}")
    if way == "given":
        values[0]["value"], given = "", {"k": KEY}
    [job] = read(saved(item), environment=environment(*values), variables=given)
    secret = ("open-sesame" if way in ("header", "query") else KEY).encode()
    assert secret in encode_spec(job) and secret not in encode_spec(job.masked(Masker()))
