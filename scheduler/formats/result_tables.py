"""Results as CSV or xlsx: the input's columns, and the results beside them."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from scheduler.formats.escapes import as_text
from scheduler.formats.result_lines import result_fields
from scheduler.model.credentials import is_credential_column
from scheduler.model.json_fields import json_or_none
from scheduler.model.masking import MASK, Masker
from scheduler.model.spec import decode_spec
from scheduler.store.results import Features, Result

EXCEL_CELL = 32_767
EXCEL_ROWS = 1_048_576
_CUT = " [cut: too long for Excel; export as JSON Lines or CSV for the whole text]"
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")
_WIDE = ("answer", "body", "error", "file", "final_url", "prompt")

Row = list[Any]


class Layout:
    """The columns of a table of results, and the cells of each job under them."""

    def __init__(self, inputs: list[str], picks: list[str], features: Features) -> None:
        self._inputs, self._picks = inputs, picks
        self._secret_inputs = [is_credential_column(name) for name in inputs]
        self._results = [
            *(["answer"] if features.usage else []),
            *picks,
            "state",
            "status",
            "error",
            *(["flag", "input_tokens", "output_tokens"] if features.usage else []),
            *(["cost"] if features.cost else []),
            *(["stderr"] if features.stderr else []),
            "attempts",
            "id",
            "started_at",
            "finished_at",
            "body",
            *(["cost_is_estimate"] if features.cost_is_estimate else []),
            *(["final_url"] if features.final_url else []),
            *(["file"] if features.file else []),
        ]
        taken = {name.casefold() for name in inputs}
        self.header = [*inputs, *(f"result_{n}" if n in taken else n for n in self._results)]
        self.left_out_credentials = False

    def rows(self, results: Iterable[Result], masker: Masker) -> Iterator[Row]:
        for result in results:
            fields = result_fields(result, self._picks)
            fields |= fields.get("usage", {}) | fields.get("picked", {})
            fields["error"] = fields["error"] and fields["error"].message
            if "body_base64" in fields:
                fields["body"] = f"base64:{fields['body_base64']}"
            spec = decode_spec(result.spec)
            cells = json_or_none(result.cells.encode() or bytes(spec.meta))
            words = spec.command and spec.with_secrets(masker).words(spec.command)
            request = " ".join(words) if words else spec.summary()
            cells = {"request": request, **(cells if isinstance(cells, dict) else {})}
            given = [as_text(cells.get(name)) for name in self._inputs]
            safe = [
                MASK if cell and is_secret else masker.credentials(cell)
                for cell, is_secret in zip(given, self._secret_inputs, strict=True)
            ]
            self.left_out_credentials |= safe != given
            yield [*safe, *(_scalar(fields.get(name)) for name in self._results)]


def _scalar(value: Any) -> Any:
    if isinstance(value, dict | list | bool) or (isinstance(value, int) and abs(value) > 10**15):
        return msgspec.json.encode(value).decode()
    return value


def never_a_formula(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" \n").startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if _NUMBER.fullmatch(value) else f"'{value}"
    return value


def write_csv(path: Path, header: list[str], rows: Iterable[Row], separator: str) -> list[str]:
    too_long = 0
    # Without the BOM, Excel reads UTF-8 as Windows-1252.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(never_a_formula, header))
        for row in rows:
            too_long += sum(isinstance(cell, str) and len(cell) > EXCEL_CELL for cell in row)
            writer.writerow(map(never_a_formula, row))
    return [f"{too_long:,} cells are whole here, but too long for Excel."] if too_long else []


def write_xlsx(path: Path, header: list[str], rows: Iterable[Row]) -> list[str]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True})
    bold, cut = book.add_format({"bold": True}), 0

    def new_sheet() -> Any:
        count = len(book.worksheets())
        sheet = book.add_worksheet(f"Results {count + 1}" if count else "Results")
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            sheet.set_column(column, column, 60 if name in _WIDE else max(len(name) + 3, 14))
            sheet.write_string(0, column, name, bold)
        return sheet

    sheet, line = new_sheet(), 0
    for row in rows:
        line += 1
        if line == EXCEL_ROWS:
            sheet, line = new_sheet(), 1
        for column, cell in enumerate(row):
            if isinstance(cell, int | float):
                sheet.write_number(line, column, cell)
            elif cell:
                if len(cell) > EXCEL_CELL // 2 and len(units := cell.encode("utf-16-le")) > 65_534:
                    kept = units[: 2 * (EXCEL_CELL - len(_CUT))].decode("utf-16-le", "ignore")
                    cell, cut = kept + _CUT, cut + 1
                if cell.startswith("<r>") and cell.endswith("</r>"):
                    cell += " "  # xlsxwriter would take it for its own rich-text markup.
                sheet.write_string(line, column, cell)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    return [f"{cut:,} cells were too long for Excel; each is cut and says so."] if cut else []
