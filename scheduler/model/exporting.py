"""Where a run's results go, and in what form."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.model.errors import InputError
from scheduler.model.json_fields import parse_path

STDOUT = Path("-")
LINE_FORMATS = ("jsonl", "openai-batch")
TABLE_FORMATS = ("csv", "tsv", "xlsx")
EXPORT_FORMATS = (*LINE_FORMATS, *TABLE_FORMATS, "html", "failures")
FORMAT_OF_SUFFIX = {f".{name}": name for name in ("jsonl", *TABLE_FORMATS, "html")}
FORMAT_OF_SUFFIX[".htm"] = "html"
_NOT_WRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".pdf", ".parquet")


@dataclass(slots=True)
class Export:
    """A file of results. Making one raises InputError if it makes no sense.

    By default the format follows the extension. `picks` are fields of a JSON reply to add, and
    `compare_with` is a second run for a report. `load_tests` chooses by number among the run's
    load tests, of which a report compares the others with the first.
    """

    path: Path
    format: str = ""
    picks: list[str] = field(default_factory=list)
    compare_with: Path | None = None
    load_tests: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        suffix = self.path.suffix.lower()
        if suffix in _NOT_WRITTEN and self.format in ("", "failures"):
            raise InputError(f"{self.path}: results can be .jsonl, .csv, .tsv, .xlsx or .html")
        self.format = self.format or FORMAT_OF_SUFFIX.get(suffix, "jsonl")
        for path in self.picks:
            try:
                parse_path(path)
            except ValueError as error:
                raise InputError(str(error)) from None

    @property
    def table_format(self) -> str | None:
        """None unless it is a table, as failures are when their file is named as one."""
        by_name = FORMAT_OF_SUFFIX.get(self.path.suffix.lower())
        name = by_name if self.format == "failures" else self.format
        return name if name in TABLE_FORMATS else None

    @property
    def is_stream(self) -> bool:
        """Standard output, a device or a pipe, which must be written to and never replaced."""
        named = str(self.path) in ("-", os.devnull, "/dev/stdout", "/dev/stderr")
        return named or (self.path.exists() and not self.path.is_file())
