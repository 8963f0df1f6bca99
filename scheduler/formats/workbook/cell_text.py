"""A sheet's stored cells as the text that Excel shows, with the link or number behind it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

from openpyxl.utils.cell import get_column_letter

from scheduler.formats.cells import SheetCell
from scheduler.formats.workbook.archive import Archive
from scheduler.formats.workbook.dates import iso_date
from scheduler.formats.workbook.digits import general
from scheduler.formats.workbook.formulas import Link, Unknown, Value, as_text, makes_link
from scheduler.formats.workbook.number_formats import NumberFormat
from scheduler.formats.workbook.references import References, is_placeholder, number_in
from scheduler.formats.workbook.sheet import Area, Cell, Formula, Row, Sweep, stored_rows

_STRAY = " \t\xa0\u200b\ufeff"
_PADDED_ID = re.compile("0[0-9]+")
_WHOLE_URL = re.compile(r"https?://\S*[^\s.…]")
_NO_VALUE = "is a formula with no saved value: open the workbook in Excel or the like, and save it"
_NO_TARGET = "is a link whose target cannot be worked out: put the URL in a column of its own"
_INTERNAL = "is a link to a place in the workbook, not to a URL"


class ShownSheet:
    """One reading of a sheet. `note` takes what the user should know, once for each kind."""

    def __init__(
        self, archive: Archive, title: str, links: list[Area], note: Callable[[str], None]
    ) -> None:
        self._archive, self._title, self._note = archive, title, note
        self._links = Sweep(links)
        self._spills = Sweep([])  # Only the first cell of an array has its formula.
        self._references = References(archive, title)
        self._formats: dict[int, NumberFormat] = {}
        self._noted: set[str] = set()
        self._number = self._column = 0

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        for number, row in stored_rows(self._archive, self._title):
            self._number = number
            texts = [""] * max(row)
            for column, cell in row.items():
                self._column = column
                if cell.formula:
                    texts[column - 1] = self._of_formula(cell, cell.formula, row)
                else:
                    texts[column - 1] = self._of_value(cell)
            for area in self._spills.crossing(number):
                self._lay_link(texts, area, _NO_TARGET)
            for area in self._links.crossing(number):
                self._lay_link(texts, area, _INTERNAL)
            if any(texts):
                yield number, texts

    def _of_value(self, cell: Cell) -> str:
        shape = self._formats.get(cell.style) or self._format(cell.style)
        if cell.kind == "s":
            return shape.show_text(cell.value).strip(_STRAY)
        if cell.kind == "b":
            return _marked(cell.value, number=cell.value.lower())
        if cell.kind == "e":
            return _marked(cell.value, error=f"shows the error {cell.value[:20]}")
        try:
            value = number_in(cell, self._archive)
            if cell.kind == "d" and not shape.is_date:
                return iso_date(value, self._archive.from_1904)
            return self._of_number(value, shape)
        except (ValueError, OverflowError):
            cause = f"holds {cell.value[:30]}, which its format cannot show: Excel shows ####"
            return _marked(cell.value, error=cause)

    def _of_number(self, value: Decimal, shape: NumberFormat) -> str:
        text = shape.show(value).strip(_STRAY)
        if not shape.supported:
            form = "dates are read in ISO form" if shape.is_date else "numbers are read plainly"
            self._note_once("format", f"has the format {shape.code[:40]}, whose {form}")
        if shape.is_date:
            with suppress(ValueError, OverflowError):  # A duration can be longer than any date.
                if text and text != (iso := iso_date(value, self._archive.from_1904)):
                    return _marked(text, iso=iso)
            return text
        plain = general(value)
        if value.adjusted() >= 15 and plain.endswith("0") and plain.isdecimal():
            self._note_once(
                "digits", f"holds {plain}, but Excel keeps only 15 digits: store long ids as text"
            )
        # Zeros in front make it a code, such as a ZIP code, which a JSON number would spoil.
        if text == plain or (_PADDED_ID.fullmatch(text) and plain.isdecimal()):
            return text
        return _marked(text, number=plain)

    def _of_formula(self, cell: Cell, formula: Formula, row: Row) -> str:
        is_saved = bool(cell.kind) and not is_placeholder(cell, self._archive)
        if is_saved and (cell.kind == "e" or not makes_link(formula)):
            return self._of_value(cell)
        if formula.spill and ":" in formula.spill and makes_link(formula):
            self._spills.add(Area.of(formula.spill))
        saved = cell.value if is_saved and cell.value else None  # Some programs save no label.
        try:
            value = self._references.work_out(formula, self._number, row, saved)
        except Unknown:
            return self._of_unknown(cell, formula, is_saved)
        text = self._of_value(cell if saved else _cell_for(value, cell.style))
        if not isinstance(value, Link) or not text:
            return text
        if not value.target or value.target.startswith("#"):
            return _marked(text, link_error=_INTERNAL if value.target else _NO_TARGET)
        return self._linked(text, value.target)

    def _of_unknown(self, cell: Cell, formula: Formula, is_saved: bool) -> str:
        if not is_saved:
            self._note_once("formula", _NO_VALUE)
            return _marked(f"={formula.text}", error=_NO_VALUE)
        text = self._of_value(cell)
        return _marked(text, link_error=_NO_TARGET) if text else text

    def _lay_link(self, texts: list[str], area: Area, otherwise: str) -> None:
        """A link outlives its cell's text, so an empty cell takes none."""
        for column in range(area.left, min(area.right, len(texts)) + 1):
            self._column, text = column, texts[column - 1]
            if text and area.target:
                texts[column - 1] = self._linked(text, area.target)
            elif text:
                texts[column - 1] = _marked(text, link=None, link_error=otherwise)

    def _linked(self, text: str, target: str) -> str:
        target = target.strip(_STRAY)
        if _WHOLE_URL.fullmatch(text) and _loosely(text) != _loosely(target):
            self._note_once("link", "shows one URL but links to another, and the link is used")
        return _marked(text, link=target, link_error=None)

    def _format(self, style: int) -> NumberFormat:
        codes = self._archive.formats
        code = codes[style] if 0 <= style < len(codes) else 0
        self._formats[style] = NumberFormat(code, self._archive.from_1904)
        return self._formats[style]

    def _note_once(self, kind: str, clause: str) -> None:
        if kind not in self._noted:
            self._noted.add(kind)
            self._note(f"cell {get_column_letter(self._column)}{self._number} {clause}.")


def _cell_for(value: Value, style: int) -> Cell:
    while isinstance(value, Link):
        value = value.label
    if value is None:  # A formula shows an empty cell as 0, but that is nobody's value.
        return Cell("s", "", style)
    kind = "b" if isinstance(value, bool) else "n" if isinstance(value, Decimal) else "s"
    return Cell(kind, as_text(value), style)


def _loosely(url: str) -> str:
    """Without what a spreadsheet changes when it makes a link of a typed URL."""
    return unquote(url).lower().rstrip("/")


def _marked(text: str, **marks: str | None) -> SheetCell:
    cell = text if isinstance(text, SheetCell) else SheetCell(text)
    vars(cell).update(marks)
    return cell
