"""Where a run's results go, and in what form."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.model.errors import InputError
from scheduler.model.json_fields import parse_path

STDOUT = Path("-")
LINE_FORMATS = ("jsonl", "openai-batch")
EXPORT_FORMATS = (*LINE_FORMATS, "csv", "tsv", "xlsx", "html", "failures")
_BY_SUFFIX = {".csv": "csv", ".tsv": "tsv", ".xlsx": "xlsx", ".html": "html", ".htm": "html"}


@dataclass(slots=True)
class Export:
    """A file of results. Making one raises InputError if it makes no sense.

    By default the format follows the extension. `picks` are fields of a JSON reply to add, and
    `compare_with` is a second run for a report.
    """

    path: Path
    format: str = ""
    picks: list[str] = field(default_factory=list)
    compare_with: Path | None = None

    def __post_init__(self) -> None:
        suffix = self.path.suffix.lower()
        if suffix in (".xls", ".ods", ".pdf", ".parquet") and not self.format:
            raise InputError(f"{self.path}: results can be .jsonl, .csv, .tsv, .xlsx or .html")
        self.format = self.format or _BY_SUFFIX.get(suffix, "jsonl")
        for path in self.picks:
            try:
                parse_path(path)
            except ValueError as error:
                raise InputError(str(error)) from None

    @property
    def is_stream(self) -> bool:
        """Standard output, a device or a pipe, which must be written to and never replaced."""
        named = str(self.path) in ("-", os.devnull, "/dev/stdout", "/dev/stderr")
        return named or (self.path.exists() and not self.path.is_file())
