"""Files as the bodies of requests, and replies saved as files."""

import json
import os
import random
import shutil
import sys
import tracemalloc
from pathlib import Path

import httpx
import pytest

from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.masking import Masker
from scheduler.senders.http import downloads, uploads
from scheduler.senders.http.downloads import file_name
from sluiceway import JobFailed
from tests.support.programs import job_file, lines_of, sluiceway
from tests.support.reading import URL, read
from tests.support.server import Reply, parts_of

SOUND = random.Random(1).randbytes(700_000)
MEGABYTE = bytes(2**20)


async def test_a_file_is_a_body_or_a_part_of_one(dispatcher, server):
    Path("é '.wav").write_bytes(SOUND)
    parts = [{"name": "file", "file": "é '.wav"}, {"name": 'a"b', "value": "1"}]
    async with dispatcher(slots=1) as jobs:
        await jobs.submit({"url": server.url, "method": "PUT", "body_file": "é '.wav"})
        await jobs.submit({"url": server.url, "multipart": parts})
    whole, form = server.log
    assert (whole.method, whole.headers["content-type"], whole.body) == ("PUT", "audio/wav", SOUND)
    file, value = parts_of(form)
    assert (file.get_filename(), file.get_content_type()) == ("é '.wav", "audio/wav")
    assert file.get_payload(decode=True) == SOUND and 'name="a%22b"' in value["content-disposition"]


async def test_a_file_that_is_gone_or_changes_fails_and_reaches_no_server(
    dispatcher, server, monkeypatch
):
    def shrinking(file, start, read=uploads._read):
        if start:
            file.path.write_bytes(b"less")
        return read(file, start)

    Path("a.bin").write_bytes(SOUND)
    monkeypatch.setattr(uploads, "_read", shrinking)
    async with dispatcher() as jobs:
        for name, cause in (("gone.bin", "no such file"), ("a.bin", "changed while")):
            with pytest.raises(JobFailed, match=cause):
                await jobs.submit({"url": server.url, "body_file": name})
    assert not server.log


def test_a_job_line_keeps_to_its_own_folder():
    Path("jobs").mkdir()
    Path("secret").write_text("private")
    Path("jobs/link").symlink_to("../secret")
    for body in ({"body_file": "link"}, {"multipart": [{"name": "a", "file": "../secret"}]}):
        path = Path(job_file([{"url": URL, **body}], "jobs/j.jsonl"))
        with pytest.raises(NeedsConsent):
            read(path)
        assert read(path, allow_outside_files=True)
    with pytest.raises(InputError, match=r"j\.jsonl:1: gone: no such file"):
        read(Path(job_file([{"url": URL, "body_file": "gone"}], "jobs/j.jsonl")))


def test_a_table_uploads_its_files_and_saves_the_replies(server):
    def answer(request):
        file = parts_of(request)[0]
        if file.get_filename() == "b.wav":
            return Reply(404)
        return Reply(
            body=file.get_payload(decode=True)[::-1],
            headers={"content-type": "audio/mpeg", "ETag": "7"},
        )

    server.answer = answer
    Path("data").mkdir()
    Path("data/t.csv").write_text("name,sound\n../one,a.wav\ntwo,b.wav\n")
    for name in "ab":
        Path(f"data/{name}.wav").write_bytes(SOUND)
    form = ["--form", "file=@{{sound}}", "--form", "password=hunter2hunter2", "--id-column", "name"]
    options = ["data/t.csv", "--url", server.url, *form, "--pick", "header:etag"]
    done = sluiceway("run", *options, "--save-to", "out", "--run-file", "r.sluice", status=1)
    good, bad = sorted(lines_of(done.out), key=lambda line: line["id"])
    assert os.listdir("out") == ["_one.mp3"] and Path(good["file"]).read_bytes() == SOUND[::-1]
    assert (good["body"], good["picked"]) == (None, {"header:etag": "7"}) and "file" not in bad
    sluiceway("export", "r.sluice", "--out", "r.csv", status=0)
    assert good["file"] in Path("r.csv").read_text("utf-8-sig")


def test_a_credential_in_a_form_is_masked():
    [job] = read(json.dumps({"url": URL, "multipart": [{"name": "api_key", "value": "k" * 20}]}))
    assert "kkk" not in repr(job.masked(Masker())) and job.masked(Masker()).holds_a_mask()
    assert "k" * 20 in job.typed_secrets().values()


async def test_a_saved_reply_is_not_held_in_memory_and_has_no_cap(dispatcher, server):
    server.answer = lambda _: Reply(body=iter([MEGABYTE] * 24))
    async with dispatcher(save_to="out", max_reply_bytes=2**20) as jobs:
        await jobs.submit({"url": server.url, "id": "first"})
        tracemalloc.start()
        try:
            await jobs.submit({"url": server.url, "id": "big"})
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert Path("out/big").stat().st_size == 24 * 2**20 and peak < 10 * 2**20


async def test_only_a_whole_and_good_reply_is_kept_and_no_file_is_replaced(dispatcher, server):
    def broken():
        yield MEGABYTE * 2
        raise EOFError

    replies = {
        "/broken": lambda: Reply(body=broken()),
        "/error": lambda: Reply(body={"error": "no"}),
        "/moved": lambda: Reply(302, b"see there", {"location": "/good"}),
        "/good": lambda: Reply(body={"a": 1}, headers={"content-type": "application/json"}),
    }
    server.answer = lambda request: replies[request.path]()
    Path("out").mkdir()
    Path("out/mine.json").write_text("mine")
    async with dispatcher(save_to="out", retries=0) as jobs:
        for path in ("/broken", "/error"):
            with pytest.raises(JobFailed):
                await jobs.submit(server.url + path)
        assert (await jobs.submit({"url": f"{server.url}/moved", "id": "mine"})).json() == {"a": 1}
    kept = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert kept == {"mine.json": "mine", "mine (2).json": '{"a": 1}'}


def test_nothing_is_sent_while_its_reply_could_not_be_saved(server):
    Path("out").write_text("a file")
    done = sluiceway("run", job_file([server.url] * 3), "--save-to", "out/in", status=3)
    assert "replies cannot be saved in" in done.said and not server.log


async def test_a_reply_that_was_saved_before_a_crash_is_not_saved_twice():
    for _ in range(2):
        download = downloads.Download("out", "a-1")
        await download.write(b"same")
        assert (await download.keep("a.txt")).name == "a.txt"
        download.close()
    assert os.listdir("out") == ["a.txt"]


@pytest.mark.parametrize(
    ("id", "path", "headers", "name"),
    [
        ("1:7", "/a/report.pdf?x=1", {"content-type": "application/pdf"}, "1-7_report.pdf"),
        ("1:7", "/", {"content-type": "text/html; charset=utf-8"}, "1-7.html"),
        ("1:7", "/a.tar.gz", {"content-type": "application/octet-stream"}, "1-7_a.tar.gz"),
        (
            "1:7",
            "/get",
            {"content-disposition": "attachment; filename*=UTF-8''%C3%A9.csv"},
            "1-7_é.csv",
        ),
        ("1:7", "/get", {"content-disposition": r'attachment; filename="../..\\x.sh"'}, "1-7_x.sh"),
        ("1:7", "/a.pdf", {"content-disposition": "a; filename*=undefined''b.c"}, "1-7_a.pdf"),
        ("1:7", "/a.pdf", {"content-disposition": "a; filename*=b; filename*0=c"}, "1-7_a.pdf"),
        ("cat", "/image.php", {"content-type": "image/png"}, "cat.png"),
        ("cat.jpeg", "/", {"content-type": "image/jpeg"}, "cat.jpeg"),
        ("../../.bashrc", "/", {}, "_.._.bashrc"),
        ("C:\\a\x00\u202e", "/", {}, "C__a__"),
        ("..", "/", {}, "_"),
        ("NUL", "/", {"content-type": "text/plain"}, "_NUL.txt"),
        ("-rf", "/", {}, "_-rf"),
        ("東" * 300, "/a.txt", {}, "東" * 60 + ".txt"),
    ],
    ids=range(15),
)
def test_a_files_name(id, path, headers, name):
    assert file_name(id, httpx.URL(f"http://h{path}"), headers) == name


async def test_a_huge_reply_keeps_its_status(dispatcher, server):
    def answer(request):
        status = int(request.path[1:])
        return Reply(status, MEGABYTE, {"location": "/200"})

    server.answer = answer
    async with dispatcher(max_reply_bytes=1000) as jobs:
        for path, status, kind in (
            ("200", 200, "too_large"),
            ("404", 404, "status"),
            ("301", 200, "too_large"),
        ):
            with pytest.raises(JobFailed) as caught:
                await jobs.submit(f"{server.url}/{path}")
            assert (caught.value.status, caught.value.kind) == (status, kind)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_reply_that_the_disk_does_not_take_holds_the_lane(server):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 2**20, 2 * 2**20))

    server.answer = lambda _: Reply(body=MEGABYTE * 3)
    jobs = job_file([{"url": server.url, "body": "a"}] * 4)
    done = sluiceway("run", jobs, "--save-to", "out", "--slots", 1, status=3, preexec_fn=limit)
    assert "the reply cannot be saved" in done.said and len(server.log) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot remove an open file")
async def test_a_reply_outlives_its_folder():
    download = downloads.Download("out", "a-1")
    await download.write(MEGABYTE)
    await download.write(b"end")
    shutil.rmtree("out")
    assert (await download.keep("a.txt")).read_bytes() == MEGABYTE + b"end"
