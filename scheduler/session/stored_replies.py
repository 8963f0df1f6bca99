"""What the run file keeps of a reply. Even a success can echo a key, so each is searched."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from scheduler.core.attempt import Verdict
from scheduler.model.masking import Masker
from scheduler.model.reply_text import encoding_of
from scheduler.model.spec import JobSpec
from scheduler.model.work import Hop, Outcome
from scheduler.store.schema import FINAL_URL, SAVED_AS, storable


class StoredReply(NamedTuple):
    """The parts of an attempt's row that hold what the far side said, without our secrets."""

    message: str
    headers: str  # JSON, or empty
    stderr: bytes | None
    body: bytes


def without_secrets(
    outcome: Outcome, spec: JobSpec | None, hop: Hop | None, masker: Masker
) -> StoredReply:
    """`hop` is where redirects had led the job before this attempt."""
    hide = masker.known_in_data
    # A failed request has been masked by its sender.
    if outcome.verdict is not Verdict.SUCCEEDED and spec is not None and spec.url is None:
        masker = masker.knowing(spec.typed_secrets())
        hide = masker.known_in
    headers = outcome.headers
    if hop is not None and spec is not None:
        url = masker.knowing(spec.typed_secrets()).credentials(hop.url)
        headers = {**(headers or {}), FINAL_URL: url}
    if outcome.file:
        headers = {**(headers or {}), SAVED_AS: storable(outcome.file)}
    return StoredReply(
        masker.known(outcome.message),
        hide(msgspec.json.encode(headers)).decode() if headers else "",
        outcome.stderr and hide(outcome.stderr),
        _hide_in_body(outcome, hide),
    )


def _hide_in_body(outcome: Outcome, hide: Callable[[bytes], bytes]) -> bytes:
    body = hide(outcome.body)
    # UTF-16 and UTF-32 spell even ASCII differently, with zero bytes.
    if b"\0" not in body:
        return body
    encoding = encoding_of(body, outcome.headers)
    if not encoding.startswith(("utf-16", "utf-32")):
        return body
    utf8 = body.decode(encoding, "replace").encode()
    hidden = hide(utf8)
    return body if hidden == utf8 else hidden.decode().encode(encoding)
