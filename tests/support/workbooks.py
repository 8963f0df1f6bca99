"""Workbooks with much in them to lose, and runs that are made from tables."""

import contextlib
import io
import json
import struct
import zipfile
import zlib
from datetime import datetime
from pathlib import Path

import openpyxl
import xlsxwriter

from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.model.columns import AnswerColumn
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ModelCall, ReadOptions
from scheduler.providers.prompts import model_recipe
from scheduler.session.opening import open_run
from tests.support.server import Reply

HEADER = ["Ticket", "Opened", "Price", "Zip", "Subject", "Double"]
SUBJECTS = ["crash", "invoice", "sorry", "refused", "slow"]
COLUMNS = [
    AnswerColumn("category"),
    AnswerColumn("score", "number"),
    AnswerColumn("urgent", "boolean"),
]


def model(request):
    """Its category is the prompt's last word. Two words are answered badly."""
    word = json.loads(request.body)["messages"][-1]["content"].split("<")[1].split(">")[0]
    if word == "refused":
        return Reply(400, {"error": {"message": "not allowed"}})
    answer = json.dumps({"category": word, "score": len(word) / 2, "urgent": word == "crash"})
    message = {"content": "Sorry, I cannot." if word == "sorry" else f"```json\n{answer}\n```"}
    usage = {"prompt_tokens": 5, "completion_tokens": 7}
    return Reply(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


def asking(prompt="Classify <{{Subject}}>", columns=COLUMNS):
    return model_recipe(ModelCall(provider="openai-compatible", name="m", prompt=prompt), columns)


class TableRun:
    """A run that this process owns, in the file r."""

    def __init__(self, control, url):
        self.control, self.settings = control, {"base_url": url}

    async def add(self, name, recipe=None, sheet=None, **more):
        options = ReadOptions(recipe=recipe or asking(), sheet=sheet, skip_bad_rows=True)
        return await self.do(commands.AddJobs([Input.of(name)], options, self.settings, **more))

    async def do(self, command):
        """And let the run finish."""
        receipt = await self.control.apply(command)
        await self.control.apply(commands.Resume())
        if (await self.control.query(queries.Stopped())).is_on_trial:
            await self.control.apply(commands.GoAhead())
            await self.control.query(queries.Stopped())
        return receipt

    async def export(self, name, jobs=None, format="", picks=()):
        """Gives the notes, as one text."""
        command = commands.ExportResults(Export(Path(name), format, list(picks)), jobs)
        return " ".join((await self.control.apply(command)).notes)


@contextlib.asynccontextmanager
async def table_run(url):
    control = await open_run(Plan(run_file=Path("r"), in_window=True))
    try:
        yield TableRun(control, url)
    finally:
        await control.close()


def picture():
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    parts = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(b"\0\0")
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (*parts, b"IEND"))))


def rich_workbook(name="t.xlsx", *, as_table=False, **options):
    """Its second sheet has the header on line 3, and five rows."""
    with xlsxwriter.Workbook(name, options) as book:
        book.add_worksheet("Notes").write_formula("A1", "=SUM(Tickets!C4:C8)", None, 6182.5)
        sheet = book.add_worksheet("Tickets")
        bold = book.add_format({"bold": True, "bg_color": "#FFFF00"})
        codes = ("d mmm yyyy", "$#,##0.00", "00000")
        date, money, code = (book.add_format({"num_format": each}) for each in codes)
        sheet.merge_range("A1:F1", "Tickets of March", bold)
        sheet.write_row("A3", HEADER, bold)
        for n, subject in enumerate(SUBJECTS):
            sheet.write_number(3 + n, 0, 1001 + n)
            sheet.write_datetime(3 + n, 1, datetime(2026, 3, 1 + n, 9, 30), date)
            sheet.write_number(3 + n, 2, 1234.5 + n, money)
            sheet.write_number(3 + n, 3, 501 + n, code)
            sheet.write_string(3 + n, 4, subject)
            sheet.write_formula(3 + n, 5, f"=C{4 + n}*2", money, 2469 + 2 * n)
            sheet.write_blank(3 + n, 7, None, bold)
        if as_table:
            columns = [{"header": each, "header_format": bold} for each in HEADER]
            sheet.add_table("A3:F8", {"columns": columns})
        else:
            sheet.autofilter("A3:F8")
        sheet.set_column("E:Z", 31)
        sheet.freeze_panes(3, 0)
        sheet.write_comment("E4", "Seen twice")
        sheet.data_validation("E4:E8", {"validate": "length", "criteria": ">", "value": 1})
        sheet.conditional_format("C4:C8", {"type": "data_bar", "data_bar_2010": True})
        chart = book.add_chart({"type": "column"})
        chart.add_series({"values": "=Tickets!$C$4:$C$8"})
        sheet.insert_chart("H3", chart)
        sheet.insert_image("A10", "dot.png", {"image_data": picture()})
    return name


def plain_workbook(rows, name="t.xlsx"):
    with xlsxwriter.Workbook(name, {"strings_to_urls": False}) as book:
        sheet = book.add_worksheet("Rows")
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
    return name


def rows_in(name, sheet=None, header_line=1):
    book = openpyxl.load_workbook(name)
    header, *rows = (book[sheet] if sheet else book.active).iter_rows(header_line, values_only=True)
    named = [each for each in header if each]
    assert len(named) == len(set(named))
    return [dict(zip(header, row, strict=True)) for row in rows if any(row)]


def parts_of(name):
    with zipfile.ZipFile(name) as archive:
        return {part: archive.read(part) for part in archive.namelist()}


def repack(name, parts):
    with zipfile.ZipFile(name, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
