"""A job as users describe it: the job line."""

import base64
import binascii
import os
import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
import msgspec
from msgspec import Meta, Raw

from scheduler.core.jobs import DEFAULT_PRIORITY, MAX_PRIORITY
from scheduler.core.limits import parse_duration
from scheduler.model.credentials import (
    credential_fields,
    credential_words,
    is_credential,
    is_credential_column,
    replace_credential_fields,
)
from scheduler.model.decode_errors import explain_decode_error
from scheduler.model.errors import InputError
from scheduler.model.masking import MASK, Masker

MAX_NESTING = 200
MAX_URL_LENGTH = 65_000
MAX_NAME_LENGTH = 1_000
IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE"})

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_METHOD = re.compile(r"[A-Z][A-Z_-]*")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_URL_START = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?|[0-9a-f:.]+")
_STRINGS_AND_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
NO_JSON = Raw()  # Only this very object is left out when a job is encoded.


class Part(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One field of a multipart form: a `value`, or the content of a `file`.

    A file is sent under its own name unless `filename` gives another; an empty one sends none.
    """

    name: str
    value: str | None = None
    file: str | None = None
    filename: str | None = None
    type: str | None = None  # by default, what a file's name suggests
    headers: dict[str, str] | None = None


class JobSpec(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One job: a request (`url`), a `command`, or the `input` of a Python handler.

    Its fields are those of a job line. It holds credentials as they were typed, so show only its
    `masked` copy. `normalize` checks it.
    """

    id: str | int | None = None
    url: str | None = None
    method: str | None = None
    headers: dict[str, str] | None = None
    json: Raw = NO_JSON
    body: str | None = None
    body_base64: str | None = None
    command: list[str] | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    input: Raw = NO_JSON  # what a Python handler is called with
    priority: Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] = DEFAULT_PRIORITY
    lane: str | None = None
    tokens: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    requests: Annotated[int, Meta(ge=0, le=10**9)] = 1
    timeout: float | str | None = None
    repeatable: bool | None = None
    meta: Raw = NO_JSON
    body_file: str | None = None  # Files are read as the job is sent, and are not in the run file.
    multipart: list[Part] | None = None
    omit_headers: list[str] | None = None  # not sent, although they would be by default
    secrets: list[str] | None = None  # values in it that are masked, whatever they look like

    @property
    def http_method(self) -> str:
        has_body = self.json or self.body is not None or self.body_base64 is not None
        return self.method or ("POST" if has_body or self.is_upload else "GET")

    @property
    def is_upload(self) -> bool:
        """Whether its body is put together as it is sent, so that `content` is empty."""
        return self.body_file is not None or self.multipart is not None

    def content(self) -> bytes:
        if self.json:
            return bytes(self.json)
        if self.body_base64 is not None:
            return base64.b64decode(self.body_base64)
        return (self.body or "").encode()

    def summary(self) -> str:
        """Without its stated `secrets`. Other credentials are for the caller to mask."""
        if self.url is not None:
            text = f"{self.http_method} {self.url}"
        elif self.command is not None:
            text = " ".join(self.command)
        else:
            text = bytes(self.input)[:500].decode(errors="replace")
        return self.with_secrets(Masker()).known(text) if self.secrets else text

    def with_secrets(self, masker: Masker) -> Masker:
        """A masker that also knows the job's stated `secrets`."""
        return masker.knowing({f"secret {n}": each for n, each in enumerate(self.secrets or ())})

    def typed_secrets(self) -> dict[str, str]:
        """Named values that may be credentials, for a masker to learn."""
        pairs = {**(self.headers or {}), **(self.env or {})}
        if self.url and ("?" in self.url or "@" in self.url):
            parts = urlsplit(self.url)
            pairs |= dict(parse_qsl(parts.query))
            if parts.password:
                pairs["password"] = unquote(parts.password)
                pairs["secret"] = unquote(f"{parts.username}:{parts.password}")
        found = credential_fields(self.body or bytes(self.json or self.input).decode())
        found += [p.value or "" for p in self.multipart or () if is_credential_column(p.name)]
        found += [value for _, value in credential_words(self.command or []) if value]
        found += self.secrets or ()
        for part in self.multipart or ():
            pairs |= part.headers or {}
        return pairs | {f"secret {number}": value for number, value in enumerate(found)}

    def holds_a_mask(self) -> bool:
        """As a job from an export does, where its credential was."""
        if self.secrets and MASK in self.secrets:
            return True
        if self.url and f"={MASK}" in self.url:
            return any(
                is_credential(*pair)
                for pair in parse_qsl(urlsplit(self.url).query)
                if pair[1] == MASK
            )
        if self.multipart:
            return any(p.value == MASK and is_credential_column(p.name) for p in self.multipart)
        if not (self.body or self.json):
            return False
        content = self.body.encode() if self.body else bytes(self.json)
        return MASK.encode() in content and MASK in credential_fields(content.decode())

    def masked_meta(self) -> Raw:
        """It holds a template's row, where a column may be a credential."""
        if not self.meta:
            return NO_JSON
        return Raw(replace_credential_fields(bytes(self.meta).decode(), MASK, is_a_row=True))

    def masked(self, masker: Masker) -> "JobSpec":
        """A copy that is safe to show or export."""
        if self.secrets:
            masker = self.with_secrets(masker)

        def text(value: str | None) -> str | None:
            return value and masker.credentials(value)

        def raw(value: Raw) -> Raw:
            return Raw(masker.credentials(bytes(value).decode())) if value else NO_JSON

        def part(each: Part) -> Part:
            value = MASK if each.value and is_credential_column(each.name) else text(each.value)
            headers = each.headers and masker.pairs(each.headers)
            return msgspec.structs.replace(
                each, value=value, filename=text(each.filename), headers=headers
            )

        return msgspec.structs.replace(
            self,
            multipart=self.multipart and list(map(part, self.multipart)),
            url=text(self.url),
            headers=self.headers and masker.pairs(self.headers),
            json=raw(self.json),
            body=text(self.body),
            command=self.command and masker.words(self.command),
            env=self.env and masker.pairs(self.env),
            input=raw(self.input),
            meta=self.masked_meta(),
            secrets=self.secrets and [MASK] * len(self.secrets),
        )


class Origin(NamedTuple):
    """Where a request goes, in one spelling, so that two origins can be compared."""

    scheme: str
    host: str
    port: int
    authority: str  # host[:port], which names the default lane

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


encode_spec = msgspec.json.Encoder().encode
decode_spec = msgspec.json.Decoder(JobSpec).decode


def raw_json(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


def check_nesting(data: bytes) -> None:
    if len(data) <= MAX_NESTING or data.count(b"[") + data.count(b"{") <= MAX_NESTING:
        return
    depth = 0
    for match in _STRINGS_AND_BRACKETS.finditer(data):
        first = data[match.start()]
        depth += (first in b"[{") - (first in b"]}")
        if depth > MAX_NESTING:
            raise ValueError(f"the JSON is nested more than {MAX_NESTING} levels deep")


def spec_from(fields: dict[str, Any]) -> JobSpec:
    try:
        data = msgspec.json.encode(fields)
        check_nesting(data)
        return decode_spec(data)
    except msgspec.DecodeError as error:
        raise ValueError(explain_decode_error(error)) from None
    except (TypeError, OverflowError, RecursionError, UnicodeError) as error:
        raise ValueError(f"the job cannot be written as JSON: {error}") from None


def origin_of(url: str) -> Origin:
    match = _URL_START.match(url)
    if match is None:
        raise ValueError(f"bad URL {url[:100]!r}: it must start with http:// or https://")
    try:
        return _parse_origin(match[0])
    except (httpx.InvalidURL, ValueError) as error:
        raise ValueError(f"bad URL {url[:100]!r}: {str(error).lower()[:100]}") from None


@lru_cache(maxsize=32_768)
def _parse_origin(start: str) -> Origin:
    url = httpx.URL(start)
    host = url.raw_host.decode("ascii").lower()
    if not _HOST.fullmatch(host):
        raise ValueError("its host name is not valid" if host else "it has no host")
    default_port = 443 if url.scheme == "https" else 80
    port = default_port if url.port is None else url.port
    if not 0 < port < 65536:
        raise ValueError("its port must be from 1 to 65535")
    shown = f"[{host}]" if ":" in host else host
    return Origin(url.scheme, host, port, shown if port == default_port else f"{shown}:{port}")


def check_priority(priority: int) -> None:
    if not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise InputError(f"priority must be a whole number within {MAX_PRIORITY:,} of zero")


def check_header(name: str, value: str) -> None:
    if not _TOKEN.fullmatch(name):
        raise ValueError(f"{name[:60]!r} is not a valid header name")
    if _CONTROL.search(value):
        raise ValueError(f"the header {name} contains a line break or a control character")


def normalize(spec: JobSpec) -> None:
    """Tidy a job in place. Raises ValueError if it could not be run."""
    if (spec.url is not None) + (spec.command is not None) + bool(spec.input) != 1:
        raise ValueError("a job needs either 'url' or 'command'")
    if spec.id is not None:
        spec.id = _name("id", str(spec.id))
    if spec.lane is not None:
        spec.lane = _name("lane", spec.lane)
    if spec.timeout is not None:
        try:
            spec.timeout = parse_duration(spec.timeout)
        except ValueError as error:
            raise ValueError(f"timeout: {error}") from None
    if spec.url is not None:
        _normalize_request(spec, spec.url.strip())
    elif spec.is_upload:
        raise ValueError("only a job with a 'url' can have 'body_file' or 'multipart'")
    elif spec.command is not None:
        words = [*spec.command, spec.cwd or "", *(spec.env or {}), *(spec.env or {}).values()]
        if not spec.command or not spec.command[0]:
            raise ValueError("command: the list must start with a program")
        if any("\0" in word for word in words) or any("=" in name for name in spec.env or ()):
            raise ValueError("command: a NUL character, or '=' in a variable's name")


def _name(field: str, value: str) -> str:
    value = value.strip()
    if not 0 < len(value) <= MAX_NAME_LENGTH:
        raise ValueError(f"{field}: must have from 1 to {MAX_NAME_LENGTH:,} characters")
    return value


def _normalize_request(spec: JobSpec, url: str) -> None:
    spec.url = url
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"the URL is longer than {MAX_URL_LENGTH:,} characters")
    if not url.isprintable() and (_CONTROL.search(url) or "\t" in url):
        raise ValueError(f"bad URL {url[:100]!r}: it contains a control character")
    if spec.method is not None:
        spec.method = spec.method.strip().upper()
        if not _METHOD.fullmatch(spec.method):
            raise ValueError(f"method: {spec.method[:30]!r} is not an HTTP method")
    if spec.headers:
        for name, value in spec.headers.items():
            check_header(name, value)
    if spec.body is None and spec.body_base64 is None and not spec.is_upload:
        return
    bodies = (spec.json or None, spec.body, spec.body_base64, spec.body_file, spec.multipart)
    if sum(body is not None for body in bodies) > 1:
        raise ValueError(
            "give only one of 'json', 'body', 'body_base64', 'body_file' and 'multipart'"
        )
    # A job file's have their full paths by now. A script's may be resumed from another folder.
    spec.body_file = spec.body_file and os.path.abspath(spec.body_file)
    for part in spec.multipart or ():
        if (part.value is None) == (part.file is None):
            raise ValueError(f"multipart: {part.name[:60]!r} needs either a 'value' or a 'file'")
        part.file = part.file and os.path.abspath(part.file)
        for pair in {"Content-Type": part.type or "", **(part.headers or {})}.items():
            check_header(*pair)
    if spec.body_base64 is not None:
        try:
            base64.b64decode("".join(spec.body_base64.split()), validate=True)
        except (binascii.Error, ValueError):
            raise ValueError("body_base64: not valid base64") from None
