"""What the banner says of a run, and which buttons it offers."""

from gui.common.banner import Notice
from gui.common.open_run import OpenRun
from scheduler.api.snapshots import RunSnapshot, Status
from scheduler.model.wording import counted

_RESUME_NOW = ("resume", "Resume now")
_NOTICES = {
    Status.RUNNING: Notice("calm", "", ""),
    Status.OUTAGE: Notice("trouble", "", ""),
    Status.THROTTLED: Notice("stopped", "THROTTLED", "", (("adapt", "Adapt to the server"),)),
    Status.READY: Notice("stopped", "PAUSED", "", (("unpause", "Start"),)),
    Status.PAUSED: Notice("stopped", "PAUSED", "", (("unpause", "Resume"),)),
    Status.LANES_PAUSED: Notice("stopped", "PAUSED", ""),
    Status.CANNOT_RECORD: Notice("trouble", "HELD", ""),
    Status.RUN_HELD: Notice("trouble", "HELD", "", (_RESUME_NOW,)),
    Status.LANES_HELD: Notice("trouble", "HELD", "", (("keys", "Keys…"), _RESUME_NOW)),
    Status.JOB_TOO_LARGE: Notice("trouble", "HELD", ""),
    Status.OVER_BUDGET: Notice("trouble", "HELD", "", (("run_settings", "Change the budget…"),)),
    Status.TRIAL_DONE: Notice("stopped", "TRIAL", "", (("go_ahead", "Go ahead"),)),
    Status.UNKNOWN_JOBS: Notice(
        "stopped", "DECIDE", "", (("resend_unknown", "Send again"), ("give_up_unknown", "Give up"))
    ),
    Status.FINISHED: Notice("done", "Finished", "", (("export", "Export results…"),)),
}


def notice_of(run: OpenRun, trial_summary: str) -> Notice:
    now = run.snapshot
    if run.is_gone:
        return _owner_gone(now)
    if run.is_silent:
        text = "The process that owns this run does not answer. It may have been suspended."
        return Notice("trouble", "NO ANSWER", text)
    notice = _NOTICES[now.status]._replace(text=now.text)
    if now.status is Status.READY:
        return notice._replace(text=f"{now.text} Set the limits on the left, then start.")
    if now.status is Status.TRIAL_DONE and trial_summary:
        return notice._replace(text=trial_summary)
    if now.status is Status.FINISHED and now.counts.failed:
        offers = (("retry_failed", "Retry the failures"), *notice.offers)
        return notice._replace(look="stopped", offers=offers)
    return notice


def _owner_gone(last: RunSnapshot) -> Notice:
    take_over = (("take_over", "Take the run over"),)
    if not last.is_closed:
        text = "The process that owned this run has died. Its finished jobs are safe."
        return Notice("trouble", "OWNER LOST", text, take_over)
    if left := last.counts.unfinished + last.counts.unknown:
        text = f"The process that owned this run has closed it, with {counted(left, 'job')} left."
        return Notice("stopped", "CLOSED", text, take_over)
    text = f"{last.text} The process that owned the run has closed it."
    look = "stopped" if last.counts.failed else "done"
    return Notice(look, "Finished", text, (("take_over", "Open it here"),))
