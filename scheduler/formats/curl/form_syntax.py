"""What `-F` says: `name=text`, `name=@file` or `name=<file`, each with `;type=` and the like."""

import re
from dataclasses import dataclass, field

from scheduler.formats.curl.files import Files
from scheduler.formats.curl.options import Options
from scheduler.formats.shell_words import to_word

_DEEPEST = 20
_SPACE = " \t\r\n\v\f"
_QUOTED = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)
_SETTING = re.compile(r";\s*(?:(type|filename|headers|encoder)=\s*)?", re.IGNORECASE)
_TYPE = re.compile(r"[^/ ]+/[^;, \n]+")


@dataclass(slots=True)
class Field:
    """A part of a form. It holds `text`, a `file`, or further `fields`."""

    name: str = ""
    text: str = ""
    file: str | None = None
    fields: "list[Field] | None" = None
    filename: str | None = None
    type: str | None = None
    encoder: str | None = None
    headers: list[str] = field(default_factory=list)


def form_fields(options: Options, files: Files) -> list[Field]:
    open_lists: list[list[Field]] = [[]]
    for option, value in options.each("form", "form-string"):
        name, equals, content = value.partition("=")
        if not equals:
            raise ValueError(f"a form's field is written as name=content, not {value[:60]!r}")
        if option == "form-string":
            open_lists[-1].append(Field(text=content, name=name))
        elif value == "=)" and open_lists[1:]:
            open_lists.pop()
        else:
            open_lists[-1].append(found := _field(content, files))
            found.name = name
            if content.startswith("("):
                found.fields = []
                open_lists.append(found.fields)
            if len(open_lists) > _DEEPEST:
                raise ValueError(f"its form is nested more than {_DEEPEST} levels deep")
    return open_lists[0]


def _field(content: str, files: Files) -> Field:
    if content.startswith("@"):
        scanner, found = _Scanner(content, ";,", files), []
        while scanner.skip_mark():  # the @, and then each comma
            each = scanner.field()
            each.file, each.text = each.text, ""
            if each.filename is None:
                each.filename = each.file.rpartition("/")[2]
            found.append(each)
        return Field(fields=found) if found[1:] else found[0]
    each = _Scanner(content.removeprefix("<"), ";", files).field()
    if content.startswith("<"):
        each.file, each.text, each.filename = each.text, "", None
    return each


class _Scanner:
    """A place in one option's value. An unquoted word ends at any of `stops`."""

    def __init__(self, text: str, stops: str, files: Files) -> None:
        self._text, self._files, self._position = text, files, 0
        self._bare = re.compile(f"[^{stops}]*")

    def skip_mark(self) -> bool:
        self._position += 1
        return self._position <= len(self._text)

    def field(self) -> Field:
        found = Field(text=self._word())
        while setting := _SETTING.match(self._text, self._position):
            self._position, name = setting.end(), (setting[1] or "").lower()
            if name == "type":
                found.type = self._type()
            elif name == "filename":
                found.filename = self._word()
            elif name == "encoder":
                found.encoder = self._word().lower()
            elif name == "headers":
                found.headers += self._headers()
            elif self._word():
                self._files.reading.note(
                    "As in curl, a value of -F ends at a semicolon. --form-string keeps it whole."
                )
        return found

    def _type(self) -> str:
        """It runs on through further semicolons, as before a charset, up to another setting."""
        start = self._position
        if not _TYPE.match(self._text, start):
            raise ValueError("a form's ;type= is written as in ;type=text/plain")
        self._up_to_stop()
        while setting := _SETTING.match(self._text, self._position):
            if (setting[1] or "type").lower() != "type":
                break
            self._position = setting.end()
            self._up_to_stop()
        return self._text[start : self._position].rstrip(_SPACE)

    def _headers(self) -> list[str]:
        if not self._text.startswith(("@", "<"), self._position):
            return [self._word()]
        self._position += 1
        lines = to_word(self._files.read(self._word())).replace("\r", "").split("\n")
        unfolded = "\n".join(x.rstrip() for x in lines if x.strip() and not x.startswith("#"))
        return unfolded.replace("\n ", " ").splitlines()

    def _word(self) -> str:
        while self._text.startswith(tuple(_SPACE), self._position):
            self._position += 1
        if quoted := _QUOTED.match(self._text, self._position):
            self._position = quoted.end()
            self._up_to_stop()
            return re.sub(r'\\([\\"])', r"\1", quoted[1])
        return self._up_to_stop().rstrip(_SPACE)

    def _up_to_stop(self) -> str:
        bare = self._bare.match(self._text, self._position)
        assert bare is not None
        self._position = bare.end()
        return bare[0]
