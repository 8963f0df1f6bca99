"""Getting the `Control` of a run that this process is to own."""

import asyncio
import contextlib
from functools import partial

from scheduler.api.commands import AddJobs
from scheduler.api.control import Control
from scheduler.api.plan import Plan
from scheduler.model.errors import InputError
from scheduler.model.settings import settings_from
from scheduler.practice.demo import SETTINGS, DemoServer, demo_batch
from scheduler.session.actions import Operator
from scheduler.session.batches import Batches
from scheduler.session.control import LocalControl
from scheduler.session.session import PREPARING, Session
from scheduler.session.staged_changes import finish_changes
from scheduler.session.unfinished import title_of
from scheduler.store.file import remove_run
from scheduler.store.parts import modified_at


async def open_run(plan: Plan) -> Control:
    """Make the plan's run, or reopen it. The commands `CarryOut` and `Begin` do the rest.

    Raises InputError, which is a RunInUse if another process has the run.
    """
    last_written = modified_at(plan.run_file) if plan.run_file else 0.0
    run = await _session_for(plan)
    engine, control = run.engine, LocalControl(run)
    try:
        if plan.is_attended:
            engine.never_give_up()
        if plan.reopen:
            await finish_changes(run)
        if plan.start and plan.load_test is None:
            engine.suspend(PREPARING)
        elif plan.reopen and engine.core.unfinished and not engine.core.limiter.paused_by_operator:
            Operator(engine).pause()
        if plan.reopen and not plan.start and plan.export is None:
            control.output.take_over(last_written)
        if plan.demo:
            await _add_demo(control, keep_file=not plan.in_window)
        await control.publisher.open()
    except BaseException:
        await control.close()
        raise
    return control


async def _session_for(plan: Plan) -> Session:
    if plan.reopen:
        assert plan.run_file is not None
        return await Session.open(plan.run_file, plan.settings, even_in_part=plan.even_in_part)
    if plan.demo:
        return await Session.create(settings_from(SETTINGS), title="Demo")
    title = plan.title or ("Load test" if plan.load_test else title_of(plan.inputs))
    return await Session.create(settings_from(plan.settings), plan.run_file, title)


async def _add_demo(control: LocalControl, *, keep_file: bool) -> None:
    run, server = control.session, await asyncio.to_thread(DemoServer)
    control.after_close.append(partial(asyncio.to_thread, server.close))
    added = await Batches(run).add(AddJobs([demo_batch(server.url)]))

    async def remove_unless_used() -> None:
        """With its server gone, it cannot be resumed."""
        if run.total == added.jobs and not run.experiments:
            with contextlib.suppress(OSError, InputError):
                remove_run(run.file.path)

    if not keep_file:
        control.after_close.append(remove_unless_used)
