"""A form's fields as the multipart body that curl makes of them.

Most become a job's parts, whose files are read as it is sent. A form that parts cannot express,
such as a nested one or one with bytes that are not text, is put together here.
"""

import base64
import re
from pathlib import PurePosixPath

from scheduler.formats.captured import IN_FORM_QUOTES, form_body, with_boundary
from scheduler.formats.curl.files import Files
from scheduler.formats.curl.form_syntax import Field
from scheduler.formats.shell_words import to_bytes
from scheduler.formats.text import MAX_LINE
from scheduler.model.spec import Part

_TYPES = {  # all that curl knows
    ".gif": "image/gif",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".htm": "text/html",
    ".html": "text/html",
    ".pdf": "application/pdf",
    ".xml": "application/xml",
}
_WITH_BACKSLASHES = str.maketrans({'"': '\\"', "\\": "\\\\"})
_ENCODERS = (None, "binary", "8bit", "7bit", "base64")
_NOT_TEXT = re.compile("[\udc80-\udcff]")


class Form:
    """The fields of one command. `kind` is the request's content type."""

    def __init__(self, fields: list[Field], kind: str, files: Files, backslashes: bool) -> None:
        self._fields, self._kind, self._files = fields, kind, files
        self._escapes = _WITH_BACKSLASHES if backslashes else IN_FORM_QUOTES
        self._room = MAX_LINE

    def parts(self) -> list[Part] | None:
        """None if they cannot express it."""
        parts = []
        for each in self._fields:
            file = each.file and self._files.on_disk(each.file)
            if not each.name or each.fields is not None or each.encoder or file != each.file:
                return None
            head = self._head(each, self._kind, self._type(each))
            if _NOT_TEXT.search("".join([each.text, file or "", *head])):
                return None
            usual = Field(each.name, filename=each.filename or None)
            headers = dict(line.partition(": ")[::2] for line in head)
            is_usual = head[0] == _disposition(usual, "form-data", IN_FORM_QUOTES)
            if not is_usual or len(headers) < len(head) or not all(headers.values()):
                return None
            del headers["Content-Disposition"]
            kind = headers.pop("Content-Type", "" if each.filename else None)
            part = Part(each.name, file=file, filename=each.filename, type=kind)
            if file is None:
                part.value = each.text
            elif each.filename is None:
                part.filename = ""
            part.headers = headers or None
            parts.append(part)
        return parts

    def whole(self) -> tuple[str, bytes]:
        """Its content type, with the boundary, and its body."""
        return self._multipart(self._fields, self._kind)

    def _multipart(self, fields: list[Field], kind: str) -> tuple[str, bytes]:
        rendered = []
        for each in fields:
            if each.fields is not None:
                own_kind, content = self._multipart(each.fields, each.type or "multipart/mixed")
            else:
                own_kind, content = self._type(each), self._content(each)
            head = self._head(each, kind, own_kind)
            rendered.append((to_bytes("".join(f"{line}\r\n" for line in head)), content))
        kind, boundary = with_boundary(kind)
        return kind, form_body(rendered, boundary)

    def _content(self, each: Field) -> bytes:
        if each.encoder not in _ENCODERS:
            raise ValueError(f"a form's ;encoder={each.encoder} is not supported")
        content = to_bytes(each.text) if each.file is None else self._files.read(each.file)
        self._room -= len(content)
        if self._room < 0:
            raise ValueError("a form that is nested or encoded can be at most 32 MB")
        if each.encoder == "base64":
            return base64.encodebytes(content).rstrip().replace(b"\n", b"\r\n")
        return content

    def _type(self, each: Field) -> str:
        if stated := each.type or _stated(each, "content-type"):
            return stated
        is_file = each.file is not None and self._files.on_disk(each.file) is not None
        kind = _type_of(each.filename or "")
        if is_file and not kind:
            kind = _type_of(each.file or "")
            if not kind and each.filename is not None:
                kind = "application/octet-stream"
        return "" if kind == "text/plain" and each.filename is None else kind

    def _head(self, each: Field, outer_kind: str, kind: str) -> list[str]:
        head = []
        is_in_form = re.match(r"multipart/form-data\b", outer_kind, re.IGNORECASE)
        is_named = each.name or each.filename is not None
        if (is_in_form or is_named) and _stated(each, "content-disposition") is None:
            head.append(
                _disposition(each, "form-data" if is_in_form else "attachment", self._escapes)
            )
        if kind:
            head.append(f"Content-Type: {kind}")
        if each.encoder and _stated(each, "content-transfer-encoding") is None:
            head.append(f"Content-Transfer-Encoding: {each.encoder}")
        return head + [x for x in each.headers if not x.lower().startswith("content-type:")]


def _disposition(each: Field, kind: str, escapes: dict[int, str]) -> str:
    line = f"Content-Disposition: {kind}"
    if each.name:
        line += f'; name="{each.name.translate(escapes)}"'
    if each.filename is not None:
        line += f'; filename="{each.filename.translate(escapes)}"'
    return line


def _stated(each: Field, header: str) -> str | None:
    pairs = (line.partition(":") for line in each.headers)
    return next((value.strip() for name, _, value in pairs if name.lower() == header), None)


def _type_of(name: str) -> str:
    return _TYPES.get(PurePosixPath(f"_{name}").suffix.lower(), "")
