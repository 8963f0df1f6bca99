"""Which proxy a request takes, beside curl's choice, and what a proxy's refusal does to a job."""

import asyncio
import os
import shutil
import ssl
import subprocess

import pytest

from scheduler.model.spec import origin_of
from scheduler.senders.http import proxies
from sluiceway import Dispatcher, JobFailed
from tests.senders.odd_replies import OK, reply
from tests.senders.raw_servers import certificates, listening, playing, read_head
from tests.senders.test_redirects import outcomes_of
from tests.support.server import Reply

PROXY = "http://proxy.test:1"
NO_PROXY = [
    *("127.0.0.0/8", "127.0.0.1", "127.0.0.2/31", "127.0.0.9/24", "10.0.0.0/8", "0.0.1", "127.*"),
    *("*", "a.test,*", "LocalHost", ".localhost", "localhost.", "host", "*.localhost", "/8", ","),
    *("a.test, localhost ,127.0.0.1", "127.0.0.1/99"),
]


@pytest.fixture
def choose(monkeypatch):
    def proxy_of(url, **variables):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        forget()
        return proxies.proxy_for(origin_of(url), None)

    def forget():
        proxies._system_proxy.cache_clear()
        proxies._desktop_proxies.cache_clear()

    yield proxy_of
    forget()


@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_the_variables_mean_what_they_do_to_curl(choose, serve):
    server, proxy = serve(), serve()
    urls = [f"http://{host}:{server.port}/" for host in ("127.0.0.1", "localhost")]
    settings = [
        *({"http_proxy": proxy.url, "no_proxy": value} for value in NO_PROXY),
        *({name: proxy.url} for name in ("https_proxy", "all_proxy", "ALL_PROXY")),
        {"http_proxy": "", "all_proxy": proxy.url.removeprefix("http://")},
        {"http_proxy": proxy.url, "NO_PROXY": "localhost"},
        {"http_proxy": proxy.url, "NO_PROXY": "localhost", "no_proxy": "127.0.0.1"},
    ]
    for variables in settings:
        ours = [url for url in urls if choose(url, **variables) == proxy.url]
        proxy.log.clear()
        subprocess.run(["curl", "-q", "-s4", *urls], capture_output=True, check=True)
        assert ours == proxy.paths, variables


def test_http_proxy_in_capitals_counts_although_curl_ignores_it(choose):
    assert choose("http://a.test/", HTTP_PROXY=PROXY) == PROXY


@pytest.mark.parametrize(
    ("host", "exempt", "not_exempt"),
    [
        ("[::1]", ["::1", "[::1]", "0:0::1", "::/64", "[::1]:8"], ["::2", "fd00::/8", "0.0.0.0/0"]),
        ("w.a.test", ["a.test", ".a.test", "a.test:8", "b.test a.test"], ["a.test:9", "w.a"]),
        ("a.test.", ["a.test"], ["."]),
    ],
)
def test_other_forms_of_no_proxy(choose, host, exempt, not_exempt):
    for value in exempt + not_exempt:
        chosen = choose(f"https://{host}:8/", HTTPS_PROXY=PROXY, no_proxy=value)
        assert chosen == (None if value in exempt else PROXY), value


async def test_a_job_within_no_proxy_goes_straight_to_its_server(dispatcher, choose, serve):
    server, proxy = serve(), serve()
    choose(server.url, http_proxy=proxy.url, no_proxy="127.0.0.0/8")
    async with dispatcher() as made:
        await made.submit(f"{server.url}/a")
        await made.submit(f"http://localhost:{server.port}/b")
    assert (server.paths, proxy.paths) == (["/a"], [f"http://localhost:{server.port}/b"])


async def first_outcome(dispatcher, url, proxy, **job):
    """It does not wait for the job, whose lane may be held."""
    outcomes = asyncio.Queue()
    async with dispatcher(proxy=proxy, retries=0) as made:
        made._engine.on_outcome.append(outcomes.put_nowait)
        job = made.submit({"url": url, "json": {}} | job)
        outcome = await outcomes.get()
        state = job.state
        job.cancel()
    assert state != "unknown"
    return outcome


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks4"])
async def test_socks_on_httpx_holds_the_lane(scheme, serve):
    server = serve()
    proxy = f"{scheme}://127.0.0.1:{server.port}"
    outcome = await first_outcome(lambda **s: Dispatcher(transport="httpx", **s), server.url, proxy)
    assert (outcome.verdict.name, outcome.kind) == ("BLOCKED", "setup")
    assert "SOCKS" in outcome.message and not server.log


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_that_wants_a_password_holds_the_lane(dispatcher, scheme):
    async with playing([reply(status=b"HTTP/1.1 407 Who")]) as (port, log):
        url, proxy = f"{scheme}://127.0.0.1:{port}/", f"http://me:plum@127.0.0.1:{port}"
        outcome = await first_outcome(dispatcher, url, proxy)
    assert (outcome.verdict.name, len(log)) == ("BLOCKED", 1)
    assert f"the proxy 127.0.0.1:{port} wants a user name" in outcome.message
    assert log[0].headers[b"proxy-authorization"] == b"Basic bWU6cGx1bQ=="


@pytest.mark.parametrize("answer", [reply(status=b"HTTP/1.1 502 No"), b"nonsense\r\n\r\n", b""])
async def test_a_tunnel_that_is_refused_is_a_failure_to_connect(dispatcher, answer):
    async with playing([answer]) as (port, _):
        outcome = await first_outcome(dispatcher, f"https://localhost:{port}/", f"127.0.0.1:{port}")
    assert (outcome.verdict.name, outcome.kind) == ("RETRY", "connect")
    assert f"through the proxy 127.0.0.1:{port}" in outcome.message


@pytest.mark.parametrize(
    ("answers", "login", "verdict"),
    [
        ([b"HTTP/1.1 400 Bad\r\n\r\n"], "", "RETRY"),
        ([b"\5\0", b"\5\5\0\1" + bytes(6)], "", "RETRY"),
        ([b"\5\xff"], "", "BLOCKED"),
        ([b"\5\2", b"\1\1"], "me:plum@", "BLOCKED"),
        ([b"\5\0", b"\5\0\0\1" + bytes(6), OK], "", "SUCCEEDED"),
    ],
)
async def test_each_end_of_a_socks_handshake(answers, login, verdict):
    async def handle(reader, writer):
        for answer in answers:
            await reader.read(65536)
            writer.write(answer)
        await reader.read()

    async with listening(handle) as port:
        url, proxy = f"http://127.0.0.1:{port}/", f"socks5://{login}127.0.0.1:{port}"
        outcome = await first_outcome(Dispatcher, url, proxy)
    assert outcome.verdict.name == verdict, outcome.message


async def test_a_tunnel_carries_the_request(dispatcher):
    ca_file, tls, targets = certificates(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain("site.pem")

    async def handle(reader, writer):
        targets.append((await read_head(reader))[:2])
        writer.write(b"HTTP/1.0 200 Connection established\r\n\r\n")
        await writer.start_tls(tls)
        targets.append((await read_head(reader))[:2])
        writer.write(OK)

    async with listening(handle) as port:
        url, proxy = f"https://localhost:{port}/a", f"127.0.0.1:{port}"
        [outcome] = await outcomes_of(dispatcher, url, proxy=proxy, ca_file=ca_file)
    assert (outcome.status, targets) == (
        200,
        [(b"CONNECT", b"localhost:%d" % port), (b"GET", b"/a")],
    )


async def test_a_proxy_that_is_no_url_holds_the_lane(dispatcher, serve):
    outcome = await first_outcome(dispatcher, serve().url, "http://me:plum@a b")
    assert outcome.verdict.name == "BLOCKED" and outcome.message.endswith("is not a URL")


async def test_what_needs_httpx_is_refused_through_socks(serve):
    server = serve()
    job = {"url": server.url, "omit_headers": ["Accept"]}
    [outcome] = await outcomes_of(Dispatcher, job, proxy=f"socks5://127.0.0.1:{server.port}")
    assert outcome.verdict.name == "FAILED" and "without Accept" in outcome.message


async def test_one_url_that_a_working_proxy_refuses_fails_only_its_job(dispatcher, serve):
    proxy = serve(lambda request: Reply(407 if request.path.endswith("/no") else 200))
    async with dispatcher(proxy=proxy.url) as made:
        await made.submit("http://localhost:1/a")
        with pytest.raises(JobFailed, match="wants a user name"):
            await made.submit("http://localhost:1/no")
        assert (await made.submit("http://localhost:1/b")).status_code == 200
