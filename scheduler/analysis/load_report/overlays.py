"""The plots of several load tests, laid over each other."""

from collections.abc import Sequence
from typing import Any

from scheduler.analysis.load_report.drawing import (
    amounts,
    between_steps,
    load_axis,
    over_load,
    over_percentiles,
    over_time,
    spread_scope,
    time_axis,
    times,
)
from scheduler.analysis.pages import axes
from scheduler.analysis.pages.plots import Line, Mark, highest, plots
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_wording import load_in_words, numbered

# Red and amber are left out, since they mean trouble.
_COLOURS = ("blue", "pink", "teal", "purple", "olive", "brown", "grey", "green")


class Overlays:
    """The first test and the latest ones, as many as can be told apart by their colours."""

    def __init__(self, records: Sequence[LoadRecord]) -> None:
        self.records = [records[0], *records[1:][1 - len(_COLOURS) :]]
        self.colours = {each.number: c for each, c in zip(self.records, _COLOURS, strict=False)}

    def over_time(self) -> str:
        x = time_axis(self.records)

        def lines(field: str) -> list[Line]:
            return [over_time(each, field, *self._key(each)) for each in self.records]

        drawn = plots(
            amounts("Throughput", "a second", lines("throughput"), x),
            times("Latency, p95", lines("p95"), x),
            times("Time to first token, p95", lines("first_token_p95"), x),
            amounts("Output tokens", "a second", lines("output_tokens_per_second"), x),
        )
        return drawn and drawn + between_steps(self.records)

    def over_load(self, *, is_open: bool) -> str:
        """Rates and slots cannot share an axis, so each has plots of its own."""
        alike = [each for each in self.records if each.result.profile.is_open == is_open]
        if len(records := [each for each in alike if each.detail.curve]) < 2:
            return ""
        x, x_title = load_axis(records)
        knees = [
            Mark(
                f"knee: {load_in_words(knee, is_open)} (#{each.number})",
                self.colours[each.number],
                knee,
            )
            for each in records
            if (knee := each.result.knee)
        ]
        along: dict[str, Any] = {"x_title": x_title, "uprights": knees}

        def lines(field: str) -> list[Line]:
            return [over_load(each, field, *self._key(each)) for each in records]

        return plots(
            amounts("Throughput", "a second", lines("throughput"), x, **along),
            times("Latency, p95", lines("p95"), x, **along),
            times("Time to first token, p95", lines("first_token_p95"), x, **along),
            amounts("Output tokens", "a second", lines("output_tokens_per_second"), x, **along),
        )

    def over_percentiles(self) -> str:
        """Each sweep's is of one step, which need not be the same for all."""
        records = [each for each in self.records if "latency" in each.detail.distributions]
        scopes, lines = {spread_scope(each) for each in records}, []
        for each in records:
            label, colour = self._key(each)
            label += f", {spread_scope(each)}" if len(scopes) > 1 else ""
            lines.append(over_percentiles(each.detail.distributions["latency"], label, colour))
        scope = scopes.pop() if len(scopes) == 1 else "at different loads"
        x = axes.percentiles(highest(line.xs for line in lines))
        return plots(times(f"Latency by percentile, {scope}", lines, x))

    def _key(self, record: LoadRecord) -> tuple[str, str]:
        """A title that is not a name is too long for a legend, and the list above has it."""
        label = numbered(record.number, record.name)
        return label, self.colours[record.number]
