"""What a command line asks for, and the steps that the window and the terminal share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scheduler.core import steering
from scheduler.core.states import CANCELLED, FAILED, UNKNOWN
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.load_result import LoadResult
from scheduler.model.settings import settings_from
from scheduler.session.actions import Operator
from scheduler.session.exports import Export
from scheduler.session.session import Session
from scheduler.session.unfinished import Batch, title_of
from scheduler.system.clock import monotonic

ALL_SUCCEEDED, SOME_FAILED, BAD_INPUT, NEEDS_DECISION, INTERRUPTED = 0, 1, 2, 3, 130


@dataclass(slots=True)
class Plan:
    """All that a command line asks for."""

    inputs: list[Input] = field(default_factory=list)
    options: ReadOptions = field(default_factory=ReadOptions)
    settings: dict[str, Any] = field(default_factory=dict)
    run_file: Path | None = None
    reopen: bool = False
    even_in_part: bool = False  # reopen it although its latest records are missing
    resend_unknown: bool = False
    start: bool = False
    trial: int | None = None
    export: Export | None = None
    quit_when_done: bool = False
    demo: bool = False
    load_target: str | None = None
    load_profile: dict[str, Any] = field(default_factory=dict)
    print_json: bool = False
    on_load_result: Callable[[LoadResult], None] | None = None

    @property
    def batch(self) -> Batch:
        return Batch(self.inputs, self.options, settings_from(self.settings))

    def reopen_instead(self, run_file: Path) -> None:
        self.inputs, self.run_file, self.reopen = [], run_file, True


async def open_run(plan: Plan) -> Session:
    if plan.reopen:
        assert plan.run_file is not None
        return await Session.open(plan.run_file, plan.settings, even_in_part=plan.even_in_part)
    title = "Load test" if plan.load_target else title_of(plan.inputs)
    return await Session.create(settings_from(plan.settings), plan.run_file, title)


async def load_handlers(run: Session) -> None:
    """So that a handler that cannot be imported is reported before anything is sent."""
    settings = run.engine.settings
    if settings.workers is None:
        for name in filter(None, (rules.handler for rules in (settings, *settings.lanes.values()))):
            await asyncio.to_thread(run.engine.senders.handlers.handlers.target, name)


async def carry_on(run: Session, plan: Plan) -> None:
    """What `resume` does: lift every pause and hold, and end any trial."""
    core, operator = run.engine.core, Operator(run)
    states = core.jobs.state if plan.resend_unknown else ()
    unknown = [job for job, state in enumerate(states) if state == UNKNOWN]
    run.require_secrets(unknown)  # A refusal must leave the run as it was.
    run.recorder.settings_changed()
    await operator.retry(unknown)
    for lane in core.lanes:
        steering.set_paused(core, lane, False)
    if plan.trial:
        operator.begin_trial(plan.trial)
    elif core.trial is not None:
        operator.go_ahead()
    operator.lift_all_holds()


def has_stopped(run: Session) -> bool:
    """Whether nothing more will happen without the operator."""
    core = run.engine.core
    return not core.unfinished or core.is_stuck(monotonic())


def exit_status(run: Session) -> int:
    core = run.engine.core
    if core.unfinished or core.jobs.counts[UNKNOWN] or run.engine.faults.unrecorded:
        return NEEDS_DECISION
    return SOME_FAILED if core.jobs.counts[FAILED] or core.jobs.counts[CANCELLED] else ALL_SUCCEEDED
