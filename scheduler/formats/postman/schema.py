"""The parts of Postman's files that bear on a request, in versions 2.0 and 2.1.

Many programs write these files, and put null or a number where Postman's schema has text. Postman
accepts that, so the types here are as loose.
"""

from typing import Any

import msgspec

from scheduler.formats.escapes import as_text
from scheduler.formats.records import decode_document
from scheduler.formats.text import Unreadable
from scheduler.model.spec import check_nesting


class Entry(msgspec.Struct, rename="camel"):
    """A variable, a header, a URL's parameter or a form's field."""

    key: Any = None
    value: Any = None
    id: Any = None  # the older name for a variable's key
    type: Any = None
    disabled: Any = False
    enabled: Any = True  # only in an environment
    src: str | list[str] | None = None
    content_type: str | None = None
    file_name: str | None = None

    @property
    def name(self) -> str:
        return as_text(self.key)

    @property
    def text(self) -> str:
        return as_text(self.value)


def active(entries: list[Entry] | None) -> list[Entry]:
    return [entry for entry in entries or () if not entry.disabled]


class Login(msgspec.Struct):
    """The user and password that stand in a URL."""

    user: str | None = None
    password: str | None = None


class Url(msgspec.Struct):
    """A URL in parts. Postman sends the parts, and `raw` is only what its editor shows."""

    raw: str | None = None
    protocol: str | None = None
    auth: Login | None = None
    host: str | list[str] | None = None
    port: str | int | None = None
    path: str | list[str | int | None] | None = None
    query: list[Entry] | None = None
    variable: list[Entry] | None = None


class File(msgspec.Struct):
    """A file that is a whole body: its path, or else its content in base64."""

    src: str | None = None
    content: str | None = None


class GraphQL(msgspec.Struct, rename="camel"):
    """A GraphQL operation. Its variables are JSON, most often as text."""

    query: str | None = None
    operation_name: str | None = None
    variables: Any = None


class Body(msgspec.Struct):
    """A request's body. It may keep the content of several modes, of which `mode` is sent."""

    mode: str | None = None
    disabled: Any = False
    raw: Any = None
    urlencoded: list[Entry] | str | None = None
    formdata: list[Entry] | None = None
    file: File | str | None = None
    graphql: GraphQL | None = None
    options: Any = None


class Request(msgspec.Struct):
    """A request as it was saved, with its variables not yet filled in."""

    url: Url | str | None = None
    method: str | None = None
    header: list[Entry | str] | dict[str, Any] | str | None = None
    body: Body | str | list[Any] | None = None  # PHP writes an empty object as a list.
    auth: Any = None
    proxy: Any = None
    certificate: Any = None


class Script(msgspec.Struct):
    """JavaScript, whole or as lines."""

    exec: list[str | None] | str | None = None


class Event(msgspec.Struct):
    """A script, and whether Postman runs it before the request or after."""

    listen: str | None = None
    script: Script | str | None = None
    disabled: Any = False


class Node(msgspec.Struct, rename="camel"):
    """The collection, a folder or a request. Its items stay unread, so that each fails alone."""

    name: Any = None
    item: list[msgspec.Raw] | None = None
    request: Request | str | None = None
    auth: Any = None
    event: list[Event] | None = None
    protocol_profile_behavior: Any = None


class Document(Node):
    """The top of any file from Postman, with the fields that tell which kind it is."""

    variable: list[Entry] | None = None
    values: list[Entry] | None = None  # of an environment, or of the globals
    requests: msgspec.Raw = msgspec.Raw()  # of version 1
    collections: msgspec.Raw = msgspec.Raw()  # of a dump of all data
    # Postman's API wraps what it gives.
    collection: msgspec.Raw = msgspec.Raw()
    environment: msgspec.Raw = msgspec.Raw()


def read_document(text: str) -> Document:
    """Raises Unreadable."""
    try:
        check_nesting(text.encode())
    except ValueError as error:
        raise Unreadable(str(error)) from None
    return decode_document(text, Document)
