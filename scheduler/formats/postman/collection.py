"""Reading a Postman collection: a job for each request, and for each row of a data table."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from scheduler.formats.cells import SheetCell
from scheduler.formats.escapes import as_text
from scheduler.formats.postman.notes import listed, notes_on
from scheduler.formats.postman.outline import Outline, Saved
from scheduler.formats.postman.requests import build
from scheduler.formats.postman.schema import Entry
from scheduler.formats.postman.scripts import Scripts
from scheduler.formats.postman.secrets import is_secret, without_secrets
from scheduler.formats.postman.side_files import read_data, read_environment
from scheduler.formats.postman.urls import spellings
from scheduler.formats.postman.variables import CLOCKS, USE, Filler, Variables
from scheduler.formats.source import BadRow, Item, ParsedJob, Source
from scheduler.formats.template import column_key, whole_priority
from scheduler.formats.text import Text
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec, normalize, origin_of, raw_json


def read_collection(text: Text, origin: Input, options: ReadOptions) -> Source:
    return _Collection(Outline(text.whole()), options).source


class _Collection:
    """A collection with its variables. The notes of its `source` grow as the items are read."""

    def __init__(self, outline: Outline, options: ReadOptions) -> None:
        self._options = options
        self._requests = [each for each in outline.requests if isinstance(each, Saved)]
        self._unreadable = [each for each in outline.requests if isinstance(each, BadRow)]
        scripts = Scripts(outline.events)
        environment = read_environment(options.environment) if options.environment else []
        saved = [*outline.variables, *environment]
        self._variables = Variables(options.variables, saved, scripts.setters)
        entries = self._variables.saved | {
            name: replace(self._variables.saved.get(name, Entry(name)), value=value)
            for name, value in options.variables.items()
        }
        self._secrets = {n: entry.text for n, entry in entries.items() if is_secret(n, entry)}
        self._used: set[str] = set()
        self._without_key: dict[str, None] = {}
        self.source = Source("postman", self._items(), notes=[*notes_on(self._requests, scripts)])

    def _items(self) -> Iterator[Item]:
        yield from self._unreadable
        data = self._options.data
        if data is None or not self._requests:
            yield from self._jobs({}, "")
        else:
            for line, row in read_data(data, self._names_in_use(), self._options, self.source):
                if isinstance(row, str):
                    yield BadRow(self._requests[0].line, f"{data}:{line}: {row}")
                else:
                    yield from self._jobs(row, f" with {data}:{line}")
        self.source.notes += self._notes_on_values()

    def _names_in_use(self) -> set[str]:
        """Those that a column could fill."""
        saved, given = self._variables.saved, self._variables.given
        requests = [(each.request, each.auth) for each in self._requests]
        values = [entry.value for entry in saved.values()]
        stored = bytes(raw_json([requests, values])).decode()
        texts = [stored, *given.values(), *self._options.recipe.headers.values()]
        return set(USE.findall("\n".join(texts))) - given.keys()

    def _jobs(self, row: dict[str, Any], place: str) -> Iterator[Item]:
        for number, saved in enumerate(self._requests, 1):
            filler = Filler(self._variables, row)
            try:
                spec = self._job(saved, filler, row)
                if row:
                    self._apply_columns(spec, row, number)
                yield ParsedJob(saved.line, spec)
            except ValueError as error:
                cause = without_secrets(str(error), self._secrets_in(filler))
                yield BadRow(saved.line, f"{saved.title}{place}: {cause}")

    def _job(self, saved: Saved, filler: Filler, row: dict[str, Any]) -> JobSpec:
        spec, lacks_key, key = build(saved, filler, self._options.recipe)
        secrets = [filler.text(value) for value in self._secrets_in(filler).values()]
        if key and key in spec.masked(Masker()).summary() + str(Masker().pairs(spec.headers or {})):
            secrets.append(key)  # It is under a name that does not look like a key's.
        spec.secrets = [each for value in secrets if value for each in spellings(value)] or None
        # These are checked again later, but by then the request's name and its row are not known.
        normalize(JobSpec(url=spec.url, method=spec.method, headers=spec.headers))
        if spec.url and not spec.url.startswith("/"):
            origin_of(spec.url)
        *folders, name = saved.names
        cells = {
            key: str(cell) if isinstance(cell, SheetCell) else cell for key, cell in row.items()
        }
        spec.meta = raw_json(cells | {"postman_folder": "/".join(folders), "postman_request": name})
        self._used |= filler.used
        if lacks_key:
            self._without_key[saved.title] = None
        return spec

    def _secrets_in(self, filler: Filler) -> dict[str, str]:
        return {name: text for name, text in self._secrets.items() if name in filler.used}

    def _apply_columns(self, spec: JobSpec, row: dict[str, Any], number: int) -> None:
        recipe = self._options.recipe
        if recipe.id_column:
            spec.id = _cell(row, recipe.id_column)
            if spec.id and len(self._requests) > 1:
                spec.id += f":{number}"
        if recipe.priority_column and (text := _cell(row, recipe.priority_column)):
            spec.priority = whole_priority(text)

    def _notes_on_values(self) -> Iterator[str]:
        saved = self._used - self._variables.given.keys()
        if stale := saved & self._variables.setters.keys():
            yield f"A script would set {_shown(stale)}. The saved value is sent instead."
        if clocks := saved & CLOCKS.keys():
            yield f"The time in {_shown(clocks)} is when the file was read, not when a job is sent."
        if self._without_key:
            yield (
                f"The credential of {listed(self._without_key)} is empty, so it is left out. The "
                "run's own key is used if it has one."
            )
        if secrets := self._used & self._secrets.keys():
            yield (
                f"The run file will hold the value of {_shown(secrets)}, as a part of the jobs. To "
                "keep a key out, give its variable an empty value and give the run its own header."
            )


def _shown(names: set[str]) -> str:
    return listed(f"{{{{{name}}}}}" for name in sorted(names))


def _cell(row: dict[str, Any], column: str) -> str:
    for name, value in row.items():
        if column_key(name) == column_key(column):
            return as_text(value)
    raise ValueError(f"the row has no {column!r}")
