"""Turning a job into the request that is sent, with only the credentials its origin may have."""

import hashlib
import uuid

import httpx
import msgspec

from scheduler import __version__
from scheduler.config.lanes import LaneConfig
from scheduler.model.credentials import is_credential
from scheduler.model.spec import JobSpec
from scheduler.model.work import Hop
from scheduler.senders.credentials import Credentials
from scheduler.senders.http.cookies import Cookies
from scheduler.senders.http.redirects import cookies_of
from scheduler.senders.http.uploads import Upload
from scheduler.senders.http.urls import parse_url

_NO_AUTH = httpx.Auth()
_USER_AGENT = f"sluiceway/{__version__}"
_ENCODINGS = "gzip, deflate, br, zstd"
_ALWAYS_WITH_LENGTH = ("POST", "PUT", "PATCH")
_SET_BY_TRANSPORT = ("content-length", "transfer-encoding")


def headers_for(
    config: LaneConfig, credentials: Credentials, spec: JobSpec, hop: Hop | None
) -> dict[str, str]:
    """With lower-case names. The job's own win over the lane's."""
    headers = {"user-agent": _USER_AGENT, "accept": "*/*", "accept-encoding": _ENCODINGS}
    if spec.json:
        headers["content-type"] = "application/json"
    for name, value in config.plain_headers.items():
        headers[name.lower()] = value
    trusted = not (hop and hop.left_origin)
    headers.update(credentials.headers)
    if spec.headers:
        for name, value in spec.headers.items():
            if trusted or not (is_credential(name, value) or name.lower() == "host"):
                headers[name.lower()] = value.strip()
    for name in _SET_BY_TRANSPORT:
        headers.pop(name, None)
    for name in spec.omit_headers or ():
        headers.pop(name.lower(), None)
    if hop and not hop.keeps_body:
        headers.pop("content-type", None)
    return headers


def idempotency_key(run_id: str, job_id: str, spec: JobSpec) -> str:
    """The same across retries and restarts, and different once the job is edited."""
    digest = hashlib.sha256(f"{run_id}\0{job_id}\0{spec.url}\0".encode() + spec.content())
    if spec.is_upload:
        digest.update(msgspec.json.encode([spec.body_file, spec.multipart]))
    return str(uuid.UUID(bytes=digest.digest()[:16], version=4))


def request_for(
    spec: JobSpec, headers: dict[str, str], hop: Hop | None
) -> tuple[httpx.Request, httpx.Auth]:
    """The request, and the auth that the user info in its URL asks for."""
    url = parse_url(hop.url if hop else spec.url or "")
    login = url
    if hop and not hop.left_origin and (first := httpx.URL(spec.url or "")).userinfo:
        login = first
    auth = _NO_AUTH
    if login.userinfo:
        url = url.copy_with(userinfo=b"")
        if "authorization" not in headers:  # httpx would let the URL win over the header.
            auth = httpx.BasicAuth(login.username, login.password)
    content: bytes | Upload = b""
    if hop is None or hop.keeps_body:
        # JSON goes as bytes, since httpx's `json` would write the user's numbers anew.
        content = Upload(spec, headers := dict(headers)) if spec.is_upload else spec.content()
    request = _with_content(hop.method if hop else spec.http_method, url, headers, content)
    if cookies := cookies_of(hop):
        _add_cookies(request, cookies)
    return request, auth


def fields_of(
    method: str, url: httpx.URL, headers: dict[str, str], content: bytes | Upload
) -> list[tuple[bytes, bytes]]:
    """The headers, with those that follow from the address and the body."""
    pairs = [] if "host" in headers else [(b"Host", url.netloc)]
    pairs += [(name.encode(), value.encode()) for name, value in headers.items()]
    if isinstance(content, Upload):
        pairs.append((b"Content-Length", b"%d" % content.size))
    elif content or method.upper() in _ALWAYS_WITH_LENGTH:
        pairs.append((b"Content-Length", b"%d" % len(content)))
    return pairs


def _with_content(
    method: str, url: httpx.URL, headers: dict[str, str], content: bytes | Upload
) -> httpx.Request:
    """What `httpx.Request` makes of `content`. Given a stream, it spares most of its work."""
    stream = content if isinstance(content, Upload) else httpx.ByteStream(content)
    pairs = fields_of(method, url, headers, content)
    return httpx.Request(method, url, headers=pairs, stream=stream)


def _add_cookies(request: httpx.Request, cookies: Cookies) -> None:
    own = request.headers.pop("cookie", "").encode()
    if header := cookies.header_for(request, own):
        request.headers = httpx.Headers([*request.headers.raw, (b"cookie", header)])
