"""Collections to compare with newman, and the script that records what newman sends for them.

With newman on the PATH, `python -m tests.formats.postman_cases` writes the recording anew.
"""

import json
import random
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.server import Reply, Server

RECORDING = Path(__file__).parents[1] / "fixtures" / "newman.jsonl"
SCHEMA = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
FILES = {"a.txt": b"one\r\ntwo", "b.png": b"\x89PNG\x00\xff", "c.unknown": b"?"}
ROWS = [{"id": "7", "city": "Oslo", "scope": "row"}, {"id": "8", "city": "Köln", "scope": "ROW"}]
# These tell of the client or the connection, and not of the request.
_OF_THE_CLIENT = {
    *("user-agent", "postman-token", "cache-control", "accept-encoding", "connection", "host"),
    *("content-length", "x-request-id", "idempotency-key", "x-case"),
}
_PIECES = [*"aZ09 !\"#$&'()*+,-./:;<=>?@[\\]^_`|~é€😀", "%20", "%C3%A9", "{{word}}", "{{signs}}"]


def entries(*pairs, **named):
    return [{"key": key, "value": value} for key, value in (*pairs, *named.items())]


def off(key, value="{{undefined}}"):
    return {"key": key, "value": value, "disabled": True}


def auth(kind, **settings):
    return {"type": kind, kind: entries(**settings)}


def raw(text, language=None):
    options = {"options": {"raw": {"language": language}}} if language else {}
    return {"mode": "raw", "raw": text, **options}


def form(*fields, mode="urlencoded"):
    return {"mode": mode, mode: list(fields)}


def request(url="{{base}}/", method="GET", *, name="it", behavior=None, event=None, **fields):
    item = {"name": name, "request": {"url": url, "method": method, **fields}}
    return item | {"protocolProfileBehavior": behavior or {}, "event": event or []}


def post(body, **fields):
    return request(method="POST", body=body, **fields)


def parts(*path, **fields):
    return {"raw": "http://ignored/", "host": ["{{base}}"], "path": list(path), **fields}


def collection(*items, **fields):
    return {"info": {"name": "c", "schema": SCHEMA}, "item": list(items), **fields}


def _urls(port):
    yield from map(
        request,
        [
            "{{base}}",
            "{{base}}?a=1",
            "{{base}}/a?",
            "{{base}}/a//b/?x&&y=&=z#fragment",
            "{{base}}/a b/é/%41/50%/{x}?q=a b+c'&r=50%&s={x}|[1]",
            "{{base}}\\a\\b?c=\\",
            "{{base}}/{{slashed}}?{{pairs}}",
            "{{base}}/v1{{empty}}/a:b/{{number}}/{{truth}}",
            "{{base}}/{{outer}}/{{url_{{stage}}}}/{{scope}}/{{shadowed}}/{{twice}}/{{a b}}",
            f" 127.0.0.1:{port}/no-scheme",
            f"HTTP://me:p%40ss@127.0.0.1:{port}/login",
            {"protocol": "http", "host": ["127", "0", "0", "1"], "port": str(port), "path": "/a/b"},
            parts("users", ":id", ":f.json", variable=entries(id="{{number}}", f="a b")),
            parts(":id", "", variable=[{"id": "id", "value": "a/b"}]),
            parts(query=[*entries(("a", "1&2"), ("a", "#"), ("b=", None), ("c", "")), off("d")]),
            parts("all-off", query=[off("a")]),
        ],
    )
    yield request("{{base}}/it's?a=[b]", behavior={"disableUrlEncoding": True})
    for method in ("get", "HEAD", "DELETE", "OPTIONS", "PURGE", "COPY", "PATCH"):
        yield request(method=method, body=raw("body"))
    yield request(body=raw("kept"), behavior={"disableBodyPruning": True})


def _headers():
    yield request(header=[*entries(A="{{word}}", B="", Accept="text/csv"), off("C")])
    yield request(header=entries(("", "nameless"), ("{{word}}", "named"), ("N", 5)))
    omitted = {"disabledSystemHeaders": {"content-type": True}}
    yield post(raw("{}", "json"), behavior=omitted)
    yield post(raw("{}"), behavior=omitted, header=entries(("Content-Type", "a/b")))
    yield post(form(*entries(a="1")), behavior=omitted)


def _bodies():
    typed = entries(("content-type", "application/vnd.api+json"))
    commented = '{\r\n // {{undefined}} "\r\n "a": "http://b/*c*/", /* d */ "e": {{number}}\n}//'
    for language in (None, "text", "json", "xml", "html", "javascript"):
        yield post(raw('{"a": "{{signs}}"}', language))
    yield post(raw(commented, "json"))
    yield post(raw(commented), header=typed)
    yield post(raw("{} // kept", "text"), header=typed)
    yield post(raw("", "json"))
    yield post(raw("x") | {"disabled": True})
    yield post({})
    yield post(None)
    yield post(form(*entries(("a b", "{{signs}}"), ("c", "%20+"), ("d", None), e=""), off("f")))
    yield post(form(off("a")))
    yield post(form(*entries(a="1")), header=typed)
    charset = entries(("Content-Type", "application/x-www-form-urlencoded; charset=utf-8"))
    yield post(form(*entries(a="1")), header=charset)
    fields = [
        {"key": "file", "type": "file", "src": "a.txt"},
        {"key": "text", "value": "é\n{{word}}"},
        {"key": "typed", "value": "{}", "contentType": "application/json"},
        {"key": "odd", "type": "file", "src": "c.unknown", "contentType": "a/b"},
        {"key": "renamed", "type": "file", "src": "a.txt", "fileName": "z.txt"},
        {"key": "many", "type": "file", "src": ["b.png", "c.unknown"]},
        off("gone"),
    ]
    yield post(form(*fields, mode="formdata"))
    for kind in ("multipart/form-data", "multipart/form-data; boundary=xyz", "application/json"):
        yield post(form(*entries(a="1"), mode="formdata"), header=entries(("Content-Type", kind)))
    for name in FILES:
        yield post({"mode": "file", "file": {"src": name}})
    yield post({"mode": "file", "file": {"src": "a.txt"}}, header=typed)
    query = 'query Q($n: Int) {\r\n a(b: "{{word}}", n: $n) { c { d }}\n}'
    for more in ({}, {"variables": ""}, {"variables": '{ "n": {{number}} }', "operationName": "Q"}):
        yield post({"mode": "graphql", "graphql": {"query": query, **more}})
    yield post({"mode": "graphql", "graphql": {"query": "{a}", "variables": {"n": "{{word}}"}}})


def _auths():
    kinds = [
        {"type": "noauth"},
        None,
        auth("basic", username="{{word}}", password="pä:ss"),
        auth("basic", username="only"),
        {"type": "basic", "basic": {"username": "version", "password": "two"}},
        auth("bearer", token="{{word}}"),
        auth("bearer", token=""),
        auth("apikey", key="X-Key", value="{{word}}"),
        auth("apikey", key="key", value="a&b {{word}}", **{"in": "query"}),
        auth("oauth2", accessToken="t"),
        auth("oauth2", accessToken="t", headerPrefix="Token "),
        auth("oauth2", accessToken="t", headerPrefix=""),
        auth("oauth2", accessToken="t", addTokenTo="queryParams"),
    ]
    own = entries(("x-key", "own"), authorization="own")
    for kind in kinds:
        yield request(auth=kind)
        yield request("{{base}}/?key=own&access_token=own&z=1", auth=kind, header=own)
    inner = {"name": "inner", "item": [request(body=raw("inherited"))]}
    yield {
        "name": "outer",
        "auth": auth("bearer", token="folder"),
        "protocolProfileBehavior": {"disableBodyPruning": True},
        "item": [inner, {"name": "open", "auth": {"type": "noauth"}, "item": [request()]}],
    }


def _random(seed, count):
    choose = random.Random(seed)

    def text(without=()):
        pieces = [piece for piece in _PIECES if piece not in without]
        return "".join(choose.choices(pieces, k=choose.randint(1, 5)))

    for _ in range(count):
        path = [f"p{text(['/', chr(92), '{{signs}}'])}" for _ in range(choose.randint(0, 2))]
        fields = entries(*((f"k{n}{text()}", text()) for n in range(choose.randint(1, 2))))
        written = "/".join(["{{base}}", *path]) + f"?{text()}={text()}"
        url = choose.choice([parts(*path, query=fields), written])
        texts = entries(("a", text()), ("b", text()))
        bodies = [raw(text()), raw(text(), "json"), form(*fields), form(*texts, mode="formdata")]
        key = auth("apikey", key="k", value=text(), **{"in": "query"})
        kind = choose.choice([None, key, auth("basic", username=text(), password=text())])
        method = choose.choice(["GET", "POST", "PUT", "DELETE"])
        yield request(url, method, body=choose.choice(bodies), auth=kind)


def _numbered(items, prefix):
    """A header tells the requests apart, since they may arrive in any order."""
    for number, item in enumerate(items):
        if "item" in item:
            _numbered(item["item"], f"{prefix}{number}.")
        else:
            label = entries(("X-Case", f"{prefix}{number}"))
            item["request"]["header"] = [*item["request"].get("header", []), *label]
    return items


def write_runs(folder, port, seed=1, count=60):
    """Gives the collection, the environment and the data table of each run."""
    variables = entries(
        ("a b", "spaced"),
        ("twice", "first"),
        ("twice", "last"),
        base=f"http://127.0.0.1:{port}",
        word="wort",
        signs="a&b=c d+é",
        slashed="a/b",
        pairs="a=1&b=2",
        empty="",
        number=5,
        truth=True,
        outer="<{{word}}>",
        url_test="composed",
        scope="collection",
        shadowed="collection",
    )
    values = entries(stage="test", scope="environment")
    values.append(off("shadowed"))
    items = [*_urls(port), *_headers(), *_bodies(), *_random(seed, count)]
    by_row = [
        request(parts(":id", query=entries(c="{{city}}"), variable=entries(id="{{id}}"))),
        post(raw('{"id": {{id}}, "in": "{{city}}", "from": "{{scope}}"}', "json")),
        post(raw('<a id="{{id}}">{{city}}</a>', "xml")),
        post(form(*entries(c="{{city}}")), auth=auth("basic", username="{{city}}", password="p")),
    ]
    top = auth("bearer", token="top")
    documents = {
        "plain.json": collection(*_numbered(items, "plain "), variable=variables),
        "auth.json": collection(*_numbered(list(_auths()), "auth "), variable=variables, auth=top),
        "by-row.json": collection(*_numbered(by_row, "row {{id}} "), variable=variables),
        "env.json": {"name": "e", "values": values, "_postman_variable_scope": "environment"},
    }
    table = "".join(",".join(cells) + "\n" for cells in [ROWS[0], *(r.values() for r in ROWS)])
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    for name, content in (files | FILES | {"rows.csv": table.encode()}).items():
        (folder / name).write_bytes(content)
    runs = {"plain.json": None, "auth.json": None, "by-row.json": folder / "rows.csv"}
    return [(folder / name, folder / "env.json", data) for name, data in runs.items()]


def no_content(request):
    return Reply(body=b"", headers={"connection": "close"})  # An open one can keep newman running.


def arrivals(server):
    """What the server's log holds for each case, with one boundary for every multipart form."""
    found = {}
    for each in server.log:
        headers = {k: v for k, v in sorted(each.headers.items()) if k not in _OF_THE_CLIENT}
        body = each.body.decode(errors="backslashreplace")
        if boundary := re.search("boundary=(.{9,})", headers.get("content-type", "")):
            headers["content-type"] = headers["content-type"].replace(boundary[1], "B")
            body = body.replace(boundary[1], "B")
        assert each.headers["x-case"] not in found
        found[each.headers["x-case"]] = [each.method, each.path, headers, body]
    return found


def sent_by_newman(folder, **cases):
    server = Server(no_content)
    for file, environment, data in write_runs(folder, server.port, **cases):
        table = ["-d", data] if data else []
        command = ["newman", "run", file, "-e", environment, *table, "--timeout-request", "9000"]
        subprocess.run(command, cwd=folder, check=True)
    server.close()
    return arrivals(server)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded = sent_by_newman(Path(scratch))
    RECORDING.write_text("".join(f"{json.dumps(case)}\n" for case in recorded.items()))
