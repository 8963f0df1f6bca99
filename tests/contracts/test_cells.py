"""The table's lines with their cells, and finding jobs by those cells."""

import json
from pathlib import Path

from scheduler.api import commands, queries
from scheduler.api.answers import MOST_IN_A_CELL, MOST_IN_A_WHOLE_CELL
from scheduler.api.selections import CellIs, DataColumn, Filter
from scheduler.model.inputs import Input, ReadOptions
from tests.contracts.tables import ONLY_LOCAL, exported, settled, table
from tests.support.programs import job_file
from tests.support.workbooks import asking, model

HEADER = ["Subject", 'Size "cm"', "Town", "password"]
ROWS = [
    ["crash", "10", "élan", "hunter2-hunter2"],
    ["invoice", "9", "Zürich", ""],
    ["sorry", "", "ΟΔΟΣ", ""],
    ["refused", "-1.5", "Éclair", ""],
    ["Slow", "big", 'a "b"\n100%', ""],
]
SIZE, TOWN = DataColumn("input", HEADER[1]), DataColumn("input", "Town")
CATEGORY, SCORE, URGENT = (DataColumn("answer", n) for n in ("category", "score", "urgent"))
ERROR, ANSWER = DataColumn("error"), DataColumn("text")


def adding(server, origin, recipe=None, **more):
    options = ReadOptions(recipe=recipe or asking())
    return commands.AddJobs([origin], options, {"base_url": server.url}, **more)


async def found(run, **fields):
    return (await run.query(queries.FindJobs(Filter(**{"sort": "none"} | fields)))).tolist()


async def titles(run):
    return [column.title for column in (await run.query(queries.Snapshot())).columns]


async def test_lines_have_their_cells_and_answers_and_jobs_are_found_by_them(run, serve):
    await settled(run, adding(serve(model), table(ROWS, header=HEADER)))
    assert await titles(run) == [*HEADER, "category", "score", "urgent", "Error"]
    good, _, unfit, failed, _ = await run.query(queries.JobPage(list(range(5))))
    assert good.cells == dict(zip(HEADER, ["crash", "10", "élan", "***"], strict=True))
    assert good.answers == {"category": "crash", "score": "2.5", "urgent": "yes"}
    assert (unfit.flag, good.error) == ("unfit", "") and "JSON" in unfit.error
    assert "not allowed" in failed.error
    for by, up, down in (
        (SIZE, [3, 1, 0, 4, 2], [4, 0, 1, 3, 2]),
        (TOWN, [4, 3, 0, 1, 2], [2, 1, 0, 3, 4]),
        (CATEGORY, [0, 1, 4, 2, 3], [4, 1, 0, 2, 3]),
        (SCORE, [4, 0, 1, 2, 3], [1, 0, 4, 2, 3]),
    ):
        assert await found(run, sort=by) == up
        assert await found(run, sort=by, descending=True) == down
    assert (await found(run, sort=ERROR))[2:] == [0, 1, 4]
    for text, jobs in {
        "ZÜR": [1],
        "οδος": [2],
        '"B"\n1': [4],
        "0%": [4],
        "NOT ALLOWED": [3],
        "yes": [0],
        "Town": [],
        "Classify": [],
        "completions": [],
        "é*": [],
        "3.5": [1],
    }.items():
        assert await found(run, search=text) == jobs, text
    for cells, jobs in {
        (CellIs(URGENT, "no"),): [1, 4],
        (CellIs(URGENT, "no"), CellIs(SIZE, "9", is_not=True)): [4],
        (CellIs(SCORE, "2.5"),): [0],
        (CellIs(CATEGORY, ""),): [2, 3],
        (CellIs(ERROR, failed.error),): [3],
        (CellIs(DataColumn("version"), "1"),): [0, 1, 2, 3, 4],
    }.items():
        assert await found(run, cells=cells) == jobs
    rows = await exported(run, jobs=Filter(sort=SCORE, cells=(CellIs(URGENT, "no"),)))
    assert [row["Subject"] for row in rows] == ["Slow", "invoice"]
    assert "1 unfit answer" in (await run.query(queries.Summary())).totals
    assert (await run.query(queries.Snapshot())).text.endswith("1 answer does not fit.")


@ONLY_LOCAL
async def test_a_search_follows_answers_as_they_arrive_and_edits(run, serve):
    server, crash = serve(model), (CellIs(CATEGORY, "crash"),)
    await run.apply(adding(server, table(ROWS, header=HEADER), pause=True))
    assert await found(run, cells=crash) == await found(run, search="not allowed") == []
    assert await found(run, sort=SCORE) == [0, 1, 2, 3, 4]
    await settled(run, commands.Resume())
    assert (await found(run, cells=crash), await found(run, search="not allowed")) == ([0], [3])
    assert await found(run, sort=SCORE) == [4, 0, 1, 2, 3]
    await run.apply(commands.EditCells(3, {"Subject": "crash"}))
    await settled(run, commands.Retry(Filter("failed")))
    assert (await found(run, cells=crash), await found(run, search="not allowed")) == ([0, 3], [])
    await run.apply(commands.Pause())
    await run.apply(commands.SendAgain(Filter(cells=crash)))
    assert await found(run, cells=crash) == []
    assert (await run.query(queries.JobPage([0])))[0].answers == {}


@ONLY_LOCAL
async def test_batches_of_different_shapes_share_the_table(run, serve):
    server, token = serve(model), "sk-" + "a1B2" * 10
    wide = ["Subject", *(f"c{n}" for n in range(300))]
    huge = ["crash", "x" * 190 + f" {token} " + "y" * 200_000, *map(str, range(299))]
    await settled(run, adding(server, table([huge], header=wide), asking(columns=[])))
    Path("more.jsonl").write_text(json.dumps({"Subject": "slow", "Town": "Köln", "n": True}))
    await settled(run, adding(server, Input.of("more.jsonl")))
    requests = job_file([{"id": "x", "url": f"{server.url}/plain", "meta": {"Town": "Bonn"}}])
    await run.apply(commands.AddJobs([Input.of(requests)], pause=True))
    shown = await titles(run)
    assert shown[7:12] == ["Answer", "category", "score", "urgent", "Error"] and len(shown) == 308
    first, second, third = await run.query(queries.JobPage([0, 1, 2]))
    assert '"category": "crash"' in first.text and (second.text, third.cells) == ("", {})
    assert len(first.cells["c0"]) == MOST_IN_A_CELL + 1 and "sk-a" not in first.cells["c0"]
    [whole] = await run.query(queries.JobPage([0], True, [DataColumn("input", "c0")]))
    assert len(whole.cells.pop("c0")) == MOST_IN_A_WHOLE_CELL + 1 and not whole.cells
    assert await found(run, search="KÖLN") == [1]
    assert await found(run, search="/plain") == [2]
    assert await found(run, search="```") == [0]
    assert await found(run, cells=(CellIs(ANSWER, first.text),)) == [0]
    assert await found(run, cells=(CellIs(DataColumn("input", "n"), "true"),)) == [1]
    assert await found(run, sort=TOWN) == [1, 0, 2]


@ONLY_LOCAL
async def test_the_detail_has_the_prompt_as_text_and_the_recipes_version(run, serve):
    await settled(run, adding(serve(model), table(ROWS, header=HEADER)))
    assert (await run.query(queries.JobDetail(2))).version is None
    changed = asking("Sort it.\n<{{Subject}}>")
    await settled(run, commands.ChangeRecipe(1, changed, redo="bad"))
    detail = await run.query(queries.JobDetail(2))
    said = {section.heading: section.text for section in detail.sections}
    assert (detail.flag, detail.version, said["Answer"]) == ("unfit", 2, "Sorry, I cannot.")
    assert said["Prompt"].startswith("Sort it.\n<sorry>") and "JSON" in said["Why it does not fit"]
    assert "hunter2" not in str(await run.query(queries.JobDetail(0)))
    assert (await titles(run))[-2:] == ["Recipe", "Error"]
    assert await found(run, sort=DataColumn("version")) == [0, 1, 4, 2, 3]
