"""The parts of a load report, in the order in which a reader wants them."""

import time
from collections.abc import Sequence
from math import ceil

from scheduler.analysis.load_report.folders import without_folders
from scheduler.analysis.load_report.one_test import (
    plots_of_spread,
    plots_over_load,
    plots_over_time,
)
from scheduler.analysis.load_report.overlays import Overlays
from scheduler.analysis.pages.markup import page, section, table, text
from scheduler.model import load_tables as tables
from scheduler.model.load_comparison import comparison_in_words
from scheduler.model.load_record import LoadRecord, Outcome

_LOOKS = {"good": ("✓", "Good"), "doubtful": ("!", "In doubt"), "bad": ("✕", "Bad")}
_IN_CODE = ("Request", "Headers", "Body", "Success")
_MOST_EXAMPLES = 12
_TESTS_ACROSS = 4  # beside the first, in one table of differences


def load_report(records: Sequence[LoadRecord]) -> str:
    """One whole page. The others are compared with the first."""
    title = without_folders(records[0]).title if len(records) == 1 else _compared(records)
    return page(title, f"<h1>Sluiceway load test report</h1>{load_tests(records)}")


def load_tests(records: Sequence[LoadRecord]) -> str:
    records = [without_folders(each) for each in records]
    if len(records) < 2:
        return "".join(_test(each, each.title) for each in records)
    tests = (_test(each, each.label) for each in records)
    return _comparison(records) + "".join(tests)


def _compared(records: Sequence[LoadRecord]) -> str:
    return f"{len(records)} load tests compared"


def _comparison(records: Sequence[LoadRecord]) -> str:
    overlays, items = Overlays(records), []
    for each in records:
        key = f'<i class="key {overlays.colours.get(each.number, "none")}"></i>'
        link = f'<a href="#test-{each.number}">{text(each.label)}</a>'
        items.append(
            f"<li><span>{key}{link}</span><span class={each.verdict.look}>"
            f"{_badge(each)}{text(each.verdict.headline)}</span><div>{_about(each)}</div></li>"
        )
    left_out = ""
    if len(overlays.records) < len(records):
        latest = len(overlays.records) - 1
        left_out = f"<p class=faint>The plots show the first test and the last {latest}.</p>"
    parts = [
        f"<h2>{_compared(records)}</h2>",
        f'<p class="headline answer">{text(comparison_in_words(records))}</p>',
        f"<ul class=tests>{''.join(items)}</ul>",
        _differences(records),
        section("Against the rate", overlays.over_load(is_open=True)),
        section("Against slots", overlays.over_load(is_open=False)),
        section("Over time", overlays.over_time()),
        section("Spread", overlays.over_percentiles()),
        left_out,
    ]
    return f"<article>{''.join(parts)}</article>"


def _differences(records: Sequence[LoadRecord]) -> str:
    """Many tests take several tables, so that each fits a page. The verdicts are listed above."""
    first, *others = records
    across = ceil(len(others) / ceil(len(others) / _TESTS_ACROSS))
    groups = (others[start : start + across] for start in range(0, len(others), across))
    found = [tables.differences_table([first, *group]) for group in groups]
    laid_out = (
        table(each.headings, (row for row in each.rows if row[0] != "Verdict"), side_by_side=True)
        for each in found
    )
    return section(found[0].title, *laid_out)


def _test(record: LoadRecord, title: str) -> str:
    figures = "".join(
        f"<div><dt>{text(label)}</dt><dd>{text(value)}</dd></div>"
        for label, value in tables.headline_figures(record)
    )
    times = tables.times_table(record)
    parts = [
        f"<h2>{text(title)}</h2>{_about(record)}",
        _verdict(record),
        f"<dl class=figures>{figures}</dl>",
        section("Set-up", _set_up(record)),
        section("Over time", plots_over_time(record)),
        section("Against load", _against_load(record)),
        section(times.title, plots_of_spread(record), _table(times)) if times else "",
        _checks(record),
        _titled(tables.stages_table(record)),
        _titled(tables.endpoints_table(record)),
        _titled(tables.outcomes_table(record)),
        section("Sample replies of the failures", _examples(record)),
    ]
    return f'<article class=test id="test-{record.number}">{"".join(parts)}</article>'


def _against_load(record: LoadRecord) -> str:
    if not (drawn := plots_over_load(record)):
        return ""
    only_holds = all(stage.curve == "hold" for stage in record.result.profile.as_stages())
    if only_holds and len(record.detail.stages) >= len(record.detail.curve):
        return drawn  # Each dot has a row in the table of stages or steps.
    figures = _table(tables.curve_table(record))
    return f"{drawn}<details><summary>The figures of each dot</summary>{figures}</details>"


def _about(record: LoadRecord) -> str:
    """What was tested, when, and the user's notes."""
    title, request = record.result.title, dict(record.set_up).get("Request", "")
    facts = [title] if record.name else []
    if request.partition(" ")[2] not in title:  # A file or a model gives it its title.
        facts.insert(0, request)
    if record.began:
        facts.append(time.strftime("%d %b %Y, %H:%M %Z", time.localtime(record.began)))
    if record.going_on:
        facts.append("still going on when this report was made")
    notes = record.notes and f"<p class=notes>{text(record.notes)}</p>"
    return f"<p class=faint>{text(' · '.join(facts))}</p>{notes}"


def _badge(record: LoadRecord) -> str:
    sign, word = _LOOKS[record.verdict.look]
    return f'<i class=badge role=img aria-label="{word}">{sign}</i>'


def _verdict(record: LoadRecord) -> str:
    verdict = record.verdict
    more = "".join(f"<p>{text(sentence)}</p>" for sentence in verdict.sentences)
    headline = f"<p class=headline>{text(verdict.headline)}</p>"
    return f'<div class="verdict {verdict.look}">{_badge(record)}<div>{headline}{more}</div></div>'


def _set_up(record: LoadRecord) -> str:
    items = []
    for label, value in record.set_up:
        wide = " class=wide" if len(value) > 70 or "\n" in value else ""
        shown = f"<code>{text(value)}</code>" if label in _IN_CODE else text(value)
        items.append(f"<div{wide}><dt>{text(label)}</dt><dd>{shown}</dd></div>")
    return f"<dl class=set-up>{''.join(items)}</dl>" if items else ""


def _table(found: tables.Table | None) -> str:
    return table(found.headings, found.rows) if found else ""


def _titled(found: tables.Table | None) -> str:
    return section(found.title, _table(found)) if found else ""


def _checks(record: LoadRecord) -> str:
    if (found := tables.checks_table(record)) is None:
        return ""
    items = (
        f"<li class={'good' if check.is_met else 'bad'}><b>{text(result)}</b>"
        f"<span>{text(title)}</span><span>measured {text(measured)}</span></li>"
        for check, (title, measured, result) in zip(record.detail.checks, found.rows, strict=True)
    )
    return section(found.title, f"<ul class=checks>{''.join(items)}</ul>")


def _examples(record: LoadRecord) -> str:
    failures = [each for each in record.detail.outcomes if not each.is_success]
    return "".join(map(_example, failures[:_MOST_EXAMPLES]))


def _example(outcome: Outcome) -> str:
    if not (example := outcome.example) or not example.reply:
        return ""
    message = example.message.removeprefix(outcome.title).lstrip(":. ")
    said = f"<p><b>{text(outcome.title)}</b> {text(message)}</p>"
    return f"<div class=example>{said}<pre>{text(example.reply)}</pre></div>"
