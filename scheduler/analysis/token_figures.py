"""How fast the models of a batch have answered, by the rules of a load test."""

from collections.abc import Sequence

from scheduler.analysis.percentiles import Percentiles
from scheduler.model.load_wording import amount, time_in_words
from scheduler.model.tallies import Tallies


class TokenFigures:
    """The token times of the successes that were streamed, in constant memory."""

    def __init__(self) -> None:
        self.first_token, self.between_tokens = Percentiles(), Percentiles()

    def add(self, first_tokens: Sequence[float], gaps: Sequence[float | None]) -> None:
        self.first_token.add(first_tokens)
        self.between_tokens.add([gap for gap in gaps if gap is not None])

    def as_json(self, tallies: Tallies) -> dict[str, object]:
        """Named and shaped as in the result of a load test."""
        return {
            "first_token": self.first_token.summary(),
            "between_tokens": self.between_tokens.summary(),
            "output_tokens_per_second": output_tokens_per_second(tallies),
        }

    def in_words(self, tallies: Tallies) -> dict[str, str]:
        """By label. What was not measured is empty."""
        pace = output_tokens_per_second(tallies)
        return {
            "First token": _median_and_tail(self.first_token),
            "Between tokens": _median_and_tail(self.between_tokens),
            "Output tokens/s": amount(pace) if pace else "",
        }


def output_tokens_per_second(tallies: Tallies) -> float | None:
    """Of all the successes together, over the time for which the run was at work."""
    seconds = sum(tallies.binding.values()) - tallies.binding.get("paused", 0)
    return round(tallies.answer_tokens / seconds, 3) if tallies.answer_tokens and seconds else None


def _median_and_tail(times: Percentiles) -> str:
    if not times.count:
        return ""
    return f"p50 {time_in_words(times.quantile(0.5))}, p95 {time_in_words(times.quantile(0.95))}"
