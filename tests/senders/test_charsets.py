"""The sender reads a reply's text as every export does, whatever its charset."""

import json
from typing import NamedTuple

import pytest

from sluiceway import Dispatcher, JobFailed
from tests.support.server import Reply


class Charset(NamedTuple):
    real: str
    declared: str


CHARSETS = [
    Charset("utf-8", "utf-8"),
    Charset("ISO-8859-1", "ISO-8859-1"),
    Charset("utf-16-be", "utf-16be"),
    Charset("utf-16", "utf-16"),
    Charset("utf-16", ""),
    Charset("utf-8-sig", ""),
    Charset("utf-8", "ISO-8859-1"),
]
pytestmark = pytest.mark.parametrize("charset", CHARSETS, ids=" as ".join)


async def fetch(serve, charset, status, text, **settings):
    headers = {"content-type": f"text/plain; charset={charset.declared}"}
    server = serve(lambda _: Reply(status, text.encode(charset.real), headers))
    async with Dispatcher(**settings) as made:
        return await made.submit(server.url)


@pytest.mark.parametrize("text", ["café fermé", '{"error": {"message": "café fermé"}}'])
async def test_an_errors_message_is_readable(serve, charset, text):
    with pytest.raises(JobFailed, match="400 Bad Request: café fermé"):
        await fetch(serve, charset, 400, text)


@pytest.mark.parametrize("rule", [{"text": "prêt"}, {"json_field": "état", "equals": "prêt"}])
async def test_a_success_rule_sees_the_text(serve, charset, rule):
    text = json.dumps({"état": "prêt"}, ensure_ascii=False)
    reply = await fetch(serve, charset, 200, text, success=rule)
    assert reply.content == text.encode(charset.real)
    with pytest.raises(JobFailed, match="200, but"):
        await fetch(serve, charset, 200, text.replace("ê", "é"), success=rule)


async def test_a_value_that_fails_the_rule_is_not_quoted_up_to_half_a_secret(serve, charset):
    secret, rule = "sesame-" + "v" * 40, {"json_field": "a", "equals": 1}
    text = json.dumps({"a": "word " * 16 + secret})
    with pytest.raises(JobFailed, match="word word") as caught:
        await fetch(serve, charset, 200, text, success=rule, headers={"x-api-key": secret})
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("repeats", [1, 800], ids=["short", "cut"])
async def test_an_echoed_secret_is_masked_and_the_rest_kept(serve, charset, repeats):
    secret = "sésame-" + "v" * 400
    with pytest.raises(JobFailed) as caught:
        await fetch(serve, charset, 400, f"clé {secret} " * repeats, headers={"x-api-key": secret})
    assert set(caught.value.body.decode(charset.real).split()) == {"clé", "***"}
    assert "sésame" not in str(caught.value)


async def test_an_error_inside_a_200_is_found(serve, charset):
    with pytest.raises(JobFailed, match="with an error inside: café fermé"):
        await fetch(serve, charset, 200, '{"error": {"message": "café fermé"}}')
