"""Load tests as plain text. Every figure and its wording comes from `model.load_tables`."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence

from scheduler.cli.tables import aligned
from scheduler.model import load_tables as tables
from scheduler.model.load_comparison import comparison_in_words
from scheduler.model.load_profile import Profile
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_stages import short_load
from scheduler.model.load_wording import amount
from scheduler.model.masking import printable
from scheduler.model.wording import duration

_WIDTH = 100
_LONGEST_SAMPLE = 300


def record_text(record: LoadRecord, with_set_up: bool = False) -> str:
    """The verdict comes last, where the eye is when it has scrolled by."""
    is_sweep = bool(record.result.profile.sweep)
    curve = tables.curve_table(record) if len(record.detail.curve) > 1 and not is_sweep else None
    blocks = [
        _filled(f"Load test {record.number}: {record.title}\n{record.notes}"),
        aligned(record.set_up, _WIDTH - 20) if with_set_up else [],
        *map(_table, (tables.stages_table(record), curve, tables.endpoints_table(record))),
        _table(tables.times_table(record)),
        _outcomes(record),
        _table(tables.checks_table(record)),
        aligned(list(zip(*tables.headline_figures(record), strict=True))),
        _filled(str(record.verdict)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def differences_text(records: Sequence[LoadRecord]) -> str:
    table = tables.differences_table(records)
    room = max(shutil.get_terminal_size().columns, _WIDTH) - 22
    rows = aligned([table.headings, *table.rows], max(room // len(records) - 2, 22))
    return "\n".join([*_filled(comparison_in_words(records)), "", table.title, *rows])


def progress_in_words(now: LoadProgress) -> tuple[str, str]:
    """What is offered and achieved, and where the test stands."""
    offered = short_load(now.load, now.profile.is_open)
    phase = "stopping" if now.is_stopping else "paused" if now.paused else now.phase
    parts = [f"{now.sent:,} sent", f"{now.failed:,} failed", _stage(now.profile, now.stage)]
    parts.append("" if phase == "offering" else phase)
    if now.seconds_left >= 1 and not now.is_stopping:
        parts.append(f"{duration(now.seconds_left)} left")
    headline = f"Offered {offered} · achieved {amount(now.throughput)}/s"
    return headline, " · ".join(filter(None, parts))


def _stage(profile: Profile, stage: int) -> str:
    count = len(profile.as_stages())
    if stage >= count:
        return "on the dial"
    noun = "step" if profile.sweep else "stage"
    return f"{noun} {max(stage, 0) + 1} of {count}" if count > 1 else ""


def _filled(text: str) -> list[str]:
    lines = printable(text).split("\n")
    return [part for line in lines for part in textwrap.wrap(line, _WIDTH, break_on_hyphens=False)]


def _table(table: tables.Table | None) -> list[str]:
    if table is None:
        return []
    return [table.title, *_indented(aligned([table.headings, *table.rows], figures=True))]


def _outcomes(record: LoadRecord) -> list[str]:
    """A sample of each failure goes under the table, which has no room for it."""
    if (table := tables.outcomes_table(record)) is None:
        return []
    brief = table._replace(headings=table.headings[:3], rows=[row[:3] for row in table.rows])
    return [*_table(brief), *_indented(list(_samples(record)))]


def _samples(record: LoadRecord) -> Iterator[str]:
    for outcome in record.detail.outcomes:
        if outcome.is_success or not (example := outcome.example):
            continue
        message, reply = (" ".join(text.split()) for text in (example.message, example.reply))
        yield from ("", f"{printable(outcome.title)}, for example:")
        for text in (message, "" if reply in message else f"Reply: {reply}"):
            cut = text if len(text) <= _LONGEST_SAMPLE else f"{text[:_LONGEST_SAMPLE]}…"
            yield from _indented(_filled(cut))


def _indented(lines: list[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]
