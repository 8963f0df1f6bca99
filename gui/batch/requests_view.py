"""What an input that holds its own requests comes to, and what is doubtful in any input."""

from collections.abc import Mapping

from gui.common.async_dialogs import sentence
from gui.common.colouring import Kind
from gui.common.text_view import Passage, TextView
from scheduler.api.answers import BatchRow
from scheduler.model.masking import printable
from scheduler.model.wording import counted
from scheduler.session.offline import Preview


class RequestsView(TextView):
    """Bad rows, notes and the first requests, each with its reply if it has been tried."""

    def __init__(self) -> None:
        super().__init__("Preview")

    def show_found(self, found: Preview, tried: Mapping[int, BatchRow]) -> None:
        problems = filter(None, [found.error and sentence(found.error), *found.problems.shown])
        notes = [f"Note: {note}" for note in found.notes]
        passages = [Passage(f"{text}\n", Kind.PROSE) for text in (*problems, *notes)]
        for job in found.jobs:
            heading = Passage(f"{job.spec.id}, in lane {job.lane}", Kind.HEADING)
            passages += [heading, Passage(f"{printable(job.text)}\n", Kind.HEADERS)]
            if (row := tried.get(job.line)) and row.answer:
                lead = Passage(sentence(row.answer.problem) or "It came back with", Kind.NOTE)
                passages += [lead, Passage(f"{row.answer.text}\n")]
        self.show_passages(passages, self)


def count_in(found: Preview) -> str:
    text = counted(found.good, "job")
    if found.problems.count:
        text += f", {counted(found.problems.count, 'bad row')}"
    return text if found.is_whole else f"{text} so far, and the file has more"


def doubts_about(found: Preview, sameness: str) -> list[str]:
    """What to tell of rows of data before they are sent, the gravest first."""
    doubts = [sentence(found.error)] if found.error else []
    doubts += filter(None, [sameness])
    if bad := found.problems.count:
        so_far = "" if found.is_whole else " so far"
        doubts.append(f"{counted(bad, 'bad row')}{so_far}. {''.join(found.problems.shown[:1])}")
    different = {(job.text, job.spec.content()) for job in found.jobs}
    if found.recipe.is_set and not sameness and len(different) == 1 < len(found.jobs):
        doubts.append("The first rows would all send the same thing: is a {{column}} missing?")
    return [*doubts, *found.notes]
