"""The user's workbook, as it comes back. What is written is read by openpyxl."""

import re
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from scheduler.api import commands
from scheduler.api.selections import Filter, Ranges
from scheduler.formats.workbook import copying
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.session.first_look import first_look
from tests.support.server import Reply
from tests.support.workbooks import (
    HEADER,
    SUBJECTS,
    asking,
    model,
    parts_of,
    plain_workbook,
    repack,
    rich_workbook,
    rows_in,
    table_run,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")
ANSWERS = ["crash", "invoice", None, None, "slow"]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
async def run(serve):
    async with table_run(serve(model).url) as opened:
        yield opened


def column(name, header, header_line=3):
    return [row[header] for row in rows_in(name, header_line=header_line)]


@pytest.mark.parametrize("as_table", [False, True])
async def test_the_copy_has_all_that_the_workbook_had_and_the_answers(run, as_table):
    await run.add(rich_workbook(as_table=as_table), sheet="Tickets")
    assert await run.export("o.xlsx") == ""

    old, book = openpyxl.load_workbook("t.xlsx"), openpyxl.load_workbook("o.xlsx")
    sheet = book.active
    assert (book.sheetnames, sheet.title) == (["Notes", "Tickets"], "Tickets")
    assert not book["Notes"].sheet_view.tabSelected
    for cell in (cell for row in old["Tickets"]["A1:F8"] for cell in row):
        new = sheet[cell.coordinate]
        assert (new.value, new.number_format) == (cell.value, cell.number_format)
    header = [cell.value for cell in sheet[3]]
    assert header[:11] == [*HEADER, "category", "score", "urgent", "state", "error"]
    assert {"answer", "status", "attempts", "id", "started_at", "body", "flag"} < set(header)
    hidden = [cell.value for cell in sheet[3] if sheet.column_dimensions[cell.column_letter].hidden]
    assert hidden == header[11:]
    assert sheet["G3"].font.b and sheet["G3"].fill.fgColor.rgb == "FFFFFF00"
    assert [cell.value for cell in sheet[4][6:11]] == ["crash", 2.5, True, "succeeded", None]
    assert column("o.xlsx", "category") == ANSWERS
    unfit, failed = column("o.xlsx", "error")[2:4]
    assert "JSON" in unfit and "not allowed" in failed
    area = f"A3:{sheet[3][-1].column_letter}8"
    if as_table:
        [table] = sheet.tables.values()
        assert (table.ref, table.autoFilter.ref, table.column_names) == (area, area, header)
    else:
        assert sheet.auto_filter.ref == area
    assert sheet.column_dimensions["E"].width == old["Tickets"].column_dimensions["E"].width

    before, after = parts_of("t.xlsx"), parts_of("o.xlsx")
    changed = {Path(part).stem for part in before if before[part] != after[part]}
    assert changed - {"table1"} == {"sheet1", "sheet2", "workbook", "drawing1"}
    assert before.keys() == after.keys()
    tail = before["xl/worksheets/sheet2.xml"].partition(b"<mergeCells")[2]
    assert after["xl/worksheets/sheet2.xml"].endswith(tail)
    lefts = re.findall(rb"<xdr:from><xdr:col>(\d+)", after["xl/drawings/drawing1.xml"])
    assert sorted(map(int, lefts)) == [0, len(header) + 1]  # The chart stays beside the rows.


async def test_each_answer_finds_its_row_in_a_workbook_that_was_sorted_and_changed(run):
    rows = [[1001 + n, subject, "x"] for n, subject in enumerate(SUBJECTS)]
    await run.add(plain_workbook([["Ticket", "Subject", "Note"], *rows]))
    rows[0][1] = "reworded"
    later = [[1, "new", "x", "mine"], rows[4], rows[3], rows[2], rows[0]]
    plain_workbook([["Ticket", "Subject", "Note", "category"], *later])
    notes = await run.export("o.xlsx")

    found = rows_in("o.xlsx")
    assert [row["answer_category"] for row in found] == [None, "slow", None, None, "crash"]
    assert (found[0]["category"], found[4]["Subject"]) == ("mine", "reworded")
    assert "since it was read, in row 6." in notes and "no job for row 2," in notes
    assert "'Other results' has 1 job" in notes
    [other] = rows_in("o.xlsx", "Other results")
    assert (other["Ticket"], other["answer_category"]) == (1002, "invoice")


async def test_a_corrected_cell_is_written_into_the_copy_as_its_kind(run):
    await run.add(rich_workbook(), sheet="Tickets")
    cells = {"Subject": "=mended", "Price": "$2,000.25", "Opened": "2026-04-05", "Zip": "00777"}
    await run.control.apply(commands.EditCells(3, cells | {"Double": "1"}))
    await run.do(commands.Retry(Filter("failed")))
    assert "not written to cell F7." in await run.export("o.xlsx")

    row = openpyxl.load_workbook("o.xlsx").active[7]
    values = [1004, datetime(2026, 4, 5), 2000.25, 777, "=mended", "=C7*2", "=mended"]
    assert [cell.value for cell in row[:7]] == values
    assert "".join(cell.data_type for cell in row[:7]) == "ndnnsfs"
    assert [cell.number_format for cell in row[2:4]] == ["$#,##0.00", "00000"]


async def test_a_corrected_link_leads_nowhere_old_and_a_number_joins_its_column(serve):
    server = serve(lambda request: Reply(404 if request.path == "/old" else 200))
    book = openpyxl.Workbook()
    for row in (["url", "n"], [server.url, 5], ["Label", "n/a"]):
        book.active.append(row)
    book.active["A3"].hyperlink = f"{server.url}/old"
    book.save("t.xlsx")
    async with table_run(server.url) as run:
        await run.add("t.xlsx", Recipe())
        await run.control.apply(commands.EditCells(1, {"url": f"{server.url}/new", "n": "6"}))
        await run.do(commands.Retry(Filter("failed")))
        assert await run.export("o.xlsx") == ""
    link, number, state, *_ = openpyxl.load_workbook("o.xlsx").active[3]
    assert (link.value, link.hyperlink) == (f"{server.url}/new", None)
    assert (number.value, state.value) == (6, "succeeded")


async def test_the_columns_go_after_a_note_at_the_side_and_a_table_left_behind_is_said(run):
    await run.add(rich_workbook(as_table=True), sheet="Tickets")
    book = openpyxl.load_workbook("t.xlsx", data_only=True)
    book["Tickets"]["H1"] = "A note"
    book.save("t.xlsx")
    assert "outside the sheet's table" in await run.export("o.xlsx")
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert (sheet["H1"].value, sheet["I3"].value) == ("A note", "category")
    assert [table.ref for table in sheet.tables.values()] == ["A3:F8"]


async def test_a_cell_that_was_also_changed_in_the_workbook_is_left(run):
    await run.add(plain_workbook([["Ticket", "Subject", "Note"], [1, "refused", "x"]]))
    await run.control.apply(commands.EditCells(0, {"Subject": "here"}))
    plain_workbook([["Ticket", "SUBJECT", "Note"], [1, "there", "x"]])
    assert "since it was read, in row 2." in await run.export("o.xlsx")
    assert rows_in("o.xlsx")[0]["SUBJECT"] == "there"


async def test_a_corrected_copy_is_loaded_back_and_its_columns_are_used_again(run):
    batch = (await run.add(rich_workbook(), sheet="Tickets")).batch
    await run.export("first.xlsx")
    book = openpyxl.load_workbook("first.xlsx", data_only=True)
    book.active["E7"] = "mended"
    book.save("first.xlsx")
    assert (await run.add("first.xlsx", sheet="Tickets", updates=batch)).jobs == 1
    assert await run.export("o.xlsx") == ""
    first, second = (rows_in(name, header_line=3) for name in ("first.xlsx", "o.xlsx"))
    assert list(first[0]) == list(second[0])
    assert [second[3][name] for name in ("Subject", "category", "error")] == [*["mended"] * 2, None]
    await run.export("o.csv")
    assert "result_" not in Path("o.csv").read_text()


@pytest.mark.parametrize("from_1904", [False, True])
async def test_failures_keep_their_types_and_a_few_corrected_rows_go_into_the_whole(run, from_1904):
    batch = (await run.add(rich_workbook(date_1904=from_1904), sheet="Tickets")).batch
    assert "do not fit (1)" in await run.export("failed.xlsx", format="failures")
    book = openpyxl.load_workbook("failed.xlsx")
    _, row = book.active
    values = [1004, datetime(2026, 3, 4, 9, 30), 1237.5, 504, "refused", 2475]
    assert [cell.value for cell in row[:6]] == values
    assert [cell.number_format for cell in row[1:4]] == ["d mmm yyyy", "$#,##0.00", "00000"]
    assert "not allowed" in rows_in("failed.xlsx")[0]["error"]

    row[4].value = "mended"
    book.save("failed.xlsx")
    assert (await run.add("failed.xlsx", updates=batch)).jobs == 1
    assert await run.export("o.xlsx") == ""
    assert column("o.xlsx", "Subject")[3] == column("o.xlsx", "category")[3] == "mended"
    await run.export("some.xlsx", Ranges.of([4, 0]))
    assert column("some.xlsx", "Ticket", 1) == [1005, 1001]


async def test_a_servers_text_stays_text(serve):
    texts = ["=1+1", " <b>&amp;\r\n", "bell\a \uffff _x0041_", "😀" * 20_000]
    server = serve(lambda request: Reply(200, texts[int(request.path[1:])].encode()))
    async with table_run(server.url) as run:
        await run.add(plain_workbook([["n"], [0], [1], [2], [3]]), Recipe(url="/{{n}}"))
        assert "1 cells were too long" in await run.export("o.xlsx")
    _, *bodies = next(
        c for c in openpyxl.load_workbook("o.xlsx").active.columns if c[0].value == "body"
    )
    assert {cell.data_type for cell in bodies} == {"s"}
    assert [openpyxl.utils.escape.unescape(cell.value) for cell in bodies[:3]] == texts[:3]
    assert len(bodies[3].value.encode("utf-16-le")) <= 2 * 32_767 and "[cut" in bodies[3].value


async def test_credentials_are_taken_out_of_the_copy_and_that_is_said(run):
    link = "https://example.com/a?token=t0k3n-in-a-url"
    rows = [["crash", "hunter2-secret", link], ["", "of-a-skipped-row", ""], ["slow", "slow", ""]]
    await run.add(plain_workbook([["Subject", "Password", "Link"], *rows]), asking_by_id())
    assert "*** in cells B2, C2, B3, B4 of 'Rows'." in await run.export("o.xlsx")
    everything = b"".join(parts_of("o.xlsx").values())
    assert not re.search(b"hunter2|t0k3n|skipped-row", everything)
    assert column("o.xlsx", "Password", 1) == ["***"] * 3
    assert column("o.xlsx", "Subject", 1) == ["crash", None, "slow"]


def asking_by_id():
    recipe = asking()
    recipe.id_column = "Subject"
    return recipe


async def test_a_credential_that_cannot_be_taken_out_leaves_the_workbook_uncopied(run):
    await run.add(plain_workbook([["Subject", "api_key"], ["crash", '=CONCAT("s3", "cr3t")']]))
    notes = await run.export("o.xlsx")
    assert "the formula in its cell B2 gives a credential" in notes and "left out" in notes
    assert b"cr3t" not in b"".join(parts_of("o.xlsx").values())


async def test_a_workbook_that_cannot_be_copied_gives_a_table_and_the_reason(run, monkeypatch):
    async def reason():
        notes = await run.export("o.xlsx")
        assert column("o.xlsx", "category", 1) == ANSWERS
        return notes.partition("t.xlsx: ")[2]

    await run.add(rich_workbook(), sheet="Tickets")
    with monkeypatch.context() as patch:
        patch.setattr(copying, "MAX_COLUMNS", 10)
        assert "room for only 10 columns" in await reason()
    parts = parts_of("t.xlsx")
    sheet = parts["xl/worksheets/sheet2.xml"].replace(b"</row>", b"</row><!-- -->", 1)
    repack("t.xlsx", parts | {"xl/worksheets/sheet2.xml": sheet})
    assert "cannot be edited safely" in await reason()
    plain_workbook([["Subject"], ["other"]])
    assert "no sheet 'Tickets'" in await reason()
    Path("t.xlsx").write_bytes(b"PK\x03\x04 and no more")
    assert "damaged" in await reason()
    Path("t.xlsx").unlink()
    assert "moved or removed" in await reason()
    assert column("o.xlsx", "Zip", 1)[0] == "00501"


async def test_macros_and_a_signature_are_left_out_and_said(run):
    parts = parts_of(plain_workbook([["Subject"], ["crash"]]))
    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
    for_macros = b"application/vnd.ms-excel.sheet.macroEnabled.main+xml"
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(kind, for_macros)
    for listing, target, part in (
        ("xl/_rels/workbook.xml.rels", "vbaProject.bin", "xl/vbaProject.bin"),
        ("_rels/.rels", "_xmlsignatures/origin.sigs", "_xmlsignatures/origin.sigs"),
    ):
        link = f'<Relationship Id="x" Type="x/y" Target="{target}"/></Relationships>'
        parts |= {part: b"", listing: parts[listing].replace(b"</Relationships>", link.encode())}
    repack("t.xlsm", parts)
    await run.add("t.xlsm")
    notes = await run.export("o.xlsx")
    assert "macros are left out" in notes and "signature" in notes
    copy = parts_of("o.xlsx")
    assert not re.search(b"vbaP|_xmlsig|macroE", b"".join([*copy.values(), *map(str.encode, copy)]))
    assert column("o.xlsx", "category", 1) == ["crash"]


@pytest.mark.parametrize("habit", ["prefixes", "no places", "indented", "zip64"])
async def test_sheets_are_filled_as_other_programs_write_them(run, habit, monkeypatch):
    parts = parts_of(plain_workbook([["n", "Subject"], [1, "crash"], [2, "slow"]]))
    parts[SHEET] = {
        "prefixes": re.sub(rb"<(/?)(?=\w)", rb"<\1x:", parts[SHEET]).replace(
            b"xmlns=", b"xmlns:x="
        ),
        "no places": re.sub(rb' r="\w+"', b"", parts[SHEET]),
        "indented": parts[SHEET].replace(b"><", b">\n  <").replace(b't="s"', b"t='s'"),
    }.get(habit, parts[SHEET])
    repack("t.xlsx", parts)
    await run.add("t.xlsx")
    if habit == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2000)
    assert await run.export("o.xlsx") == ""
    assert [(row["n"], row["category"]) for row in rows_in("o.xlsx")] == [(1, "crash"), (2, "slow")]


async def test_other_batches_get_a_sheet_unless_they_are_half_of_the_run(run):
    await run.add(plain_workbook([["Subject"], ["crash"], ["slow"]]))
    Path("a.csv").write_text("Subject\nthird\n")
    await run.add("a.csv")
    assert "'Other results' has 1 job" in await run.export("o.xlsx")
    assert rows_in("o.xlsx", "Other results")[0]["category"] == "third"
    await run.add(plain_workbook([["Subject"], ["fourth"]], "u.xlsx"))
    assert "several inputs" in await run.export("o.xlsx")
    assert column("o.xlsx", "category", 1) == ["crash", "slow", "third", "fourth"]


def test_a_cell_beyond_a_sheets_headings_is_not_blamed_on_a_separator():
    name = plain_workbook([["Subject"], ["crash"], ["slow", None, "a note"]])
    [_, (_, cause)] = first_look(Input.of(name), ReadOptions()).rows
    assert cause.endswith("the header has 1: give that column a heading, or clear the cell")
