"""Sending jobs again that have succeeded, each by its batch's present recipe."""

from scheduler.api.control import Receipt
from scheduler.api.selections import Jobs
from scheduler.core.states import SUCCEEDED
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.columns import values_of
from scheduler.session.recipe_changes import Remaker
from scheduler.session.row_changes import RowChange, RowChanger, send_again
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.batches import rows_of
from scheduler.store.schema import SCRIPT_FUNCTION, JobRow


async def send_anew(run: Session, jobs: Jobs) -> Receipt:
    """Carry out a `SendAgain`."""
    operator, recipes, slices = Operator(run.engine), run.recorder.recipes, Slices()
    chosen = jobs[values_of(run.engine.core.jobs.state, jobs) == SUCCEEDED]
    if run.is_a_scripts:  # The script has had the results of its own.
        chosen = chosen[values_of(run.recorder.facts.source, chosen) > 0]
    remakers: dict[int, Remaker] = {}

    def change_of(row: JobRow) -> RowChange | None:
        """None if the job's request is that of its batch's present recipe."""
        source = recipes.sources.get(row.source)
        batch = source and recipes.batches[source.batch]
        if not source or not batch or source.version == batch.current.version:
            return None
        if batch.number not in remakers:
            recipe = batch.recipe or Recipe()
            remakers[batch.number] = Remaker(run, batch, recipe, run.engine.router, anywhere=False)
        spec = remakers[batch.number].spec_of(row)
        return RowChange(row.job, spec, batch.current.number, send="yes")

    with operator.holding_starts("jobs are being queued again"):
        await run.record()
        for row, _ in rows_of(run.file, chosen):
            if row.line == SCRIPT_FUNCTION and not row.source:
                raise InputError(f"job {row.id} is a function of a script, which must run it")
            change_of(row)
            await slices.give_way()
        changer = RowChanger(run)
        for row, _ in rows_of(run.file, chosen):
            if change := change_of(row):
                changer.change(change)
            else:
                send_again(run, row.job)
            await changer.give_way()
        await run.record()
    text = "Nothing changed: only jobs that have succeeded can take that."
    if len(chosen):
        text = operator.log(f"Queued {counted(len(chosen), 'job')} again")
    return Receipt(text, len(chosen), len(jobs) - len(chosen))
