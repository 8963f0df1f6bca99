"""Sending one job before it joins a run. It is not recorded, but it is paid for like any other."""

from scheduler.config.secrets import Secrets
from scheduler.core.attempt import Attempt
from scheduler.core.budget import NO_CHARGE, Charge
from scheduler.core.states import State
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_run
from scheduler.model.errors import InputError
from scheduler.model.settings import Settings
from scheduler.model.spec import JobSpec
from scheduler.model.work import Outcome, Work
from scheduler.session.session import Session
from scheduler.system.clock import monotonic


class Tries:
    """Tries jobs within a run's budget, and with its keys kept to their hosts.

    What is tried before there is a run is charged to the one that `charge_to` is next given.
    """

    def __init__(self) -> None:
        self._unrecorded = NO_CHARGE

    def charge_to(self, run: Session) -> None:
        if self._unrecorded.total:
            run.engine.core.budget.settle(0.0, self._unrecorded)
            run.record_tried(self._unrecorded)
            self._unrecorded = NO_CHARGE

    async def try_one(
        self, spec: JobSpec, settings: Settings, secrets: Secrets, run: Session | None
    ) -> Outcome:
        """One attempt, and its redirects."""
        engine, outcomes = Engine(settings, secrets), list[Outcome]()
        engine.follow_up = lambda _: None
        if run is not None:
            engine.core.budget = run.engine.core.budget
            engine.router.pins.update(run.engine.router.pins)

        def record(charge: Charge) -> None:
            if run is None:
                self._unrecorded = self._unrecorded.plus(charge)
            else:
                run.record_tried(charge)

        def started(live: LiveAttempt) -> None:
            record(Charge(live.attempt.reserved, live.attempt.reserved))

        def released(attempt: Attempt) -> None:
            record(Charge(-attempt.reserved, -attempt.reserved).plus(attempt.charge or NO_CHARGE))

        def settled(outcome: Outcome) -> None:
            if outcome.hop is None:
                outcomes.append(outcome)
                engine.suspend("it has been tried")

        def ended(job: int, state: State, outcome: Outcome) -> None:
            settled(outcome)

        engine.on_start.append(started)
        engine.on_release.append(released)
        engine.on_outcome.append(settled)
        engine.on_end.append(ended)
        try:
            lane, job_size = engine.router.admit(spec)
            engine.add(Work(str(spec.id), spec), lane, spec.priority, job_size)
            await engine.until(lambda: bool(outcomes) or engine.core.is_stuck(monotonic()))
            if not outcomes:
                raise InputError(describe_run(engine.core, monotonic()))
            return outcomes[0]
        except ValueError as error:
            raise InputError(str(error)) from None
        finally:
            engine.suspend("it is over")
            engine.abort()
            await engine.close()
