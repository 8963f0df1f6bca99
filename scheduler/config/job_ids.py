"""The one check that no two jobs of a run have the same id.

Ids are compared as text, so 1 and "1" are the same. A dict of a million ids would take over
100 MB, and stall the loop each time that it grew. This is a hash table in flat arrays instead: the
ids lie end to end in one buffer, and those that fall in one bucket are chained through their
numbers. The hash only picks the bucket; the verdict always comes from the text. The table is never
rebuilt: at a million jobs a chain holds one id, and in the largest file about twenty.
"""

from array import array
from collections.abc import Iterable
from itertools import count

from scheduler.model.errors import InputError

NO_FILE = 0  # the origin of jobs that were added one by one
_REMOVED = 1
_BUCKETS = 2**20
_END = b"\xff"  # of an id: UTF-8 has no such byte


class RepeatedId(InputError):
    """Another job has the id. The message says which."""


class UsedIds:
    """Every id of a run, with the file and line that first used it."""

    def __init__(self) -> None:
        self._names: list[str | None] = ["", None]  # of each origin; None once it is forgotten
        self._text = bytearray()
        self._latest = array("I", [0]) * _BUCKETS  # entry, by bucket
        # By entry. Entry 0 is unused, and ends every chain.
        self._earlier = array("I", [0])
        self._start = array("Q", [0])
        self._origin = array("I", [0])
        self._line = array("I", [0])

    def new_origin(self, name: str) -> int:
        """The number under which the ids of one reading of one file are added."""
        self._names.append(name)
        return len(self._names) - 1

    def forget(self, origins: Iterable[int]) -> None:
        """Free the ids of files that did not join the run after all."""
        for origin in origins:
            self._names[origin] = None

    def remove(self, id: str) -> None:
        """Its job has been given another."""
        if entry := self._find(id):
            self._origin[entry] = _REMOVED

    def choose(self, given: str | int | None, generated: str) -> str:
        """The id for a new job, which is not yet added. Raises RepeatedId if `given` is in use.

        A job with no id of its own is not at fault if `generated` is in use, so it gets a suffix.
        """
        if given is None:
            if not self._find(generated):
                return generated
            return next(id for n in count(2) if not self._find(id := f"{generated}-{n}"))
        id = str(given)
        if entry := self._find(id):
            name = self._names[self._origin[entry]]
            place = f"at {name}:{self._line[entry]}" if name else "by a job that came from no file"
            raise RepeatedId(f"the id {id!r} is already used {place}")
        return id

    def add(self, id: str, origin: int = NO_FILE, line: int = 0) -> bool:
        """False, with nothing added, if it is in use."""
        bucket = hash(id) % _BUCKETS
        if (latest := self._latest[bucket]) and self._find(id):
            return False
        self._latest[bucket] = len(self._start)
        self._earlier.append(latest)
        self._start.append(len(self._text))
        self._origin.append(origin)
        self._line.append(line)
        self._text += id.encode("utf-8", "surrogatepass") + _END
        return True

    def _find(self, id: str) -> int:
        """Its entry, or 0."""
        entry, text = self._latest[hash(id) % _BUCKETS], id.encode("utf-8", "surrogatepass") + _END
        while entry and not (
            self._text.startswith(text, self._start[entry])
            and self._names[self._origin[entry]] is not None
        ):
            entry = self._earlier[entry]
        return entry
