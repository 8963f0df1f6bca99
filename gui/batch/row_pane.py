"""The pane under the grid: one row's answer, its prompt, and its raw request and reply."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QTabBar

from gui.batch.forms.reply_fields import ReplyFields
from gui.common.colouring import Kind
from gui.common.open_run import Fetcher, OpenRun
from gui.common.text_view import Passage, TextView
from gui.common.widgets import Elided, column, label, row
from scheduler.api import queries
from scheduler.api.answers import Answer, BatchRow, Section, State
from scheduler.model.wording import dollars, duration

ANSWER, PROMPT, RAW = range(3)
_LONGEST_NAME = 28
_NOT_TRIED = "This row has not been tried."


class RowPane(QFrame):
    """An earlier recipe's answer stands beside the present one. So do a reply's fields."""

    picked = Signal(str)
    needs_room = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.name, self.facts, self.tabs = label("", "strong"), Elided("", "faint"), QTabBar()
        self.text, self.earlier = TextView("The chosen row"), TextView("Its earlier answer")
        self.fields = ReplyFields()
        self._run, self._fetcher = run, Fetcher(self._fetch_raw)
        self._line: int | None = None
        self._row: BatchRow | None = None
        self._request, self._can_pick = ("", ""), False
        self._raw: list[Section] = []
        self._reply, self._has_shown_fields = "", False
        self.tabs.setAccessibleName("What to show of the row")
        self.tabs.setDrawBase(False)
        for title in ("Answer", "Prompt as sent", "Raw request and reply"):
            self.tabs.addTab(title)
        heading = row(self.name, self.tabs, (self.facts, 1), spacing=10)
        texts = row((self.text, 1), (self.earlier, 1), (self.fields, 1), spacing=6)
        self.setLayout(column(heading, (texts, 1), margin=6, spacing=4))
        heading.setContentsMargins(4, 0, 0, 0)
        self.tabs.currentChanged.connect(self._show)
        self.fields.picked.connect(self.picked)
        self._show()

    def show_row(
        self,
        line: int | None,
        name: str,
        tried: BatchRow | None,
        request: tuple[str, str],
        *,
        is_a_model: bool,
        can_pick: bool,
    ) -> None:
        """`request` is the prompt and the whole request that the form makes of the row."""
        is_news = tried != self._row
        if is_news and not (tried and self._row and tried.job == self._row.job):
            self._raw = []
        self._line, self._row, self._request = line, tried, request
        self._can_pick = can_pick and not is_a_model
        name = " ".join(name.split())
        self.name.setText(name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…")
        self.tabs.setTabText(PROMPT, "Prompt as sent" if is_a_model else "What is sent")
        self.facts.setText(_facts(tried) if tried else "")
        if is_news:
            self._fetcher.restart()
        self._show()

    def stop(self) -> None:
        self._fetcher.close()

    async def _fetch_raw(self) -> None:
        if self._row is not None:
            self._raw = (await self._run.query(queries.JobDetail(self._row.job))).sections
            self._show()

    def _show(self) -> None:
        tab, tried = self.tabs.currentIndex(), self._row
        answer, earlier = (tried.answer, tried.earlier) if tried else (None, None)
        if self._line is None:
            passages = [Passage("Choose a row to see what is sent, and its answer.", Kind.NOTE)]
        else:
            passages = (self._answer, self._prompt, self._whole)[tab]()
        self.text.show_passages(passages, (self._line, tab))
        is_good = tried is not None and tried.state is State.SUCCEEDED
        reply = answer.text if answer and is_good and self._can_pick else ""
        has_fields = tab == ANSWER and reply.lstrip().startswith(("{", "["))
        if has_fields and reply != self._reply:
            self._reply = reply
            self.fields.show_reply(reply)
        if has_fields and not self._has_shown_fields:
            self._has_shown_fields = True
            self.needs_room.emit()
        self.fields.setVisible(has_fields)
        self.earlier.setVisible(tab == ANSWER and earlier is not None)
        if earlier is not None:
            heading = Passage(f"Earlier, by version {earlier.version} of the recipe", Kind.HEADING)
            self.earlier.show_passages([heading, *self._words_of(earlier)], self._line)

    def _answer(self) -> list[Passage]:
        tried = self._row
        if tried is None:
            will = [Passage(f"{_NOT_TRIED} This will be sent:", Kind.NOTE), *self._prompt()]
            return will if any(self._request) else [Passage(_NOT_TRIED, Kind.NOTE)]
        if tried.state is State.RUNNING:
            return [Passage("It has been sent…", Kind.NOTE)]
        if tried.state in (State.QUEUED, State.BACKOFF):
            return [Passage("Why it waits", Kind.HEADING), Passage(tried.waiting_for, Kind.PROSE)]
        if tried.answer is None:
            why = "This row has no answer from the recipe as it is now."
            return [Passage(why, Kind.NOTE)]
        now = Passage(f"Now, by version {tried.answer.version}", Kind.HEADING)
        return [*([now] if tried.earlier else []), *self._words_of(tried.answer)]

    def _words_of(self, answer: Answer) -> list[Passage]:
        problem = answer.problem[:1].upper() + answer.problem[1:]
        return [*([Passage(problem, Kind.NOTE)] if problem else []), Passage(answer.text)]

    def _prompt(self) -> list[Passage]:
        prompt, whole = self._request
        if not (prompt or whole):
            return [Passage("Fill in step 2, and what it sends is shown here.", Kind.NOTE)]
        return [Passage(prompt, Kind.PROSE) if prompt else Passage(whole, Kind.HEADERS)]

    def _whole(self) -> list[Passage]:
        if self._row is None:
            return [Passage(_NOT_TRIED, Kind.NOTE), Passage(self._request[1], Kind.HEADERS)]
        passages: list[Passage] = []
        for section in (each for each in self._raw if each.part != "summary"):
            kind = Kind.HEADERS if section.part in ("request", "headers") else Kind.CODE
            heading = Passage("\n" * bool(passages) + section.heading, Kind.HEADING)
            passages += [heading, Passage(section.text, Kind.PROSE if section.is_prose else kind)]
        return passages


def _facts(tried: BatchRow) -> str:
    facts = (
        tried.took and duration(tried.took),
        tried.tokens and f"{tried.tokens:,} tokens",
        tried.cost and dollars(tried.cost),
    )
    return " · ".join(each for each in facts if isinstance(each, str))
