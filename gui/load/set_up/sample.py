"""One request of a load test: as it will be sent, and what came back when it was."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QTabBar

from gui.batch.forms.base import header_lines
from gui.batch.requests_view import doubts_about
from gui.common.async_dialogs import sentence
from gui.common.colouring import Kind
from gui.common.text_view import Passage, TextView
from gui.common.widgets import Elided, SingleClickButton, column, restyle, row, tip
from gui.load.set_up.target_side import Target
from scheduler.model.inputs import Input
from scheduler.model.load_samples import Cause, Example
from scheduler.model.masking import Masker, printable
from scheduler.model.settings import Settings, rules_of
from scheduler.session.offline import preview, request_for

_REQUEST, _REPLY = range(2)
_NO_REPLY = Passage("Press Send one to see a real reply, and how it is judged.", Kind.NOTE)


class SamplePane(QFrame):
    """A reply goes as soon as the request changes, so that it cannot vouch for another."""

    send_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.tabs, self.text, self.verdict = QTabBar(), TextView("Preview"), Elided()
        self.verdict.setAccessibleName("How the request went")
        self.send = SingleClickButton("Send one", self.send_asked.emit)
        self.send.setToolTip("It really sends this request, once. Nothing is recorded.")
        self._passages: list[list[Passage]] = [[], [_NO_REPLY]]
        self.tabs.setDrawBase(False)
        for title in ("Preview", "Reply"):
            self.tabs.addTab(title)
        self.text.setMinimumHeight(44)
        heading = row(self.tabs, (self.verdict, 1), self.send)
        self.setLayout(column(heading, (self.text, 1), margin=6, spacing=4))
        self.tabs.currentChanged.connect(self._show)

    def show_request(self, passages: list[Passage]) -> None:
        self._passages[_REQUEST] = passages
        self._show()

    def forget_the_reply(self) -> None:
        self._passages[_REPLY] = [_NO_REPLY]
        self.tabs.setCurrentIndex(_REQUEST)
        self.say("")

    def show_reply(self, example: Example) -> None:
        is_good = example.cause is Cause.OK
        words = f"Success: status {example.status}" if is_good else sentence(example.message)
        self.say(f"✓ {words}" if is_good else f"✕ {words}", "done" if is_good else "trouble")
        lead = [] if is_good else [Passage(f"It counts as a failure. {words}\n", Kind.PROSE)]
        self._passages[_REPLY] = [*lead, Passage(example.reply)]
        if is_good and not example.reply:
            self._passages[_REPLY] = [Passage("The reply has no body.", Kind.NOTE)]
        self.tabs.setCurrentIndex(_REPLY)
        self._show()

    def say(self, text: str, look: str = "") -> None:
        restyle(self.verdict, "look", look)
        self.verdict.setText(" ".join(text.split()))
        self.verdict.setToolTip(tip(text))

    def _show(self) -> None:
        place = self.tabs.currentIndex()
        self.text.show_passages(self._passages[place], place)


def first_request(target: Target, origin: Input | None, run: Settings) -> list[Passage]:
    """With its keys masked, and whatever is doubtful in the data. Blocks, and raises ValueError."""
    lane = target.options.recipe.settings_lane
    settings = run.changed(target.settings, lane)
    headers = Masker().pairs(settings.headers | rules_of(settings, lane).headers)
    if origin is None:
        text = request_for({}, target.options, settings, Input("the request"))[1]
        return [_with_headers(text.partition("\n\nIn the lane ")[0], headers)]
    found = preview(origin, target.options, settings)
    doubts = [Passage(f"{doubt}\n", Kind.PROSE) for doubt in doubts_about(found, "")]
    return [*doubts, *(_with_headers(job.text, headers) for job in found.jobs[:1])]


def _with_headers(request: str, headers: dict[str, str]) -> Passage:
    first, _, rest = request.partition("\n")
    lines = filter(None, (first, header_lines(headers), rest))
    return Passage(printable("\n".join(lines)), Kind.HEADERS)
