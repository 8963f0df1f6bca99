"""Redirects, cookies and auth, on both transports and by the server's log."""

import base64
import sys
import threading
from pathlib import Path

import pytest

from scheduler.senders.http.redirects import MAX_REDIRECTS
from sluiceway import JobFailed
from tests.support.programs import job_file, lines_of, sluiceway, start
from tests.support.server import Reply

COOKIE = "plumcake"  # It has no shape by which it would be masked anyway.


def moved(location, status=302, cookie=None):
    return Reply(
        status, headers={"location": location} | ({"set-cookie": cookie} if cookie else {})
    )


def by_path(replies):
    return lambda request: replies.get(request.path) or Reply()


def seen(server, header):
    return [request.headers.get(header) for request in server.log]


def basic(pair):
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


async def outcomes_of(dispatcher, job, **settings):
    async with dispatcher(**settings) as made:
        made._engine.on_outcome.append((outcomes := []).append)
        made.submit(job)
    return outcomes


async def test_a_cookie_goes_with_its_own_job_and_no_other(dispatcher, serve):
    everyone = threading.Barrier(6, timeout=30)

    def answer(request):
        if "cookie" in request.headers or request.path == "/later":
            return Reply()
        everyone.wait()
        return moved(request.path, cookie=f"job={request.path[1:]}")

    server = serve(answer)
    async with dispatcher(slots=6) as made:
        jobs = [made.submit(f"{server.url}/{n}") for n in range(6)]
        await made.join()
        await made.submit(f"{server.url}/later")
    assert {job.state for job in jobs} == {"succeeded"}
    expected = [(f"/{n}", cookie) for n in range(6) for cookie in ("", f"job={n}")]
    found = [(request.path, request.headers.get("cookie", "")) for request in server.log]
    assert sorted(found) == [*expected, ("/later", "")]


async def test_cookies_gather_expire_and_keep_to_their_path(dispatcher, serve):
    hops = {
        "/1": moved("/2", cookie="a=1"),
        "/2": moved("/3", cookie="b=2; Path=/in"),
        "/3": moved("/in/4", cookie="c=3; Max-Age=-1"),
        "/in/4": moved("/in/5", cookie="a=; Path=/; Max-Age=0"),
    }
    server = serve(by_path(hops))
    await outcomes_of(dispatcher, f"{server.url}/1")
    assert seen(server, "cookie") == [None, "a=1", "a=1", "b=2; a=1", "b=2"]


async def test_a_cookie_does_not_go_to_another_host(dispatcher, serve):
    other = serve()
    home = serve(lambda _: moved(f"http://localhost:{other.port}/", cookie="a=1"))
    await outcomes_of(dispatcher, {"url": home.url, "headers": {"cookie": "mine=1"}})
    assert seen(other, "cookie") == [None]


async def test_a_jobs_own_cookies_are_joined_by_the_servers(dispatcher, serve):
    server = serve(by_path({"/1": moved("/2"), "/2": moved("/3", cookie="b=new")}))
    await outcomes_of(dispatcher, {"url": f"{server.url}/1", "headers": {"Cookie": "a=1;b=old"}})
    assert seen(server, "cookie") == ["a=1;b=old", "a=1;b=old", "a=1; b=new"]


async def test_a_hop_that_is_refused_goes_again_with_its_cookie(dispatcher, serve):
    replies = iter(
        [moved("/2", cookie="a=1"), Reply(429, headers={"retry-after": "0.01"}), Reply()]
    )
    server = serve(lambda _: next(replies))
    await outcomes_of(dispatcher, server.url)
    assert seen(server, "cookie") == [None, "a=1", "a=1"]


@pytest.mark.parametrize("transport", ["pyreqwest", "httpx"])
def test_a_resumed_job_goes_on_from_its_hop_and_no_file_has_its_cookie(serve, tmp_path, transport):
    go = threading.Event()

    def answer(request):
        if request.path in ("/echo", "/slow"):
            return moved(f"{request.path}/next", 303, f"visit={COOKIE}")
        if request.path == "/echo/next":
            echo = request.headers["cookie"].partition("=")[2]
            return Reply(400, f"who is {echo}?".encode(), {"x-seen": echo})
        go.wait(60)
        return Reply(headers={"set-cookie": f"visit={COOKIE}"})

    server = serve(answer)
    jobs = job_file(
        {"url": server.url + path, "json": {}, "priority": priority}
        for priority, path in enumerate(("/echo", "/slow"))
    )
    process = start("run", jobs, "--slots", 1, "--run-file", "r", "--transport", transport)
    server.wait_for(4)
    process.kill()
    process.communicate()
    stored_midway = b"".join(path.read_bytes() for path in Path().glob("r*") if path.is_file())
    go.set()
    sluiceway("resume", "r", "--out", "out.jsonl", status=1)
    assert [request.method for request in server.log] == ["POST", "GET", "POST", "GET", "GET"]
    assert seen(server, "cookie")[3:] == [f"visit={COOKIE}", None]
    results = lines_of(Path("out.jsonl").read_text())
    assert sorted(result["state"] for result in results) == ["failed", "succeeded"]
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"who is ***?" in stored and b"/slow/next" in stored_midway
    assert COOKIE.encode() not in stored + stored_midway


async def test_the_method_and_body_after_each_kind_of_redirect(dispatcher, serve):
    server = serve(lambda r: Reply() if r.path == "/to" else moved("/to", int(r.path[1:])))
    cases = {
        ("POST", 301): "GET",
        ("POST", 302): "GET",
        ("POST", 303): "GET",
        ("POST", 307): "POST",
        ("POST", 308): "POST",
        ("PUT", 301): "PUT",
        ("PUT", 302): "PUT",
        ("DELETE", 302): "DELETE",
        ("PUT", 303): "GET",
    }
    async with dispatcher() as made:
        for (method, status), after in cases.items():
            await made.submit({"url": f"{server.url}/{status}", "method": method, "json": [1]})
            last = server.log[-1]
            body = (b"", None) if after == "GET" else (b"[1]", "application/json")
            assert (last.method, last.body, last.headers.get("content-type")) == (after, *body)


@pytest.mark.parametrize("location", ["mailto:a", "ftp://localhost/", "//localhost:x/", "http:a"])
async def test_a_redirect_that_leads_nowhere_is_still_a_reply(dispatcher, serve, location):
    server = serve(lambda _: Reply(302, b"moved", {"location": location}))
    [failed] = await outcomes_of(dispatcher, {"url": server.url, "json": {}})
    assert (failed.verdict.name, failed.kind, failed.status) == ("FAILED", "redirect", 302)
    [kept] = await outcomes_of(dispatcher, server.url, follow_redirects=False)
    assert (kept.verdict.name, kept.body, kept.url) == ("SUCCEEDED", b"moved", None)
    assert kept.headers["location"] == location


async def test_a_loop_of_redirects_ends(dispatcher, serve):
    server = serve(lambda _: moved("/"))
    async with dispatcher() as made:
        with pytest.raises(JobFailed, match="more than 50 redirects"):
            await made.submit(server.url)
    assert len(server.log) == MAX_REDIRECTS + 1


@pytest.mark.parametrize("status", [200, 404])
async def test_only_the_reply_after_a_redirect_names_its_address(dispatcher, serve, status):
    server = serve(by_path({"/a/1": moved("2"), "/a/2": moved("3?q"), "/a/3?q": Reply(status)}))
    outcomes = await outcomes_of(dispatcher, f"http://me:pw@127.0.0.1:{server.port}/a/1")
    assert [outcome.url for outcome in outcomes] == [None, None, f"{server.url}/a/3?q"]


async def test_user_info_is_basic_auth_until_the_job_leaves_its_origin(dispatcher, serve):
    other = serve(lambda _: moved(f"{home.url}/back"))
    home = serve(
        lambda r: {"/1": moved(f"{home.url}/2"), "/2": moved(other.url)}.get(r.path, Reply())
    )
    await outcomes_of(dispatcher, f"http://me:p%40ss@127.0.0.1:{home.port}/1")
    assert seen(home, "authorization") == [basic("me:p@ss"), basic("me:p@ss"), None]
    assert seen(other, "authorization") == [None]


async def test_a_header_wins_over_user_info(dispatcher, serve):
    server = serve()
    job = {"url": f"http://me:pw@127.0.0.1:{server.port}/", "headers": {"Authorization": "Mine"}}
    await outcomes_of(dispatcher, job)
    assert seen(server, "authorization") == ["Mine"]


async def test_a_token_stays_with_its_origin(dispatcher, serve):
    other = serve()
    home = serve(by_path({"/1": moved("/2"), "/2": moved(other.url)}))
    command = [sys.executable, "-c", "print('the-token')"]
    await outcomes_of(dispatcher, f"{home.url}/1", token_command=command)
    assert seen(home, "authorization") == ["Bearer the-token"] * 2
    assert seen(other, "authorization") == [None]
