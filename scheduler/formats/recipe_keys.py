"""Keeping keys out of recipe files, which are meant to be passed around."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise

from scheduler.formats.patterns import PLACEHOLDER
from scheduler.formats.recipe_layout import Layout
from scheduler.formats.template import split_command
from scheduler.model.credentials import TOKEN_SHAPES, credential_words, is_credential
from scheduler.model.masking import MASK, Masker
from scheduler.model.settings import SettingError

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key) ", re.IGNORECASE)
_SHELL_VARIABLE = re.compile(r"\$\{?[A-Za-z_]\w*\}?")
_TOO_SHORT_FOR_A_KEY = re.compile(r"[?&;](?:key|sig|auth)=[^&#\s]{1,7}(?![^&#\s])", re.IGNORECASE)
_KEY_BESIDE_A_BLANK = re.compile(r"(?=[\w+/.~-]{0,200}\d)[\w+/.~-]{8,}")
_IN_A_HEADER = "Send it in a header, as ${NAME}, or take it from a {{column}}"


def with_references(headers: Mapping[str, str], owner: str) -> dict[str, str]:
    """Each typed key gives way to a `${NAME}` that is made of `owner` and the header's name."""
    kept = dict(headers)
    for name, value in headers.items():
        if is_typed_key(name, value):
            kept[name] = scheme_of(value) + reference_for(owner, name)
    return kept


def scheme_of(value: str) -> str:
    """What a header has before its key, such as `Bearer `, or nothing."""
    return found[0] if (found := _SCHEME.match(value)) else ""


def reference_for(owner: str, header: str) -> str:
    variable = re.sub(r"[^A-Z0-9]+", "_", f"{owner} {header}".upper()).strip("_")
    return f"${{{'KEY_' * variable[:1].isdigit()}{variable}}}"


def refuse_keys(layout: Layout) -> None:
    """Raises SettingError, which does not repeat the key."""
    for place, advice in _places_with_keys(layout):
        raise SettingError(place, f"it seems to hold a key, which a recipe cannot. {advice}")


def _places_with_keys(layout: Layout) -> Iterator[tuple[str, str]]:
    kind, table = ("model", layout.model) if layout.model else ("request", layout.request)
    for name, value in table.headers.items() if table else ():
        if is_typed_key(name, value) or has_token(value):
            advice = "Write ${NAME} in its place, and set NAME in the environment or the keyring"
            yield f"{kind}.headers.{name}", advice
    if table and holds_key(table.base_url or ""):
        yield f"{kind}.base_url", "Send it in a header, as ${NAME}"
    if model := layout.model:  # Prose may well speak of passwords, so only a key's shape counts.
        texts = {"prompt": model.prompt, "system": model.system, "name": model.name}
        yield from ((f"model.{key}", "Take it out") for key in texts if has_token(texts[key]))
    if request := layout.request:
        texts = {"url": request.url or "", "body": request.body or ""}
        texts["form"] = "&".join(request.form)
        yield from ((f"request.{key}", _IN_A_HEADER) for key in texts if holds_key(texts[key]))
    if layout.command:
        line = _SHELL_VARIABLE.sub("{{x}}", layout.command.command)
        options = (value for _, value in credential_words(split_command(line)))
        if holds_key(line) or any(value and "{{" not in value for value in options):
            yield "command.command", "Let the program read it from the environment"


def is_typed_key(name: str, value: str) -> bool:
    is_filled_later = REFERENCE.search(value) or PLACEHOLDER.search(value)
    return bool(value.strip()) and not is_filled_later and is_credential(name, value)


def masked_header(name: str, value: str) -> str:
    """One with blanks keeps them, and loses what looks like a key between them."""
    if REFERENCE.search(value) or not is_credential(name, value):
        return value
    if is_typed_key(name, value):
        return MASK
    return around_blanks(partial(_KEY_BESIDE_A_BLANK.sub, MASK), value)


def around_blanks(change: Callable[[str], str], text: str) -> str:
    starts = [0, *(edge for blank in PLACEHOLDER.finditer(text) for edge in blank.span())]
    parts = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    return "".join(part if n % 2 else change(part) for n, part in enumerate(parts))


def has_token(text: str) -> bool:
    """A name such as `pk_customer_orders_table` has the shape, but no digit and no capital."""
    return any(re.search("[0-9A-Z]", found) for found in TOKEN_SHAPES.findall(text))


def holds_key(text: str) -> bool:
    """A value that has a blank in it is the row's, so each piece is judged by itself."""
    if has_token(text):
        return True
    pieces = PLACEHOLDER.split(TOKEN_SHAPES.sub("x", _TOO_SHORT_FOR_A_KEY.sub("", text)))[::2]
    return any(Masker().credentials(piece) != piece for piece in pieces)
