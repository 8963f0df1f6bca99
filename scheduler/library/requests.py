"""The forms in which a script can give a request."""

import base64
import inspect
from collections.abc import Mapping
from typing import Any

import httpx

Request = httpx.Request | httpx.URL | Mapping[str, Any] | str


def request_fields(given: Any) -> dict[str, Any]:
    """As in a job line. Raises TypeError for what is no request."""
    if isinstance(given, str | httpx.URL):
        fields: dict[str, Any] = {"url": str(given)}
    elif isinstance(given, httpx.Request):
        headers = dict(given.headers)
        if headers.get("host") == given.url.netloc.decode():
            del headers["host"]
        fields = {"url": str(given.url), "method": given.method, "headers": headers}
        if content := given.read():
            try:
                fields["body"] = content.decode()
            except UnicodeDecodeError:
                fields["body_base64"] = base64.b64encode(content).decode()
    elif isinstance(given, Mapping):
        fields = dict(given)
    elif inspect.iscoroutine(given):
        given.close()
        raise TypeError("pass the function, as in submit(lambda: fetch(1)), not its coroutine")
    else:
        raise TypeError(f"work must be a callable or a request, not {type(given).__name__}")
    return fields
