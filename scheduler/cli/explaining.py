"""`explain`: what limited a run, and what its load tests found."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scheduler.cli.load_text import differences_text, record_text
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_tables import differences_table
from scheduler.model.masking import printable
from scheduler.model.wording import counted, duration
from scheduler.session.offline import Study, baseline_first, compare, of_two_runs


def explain(path: Path, other: Path | None, as_json: bool) -> None:
    studies, rows, speed_up = compare(*filter(None, (path, other)))
    first, tests = studies[0], studies[0].experiments
    for each in studies:
        each.diagnosis.advice = each.diagnosis.advice.replace("Find out", "Find out (--probe)")
    if other:
        tests = of_two_runs(tests, studies[1].experiments, (path, other))
    if as_json:
        own, *others = (each.as_json() | _load_tests(each.experiments) for each in studies)
        own |= {"other": others[0], "speed_up": speed_up} if other else {}
        if len(tests) > 1:
            table = differences_table(baseline_first(tests))
            own["differences"] = [table.headings, *table.rows]
        print(json.dumps(own))
        return
    blocks = [record_text(each, with_set_up=True) for each in tests if not other or len(tests) == 1]
    if len(tests) > 1:
        blocks.append(differences_text(baseline_first(tests)))
    if tests and other:
        pairs = zip((path, other), studies, strict=True)
        blocks += [f"{name} has no load test." for name, each in pairs if not each.experiments]
    if any(each.counts for each in studies) or not tests:
        blocks.append(_about_jobs(first, rows, speed_up))
    print(printable("\n\n".join(blocks)))


def _load_tests(records: list[LoadRecord]) -> dict[str, Any]:
    tests = [
        {"name": each.name, "verdict": str(each.verdict)} | each.result.as_json()
        for each in records
    ]
    return {"load_tests": tests} if tests else {}


def _about_jobs(first: Study, rows: Sequence[Sequence[str]], speed_up: float | None) -> str:
    found = first.diagnosis
    lines = [textwrap.fill(found.summary, 100), textwrap.fill(found.advice, 100), ""]
    lines += ["".join(f"{c:<{36 if n else 22}}" for n, c in enumerate(row)) for row in rows]
    for title, seconds in (
        ("Jobs waited for", found.held_back_by),
        ("Time in attempts", found.time_in_phases),
    ):
        if seconds:
            lines.append(
                f"{title:<22}" + ", ".join(f"{k} {duration(v)}" for k, v in seconds.items())
            )
    lines += [
        f"{'Found':<22}{lane}: {limit}" for lane, limit in list(found.found_limits.items())[:10]
    ]
    lines += [
        f"{'Probe':<22}{counted(x.slots, 'slot')}: {x.per_second:,.1f}/s" for x in found.probe
    ]
    lines += [f"{'Audit':<22}{a.owner}, {a.limit}: at most {a.most:,}" for a in first.audit[:10]]
    if speed_up:
        lines += ["", f"The second run did {speed_up:.2f} times the jobs per second."]
    return "\n".join(line.rstrip() for line in lines)
