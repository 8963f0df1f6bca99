"""Records what LibreOffice shows for seeded values in number formats.

    python tests/formats/record_shown.py [SEED [FILE]]

It needs `soffice`. test_number_formats.py compares the reader with the recording.
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import xlsxwriter

RECORDING = Path(__file__).parents[1] / "fixtures" / "shown-by-libreoffice.jsonl"
NUMBERS = r"""
0
0.00
00000
000.000
#
#.##
.00
0.0#
??0.0??
#,##0
#,##0.00
#,###
0,000,000
#,##0,
0.0,,"M"
0%
0.00%
#,##0.0 %
$#,##0.00
"$"#,##0_);[Red]\("$"#,##0\)
#,##0.00\ [$€-1]
[$£-809]#,##0.00;\-[$£-809]#,##0.00
[$USD] #,##0.00
_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)
_-* #,##0\ _€_-;\-* #,##0\ _€_-;_-* "-"\ _€_-;_-@_-
0.00E+00
0.0E-0
##0.0E+0
0E+000
# ?/?
# ??/??
# ???/???
?/?
# ?/8
# ??/100
0.0;(0.0)
+0;-0;"zero"
0;;
;;;
[Blue]0.0;[Color10]-0.0
[>=1000000]0.0,,"M";[>=1000]0.0,"K";0
[<1]0.00;0
[=1]"one";[=2]"two";General
[<=9999999]###-####;(###) ###-####
00000-0000
000-00-0000
"ID-"0000
\A0\;0
0.0 "a;b"
General" kg"
0.00;@
""".strip().splitlines()
DATES = r"""
yyyy-mm-dd
yyyy\-mm\-dd\Thh:mm:ss"Z"
dd/mm/yyyy
m/d/yy h:mm
d.m.yy
yyyymmdd
d-mmm-yy
mmmm d, yyyy
ddd, mmm dd
dddd
mmmmm
[$-409]mmmm\ d\,\ yyyy;@
[$-407]dddd, d. mmmm yyyy
[$-40C]dddd d mmmm yyyy
[$-C0A]dddd d "de" mmmm
[$-410]dddd d mmmm
[$-413]dddd d mmmm
[$-416]dddd d mmmm
yyyy"年"m"月"d"日"
YYYY-MM-DD HH:MM:SS
h:mm
hh:mm:ss
h:mm AM/PM
hh:mm:ss AM/PM
h a/p
mm:ss
mm:ss.0
h:mm:ss.000
[h]:mm
[hh]:mm:ss
[mm]:ss
[s]
h"h" m"m"
""".strip().splitlines()
TEXTS = ["@", '"Mr "@', "@@", '0;0;0;"<"@">"', "0.00", ";;;"]


def number(rng):
    digits = rng.randint(1, 9)
    value = rng.randrange(10**digits) / 10 ** rng.choice([0, 0, 1, 2, 3, 3, digits, digits + 2])
    return rng.choice([value, value, -value])


def moment(rng):
    seconds = rng.choice([0, rng.randrange(86_400), rng.randrange(86_400_000) / 1000])
    return rng.randint(61, 60_000) + seconds / 86_400


def cases(rng):
    for code in NUMBERS:
        for value in [0, 1, 1.005, -2.5, *(number(rng) for _ in range(8))]:
            yield code, value
    for code in DATES:
        for value in [46_082.5, *(moment(rng) for _ in range(7))]:
            yield code, value
    for code in TEXTS:
        yield code, "007 a"


def write(file, listed):
    """A row for each case: its number, so that no row is empty, and its value."""
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.set_column(1, 1, 100)
        styles = {code: book.add_format({"num_format": code}) for code, _ in listed}
        for row, (code, value) in enumerate(listed):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, styles[code])


def record(seed=1, path=RECORDING):
    listed = list(cases(random.Random(int(seed))))
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/cases.xlsx", listed)
        as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true"
        profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", as_shown, "cases.xlsx"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        rows = csv.reader(Path(folder, "cases.csv").read_text("utf-8").splitlines())
    by_code = {}
    for (code, value), (_, shown) in zip(listed, rows, strict=True):
        by_code.setdefault(code, []).append([value, shown.strip()])
    lines = [json.dumps(entry, ensure_ascii=False) + "\n" for entry in by_code.items()]
    Path(path).write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    record(*sys.argv[1:])
