"""Making a failed reply safe to store and show. A server may echo any secret that it was sent."""

from scheduler.model.masking import Masker
from scheduler.model.reply_text import encoding_of
from scheduler.model.work import Outcome
from scheduler.senders.http.redirects import cookies_of
from scheduler.senders.sender import Prepared

_KEPT_OF_A_MESSAGE = 500
_KEPT_OF_A_BODY = 256 * 1024
_LONGEST_SECRET = 64 * 1024


def mask_failure(outcome: Outcome, prepared: Prepared, masker: Masker) -> None:
    """In place. Besides the run's secrets it hides the job's own, and its cookies."""
    secrets = prepared.spec.typed_secrets()
    for hop in (prepared.hop, outcome.hop):
        if cookies := cookies_of(hop):
            for value in cookies.values():
                secrets[f"cookie {len(secrets)}"] = value.decode(errors="ignore")
    masker = masker.knowing(secrets)
    outcome.message = masker.everything(outcome.message)[:_KEPT_OF_A_MESSAGE]
    outcome.body = _masked_body(outcome.body, outcome.headers, masker)
    if outcome.headers:
        outcome.headers = {k: masker.everything(v) for k, v in outcome.headers.items()}


def _masked_body(body: bytes, headers: dict[str, str] | None, masker: Masker) -> bytes:
    """Cut short, and still in the charset that it came in."""
    body = body[: _KEPT_OF_A_BODY + _LONGEST_SECRET]
    # A server may echo a secret's bytes as they came, whatever its own charset.
    start = _start_without_secrets(body, masker, _KEPT_OF_A_BODY)
    encoding = encoding_of(body, headers)
    if encoding == "utf-8":
        return masker.everything_in(start)
    start_in_utf8, whole_in_utf8 = (
        each.decode(encoding, "replace").encode() for each in (start, masker.known_in(body))
    )
    masked = masker.everything_in(_start_without_secrets(whole_in_utf8, masker, len(start_in_utf8)))
    if masked == start_in_utf8:
        return start
    try:
        return masked.decode(errors="ignore").encode(encoding)
    except UnicodeError:  # It was not in that charset after all.
        return masked


def _start_without_secrets(body: bytes, masker: Masker, kept: int) -> bytes:
    start = masker.known_in(body[:kept])
    if len(body) > kept:
        # If the cut fell inside a secret, a longer cut differs from where that secret starts.
        longer = masker.known_in(body)
        if not longer.startswith(start):
            pairs = enumerate(zip(start, longer, strict=False))
            start = start[: next((at for at, (a, b) in pairs if a != b), len(longer))]
    return start
