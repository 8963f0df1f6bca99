"""Whether a reply is retried, and how soon, beside the official `openai` and `anthropic` clients.

Each gets the same reply to its first request, and a good one to its second.
"""

import contextlib
import json
import time
from collections import Counter
from email.utils import formatdate
from random import Random

import anthropic
import httpx2
import openai
import pytest

from sluiceway import Dispatcher
from tests.providers.judged import CHAT, HOST, KEY, OK, Run, error, once
from tests.support.server import RESET, Reply

NOW = 1_790_467_200
SDKS = {"openai": openai, "anthropic": anthropic}
LONGEST_BACKOFF = 0.5  # of a first retry, for all three. Each delay asked for below is longer.
STATUSES = [400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 429, 429, 498]
STATUSES += [500, 500, 501, 502, 503, 504, 520, 529, 529, 599]
ORDINARY_BODIES = [
    b"",
    b"<html><h1>Bad gateway</h1></html>",
    b'{"error": ',
    {"error": "no"},
    error(message="That did not work.", type="server_error", param=None, code=None),
    {"type": "error", **error(type="api_error", message="That did not work.")},
]
BODIES_BY_STATUS = {
    400: {"ordinary": error(type="invalid_request_error", message="No such field")},
    429: {
        "ordinary": error(type="rate_limit_error", code="rate_limit_exceeded", message="Slower"),
        "no credit": error(type="insufficient_quota", message="Check your plan"),
        "too large": error(code="rate_limit_exceeded", message="Request too large for m"),
    },
    529: {"ordinary": {"type": "error", **error(type="overloaded_error", message="Overloaded")}},
}


def delay_headers(random):
    seconds = random.choice([1, 2, 7, 45, 119, 150])
    moment = time.gmtime(NOW + seconds)
    forms = [
        *(f"{seconds}{end}" for end in ("", ".", ".25", ".30000000000000004", "e0")),
        formatdate(NOW + seconds, usegmt=True),
        time.strftime("%A, %d-%b-%y %H:%M:%S GMT", moment),
        time.asctime(moment),
        *("0", "-3", "soon", "", "nan", formatdate(NOW - 60, usegmt=True)),
    ]
    headers = {}
    if random.random() < 0.6:
        headers["retry-after"] = random.choice(forms)
    if random.random() < 0.25:
        headers["retry-after-ms"] = random.choice(["750", "2500.5", "30000", "soon"])
    return headers


def random_reply(random):
    status, headers = random.choice(STATUSES), delay_headers(random)
    if random.random() < 0.25:
        headers["x-should-retry"] = random.choice(["true", "false", "maybe"])
    kind, body = "ordinary", random.choice(ORDINARY_BODIES)
    if status in BODIES_BY_STATUS and random.random() < 0.7:
        kind, body = random.choice(list(BODIES_BY_STATUS[status].items()))
    return kind, (status, headers, body if isinstance(body, bytes) else json.dumps(body).encode())


class OfficialClient:
    def __init__(self, name, monkeypatch):
        self.sdk, self.slept = SDKS[name], []
        monkeypatch.setattr(time, "sleep", self.slept.append)
        client = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        make = openai.OpenAI if name == "openai" else anthropic.Anthropic
        self.client = make(api_key="k", base_url=HOST, http_client=client)

    def wait_after(self, reply):
        """None if it does not retry."""
        self.slept.clear()
        self.server = once(reply)
        with contextlib.suppress(self.sdk.APIStatusError):
            self.client.post("/chat", body=CHAT, cast_to=object)
        return self.slept[0] if self.slept else None

    def _answer(self, request):
        if (reply := self.server(0)) is RESET:
            raise httpx2.ReadError("reset")
        status, headers, body = reply
        return httpx2.Response(status, headers=headers, content=b"{}" if reply is OK else body)


def why_we_differ(name, kind, reply, theirs, run):
    """Each difference that is meant, with a check that we do what is meant."""
    status, headers, _ = reply
    ours = run.times[1] if run.times[1:] else None
    if kind == "no credit" or status in (401, 402):
        if run.hold:
            return "a retry brings no credit and no key, so the lane is held and keeps its jobs"
    elif kind == "too large" and run.states == ["failed"]:
        return "a request above the whole limit would be refused for ever"
    if theirs is None and ours is not None and headers.get("x-should-retry") != "false":
        if status in (402, 403) and ours > LONGEST_BACKOFF:
            return "a 402 or 403 that names a delay is a throttle, as at OpenRouter and GitHub"
        if name == "openai" and ours > 120:
            return "OpenAI's client gives up on a delay of over two minutes, but a batch can wait"
    return None


def compare(name, seed, count, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    client, random, tally = OfficialClient(name, monkeypatch), Random(seed), Counter()
    for _ in range(count):
        kind, reply = random_reply(random)
        theirs = client.wait_after(reply)
        run = Run(once(reply), provider=name, base_url=HOST, headers=KEY).run()
        ours = run.times[1] if run.times[1:] else None
        if (ours is None) != (theirs is None):
            reason = why_we_differ(name, kind, reply, theirs, run)
            assert reason, (reply, theirs, ours)
            tally[reason] += 1
        elif theirs is None:
            tally["neither retries"] += 1
        elif theirs > LONGEST_BACKOFF:
            assert theirs - 1e-6 <= ours <= theirs + 0.01, reply
            tally["both wait as asked"] += 1
        else:
            assert 0 < ours <= LONGEST_BACKOFF, reply
            tally["both back off"] += 1
    return tally


@pytest.mark.parametrize("name", SDKS)
def test_we_retry_what_the_official_client_does_and_no_sooner(name, monkeypatch):
    tally = compare(name, 1, 200, monkeypatch)
    agreed = [tally[key] for key in ("neither retries", "both wait as asked", "both back off")]
    assert min(agreed) > 20 and sum(agreed) > 160


@pytest.mark.parametrize("name", SDKS)
async def test_a_cut_off_post_is_not_resent_as_the_official_client_would(name, serve, monkeypatch):
    """The model may have answered and been paid, so the job ends `unknown`."""
    with monkeypatch.context() as patches:
        assert OfficialClient(name, patches).wait_after(RESET) is not None
    server = serve(lambda _: Reply() if server.log[1:] else RESET)
    async with Dispatcher(preset=name, base_url=server.url, headers=KEY) as dispatcher:
        job = dispatcher.submit({"url": "/chat", "json": CHAT})
    assert job.state == "unknown" and len(server.log) == 1
