"""Media types by the extensions of files."""

import mimetypes
from pathlib import Path

# Python's own table, so that a file has the same type on every machine.
MEDIA_TYPES = mimetypes.MimeTypes()
_OFFICE = "application/vnd.openxmlformats-officedocument"
for _extension, _kind in {  # Python 3.11 lacks these, and APIs for sound and documents ask.
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".flac": "audio/flac",
    ".jsonl": "application/x-ndjson",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
    ".ogg": "audio/ogg",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".xml": "application/xml",
}.items():
    MEDIA_TYPES.add_type(_kind, _extension)


def media_type_of(name: str) -> str:
    kind, packed = MEDIA_TYPES.guess_type(Path(name).name)
    return kind if kind and not packed else "application/octet-stream"
