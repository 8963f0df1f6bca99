"""A collection's requests in order, each with what it inherits from its folders."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.formats.escapes import as_text
from scheduler.formats.postman.schema import Document, Event, Node, Request, read_document
from scheduler.formats.records import located
from scheduler.formats.source import BadRow
from scheduler.formats.text import Unreadable
from scheduler.model.decode_errors import explain_decode_error

MAX_FOLDER_DEPTH = 50


class Saved(NamedTuple):
    """A request, or a folder on the way to one, with its auth and its settings worked out."""

    line: int
    names: tuple[str, ...]  # of its folders, and then its own
    request: Request
    auth: dict[str, Any]
    behavior: dict[str, Any]

    @property
    def title(self) -> str:
        return repr(" / ".join(self.names)[-100:]) if self.names else "the collection"


class Outline:
    """What a collection holds. Making one raises Unreadable if the text is something else."""

    def __init__(self, text: str) -> None:
        line, top = 1, read_document(text)
        if top.collection:
            line, text = next(iter(located(text, [top.collection])))
            top = read_document(text)
        _refuse_other_files(top)
        self.variables = top.variable or []
        self.events: list[tuple[str, Event]] = []  # each with its owner's title
        self.requests = list(self._walk(top, text, Saved(line, (), Request(), {}, {})))

    def _walk(self, node: Node, text: str, place: Saved) -> Iterator[Saved | BadRow]:
        if len(place.names) > MAX_FOLDER_DEPTH:
            raise Unreadable(f"folders can be at most {MAX_FOLDER_DEPTH} deep", place.line)
        self.events += [(place.title, event) for event in node.event or () if not event.disabled]
        if isinstance(behavior := node.protocol_profile_behavior, dict):
            place = place._replace(behavior=place.behavior | behavior)
        if node.item is not None:
            place = _with_auth(place, node.auth)
            for line, record in located(text, node.item):
                yield from self._child(record, place._replace(line=place.line + line - 1))
        elif node.request is not None:
            request = Request(node.request) if isinstance(node.request, str) else node.request
            yield _with_auth(place._replace(request=request), request.auth)

    def _child(self, record: str, place: Saved) -> Iterator[Saved | BadRow]:
        try:
            node = msgspec.json.decode(record, type=Node)
        except msgspec.DecodeError as error:
            cause = explain_decode_error(error)
            yield BadRow(place.line, f"this is not a request as Postman saves one: {cause}")
        else:
            names = (*place.names, as_text(node.name))
            yield from self._walk(node, record, place._replace(names=names))


def _with_auth(place: Saved, auth: Any) -> Saved:
    is_its_own = isinstance(auth, dict) and auth.get("type") not in (None, "inherit")
    return place._replace(auth=auth) if is_its_own else place


def _refuse_other_files(top: Document) -> None:
    if top.item is not None:
        return
    if top.values is not None or top.environment:
        raise Unreadable(
            "it holds Postman variables and no requests: open the collection, and give this file "
            "as its environment"
        )
    if top.collections:
        raise Unreadable("it is a dump of all Postman's data: export one collection, as v2.1")
    if top.requests:
        raise Unreadable(
            "it is a Postman collection in the old v1 format: convert it to v2.1 with "
            "postman-collection-transformer, or export it again as v2.1"
        )
    raise Unreadable("it is not a Postman collection, since it has no list of items")
