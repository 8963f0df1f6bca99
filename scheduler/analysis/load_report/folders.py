"""Keeping the user's folders out of a report, which others will read."""

import re
from pathlib import Path

from msgspec.structs import replace

from scheduler.model.load_record import LoadRecord, Outcome

# Earlier releases titled a test by its file's whole path. A URL's scheme keeps it from matching.
_FOLDER_OF_A_TITLE = re.compile(r"^(?:[A-Za-z]:)?[^:]*[/\\](?=[^:]*\.\w+:)")


def without_folders(record: LoadRecord) -> LoadRecord:
    verdict, detail = record.verdict, record.detail
    title = record.result.title
    if "Model" not in dict(record.set_up):  # as in Qwen/Qwen2.5
        title = _FOLDER_OF_A_TITLE.sub("", title)
    return replace(
        record,
        result=replace(record.result, title=title),
        verdict=replace(
            verdict, headline=_said(verdict.headline), sentences=[*map(_said, verdict.sentences)]
        ),
        detail=replace(detail, outcomes=[*map(_outcome, detail.outcomes)]),
    )


def _outcome(outcome: Outcome) -> Outcome:
    example = outcome.example
    return replace(outcome, example=example and replace(example, message=_said(example.message)))


def _said(message: str) -> str:
    """An error can name a certificate, an upload or a token command."""
    return re.sub(rf"(?<![\w/.]){re.escape(str(Path.home()))}(?=[/\\])", "~", message)
