"""The requests of a load test as lines of CSV, TSV or JSON Lines.

There can be millions, so cells are made a column at a time, and none passes through Python code.
"""

import codecs
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.formats.result_tables import never_a_formula
from scheduler.model.load_samples import Cause, Samples

COLUMNS = (
    *("test", "time", "seconds", "stage", "load", "endpoint", "line", "status", "cause", "success"),
    *("latency", "service", "first_token", "between_tokens", "input_tokens", "output_tokens"),
)
UNKNOWN_CAUSE = 255  # of a sample from an earlier format, which did not say
_SEPARATORS = {"csv": b",", "tsv": b"\t"}

Cells = list[bytes]


class Sent(NamedTuple):
    """Requests of one test, with what their samples do not say. A line of 0 is none."""

    test: int
    began: float | None
    samples: Samples
    endpoint_names: list[str]
    endpoints: NDArray[np.int32]
    lines: NDArray[np.int32]


class SampleRows:
    """Makes the text of one file, piece by piece."""

    def __init__(self, format: str) -> None:
        self._separator = separator = _SEPARATORS.get(format)
        self._nothing = b"" if separator else b"null"
        if separator:
            self._row = separator.join([b"%b"] * len(COLUMNS)) + b"\r\n"
        else:
            self._row = b"{%b}\n" % b",".join(b'"%b":%%b' % name.encode() for name in COLUMNS)
        self._causes = np.full(UNKNOWN_CAUSE + 1, self._nothing, object)
        self._successes = self._causes.copy()
        for cause in Cause:
            self._causes[cause] = self._text(cause.name.lower())
            self._successes[cause] = msgspec.json.encode(cause is Cause.OK)

    def header(self, *, is_a_file: bool) -> bytes:
        """Without the BOM, Excel reads UTF-8 as Windows-1252."""
        if not self._separator:
            return b""
        names = self._row % tuple(name.encode() for name in COLUMNS)
        return codecs.BOM_UTF8 + names if is_a_file else names

    def rows(self, sent: Sent) -> bytes:
        samples, count = sent.samples, len(sent.samples)
        if not count:
            return b""
        took = samples["took"].astype(float)
        endpoints = np.array([self._text(name) for name in sent.endpoint_names], object)
        columns = (
            [b"%d" % sent.test] * count,
            [self._nothing] * count if sent.began is None else self._times(sent.began, samples),
            self._decimals(samples["due"]),
            self._counts(samples["stage"] + 1, least=1),
            self._decimals(samples["load"], places=3),
            endpoints[sent.endpoints].tolist(),
            self._counts(sent.lines, least=1),
            self._counts(samples["status"], least=1),
            self._causes[samples["cause"]].tolist(),
            self._successes[samples["cause"]].tolist(),
            self._decimals(took + samples["waited"]),
            self._decimals(took),
            self._decimals(samples["first_token"]),
            self._decimals(samples["between_tokens"]),
            self._counts(samples["input_tokens"], least=0),
            self._counts(samples["output_tokens"], least=0),
        )
        return b"".join(map(self._row.__mod__, zip(*columns, strict=True)))

    def _text(self, text: str) -> bytes:
        if not text:
            return self._nothing
        if not self._separator:
            return msgspec.json.encode(text.encode(errors="replace").decode())
        cell: bytes = never_a_formula(text).encode(errors="replace")
        # A spreadsheet may also split at a semicolon, and find a formula after it.
        is_plain = not any(mark in cell for mark in b',;\t"\r\n')
        return cell if is_plain else b'"%b"' % cell.replace(b'"', b'""')

    def _times(self, began: float, samples: Samples) -> Cells:
        moments = np.rint((began + samples["due"]) * 1e6).astype(np.int64).view("M8[us]")
        texts = np.datetime_as_string(moments, timezone="UTC").tolist()
        listed = msgspec.json.encode(texts)[1:-1]
        return (listed.replace(b'"', b"") if self._separator else listed).split(b",")

    def _decimals(self, values: NDArray[Any], places: int = 6) -> Cells:
        return self._cells(values.astype(float).round(places), np.isfinite(values))

    def _counts(self, values: NDArray[Any], least: int) -> Cells:
        return self._cells(values, values >= least)

    def _cells(self, values: NDArray[Any], is_known: NDArray[np.bool_]) -> Cells:
        if not is_known.any():
            return [self._nothing] * len(values)
        numbers: list[Any] = values.tolist()
        for index in np.flatnonzero(~is_known).tolist():
            numbers[index] = None
        return msgspec.json.encode(numbers)[1:-1].replace(b"null", self._nothing).split(b",")
