"""What the banner says of a run, and which buttons it offers."""

from gui.common.banner import Notice
from gui.common.open_run import OpenRun
from gui.console.lane_words import until_text
from scheduler.api.snapshots import LaneSnapshot, RunSnapshot, Status
from scheduler.model.wording import counted

_LOOKS = {"Running": "going", "Paused": "stopped", "Needs you": "trouble", "Finished": "done"}
_TRY_AGAIN = ("lift_holds", "Try again now")
_MEND = ("mend", "Change the recipe…")
_OFFERS = {
    Status.OUTAGE: (_TRY_AGAIN,),
    Status.FAILING: (("tab_2", "See why"), ("pause_now", "Pause the lane")),
    Status.READY: (("unpause", "Start"),),
    Status.PAUSED: (("unpause", "Resume"),),
    Status.LANES_PAUSED: (("unpause", "Resume the lane"),),
    Status.RUN_HELD: (("lift_holds", "Go on"),),
    Status.LANES_HELD: (_TRY_AGAIN,),
    Status.OVER_BUDGET: (("budget", "Change the budget…"),),
    Status.TRIAL_DONE: (("go_ahead", "Go ahead"),),
    Status.UNKNOWN_JOBS: (
        ("resend_unknown", "Send them again"),
        ("give_up_unknown", "Do not send again"),
    ),
    Status.FINISHED: (("export_all", "Export results…"),),
}


def notice_of(run: OpenRun, trial_summary: str) -> Notice:
    now = run.snapshot
    if run.is_gone:
        return _owner_gone(now)
    if run.is_silent:
        text = "The process that owns this run does not answer. It may have been suspended."
        return Notice("trouble", "Needs you", text)
    word, lane = now.status.word, now.worst_lane
    notice = Notice(
        _LOOKS[word], word, _text(now), _OFFERS.get(now.status, ()), lane.name if lane else None
    )
    if now.has_recipe and now.status in (Status.PAUSED, Status.LANES_PAUSED, Status.TRIAL_DONE):
        notice = notice._replace(offers=(_MEND, *notice.offers))
    if word == "Paused" and (ending := _end_of_pause(lane or now.limits)):
        return notice._replace(text=f"{now.text} {ending}")
    match now.status:
        case Status.READY:
            return notice._replace(text=f"{now.text} Set the limits on the left, then start.")
        case Status.THROTTLED:
            return notice._replace(look="strained")
        case Status.LANES_PAUSED if lane is None or not lane.is_paused:
            return notice._replace(offers=())
        case Status.LANES_HELD if lane is not None and lane.needs_key:
            return notice._replace(offers=(_TRY_AGAIN, ("keys", "New key…")))
        case Status.TRIAL_DONE:
            return notice._replace(look="stopped", text=trial_summary or now.text)
        case Status.FINISHED if now.counts.failed or now.flagged:
            return notice._replace(look="stopped", offers=(*_remedies(now), *notice.offers))
    return notice


def _remedies(now: RunSnapshot) -> list[tuple[str, str]]:
    """The first are the first to go into a menu, where there is no room for all."""
    offers = {
        _MEND: now.flagged and now.has_recipe,
        ("correct_failed", "Load a corrected file…"): now.counts.failed and now.has_files,
        ("retry_failed", "Retry the failures"): now.counts.failed,
        ("ask_flagged", "Ask again…"): now.flagged,
    }
    return [offer for offer, applies in offers.items() if applies]


def _text(now: RunSnapshot) -> str:
    """Flagged answers are among those that succeeded, which the terminal's words leave unsaid."""
    if now.status is not Status.FINISHED or not now.flagged:
        return now.text
    counts, is_one = now.counts, now.flagged == 1
    text = f"{counts.succeeded:,} answered, of which {now.flagged:,} {'is' if is_one else 'are'}"
    text += " flagged"
    if now.unfit == now.flagged:
        text += f": {'it does' if is_one else 'they do'} not fit the columns"
    ends = {"failed": counts.failed, "cancelled": counts.cancelled}
    return " ".join([f"{text}.", *(f"{count:,} {end}." for end, count in ends.items() if count)])


def _end_of_pause(lane: LaneSnapshot) -> str:
    for timed in lane.timed:
        if timed.field == "paused":
            cause = "The schedule pauses it" if timed.is_scheduled else "The pause lasts"
            return f"{cause} {until_text(timed)}."
    return ""


def _owner_gone(last: RunSnapshot) -> Notice:
    take_over = (("take_over", "Take the run over"),)
    if not last.is_closed:
        text = "The process that owned this run has died. Its finished jobs are safe."
        return Notice("trouble", "Needs you", text, take_over)
    if left := last.counts.unfinished + last.counts.unknown:
        text = f"The process that owned this run has closed it, with {counted(left, 'job')} left."
        return Notice("stopped", "Needs you", text, take_over)
    text = f"{_text(last)} The process that owned the run has closed it."
    look = "stopped" if last.counts.failed else "done"
    return Notice(look, "Finished", text, (("take_over", "Open it here"),))
