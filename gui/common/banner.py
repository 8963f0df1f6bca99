"""One sentence on what holds the run back, with the button that deals with it."""

from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QSizePolicy

from gui.common.widgets import button, label, restyle, row
from scheduler.core.states import FAILED, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Cause
from scheduler.engine.reasons import describe_run
from scheduler.model.wording import counted, duration
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_LONG_THROTTLE = 10.0


class Standing(NamedTuple):
    look: str
    headline: str
    text: str
    offers: tuple[tuple[str, str], ...] = ()  # a command and its button's text


def standing(run: Session, trial_summary: str) -> Standing:
    core, now = run.engine.core, monotonic()
    counts, text, wait = core.jobs.counts, describe_run(core, now), core.run_wait(now)
    cause = wait and wait.cause
    if cause is Cause.PAUSED and core.unfinished:
        if not core.next_serial:
            ready = f"{counted(core.waiting, 'job')} ready. Set the limits on the left, then start."
            return Standing("stopped", "PAUSED", ready, (("unpause", "Start"),))
        return Standing("stopped", "PAUSED", text, (("unpause", "Resume"),))
    if run.recorder.writer.problem:
        return Standing("trouble", "HELD", f"Nothing starts: {run.recorder.writer.problem}.")
    if core.limiter.hold is not None and core.unfinished:
        return Standing("trouble", "HELD", text, (("resume", "Resume now"),))
    if cause is Cause.TOO_LARGE:
        return Standing("trouble", "HELD", text)
    if cause is Cause.HELD or (
        wait and cause is Cause.THROTTLED and wait.until - now > _LONG_THROTTLE
    ):
        return Standing("trouble", "HELD", text, (("keys", "Keys…"), ("resume", "Resume now")))
    if cause is Cause.TRIAL and not core.running:
        return Standing("stopped", "TRIAL", trial_summary or text, (("go_ahead", "Go ahead"),))
    if cause in (Cause.BUDGET, Cause.UNBOUNDED) and not core.running:
        return Standing("trouble", "HELD", text, (("run_settings", "Change the budget…"),))
    if counts[UNKNOWN]:
        unknown = f"{counted(counts[UNKNOWN], 'job')} cut off in flight may have taken effect."
        offers = (("resend_unknown", "Send again"), ("give_up_unknown", "Give up"))
        return Standing("stopped", "DECIDE", f"{unknown} {text if core.unfinished else ''}", offers)
    if not core.unfinished and run.total:
        done = f"{counted(counts[SUCCEEDED], 'job')} succeeded"
        done += f" and {counts[FAILED]:,} failed." if counts[FAILED] else "."
        retry = (("retry_failed", "Retry the failures"),) * bool(counts[FAILED])
        return Standing(
            "stopped" if counts[FAILED] else "done",
            "Finished",
            done,
            (*retry, ("export", "Export results…")),
        )
    troubled = cause in (Cause.BREAKER, Cause.OFFLINE)
    throttling = [lane for lane in core.lanes[:50] if now - lane.throttled_at < _LONG_THROTTLE]
    if throttling and not troubled and not throttling[0].limiter.adaptive:
        lane, refused = throttling[0], run.recorder.observed.tallies.throttled
        text = f"{lane.name} is throttling the run: {counted(refused, 'refusal')} so far."
        if (left := lane.limiter.throttled_until - now) > 1:
            text += f" Next start in {duration(left)}."
        return Standing("stopped", "THROTTLED", text, (("adapt", "Adapt to the server"),))
    return Standing("trouble" if troubled else "calm", "", text)


class Banner(QFrame):
    asked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.headline, self.text = label(role="heading"), label(wrap=True)
        self.text.setAccessibleName("What holds the run back")
        self.buttons = [button("", lambda n=n: self._clicked(n), primary=bool(n)) for n in (0, 1)]  # type: ignore[misc]
        self._offers: dict[int, str] = {}
        self._shown: Standing | None = None
        layout = row(self.headline, (self.text, 1), *self.buttons, spacing=10)
        layout.setContentsMargins(12, 0, 6, 0)
        self.setLayout(layout)
        self.setFixedHeight(self.fontMetrics().lineSpacing() * 2 + 12)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_standing(self, now: Standing) -> None:
        before, self._shown = self._shown, now
        self.text.setText(now.text[:400])
        if before is None or before._replace(text="") != now._replace(text=""):
            restyle(self, "role", now.look)
            self.headline.setText(now.headline)
            self.headline.setVisible(bool(now.headline))
            offers = dict(zip((1, 0), reversed(now.offers), strict=False))
            self._offers = {place: command for place, (command, _) in offers.items()}
            for place, made in enumerate(self.buttons):
                made.setText(offers[place][1] if place in offers else "")
                made.setVisible(place in offers)

    def _clicked(self, place: int) -> None:
        self.asked.emit(self._offers[place])
