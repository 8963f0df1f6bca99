"""Answer columns, picks and subsets, in result lines and in tables."""

import asyncio
import csv
import threading
from pathlib import Path

import openpyxl
import pytest

from scheduler.api import commands
from scheduler.api.selections import Filter, Ranges
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.system.taking_turns import give_way, in_turns
from tests.support.programs import lines_of, sluiceway
from tests.support.server import Reply
from tests.support.workbooks import COLUMNS, SUBJECTS, asking, model, rows_in, table_run


@pytest.fixture
async def run(serve):
    Path("t.csv").write_text("\n".join(["Subject", *SUBJECTS]))
    async with table_run(serve(model).url) as opened:
        yield opened


def lines_in(name):
    return lines_of(Path(name).read_text())


def table_in(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def test_lines_and_tables_have_the_typed_columns_and_the_reasons(run):
    await run.add("t.csv")
    for name in ("o.jsonl", "o.csv", "o.xlsx"):
        assert await run.export(name) == ""
    good, _, unfit, failed, _ = lines_in("o.jsonl")
    assert good["columns"] == {"category": "crash", "score": 2.5, "urgent": True}
    assert good["recipe_version"] == 1 and "problem" not in good
    assert unfit["columns"] == failed["columns"] == dict.fromkeys(good["columns"])
    assert (unfit["state"], unfit["flag"], unfit["error"]) == ("succeeded", "unfit", None)
    rows = table_in("o.csv")
    assert list(rows[0])[:6] == ["Subject", "category", "score", "urgent", "answer", "state"]
    assert list(rows[1].values())[:4] == ["invoice", "invoice", "3.5", "false"]
    assert rows[2]["error"] == unfit["problem"] != "" and "recipe_version" not in rows[0]
    assert list(rows_in("o.xlsx")[1].values())[:4] == ["invoice", "invoice", 3.5, False]


async def test_tried_rows_go_in_file_order_and_each_answer_names_its_version(run):
    first = commands.AddJobs([Input.of("t.csv")], ReadOptions(recipe=asking()), run.settings)
    batch = (await run.do(commands.TryRows(first, [6]))).batch
    await run.add("t.csv", updates=batch)
    changed = asking("Sort <{{Subject}}>", COLUMNS[:1])
    await run.do(commands.ChangeRecipe(batch, changed, redo="bad"))
    await run.export("o.csv")
    rows = table_in("o.csv")
    assert [row["Subject"] for row in rows] == SUBJECTS
    assert [row["recipe_version"] for row in rows] == list("11221")
    await run.export("some.csv", Filter("succeeded", sort="none"))
    assert [row["Subject"] for row in table_in("some.csv")] == ["crash", "invoice", "sorry", "slow"]


async def test_a_job_that_waits_again_does_not_show_its_old_answer(run):
    await run.add("t.csv")
    await run.control.apply(commands.Pause())
    await run.control.apply(commands.SendAgain(Ranges.of([0])))
    await run.export("o.csv")
    waiting, done, *_ = table_in("o.csv")
    assert [waiting[name] for name in ("category", "answer", "body", "status")] == [""] * 4
    assert (waiting["state"], done["category"]) == ("queued", "invoice")
    assert "not ended (1) have no line" in await run.export("o.jsonl", Ranges.of([1, 0]))
    assert [line["columns"]["category"] for line in lines_in("o.jsonl")] == ["invoice"]


async def test_picks_look_inside_an_answer_and_say_what_matches_nothing(run):
    await run.add("t.csv", asking(columns=[]))
    picks = ["category", "usage.prompt_tokens", "urgency", "header:ETag"]
    notes = await run.export("o.csv", picks=picks)
    assert [row["category"] for row in table_in("o.csv")] == ["crash", "invoice", "", "", "slow"]
    assert "No reply has the field 'urgency'. They have category, score, urgent, choices" in notes
    assert "No reply has the header 'header:ETag'. They have content-" in notes
    assert await run.export("o.jsonl", picks=picks) == notes


async def test_names_that_clash_stay_apart(serve):
    server = serve(lambda _: Reply(200, {"status": "open", "id": 7, "name": "theirs", "no": None}))
    Path("t.csv").write_text("Name,id,result_id\nmine,a,b\n")
    columns = [AnswerColumn("name", path="name"), AnswerColumn("state", path="status")]
    async with table_run(server.url) as run:
        await run.add("t.csv", Recipe(url="/{{id}}", columns=columns))
        assert await run.export("o.xlsx", picks=["status", "name", "no"]) == ""
    [row] = rows_in("o.xlsx")
    wanted = {"Name": "mine", "answer_name": "theirs", "result_name": "theirs", "id": "a"}
    wanted |= {"state": "succeeded", "answer_state": "open", "status": 200, "picked_status": "open"}
    assert row.items() >= {**wanted, "result_id": "b", "result_result_id": "1:1"}.items()


async def test_a_csvs_numbers_become_numbers_only_where_nothing_is_lost(run):
    rows = ["a,10001,12,1.50,1e5", "b,00501,1234567890123456,-7,+1", "c,90210,3,0.1,-0"]
    Path("t.csv").write_text("\n".join(["Subject,zip,card,amount,odd", *rows]))
    await run.add("t.csv")
    await run.export("o.xlsx")
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert list(sheet.iter_cols(2, 5, 2, values_only=True)) == [
        ("10001", "00501", "90210"),
        ("12", "1234567890123456", "3"),
        (1.5, -7, 0.1),
        ("1e5", "+1", "-0"),
    ]
    assert sheet["D2"].number_format == "0.00"


def test_failures_as_a_table_are_corrected_and_only_they_are_sent_again(serve):
    server = serve(lambda r: Reply(400, {"message": "no such"}) if "bad" in r.path else Reply())
    Path("t.csv").write_text("word,note\nfine,x\nbad,-dash\ngood,x\n")
    options = ("--url", server.url + "/{{word}}", "--run-file", "r", "--pick", "nothing")
    done = sluiceway("run", "t.csv", *options, status=1)
    assert "No reply has the field 'nothing'" in done.said
    sluiceway("export", "r", "--out", "failed.csv", "--out-format", "failures")
    [row] = table_in("failed.csv")
    assert (row["word"], row["state"]) == ("bad", "failed") and "no such" in row["error"]
    Path("failed.csv").write_bytes(Path("failed.csv").read_bytes().replace(b"\nbad", b"\nmended"))
    sluiceway("resume", "r", "--update", "failed.csv", "--out", "o.csv")
    assert server.paths[3:] == ["/mended"]
    rows = table_in("o.csv")
    assert [(row["word"], row["state"]) for row in rows] == [
        (word, "succeeded") for word in ("fine", "mended", "good")
    ]
    assert list(rows[0]) == ["word", "note", "nothing", *list(row)[2:]]


async def test_work_in_turns_waits_for_the_loop_and_stops_when_cancelled():
    began, ended = threading.Event(), threading.Event()

    def work():
        try:
            while True:
                began.set()
                give_way()
        finally:
            ended.set()

    working = asyncio.ensure_future(in_turns(work))
    await asyncio.to_thread(began.wait)
    working.cancel()
    with pytest.raises(asyncio.CancelledError):
        await working
    assert ended.is_set()
