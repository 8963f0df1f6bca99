"""What a load test is in a run file, and how it gets there.

Its samples wait in memory, and are committed with its next record. So the two agree at any moment,
for a reader as after a crash. They are packed on the writer's thread.
"""

import json
import os
import sqlite3
from typing import Any, TypeVar

import msgspec
import numpy as np

from scheduler.model.load_profile import Profile, Stage
from scheduler.model.load_samples import Samples
from scheduler.store.meta import experiment_history
from scheduler.store.packing import pack

T = TypeVar("T")
# For each request of a test's mix: its index among the endpoints, and its line in its file or 0.
REQUEST = np.dtype([("endpoint", "<i4"), ("line", "<i4")])
_CHUNK = 32_768  # samples
_TICK = 2.0**-22  # Finer parts of a second are noise, which would take a third of the room.
_TIMES = ("due", "waited", "took", "first_token", "between_tokens")
_PLACES = {
    "load_tests": "number",
    "load_set_ups": "number",
    "load_samples": "test",
    "samples": "experiment",
}


def encoded(value: object) -> str:
    """Unlike msgspec's JSON, it keeps NaN, and the bytes of a file name that are not text."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=_plain), separators=(",", ":"))


def decoded(text: str, shape: type[T]) -> T:
    """Fields that a later version has added are passed over. Raises ValueError."""
    fields = json.loads(text, object_hook=_with_known_profile)
    return msgspec.convert(fields, shape, dec_hook=lambda kind, value: kind(value))


def _plain(value: Any) -> object:
    return value.item() if isinstance(value, np.generic) else os.fspath(value)


def _with_known_profile(fields: dict[str, Any]) -> dict[str, Any]:
    """A profile refuses unknown fields, since in a file of the user's they are slips."""
    if isinstance(profile := fields.get("profile"), dict) and "stages" in profile:
        profile["stages"] = [_known(stage, Stage) for stage in profile["stages"]]
        fields["profile"] = _known(profile, Profile)
    return fields


def _known(fields: dict[str, Any], shape: type[msgspec.Struct]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in shape.__struct_fields__}


def write_set_up(
    number: int,
    test: str,
    endpoints: list[str],
    endpoint_of: list[int],
    lines: list[int],
    db: sqlite3.Connection,
) -> None:
    requests = np.empty(len(endpoint_of), REQUEST)
    requests["endpoint"], requests["line"] = endpoint_of, lines
    row = (number, test, encoded(endpoints), pack(requests))
    db.execute("INSERT OR REPLACE INTO load_set_ups VALUES (?, ?, ?, ?)", row)


def delete_test(number: int, db: sqlite3.Connection) -> None:
    for table, column in _PLACES.items():
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", (number,))
    db.execute("DELETE FROM meta WHERE key = ?", (experiment_history(number).name,))


class WaitingSamples:
    """The samples of one load test since its last record."""

    def __init__(self, test: int) -> None:
        self.count = 0
        self.lost = 0  # for which there was no room
        self._test = test
        self._chunks: list[list[Samples]] = []
        self._room = 0  # in the last chunk

    def add(self, samples: Samples) -> None:
        if self._room <= 0:
            self._chunks.append([])
            self._room = _CHUNK
        self._chunks[-1].append(samples)
        self._room -= len(samples)
        self.count += len(samples)

    def write(self, db: sqlite3.Connection) -> None:
        insert = "INSERT INTO load_samples VALUES (NULL, ?, ?, ?)"
        for parts in self._chunks:
            samples = np.concatenate(parts)
            for name in _TIMES:
                samples[name] = np.rint(samples[name] / _TICK) * _TICK
            db.execute(insert, (self._test, len(samples), pack(samples)))
        if self.lost:
            db.execute(insert, (self._test, self.lost, None))
