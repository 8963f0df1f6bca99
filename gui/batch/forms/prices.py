"""What the rows are charged: the user's own prices, or else the listed ones."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from gui.batch.forms.base import GAP, with_notes_below
from gui.common.async_dialogs import spawn
from gui.common.entries import Entry, EntryError, blamed_on
from gui.common.settings_fields import parse_field, show_field
from gui.common.widgets import button, column, holding, label, line, restyle, row
from scheduler.providers.prices import ListedPrices, listed_prices
from scheduler.system.taking_turns import in_turns

INPUT, OUTPUT, EACH = "input_per_million", "output_per_million", "per_request"
_TITLES = {INPUT: "Price of input", OUTPUT: "Price of output", EACH: "Price of a request"}
_DEAREST = 10**9


class Priced(NamedTuple):
    """What to look up in the price list."""

    provider: str
    model: str
    address: str


class PriceFields(QWidget):
    """It signals `edited` for what the user types, and `looked_up` when listed prices arrive."""

    edited = Signal()
    looked_up = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.edits = {name: line(title, "$") for name, title in _TITLES.items()}
        self._own: dict[str, Any] | None = None  # a recipe's, or those that were typed over
        self._of_the_run: dict[str, Any] = {}
        self._priced: Priced | None = None
        self._listed: ListedPrices | None = None
        self._declined: dict[str, Any] | None = None  # the run's, for the listed ones
        self._looking: asyncio.Task[None] | None = None
        self._has_budget = self._has_tokens = self._is_typed = self._is_filling = False
        self.note, self.use_listed = label(wrap=True), button("Use listed", self._use_listed)
        self.use_listed.setProperty("role", "link")
        self.use_listed.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        given, taken, each = (Entry(edit) for edit in self.edits.values())
        tokens = row(
            label("Prices"),
            (given, 1),
            label("in", "faint"),
            (taken, 1),
            label("out, per million tokens", "faint"),
            spacing=GAP,
        )
        requests = row(label("Price"), (each, 1), (label("for each row", "faint"), 3), spacing=GAP)
        self._tokens = holding(with_notes_below(tokens, given, taken))
        self._requests = holding(with_notes_below(requests, each))
        noting = row((self.note, 1), self.use_listed, spacing=GAP)
        self.setLayout(column(self._tokens, self._requests, noting, spacing=3))
        for edit in self.edits.values():
            edit.textChanged.connect(self._take_typing)
        self._show()

    @property
    def are_listed(self) -> bool:
        return self._stated() is None

    def follow(
        self, priced: Priced | None, of_the_run: dict[str, Any], has_budget: bool, has_tokens: bool
    ) -> None:
        """Keep up with the rest of the form."""
        self._of_the_run, self._has_budget, self._has_tokens = of_the_run, has_budget, has_tokens
        if priced != self._priced:
            self.stop()
            self._priced, self._listed = priced, None
            if priced and priced.model:
                self._looking = spawn(self._look_up(priced))
        self._show()

    def show_prices(self, prices: Mapping[str, Any] | None) -> None:
        self._own = {k: v for k, v in (prices or {}).items() if v is not None} or None
        self._declined, self._is_typed = None, False
        self._give_way_to_the_list()
        self._show()

    def filled(self) -> dict[str, Any] | None:
        """A price that is None is cleared. Raises EntryError."""
        prices: dict[str, Any] = {}
        for name, edit in self.edits.items():
            with blamed_on(edit):
                prices[name] = parse_field(f"prices.{name}", edit.text())
                if (prices[name] or 0) > _DEAREST:
                    raise ValueError(f"it can be at most ${_DEAREST:,}")
        if (prices[INPUT] is None) != (prices[OUTPUT] is None):
            lacking = INPUT if prices[INPUT] is None else OUTPUT
            raise EntryError(self.edits[lacking], "enter both prices, or 0 for what is free")
        prices |= {k: v for k, v in (self._stated() or {}).items() if k not in (*_TITLES, "free")}
        if all(value is None for value in prices.values()):
            return None
        return prices | {"free": None if any(prices.values()) else True}

    def refuse_a_budget(self) -> EntryError:
        if self._priced is None:
            return EntryError(
                self.edits[EACH], "a budget needs a price: enter it, or 0 if it is free"
            )
        return EntryError(
            self.edits[INPUT], "a budget needs prices: enter both, or 0 if it is free"
        )

    async def settled(self) -> None:
        while self._is_looking() and self._looking:
            await asyncio.wait([self._looking])

    def stop(self) -> None:
        if self._looking is not None:
            self._looking.cancel()
            self._looking = None

    def _is_looking(self) -> bool:
        return self._looking is not None and not self._looking.done()

    async def _look_up(self, priced: Priced) -> None:
        self._listed = await in_turns(listed_prices, *priced)
        self._looking = None
        self._give_way_to_the_list()
        self._show()
        self.looked_up.emit()

    def _give_way_to_the_list(self) -> None:
        """A recipe's prices that are the listed ones came from the list, and follow the model."""
        own = None if self._is_typed else self._own
        if own and self._listed and _amounts(own) == self._as_listed():
            is_also_the_runs = _amounts(self._of_the_run) == self._as_listed()
            self._own, self._declined = None, self._of_the_run if is_also_the_runs else None

    def _as_listed(self) -> dict[str, Any]:
        return _amounts(dict(zip((INPUT, OUTPUT), self._listed or (), strict=False)))

    def _stated(self) -> dict[str, Any] | None:
        if self._own is not None:
            return self._own
        return self._of_the_run if self._of_the_run not in ({}, self._declined) else None

    def _take_typing(self) -> None:
        if not self._is_filling:
            self._own, self._is_typed = self._stated() or {}, True
            self._show()
            self.edited.emit()

    def _use_listed(self) -> None:
        self._own, self._declined, self._is_typed = None, self._of_the_run, False
        self._show()
        self.edited.emit()

    def _show(self) -> None:
        if not self._is_typed:
            self._fill()
        is_model, texts = self._priced is not None, {k: e.text() for k, e in self.edits.items()}
        asks = self._has_budget and not is_model
        has_tokens = is_model or (asks and self._has_tokens) or texts[INPUT] or texts[OUTPUT]
        for part, is_wanted in ((self._tokens, has_tokens), (self._requests, asks or texts[EACH])):
            is_in_use = any(part.isAncestorOf(e) and e.hasFocus() for e in self.edits.values())
            part.setVisible(bool(is_wanted) or is_in_use)
        text, is_a_warning, differs = self._remark()
        restyle(self.note, "role", "warning" if is_a_warning else "faint")
        self.note.setText(text)
        self.note.setVisible(bool(text))
        self.use_listed.setVisible(differs)

    def _fill(self) -> None:
        stated = self._stated()
        prices = self._as_listed() if stated is None else stated
        has_tokens = prices.keys() & {INPUT, OUTPUT} or (stated is None and self._listed)
        if has_tokens or (prices.get("free") and self._priced):
            prices = {INPUT: 0, OUTPUT: 0} | prices
        elif prices.get("free"):
            prices = {EACH: 0}
        self._is_filling = True
        for name, edit in self.edits.items():
            if (text := show_field(f"prices.{name}", prices.get(name))) != edit.text():
                edit.setText(text)
        self._is_filling = False

    def _remark(self) -> tuple[str, bool, bool]:
        """What to say, whether it is a warning, and whether the list says otherwise."""
        listed = self._listed
        if listed and self.are_listed:
            day = f"{listed.date.day} {listed.date:%b %Y}"
            return f"Listed prices as of {day}. {listed.note}".strip(), bool(listed.note), False
        if listed:
            with suppress(EntryError):
                if _amounts(self.filled() or {}) == self._as_listed():
                    return listed.note, True, False
            given, taken = (show_field(f"prices.{INPUT}", price) for price in listed[:2])
            whose = "This run's prices" if self._own is None else "Your prices"
            return f"{whose}. Listed: {given} in, {taken} out.", self._own is None, True
        return "", False, False


def _amounts(prices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: price for name, price in prices.items() if price and name != "free"}
