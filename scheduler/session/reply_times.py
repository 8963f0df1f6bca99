"""How long the successes of a run have taken: all of them, and the latest for the plots."""

from collections import deque

import numpy as np

from scheduler.analysis.percentiles import Percentiles, p50_and_p95
from scheduler.analysis.token_figures import TokenFigures

_SAMPLES_IN_A_WINDOW = 8
_MOST_OF_A_SAMPLE = 2000


class _Recent:
    """The values of the last few samples."""

    def __init__(self) -> None:
        self.fresh: list[float] = []
        self._window = deque[list[float]]([[]], _SAMPLES_IN_A_WINDOW)

    def turn(self) -> list[float]:
        fresh, self.fresh = self.fresh, []
        self._window.append(fresh[-_MOST_OF_A_SAMPLE:])
        return fresh

    def p50_and_p95(self) -> tuple[float, float]:
        return p50_and_p95(np.concatenate(self._window))


class ReplyTimes:
    """Times are gathered one by one, and counted together at each `turn`."""

    def __init__(self) -> None:
        self.latency, self.tokens = Percentiles(), TokenFigures()
        self._took, self._first_tokens, self._gaps = _Recent(), _Recent(), _Recent()

    def add(self, took: float) -> None:
        self._took.fresh.append(took)

    def add_stream(self, first_token: float, gap: float | None) -> None:
        self._first_tokens.fresh.append(first_token)
        if gap is not None:
            self._gaps.fresh.append(gap)

    def turn(self) -> None:
        self.latency.add(self._took.turn())
        self.tokens.add(self._first_tokens.turn(), self._gaps.turn())

    def of_tokens(self) -> TokenFigures:
        """With those since the last sample."""
        self.turn()
        return self.tokens

    def recent(self) -> dict[str, float]:
        """As fields of a `Sample`."""
        p50, p95 = self._took.p50_and_p95()
        first_token, first_token_p95 = self._first_tokens.p50_and_p95()
        return {
            "p50": p50,
            "p95": p95,
            "first_token": first_token,
            "first_token_p95": first_token_p95,
            "between_tokens": self._gaps.p50_and_p95()[0],
        }
