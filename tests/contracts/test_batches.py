"""Trying, changing and correcting a batch of rows. The server's log says what was sent."""

import json
import random
import threading
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler.api import commands, queries
from scheduler.api.answers import State
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter, Ids
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import BadRows, InputError
from scheduler.model.inputs import Input, Recipe
from scheduler.session.opening import open_run
from tests.contracts.runs import KEY, RUN
from tests.contracts.tables import (
    HEADER,
    ONLY_LOCAL,
    adding,
    exported,
    recipe,
    settled,
    shop,
    stock,
    table,
)
from tests.support.server import Reply


async def test_tried_rows_count_unless_their_request_has_changed(run, serve):
    server, rows = serve(shop), table(stock(6))
    tried = await settled(run, commands.TryRows(adding(rows, recipe(server)), [2, 3, 6]))
    better = adding(rows, recipe(server, "b"), updates=tried.batch)
    await settled(run, commands.TryRows(better, [3, 6]))
    [row] = await run.query(queries.BatchRows(tried.batch, lines=[6]))
    assert (row.cells["sku"], row.answer.version, row.earlier.version) == ("s4", 2, 1)
    better.options.recipe.id_column = "sku"
    assert (await settled(run, better)).jobs == 6
    assert server.paths[:5] == ["/a/s0/0", "/a/s1/1", "/a/s4/4", "/b/s1/1", "/b/s4/4"]
    assert server.paths[5:] == ["/b/s0/0", "/b/s2/2", "/b/s3/3", "/b/s5/5"]
    assert [row["id"] for row in await exported(run)] == [f"s{n}" for n in range(6)]


@ONLY_LOCAL
async def test_a_column_that_is_picked_after_a_try_is_filled_without_sending(run, serve):
    server, rows = serve(shop), table(stock(3))
    await settled(run, commands.TryRows(adding(rows, recipe(server)), [2, 3]))
    for path, cells, flag in (("nope", {"p": None}, "unfit"), ("price", {"p": 1}, "")):
        picking = recipe(server, columns=[AnswerColumn("p", "number", path=path)])
        await settled(run, commands.TryRows(adding(rows, picking, updates=1), [2, 3]))
        _, row = await run.query(queries.BatchRows(1))
        assert (row.answer.cells, row.flag, len(server.log)) == (cells, flag, 2)


@ONLY_LOCAL
async def test_a_try_with_other_headers_does_not_count_for_rows_tried_before(run, serve):
    server, rows = serve(shop), table(stock(2))
    first = adding(rows, recipe(server, lane="shop"), settings={"headers": {"X-Store": "1"}})
    await settled(run, commands.TryRows(first, [2]))
    second = replace(first, settings={"headers": {"X-Shop": "2"}}, updates=1)
    await settled(run, commands.TryRows(second, [3]))
    await settled(run, second)
    sent = [(each.path, "x-store" in each.headers) for each in server.log]
    assert sent == [("/a/s0/0", True), ("/a/s1/1", False), ("/a/s0/0", False)]


@ONLY_LOCAL
async def test_a_wrong_address_and_key_can_be_corrected_between_tries(run, serve):
    wrong, right, rows = serve(lambda _: Reply(401)), serve(), table(stock(9))

    def to(server, key, **more):
        settings = {"base_url": server.url, "headers": {"Authorization": f"Bearer {key}"}}
        return adding(rows, Recipe(url="/{{sku}}", lane="shop"), settings=settings, **more)

    await settled(run, commands.TryRows(to(wrong, "sk-wrong-0123456789"), list(range(2, 9))))
    await settled(run, commands.TryRows(to(right, KEY, updates=1), [2, 3]))
    assert right.paths == ["/s0", "/s1"]
    await settled(run, to(right, KEY, updates=1))
    assert sorted(right.paths) == [f"/s{n}" for n in range(9)]
    assert {each.headers["authorization"] for each in right.log} == {f"Bearer {KEY}"}
    assert not any(KEY in each.headers["authorization"] for each in wrong.log)


@ONLY_LOCAL
async def test_a_try_keeps_to_the_limits_and_the_budget_that_come_with_it(run, serve):
    server, settings = serve(shop), {"prices": {"per_request": 1}}
    batch = adding(table(stock(5)), recipe(server), settings=settings, limits={"budget": 3})
    await settled(run, commands.TryRows(batch, [2, 3]))
    await settled(run, replace(batch, updates=1))
    assert len(server.log) == 3
    assert "budget" in (await run.query(queries.BatchRows(1)))[4].waiting_for
    outlay = await run.query(queries.CostOf(Filter()))
    assert (outlay.jobs, outlay.dollars) == (3, 3)


async def test_a_try_in_a_paused_run_sends_only_its_rows_and_leaves_it_paused(run, serve):
    server = serve(shop)
    await run.apply(adding(table(stock(5)), recipe(server), pause=True))
    await run.apply(commands.ChangeRecipe(1, recipe(server, "b"), only=[3, 4]))
    now = await run.until(lambda now: now.counts.succeeded == 2 and now.is_paused)
    assert (server.paths, now.is_on_trial) == (["/b/s3/3", "/b/s4/4"], False)
    [batch] = await run.query(queries.Batches())
    assert (batch.version, batch.waiting, batch.recipe.recipe) == (1, 3, recipe(server))
    await run.apply(commands.ChangeRecipe(1, recipe(server, "b"), redo="all"))
    await run.finish()
    assert sorted(server.paths) == [f"/b/s{n}/{n}" for n in range(5)]


@ONLY_LOCAL
async def test_a_changed_recipe_changes_every_waiting_row_or_none(run, serve):
    server = serve(shop)
    await run.apply(adding(table(stock(2)), recipe(server), pause=True))
    with pytest.raises(InputError, match=r"in\.csv:2.*absent"):
        broken = Recipe(url=server.url + "/{{absent}}")
        await run.apply(commands.ChangeRecipe(1, broken, {"retries": 5}))
    assert (await run.query(queries.CurrentSettings())).retries == 0
    assert (await run.apply(commands.ChangeRecipe(1, recipe(server, "b")))).jobs == 2
    await run.finish()
    assert server.paths == ["/b/s0/0", "/b/s1/1"]


@ONLY_LOCAL
@pytest.mark.parametrize(
    ("redo", "again"), [("none", []), ("bad", ["/b/s1/x"]), ("all", ["/b/s0/0", "/b/s1/x"])]
)
async def test_finished_rows_are_redone_only_as_asked(run, serve, redo, again):
    server, rows = serve(shop), table([["s0", "0", ""], ["s1", "x", ""]])
    await settled(run, adding(rows, recipe(server)))
    await settled(run, commands.ChangeRecipe(1, recipe(server, "b"), redo=redo))
    await settled(run, adding(rows, recipe(server, "b"), updates=1))
    assert server.paths[2:] == again


@ONLY_LOCAL
async def test_a_row_in_flight_is_changed_once_its_attempt_has_ended(run, serve):
    go = threading.Event()
    server = serve(lambda request: go.wait(30) and shop(request))
    await run.apply(adding(table(stock(1)), recipe(server)))
    await run.until(lambda _: server.log)
    await run.apply(adding(table([["s0", "7", "old"]], "new.csv"), recipe(server), updates=1))
    go.set()
    await run.query(queries.Stopped())
    assert server.paths == ["/a/s0/0", "/a/s0/7"]
    assert [(row["price"], row["state"]) for row in await exported(run)] == [("7", "succeeded")]


async def test_unfit_answers_are_asked_again_by_the_present_recipe(run, serve):
    server = serve(lambda r: Reply(body=b"Sorry" if r.path == "/a/s1/1" else {"ok": True}))
    columns = [AnswerColumn("ok", "boolean")]
    await settled(run, adding(table(stock(3)), recipe(server, columns=columns)))
    await run.apply(commands.ChangeRecipe(1, recipe(server, "b", columns=columns)))
    assert [row.flag for row in await run.query(queries.BatchRows(1))] == ["", "unfit", ""]
    assert (await run.apply(commands.Retry(Filter("flagged")))).jobs == 0
    assert (await settled(run, commands.SendAgain(Filter("flagged")))).jobs == 1
    rows = await run.query(queries.BatchRows(1))
    assert [(row.flag, row.answer.version) for row in rows] == [("", 1), ("", 2), ("", 1)]
    assert server.paths[3:] == ["/b/s1/1"]


async def test_an_edited_cell_is_the_one_that_is_sent_and_exported(run, serve):
    server = serve(shop)
    await settled(run, adding(table([["s0", "0", ""], ["s1", "x", ""]]), recipe(server)))
    with pytest.raises(InputError, match="has its answer"):
        await run.apply(commands.EditCells(0, {"price": "5"}))
    with pytest.raises(InputError, match=r"in\.csv:3.*empty"):
        await run.apply(commands.EditCells(1, {"sku": ""}))
    await run.apply(commands.EditCells(1, {"price": "5"}))
    assert len(server.log) == 2
    await settled(run, commands.Retry(Filter("failed")))
    assert server.paths[2:] == ["/a/s1/5"]
    assert [(row["price"], row["state"]) for row in await exported(run)][1] == ("5", "succeeded")


@ONLY_LOCAL
@pytest.mark.parametrize("templated", [True, False])
async def test_a_job_that_is_edited_as_text_has_one_copy_of_each_cell(run, serve, templated):
    server = serve(shop)
    rows = table([[f"{server.url}/x"]], header=["url"])
    await settled(run, adding(rows, Recipe(url="{{url}}") if templated else Recipe()))
    job = json.loads(await run.query(queries.JobText(0)))
    (job["meta"] if templated else job)["url"] = f"{server.url}/5"
    await settled(run, commands.EditJob(0, json.dumps(job)))
    [row] = await exported(run)
    assert (server.paths, row["url"], row["state"]) == (
        ["/x", "/5"],
        f"{server.url}/5",
        "succeeded",
    )


@ONLY_LOCAL
@pytest.mark.parametrize("id_column", ["sku", None])
@pytest.mark.parametrize("seed", range(3))
async def test_a_corrected_file_sends_the_new_and_the_changed(run, serve, id_column, seed):
    chance, rows, server = random.Random(seed), stock(40), serve(shop)
    for row in chance.sample(rows, 8):
        row[1] = "bad"
    plain = recipe(server, id_column=id_column, headers={"X-Request": "{{$uuid}}"} if seed else {})
    await settled(run, adding(table(rows), plain))
    chance.shuffle(rows)
    changed, noted, rows = rows[:7], rows[7:12], [*rows[:-3], ["new", "1", ""]]
    for row in changed:
        row[1] = "900"
    for row in noted:
        row[2] = "a cell that is not sent"
    update = adding(table(rows, "new.csv"), plain)
    found = await run.query(queries.CompareRows(update))
    assert (found.batch, found.sent) == (1, 37)
    assert str(found) == "1 new, 7 changed and 30 unchanged; 3 not in the file"
    assert len(server.log) == 40
    assert (await settled(run, replace(update, updates=1))).jobs == 8
    assert set(server.paths[40:]) == {"/a/new/1", *(f"/a/{row[0]}/900" for row in changed)}
    assert (await settled(run, replace(update, updates=1))).jobs == 0
    now = {row["sku"]: [row[name] for name in HEADER] for row in await exported(run)}
    assert len(now) == 41 and all(now[row[0]] == row for row in rows) and len(server.log) == 48


@ONLY_LOCAL
@pytest.mark.parametrize("id_column", ["sku", None])
async def test_a_file_undoes_no_edit_unless_it_has_changed_that_cell(run, serve, id_column):
    server = serve(shop)
    plain = recipe(server, id_column=id_column)

    async def loaded(*prices):
        before, rows = len(server.log), [[f"s{n}", price, ""] for n, price in enumerate(prices)]
        await settled(run, adding(table(rows), plain, updates=1 if before else None))
        return server.paths[before:]

    await loaded("x", "x", "x")
    for job in (0, 1):
        await run.apply(commands.EditCells(job, {"price": "5"}))
    await settled(run, commands.Retry(Filter("failed", search="s0")))
    assert await loaded("x", "x", "2") == ["/a/s2/2"]
    assert [row["price"] for row in await exported(run)] == ["5", "5", "2"]
    assert await loaded("7", "x", "x") == ["/a/s0/7", "/a/s2/x"]
    assert await loaded("x", "x", "x") == ["/a/s0/x"]


@ONLY_LOCAL
async def test_rows_that_are_alike_are_each_matched_once(run, serve):
    server, same = serve(shop), [["s", "1", ""]] * 3
    await settled(run, adding(table(same), recipe(server)))
    await settled(run, adding(table([*same, *same[:1]], "new.csv"), recipe(server), updates=1))
    assert len(server.log) == 4


@ONLY_LOCAL
async def test_a_corrected_file_with_a_bad_row_changes_nothing(run, serve):
    server = serve(shop)
    plain = recipe(server, id_column="sku")
    await settled(run, adding(table(stock(2)), plain))
    twice = table([["s0", "9", ""], ["s9", "9", ""], ["s0", "8", ""]], "new.csv")
    with pytest.raises(BadRows, match=r"new\.csv:4: the id 's0' is already used"):
        await run.apply(adding(twice, plain, updates=1))
    assert [row["price"] for row in await exported(run)] == ["0", "1"] and len(server.log) == 2


@ONLY_LOCAL
async def test_exported_failures_come_back_without_the_marks_of_the_export(run, serve):
    server, header = serve(shop), ["sku", "price", "phone", "api_key"]
    rows = [["s0", "0", "", KEY], ["s1", "x", "+44 20", KEY], ["s2", "y", "=1", KEY]]
    plain = recipe(server, headers={"X-Phone": "{{phone}}", "X-Api-Key": "{{api_key}}"})
    await settled(run, adding(table(rows, header=header), plain))
    failed = await exported(run, "failed.csv", Filter("failed", sort="none"))
    failed[0] |= {"sku": "t1", "price": "1", "id": "01:02:00"}  # as a spreadsheet saves 1:2
    fixed = table([row.values() for row in failed], "fixed.csv", list(failed[0]))
    await settled(run, adding(fixed, plain, updates=1))
    [again] = server.log[3:]
    sent = (again.path, again.headers["x-phone"], again.headers["x-api-key"])
    assert sent == ("/a/t1/1", "+44 20", KEY)
    assert (await run.query(queries.Batches()))[0].columns == header
    assert [each.name for each in await run.query(queries.Sources())] == ["fixed.csv"]


@ONLY_LOCAL
async def test_whole_requests_are_matched_too_and_can_all_be_sent_again(run, serve):
    server = serve()
    urls = [f"{server.url}/{n}" for n in range(3)]
    await settled(run, commands.AddJobs([Input("a", data="\n".join(urls[:2]).encode())]))
    update = commands.AddJobs([Input("b", data="\n".join(urls[::-1]).encode())], updates=1)
    await settled(run, update)
    await settled(run, replace(update, resend_unchanged=True))
    assert server.paths[:3] == ["/0", "/1", "/2"] and set(Counter(server.paths).values()) == {2}


@ONLY_LOCAL
@pytest.mark.parametrize("templated", [True, False])
async def test_a_lane_can_come_from_a_column(run, serve, templated):
    url = serve().url
    rows = table([[url, "eu"], [url, "us"], [url, ""]], header=["url", "region"])
    by_region = Recipe(url="{{url}}" if templated else None, lane="{{region}}")
    await settled(run, adding(rows, by_region, settings={"slots": 3}))
    lanes = [line.lane for line in await run.query(queries.JobPage([0, 1, 2]))]
    assert lanes == ["eu", "us", url.removeprefix("http://")]


@ONLY_LOCAL
async def test_a_handler_that_is_edited_between_tries_is_read_again(run):
    rows, work = table(stock(1)), Path("work.py").absolute()
    batch = adding(rows, Recipe(handler=True, lane="go"), settings={"handler": f"{work}:go"})
    for answer, updates in (("one", None), ("another", 1)):
        work.write_text(f"def go(row):\n    return {answer!r}\n")
        await settled(run, commands.TryRows(replace(batch, updates=updates), [2]))
        assert (await run.query(queries.BatchRows(1)))[0].answer.text == answer


@ONLY_LOCAL
async def test_versions_answers_and_edits_are_there_when_the_run_is_reopened(run, serve):
    server, columns = serve(shop), [AnswerColumn("price", "number"), AnswerColumn("absent")]
    rows = table([*stock(2), ["s2", "x", ""]])
    await settled(run, adding(rows, recipe(server, id_column="sku")))
    await settled(run, commands.ChangeRecipe(1, recipe(server, "b", columns=columns), only=[1]))
    await run.apply(commands.EditCells(2, {"price": "2"}))
    await run.apply(commands.Cancel(Ids(["s0"])))
    asked = (queries.Batches(), queries.BatchRows(1))
    before = [await run.query(query) for query in asked]
    await run.owner.close()
    again = await open_run(Plan(run_file=RUN, reopen=True))
    assert [await again.query(query) for query in asked] == before
    await again.close()
    states = [(row.state, row.flag) for row in before[1]]
    assert states == [(State.SUCCEEDED, ""), (State.SUCCEEDED, "unfit"), (State.FAILED, "")]


async def test_a_servers_models_are_listed_and_nothing_is_kept(run, serve):
    server = serve(lambda _: Reply(body={"data": [{"id": "small"}]}))
    settings = {"provider": "openai-compatible", "base_url": server.url}
    assert await run.query(queries.Models(settings, "local")) == ["small"]
    assert not (await run.query(queries.CurrentSettings())).lanes
