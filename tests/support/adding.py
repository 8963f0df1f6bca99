"""Adding files to a bare session."""

from scheduler.api.commands import AddJobs
from scheduler.session.batches import Batches


async def add_files(run, inputs, options):
    return await Batches(run).add(AddJobs(inputs, options))
