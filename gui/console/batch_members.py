"""Which batches some jobs belong to, and which columns those have."""

import asyncio

import numpy as np

from scheduler.api.answers import Batch
from scheduler.api.selections import DataColumn, Jobs


async def batches_among(batches: list[Batch], jobs: Jobs) -> list[Batch]:
    def those_with_any() -> list[Batch]:
        return [each for each in batches if np.isin(jobs, each.jobs.jobs(), kind="table").any()]

    return await asyncio.to_thread(those_with_any)


def columns_of(batches: list[Batch]) -> set[DataColumn]:
    """Their inputs and their answers."""
    found: set[DataColumn] = set()
    for batch in batches:
        asked = batch.recipe.recipe.columns if batch.recipe else ()
        found.update(DataColumn("input", name) for name in batch.columns)
        found.update([DataColumn("answer", each.name) for each in asked] or [DataColumn("text")])
    return found
