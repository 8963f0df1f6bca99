"""The rotating log: one JSON object to a line, with credentials and personal data masked."""

import contextlib
import json
import logging
import os
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from scheduler.model.masking import Masker
from scheduler.system.folders import user_folder

log = logging.getLogger("sluiceway")
maskers: list[Masker] = []  # of the runs that are open


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        for masker in maskers or [Masker()]:
            fields = {
                k: masker.everything(v) if isinstance(v, str) else v for k, v in fields.items()
            }
        level = record.levelname.lower()
        return json.dumps({"time": time, "level": level, "pid": os.getpid(), **fields})


def log_path() -> Path:
    return user_folder("logs") / "sluiceway.log"


def start_log() -> None:
    """A log that cannot be written must not stop the work."""
    logging.raiseExceptions = False
    log.setLevel(logging.DEBUG if os.environ.get("SLUICEWAY_DEBUG") else logging.INFO)
    handler: logging.Handler = logging.NullHandler()
    with contextlib.suppress(OSError):
        log_path().parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        handler = RotatingFileHandler(log_path(), "a", 5_000_000, 3, "utf-8")
    handler.setFormatter(_Lines())
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
