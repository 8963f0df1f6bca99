"""Asking before a run that is at work is closed."""

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import FormDialog, ask, shown, spawn
from gui.common.open_run import OpenRun
from gui.common.widgets import column, label
from scheduler.api import commands, queries
from scheduler.api.snapshots import RunSnapshot, Status
from scheduler.model.wording import counted

_KEEP_WORKING = "Keep working"
_WAIT_FOR_THE_OPERATOR = (Status.READY, Status.PAUSED, Status.OVER_BUDGET, Status.TRIAL_DONE)


async def may_close(window: QWidget, run: OpenRun, verb: str) -> bool:
    """`verb` is "quit" or "close". Jobs in flight have finished by then, if that was chosen."""
    now = await run.query(queries.Snapshot())
    what = "Quit" if verb == "quit" else "Close the run"
    if now.load_test is not None:
        stop, text = f"Stop it and {verb}", "What it has measured so far is kept in the run."
        if await ask(window, f"{what} during a load test?", text, [stop, "Keep testing"]) != stop:
            return False
        now = await run.query(queries.Snapshot())
    text = "Waiting jobs are kept, and go on when you open the run again."
    if not now.counts.active:
        if not _would_go_on(now):
            return True
        title = f"{what} with {counted(now.counts.waiting, 'job')} still to send?"
        answer = await ask(window, title, text, [what, _KEEP_WORKING])
        return answer == what and await _drain(window, run)  # Some may have started meanwhile.
    title = f"{what} with {counted(now.counts.active, 'job')} in flight?"
    finish, stop = f"Let them finish, then {verb}", f"Stop them and {verb}"
    text += " One that is stopped in flight may have taken effect."
    answer = await ask(window, title, text, [finish, stop, _KEEP_WORKING])
    return answer == stop or (answer == finish and await _drain(window, run))


def _would_go_on(now: RunSnapshot) -> bool:
    ends_by_itself = any(timed.field == "paused" for timed in now.limits.timed)
    return bool(now.counts.waiting) and (now.status not in _WAIT_FOR_THE_OPERATOR or ends_by_itself)


async def _drain(window: QWidget, run: OpenRun) -> bool:
    await run.apply(commands.WindDown())
    if not run.snapshot.counts.active:
        return True
    dialog = FormDialog(window, "Finishing", "Stop them now")
    dialog.lay_out(column(label("Waiting for the jobs in flight. Nothing more will start.")))
    draining = spawn(run.query(queries.Drained()))
    draining.add_done_callback(lambda done: None if done.cancelled() else dialog.accept())
    closes = bool(await shown(dialog))
    draining.cancel()
    if not closes:
        await run.apply(commands.KeepWorking())
    return closes
