"""Reading a TOML file that a person wrote, and writing TOML that one can read."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scheduler.formats.text import Unreadable, decode_all, named_errors
from scheduler.model.decode_errors import explain_toml_error
from scheduler.model.inputs import Input
from scheduler.model.json_fields import whole_characters
from scheduler.store.parts import refuse_if_owned

MAX_TOML_BYTES = 5_000_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^\\]|\\.)*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:[^"\\\n]|\\.)*"' r"|'[^'\n]*'|#[^\n]*",
    re.DOTALL,
)
_HEADING = re.compile(r"\s*(\[\[?)\s*([\w. -]+?)\s*\]\]?\s*")


def read_toml(path: Path, kind: str) -> tuple[dict[str, Any], str]:
    """Its fields, and its text. `kind` is as in "a recipe". Raises InputError."""
    with named_errors(Input(str(path))):
        refuse_if_owned(path)
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise Unreadable(f"{kind} can be at most 5 MB")
        text = decode_all(data, str(path))
        try:
            return tomllib.loads(text), text
        except tomllib.TOMLDecodeError as error:
            line, cause = explain_toml_error(error, text)
            raise Unreadable(cause, line) from None
        except RecursionError:
            raise Unreadable("the settings are nested too deeply") from None
        except ValueError:
            raise Unreadable("it holds a number of thousands of digits") from None


def line_of_key(place: str, text: str) -> int | None:
    """Of a place such as `columns[1].type`, or else of the nearest table that holds it."""
    best, longest, table = None, 0, ""
    entries: dict[str, int] = {}
    for number, line in enumerate(_STRING_OR_COMMENT.sub(_emptied, text).split("\n"), 1):
        if heading := _HEADING.fullmatch(line):
            here = table = heading[2].replace(" ", "")
            if heading[1] == "[[":
                entries[table] = entries.get(table, -1) + 1
                here = table = f"{table}[{entries[table]}]"
        elif "=" in line:
            here = f"{table}.{line.partition('=')[0].strip()}".lstrip(".")
        else:
            continue
        if here == place or here.startswith((f"{place}.", f"{place}[")):
            return number
        if place.startswith((f"{here}.", f"{here}[")) and len(here) > longest:
            best, longest = number, len(here)
    return best


def _emptied(match: re.Match[str]) -> str:
    """A quoted word stays, since it may be a key."""
    word = re.fullmatch(r"""["']([\w -]+)["']""", match[0])
    return word[1] if word else "\n" * match[0].count("\n")


def toml_text(fields: Mapping[str, Any], table: str = "") -> str:
    """Each table gets a heading, and text of several lines keeps them."""
    lines, sections = [], []
    for key, value in fields.items():
        name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _quoted(key)
        if isinstance(value, Mapping):
            inside = toml_text(value, f"{table}{name}.")
            sections.append(inside if inside[:1] == "\n" else f"\n[{table}{name}]\n{inside}")
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            sections += [f"\n[[{table}{name}]]\n{toml_text(each)}" for each in value]
        else:
            lines.append(f"{name} = {_value(value)}\n")
    return "".join(lines + sections)


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    text = whole_characters(value)
    is_verbatim = bool(re.search(r'["\\]', text)) and not _CONTROL.search(text)
    if "\n" not in text:
        return f"'{text}'" if is_verbatim and "'" not in text else _quoted(text)
    if is_verbatim and "'''" not in text:
        return f"'''\n{text}'''"
    return '"""\n{}"""'.format("\n".join(_quoted(line)[1:-1] for line in text.split("\n")))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
