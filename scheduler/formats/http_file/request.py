"""One request's text, with its variables filled in, as a job."""

import re
from itertools import dropwhile, takewhile

from scheduler.formats.captured import Reading, basic_login, request_spec, split_header
from scheduler.formats.http_file.bodies import Bodies, url_escaped
from scheduler.formats.http_file.variables import Variables
from scheduler.model.spec import JobSpec

_VERSION = re.compile(r"\sHTTP/[\d.]+$", re.IGNORECASE)
_AFTER_HOST = re.compile(r"((?:[^/]*//[^/?#]*)?)(.*)", re.DOTALL)
_NO_SUCH_LOGIN = {
    "digest": "Digest takes an exchange with the server, and a job is one request",
    "aws": "requests are not signed for AWS; a presigned URL works",
    "cognito": "there is no signing in to Cognito; write its token after Bearer",
}


def request_of(text: str, variables: Variables, reading: Reading) -> JobSpec:
    lines = text.lstrip().split("\n")
    blank = next((n for n, line in enumerate(lines) if n and not line.strip()), len(lines))
    target, *head = (line.strip() for line in lines[:blank])
    query = list(takewhile(lambda line: line.startswith(("?", "&")), head))
    # The version may stand on the first line, ahead of the query's.
    target = "".join(_VERSION.sub("", line).rstrip() for line in [target, *query])
    method, *rest = target.split(maxsplit=1) or [""]
    method, url = (method, rest[0]) if rest and method.isalpha() else ("GET", target)
    headers = _headers(head[len(query) :])
    values = {lower: value for lower, (_, value) in headers.items()}
    bodies = Bodies(values.get("content-type", ""), variables, reading)
    below = list(dropwhile(lambda line: not line.strip(), lines[blank + 1 :]))
    if values.get("x-request-type", "").lower() == "graphql":
        del headers["x-request-type"]
        body = bodies.graphql(below)
    else:
        body = bodies.plain(below)
    url = _url(url, values.get("host"), reading.options.base_url)
    return request_spec(method, url, headers.values(), body)


def _headers(lines: list[str]) -> dict[str, tuple[str, str]]:
    given: dict[str, tuple[str, list[str]]] = {}
    for name, value in map(split_header, lines):
        if name.lower() == "authorization":
            value = _authorization(value)
        given.setdefault(name.lower(), (name, []))[1].append(value)
    return {
        lower: (name, (";" if lower == "cookie" else ",").join(values))
        for lower, (name, values) in given.items()
    }


def _authorization(value: str) -> str:
    """REST Client takes a user and a password here, where the header proper has them encoded."""
    if len(words := value.split(maxsplit=2)) < 2:
        return value
    scheme, user, *password = words
    if scheme.lower() == "basic" and ":" in user:
        return basic_login(value.split(maxsplit=1)[1].encode())
    if scheme.lower() == "basic" and password:
        return basic_login(f"{user}:{password[0]}".encode())
    if password and "=" not in user and (reason := _NO_SUCH_LOGIN.get(scheme.lower())):
        raise ValueError(f"its Authorization is not supported: {reason}")
    return value


def _url(url: str, host: str | None, base_url: str | None) -> str:
    if url.startswith("/") and host and not base_url:
        url = f"{'https' if host.endswith((':443', ':8443')) else 'http'}://{host}{url}"
    elif base_url and not url.lower().startswith(("http://", "https://", "/")):
        url = "/" + url.partition("/")[2]  # Its host is a placeholder.
    return _AFTER_HOST.sub(lambda parts: parts[1] + url_escaped(parts[2]), url, count=1)
