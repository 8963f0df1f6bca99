"""A pasted cURL command as a recipe. No file that it names is read."""

import re
from itertools import islice
from pathlib import Path

from scheduler.formats.captured import Reading
from scheduler.formats.curl import curl_items
from scheduler.formats.patterns import PLACEHOLDER
from scheduler.formats.source import BadRow
from scheduler.formats.text import MAX_LINE
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec, Part

LONGEST_COMMAND = 100_000
_START = re.compile(r"\s*+(?:```\w*+\s++)?(?:\$ ++)?curl(?:\.exe)?\s")
_FENCES = re.compile(r"\A\s*```\w*|```\s*\Z")
_QUOTED_HEADER = re.compile(r'(?<!\S)(?:-H|--header) *"[^"\n]*"')
_VARIABLE = re.compile(r"(?<!\\)\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_STAND_IN = re.compile(r"0sluiceway([0-9]+)blank")


def is_curl(text: str) -> bool:
    return bool(_START.match(text))


class _WithoutFiles(Reading):
    """A file can only be named as an upload, which the form then shows."""

    def find(self, name: str) -> Path:
        return Path(name)

    def size(self, name: str) -> int:
        return MAX_LINE + 1  # A body that large is left in its file.

    def read(self, name: str) -> bytes:
        raise ValueError(f"it would read the file {name[:80]!r}: paste what that holds instead")


def recipe_from_curl(text: str) -> tuple[Recipe, list[str]]:
    """With every header in the recipe, and notes for the user. Raises InputError."""
    if len(text) > LONGEST_COMMAND:
        raise InputError(f"a cURL command can have at most {LONGEST_COMMAND:,} characters")
    blanks: list[str] = []

    def hide(blank: re.Match[str]) -> str:  # To curl, braces are a list of URLs.
        blanks.append(blank[0])
        return f"0sluiceway{len(blanks) - 1}blank"

    def restored(part: str) -> str:
        by_number = {str(number): blank for number, blank in enumerate(blanks)}
        return _STAND_IN.sub(lambda found: by_number.get(found[1], found[0]), part)

    script = _QUOTED_HEADER.sub(_with_references, PLACEHOLDER.sub(hide, _FENCES.sub("", text)))
    reading = _WithoutFiles(Input("the command"), ReadOptions())
    first, *others = list(islice(curl_items(script, reading), 2)) or [BadRow(1, "it is empty")]
    if isinstance(first, BadRow):
        raise InputError(f"the cURL command cannot be used: {first.cause}")
    spec = first.spec
    if spec.body_base64:
        raise InputError("the cURL command cannot be used: its body is not text")
    recipe = Recipe(
        url=restored(spec.url or ""),
        method=spec.method,
        headers={name: restored(value) for name, value in (spec.headers or {}).items()},
        body=spec.body and restored(spec.body),
        upload=spec.body_file and restored(spec.body_file),
        form=[restored(_form_line(part)) for part in spec.multipart or ()],
    )
    more = ["Only its first request is used."] if others else []
    return recipe, [*_cautions(spec), *more, *reading.notes]


def _with_references(header: re.Match[str]) -> str:
    """A key in a shell variable, as API manuals write it, becomes a `${NAME}`."""
    return _VARIABLE.sub(lambda found: f"\\${{{found[1] or found[2]}}}", header[0])


def _form_line(part: Part) -> str:
    if part.file is not None:
        options = {"type": part.type, "filename": part.filename}
        usual = (None, "application/octet-stream", Path(part.file).name)
        stated = "".join(f";{key}={value}" for key, value in options.items() if value not in usual)
        return f"{part.name}=@{part.file}{stated}"
    value = part.value or ""
    if value.startswith("@") or len(value.splitlines()) > 1:
        raise InputError(f"the form's field {part.name[:40]!r} has several lines or begins with @")
    return f"{part.name}={value}"


def _cautions(spec: JobSpec) -> list[str]:
    files = [spec.body_file, *(part.file for part in spec.multipart or ())]
    keys = re.findall(r"\$\{(\w+)\}", " ".join((spec.headers or {}).values()))
    cautions = [f"It sends the file {name}." for name in files if name]
    cautions += [f"It sends your key {name}." for name in keys]
    if spec.timeout:
        cautions.append("Its time limit is left out: the lane's timeout applies.")
    return cautions
