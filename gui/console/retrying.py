"""Retrying jobs, with a warning first if that could pay for some twice."""

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import ask
from scheduler.api.answers import Outlay
from scheduler.model.wording import counted, dollars


async def agrees_to_resend(parent: QWidget, in_doubt: int) -> bool:
    """`in_doubt` counts the jobs that may have taken effect."""
    if not in_doubt:
        return True
    title = f"{counted(in_doubt, 'job')} may already have taken effect"
    text = "Sending them again may do their work, and charge for it, a second time."
    return await ask(parent, title, text, ["Cancel", "Send again"], escape=0) != "Cancel"


async def agrees_to_ask_again(parent: QWidget, outlay: Outlay, flagged: int) -> bool:
    """`flagged` counts those of the answers that are."""
    title = f"Ask again for {counted(outlay.jobs, 'answer')}?"
    text = "Each is sent again, and the new answer takes the place of the old."
    if outlay.dollars:
        text += f" That should cost about {dollars(outlay.dollars)}, as it did the last time."
    else:
        text += " The run knows of no cost for them, but the server may charge again."
    if good := outlay.jobs - flagged:
        text += f" Nothing is wrong with {good:,} of them."
    return await ask(parent, title, text, ["Ask again", "Cancel"]) == "Ask again"
