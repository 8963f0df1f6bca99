"""The console's plots, of a load test."""

from gui.common.plots import load_drawings
from gui.common.plots.panel import Plots
from gui.common.plots.plot import Plot
from gui.common.plots.selection import Catalogue


class LoadPlots(Plots):
    """Offered against achieved load, and whatever else the test has to show."""

    catalogue = Catalogue(
        load_drawings.TITLES,
        ("Throughput",),
        load_drawings.BY_IMPORTANCE,
        load_drawings.plots_with_news,
        load_drawings.load_drawing_of,
        tall=("Throughput",),
    )

    def __init__(self) -> None:
        super().__init__(0, [])
        self.setAccessibleName("Plots of the load test")
        self._waits.hide()

    def _read_out_present(self, plot: Plot) -> None:
        """The last moment of a test that has ended is not its result, so it gets no figure."""
        run, index = self._run, self._load_test
        if run is not None and index is not None and index < run.snapshot.load_results:
            plot.name_curves()
        else:
            super()._read_out_present(plot)
