"""Links, merged cells and the other things that a sheet has and a CSV file has not."""

import datetime
import io
import json
import re
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import MAC_EPOCH

from scheduler.formats.text import Unreadable
from scheduler.formats.workbook import Workbook
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe
from tests.support.reading import URL, read

FIXTURES = Path(__file__).parents[1] / "fixtures"
SHEET = "xl/worksheets/sheet1.xml"


def saved(rows, merged=(), change=lambda sheet: None):
    """As openpyxl writes it: formulas have no values."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    change(book.active)
    book.save(file)
    return file.getvalue()


def written(fill):
    """As XlsxWriter does, which is close to Excel."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        fill(book.add_worksheet(), book)
    return file.getvalue()


def edited(data, edit, part=SHEET):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(name, edit(text) if part in (name, None) else text)
    return file.getvalue()


def with_xml(rows, after=""):
    xml = f"<sheetData>{rows}</sheetData>{after}"
    return edited(saved([[1]]), lambda old: re.sub("<sheetData>.*</sheetData>", lambda _: xml, old))


def rows_of(data):
    book = Workbook(io.BytesIO(data))
    return [row for _, row in book.rows(book.sheets[0])]


def notes_on(data):
    book = Workbook(io.BytesIO(data))
    list(book.rows(book.sheets[0]))
    return " ".join(book.notes)


def table(data, **options):
    return [(job.url, json.loads(bytes(job.meta))) for job in read(data, **options)]


def test_links_give_their_targets_and_a_merged_cell_its_value():
    assert table(FIXTURES / "links.xlsx") == [
        ("http://127.0.0.1:8000/a", {"group": "east"}),
        ("http://127.0.0.1:8000/a/long/path", {"group": "east"}),
        ("http://127.0.0.1:8000/b", {"group": "west"}),
    ]


def test_fragments_ranges_and_links_within_the_workbook():
    def fill(sheet, _):
        sheet.write_url("A1", f"{URL}a?b=1&c=2#part", string="One")
        sheet.write_url("A2", f"{URL}range", string="Two")
        sheet.write("B3", "Three")
        sheet.write_url("A4", "internal:Sheet1!A1", string="Top")

    data = edited(written(fill), lambda xml: xml.replace('ref="A2"', 'ref="A2:B3"'))
    [one], [two], [empty, three], [top, _] = rows_of(data)
    assert (one, one.link) == ("One", f"{URL}a?b=1&c=2#part")
    assert (two.link, three.link, type(empty)) == (f"{URL}range", f"{URL}range", str)
    assert (top.link, "place in the workbook" in top.link_error) == (None, True)


def test_a_link_that_differs_from_the_url_shown_is_noted():
    def linked(label):
        return written(lambda sheet, _: sheet.write_url("A1", f"{URL}old", string=label))

    assert "cell A1 shows one URL but links to another" in notes_on(linked(f"{URL}new"))
    assert notes_on(linked(f"{URL}old")) == notes_on(linked(f"{URL}o...")) == ""


TARGETS = {
    '=HYPERLINK("http://h/a""b")': 'http://h/a"b',
    '=hyperlink( "http://h/" & B2 , "go" )': "http://h/7",
    '=HYPERLINK($D$1&B3&"/"&C$1,B3)': "http://base/7/Two Words",
    "=HYPERLINK(CONCATENATE('It''s'!A2,B20),\"go\")": "http://other/",
    '=HYPERLINK(site&_xlfn.ENCODEURL(C1),"go")': "http://other/Two%20Words",
    '=IF(B6="","",HYPERLINK(D1&TEXT(B6,"000"),"go"))': "http://base/007",
    '=IFERROR(HYPERLINK(D1&SUBSTITUTE(LOWER(C1)," ","-"),"go"),"")': "http://base/two-words",
    '=HYPERLINK(E1,"go")': "http://base/e",
}


def test_hyperlink_formulas_without_saved_values():
    def add_sheet(sheet):
        sheet.parent.create_sheet("It's")["A2"] = "http://other/"
        name = openpyxl.workbook.defined_name.DefinedName("Site", attr_text="'It''s'!$A$2")
        sheet.parent.defined_names["Site"] = name

    head = ["", "", "Two Words", "http://base/", '=D1&"e"']
    rows = rows_of(saved([head, *([formula, 7] for formula in TARGETS)], change=add_sheet))
    assert [row[0].link for row in rows[1:]] == list(TARGETS.values())
    assert [row[0] for row in rows[1:4]] == ['http://h/a"b', "go", "7"]


def test_shared_formulas_move_with_their_cell():
    first = '<f t="shared" si="0" ref="B1:B3">HYPERLINK("http://h/"&amp;A1&amp;$A$1,A1+1)</f>'
    rows = "".join(
        f'<row r="{n}"><c r="A{n}"><v>{n}</v></c><c r="B{n}">{formula}<v>{n + 1}</v></c></row>'
        for n, formula in enumerate([first, *['<f t="shared" si="0"/>'] * 2], 1)
    )
    links = [(cell, cell.link) for _, cell in rows_of(with_xml(rows))]
    assert links == [("2", "http://h/11"), ("3", "http://h/21"), ("4", "http://h/31")]


def test_a_link_formula_saved_as_empty_text():
    row = '<row><c t="str"><f>HYPERLINK("http://h/","go")</f></c></row>'
    [[cell]] = rows_of(with_xml(row))
    assert (cell, cell.link) == ("go", "http://h/")


def test_a_label_is_not_taken_for_a_target_that_is_unknown():
    def fill(sheet, _):
        sheet.write_row("A1", ["url", "n"])
        sheet.write_formula("A2", '=HYPERLINK(VLOOKUP(1,C:D,2),"label")', None, "label")
        sheet.write_array_formula("A3:A4", '{=HYPERLINK(C3:C4,"label")}', None, "label")
        sheet.write("A4", "label")

    with pytest.raises(InputError) as refusal:
        read(written(fill))
    assert re.findall(r"f:(\d): .*target cannot be worked", str(refusal.value)) == ["2", "3", "4"]
    assert read(written(fill), recipe=Recipe(url=URL + "{{url}}"))[0].url == f"{URL}label"


def test_the_zero_that_xlsxwriter_saves_is_not_a_value():
    def fill(sheet, _):
        sheet.write_row("A1", [f'=HYPERLINK("{URL}","go")', "=SUM(1,2)", 0])
        sheet.write_formula("D1", "=SUM(1,2)", None, 3)
        sheet.write_formula("E1", "=HYPERLINK(VLOOKUP(1,F:G,2))", None, URL)

    [[link, unsaved, zero, three, bare]] = rows_of(written(fill))
    assert (link, link.link, zero, three, bare.link) == ("go", URL, "0", "3", URL)
    assert "no saved value" in unsaved.error


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("#N/A", "shows the error #N/A"),
        ("=SUM(1,2)", "no saved value"),
        ("=B2&B2", "no saved value"),
        pytest.param(f"={'(' * 500}1{')' * 500}", "no saved value", id="nested"),
        ('=HYPERLINK("a"', "no saved value"),
    ],
)
def test_a_cell_without_a_value_spoils_only_a_job_that_needs_it(value, cause):
    data = saved([["url", "n"], [URL, value]])
    assert len(read(data)) == 1
    with pytest.raises(InputError, match=f"f:2: its 'n' cell .*{cause}"):
        read(data, recipe=Recipe(url=URL + "{{n}}"))


def test_formulas_that_double_their_text_are_given_up():
    rows = [["x" * 100], *([f"=A{n}&A{n}"] for n in range(1, 60))]
    assert "no saved value" in rows_of(saved(rows))[-1][0].error


def test_json_gets_the_value_behind_a_format():
    def fill(sheet, book):
        sheet.write_row("A1", ["price", "ok", "zip", "day", "rank"])
        sheet.write("B2", True)
        cells = {"A2": ("$#,##0.00", 1234.5), "C2": ("00000", 501), "D2": ("d mmm", 46082)}
        for place, (code, value) in {**cells, "E2": ("#,##0", 1000)}.items():
            sheet.write(place, value, book.add_format({"num_format": code}))

    body = '[{{price}}, "{{price}}", {{ok}}, "{{ok}}", {{zip}}, {{day}}]'
    [job] = read(written(fill), recipe=Recipe(url=URL, body=body, priority_column="rank"))
    assert json.loads(job.content()) == [1234.5, "$1,234.50", True, "TRUE", "00501", "1 Mar"]
    assert job.priority == 1000


@pytest.mark.parametrize("iso_dates", [False, True])
def test_the_1904_system(iso_dates):
    def change(sheet):
        sheet.parent.epoch, sheet.parent.iso_dates = MAC_EPOCH, iso_dates
        sheet["B1"].number_format = "mm-dd-yy"
        sheet["C1"].number_format = "h:mm"

    moment = datetime.datetime(2026, 3, 1, 9, 5)
    data = saved([[moment, moment.date(), -0.25]], change=change)
    assert rows_of(data) == [["2026-03-01 9:05:00", "2026-03-01", "-6:00"]]


def test_numbers_that_excel_spoils():
    def fill(sheet, book):
        sheet.write("A1", 1e10, book.add_format({"num_format": "yyyy"}))
        sheet.write("B1", 1.23456789012346e18)

    assert "####" in rows_of(written(fill))[0][0].error
    assert "cell B1 holds 1234567890123460000, but Excel keeps only 15" in notes_on(written(fill))


def test_rich_and_escaped_text():
    def fill(sheet, book):
        sheet.write_rich_string("A1", "one ", book.add_format({"bold": True}), "two")
        sheet.write_row("B1", ["a\r\nb", "_x000D_ x005F_", "_PAIR_"])

    def edit(xml):
        guide = '<rPh sb="0" eb="1"><t>guide</t></rPh>'
        return xml.replace("_PAIR_</t>", f"_xD83D__xDE00_</t>{guide}")

    data = edited(written(fill), edit, "xl/sharedStrings.xml")
    assert rows_of(data) == [["one two", "a\nb", "_x000D_ x005F_", "😀"]]


A, B = f"{URL}a", f"{URL}b"


@pytest.mark.parametrize(
    ("rows", "merged", "expected"),
    [
        pytest.param(
            [["Title"], [], ["url", "x", "y"], [A, 1], [B]],
            ["A1:C2", "B4:C5"],
            [(A, {"x": "1", "y": "1"}), (B, {"x": "1", "y": "1"})],
            id="a title, and a block",
        ),
        pytest.param(
            [["url", "Address", None, "x"], [None, "city", "zip"], [A, "Oslo", 1, 2]],
            ["A1:A2", "B1:C1", "D1:D2"],
            [(A, {"city": "Oslo", "zip": "1", "x": "2"})],
            id="a header in tiers",
        ),
        pytest.param(
            [["url", None, "name"], [A, None, "Ada", "King"]],
            ["A1:B1", "A2:B2", "C1:D1"],
            [(A, {"name": "Ada", "name (2)": "King"})],
            id="wide columns",
        ),
        pytest.param(
            [["url", "x"], [A, 1], [], [B, 2]],
            ["A2:A3", "B2:B3"],
            [(A, {"x": "1"}), (B, {"x": "2"})],
            id="a tall row is one job",
        ),
        pytest.param(
            [["url", "x"], [A, 1], [None, 2]],
            ["A2:A3"],
            [(A, {"x": "1"}), (A, {"x": "2"})],
            id="one URL for two rows",
        ),
    ],
)
def test_merged_cells(rows, merged, expected):
    assert table(saved(rows, merged)) == expected


def test_a_merged_title_is_no_header_and_a_heading_is_no_value():
    data = saved([["Title"], ["a", "b"], [1, 2], ["East"], [3, 4]], ["A1:B1", "A4:B4"])
    assert rows_of(data) == [["Title"], ["a", "b"], ["1", "2"], ["East", ""], ["3", "4"]]


def test_ranges_as_large_as_the_sheet_are_not_expanded():
    rows = "".join(f"<row><c><v>{n}</v></c><c><v>{n}</v></c></row>" for n in (1, 2))
    after = '<mergeCells><mergeCell ref="B2:XFD1048576"/></mergeCells>'
    after += '<hyperlinks><hyperlink ref="A1:XFD1048576" location="A1"/></hyperlinks>'
    assert rows_of(with_xml(rows, after)) == [["1", "1"], ["2", "2"]]


def test_hidden_rows_are_read_and_noted():
    def hide(sheet):
        sheet.row_dimensions[2].hidden = True

    rows = [["url"], [A], [B]]
    assert len(read(saved(rows, change=hide))) == 2
    assert "hidden or filtered rows" in notes_on(saved(rows, change=hide))
    assert notes_on(saved(rows)) == ""


def test_strict_namespaces_and_prefixes():
    def strict(xml):
        old, new = "schemas.openxmlformats.org", "purl.oclc.org/ooxml"
        xml = xml.replace(f"{old}/spreadsheetml/2006/", f"{new}/spreadsheetml/")
        return xml.replace(f"{old}/officeDocument/2006/", f"{new}/officeDocument/")

    def prefixed(xml):
        return re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")

    data = (FIXTURES / "links.xlsx").read_bytes()
    assert table(edited(data, strict, None)) == table(edited(data, prefixed)) == table(data)


@pytest.mark.parametrize(
    ("rows", "after", "cause"),
    [
        ('<row r="1048577"><c><v>1</v></c></row>', "", "at most 1,048,576 rows"),
        ('<row><c t="s"><v>9</v></c></row>', "", "damaged"),
        ("<row><c><v>1</c></row>", "", "damaged"),
        ("", '<mergeCells><mergeCell ref="?"/></mergeCells>', "damaged"),
        pytest.param(
            "<row><c><v>1</v></c></row>",
            "<hyperlinks>" + '<hyperlink ref="A:A"/>' * 1001 + "</hyperlinks>",
            "at most 1,000 links",
            id="links in a pile",
        ),
        pytest.param(
            "<row><c><v>1</v></c></row>",
            "<mergeCells>" + '<mergeCell ref="A1:XFD9"/>' * 3 + "</mergeCells>",
            "over each other",
            id="merged cells in a pile",
        ),
    ],
)
def test_bad_sheets_are_refused(rows, after, cause):
    with pytest.raises(Unreadable, match=cause):
        rows_of(with_xml(rows, after))


def test_rows_are_not_held_in_memory():
    row = f'<row><c t="inlineStr"><is><t>{"x" * 2000}</t></is></c><c><v>1</v></c></row>'
    merge = '<mergeCells><mergeCell ref="B3999:B4000"/></mergeCells>'
    book = Workbook(io.BytesIO(with_xml(row * 4000, merge)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in book.rows(book.sheets[0])) == 4000
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
