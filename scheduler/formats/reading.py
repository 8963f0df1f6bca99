"""Opening any input as a source of jobs.

The first bytes tell a workbook, or something that holds no jobs, from text. `detect` names a
text's format, and that format's reader yields its items one by one. A reader only parses: whether
a job can run is for `config.job_checks`. A problem with one row is an item, and a problem that ends
the reading is Unreadable.

To add a format, write its reader, name it in `detect.TITLES`, and choose it in `_read`.
"""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO

from scheduler.formats.anthropic_batch import anthropic_records, anthropic_request
from scheduler.formats.bodies import bare_body
from scheduler.formats.command_list import read_commands
from scheduler.formats.curl import read_curl
from scheduler.formats.delimited import delimited_rows, find_separator
from scheduler.formats.detect import ANTHROPIC_DOCUMENT, TITLES, detect, kind_of_records
from scheduler.formats.har import read_har
from scheduler.formats.http_file import read_http
from scheduler.formats.job_lines import job_line
from scheduler.formats.json_rows import array_start, as_rows, decode_row
from scheduler.formats.openai_batch import openai_request
from scheduler.formats.records import Records, as_jobs, first_object, json_array, json_lines
from scheduler.formats.source import Source
from scheduler.formats.tables import Table
from scheduler.formats.template import Template
from scheduler.formats.text import LARGE, Text, Unreadable, named_errors
from scheduler.formats.url_list import read_urls, url_lines
from scheduler.formats.vegeta import json_target, read_targets
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec
from scheduler.store.parts import refuse_if_owned

_NOT_JOBS = {
    b"SQLite format 3": "it is a run file or a database; a run file continues with `resume`",
    b"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file: save it as xlsx or CSV",
    b"\x1f\x8b": "it is compressed: unpack it first",
    b"%PDF": "it is a PDF",
}
_ZIP = b"PK\x03\x04"


def open_source(origin: Input, options: ReadOptions, *, glance: bool = False) -> Source:
    """May block. Iterate over the items inside `named_errors` too.

    A `glance` is for showing the first rows at once. It may end early, so nothing is sent from it.
    """
    if options.format not in (None, *TITLES):
        raise InputError(f"there is no format {options.format!r}; choose from {', '.join(TITLES)}")
    with named_errors(origin):
        file = _open(origin)
        try:
            source = _read(file, origin, options, glance)
        except BaseException:
            file.close()
            raise
    source.close = file.close
    return source


def sheets_of(origin: Input, preferred: str | None) -> tuple[list[str], str | None]:
    """A workbook's sheets, and the one to show first. Any other input has none. May block."""
    with named_errors(origin), _open(origin) as file:
        if file.read(len(_ZIP)) != _ZIP:
            return [], None
        from scheduler.formats.workbook import Workbook

        book = Workbook(file, glance=True)
        return book.sheets, book.likeliest(preferred)


def _open(origin: Input) -> BinaryIO:
    if origin.data is not None:
        return io.BytesIO(origin.data)
    if origin.path:
        refuse_if_owned(origin.path)
    file = origin.path.open("rb") if origin.path else sys.stdin.buffer
    if origin.path and file.seekable():
        return file
    copy: Any = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    spooled: BinaryIO = copy
    return spooled


def _read(file: BinaryIO, origin: Input, options: ReadOptions, glance: bool) -> Source:
    magic, recipe = file.read(16), options.recipe
    for start, cause in _NOT_JOBS.items():
        if magic.startswith(start):
            raise Unreadable(cause)
    template = Template(recipe, origin, options) if recipe.is_set else None
    wanted = template.columns if template else ["url"]
    if options.format == "xlsx" or magic.startswith(_ZIP):
        from scheduler.formats.workbook import Workbook

        book = Workbook(file, glance=glance)
        rows = book.rows(sheet := book.choose(origin.name, options.sheet, wanted))
        source = _table("xlsx", Table(rows, wanted, book.notes, is_a_sheet=True), template)
        source.sheets, source.sheet, source.book = book.sheets, sheet, book
        return source
    # Postman saves a collection as UTF-8, so a stated encoding is meant for its table.
    text = Text(file, None if options.data else options.encoding)
    suffix = origin.path.suffix.lower() if origin.path else ""
    name = options.format or detect(text.head(), suffix, recipe)
    if name in ("csv", "tsv"):
        separator = "\t" if options.format == "tsv" else find_separator(text, wanted)
        name = "tsv" if separator == "\t" else "csv"
        source = _table(name, Table(delimited_rows(text, separator), wanted), template)
    elif name == "urls" and template:
        rows = chain([(0, ["url"])], ((line, [url]) for line, url in url_lines(text)))
        source = _table(name, Table(rows, wanted), template)
    elif reader := {"urls": read_urls, "har": read_har, "commands": read_commands}.get(name):
        source = Source(name, reader(text))
    elif name == "vegeta":
        source = Source(name, read_targets(text, origin, options))
    elif name in ("curl", "http"):
        source = (read_curl if name == "curl" else read_http)(text, origin, options)
    elif name == "postman":
        from scheduler.formats.postman.collection import read_collection

        source = read_collection(text, origin, options)
    else:
        source = _records(name, text, recipe, template, glance)
    if name != "postman" and (options.environment or options.data):
        raise Unreadable("an environment or a data table goes only with a Postman collection")
    if template and not source.templated and source.format != "bodies":
        raise Unreadable(
            f"it holds whole jobs ({TITLES[source.format]}), so it takes no URL, template, "
            "command or handler; a base URL supplies a missing host"
        )
    source.notes[:0], source.encoding, source.example = text.notes, text.encoding, text.example
    source.fraction_read = text.fraction_read
    return source


def _table(name: str, table: Table, template: Template | None) -> Source:
    source = Source(name, table.jobs(template), table.columns, notes=table.notes)
    source.templated, source.rows = template is not None, table.records()
    return source


def _records(
    name: str, text: Text, recipe: Recipe, template: Template | None, glance: bool
) -> Source:
    head = text.head().lstrip()
    records: Records
    start: Records = ()
    if ANTHROPIC_DOCUMENT.match(head):
        records = anthropic_records(text)
    elif name == "json" or head.startswith("["):
        start = array_start(text.head()) if glance and text.size > LARGE else ()
        records = start or json_array(text)
    elif head.partition("\n")[0].strip() == "{":
        records = [(1, text.whole().strip())]
    else:
        records = json_lines(text)
    records = iter(records)
    first = list(islice(records, 20))
    kind = kind_of_records(first, recipe) if name == "json" else name
    converters: dict[str, Callable[[str], JobSpec]] = {
        "jsonl": (lambda record: template.apply(decode_row(record))) if template else job_line,
        "openai-batch": openai_request,
        "anthropic-batch": anthropic_request,
        "vegeta-json": json_target,
        "bodies": partial(bare_body, recipe, template),
    }
    records = chain(first, records)
    templated = kind == "jsonl" and template is not None
    columns = list(first_object(first)) if templated else []
    source = Source(name if kind == "jsonl" else kind, as_jobs(records, converters[kind]), columns)
    source.templated, source.rows = templated, as_rows(records) if templated else None
    source.is_cut = bool(start)
    return source
