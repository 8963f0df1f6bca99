"""`explain`: what limited a run."""

import json
import textwrap
from pathlib import Path

from scheduler.model.masking import printable
from scheduler.model.wording import counted, duration
from scheduler.session.offline import compare


def explain(path: Path, other: Path | None, as_json: bool) -> None:
    studies, rows, speed_up = compare(*filter(None, (path, other)))
    first = studies[0]
    for each in studies:
        each.diagnosis.advice = each.diagnosis.advice.replace("Find out", "Find out (--probe)")
    if as_json:
        compared = {"other": studies[1].as_json(), "speed_up": speed_up} if other else {}
        print(json.dumps(first.as_json() | compared))
        return
    found = first.diagnosis
    lines = [textwrap.fill(each.verdict(), 100) for each in first.experiments]
    if first.counts or not lines:
        lines += [textwrap.fill(found.summary, 100), textwrap.fill(found.advice, 100), ""]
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
    print(printable("\n".join(line.rstrip() for line in lines)))
