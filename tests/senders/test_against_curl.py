"""What `curl -L --compressed` with cookies can fetch, we fetch, by the same requests."""

import asyncio
import shutil
from urllib.parse import unquote_to_bytes

import pytest

from sluiceway import Dispatcher, JobFailed
from tests.senders.odd_replies import LISTED, mixed
from tests.senders.raw_servers import playing

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")

CURL = ["curl", "-q", "-sgLm20", "--compressed", "-b", "", "--noproxy", "*", "-w", "%{http_code}"]
METHODS = {"GET": [], "HEAD": ["-I", "-o", "head"], "POST": ["-d", "a=1"]}


async def by_curl(url, method):
    process = await asyncio.create_subprocess_exec(
        *CURL, *METHODS[method], url, stdout=asyncio.subprocess.PIPE
    )
    out, _ = await process.communicate()
    return None if process.returncode else (int(out[-3:]), out[:-3])


async def by_us(made, url, method):
    try:
        job = {"url": url, "method": method} | ({"body": "a=1"} if method == "POST" else {})
        response = await made.submit(job)
    except JobFailed as failed:
        return (failed.status, failed.body) if failed.status else str(failed)
    return response.status_code, response.content


def meaning(seen):
    """Without what no server goes by: which characters are escaped, and the order of cookies."""
    path, _, query = seen.target.partition(b"?")
    segments = [unquote_to_bytes(segment) for segment in path.split(b"/")]
    cookies = sorted(seen.headers.get(b"cookie", b"").split(b"; "))
    query = unquote_to_bytes(query.replace(b"+", b" "))
    host = seen.headers[b"host"].partition(b":")[0].lower()
    return seen.method, host, segments, query, cookies, seen.body


async def differences(cases):
    """Each case that curl fetches and we fetch otherwise, and how many curl does fetch."""
    found, fetched, log = [], 0, []

    def forget_unread(outcome):
        # The server plays its reply again. A request that was no attempt would stay in the log.
        if outcome.kind == "transport":
            log.pop()

    settings = {"retries": 0, "proxy": ""}
    async with Dispatcher(**settings) as usual, Dispatcher(transport="httpx", **settings) as other:
        usual._engine.on_outcome.append(forget_unread)
        for case in cases:
            async with playing(case.replies) as (port, log):
                url = f"http://{case.host}:{port}{case.path}"
                if (reference := await by_curl(url, case.method)) is None:
                    continue
                expected, fetched = (reference, list(map(meaning, log))), fetched + 1
                for transport, made in (("pyreqwest", usual), ("httpx", other)):
                    log.clear()
                    ours = await by_us(made, url, case.method), list(map(meaning, log))
                    if ours != expected:
                        found.append((transport, case, ours, expected))
    return found, fetched


async def test_each_listed_oddity():
    found, fetched = await differences(LISTED)
    assert not found
    assert fetched > 0.9 * len(LISTED)


async def test_several_oddities_at_once():
    found, fetched = await differences(mixed(seed=1, count=10))
    assert not found
    assert fetched > 5
