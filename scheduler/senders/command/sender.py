"""A command as a job: an argument list, never a shell string."""

import errno
from typing import TYPE_CHECKING

from scheduler.core.attempt import Verdict
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.errors import MissingSecrets, describe_os_error
from scheduler.model.spec import JobSpec
from scheduler.model.work import Outcome, failure
from scheduler.senders.command.processes import (
    CannotStart,
    Finished,
    Launch,
    Stop,
    out_of_threads,
    run_process,
)
from scheduler.senders.http.success import unmet_condition
from scheduler.senders.python.callables import mark_sent
from scheduler.system.threads import outlast

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class CommandSender:
    """Runs commands on this machine, and judges what came of one wherever it ran."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    async def run(self, live: LiveAttempt, spec: JobSpec) -> Outcome:
        try:
            launch = self.launch_for(live, spec)
        except MissingSecrets as error:
            return failure("auth", str(error), Verdict.BLOCKED)
        stop = Stop()
        try:
            future = self._engine.senders.threads.submit(run_process, launch, stop, live.show)
        except RuntimeError:
            return self.not_started(out_of_threads(), launch)
        live.winds_down = True
        mark_sent(self._engine, live)
        await outlast(future, stop.set)
        try:
            finished = future.result()
        except CannotStart as error:
            return self.not_started(error, launch)
        live.worker = f"process {finished.pid}"
        return self.judge(live, spec, finished)

    def launch_for(self, live: LiveAttempt, spec: JobSpec) -> Launch:
        assert spec.command is not None
        fill = self._engine.secrets.fill
        env = {
            **{name: fill(value) for name, value in live.config.options.env.items()},
            **(spec.env or {}),
            "SLUICEWAY_JOB_ID": live.work.id.replace("\0", ""),
            "SLUICEWAY_SLOT": str(live.attempt.slot),
            "SLUICEWAY_CORRELATION_ID": live.correlation_id,
        }
        return Launch(spec.command, spec.cwd, env, live.config.max_reply_bytes)

    def not_started(self, error: OSError, launch: Launch) -> Outcome:
        message = f"cannot start {error.filename or launch.command[0]}: {describe_os_error(error)}"
        verdict = Verdict.RETRY if error.errno in _SHORTAGES else Verdict.FAILED
        return failure("spawn", self._engine.secrets.masker.everything(message), verdict)

    def judge(self, live: LiveAttempt, spec: JobSpec, finished: Finished) -> Outcome:
        options, code = live.config.options, finished.code
        masker = self._engine.secrets.masker.knowing(spec.env or {})
        good_codes = (options.success and options.success.statuses) or [0]
        problem = unmet_condition(options.success, finished.stdout)
        if code in good_codes and problem is None:
            outcome = Outcome(Verdict.SUCCEEDED, status=code, body=masker.known_in(finished.stdout))
            outcome.stderr = masker.known_in(finished.stderr)
            return outcome
        verdict = Verdict.RETRY_IF_SAFE
        if code in (options.throttle_codes or ()):
            verdict = Verdict.THROTTLED
        elif code in (options.retry_codes or ()):
            verdict = Verdict.RETRY
        stderr = masker.everything_in(finished.stderr)
        message = f"exit code {code}" if code >= 0 else f"killed by signal {-code}"
        if code in good_codes:
            message += f", but {problem}"
        elif last_lines := stderr[-2000:].decode(errors="replace").strip().splitlines():
            message += f": {last_lines[-1][:300]}"
        outcome = failure("throttled" if verdict is Verdict.THROTTLED else "exit", message, verdict)
        outcome.status, outcome.stderr = code, stderr
        outcome.body = masker.everything_in(finished.stdout)
        return outcome
