"""Writing a table of results as CSV or TSV."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

EXCEL_CELL = 32_767
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")

Row = list[Any]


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
            writer.writerow(map(_in_csv, row))
    return [f"{too_long:,} cells are whole here, but too long for Excel."] if too_long else []


def _in_csv(value: Any) -> Any:
    return str(value).lower() if type(value) is bool else never_a_formula(value)
