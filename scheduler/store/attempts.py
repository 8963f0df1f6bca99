"""A run's attempts as figures, for the timeline, the diagnosis and the audit."""

import json
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

import msgspec

from scheduler.model.settings import Settings, settings_from
from scheduler.model.token_times import TokenTimes
from scheduler.store.file import RunFile
from scheduler.store.schema import AttemptRow


class Timing(msgspec.Struct, gc=False):
    """An attempt that ended. `started` is since the epoch, and the other times are lengths."""

    serial: int
    job: int
    lane: str
    slot: int
    started: float
    waited: float
    first_byte: float  # negative if there was none
    took: float
    backoff: float
    tokens: int
    verdict: str
    phases: str  # JSON, or empty


class LimitUse(msgspec.Struct, gc=False):
    """What an attempt took of its lane's limits, and when."""

    lane: str
    started: float
    ended: float
    requests: int
    input_tokens: int
    output_tokens: int


class SettingsChange(NamedTuple):
    """The settings that were in force from `time` until the next change."""

    time: float
    settings: Settings


def latest_timings(file: RunFile, most: int) -> Iterator[Timing]:
    """In the order in which they started."""
    select = """
        SELECT * FROM (
            SELECT serial, job, lane, slot, started, started - queued,
                   coalesce(first_byte - started, -1), ended - started, backoff,
                   charged_input + charged_output, verdict, phases
            FROM attempts WHERE ended IS NOT NULL ORDER BY serial DESC LIMIT ?
        ) ORDER BY started"""
    return starmap(Timing, file.rows(select, most))


def successful_latencies(file: RunFile) -> Iterator[list[float]]:
    """In seconds, many at a time."""
    select = "SELECT ended - started FROM attempts WHERE verdict = 'SUCCEEDED'"
    return ([took for (took,) in chunk] for chunk in file.chunks(50_000, select))


def successful_streams(file: RunFile) -> Iterator[list[tuple[float, float | None]]]:
    """The time to the first token and between tokens, many at a time."""
    select = """
        SELECT first_token - started, coalesce(last_token, first_token) - started,
               coalesce(pieces, 1), output_tokens
        FROM attempts LEFT JOIN streams USING (serial)
        WHERE verdict = 'SUCCEEDED' AND first_token IS NOT NULL"""
    for chunk in file.chunks(5_000, select):
        yield [(times[0], TokenTimes(*times).gap(counted)) for *times, counted in chunk]


def token_times(file: RunFile, attempt: AttemptRow) -> TokenTimes | None:
    """None unless it was streamed. Before format 4, only the first token was timed."""
    rest = file.row("SELECT last_token, pieces FROM streams WHERE serial = ?", attempt.serial)
    return TokenTimes(attempt.first_token, *rest) if rest and attempt.first_token else None


def limit_uses(file: RunFile) -> Iterator[LimitUse]:
    """Of every attempt that was not withdrawn, in the order in which they started."""
    select = """
        SELECT lane, started, coalesce(ended, started), requests, charged_input, charged_output
        FROM attempts WHERE verdict != 'WITHDRAWN' ORDER BY started"""
    return starmap(LimitUse, file.rows(select))


def settings_changes(file: RunFile) -> Iterator[SettingsChange]:
    """Oldest first."""
    for time, text in file.rows("SELECT time, settings FROM limits ORDER BY time"):
        yield SettingsChange(time, settings_from(json.loads(text)))
