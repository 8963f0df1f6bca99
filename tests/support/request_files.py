"""Files of whole requests, saved in the test's own folder so that they can name others."""

import contextlib
from pathlib import Path

from scheduler.formats.reading import open_source
from scheduler.formats.source import ParsedJob
from scheduler.model.inputs import Input, ReadOptions


def saved(text, name="requests"):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def notes_of(text):
    with contextlib.closing(open_source(Input.of(str(saved(text))), ReadOptions())) as source:
        assert all(isinstance(item, ParsedJob) for item in source.items)
        return source.notes
