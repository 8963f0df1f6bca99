"""The pictures, documents and sounds in a prompt, whose tokens do not follow from their bytes."""

import base64
import io
import re
from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

_PICTURES = ("image", "imageurl", "inputimage")
_SOUNDS = ("inputaudio", "audiourl")
_OTHERS = ("document", "documenturl", "file", "inputfile", "videourl")
_DATA_URL = re.compile(r"data:([^,]{0,200});base64,")

# For the token limit: what is usual. Servers scale a large picture down.
_PIXELS_PER_TOKEN = 750
_SMALLEST_PICTURE, _USUAL_PICTURE, _LARGEST_PICTURE = 85, 1_600, 4_800
_LETTERS_PER_TOKEN_OF_TEXT = 4  # in base64
_LETTERS_PER_TOKEN = 30  # of anything else; it is rough, and replies correct it
# For a budget: what the dearest models count.
_DEAREST_PICTURE = 50_000
_FEWEST_PIXELS_PER_TOKEN = 256


class Attachment(NamedTuple):
    """One part of a prompt that is not text."""

    length: int  # of its base64, which is 0 if the prompt only names it
    likely_tokens: int
    most_tokens: int | None  # None if there is no telling


def plain_name(name: object) -> str:
    """In lower case and without underscores, so that maxTokens is max_tokens."""
    return str(name).lower().replace("_", "")


def attachments_of(body: dict[str, Any]) -> Iterator[Attachment]:
    pending: list[Any] = [body.get(key) for key in ("messages", "contents", "input", "system")]
    pending.append({"images": body.get("images")})
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, dict):
            names, kind = set(map(plain_name, part)), plain_name(part.get("type"))
            if kind in (*_PICTURES, *_SOUNDS, *_OTHERS) or "inlinedata" in names:
                yield _attachment(kind, part)
            elif "filedata" in names and "type" not in names:
                yield Attachment(0, 0, None)
            elif len(part) == 1 and isinstance(picture := part.get("image"), dict):  # Bedrock's
                yield _attachment("image", picture)
            elif isinstance(images := part.get("images"), list):  # Ollama's
                yield from (_picture(each if isinstance(each, str) else "") for each in images)
            else:
                pending += part.values()


def _attachment(kind: str, part: dict[str, Any]) -> Attachment:
    media_type, data = _inline(part)
    if not data:
        return Attachment(0, _USUAL_PICTURE if kind in _PICTURES else 0, None)
    if kind in _PICTURES or media_type.startswith("image/"):
        return _picture(data)
    most = len(data) if kind in _SOUNDS else None
    letters = _LETTERS_PER_TOKEN_OF_TEXT if media_type.startswith("text/") else _LETTERS_PER_TOKEN
    return Attachment(len(data), ceil(len(data) / letters), most)


def _inline(part: dict[str, Any]) -> tuple[str, str]:
    """The media type and the base64 that a part holds, itself or one level down."""
    for table in (part, *(value for value in part.values() if isinstance(value, dict))):
        texts = {plain_name(key): text for key, text in table.items() if isinstance(text, str)}
        for text in texts.values():
            if url := _DATA_URL.match(text):
                return url[1], text[url.end() :]
        data = texts.get("data") or texts.get("bytes") or texts.get("filedata")
        if data and texts.get("type") != "text":
            return texts.get("mediatype") or texts.get("mimetype", ""), data
    return "", ""


def _picture(data: str) -> Attachment:
    if (pixels := _pixels(data)) is None:
        return Attachment(len(data), _USUAL_PICTURE, _DEAREST_PICTURE + len(data))
    likely = min(max(ceil(pixels / _PIXELS_PER_TOKEN), _SMALLEST_PICTURE), _LARGEST_PICTURE)
    return Attachment(len(data), likely, max(_DEAREST_PICTURE, pixels // _FEWEST_PIXELS_PER_TOKEN))


def _pixels(data: str) -> int | None:
    import imagesize  # type: ignore[import-untyped]  # Few runs need it.

    try:
        # This takes either alphabet, and padding to spare.
        picture = base64.urlsafe_b64decode(data + "==")
    except ValueError:
        return None
    width, height = imagesize.get(io.BytesIO(picture), exif_rotation=False)
    return int(width * height) if width > 0 and height > 0 else None
