"""Numbers and dates read as Excel shows them."""

import io
import json

import pytest

from scheduler.formats.workbook import Workbook
from tests.formats.record_shown import RECORDING, write

# Where LibreOffice is not Excel, with what Excel shows given what LibreOffice does.
NOT_AS_EXCEL = {
    # It drops a point that no digit follows.
    "#.##": lambda value, shown: shown if "." in shown else f"{shown}.",
    # It drops the sign in the section for all other numbers.
    '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0': lambda v, shown: f"-{shown}" if v <= -0.5 else shown,
    '[=1]"one";[=2]"two";General': lambda value, shown: f"-{shown}" if value < 0 else shown,
    # It cannot count past 2**32 seconds.
    "[s]": lambda value, shown: str(round(value * 86_400)) if shown == "#FMT" else shown,
}
DIFFERENT = {
    ("0%", 1.005): "101%",  # It rounds the binary product, which is just under a half.
    ("# ??/100", 1.005): "1  1/100",
    ("##0.0E+0", 0): "000.0E+0",
    ("# ??/??", -822.824): "-822 14/17",  # It finds a nearer fraction than Excel does.
    ("# ?/?", -0.019): "-0",
    ("# ?/8", -0.038): "-0",
    ("# ?/8", -0.0017163): "-0",
    ("h:mm", 27772.391662407408): "9:24",  # It cuts 9:23:59.6 short, where Excel rounds.
}


def cells_for(cases):
    file = io.BytesIO()
    write(file, cases)
    book = Workbook(file)
    return [[*row, ""][1] for _, row in book.rows(book.sheets[0])], book.notes


def test_against_libreoffice():
    cases, expected = [], []
    for code, recorded in map(json.loads, RECORDING.read_text("utf-8").splitlines()):
        for value, shown in recorded:
            corrected = NOT_AS_EXCEL[code](value, shown) if code in NOT_AS_EXCEL else shown
            cases.append((code, value))
            expected.append(DIFFERENT.get((code, value), corrected))
    cells, notes = cells_for(cases)
    assert len(cases) > 800
    assert [(c, a, b) for c, a, b in zip(cases, cells, expected, strict=True) if a != b] == []
    assert notes == []


def test_what_the_recording_leaves_out():
    cases = {
        ("General", 0.1 + 0.2): "0.3",
        ("General", 1 / 3): "0.333333333333333",
        ("General", 0.00001): "0.00001",
        ("General", 1.5e-10): "1.5E-10",
        ("General", 123456789012345): "123456789012345",
        ("General", 4111111111111111): "4111111111111111",
        ("General", 1.23456789012346e18): "1234567890123460000",
        ("General", 1e21): "1E+21",
        ("@", 12.5): "12.5",
        ("0.00", 2.675): "2.68",
        ("0.00", -0.001): "0.00",
        ("0.00", 1e40): f"1{'0' * 40}.00",
        ("0.00E+00", 9.999): "1.00E+01",
        ("#,##0.00 [$€-407]", 1234.5): "1,234.50 €",
        ("# ?/?", 63.7): "63 5/7",
        ("0.0 kg", 2): "2.0 kg",
        ("#,##0.00 EUR", 2): "2.00 EUR",
        ('"yes"', -1): "-yes",
        ("[>=1]0;0", -2): "-2",
        ("[>=-1]0;0", -2): "2",
        ("[<=-25]0;[>=25]0;0", -25): "25",
        (3, 1234567.5): "1,234,568",
        (10, 0.256): "25.60%",
        (15, 46082): "1-Mar-26",
        (18, 0.5): "12:00 PM",
        (39, -1234.5): "(1,234.50)",
        (44, 1234.5): "$1,234.50",
        (46, 1.5): "36:00:00",
        (14, 46082): "2026-03-01",
        (22, 46082.04166666666): "2026-03-01T01:00:00",
        (31, 46082): "2026-03-01",
        (r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", 46082): "2026-03-01",
        (r"[$-x-systime]h:mm:ss\ AM/PM", 0.75): "18:00:00",
        ("[$-de-DE]d. mmm", 46082): "1. Mrz",
        ("[$-419]dd.mm.yyyy", 46082): "01.03.2026",
        ("yyyy-mm-dd", 1): "1900-01-01",
        ("yyyy-mm-dd", 60): "1900-02-29",
        ("yyyy-mm-dd", -1): "1899-12-29",
        ("yyyy-mm-dd hh:mm:ss", 46082.999999): "2026-03-02 00:00:00",
        ("[h]:mm", -1.5): "-36:00",
        ("ss:mm", 61 / 86_400): "01:01",
    }
    cells, _ = cells_for(list(cases))
    assert dict(zip(cases, cells, strict=True)) == cases


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("[$-419]d mmmm yyyy", "2026-03-01"),
        ("[$-411]ggge", "2026-03-01"),
        ("[$-1060401]dd/mm/yyyy", "2026-03-01"),
        ("[DBNum1]0", "46082"),
        pytest.param("0" * 2000, "46082", id="too long"),
    ],
)
def test_a_format_that_cannot_be_shown_is_noted(code, shown):
    cells, [note] = cells_for([(code, 46082)] * 2)
    assert cells == [shown] * 2
    assert note.startswith(f"cell B1 has the format {code[:40]}")
