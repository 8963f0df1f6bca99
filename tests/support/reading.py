"""Reading an input as a run would, without running it."""

import contextlib
import json
from pathlib import Path

from scheduler.config.job_checks import JobChecker
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.formats.reading import open_source
from scheduler.formats.text import named_errors
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.model.spec import decode_spec, encode_spec

URL = "http://localhost/"
ROUTER = Router(settings_from({"base_url": URL}), Secrets(), {})


def read(data, /, **options):
    return _checked(data, **options)[0]


def notes_of(data, /, **options):
    return _checked(data, **options)[1]


def meta_of(job):
    return json.loads(bytes(job.meta))


def _checked(data, /, **options):
    origin = (
        Input.of(str(data))
        if isinstance(data, Path)
        else Input("f", data=data.encode() if isinstance(data, str) else data)
    )
    options = ReadOptions(base_url=URL, **options)
    checker = JobChecker([origin], options, ROUTER, UsedIds())
    with contextlib.closing(open_source(origin, options)) as source, named_errors(origin):
        jobs = [job.spec for job in checker.jobs(source, 1, origin) if job]
    if checker.problems.count:
        raise InputError("\n".join(checker.problems.shown))
    # As the run file gives them back.
    return [decode_spec(encode_spec(job)) for job in jobs], checker.notes
