"""The results of experiments, laid over each other."""

from itertools import cycle

from PySide6.QtWidgets import QAbstractItemView, QWidget

from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.theme import theme
from gui.common.widgets import Listing, column, holding, row
from scheduler.model.load_result import LoadResult
from scheduler.model.wording import duration

_COLOURS = ("blue", "purple", "green", "amber", "teal", "red")
_SYMBOLS = "ostd"


class Results(QWidget):
    """The load tests of a run, as a list and as curves against load."""

    def __init__(self) -> None:
        super().__init__()
        self._results: list[LoadResult] = []
        self.listing = Listing(
            "Experiments",
            ("#", "Per second", "95% within", "Failed", "Test (select several to compare)"),
        )
        self.listing.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.listing.setMaximumHeight(self.fontMetrics().height() * 6)
        self._legends = [
            Legend("Throughput", "per second"),
            Legend("95% of replies within", "seconds"),
        ]
        self.plots = [make_plot("Throughput by setting"), make_plot("Latency by setting")]
        cards = [
            (holding(column(legend, (plot, 1), margin=5, spacing=0), "card"), 1)
            for legend, plot in zip(self._legends, self.plots, strict=True)
        ]
        self.setLayout(column((row(*cards, spacing=6), 1), self.listing, spacing=6))
        self.listing.itemSelectionChanged.connect(self._draw)
        theme.changed.connect(self._draw)
        self._draw()

    def show_results(self, results: list[LoadResult]) -> None:
        is_new, self._results = len(results) != len(self._results), list(results)
        self.listing.set_rows(
            [
                (
                    str(n),
                    f"{r.throughput:,.1f}",
                    duration(r.latency.p95 or 0),
                    f"{r.failed:,}",
                    r.title,
                )
                for n, r in enumerate(results, 1)
            ]
        )
        if is_new and (last := self.listing.topLevelItem(len(results) - 1)):
            self.listing.setCurrentItem(last)
        self._draw()

    def _draw(self) -> None:
        chosen = [n for n in self.listing.chosen() if n < len(self._results)]
        for which, (plot, legend) in enumerate(zip(self.plots, self._legends, strict=True)):
            plot.clear()
            style_plot(plot)
            entries, right, top, units = [], 1.0, 1e-3, set()
            for number, colour, symbol in zip(chosen, cycle(_COLOURS), cycle(_SYMBOLS)):
                result, profile = self._results[number], self._results[number].profile
                units.add(
                    "slots"
                    if profile.sweep == "slots" or not (profile.sweep or profile.rate)
                    else "requests sent per second"
                )
                steps = result.steps or [result]
                only_setting = result.rate if profile.rate else profile.slots or 0
                x = [step.setting or only_setting for step in steps]
                y = [(step.latency.p95 or 0) if which else step.throughput for step in steps]
                symbols = [symbol if step.valid else "x" for step in steps]
                plot.plot(
                    x,
                    y,
                    pen=pen(colour),
                    symbol=symbols,
                    symbolSize=8,
                    symbolBrush=theme[colour],
                    symbolPen=None,
                    antialias=True,
                )
                if knee := result.knee:
                    mark = {"color": theme[colour], "position": 0.12}
                    plot.addItem(
                        pg.InfiniteLine(
                            knee, pen=pen(colour, True), label=f"knee: {knee:g}", labelOpts=mark
                        )
                    )
                entries.append((f"#{number + 1}", colour, False))
                right, top = max(right, *x), max(top, *y)
            plot.setRange(
                xRange=(0, right * 1.06), yRange=(0, top * 1.15 if chosen else 1), padding=0.03
            )
            plot.setLabel(
                "bottom",
                " or ".join(sorted(units)) or "slots, or requests sent per second",
                color=theme["faint"].name(),
            )
            legend.set_entries(entries)
