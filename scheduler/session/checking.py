"""`check`: read and validate, print the jobs, send nothing."""

import contextlib
import shutil
import sys
import tempfile

import msgspec

from scheduler.api.plan import Plan
from scheduler.config.job_checks import JobChecker, Problems
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.formats.detect import TITLES
from scheduler.formats.reading import open_source
from scheduler.formats.result_lines import as_line
from scheduler.formats.text import named_errors
from scheduler.model.errors import BadRows, MissingSecrets
from scheduler.model.settings import settings_from
from scheduler.model.wording import counted


def check(plan: Plan) -> list[str]:
    """Gives back what the user should be told."""
    secrets = Secrets()
    router = Router(secrets.take_from(settings_from(plan.settings)), secrets, {})
    secrets.look_up(router.settings)
    checker = JobChecker(plan.inputs, plan.options, router, UsedIds())
    lanes, formats = set(), []
    with tempfile.SpooledTemporaryFile(2**24) as lines:
        for number, origin in enumerate(plan.inputs, 1):
            with (
                contextlib.closing(open_source(origin, plan.options)) as source,
                named_errors(origin),
            ):
                formats.append(TITLES[source.format])
                for job in filter(None, checker.jobs(source, number, origin)):
                    spec, lane = job.spec, job.lane
                    lanes.add(lane)
                    shown = spec.masked(secrets.masker)
                    shown.method, shown.lane = spec.url and spec.http_method, lane
                    fields = msgspec.json.decode(
                        msgspec.json.encode(shown), type=dict[str, msgspec.Raw]
                    )
                    lines.write(as_line({**fields, "priority": spec.priority}))
        checker.conclude()
        lines.seek(0)
        shutil.copyfileobj(lines, sys.stdout.buffer)
        sys.stdout.flush()
    notes = [*checker.notes, *skipped_rows(checker.problems)]
    try:
        router.require_secrets(list(lanes))
    except MissingSecrets as error:
        notes.append(f"Before it can run: {error}")
    found = f"{counted(checker.good, 'job')} in {counted(len(lanes), 'lane')}"
    return [*notes, f"{found} ({', '.join(dict.fromkeys(formats))}). Nothing was sent."]


def skipped_rows(problems: Problems) -> list[str]:
    """A note on them, if there are any."""
    if not problems.count:
        return []
    rows = BadRows(problems.shown, problems.count, 0)
    return [f"Skipped {counted(problems.count, 'bad row')}:\n{rows}"]
