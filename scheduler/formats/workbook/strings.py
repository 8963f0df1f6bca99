"""The texts that a workbook's cells share. A large workbook has millions."""

from array import array
from collections.abc import Sequence
from typing import Any

from scheduler.formats.workbook.archive import Archive, elements, rich_text


class SharedStrings(Sequence[str]):
    """They are packed, and are read from the archive only as far as they are asked for."""

    def __init__(self, archive: Archive, path: str) -> None:
        self._unread = map(rich_text, elements(archive.chunks(path), 1))
        self._packed, self._ends = bytearray(), array("I", [0])

    def read_all(self) -> None:
        """After this it needs no archive, and any thread may use it."""
        self._read_to(None)

    def __len__(self) -> int:
        self.read_all()
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        ends = self._ends
        if index + 1 >= len(ends):
            self._read_to(index)
        if index < 0:
            raise IndexError(index)
        return self._packed[ends[index] : ends[index + 1]].decode()

    def _read_to(self, index: int | None) -> None:
        for text in self._unread:
            self._packed += text.encode()
            self._ends.append(len(self._packed))
            if len(self._ends) - 2 == index:
                return
