"""A request's body, in each of Postman's modes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.formats.escapes import as_text, in_json_string, in_url
from scheduler.formats.postman.raw_text import (
    finish_graphql,
    finish_json,
    finish_raw,
    without_comments,
)
from scheduler.formats.postman.schema import Body, Entry, File, GraphQL, active
from scheduler.formats.postman.variables import Filler
from scheduler.model.spec import Part

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_JSON_TYPE = re.compile(r"application/(\S+\+)?json")
_TYPES = {
    "json": "application/json",
    "xml": "application/xml",
    "html": "text/html",
    "javascript": "application/javascript",
}


class Content(NamedTuple):
    """A body in one of the forms that a job has, and the content type that goes with it."""

    type: str = ""
    text: str | None = None
    base64: str | None = None
    file: str | None = None
    parts: list[Part] | None = None


def content_of(body: Body, stated_type: str, filler: Filler) -> Content | None:
    """`stated_type` is the request's own Content-Type, if it has one. Raises ValueError."""
    if body.disabled or not body.mode:
        return None
    match body.mode.lower():
        case "urlencoded":
            return _urlencoded(body.urlencoded, stated_type, filler)
        case "formdata":
            parts = [part for entry in active(body.formdata) for part in _parts(entry, filler)]
            return Content(_insisting(_MULTIPART, stated_type), parts=parts) if parts else None
        case "file":
            file = File(body.file) if isinstance(body.file, str) else body.file or File()
            if file.content and not file.src:
                return Content(stated_type, base64=file.content)
            return Content(stated_type, file=_file_name(file.src, "the body", filler))
        case "graphql":
            text = _graphql(body.graphql, filler) if body.graphql else None
            return Content(stated_type or _TYPES["json"], text) if text else None
    return _raw(body, stated_type, filler)


def _insisting(needed: str, stated: str) -> str:
    """A form goes as a form, whatever header was left over from another mode."""
    return stated if stated.startswith(needed) else needed


def _raw(body: Body, stated_type: str, filler: Filler) -> Content | None:
    match body.options:
        case {"raw": {"language": str(language)}} if language:
            has_comments = language == "json"
        case _:
            language, has_comments = "text", bool(_JSON_TYPE.match(stated_type))
    text = as_text(body.raw)
    if has_comments:  # A variable in a comment needs no value, and a value may bring comments.
        filled = without_comments(filler.fill(without_comments(text)))
    else:
        filled = filler.fill(text)
    kind = stated_type or _TYPES.get(language, "text/plain")
    text = finish_raw(filled, kind.lower(), filler)
    return Content(kind, text) if text else None


def _urlencoded(fields: list[Entry] | str | None, stated: str, filler: Filler) -> Content | None:
    if isinstance(fields, str):
        fields = [Entry(*pair.split("=", 1)) for pair in fields.split("&") if pair]
    pairs = [
        f"{in_url(filler.text(field.name))}={in_url(filler.text(field.text))}"
        for field in active(fields)
    ]
    return Content(_insisting(_FORM, stated), "&".join(pairs)) if pairs else None


def _parts(entry: Entry, filler: Filler) -> Iterator[Part]:
    name, kind = filler.text(entry.name), filler.text(entry.content_type or "") or None
    filename = entry.file_name and filler.text(entry.file_name)
    if entry.type != "file":
        yield Part(name, filler.text(entry.text), filename=filename, type=kind)
        return
    for source in (entry.src or [""]) if isinstance(entry.src, list) else [entry.src or ""]:
        file = _file_name(source, f"the form's field {name!r}", filler)
        yield Part(name, file=file, filename=filename, type=kind)


def _file_name(source: str | None, place: str, filler: Filler) -> str:
    if not (name := filler.text(source or "")):
        raise ValueError(f"no file is chosen for {place}")
    if name.startswith("postman-cloud:"):
        raise ValueError(f"the file for {place} is in Postman's cloud: choose a local one")
    return name


def _graphql(operation: GraphQL, filler: Filler) -> str:
    fields = []
    if operation.query is not None:
        query = finish_graphql(filler.fill(operation.query), filler)
        fields.append(f'"query":"{in_json_string(query)}"')
    if operation.operation_name is not None:
        fields.append(f'"operationName":"{in_json_string(filler.text(operation.operation_name))}"')
    if variables := finish_json(filler.fill(as_text(operation.variables)), filler).strip():
        fields.append(f'"variables":{variables}')
    return f"{{{','.join(fields)}}}"
