"""The result of a load test's request. Its reply is judged by the code that judges a batch's."""

from math import nan

import httpx

from scheduler.core.attempt import Verdict
from scheduler.model.load_samples import Cause, Example
from scheduler.model.masking import Masker
from scheduler.model.reply_text import reply_text
from scheduler.model.token_times import TokenTimes, with_pieces
from scheduler.model.wording import duration
from scheduler.model.work import Outcome, failure
from scheduler.providers.streams import Assembler, assembler_for
from scheduler.senders.http.faults import bad_body
from scheduler.senders.http.masking import mask_failure
from scheduler.senders.http.receiving import receive
from scheduler.senders.http.replies import is_plainly_good, judge_answer
from scheduler.senders.judging.success import has_good_status
from scheduler.senders.load.flights import Flight, Result
from scheduler.senders.load.mix import Mix
from scheduler.system.clock import monotonic

_MASKED_BYTES = 2**14
_QUOTED = 2000  # characters of a reply
_MOST_TOKENS = 2**31 - 1  # that a sample can hold
_CAUSE_OF_A_FAULT = {
    **dict.fromkeys(("connect", "tls", "setup"), Cause.CONNECT),
    "request": Cause.UNSENT,
    "too_large": Cause.TOO_LARGE,
    "cut_short": Cause.CUT_SHORT,
    "stale": Cause.STALE,
}


def is_simple(headers: dict[str, str]) -> bool:
    """Whether a reply's body can be judged as it came, without being decoded or timed."""
    return "content-encoding" not in headers and assembler_for(headers) is None


class _Unkept:
    """Where a large body goes, which a batch would save as a file."""

    size = 0

    async def write(self, part: bytes) -> None:
        self.size += len(part)


class Judge:
    """Gives each flight its result, and keeps the first example of each status and cause."""

    def __init__(self, mix: Mix, masker: Masker) -> None:
        self.examples: list[Example] = []  # until the owner takes them
        self._mix, self._masker = mix, masker
        self._exemplified: set[tuple[int, Cause]] = set()

    async def read(self, flight: Flight, response: httpx.Response) -> tuple[Result, float, bool]:
        """Read a reply that has begun. Gives also when it ended, and whether it came whole."""
        flight.status, headers = response.status_code, dict(response.headers.items())
        config, stream = flight.request.way.config, assembler_for(headers)
        times: TokenTimes | None = None

        def note_tokens(part: bytes) -> None:
            nonlocal times
            assert stream is not None
            arrived = monotonic()
            stream.feed(part)
            times = with_pieces(times, stream.pieces, arrived)

        sink = None if stream or config.options.max_reply_bytes else _Unkept()
        try:
            parts = await receive(config, response, headers, sink, note_tokens if stream else None)
        except httpx.HTTPError as error:
            return self.of_fault(flight, bad_body(error)), monotonic(), False
        ended = monotonic()
        return self.of_reply(flight, headers, b"".join(parts), stream, times), ended, True

    def of_reply(
        self,
        flight: Flight,
        headers: dict[str, str],
        body: bytes,
        stream: Assembler | None = None,
        times: TokenTimes | None = None,
    ) -> Result:
        status, config = flight.status, flight.request.way.config
        is_known = stream is None and (status, Cause.OK) in self._exemplified
        if is_known and is_plainly_good(config, status, headers, body):
            return Result(status, Cause.OK)
        prepared, is_redirect = self._mix.prepared(flight.request), 300 <= status < 400
        outcome = judge_answer(prepared, status, headers, body, stream, is_redirect=is_redirect)
        if outcome.verdict is Verdict.SUCCEEDED:
            cause = Cause.OK
        elif outcome.kind in ("cut_short", "not_success"):
            cause = Cause[outcome.kind.upper()]
        elif has_good_status(config.options.success, status):
            cause = Cause.ERROR_IN_REPLY
        else:
            cause = Cause.STATUS if status >= 400 else Cause.NOT_SUCCESS
        outcome.headers = headers
        self._keep_example(flight, cause, outcome)
        read, written = outcome.usage[:2] if outcome.usage else (0, 0)
        read, written = min(read, _MOST_TOKENS), min(written, _MOST_TOKENS)
        if times is None:
            return Result(status, cause, nan, nan, read or -1, written or -1)
        first, gap = times.first - flight.sent, times.gap(written) or nan
        return Result(status, cause, first, gap, read or -1, times.tokens(written))

    def of_fault(self, flight: Flight, outcome: Outcome) -> Result:
        """For one that got no whole reply."""
        cause = _CAUSE_OF_A_FAULT.get(outcome.kind, Cause.RESET)
        if cause is Cause.CONNECT and not outcome.spends_retry:  # It is this machine's lack.
            cause = Cause.UNSENT
        self._keep_example(flight, cause, outcome)
        return Result(flight.status, cause)

    def of_giving_up(self, flight: Flight, cause: Cause) -> Result:
        """For one that has timed out or is stopped."""
        if (flight.status, cause) not in self._exemplified:
            message = "it was still open when the test was stopped"
            if cause is Cause.TIMEOUT:
                what = "its reply did not end" if flight.status else "no reply came"
                message = f"{what} within {duration(self._mix.timeouts[flight.index])}"
            self._keep_example(flight, cause, failure(cause.name.lower(), message))
        return Result(flight.status, cause)

    def _keep_example(self, flight: Flight, cause: Cause, outcome: Outcome) -> None:
        if (flight.status, cause) in self._exemplified:
            return
        self._exemplified.add((flight.status, cause))
        outcome.body = outcome.body[:_MASKED_BYTES]
        if hasattr(flight, "request"):
            mask_failure(outcome, self._mix.prepared(flight.request), self._masker)
        else:
            outcome.message = self._masker.everything(outcome.message)
        reply = reply_text(outcome.body, outcome.headers)[:_QUOTED]
        reply = "(not text)" if "\0" in reply else reply
        self.examples.append(Example(flight.status, cause, flight.index, outcome.message, reply))
