"""A command as a job: an argument list, never a shell string."""

import errno

from scheduler.core import margins
from scheduler.core.attempt import Verdict
from scheduler.model.errors import describe_os_error
from scheduler.model.masking import Masker
from scheduler.model.work import Outcome, failure
from scheduler.senders.command.processes import (
    CannotStart,
    Finished,
    Launch,
    Stop,
    out_of_threads,
    run_process,
)
from scheduler.senders.judging.success import unmet_condition
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.threads import DaemonThreads, outlast

_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class CommandSender:
    """Runs commands on this machine. A stop ends the whole process tree before `send` returns."""

    may_miss_cancel = False

    def __init__(self, masker: Masker, threads: DaemonThreads) -> None:
        self._masker = masker
        self._threads = threads

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        launch, stop = launch_for(prepared), Stop()
        progress.require_exit()
        progress.report_sent(margins.WORK)
        try:
            future = self._threads.submit(run_process, launch, stop, progress.report_chunk)
        except RuntimeError:
            return outcome_of_no_start(out_of_threads(), launch, self._masker)
        await outlast(future, stop.set)
        try:
            finished = future.result()
        except CannotStart as error:
            return outcome_of_no_start(error, launch, self._masker)
        progress.worker = f"process {finished.pid}"
        return outcome_of_exit(finished, prepared, self._masker)

    async def close(self) -> None:
        """Its threads belong to whoever gave them."""


def launch_for(prepared: Prepared) -> Launch:
    spec = prepared.spec
    assert spec.command is not None
    env = {
        **prepared.credentials.env,
        **(spec.env or {}),
        "SLUICEWAY_JOB_ID": prepared.work.id.replace("\0", ""),
        "SLUICEWAY_SLOT": str(prepared.slot),
        "SLUICEWAY_CORRELATION_ID": prepared.correlation_id,
    }
    return Launch(spec.command, spec.cwd, env, prepared.config.max_reply_bytes)


def outcome_of_no_start(error: OSError, launch: Launch, masker: Masker) -> Outcome:
    message = f"cannot start {error.filename or launch.command[0]}: {describe_os_error(error)}"
    verdict = Verdict.RETRY if error.errno in _SHORTAGES else Verdict.FAILED
    return failure("spawn", masker.everything(message), verdict)


def outcome_of_exit(finished: Finished, prepared: Prepared, masker: Masker) -> Outcome:
    """Judge a command that has ended, wherever it ran."""
    options, code = prepared.config.options, finished.code
    masker = masker.knowing(prepared.spec.env or {})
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
