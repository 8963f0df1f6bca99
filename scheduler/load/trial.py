"""Sending one request of a load test, to see its reply before any load is offered."""

import asyncio

import msgspec
import numpy as np

from scheduler.config.routing import Router
from scheduler.load.targets import Targets
from scheduler.model.errors import InputError
from scheduler.model.load_profile import Profile
from scheduler.model.load_samples import Example
from scheduler.senders.load.processes import SenderProcesses
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.05


async def send_one(targets: Targets, profile: Profile, router: Router) -> Example:
    """The first of the mix, made and judged as the test would. Raises InputError."""
    gentle = msgspec.structs.replace(
        profile, rate=1.0, slots=None, shape="constant", sweep=None, stages=[], think_time=0.0
    )
    sender = SenderProcesses(targets.requests[:1], targets.template, gentle, router)
    try:
        await sender.start()
        sender.grant_times(np.array([monotonic()]))
        while not (report := sender.report()).examples:
            if report.problem:
                raise InputError(report.problem)
            await asyncio.sleep(_LOOK_EVERY)
        return report.examples[0]
    finally:
        await sender.close()
