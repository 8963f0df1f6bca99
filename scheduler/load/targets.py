"""The requests that an experiment sends: one URL, or a weighted mix from a job file."""

import contextlib
import ipaddress
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from scheduler.config.job_checks import JobChecker
from scheduler.config.routing import Router
from scheduler.formats.reading import open_source
from scheduler.formats.template import Template, column_key
from scheduler.formats.text import named_errors
from scheduler.load.endpoints import endpoints_of
from scheduler.load.settings import refuse_budget, unused_settings
from scheduler.model.errors import BadRows, InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.json_fields import json_or_none
from scheduler.model.spec import JobSpec, origin_of
from scheduler.senders.load.protocol import Target

MAX_TARGETS = 50_000


@dataclass(slots=True)
class Targets:
    """What a load test sends: at least one request, each checked as a batch's job is."""

    title: str  # with credentials masked
    requests: list[Target]
    template: Template | None = None  # if its requests differ each time; a spec's `meta` is its row
    notes: list[str] = field(default_factory=list)  # on how its file was read
    notice: str | None = None  # names the settings that do not apply, if there are any
    file: str = ""
    is_of_rows: bool = False  # that fill a recipe in, as against whole requests
    lines: list[int] = field(default_factory=list)  # of each request in that file
    request_line: str = ""  # as the template states it
    endpoints: list[str] = field(default_factory=list)
    endpoint_of: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))

    @property
    def lanes(self) -> list[str]:
        return list(dict.fromkeys(target.lane for target in self.requests))

    @property
    def remote_hosts(self) -> list[str]:
        hosts = dict.fromkeys(origin_of(target.spec.url or "").host for target in self.requests)
        return [host for host in hosts if not _is_local(host)]


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def read_targets(url_or_file: str, options: ReadOptions, router: Router) -> Targets:
    """With neither, the recipe is the one request. May block. Raises InputError."""
    refuse_budget(router.settings)
    recipe, masker = options.recipe, router.secrets.masker
    if "://" in url_or_file:
        recipe.url = url_or_file
    if url_or_file and "://" not in url_or_file:
        targets, is_templated = _from_file(Input.of(url_or_file), options, router)
        targets.is_of_rows = is_templated
    else:
        targets, is_templated = _from_recipe(options, router), True
    router.require_secrets(targets.lanes)
    specs = [target.spec for target in targets.requests]
    pattern = recipe.url if is_templated else None
    targets.endpoints, indexes = endpoints_of(specs, pattern, masker)
    targets.endpoint_of = np.array(indexes, np.int64)
    if pattern:
        url = pattern if "://" in pattern else specs[0].url or pattern
        targets.title = masker.credentials(pattern) if "://" in pattern else targets.title
        targets.request_line = f"{specs[0].http_method} {masker.credentials(url)}"
    if recipe.model:
        targets.title = recipe.model.name
    if unused := unused_settings(router, targets.lanes):
        targets.notice = f"These settings do not apply to a load test: {', '.join(unused)}"
    return targets


def _from_recipe(options: ReadOptions, router: Router) -> Targets:
    if not options.recipe.url:
        raise InputError("a load test needs a URL, or a file of requests")
    # Any file is one that the user has named, as there are no rows.
    template = Template(options.recipe, options=replace(options, allow_outside_files=True))
    if template.sent_columns:
        raise InputError(f"{{{{{template.sent_columns[0]}}}}} needs a table with that column")
    try:
        spec = template.apply({})
        lane, _ = router.admit(spec)
    except ValueError as error:
        raise InputError(router.secrets.masker.everything(str(error))) from None
    title = router.secrets.masker.credentials(spec.url or "")
    return Targets(title, [Target(spec, lane)], template if template.varies else None, lines=[0])


def _from_file(origin: Input, options: ReadOptions, router: Router) -> tuple[Targets, bool]:
    """And whether the recipe made them."""
    checker = JobChecker([origin], options, router, ids=None)
    targets, problems = (
        Targets(PurePath(origin.name).name, [], notes=checker.notes),
        checker.problems,
    )
    targets.file = origin.name
    with contextlib.closing(open_source(origin, options)) as source, named_errors(origin):
        if source.templated and (template := Template(options.recipe, origin, options)).varies:
            targets.template = template
        for job in filter(None, checker.jobs(source, 1, origin)):
            line, spec, lane = job.line, job.spec, job.lane
            if len(targets.requests) == MAX_TARGETS:
                raise InputError(f"{origin.name}: a mix can have at most {MAX_TARGETS:,} requests")
            weight = _weight(spec)
            if spec.url is None or weight is None:
                cause = "its weight is not a number" if spec.url else "only requests can be load"
                problems.add(f"{origin.name}:{line}", cause)
            elif weight:
                targets.requests.append(Target(spec, lane, weight))
                targets.lines.append(line)
    if problems.count and not options.skip_bad_rows:
        raise BadRows(problems.shown, problems.count, len(targets.requests))
    if not targets.requests:
        raise InputError(f"{origin.name}: it holds no requests")
    return targets, source.templated


def _weight(spec: JobSpec) -> float | None:
    """From a `weight` column or `meta.weight`, and 1 without. None if it is not a number."""
    meta = json_or_none(bytes(spec.meta))
    pairs = meta.items() if isinstance(meta, dict) else ()
    try:
        weight = float(next((v for k, v in pairs if column_key(k) == "weight" and v != ""), 1))
    except (TypeError, ValueError):
        return None
    return weight if isfinite(weight) and weight >= 0 else None
