"""Finding jobs by what only the run file knows of them. It may block, and suits any thread."""

import contextlib
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.store.batches import jobs_in_file_order
from scheduler.store.file import RunFile
from scheduler.store.schema import COMMITTED


def jobs_in_flight(file: RunFile, start: float, end: float) -> NDArray[np.int32]:
    """At some moment between two times. An attempt without an end counts until `end`."""
    where = "started <= ?2 AND coalesce(ended, ?2) >= ?1"
    return _numbers(file, f"SELECT DISTINCT job FROM attempts WHERE {where}", start, end)


def jobs_in_order_of_id(file: RunFile) -> NDArray[np.int32]:
    """Shorter ids come first, so that 9 is before 10. Generated ones stay with their batch."""
    batch = "iif(id GLOB '[0-9]*:[0-9]*', CAST(id AS INTEGER), 0)"
    return _numbers(file, f"SELECT job FROM jobs ORDER BY {batch}, length(id), id")


def places_in_files(file: RunFile) -> NDArray[np.int32]:
    """For each job, its place in the order of the input. Empty if that is its number."""
    with contextlib.closing(file.another_reader()) as reader:
        jobs = jobs_in_file_order(reader)
    if jobs is None or (jobs[1:] > jobs[:-1]).all():
        return np.empty(0, np.int32)
    places = np.zeros(jobs.max() + 1, np.int32)
    places[jobs] = np.arange(len(jobs), dtype=np.int32)
    return places


def jobs_with_ids(file: RunFile, ids: Sequence[str]) -> dict[str, int]:
    """If a script has used an id twice, it stands for the later job."""
    select = f"""
        SELECT id, job FROM jobs j
        WHERE id IN (SELECT value FROM json_each(?)) AND {COMMITTED} ORDER BY job"""
    with contextlib.closing(file.another_reader()) as reader:
        return dict(reader.rows(select, json.dumps(ids)))


def _numbers(file: RunFile, select: str, *parameters: object) -> NDArray[np.int32]:
    with contextlib.closing(file.another_reader()) as reader:
        return reader.job_numbers(select, *parameters)
