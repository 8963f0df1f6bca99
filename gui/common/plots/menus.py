"""The menus of the plots: which to show, over what time, and copying or saving one."""

from functools import partial
from typing import Protocol

from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QApplication, QMenu

from gui.common.async_dialogs import spawn
from gui.common.plots.drawings import Choices
from gui.common.plots.plot import Plot
from gui.common.plots.saving import save
from gui.common.plots.selection import Selection
from gui.common.plots.time_range import TimeRange
from gui.common.widgets import add_choice
from scheduler.api.plots import Series

SPANS = {30: "30 s", 60: "1 min", 300: "5 min", 1800: "30 min", 10800: "3 h", 0: "Whole run"}
_PERIODS = {None: "As the limit", 1.0: "A second", 60.0: "A minute", 3600.0: "An hour"}


class Plots(Protocol):
    """What the menus need of the panel."""

    plots: dict[str, Plot]
    selection: Selection
    choices: Choices
    enlarged: Plot | None
    series: Series | None
    lane: str | None

    @property
    def shown(self) -> list[Plot]: ...
    def toggle(self, title: str) -> None: ...
    def enlarge(self, plot: Plot) -> None: ...
    def choose(self, choices: Choices) -> None: ...
    def picture_of(self, title: str) -> QPixmap: ...
    def table_of(self, title: str, delimiter: str) -> str: ...


def fill_with_spans(times: TimeRange, menu: QMenu) -> None:
    for span, text in SPANS.items():
        is_chosen = times.chosen is None and span == (times.live_span or 0)
        follow = partial(times.follow, span or None)
        add_choice(menu, f"Last {text}" if span else text, is_chosen, follow)


def fill_with_plots(plots: Plots, menu: QMenu) -> None:
    for title in plots.selection.optional:
        add_choice(menu, title, title in plots.selection.titles, partial(plots.toggle, title))
    menu.addSeparator()
    _add_choices(plots, menu)
    menu.addSeparator()
    for plot in plots.shown:
        _add_actions(plots, plot, menu.addMenu(plot.title))


def fill_for_a_plot(plots: Plots, plot: Plot, menu: QMenu) -> None:
    _add_actions(plots, plot, menu)
    menu.addSeparator()
    _add_choices(plots, menu)


def _add_choices(plots: Plots, menu: QMenu) -> None:
    now = plots.choices
    if "Queue depth" in plots.plots:
        split = partial(plots.choose, now._replace(by_priority=not now.by_priority))
        action = add_choice(menu, "Split the queue by priority", now.by_priority, split)
        action.setEnabled(plots.lane is None)
    units = menu.addMenu("Count throughput")
    for period, text in _PERIODS.items():
        count = partial(plots.choose, now._replace(period=period))
        add_choice(units, text, period == now.period, count)


def _add_actions(plots: Plots, plot: Plot, menu: QMenu) -> None:
    clipboard, title = QApplication.clipboard(), plot.title
    menu.addAction("Show every plot" if plots.enlarged else "Enlarge", lambda: plots.enlarge(plot))
    for text, act in {
        "Copy the picture": lambda: clipboard.setPixmap(plots.picture_of(title)),
        "Save the picture…": lambda: spawn(save(plot, title, plots.picture_of(title))),
        "Copy the data": lambda: clipboard.setText(plots.table_of(title, "\t")),
        "Save the data…": lambda: spawn(save(plot, title, plots.table_of(title, ","))),
    }.items():
        menu.addAction(text, act).setEnabled(plots.series is not None)
