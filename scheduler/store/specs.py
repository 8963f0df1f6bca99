"""Reading jobs as they start. Each call into SQLite gives up the GIL, so neighbours come along."""

from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile

_READ_AHEAD = 128
_SMALL = 8192  # characters; larger jobs stay on disk until they are needed
_MOST_KEPT = 2048
_NEIGHBOURS = (
    "SELECT group_concat(job || ' ' || spec, char(31)) FROM jobs"
    f" WHERE job > ?1 AND job <= ?1 + {_READ_AHEAD} AND length(spec) < {_SMALL}"
)


class SpecReader:
    """Gives the stored JSON of jobs, and reads ahead while they are asked for in order."""

    def __init__(self, file: RunFile) -> None:
        self._file = file
        self._ahead: dict[int, str] = {}
        self._read_up_to = -1

    def text_of(self, job: int) -> str:
        if (text := self._ahead.pop(job, None)) is not None:
            return text
        text = self._file.value("SELECT spec FROM jobs WHERE job = ?", job)
        if text is None:
            raise DamagedRunFile(self._file.path, f"job {job} is missing")
        in_order = 0 < job - self._read_up_to <= 8
        if in_order:
            if len(self._ahead) > _MOST_KEPT:
                self.forget()
            joined = self._file.value(_NEIGHBOURS, job)
            for entry in joined.split("\x1f") if joined else ():
                number, _, spec = entry.partition(" ")
                self._ahead[int(number)] = spec
            self._read_up_to = job + _READ_AHEAD
        elif not 0 <= self._read_up_to - job < _READ_AHEAD:
            self._read_up_to = job
        return str(text)

    def forget(self) -> None:
        """Call it when a job's row changes."""
        self._ahead.clear()
