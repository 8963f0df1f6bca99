"""Load tests from before format 4, as records and samples of today."""

import zlib
from collections.abc import Iterator
from math import inf, isnan

import numpy as np
from msgspec.structs import replace

from scheduler.analysis.load.earlier import record_of_result
from scheduler.formats.sample_rows import UNKNOWN_CAUSE
from scheduler.model.arrays import Floats
from scheduler.model.history import History
from scheduler.model.load_record import LoadRecord, Timeline
from scheduler.model.load_result import LoadResult, LoadStep, stored_results
from scheduler.model.load_samples import SAMPLE, Cause, Samples
from scheduler.model.samples import COLUMN
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.load_tests import count_earlier_samples, earlier_samples
from scheduler.store.packing import unmeasured

_MOMENTS = 200
# What a status of -1, -2 and so on stood for.
_NO_REPLY = np.array(
    [Cause.TIMEOUT, Cause.CONNECT, Cause.RESET, Cause.STOPPED, Cause.TOO_LARGE, Cause.UNSENT]
)


def earlier_records(file: RunFile) -> list[LoadRecord]:
    try:
        kept = {n: fields for n, fields in enumerate(file.meta(meta.EXPERIMENTS), 1) if fields}
        results = zip(kept, stored_results([*kept.values()]), strict=True)
        return [_with_plots(file, record_of_result(number, each)) for number, each in results]
    except DamagedRunFile:
        raise
    except (ValueError, IndexError, zlib.error) as error:
        raise DamagedRunFile(file.path, f"its load tests: {error}") from None


def count_sent(result: LoadResult) -> int:
    return sum(step.sent for step in result.steps or [result])


def samples_of_earlier(file: RunFile, record: LoadRecord) -> Iterator[Samples]:
    """Steps did not overlap, so their counts say which a sample is of."""
    steps = record.result.steps or [record.result]
    ends = np.cumsum([step.sent for step in steps])
    loads = np.array([step.setting for step in steps], float)
    went_by_status = np.array([_went_by_status(step) for step in steps])
    # Any surplus comes first. It is of a test that crashed, and left its number to this one.
    position = min(ends[-1] - count_earlier_samples(file, record.number), 0)
    for rows in earlier_samples(file, record.number):
        places = position + np.arange(len(rows))
        position += len(rows)
        due, sent, ended, status = rows[places >= 0].T
        stage = np.searchsorted(ends, places[places >= 0], "right")
        samples = unmeasured(len(due), SAMPLE)
        samples["due"], samples["waited"], samples["took"] = due, sent - due, ended - sent
        samples["stage"], samples["load"], samples["request"] = stage, loads[stage], 0
        samples["status"] = np.maximum(status, 0)
        samples["cause"] = np.select(
            [status < 0, ~went_by_status[stage], (status >= 200) & (status < 400)],
            [_NO_REPLY.take(-1 - status.astype(int), mode="clip"), UNKNOWN_CAUSE, Cause.OK],
            Cause.STATUS,
        )
        yield samples


def _went_by_status(step: LoadStep) -> bool:
    """Otherwise a `success` rule judged some replies, and the samples do not say which."""
    good = (n for name, n in step.statuses.items() if name.isdigit() and 200 <= int(name) < 400)
    return sum(good) == step.succeeded and not any("not_success" in name for name in step.statuses)


def _with_plots(file: RunFile, record: LoadRecord) -> LoadRecord:
    if not (data := file.meta(meta.experiment_history(record.number))):
        return record
    history = History.from_bytes(data)
    detail = replace(record.detail, timeline=_timeline(history))
    return replace(record, began=history.first_time, detail=detail)


def _timeline(history: History) -> Timeline:
    if not (length := history.length):
        return Timeline()
    rows = history.read(-inf, inf, length / _MOMENTS).samples
    times = rows[:, COLUMN["time"]] - rows[0, COLUMN["time"]]
    edges, step = np.linspace(0, length, int(np.clip(length, 4, _MOMENTS)) + 1, retstep=True)
    latest = np.searchsorted(times, edges[1:], "right") - 1

    def per_second(name: str) -> Floats:
        return np.diff(np.interp(edges, times, rows[:, COLUMN[name]])) / step

    def measured(name: str) -> list[float | None]:
        return [None if isnan(value) else value for value in rows[latest, COLUMN[name]].tolist()]

    nothing: list[float | None] = [None] * len(latest)
    return Timeline(
        seconds=(edges[1:] - step / 2).tolist(),
        offered=nothing,
        throughput=per_second("succeeded").tolist(),
        failures=(per_second("failed") + per_second("throttled")).tolist(),
        active=rows[latest, COLUMN["active"]].tolist(),
        p50=measured("p50"),
        p95=measured("p95"),
        first_token_p95=nothing,
        between_tokens_p50=nothing,
        output_tokens_per_second=nothing,
    )
