"""How many tokens a job is charged when it starts, and what stays charged afterwards.

A token limit must be charged before the request is sent, and the true count comes only with the
reply. So a start is charged a guess, and the reply's usage then corrects it. A job that states its
tokens is believed. Otherwise its input is guessed from its text and pictures, and its output from
its cap.

Providers count output differently, and a lane's `Accounting` says how. With "used", the cap is
charged and what was not produced is given back. With "cap_stays", nothing is given back. With
"larger", nothing is given back either, but only the larger of the input and the cap counts. With
"produced", only real output counts, so the longest recent output stands in for the cap.
"""

from collections import deque
from math import ceil
from typing import Literal, NamedTuple

from scheduler.core.limits import Cost

Accounting = Literal["used", "cap_stays", "larger", "produced"]
NOT_STATED = -1

# English takes about four bytes a token, and Chinese or code nearer three.
_CAUTIOUS_TOKENS_PER_BYTE = 1 / 3
_USUAL_TOKENS_PER_BYTE = 1 / 4
_UNCAPPED_OUTPUT_GUESS = 256
_REMEMBERED = 64


class JobSize(NamedTuple):
    """What a job says about its own size."""

    requests: int = 1
    tokens: int = NOT_STATED
    text_bytes: int = 0  # of a request to a language model, less its attachments
    output_cap: int = NOT_STATED  # of all its choices together
    hidden_input: int = 0  # tokens that the server adds to the text; NOT_STATED if it is open-ended
    media_tokens: int = 0  # a guess at what its pictures and other attachments count as


PLAIN = JobSize()


class Usage(NamedTuple):
    """The tokens that an attempt used, as its reply or its handler reports them."""

    input: int
    output: int
    unmetered: int = 0  # the part of the input that is billed but free of rate limits
    surcharge: float = 0  # what caching adds to the bill, in input tokens; reads make it negative
    is_partial: bool = False  # the reply left out its input or its output
    dollars: float | None = None  # the exact bill, if the reply gives it


class Estimator:
    """Guesses the tokens of one lane's jobs from their size, and learns from the replies.

    It guesses high, by the densest recent request, because a guess that is too low breaks the
    limit.
    """

    __slots__ = ("_densest", "_largest", "_longest_output", "_media_scale", "_recent", "accounting")

    def __init__(self) -> None:
        self.accounting: Accounting = "used"
        self._recent: deque[tuple[JobSize, Usage]] | None = None
        self._densest = _CAUTIOUS_TOKENS_PER_BYTE
        self._largest = 0
        self._media_scale = 1.0  # what this server counts for each of a job's `media_tokens`
        self._longest_output: int | None = None

    def cost(self, job_size: JobSize) -> Cost:
        """What to charge at the start."""
        requests, tokens, size, cap, _, media_tokens = job_size
        if tokens != NOT_STATED:
            output_tokens = min(max(cap, 0), tokens)
            return Cost(requests, tokens, tokens - output_tokens, output_tokens)
        if not size:
            return Cost(requests)
        familiar = min(size, self._largest)
        beyond = (size - familiar) * max(self._densest, _CAUTIOUS_TOKENS_PER_BYTE)
        input_tokens = ceil(familiar * self._densest + beyond + media_tokens * self._media_scale)
        output_tokens = cap
        if cap == NOT_STATED:
            output_tokens = self._longest_output or _UNCAPPED_OUTPUT_GUESS
        elif self.accounting == "produced" and self._longest_output is not None:
            output_tokens = min(cap, self._longest_output)
        return self._together(requests, input_tokens, output_tokens)

    def least(self, job_size: JobSize) -> Cost:
        """The charge below which a job cannot be, for refusing one that would never fit."""
        if job_size.tokens != NOT_STATED or not job_size.text_bytes:
            return self.cost(job_size)
        input_tokens = int(job_size.text_bytes * min(self._densest, _USUAL_TOKENS_PER_BYTE))
        output_tokens = 0 if self.accounting == "produced" else max(job_size.output_cap, 0)
        return self._together(job_size.requests, input_tokens, output_tokens)

    def actual_cost(self, job_size: JobSize, usage: Usage) -> Cost:
        """What stays charged once the usage is known. Later guesses learn from it."""
        if job_size.text_bytes:
            self._learn(job_size, usage)
        input_tokens, output_tokens = usage.input - usage.unmetered, usage.output
        if self.accounting in ("cap_stays", "larger"):
            output_tokens = max(output_tokens, job_size.output_cap)
        return self._together(job_size.requests, input_tokens, output_tokens)

    def _together(self, requests: int, input_tokens: int, output_tokens: int) -> Cost:
        if self.accounting == "larger":
            return Cost(requests, max(input_tokens, output_tokens), input_tokens, output_tokens)
        return Cost(requests, input_tokens + output_tokens, input_tokens, output_tokens)

    def _learn(self, job_size: JobSize, usage: Usage) -> None:
        if self._recent is None:
            self._recent = deque(maxlen=_REMEMBERED)
        self._recent.append((job_size, usage))
        self._longest_output = max(used.output for _, used in self._recent)
        # A reply does not say which tokens were a picture's, so a job teaches of its larger part.
        texts, scales = [], [1.0]  # A document that was cheap says nothing of the next picture.
        sparse = min(self._densest, _USUAL_TOKENS_PER_BYTE)
        for size, used in self._recent:
            if size.media_tokens > size.text_bytes * _USUAL_TOKENS_PER_BYTE:
                scales.append((used.input - size.text_bytes * sparse) / size.media_tokens)
            else:
                texts.append((size.text_bytes, max(used.input - size.media_tokens, 0)))
        self._media_scale = max(scales)
        if texts:
            self._densest = max(tokens / size for size, tokens in texts)
            self._largest = max(size for size, _ in texts)
