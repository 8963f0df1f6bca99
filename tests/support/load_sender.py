"""A load test's sender, on its own, with all that it has reported."""

import asyncio
import contextlib
from collections import Counter

import numpy as np

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.load.targets import read_targets
from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Cause
from scheduler.model.settings import settings_from
from scheduler.senders.load.processes import SenderProcesses
from scheduler.system.clock import monotonic


class Watched(SenderProcesses):
    """It keeps the samples and examples of every report."""

    samples, examples = np.zeros(0, SAMPLE), ()

    @property
    def causes(self):
        return Counter(Cause(cause).name.lower() for cause in self.samples["cause"])

    async def until(self, condition):
        """The first report after which the condition holds."""
        async with asyncio.timeout(60):
            while True:
                report = self.report()
                self.samples = np.append(self.samples, report.samples)
                self.examples = [*self.examples, *report.examples]
                if condition(report):
                    return report
                await asyncio.sleep(0.005)

    async def sampled(self, count):
        return await self.until(lambda report: len(self.samples) >= count or report.problem)

    async def send(self, count):
        """That many at once. Their samples, in the order of the mix."""
        before = len(self.samples)
        self.grant_times(np.full(count, monotonic()))
        assert (await self.sampled(before + count)).problem is None
        return np.sort(self.samples[before:], order="request")


def sender_of(target, settings=None, recipe=None, processes=1, **profile):
    """An open model, unless the profile says `rate=None`."""
    secrets = Secrets()
    router = Router(secrets.take_from(settings_from(settings or {})), secrets, {})
    targets = read_targets(target, ReadOptions(recipe=Recipe(**(recipe or {}))), router)
    profile = profile_from({"rate": 1, **profile})
    return Watched(targets.requests, targets.template, profile, router, processes)


@contextlib.asynccontextmanager
async def sending(*arguments, **options):
    sender = sender_of(*arguments, **options)
    try:
        await sender.start()
        yield sender
    finally:
        await sender.close()
