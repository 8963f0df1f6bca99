"""The plots of a load test, from a made-up history."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np

from gui.common.plots.load_plots import LoadPlots
from scheduler.model.history import History
from scheduler.model.samples import Sample
from scheduler.session.plots import load_series
from tests.support.window import click, pick_from_menu, until

BEGAN = 1.8e9
OF_A_MODEL = {"first_token": 0.2, "first_token_p95": 0.35, "between_tokens": 0.02}


class PlantedRun:
    """Offers 1,000, 2,000 and then 4,000 a second to a server that can do 2,500."""

    event_count = 0

    def __init__(self, *, ended=False, everything=False):
        self.snapshot = SimpleNamespace(
            series_version=1, load_results=int(ended), counts=SimpleNamespace(unfinished=0)
        )
        self._history, done, lost = History(), 0, 0
        self._history.append(Sample(BEGAN))
        for step, rate in enumerate(np.repeat([1000, 2000, 4000], 20), 1):
            done, lost = done + min(rate, 2500) / 4, lost + max(rate - 2500, 0) / 4
            sample = Sample(
                BEGAN + step / 4, rate / 8, succeeded=done, p50=0.12, p95=0.3, rate=rate
            )
            if everything:
                more = {"limit": 500, "normal": lost, "failed": lost, "output_tokens": 40 * done}
                sample = sample._replace(**more, **OF_A_MODEL)
            self._history.append(sample)

    async def query(self, query):
        engine = SimpleNamespace(wall=lambda _: BEGAN + 15)
        session = SimpleNamespace(engine=engine, recorder=SimpleNamespace(event_count=0, events=[]))
        return await load_series(session, self._history, query)


async def shown(window, run, height=520):
    plots, drawn = LoadPlots(), []
    plots.setParent(window)
    plots.add.setParent(window)
    plots.resize(700, height)
    plots.show()
    plots.drew.connect(lambda: drawn.append(True))
    plots.show_run(run, load_test=0)
    await until(lambda: drawn)
    return plots


def titles(plots):
    return [title for title, plot in plots.plots.items() if plot.isVisible()]


def words(plot):
    return [each.text for each in plot.gutter.laid_out()]


def test_offered_is_drawn_against_achieved_and_empty_plots_take_no_room(in_window):
    async def scene(window):
        plots = await shown(window, PlantedRun())
        assert titles(plots) == ["Throughput", "In flight", "Latency"]
        plot = plots.plots["Throughput"]
        assert set(plot.drawing.total.round()) == {1000, 2000, 2500}
        assert {"2,500", "offered 4,000/s"} <= set(words(plot))
        for title in ("In flight", "Waiting"):
            click(plots.add)
            pick_from_menu(title)
        assert titles(plots) == ["Throughput", "Waiting", "Latency"]

    in_window(scene)


def test_a_test_that_has_ended_shows_no_figure_but_the_one_pointed_at(in_window):
    async def scene(window):
        plots = await shown(window, PlantedRun(ended=True))
        plot = plots.plots["Throughput"]
        assert not any(each.gutter.value for each in plots.shown)
        assert {"succeeded", "offered"} <= set(words(plot))
        canvas = plot.canvas.viewport()
        plots._point(canvas, canvas.rect().center() / 4)
        assert plot.gutter.value == "1,000"

    in_window(scene)


def test_less_room_keeps_the_weightiest_plots_and_no_words_overlap(in_window):
    async def scene(window):
        plots = await shown(window, PlantedRun(everything=True))
        assert titles(plots) == list(plots.plots)
        for height in range(520, 220, -30):
            plots.resize(700, height)
            plots.layout().activate()
            assert plots.height() == height
            for plot in plots.shown:
                boxes = [each.box.adjusted(0, 1, 0, -1) for each in plot.gutter.laid_out()]
                assert not any(one.intersects(other) for one, other in combinations(boxes, 2))
                assert {plot.title, plot.gutter.value} <= set(words(plot)), height
        assert titles(plots)[:2] == ["Throughput", "Failures"] and len(titles(plots)) < 5
        assert "First token" in titles(plots)

    in_window(scene)
