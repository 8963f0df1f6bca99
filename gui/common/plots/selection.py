"""Which plots are shown. It knows nothing of Qt."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gui.common.plots.drawings import Choices, Drawing
from scheduler.api.plots import Series


class Catalogue(NamedTuple):
    """The plots that there are of a run, or of a load test."""

    titles: tuple[str, ...]  # from top to bottom
    fixed: tuple[str, ...]  # which cannot be hidden
    by_importance: tuple[str, ...]  # those that appear by themselves, once they have news
    with_news: Callable[[Series], set[str]]
    drawing_of: Callable[[str, Series, Choices], Drawing]
    tall: tuple[str, ...] = ()  # which are twice the height of the others


class Selection:
    """The fixed plots, those that the user has added, and others as far as there is room."""

    def __init__(self, catalogue: Catalogue, added: Iterable[str]) -> None:
        self.optional = [title for title in catalogue.titles if title not in catalogue.fixed]
        self.added = set(added) & set(self.optional)
        self.with_news: set[str] = set()  # at any time, so that zooming does not hide them
        self.room = 0  # for so many of the usual height
        self._catalogue = catalogue
        self._hidden: set[str] = set()

    @property
    def kept(self) -> set[str]:
        """Those that stay, however little room there is."""
        return {*self._catalogue.fixed, *self.added}

    @property
    def titles(self) -> list[str]:
        wanted = self.kept
        offered = self.with_news - self._hidden - wanted
        ranked = [title for title in self._catalogue.by_importance if title in offered]
        wanted.update(ranked[: max(self.room - len(wanted) - len(self._catalogue.tall), 0)])
        return [title for title in self._catalogue.titles if title in wanted]

    def toggle(self, title: str) -> None:
        is_shown = title in self.titles
        (self.added if is_shown else self._hidden).discard(title)
        (self._hidden if is_shown else self.added).add(title)
