"""Listing a server's models, judged by its log."""

import threading

import pytest

from scheduler.api.plan import Plan
from scheduler.api.queries import CurrentSettings, Models
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.providers.presets import provider_presets
from scheduler.session import model_lists
from scheduler.session.opening import open_run
from tests.support.server import Reply, free_port

KEY = "sk-0123456789abcdefghij"
TWO = {"data": [{"id": "b"}, {"id": "A"}]}


@pytest.fixture
async def ask():
    """In a run whose own limits and rules would stop any job."""
    limits = {"budget": 0, "rates": ["1/day"], "success": {"statuses": [201]}}
    control = await open_run(Plan(settings=limits))

    async def ask(url, provider="openai-compatible", keys=None, lane="models", **settings):
        settings |= {"provider": provider, "base_url": url}
        return await control.query(Models(settings, lane, keys or {}))

    ask.control = control
    yield ask
    await control.close()


@pytest.mark.parametrize(
    ("provider", "ending", "path", "reply"),
    [
        ("openai-compatible", "", "/v1/models", TWO),
        ("openai-compatible", "/v1/", "/v1/models", TWO["data"]),
        ("openai", "/v1", "/v1/models", TWO),
        ("azure", "/openai/v1/", "/openai/v1/models", TWO),
        ("groq", "/openai", "/openai/v1/models", TWO),
        ("openrouter", "/api/v1", "/api/v1/models", TWO),
        ("gemini", "", "/v1beta/openai/models", {"data": [{"id": "models/b"}, {"id": "models/A"}]}),
        ("ollama", "", "/api/tags", {"models": [{"name": "b"}, {"name": "A"}]}),
    ],
)
async def test_each_provider_is_asked_at_its_own_path(ask, serve, provider, ending, path, reply):
    server, preset = serve(lambda _: Reply(body=reply)), provider_presets()[provider]
    keys = {preset.key_name: KEY} if preset.key_name else {}
    assert await ask(server.url + ending, provider, keys) == ["A", "b"]
    [request] = server.log
    assert (request.method, request.path) == ("GET", path)
    sent = request.headers.get(preset.auth_header.lower())
    assert sent == (preset.auth_prefix + KEY if keys else None)


async def test_pages_are_followed_and_the_run_keeps_nothing(ask, serve):
    pages = iter([("c", True), ("a&b", True), ("b", False)])

    def page(_):
        name, has_more = next(pages)
        return Reply(body={"data": [{"id": name}], "has_more": has_more, "last_id": name})

    server, before = serve(page), await ask.control.query(CurrentSettings())
    keys = {"ANTHROPIC_API_KEY": KEY}
    assert await ask(server.url, "anthropic", keys, rates=["1/day"]) == ["a&b", "b", "c"]
    ends = ("", "&after_id=c", "&after_id=a%26b")
    assert server.paths == [f"/v1/models?limit=1000{end}" for end in ends]
    assert await ask.control.query(CurrentSettings()) == before
    with pytest.raises(MissingSecrets):
        await ask(server.url, "anthropic")
    assert len(server.log) == 3


async def test_a_list_that_goes_round_ends(ask, serve):
    server = serve(lambda _: Reply(body=TWO | {"has_more": True, "last_id": "b"}))
    assert await ask(server.url, "anthropic", {"ANTHROPIC_API_KEY": KEY}) == ["A", "b"]
    assert len(server.log) == 2


@pytest.mark.parametrize("lane", [None, "*", "models"])
async def test_a_redirect_does_not_take_the_key_elsewhere(ask, serve, lane):
    elsewhere = serve(lambda _: Reply(body=TWO))
    server = serve(lambda _: Reply(307, headers={"location": f"{elsewhere.url}/list"}))
    assert await ask(server.url, "openai", {"OPENAI_API_KEY": KEY}, lane) == ["A", "b"]
    assert KEY in str(server.log[0].headers) and KEY not in str(elsewhere.log)


async def test_the_lanes_proxy_is_used(ask, serve, server):
    proxy = serve(lambda _: Reply(body=TWO))
    assert await ask(server.url, proxy=proxy.url) == ["A", "b"]
    assert (proxy.paths, server.paths) == ([f"{server.url}/v1/models"], [])


async def test_what_is_no_name_is_left_out(ask, serve):
    items = [{"id": "m"}, {"id": "m"}, {"id": 7}, {"id": "a\x1b[2J"}, {"id": "x" * 301}, None]
    assert await ask(serve(lambda _: Reply(body={"data": items})).url) == ["m"]
    assert await ask(serve(lambda _: Reply(body={"data": None})).url) == []


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(401, {"error": {"message": f"Wrong key {KEY}"}}), "401 Unauthorized: Wrong key"),
        (Reply(404, b"nothing here"), "404 Not Found"),
        (Reply(429, headers={"retry-after": "1"}), "429"),
        (Reply(503), "503"),
        (Reply(body=b"<html>Welcome</html>"), "not a list of models"),
        (Reply(body=b" " * (model_lists.LARGEST_PAGE + 1)), "larger than"),
    ],
)
async def test_a_failure_is_told_after_one_request(ask, serve, reply, words):
    server = serve(lambda _: reply)
    with pytest.raises(InputError, match=f"could not be listed: .*{words}") as raised:
        await ask(server.url, "openai", {"OPENAI_API_KEY": KEY})
    assert KEY not in str(raised.value) and len(server.log) == 1


async def test_no_address_no_server_and_no_answer(ask, serve, monkeypatch):
    with pytest.raises(InputError, match="give the server's address"):
        await ask(None)
    with pytest.raises(InputError, match=r"could not be listed: .*refused"):
        await ask(f"http://127.0.0.1:{free_port()}")
    over = threading.Event()
    monkeypatch.setattr(model_lists, "TIMEOUT", 0.1)
    with pytest.raises(InputError, match=r"listed no models within 0\.1 s"):
        await ask(serve(lambda _: over.wait(30) and Reply()).url)
    over.set()
