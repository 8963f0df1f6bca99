"""A corrected file, and the warning before rows are sent a second time."""

import asyncio
from pathlib import Path

import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from gui.batch.updating import load_corrected_file, without_repeats
from scheduler.api import commands, queries
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.support.window import answer, dialog


def adding(server, text, step="a"):
    Path("in.csv").write_text(f"sku,price\n{text}")
    recipe = Recipe(url=f"{server.url}/{step}/{{{{sku}}}}/{{{{price}}}}", id_column="sku")
    return commands.AddJobs([Input.of("in.csv")], ReadOptions(recipe=recipe))


async def finished_run(window, server):
    run = await window.workspace.need_run()
    await run.apply(adding(server, "a,1\nb,2\n"))
    await run.query(queries.Stopped())
    return run


@pytest.mark.parametrize(
    ("step", "choice", "sent", "total"),
    [
        ("a", "Send the 2 new and changed", ["/a/b/5", "/a/c/3"], 3),
        ("a", "Send all 3", ["/a/a/1", "/a/b/5", "/a/c/3"], 3),
        ("b", "Add them as another batch", ["/b/a/1", "/b/b/5", "/b/c/3"], 5),
        ("a", "Cancel", [], 2),
    ],
)
def test_adding_rows_that_were_sent_warns_first(in_window, server, step, choice, sent, total):
    async def scene(window):
        run = await finished_run(window, server)
        again = adding(server, "c,3\nb,5\na,1\n", step)
        asking = asyncio.ensure_future(without_repeats(window, run, again))
        assert "already sent 2 of these rows" in await answer(window, choice)
        assert len(server.log) == 2
        try:
            await run.apply(await asking)
        except InputError:
            assert not sent
        assert (await run.query(queries.Stopped())).counts.total == total
        assert sorted(server.paths[2:]) == sent

    in_window(scene)


def test_a_later_file_that_was_sent_can_be_left_out(in_window, server):
    async def scene(window):
        run, both = await finished_run(window, server), adding(server, "a,1\nb,2\n")
        both.inputs.insert(0, other := Input("other.csv", data=b"sku,price\nx,1\n"))
        asking = asyncio.ensure_future(without_repeats(window, run, both))
        assert "already has 2 rows of in.csv" in await answer(window, "Leave it out")
        assert (await asking).inputs == [other]

    in_window(scene)


def test_other_rows_are_added_without_a_question(in_window, server):
    async def scene(window):
        run, others = await finished_run(window, server), adding(server, "x,1\n")
        assert await without_repeats(window, run, others) == others

    in_window(scene)


def test_a_corrected_file_is_summed_up_before_its_changes_are_sent(in_window, server):
    async def scene(window):
        run = await finished_run(window, server)
        Path("fixed.csv").write_text("sku,price\nb,7\na,1\n")
        [batch] = await run.query(queries.Batches())
        loading = asyncio.ensure_future(load_corrected_file(window, run, batch))
        picker = await dialog(window, QFileDialog)
        picker.findChild(QLineEdit, "fileNameEdit").setText(str(Path("fixed.csv").absolute()))
        picker.accept()
        said = await answer(window, "Send the 1 new and changed")
        assert "0 new, 1 changed and 1 unchanged" in said and len(server.log) == 2
        await loading
        await run.query(queries.Stopped())
        assert server.paths[2:] == ["/a/b/7"]

    in_window(scene)
