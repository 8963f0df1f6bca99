"""The requests that an experiment sends: one URL, or a weighted mix from a job file."""

import contextlib
import ipaddress
from dataclasses import dataclass
from itertools import accumulate
from math import isfinite
from random import Random

from scheduler.config.job_checks import JobChecker
from scheduler.config.routing import Router
from scheduler.formats.reading import named_errors, open_source
from scheduler.formats.template import Template, column_key
from scheduler.model.errors import BadRows, InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.json_fields import json_or_none
from scheduler.model.load_profile import Profile
from scheduler.model.spec import JobSpec, origin_of
from scheduler.senders.http.repeating import Repeater, Send

MAX_TARGETS = 50_000


@dataclass(slots=True)
class Targets:
    title: str
    jobs: list[tuple[JobSpec, str]]  # with their lanes
    weights: list[float]
    template: Template | None = None  # for a request that differs each time

    @property
    def remote_hosts(self) -> list[str]:
        hosts = dict.fromkeys(origin_of(spec.url or "").host for spec, _ in self.jobs)
        return [host for host in hosts if not _is_local(host)]


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def read_targets(given: str, options: ReadOptions, router: Router) -> Targets:
    """May block."""
    if "://" in given:
        options.recipe.url = given
        template = Template(options.recipe)
        try:
            spec = template.apply({})
            lane, _ = router.admit(spec)
        except ValueError as error:
            raise InputError(str(error)) from None
        title = router.secrets.masker.credentials(given)
        targets = Targets(title, [(spec, lane)], [1], template if template.varies else None)
    else:
        targets = _from_file(Input.of(given), options, router)
    router.require_secrets([lane for _, lane in targets.jobs])
    return targets


def _from_file(origin: Input, options: ReadOptions, router: Router) -> Targets:
    checker = JobChecker([origin], options, router, ids=None)
    targets, problems = Targets(origin.name, [], []), checker.problems
    with contextlib.closing(open_source(origin, options)) as source, named_errors(origin):
        for job in filter(None, checker.jobs(source, 1, origin)):
            line, spec, lane = job.line, job.spec, job.lane
            if len(targets.jobs) == MAX_TARGETS:
                raise InputError(f"{origin.name}: a mix can have at most {MAX_TARGETS:,} requests")
            weight = _weight(spec)
            if spec.url is None or weight is None:
                cause = "its weight is not a number" if spec.url else "only requests can be load"
                problems.add(f"{origin.name}:{line}", cause)
            elif weight:
                targets.jobs.append((spec, lane))
                targets.weights.append(weight)
    if problems.count and not options.skip_bad_rows:
        raise BadRows(problems.shown, problems.count, len(targets.jobs))
    if not targets.jobs:
        raise InputError(f"{origin.name}: it holds no requests")
    return targets


def _weight(spec: JobSpec) -> float | None:
    meta = json_or_none(bytes(spec.meta))
    pairs = meta.items() if isinstance(meta, dict) else ()
    try:
        weight = float(next((v for k, v in pairs if column_key(k) == "weight" and v != ""), 1))
    except (TypeError, ValueError):
        return None
    return weight if isfinite(weight) and weight >= 0 else None


class Mix:
    """Each request is built once, and then only copied."""

    def __init__(self, targets: Targets, profile: Profile, router: Router) -> None:
        self._targets = targets
        self._repeater = Repeater(
            router,
            http2=profile.http != "1.1",
            http2_without_tls=profile.http == "2",
            reuse=profile.reuse,
        )
        self._random = Random(profile.seed)
        self._cumulative = list(accumulate(targets.weights))
        self._senders: list[Send | None] = [None] * len(targets.jobs)
        try:
            self._senders[0] = self._repeater.prepare(*targets.jobs[0])
        except (OSError, ValueError) as error:
            raise InputError(f"the request cannot be made: {error}") from None

    def next(self) -> Send:
        targets, index = self._targets, 0
        if targets.template is not None:
            return self._repeater.prepare(targets.template.apply({}), targets.jobs[0][1])
        if len(self._senders) > 1:
            [index] = self._random.choices(range(len(self._senders)), cum_weights=self._cumulative)
        sender = self._senders[index]
        if sender is None:
            sender = self._senders[index] = self._repeater.prepare(*targets.jobs[index])
        return sender

    async def close(self) -> None:
        await self._repeater.close()
