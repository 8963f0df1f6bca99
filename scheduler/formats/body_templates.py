"""The body of a template: which kind it is, and so how its cells are escaped.

Its text shows the kind. A stated content type settles what the text leaves open, such as whether
`note={{a}} or so` is a form.
"""

import re
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

import msgspec

from scheduler.formats import escapes
from scheduler.formats.patterns import (
    PLACEHOLDER,
    Filler,
    Pattern,
    json_pattern,
    pattern_of,
    xml_pattern,
)
from scheduler.model.decode_errors import explain_decode_error, line_of
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec, Part, check_nesting

_FORM_TYPE = "application/x-www-form-urlencoded"
_FORM = re.compile(r"[\w.%\[\]-]++=[^\s&]*+(&\S++)?")
_FIRST_PART = re.compile(r"(--\S+)\n(?:.+\n){0,20}?content-disposition: *form-data", re.IGNORECASE)
_FILE_OPTION = re.compile(r";\s*(type|filename)=")


class _PartPattern(NamedTuple):
    """As `Part`, with a pattern for each text. `fields` has those that are set."""

    fields: dict[str, Pattern]
    headers: dict[str, Pattern]

    def fill(self, filler: Filler) -> Part:
        given = {field: filler.fill(pattern) for field, pattern in self.fields.items()}
        headers = {name: filler.fill(pattern) for name, pattern in self.headers.items()}
        return Part(**given, headers=headers or None)


class BodyTemplate:
    """Gives each job its body. Making one raises InputError if the recipe's is unsound."""

    def __init__(self, recipe: Recipe) -> None:
        if (recipe.body is not None) + bool(recipe.upload) + bool(recipe.form) > 1:
            raise InputError("the body can be only one of a text, a file and a form")
        self._json: Pattern | None = None
        self._text: Pattern | None = None
        self._file = pattern_of(recipe.upload) if recipe.upload else None
        self._parts = list(map(_form_field, recipe.form))
        self._headers: dict[str, str] = {}
        if recipe.body is not None:
            self._take_text(recipe.body, (recipe.content_type or "").lower())

    @property
    def patterns(self) -> list[Pattern]:
        of_parts = [p for each in self._parts for table in each for p in table.values()]
        return [*filter(None, (self._json, self._text, self._file)), *of_parts]

    def fill(self, spec: JobSpec, filler: Filler) -> None:
        if self._json:
            text = filler.fill(self._json)
            try:
                spec.json = msgspec.Raw(msgspec.json.format(text, indent=-1))
            except (msgspec.DecodeError, RecursionError):
                raise ValueError("a cell that goes in as it is leaves the JSON invalid") from None
        elif self._text:
            spec.body = filler.fill(self._text)
        elif self._file:
            spec.body_file = filler.fill(self._file)
        elif self._parts:
            spec.multipart = [part.fill(filler) for part in self._parts]
        if self._headers:
            spec.headers = self._headers | (spec.headers or {})

    def _take_text(self, body: str, kind: str) -> None:
        text = body.strip()
        skeleton = PLACEHOLDER.sub("x", text).replace("\n&", "&")  # A form may have a field a line.
        if skeleton.startswith(("{", "[")) or (skeleton.startswith('"') and "json" in kind):
            self._json = json_pattern(text)
            _check_json(self._json)
        elif first := _FIRST_PART.match(text):
            self._parts = _written_parts(text, first[1])
            if not kind:
                self._headers = {"content-type": f'multipart/form-data; boundary="{first[1][2:]}"'}
        elif skeleton.startswith("<") and (not kind or "ml" in kind.partition(";")[0]):
            self._text = xml_pattern(body)
        elif _FORM.fullmatch(skeleton) or (_FORM_TYPE in kind and "=" in skeleton):
            self._text = pattern_of(text.replace("\n&", "&"), escapes.in_url)
            if not kind:
                self._headers = {"content-type": _FORM_TYPE}
        else:
            self._text = pattern_of(body)


def _check_json(pattern: Pattern) -> None:
    if any(not isinstance(part, str) and part.modifier == "raw" for part in pattern):
        return  # That may stand for any piece of the JSON, so only a filled row can tell.
    sample = "".join(part if isinstance(part, str) else part.escape("x") for part in pattern)
    try:
        check_nesting(data := sample.encode())
        msgspec.json.decode(data)
    except msgspec.DecodeError as error:
        line, cause = line_of(error, data), explain_decode_error(error, data)
        raise InputError(f"the template, line {line}: {cause}") from None
    except ValueError as error:
        raise InputError(f"the template: {error}") from None


def _form_field(line: str) -> _PartPattern:
    """`name=value`, or `name=@file` and then perhaps `;type=` and `;filename=`, as for curl."""
    name, equals, value = line.strip().partition("=")
    if not (name and equals):
        raise InputError(f"write the form's field {name[:40]!r} as name=value, or name=@file")
    if value.startswith("@"):
        file, *options = _FILE_OPTION.split(value[1:])
        fields = {"name": name.strip(), "file": file}
        fields |= dict(zip(options[::2], options[1::2], strict=True))
        return _PartPattern({field: pattern_of(text) for field, text in fields.items()}, {})
    return _PartPattern({"name": pattern_of(name.strip()), "value": _value_pattern(value)}, {})


def _value_pattern(text: str) -> Pattern:
    """A field may itself be JSON or XML, as the metadata beside a file often is."""
    skeleton = PLACEHOLDER.sub("0", text).strip()
    if json_or_none(skeleton.encode()) is not None and '"' in skeleton:
        return json_pattern(text)
    is_xml = skeleton.startswith("<") and skeleton.endswith(">") and "/" in skeleton
    return xml_pattern(text) if is_xml else pattern_of(text)


def _written_parts(text: str, boundary: str) -> list[_PartPattern]:
    """Those of a multipart body that is written out. `< path` stands for a file's content."""
    _, *parts, end = re.split(rf"(?:\A|\n){re.escape(boundary)}(?=\n|--|\Z)", text)
    if end.strip() != "--":
        raise InputError(f"the template: its last line must be {boundary}--")
    found = []
    for part in parts:
        head, _, content = part.removeprefix("\n").partition("\n\n")
        message = HeaderParser().parsestr(head)
        fields = {"value": content}
        if content.startswith("< ") and "\n" not in content:
            fields = {"file": content[2:].strip(), "filename": ""}
        for name in ("name", "filename"):
            if value := message.get_param(name, header="content-disposition"):
                fields[name] = collapse_rfc2231_value(value)
        if "name" not in fields:
            raise InputError("the template: each part needs a Content-Disposition with a name")
        if kind := message["content-type"]:
            fields["type"] = kind
        del message["content-type"], message["content-disposition"]
        patterns = {field: pattern_of(text) for field, text in fields.items()}
        if "value" in fields:
            patterns["value"] = _value_pattern(content)
        found.append(_PartPattern(patterns, {k: pattern_of(v) for k, v in message.items()}))
    return found
