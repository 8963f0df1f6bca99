"""Corrections in awkward forms, and at awkward moments. The server's log says what was sent."""

import contextlib
import sqlite3
import threading
from pathlib import Path

import pytest

from scheduler.api import commands, queries
from scheduler.api.answers import State
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter, Ids
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, Recipe
from scheduler.session.opening import open_run
from scheduler.session.staged_changes import StagedChanges
from scheduler.store.parts import LOG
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

pytestmark = ONLY_LOCAL


async def crash(run):
    """Keep the file as a crash would leave it now."""
    await run.owner.session.record()
    with contextlib.closing(sqlite3.connect("crashed.sluice")) as copy:
        run.owner.session.file.db.backup(copy)
        copy.execute("DELETE FROM meta WHERE key = 'needs_log'")
        copy.commit()
    assert not Path(f"crashed.sluice{LOG}").exists()


async def resume_the_crashed():
    plan = Plan(run_file=Path("crashed.sluice"), reopen=True, start=True)
    again = await open_run(plan)
    await again.apply(commands.CarryOut(plan))
    await again.apply(commands.Begin())
    await again.query(queries.Stopped())
    rows = await again.query(queries.BatchRows(1))
    await again.close()
    return rows


@contextlib.asynccontextmanager
async def in_flight(run, serve):
    """The one row's attempt ends with the block."""
    go = threading.Event()
    server = serve(lambda request: go.wait(30) and shop(request))
    await run.apply(adding(table(stock(1)), recipe(server)))
    await run.until(lambda _: server.log)
    try:
        yield server
    finally:
        go.set()
    await run.query(queries.Stopped())


def priced(server, price):
    return adding(table([["s0", price, "old"]], "new.csv"), recipe(server), updates=1)


async def test_a_new_row_does_not_take_the_job_of_a_later_one_with_its_first_cell(run, serve):
    server = serve(shop)
    await settled(run, adding(table(stock(2)), recipe(server)))
    more = table([["s1", "9", "old"], *stock(2)], "new.csv")
    await settled(run, adding(more, recipe(server), updates=1))
    assert server.paths[2:] == ["/a/s1/9"]
    assert sorted(row["price"] for row in await exported(run)) == ["0", "1", "9"]


async def test_headings_in_another_case_or_order_are_the_same_columns(run, serve):
    server = serve(shop)
    await settled(run, adding(table(stock(3)), recipe(server)))
    rows = [["old", "2", "s2"], ["old", "7", "s1"], ["old", "0", "s0"]]
    other = table(rows, "new.csv", ["note", "PRICE", "Sku"])
    await settled(run, adding(other, recipe(server), updates=1))
    assert server.paths[3:] == ["/a/s1/7"]
    assert (await run.query(queries.Batches()))[0].columns == HEADER
    assert [row["price"] for row in await exported(run)] == ["0", "7", "2"]


async def test_a_handler_is_not_called_again_for_columns_in_another_order(run):
    Path("work.py").write_text("def go(row):\n    return 1\n")
    work, handler = Recipe(handler=True, lane="go"), {"handler": f"{Path('work.py').absolute()}:go"}
    await settled(run, adding(table(stock(2)), work, settings=handler))
    other = table([row[::-1] for row in stock(2)], "new.csv", HEADER[::-1])
    assert (await settled(run, adding(other, work, updates=1))).jobs == 0


async def test_dates_and_numbers_that_are_not_sent_may_be_shown_in_another_way(run, serve):
    server, header = serve(shop), ["day", "sum", "sku", "price"]
    rows = [["2026-03-05", "1,250.50", "s0", "0"], ["2026-03-05", "007", "s1", "1"]]
    await settled(run, adding(table(rows, header=header), recipe(server)))
    rows = [["3/6/26", "7", "s1", "1"], ["3/5/26", "7", "s1", "1"], ["5.3.26", "1250,5", "s0", "0"]]
    await settled(run, adding(table(rows, "new.csv", header), recipe(server), updates=1))
    assert server.paths[2:] == ["/a/s1/1"]
    days = {row["id"]: row["day"] for row in await exported(run)}
    assert (days["1:1"], days["1:2"], len(days)) == ("5.3.26", "3/5/26", 3)


async def test_an_id_is_known_with_spaces_or_as_another_form_of_its_number(run, serve):
    server = serve(shop)
    plain = recipe(server, id_column="note")
    rows = [["s0", "0", "0012"], ["s1", "1", "1001"], ["s2", "2", "x "], ["s3", "3", "07"]]
    await settled(run, adding(table(rows), plain))
    rows = [["s0", "0", "12"], ["s1", "1", "1001.0"], ["s2", "2", " x"], ["s3", "4", "7"], rows[3]]
    await settled(run, adding(table(rows, "new.csv"), plain, updates=1))
    assert server.paths[4:] == ["/a/s3/4"] and len(await exported(run)) == 5


async def test_another_id_column_does_not_make_the_rows_new(run, serve):
    server = serve(shop)
    await settled(run, adding(table(stock(2)), recipe(server, id_column="sku")))
    by_price = recipe(server, id_column="price")
    await settled(run, adding(table(stock(2)[::-1], "new.csv"), by_price, updates=1))
    assert len(server.log) == 2 and [row["id"] for row in await exported(run)] == ["0", "1"]


async def test_a_correction_that_is_taken_back_while_its_row_is_in_flight_is_not_sent(run, serve):
    async with in_flight(run, serve) as server:
        await run.apply(priced(server, "7"))
        await run.apply(priced(server, "0"))
    assert server.paths == ["/a/s0/0"]


async def test_a_recipe_change_keeps_the_correction_of_a_row_in_flight(run, serve):
    async with in_flight(run, serve) as server:
        await run.apply(priced(server, "7"))
        await run.apply(commands.ChangeRecipe(1, recipe(server, "b")))
    assert server.paths == ["/a/s0/0", "/b/s0/7"]


async def test_a_row_that_is_cancelled_after_its_correction_stays_cancelled(run, serve):
    async with in_flight(run, serve) as server:
        await run.apply(priced(server, "7"))
        await run.apply(commands.Cancel(Ids(["1:1"])))
    [row] = await run.query(queries.BatchRows(1))
    assert (server.paths, row.state, row.cells["price"]) == (["/a/s0/0"], State.CANCELLED, "7")


async def test_a_crash_loses_no_correction_of_a_row_in_flight(run, serve):
    async with in_flight(run, serve) as server:
        await run.apply(priced(server, "7"))
        await crash(run)
    server.log.clear()
    await resume_the_crashed()
    assert server.paths == ["/a/s0/7"]


async def test_a_recipe_change_does_not_resend_a_row_that_a_crash_left_unknown(run, serve):
    async with in_flight(run, serve) as server:
        await run.apply(commands.ChangeRecipe(1, recipe(server, "b"), redo="bad"))
        await crash(run)
    [row] = await resume_the_crashed()
    assert (server.paths, row.state) == (["/a/s0/0"], State.UNKNOWN)


@pytest.mark.parametrize("change", ["file", "recipe"])
async def test_changes_that_a_crash_cut_short_are_finished(run, serve, monkeypatch, change):
    server, apply = serve(shop), StagedChanges.apply

    async def crash_first(staged):
        await crash(run)
        await apply(staged)

    await run.apply(adding(table(stock(1)), recipe(server), pause=True))
    monkeypatch.setattr(StagedChanges, "apply", crash_first)
    other = commands.ChangeRecipe(1, recipe(server, "b"))
    await run.apply(priced(server, "7") if change == "file" else other)
    for _ in range(2):
        await resume_the_crashed()
    assert server.paths == ["/a/s0/7" if change == "file" else "/b/s0/0"]


async def test_the_changes_of_a_refused_file_do_not_come_with_the_next(run, serve):
    server = serve(shop)
    await settled(run, adding(table(stock(2)), recipe(server)))
    with pytest.raises(InputError, match="empty"):
        bad = table([["s1", "8", "old"], ["", "", "x"]], "bad.csv")
        await run.apply(adding(bad, recipe(server), updates=1))
    await settled(run, priced(server, "7"))
    assert server.paths[2:] == ["/a/s0/7"]


async def test_an_answer_that_is_asked_again_has_a_new_idempotency_key(run, serve):
    replies = iter([Reply(body=b"Sorry"), Reply(422), Reply(body={"ok": True})])
    server = serve(lambda _: next(replies))
    asking = recipe(server, columns=[AnswerColumn("ok", "boolean")])
    await settled(run, adding(table(stock(1)), asking, settings={"idempotency_key": True}))
    await settled(run, commands.SendAgain(Filter("flagged")))
    await settled(run, commands.Retry(Filter("failed")))
    first, again, retried = (each.headers["idempotency-key"] for each in server.log)
    assert first != again == retried


async def test_rows_with_a_uuid_go_to_an_address_that_was_corrected_after_a_try(run, serve):
    wrong, right, rows = serve(lambda _: Reply(404)), serve(), table(stock(1))
    unique = Recipe(url="/{{sku}}", headers={"X-Once": "{{$uuid}}"}, lane="shop")
    await settled(
        run, commands.TryRows(adding(rows, unique, settings={"base_url": wrong.url}), [2])
    )
    await settled(run, adding(rows, unique, settings={"base_url": right.url}, updates=1))
    assert (wrong.paths, right.paths) == (["/s0"], ["/s0"])


async def test_a_changed_recipe_numbers_rows_as_their_file_does(run, serve):
    server, rows = serve(), table(stock(3))
    first, second = (Recipe(url=server.url + path + "/{{sku}}/{{$seq}}") for path in ("/a", "/b"))
    await settled(run, commands.TryRows(adding(rows, first), [4]))
    await run.apply(adding(rows, first, updates=1, pause=True))
    await run.apply(commands.ChangeRecipe(1, second))
    await run.finish()
    assert server.paths == ["/a/s2/3", "/b/s0/1", "/b/s1/2"]


async def test_bodies_that_are_written_with_other_spaces_are_unchanged(run, serve):
    server = serve()
    bare = Recipe(url=server.url)
    Path("a.jsonl").write_text('{"model":"m","messages":["é",0.10000000000000001]}\n', "utf-8")
    await settled(run, adding(Input.of("a.jsonl"), bare))
    start = '{"model": "m", "messages": ["\\u00e9", '
    Path("b.jsonl").write_text(f"{start}0.1]}}\n{start}0.10000000000000001]}}\n")
    await settled(run, adding(Input.of("b.jsonl"), bare, updates=1))
    assert [each.body.endswith(b"0.1]}") for each in server.log] == [False, True]


async def test_a_go_ahead_leaves_a_try_in_a_paused_run_as_it_is(run, serve):
    go = threading.Event()
    server = serve(lambda request: go.wait(30) and shop(request))
    await run.apply(adding(table(stock(3)), recipe(server), pause=True))
    await run.apply(commands.ChangeRecipe(1, recipe(server, "b"), only=[0, 1]))
    with pytest.raises(InputError, match="resume the run"):
        await run.apply(commands.GoAhead())
    go.set()
    await run.until(lambda now: now.counts.succeeded == 2 and now.is_paused)
    assert server.paths == ["/b/s0/0", "/b/s1/1"]


async def test_a_try_gives_its_headers_to_no_row_that_goes_on_meanwhile(run, serve):
    server = serve(shop)
    await run.apply(adding(table(stock(3)), recipe(server), limits={"rates": ["1/h"]}))
    trying = commands.ChangeRecipe(1, recipe(server), {"headers": {"X-Store": "2"}}, only=[2])
    with pytest.raises(InputError, match="waiting rows would get them too"):
        await run.apply(trying)
    assert not (await run.query(queries.CurrentSettings())).headers
    await run.apply(commands.Pause())
    assert (await run.apply(trying)).jobs == 1
