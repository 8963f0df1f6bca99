"""One set of curl's options as jobs: one for each URL, and for each file that it uploads."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from scheduler.formats.captured import request_spec
from scheduler.formats.curl.cookies import Jar
from scheduler.formats.curl.data import DATA, large_file, posted, url_query
from scheduler.formats.curl.files import STANDARD_INPUT, Files
from scheduler.formats.curl.form_syntax import form_fields
from scheduler.formats.curl.forms import Form
from scheduler.formats.curl.globs import MOST_URLS, expanded
from scheduler.formats.curl.headers import Headers
from scheduler.formats.curl.options import Options
from scheduler.formats.curl.urls import check_urls, final_url, with_scheme, without_login
from scheduler.formats.shell_words import to_word
from scheduler.model.spec import JobSpec, Part


@dataclass(slots=True)
class _Body:
    """What a request carries, and the method that this implies."""

    method: str
    content: bytes | Path = b""
    parts: list[Part] | None = None


def requests_of(options: Options, files: Files) -> Iterator[JobSpec]:
    check_urls(options.values("url"))
    _check_one_kind(options)
    return _Requests(options, files).specs()


def _check_one_kind(options: Options) -> None:
    kinds = {
        "-d": options.each(*DATA) and "get" not in options.last,
        "-F": options.each("form", "form-string"),
        "-T": any(options.values("upload-file")),
        "-I": "head" in options.last,
        "-G": options.each(*DATA) and options.last.keys() & {"get", "head"} == {"get"},
    }
    given = [name for name, is_given in kinds.items() if is_given]
    if given[1:]:
        raise ValueError(f"curl takes either {given[0]} or {given[1]}, but not both")
    if kinds["-F"] or kinds["-T"]:
        for name in options.last.keys() & {"crlf", "use-ascii", "continue-at"}:
            raise ValueError(f"curl's --{name} is not supported with {given[0]}")


class _Requests:
    """What the URLs of one set of options share."""

    def __init__(self, options: Options, files: Files) -> None:
        self._options, self._files = options, files
        self._headers = Headers(options, files)
        self._jar = Jar(options, files)
        self._query = url_query(options, files) if "url-query" in options.last else None
        self._cookies = ";".join(each for each in options.values("cookie") if "=" in each)
        self._body = self._shared_body()
        method = options.last.get("request", "")
        if method != method.upper():
            files.reading.note("A method is sent in capitals, however -X spells it.")

    def specs(self) -> Iterator[JobSpec]:
        count, urls = 0, self._options.values("url")
        for pattern, uploads in zip_longest(urls, self._options.values("upload-file")[: len(urls)]):
            for name in self._expanded(uploads) if uploads else [""]:
                body = self._upload(name) if name else self._body
                for url in self._expanded(pattern):
                    if (count := count + 1) > MOST_URLS:
                        raise ValueError(f"a command can stand for at most {MOST_URLS:,} requests")
                    yield self._spec(url, body, None if name in ("", ".", "-") else name)

    def _expanded(self, pattern: str) -> Iterator[str]:
        if "globoff" in self._options.last:
            return iter([pattern])
        return expanded(pattern, self._files.reading.note)

    def _shared_body(self) -> _Body:
        options, files = self._options, self._files
        plain = _Body("HEAD" if "head" in options.last else "GET")
        if fields := form_fields(options, files):
            kind = self._headers.get("Content-Type")
            if not kind and self._headers.is_settled("Content-Type"):
                raise ValueError("a form cannot be sent without its Content-Type")
            form = Form(fields, kind or "multipart/form-data", files, "form-escape" in options.last)
            if (parts := form.parts()) is not None:
                return _Body("POST", parts=parts)
            kind, content = form.whole()
            self._headers.replace("Content-Type", kind)
            return _Body("POST", content)
        if not options.each(*DATA):
            return plain
        if "get" in options.last:
            if self._query:
                files.reading.note("As in curl, --url-query is not sent beside -G and its data.")
            self._query = to_word(posted(options, files))
            return plain
        self._headers.add_default("Content-Type", "application/x-www-form-urlencoded")
        return _Body("POST", large_file(options, files) or posted(options, files))

    def _upload(self, name: str) -> _Body:
        name = STANDARD_INPUT[0] if name == "." else name
        file = self._files.on_disk(name)
        return _Body("PUT", self._files.reading.find(file) if file else self._files.read(name))

    def _spec(self, url: str, body: _Body, uploaded: str | None) -> JobSpec:
        last, headers = self._options.last, self._headers
        url = final_url(with_scheme(url, self._options), self._options, self._query, uploaded)
        if headers.is_settled("Authorization") and headers.get("Authorization") is None:
            url = without_login(url)
        cookies = self._jar.pairs_for(url, headers.get("Host"))
        if self._cookies and not headers.is_settled("Cookie"):
            cookies.append(self._cookies)
        pairs = [*(("Cookie", each) for each in cookies), *headers.pairs, *self._range(body)]
        file = str(body.content) if isinstance(body.content, Path) else ""
        for name, value in [("URL", url), ("file name", file), *pairs]:
            _check_text(name, value)
        spec = request_spec(last.get("request") or body.method, url, pairs, body.content)
        spec.multipart = copy.deepcopy(body.parts)
        omitted = [name for name in headers.omitted if not (cookies and name.lower() == "cookie")]
        spec.omit_headers = omitted + (spec.omit_headers or []) or None
        if (seconds := last.get("max-time", "")).strip("0."):
            spec.timeout = seconds
        return spec

    def _range(self, body: _Body) -> list[tuple[str, str]]:
        last = self._options.last
        span, offset = last.get("range", ""), last.get("continue-at", "0")
        if not re.fullmatch("[0-9]{1,18}", offset) or (int(offset) and body.method == "POST"):
            raise ValueError("curl's -C is supported only for a download, with a number of bytes")
        if int(offset):
            span = f"{int(offset)}-"
        elif "-" not in span and (start := re.match(r"\d+", span)):
            span = f"{start[0]}-"
        if not span or last.keys() & {"form", "form-string"}:
            return []
        if body.method in ("GET", "HEAD"):
            name, value = "Range", f"bytes={span}"
        else:
            content = body.content
            size = content.stat().st_size if isinstance(content, Path) else len(content)
            name, value = "Content-Range", f"bytes {span}/{size}"
        return [] if self._headers.is_settled(name) else [(name, value)]


def _check_text(name: str, value: str) -> None:
    try:
        (name + value).encode()
    except UnicodeEncodeError:
        raise ValueError(f"its {name!a} holds bytes that are not UTF-8 text") from None
