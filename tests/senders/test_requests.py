"""The short cuts in building a request, held to what httpx builds the long way."""

import itertools
import re
import string

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.spec import JobSpec
from scheduler.senders.http.requests import request_for
from scheduler.senders.http.urls import parse_url

ORIGINS = [
    "http://a.test",
    "https://A.test:443",
    "http://1.2.3.4:81",
    "http://me:pw@a",
    "http://[::1]",
]
BAD_ORIGINS = ["http://a:b", "http://1.2.3.999"]
PIECES = st.sampled_from([*"/?.%#a:@&=,+~-_é ", "/.", "/..", "%2F", "%zz"])


def parts(parse, text):
    if parse is httpx.URL:  # It drops the slash that a last dot segment stands for.
        text = re.sub(r"^[^?#]*/\.\.?(?=[?#]|\Z)", r"\g<0>/", text)
    try:
        url = parse(text)
    except httpx.InvalidURL as error:
        return str(error)
    return str(url), url.netloc, url.raw_path, url.path, url.query, url.fragment


@given(st.sampled_from(ORIGINS + BAD_ORIGINS), st.lists(PIECES, max_size=6).map("".join))
def test_a_url_is_what_httpx_makes_of_it(origin, rest):
    text = f"{origin}/{rest}"
    assert parts(parse_url, text) == parts(httpx.URL, text)


@pytest.mark.parametrize("form", ["/{}", "/a{}b/c", "/a/{}/b", "/a?{}", "/a?b={}c"])
def test_each_character_is_escaped_as_httpx_does(form):
    for piece in [*string.printable, "", "..", "é", "a" * 70_000]:
        text = "http://a.test" + form.format(piece)
        assert parts(parse_url, text) == parts(httpx.URL, text)


def test_urls_of_one_origin_are_parsed_once_and_stay_apart(monkeypatch):
    first = parse_url("http://a.test/1?q=1")
    monkeypatch.delattr("httpx._urls.urlparse")
    second = parse_url("http://a.test/2")
    assert (str(first), str(second)) == ("http://a.test/1?q=1", "http://a.test/2")


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "put", "PATCH", "DELETE"])
def test_a_request_has_the_headers_and_body_that_httpx_gives_it(method):
    for origin, headers, body in itertools.product(ORIGINS, ({"x": "1"}, {"host": "b"}), ("", "é")):
        ours, _ = request_for(JobSpec(url=origin, method=method, body=body), headers, None)
        usual = httpx.Request(method, origin, headers=headers, content=body)
        assert (ours.method, ours.headers, ours.read()) == (
            usual.method,
            usual.headers,
            usual.read(),
        )
