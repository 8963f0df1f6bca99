"""Retrying jobs, with a warning first if that could pay for some twice."""

from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import ask
from scheduler.model.wording import counted


async def agrees_to_resend(parent: QWidget, in_doubt: int) -> bool:
    """`in_doubt` counts the jobs that may have taken effect."""
    if not in_doubt:
        return True
    title = f"{counted(in_doubt, 'job')} may already have taken effect"
    text = "Sending them again may do their work, and charge for it, a second time."
    return await ask(parent, title, text, ["Cancel", "Send again"], escape=0) != "Cancel"
