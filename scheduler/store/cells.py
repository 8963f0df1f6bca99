"""Searching, filtering and sorting by the table's cells. It may block, and suits any thread.

SQLite does the work, so the GIL is free. Python is called only for the text of a whole answer, and
to fold the case of text that is not ASCII.
"""

import contextlib
import json
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.core.states import BACKOFF, FAILED, SUCCEEDED, UNKNOWN
from scheduler.model.json_fields import json_or_none
from scheduler.model.reply_text import reply_text
from scheduler.providers.answer_columns import UNFIT
from scheduler.providers.usage import EMPTY, FILTERED, REFUSED, TRUNCATED, answer_of, refusal_of
from scheduler.store.file import RunFile
from scheduler.store.schema import storable, stored_headers

MOST_READ = 2**19  # of a reply, to find its answer
FLAGS = {
    UNFIT: "The answer does not fit its columns",
    EMPTY: "The answer is empty",
    TRUNCATED: "The answer was stopped before its end",
    FILTERED: "A content filter held back all or part of the answer",
    REFUSED: "The model refused to answer",
}
_LONGEST_SOUGHT = 1000  # SQLite limits the length of a pattern.
_LONGEST_KEY = 200
_JOINS = """
    LEFT JOIN states s ON s.job = j.job LEFT JOIN attempts a ON a.serial = s.attempt
    LEFT JOIN answers n ON n.serial = s.attempt"""
_DONE = f"s.state = {SUCCEEDED:d}"
_ROW = "json_each(iif(j.cells = '', j.spec, j.cells), iif(j.cells = '', '$.meta', '$'))"
_ANSWERS = f"json_each(iif({_DONE}, nullif(n.cells, ''), NULL))"
_INPUT = "iif(type IN ('true', 'false'), type, value)"
_ANSWER = "CASE type WHEN 'true' THEN 'yes' WHEN 'false' THEN 'no' ELSE value END"
_FLAG = " ".join(f"WHEN {flag!r} THEN {words!r}" for flag, words in FLAGS.items())
_ERROR = f"""CASE
    WHEN {_DONE} THEN coalesce(nullif(n.problem, ''), CASE a.flag {_FLAG} END)
    WHEN s.state IN ({FAILED:d}, {UNKNOWN:d}) THEN coalesce(nullif(s.note, ''), a.message)
    WHEN s.state = {BACKOFF:d} THEN a.message END"""
_IS_ROW = "j.source IN (SELECT value FROM json_each(:tables))"
# What each kind of column holds. `session.job_texts` shows the same.
_CELL = {
    "input": f"iif({_IS_ROW}, (SELECT {_INPUT} FROM {_ROW} WHERE key = :name), NULL)",
    "answer": f"(SELECT {_ANSWER} FROM {_ANSWERS} WHERE key = :name)",
    "text": f"""iif({_DONE} AND j.source IN (SELECT value FROM json_each(:plain)),
        plain_answer(substr(a.body, 1, {MOST_READ}), a.headers), NULL)""",
    "version": f"""iif(j.source AND a.serial NOT NULL AND s.state IN
        ({SUCCEEDED:d}, {FAILED:d}, {UNKNOWN:d}), coalesce(n.version, 1), NULL)""",
    "error": _ERROR,
}


class Cells(NamedTuple):
    """A run file's cells. The sources in `tables` have rows, and those in `plain` whole answers."""

    file: RunFile
    tables: Sequence[int]
    plain: Sequence[int]

    def holding(self, text: str, among: list[int]) -> NDArray[np.int32]:
        """In any case. A row's request is left out, since every row repeats its template."""
        test, pattern = _pattern_for(text[:_LONGEST_SOUGHT])
        # Unless JSON may spell the text with escapes, most rows need not be parsed.
        may_be_escaped = not text.isprintable() or not set(text).isdisjoint('"\\/')
        stored = "iif(j.cells = '', j.spec, j.cells)"
        may_hold = "1" if may_be_escaped else rf"({stored} {test} OR instr({stored}, '\u'))"
        in_row = f"{may_hold} AND EXISTS (SELECT 1 FROM {_ROW} WHERE {_INPUT} {test})"
        where = f"""j.id {test} OR j.lane {test}
            OR CASE WHEN {_IS_ROW} THEN CASE WHEN {in_row} THEN 1 END ELSE j.spec {test} END
            OR s.job NOT NULL AND ({_ERROR} {test} OR {_CELL["text"]} {test}
                OR EXISTS (SELECT 1 FROM {_ANSWERS} WHERE {_ANSWER} {test}))"""
        return self._among(among, where, pattern=pattern)

    def equal(self, kind: str, name: str, text: str, among: list[int]) -> NDArray[np.int32]:
        number = _as_number(text)
        where = f"coalesce({_CELL[kind]}, '') IN (:text, :number)"
        return self._among(among, where, name=name, text=text, number=number)

    def in_order(self, kind: str, name: str) -> NDArray[np.int32]:
        """Those whose cell is not blank: numbers by their size, then text in any case."""
        # The offset keeps SQLite from working the cell out again at each mention.
        cells = f"""
            SELECT j.job, trim(substr({_CELL[kind]}, 1, {_LONGEST_KEY})) AS cell
            FROM jobs j {_JOINS} {"" if kind == "input" else "WHERE s.job NOT NULL"}
            LIMIT -1 OFFSET 0"""
        key = """CASE WHEN CAST(cell AS NUMERIC) = cell THEN CAST(cell AS NUMERIC)
            WHEN length(cell) = length(CAST(cell AS BLOB)) THEN lower(cell)
            ELSE folded(CAST(cell AS BLOB)) END"""
        select = f"SELECT job FROM ({cells}) WHERE cell != '' ORDER BY {key}, job"
        return self._numbers(select, name=name)

    def _among(self, jobs: list[int], where: str, **values: object) -> NDArray[np.int32]:
        listed = "json_each(:jobs) listed CROSS JOIN jobs j ON j.job = listed.value"
        select = f"SELECT j.job FROM {listed} {_JOINS} WHERE {where}"
        return self._numbers(select, jobs=str(jobs), **values)

    def _numbers(self, select: str, **values: object) -> NDArray[np.int32]:
        values |= {"tables": json.dumps(self.tables), "plain": json.dumps(self.plain)}
        used = [name for name in values if f":{name}" in select]
        for place, name in enumerate(used, 1):
            select = select.replace(f":{name}", f"?{place}")
        given = (storable(v) if isinstance(v, str) else v for v in map(values.get, used))
        with contextlib.closing(self.file.another_reader()) as reader:
            reader.db.create_function("plain_answer", 2, plain_answer)
            reader.db.create_function("folded", 1, _folded)
            return reader.job_numbers(select, *given)


def plain_answer(body: bytes | None, headers: str | None) -> str:
    """A model's answer, or else the reply. `headers` are as they are stored."""
    text = reply_text(body or b"", stored_headers(headers or ""))
    if "\0" in text[:4096]:
        return "(binary data)"
    document = json_or_none(text.encode(errors="replace"))
    said = answer_of(document)
    return storable(text if said is None else said or refusal_of(document)).strip()


def _as_number(text: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        number: float = msgspec.json.decode(text, type=int | float)
        return number if abs(number) < 2**63 else float(number)
    return None


def _folded(text: bytes) -> str:
    """An accent becomes a character of its own, so that É sorts among the Es."""
    return unicodedata.normalize("NFKD", text.decode(errors="replace").casefold())


def _pattern_for(text: str) -> tuple[str, str]:
    """LIKE is the faster, but knows the case of only ASCII letters."""
    if text.isascii():
        escaped = text.translate({ord(c): f"\\{c}" for c in "\\%_"})
        return r"LIKE :pattern ESCAPE '\'", f"%{escaped}%"
    return "GLOB :pattern", f"*{''.join(map(_in_any_case, text))}*"


def _in_any_case(letter: str) -> str:
    forms = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
    forms |= {"ς"} if "Σ" in forms else set()
    cases = "".join(sorted(form for form in forms if len(form) == 1))
    return f"[{cases}]" if len(cases) > 1 or letter in "*?[" else letter
