"""What exports make of replies in any charset and of redirects, and what they will not replace."""

import base64
import codecs
import contextlib
import csv
from pathlib import Path

import openpyxl
import pytest

from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.session.exports import write_export
from scheduler.store.file import RunFile
from scheduler.store.results import final_url_of
from tests.support.programs import job_file, lines_of, sluiceway, start
from tests.support.server import RESET, Reply

BINARY = b"\x89PNG\r\n\x1a\n\0\0\xff"
# The declared charset, the codec really used, a mark before the text, and a word in the text.
CHARSETS = {
    "latin-1": ("ISO-8859-1", "latin-1", b"", "café"),
    "utf-8 called latin-1": ("ISO-8859-1", "utf-8", b"", "café"),
    "utf-16": ("utf-16", "utf-16", b"", "café 日本"),
    "utf-16 with no mark": ("UTF-16BE", "utf-16-be", b"", "café 日本"),
    "utf-16 by its mark": (None, "utf-16-be", codecs.BOM_UTF16_BE, "café 日本"),
    "utf-8 with a mark": ("utf-8", "utf-8", codecs.BOM_UTF8, "café 日本"),
    "shift-jis": ('"Shift_JIS"', "shift_jis", b"", "日本語"),
    "windows shift-jis": ("Shift_JIS", "cp932", b"", "①日本語"),
    "iso-2022-jp": ("ISO-2022-JP", "iso2022_jp", b"", "日本語"),
    "unknown": ("klingon", "utf-8", b"", "café"),
    "not text": ("zlib", "utf-8", b"", "café"),
    "not a charset": ("unicode_escape", "utf-8", b"", "café"),
}


def exported(name, format="", picks=()):
    write_export(Path("r"), Export(Path(name), format, list(picks)))
    if name.endswith(".xlsx"):
        with contextlib.closing(openpyxl.load_workbook(name)) as book:
            header, *rows = book.active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    text = Path(name).read_text("utf-8-sig")
    if name.endswith((".csv", ".tsv")):
        separator = "\t" if name.endswith(".tsv") else ","
        return list(csv.DictReader(text.splitlines(), delimiter=separator))
    return text if name.endswith(".html") else lines_of(text)


def test_every_format_reads_a_reply_by_its_charset(serve):
    cases = list(CHARSETS.values())

    def answer(request):
        _, status, number = request.path.split("/")
        if number == "binary":
            return Reply(200, BINARY, {"content-type": "image/png; charset=latin-1"})
        declared, codec, mark, word = cases[int(number)]
        kind = f"application/json; charset={declared}" if declared else "application/json"
        text = f'{{"word": "{word}"}}' if status == "200" else f"case {'x' * int(number)} {word}"
        return Reply(int(status), mark + text.encode(codec), {"content-type": kind})

    server = serve(answer)
    paths = [f"{status}/{n}" for status in (200, 404) for n in range(len(cases))]
    jobs = job_file(f"{server.url}/{path}" for path in (*paths, "200/binary"))
    live = lines_of(sluiceway("run", jobs, "--run-file", "r", "--pick", "word", status=1).out)

    words = [word for *_, word in cases]
    texts = [f'{{"word": "{word}"}}' for word in words]
    texts += [f"case {'x' * n} {word}" for n, word in enumerate(words)]
    encoded = base64.b64encode(BINARY).decode()
    *lines, binary = exported("o.jsonl", picks=["word"])
    assert [line["body"] for line in lines] == texts
    assert [line["picked"]["word"] for line in lines[: len(words)]] == words
    assert (binary["body"], binary["body_base64"]) == (None, encoded)
    assert {line["id"]: line for line in live} == {line["id"]: line for line in (*lines, binary)}
    for name in ("o.csv", "o.tsv", "o.xlsx"):
        rows = exported(name, picks=["word"])
        assert [row["body"] for row in rows] == [*texts, f"base64:{encoded}"], name
        assert [row["word"] for row in rows[: len(words)]] == words, name
    *batch, binary = (line["response"]["body"] for line in exported("b.jsonl", "openai-batch"))
    assert batch == [*({"word": word} for word in words), *texts[len(words) :]]
    assert "PNG" in binary
    page = exported("o.html")
    assert not [text for text in texts[len(words) :] if " ".join(text.split()) not in page]


@pytest.mark.parametrize("kind", ["text/plain; charset=utf-16", "text/plain"])
def test_a_key_that_is_echoed_in_utf_16_is_not_kept(serve, kind):
    key = "k3y-0f-the-user-123456"
    server = serve(lambda _: Reply(200, f"é {key}".encode("utf-16"), {"content-type": kind}))
    out = sluiceway("run", job_file([server.url]), "-H", f"x-api-key: {key}", "--run-file", "r").out
    assert lines_of(out)[0]["body"] == "é ***"
    assert key.encode("utf-16-le") not in Path("r").read_bytes()


def test_final_url_is_where_redirects_led_and_is_absent_without_them(serve):
    def answer(request):
        leads_to = {
            "/twice": "/once",
            "/once": "/posts/4111111111111111?by=ann@example.com&token=s3cr3t-v4lue",
            "/dead": "/missing",
            "/broken": "/reset",
        }
        if request.path in leads_to:
            return Reply(302, headers={"location": leads_to[request.path]})
        return {"/missing": Reply(404), "/reset": RESET}.get(request.path, Reply())

    server = serve(answer)
    names = ("twice", "direct", "dead", "broken")
    jobs = job_file({"id": name, "url": f"{server.url}/{name}"} for name in names)
    live = lines_of(sluiceway("run", jobs, "--run-file", "r", "--retries", 0, status=1).out)

    post = f"{server.url}/posts/4111111111111111?by=ann@example.com&token=***"
    urls = [post, None, f"{server.url}/missing", f"{server.url}/reset"]
    assert {line["id"]: line.get("final_url") for line in live} == dict(
        zip(names, urls, strict=True)
    )
    lines = exported("o.jsonl")
    assert [line.get("final_url") for line in lines] == urls
    assert "final_url" not in lines[1]
    assert [row["final_url"] for row in exported("o.xlsx")] == urls
    with contextlib.closing(RunFile.read(Path("r"))) as file:
        assert [final_url_of(file, job) for job in range(4)] == urls
        assert file.attempt(file.state(0).attempt).reply_headers == {"content-length": "2"}


def test_final_url_survives_a_crash_between_the_redirect_and_its_target(serve):
    def answer(request):
        if request.path == "/old":
            return Reply(303, headers={"location": "/new"})
        return Reply(delay=30 if len(server.log) == 2 else 0)

    server = serve(answer)
    process = start("run", job_file([{"url": f"{server.url}/old", "body": "x"}]), "--run-file", "r")
    server.wait_for(2)
    process.kill()
    process.communicate()
    [line] = lines_of(sluiceway("resume", "r").out)
    assert line["final_url"] == f"{server.url}/new"
    assert server.paths == ["/old", "/new", "/new"]


def test_export_replaces_no_input_template_or_handler_of_the_run(serve):
    server = serve()
    Path("d.csv").write_text("word\nhello\n")
    Path("body.json").write_bytes('{\r\n"w": "é {{word}}"}\r\n'.encode("utf-16"))
    Path("work.py").write_text("def run(row): ...\n")
    Path("s.toml").write_text(f"[lanes.other]\nhandler = '{Path('work.py').absolute()}:run'\n")
    options = ("--url", server.url, "--template", "body.json", "--config", "s.toml")
    sluiceway("run", "d.csv", *options, "--run-file", "r")
    for name in ("d.csv", "body.json", "work.py"):
        before = Path(name).read_bytes()
        with pytest.raises(InputError, match="would overwrite an input"):
            exported(name)
        assert Path(name).read_bytes() == before
    assert "overwrite an input" in sluiceway("resume", "r", "--out", "body.json", status=2).said
    Path("other.json").write_text("{}")
    assert "final_url" not in exported("o.csv")[0]
    assert len(exported("other.json")) == 1
