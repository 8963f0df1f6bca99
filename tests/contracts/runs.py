"""A run behind a `Control`, with the steps that tests of it share."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

from scheduler.api import commands, queries
from scheduler.api.control import Control
from scheduler.model.inputs import Input
from scheduler.session.control import LocalControl
from tests.support.programs import job_file

RUN = Path("r.sluice")
KEY = "sk-never-shown-0123456789"


@dataclass
class Run:
    """The control under test, and the owner behind it."""

    control: Control
    owner: LocalControl

    def apply(self, command):
        return self.control.apply(command)

    def query(self, query):
        return self.control.query(query)

    def in_a_row(self, *given):
        """Each is sent without waiting for the receipt of the one before."""
        return asyncio.gather(*map(self.apply, given))

    def add(self, jobs, **more):
        return self.apply(batch(jobs, **more))

    async def until(self, condition):
        async with asyncio.timeout(30), contextlib.aclosing(self.control.watch()) as snapshots:
            async for snapshot in snapshots:
                if condition(snapshot):
                    return snapshot
        raise AssertionError("the run closed first")

    async def finish(self):
        await self.apply(commands.Resume())
        return await self.query(queries.Stopped())

    async def details(self, job):
        detail = await self.query(queries.JobDetail(job))
        return {section.heading: section.text for section in detail.sections}


def batch(jobs, **more):
    return commands.AddJobs([Input.of(job_file(jobs))], **{"pause": True} | more)


def numbered(server, count):
    return [{"id": f"j{n}", "url": f"{server.url}/{n}"} for n in range(count)]
