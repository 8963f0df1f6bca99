"""HTTP archives, as browsers save them."""

import base64
from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec

from scheduler.formats.captured import IN_FORM_QUOTES, form_body, request_spec, with_boundary
from scheduler.formats.records import as_jobs, decode_document, located
from scheduler.formats.source import Item, ParsedJob
from scheduler.formats.text import Text
from scheduler.model.spec import JobSpec
from scheduler.providers.delays import timestamp

_NOT_KEPT = "the archive did not keep this request's whole body, as browsers do not for a file"


class _Pair(msgspec.Struct):
    name: str
    value: str = ""


class _Param(msgspec.Struct, rename="camel"):
    name: str
    value: str | None = None
    file_name: str | None = None
    content_type: str | None = None


class _Posted(msgspec.Struct, rename="camel"):
    mime_type: str | None = None
    text: str | None = None
    params: list[_Param] | None = None
    encoding: str | None = None  # It is not in the standard, so some tools write `_encoding`.
    own_encoding: str | None = msgspec.field(default=None, name="_encoding")


class _Request(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] = []
    cookies: list[_Pair] | None = None
    query_string: list[_Pair] | None = None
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
    headers = {name.lower(): value for name, value in pairs}
    # Browsers repeat the cookies and the query in lists. Other tools write only the lists.
    if "cookie" not in headers:
        pairs += [("Cookie", f"{each.name}={each.value}") for each in request.cookies or ()]
    url = request.url
    if request.query_string and "?" not in url:
        query = urlencode([(each.name, each.value) for each in request.query_string])
        url = f"{url.partition('#')[0]}?{query}"
    posted = request.post_data or _Posted()
    kind = headers.get("content-type") or posted.mime_type or ""
    if not posted.text and posted.params and kind.lower().startswith("multipart/"):
        kind, boundary = with_boundary(kind)
        body = form_body(map(_part, posted.params), boundary)
        pairs = [pair for pair in pairs if pair[0].lower() != "content-type"]
        return request_spec(request.method, url, [*pairs, ("Content-Type", kind)], body)
    body = _body(posted)
    _check_whole(body, kind, headers)
    if posted.mime_type and "content-type" not in headers:
        pairs.append(("Content-Type", posted.mime_type))
    return request_spec(request.method, url, pairs, body)


def _body(posted: _Posted) -> bytes:
    if not posted.text:
        return urlencode([(each.name, each.value or "") for each in posted.params or ()]).encode()
    if "base64" not in (posted.encoding, posted.own_encoding):
        return posted.text.encode()
    try:
        return base64.b64decode("".join(posted.text.split()), validate=True)
    except ValueError:
        raise ValueError("its body is marked as base64, but is not") from None


def _check_whole(body: bytes, kind: str, headers: dict[str, str]) -> None:
    """An archive holds text, and loses other bytes. Text of another length may just be edited."""
    length = headers.get("content-length", "").strip()
    if length.isdecimal() and length != str(len(body)):
        has_file = kind.lower().startswith("multipart/") and b"filename=" in body
        is_packed = headers.get("content-encoding", "identity") != "identity"
        if not body or has_file or is_packed or "\ufffd".encode() in body or b"\0" in body:
            raise ValueError(_NOT_KEPT)


def _part(param: _Param) -> tuple[bytes, bytes]:
    if param.value == "(binary)" or (param.file_name and not param.value):
        raise ValueError(_NOT_KEPT)
    head = f'Content-Disposition: form-data; name="{param.name.translate(IN_FORM_QUOTES)}"'
    if param.file_name is not None:
        head += f'; filename="{param.file_name.translate(IN_FORM_QUOTES)}"'
    if param.content_type:
        head += f"\r\nContent-Type: {param.content_type}"
    return f"{head}\r\n".encode(), (param.value or "").encode()
