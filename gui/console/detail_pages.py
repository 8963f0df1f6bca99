"""What each page of the detail pane says of a job."""

from gui.common.colouring import Kind
from gui.common.text_view import Passage
from gui.console.job_model import flag_in_words
from scheduler.api.answers import Detail, Section, State
from scheduler.model.wording import duration

PAGES = ("summary", "request", "reply", "headers", "attempts")
# In words, and in a colour of the theme.
STATES = {
    State.QUEUED: ("Waiting", "faint"),
    State.BACKOFF: ("Waiting to retry", "amber"),
    State.RUNNING: ("Running", "blue"),
    State.SUCCEEDED: ("Done", "green"),
    State.FAILED: ("Failed", "red"),
    State.CANCELLED: ("Cancelled", "faint"),
    State.UNKNOWN: ("Outcome unknown", "amber"),
}
_NOTHING = {
    "reply": "Nothing has come back.",
    "headers": "No reply headers have come back. The request's own are under Request.",
    "attempts": "It has not been tried.",
}


def state_of(detail: Detail) -> tuple[str, str]:
    return (
        (flag_in_words(detail.flag).capitalize(), "amber") if detail.flag else STATES[detail.state]
    )


def facts(detail: Detail) -> str:
    said = []
    if detail.status is not None:
        said.append(f"{'exit code' if detail.is_command else 'status'} {detail.status}")
    if detail.took is not None:
        took = duration(detail.took)
        said.append(f"{took} so far" if detail.state is State.RUNNING else f"took {took}")
    if detail.tries:
        said.append(f"{detail.tries:,} {'try' if detail.tries == 1 else 'tries'}")
    if detail.version is not None:
        said.append(f"recipe version {detail.version}")
    text = " · ".join(said)
    return text[:1].upper() + text[1:]


def is_live(detail: Detail) -> bool:
    return any(section.is_live for section in detail.sections)


def summary(detail: Detail, why: str) -> list[Passage]:
    """With neither a problem nor an answer to give, it gives the reply."""
    sections = _of(detail, "summary")
    if detail.is_waiting:
        sections.insert(0, Section("Why it waits", why or "…", "summary", is_prose=True))
    elif is_live(detail) or not sections:
        sections = _of(detail, "reply")
    if not is_live(detail):  # Its end must stay the pane's end.
        sections += _of(detail, "row")
    note = [Passage(said, Kind.NOTE)] if (said := facts(detail)) else []
    return [*note, *_headed(sections)]


def page(detail: Detail, part: str) -> list[Passage]:
    sections = _of(detail, part)
    if not sections:
        return [Passage(_NOTHING.get(part, ""), Kind.NOTE)]
    passages = _headed(sections)
    # The page's own name is heading enough.
    return passages[1:] if sections[0].heading.lower() == part else passages


def _of(detail: Detail, part: str) -> list[Section]:
    return [section for section in detail.sections if section.part == part]


def _headed(sections: list[Section]) -> list[Passage]:
    passages: list[Passage] = []
    for section in sections:
        kind = Kind.HEADERS if section.part in ("request", "headers") else Kind.CODE
        passages += [
            Passage("\n" * bool(passages) + section.heading, Kind.HEADING),
            Passage(section.text, Kind.PROSE if section.is_prose else kind),
        ]
    return passages
