"""Making a job of one saved request."""

import re
from typing import NamedTuple

from scheduler.formats.captured import request_spec, split_header
from scheduler.formats.postman.auth import credential_of
from scheduler.formats.postman.bodies import Content, content_of
from scheduler.formats.postman.outline import Saved
from scheduler.formats.postman.schema import Body, Entry, Request, active
from scheduler.formats.postman.urls import Address
from scheduler.formats.postman.variables import MARK, Filler
from scheduler.model.credentials import is_credential
from scheduler.model.inputs import Recipe
from scheduler.model.spec import JobSpec

_OMITTABLE_HEADERS = ("user-agent", "accept", "content-type")
_WITHOUT_BODY = ("GET", "HEAD", "COPY", "PURGE", "UNLOCK")
_NO_KEY = re.compile(r"\s*(?:bearer|basic|token)?\s*", re.IGNORECASE)


class Built(NamedTuple):
    """A job, and what the user should hear of its making."""

    spec: JobSpec
    lacks_key: bool  # A credential was left out, since it was empty.
    key: str  # of its auth, or empty


def build(saved: Saved, filler: Filler, recipe: Recipe) -> Built:
    """Raises ValueError."""
    request, behavior = saved.request, saved.behavior
    method = (request.method or "GET").upper()
    address = Address(request.url, filler, recipe.allow_empty_cells)
    headers, lacks_key = _headers(request, filler, recipe)
    key = ""
    if credential := credential_of(saved.auth, filler):
        name, key = filler.finish(credential.name), filler.finish(credential.key)
        if key and credential.is_oauth:
            headers = _without(headers, "authorization")
            address.remove_parameter("access_token")
        if not key:
            lacks_key = True
        elif not name:
            raise ValueError("its API key has no name")
        elif credential.in_query:
            address.set_parameter(credential.name, credential.key)
        else:
            headers = [*_without(headers, name), (name, filler.finish(credential.prefix) + key)]
    switched_off = behavior.get("disabledSystemHeaders")
    omitted = [
        name
        for name in _OMITTABLE_HEADERS
        if isinstance(switched_off, dict) and switched_off.get(name) and not _value(headers, name)
    ]
    content = None
    if method not in _WITHOUT_BODY or behavior.get("disableBodyPruning"):
        content = content_of(_body(request), _value(headers, "content-type"), filler)
    content = content or Content()
    if content.type and (content.parts or "content-type" not in omitted):
        headers = [*_without(headers, "content-type"), ("Content-Type", content.type)]
    if content.parts and "content-type" in omitted:  # Without its boundary no server could read it.
        omitted.remove("content-type")
    url = address.text(encode=not behavior.get("disableUrlEncoding"))
    spec = request_spec(method, url, headers, content.text)
    spec.body_base64, spec.body_file, spec.multipart = content.base64, content.file, content.parts
    spec.omit_headers = omitted or None
    return Built(spec, lacks_key, key)


def _body(request: Request) -> Body:
    if isinstance(request.body, str):
        return Body("raw", raw=request.body)
    if isinstance(request.body, Body):
        return request.body
    if request.body:
        raise ValueError("its body is a list, which is not how Postman saves one")
    return Body()


def _headers(
    request: Request, filler: Filler, recipe: Recipe
) -> tuple[list[tuple[str, str]], bool]:
    """An empty credential is left out, since it would take the place of the run's own key."""
    stated = request.header or []
    if isinstance(stated, dict):
        entries = [Entry(name, value) for name, value in stated.items()]
    else:
        lines = filter(str.strip, stated.splitlines()) if isinstance(stated, str) else stated
        entries = active([Entry(*split_header(h)) if isinstance(h, str) else h for h in lines])
    own = {entry.name.lower() for entry in entries}
    entries += [Entry(*pair) for pair in recipe.headers.items() if pair[0].lower() not in own]
    headers, lacks_key = [], False
    for entry in entries:
        if name := filler.text(entry.name).strip():
            filled = filler.fill(entry.text)
            value = filler.finish(filled)
            if MARK.search(filled) and _NO_KEY.fullmatch(value[:99]) and is_credential(name, ""):
                lacks_key = True
            else:
                headers.append((name, value))
    return headers, lacks_key


def _value(headers: list[tuple[str, str]], name: str) -> str:
    return next((value for key, value in reversed(headers) if key.lower() == name), "")


def _without(headers: list[tuple[str, str]], name: str) -> list[tuple[str, str]]:
    return [pair for pair in headers if pair[0].lower() != name.lower()]
