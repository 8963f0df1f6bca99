"""Turning a job into the request that is sent, with only the credentials its origin may have."""

import base64
import hashlib
import re
import uuid
from functools import lru_cache
from urllib.parse import unquote

import httpx

from scheduler import __version__
from scheduler.config.lanes import LaneConfig
from scheduler.model.credentials import is_credential
from scheduler.model.spec import JobSpec
from scheduler.model.work import Hop
from scheduler.senders.credentials import Credentials

_PLAIN_URL = re.compile(r"(https?://[\w.:-]+)(/[\w./?&=,+~-]*)", re.ASCII)
_parsed = lru_cache(maxsize=1024)(httpx.URL)
_USER_AGENT = f"sluiceway/{__version__}"
_SET_BY_TRANSPORT = ("content-length", "transfer-encoding", "accept-encoding")


def headers_for(
    config: LaneConfig, credentials: Credentials, spec: JobSpec, hop: Hop | None
) -> dict[str, str]:
    """With lower-case names. The job's own win over the lane's."""
    headers = {"user-agent": _USER_AGENT, "accept": "*/*"}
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
    if hop and not hop.keeps_body:
        headers.pop("content-type", None)
    return headers


def idempotency_key(run_id: str, job_id: str, spec: JobSpec) -> str:
    """The same across retries and restarts, and different once the job is edited."""
    digest = hashlib.sha256(f"{run_id}\0{job_id}\0{spec.url}\0".encode() + spec.content())
    return str(uuid.UUID(bytes=digest.digest()[:16], version=4))


def build_request(
    spec: JobSpec, headers: dict[str, str], hop: Hop | None, *, with_target: bool = False
) -> httpx.Request:
    """`with_target` lets a path that needs no escaping skip httpx's slow parser.

    The request's URL is then only the origin, and its `target` extension has the rest.
    """
    text, extensions = (hop.url if hop else spec.url) or "", {}
    if with_target and (plain := _PLAIN_URL.fullmatch(text)) and "/." not in plain[2]:
        url, extensions["target"] = _parsed(plain[1]), plain[2].encode()
    elif (url := httpx.URL(text)).userinfo:
        pair = unquote(url.userinfo.decode())
        pair += "" if ":" in pair else ":"
        headers.setdefault("authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
        url = url.copy_with(userinfo=b"")
    content = spec.content() if hop is None or hop.keeps_body else b""
    method = hop.method if hop else spec.http_method
    raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    return httpx.Request(
        method, url, headers=raw_headers, content=content or None, extensions=extensions
    )
