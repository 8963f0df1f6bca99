"""What the installers carry besides code: icons in each system's format, and licence notices."""

import re
import struct
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from PySide6.QtCore import QBuffer, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

ROOT = Path(__file__).resolve().parents[1]


def png(size: int) -> bytes:
    image, buffer = QImage(size, size, QImage.Format.Format_ARGB32), QBuffer()
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(str(ROOT / "resources" / "icon.svg")).render(painter)
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def ico() -> bytes:
    images = {size: png(size) for size in (16, 32, 48, 256)}
    head, offset = struct.pack("<3H", 0, 1, len(images)), 6 + 16 * len(images)
    for size, data in images.items():
        head += struct.pack("<4B2H2I", size % 256, size % 256, 0, 0, 1, 32, len(data), offset)
        offset += len(data)
    return head + b"".join(images.values())


def icns() -> bytes:
    images = {b"ic07": png(128), b"ic08": png(256), b"ic09": png(512)}
    body = b"".join(kind + struct.pack(">I", len(data) + 8) + data for kind, data in images.items())
    return b"icns" + struct.pack(">I", len(body) + 8) + body


def _needed(name: str, extras: set[str], found: dict[str, metadata.Distribution]) -> None:
    distribution = metadata.distribution(name)
    if found.setdefault(distribution.name, distribution) is distribution or extras:
        for need in map(Requirement, distribution.requires or ()):
            if not need.marker or any(need.marker.evaluate({"extra": e}) for e in {"", *extras}):
                _needed(need.name, need.extras, found)


def third_party_notices() -> str:
    found: dict[str, metadata.Distribution] = {}
    _needed("sluiceway", {"redis"}, found)
    python = [Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix)]
    own = next((p / "LICENSE.txt" for p in python if (p / "LICENSE.txt").exists()), None)
    parts = [
        f"Python {sys.version.split()[0]} (PSF-2.0)\n\n{own.read_text('utf-8') if own else ''}"
    ]
    for name in (
        "openssl",
        "libssl3",
        "libffi8",
        "libbz2-1.0",
        "liblzma5",
        "libexpat1",
        "libuuid1",
    ):
        if (notice := Path("/usr/share/doc", name, "copyright")).exists():
            parts.append(f"{name}\n\n{notice.read_text('utf-8')}")
    for name, each in sorted(found.items(), key=lambda pair: pair[0].lower()):
        stated = (
            each.metadata.get_all("License-Expression") or each.metadata.get_all("License") or [""]
        )
        files = (f for f in each.files or () if re.search("LICEN[SC]E|COPYING|NOTICE", f.name))
        texts = [Path(str(file.locate())).read_text("utf-8", "replace") for file in files]
        parts.append("\n\n".join([f"{name} {each.version} ({stated[0][:80]})", *texts]))
    return f"\n\n{'=' * 78}\n".join(parts)
