"""HTTP archives, as browsers save them."""

from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec

from scheduler.formats.captured import request_spec
from scheduler.formats.records import as_jobs, decode_document, located
from scheduler.formats.source import Item, ParsedJob
from scheduler.formats.text import Text
from scheduler.model.spec import JobSpec
from scheduler.providers.delays import timestamp


class _Pair(msgspec.Struct):
    name: str
    value: str = ""


class _Posted(msgspec.Struct, rename="camel"):
    mime_type: str = ""
    text: str | None = None
    params: list[_Pair] = []


class _Request(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Posted | None = None


class _Entry(msgspec.Struct, rename="camel"):
    request: _Request
    started_date_time: str = ""


class _Log(msgspec.Struct):
    entries: list[msgspec.Raw]


class _Archive(msgspec.Struct):
    log: _Log


def read_har(text: Text) -> Iterator[Item]:
    """In the order in which they were sent. `data:` and other URLs were never requests."""
    document = text.whole()
    started: list[float] = []

    def convert(record: str) -> JobSpec:
        entry = msgspec.json.decode(record, type=_Entry)
        started.append(timestamp(entry.started_date_time) or 0.0)
        return _spec_of(entry.request)

    entries = located(document, decode_document(document, _Archive).log.entries)
    timed = [(started.pop() if started else 0.0, item) for item in as_jobs(entries, convert)]
    timed.sort(key=lambda pair: pair[0])
    return iter([item for _, item in timed if not _is_not_http(item)])


def _is_not_http(item: Item) -> bool:
    schemes = ("data:", "blob:", "ws:", "wss:", "about:", "chrome", "moz-extension:")
    return isinstance(item, ParsedJob) and (item.spec.url or "").startswith(schemes)


def _spec_of(request: _Request) -> JobSpec:
    pairs = [(pair.name, pair.value) for pair in request.headers if pair.name.lower() != "host"]
    body = None
    if posted := request.post_data:
        if not posted.text and posted.params and "multipart" in posted.mime_type:
            raise ValueError("the archive did not keep this multipart body")
        body = posted.text or urlencode([(pair.name, pair.value) for pair in posted.params])
        if posted.mime_type and all(name.lower() != "content-type" for name, _ in pairs):
            pairs.append(("Content-Type", posted.mime_type))
    return request_spec(request.method, request.url, pairs, body)
