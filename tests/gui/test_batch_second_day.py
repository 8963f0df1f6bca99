"""The New batch page after a first run: changed recipes, other files, other people's keys."""

from pathlib import Path

import pytest

from gui.batch.changing import ChangeRecipe
from gui.batch.repeats import may_write, sameness
from gui.common.widgets import choose
from gui.settings.keys import Keys
from scheduler.formats.recipe_files import read_recipe
from scheduler.formats.recipe_shelf import saved_recipes
from scheduler.model.inputs import Recipe
from tests.support.batch_page import (
    acted,
    ask_a_model,
    calling,
    items,
    leave_by,
    model,
    moved,
    new_batch,
    shown_page,
    tried,
)
from tests.support.server import Reply
from tests.support.window import answer, click, dialog, finished, load, until


def test_an_applied_recipe_is_the_remembered_one_and_keeps_its_scheme(in_window, server):
    async def scene(window):
        for name, first in (("monday.csv", 1), ("tuesday.csv", 50)):
            page = await calling(window, server, items(name, 2, first))
            page.editor.form.headers.setText("Authorization: Bearer tok-12345678")
            await finished(await leave_by(window, page.start))
        window.do("mend")
        page = await shown_page(window, ChangeRecipe)
        page.editor.form.url.setText(server.url + "/b/{{sku}}")
        click(page.apply)
        await answer(page, "Keep their answers")
        await until(lambda: window.batch.page is None)

    in_window(scene)
    [(name, path)] = saved_recipes()
    saved = read_recipe(path)
    assert name == "monday" and saved.recipe.url.endswith("/b/{{sku}}")
    assert saved.settings["headers"] == {"Authorization": "Bearer ${KEY_127_0_0_1_AUTHORIZATION}"}


def test_after_a_finished_run_other_rows_get_a_new_one_and_known_rows_do_not(in_window, server):
    async def scene(window):
        page = await calling(window, server, items(count=3))
        page.editor.limits.edits["budget"].setText("2")
        page.editor.prices.edits["per_request"].setText("0.1")
        await finished(await leave_by(window, page.start))
        first = window.workspace.run

        page = await calling(window, server, items("corrected.csv", 4))
        assert page.run is not first
        click(page.start)
        assert "already sent 3" in await answer(window, "Send the 1 new and changed")
        await until(lambda: first.snapshot.counts.succeeded == 4 and not window.batch.page)

        Path("other.csv").write_text("code\nx\ny\n")
        page = await calling(window, server, "other.csv", "/c/{{code}}")
        for text, budget in (("Add to the open run", "$2"), ("Make it a separate run", "")):
            assert page.other_run.isVisible() and text in page.other_run.text()
            click(page.other_run)
            page = await moved(window, page)
            assert page.editor.limits.edits["budget"].text() == budget
            assert page.editor.form.url.text().endswith("/c/{{code}}")
        await finished(view := await leave_by(window, page.start))
        assert view.run is not first and view.run.snapshot.counts.total == 2
        assert view.run.snapshot.title == "other.csv" and len(window.windows) == 1

    in_window(scene)
    assert sorted(server.paths) == ["/a/1", "/a/2", "/a/3", "/a/4", "/c/x", "/c/y"]


@pytest.mark.parametrize("kind", ["model", "request"])
def test_a_corrected_file_goes_on_with_the_runs_own_key(in_window, serve, kind):
    server = serve(model)

    async def scene(window):
        page = await calling(window, server, items(count=3))
        page.editor.form.headers.setText("Authorization: Bearer good-key-123")
        if kind == "model":
            ask_a_model(page, server.url, "{{title}}", key="good-key-123")
        await finished(await leave_by(window, page.start))
        page = await new_batch(window, items("corrected.csv", 4))
        await until(lambda: page.recipes.filled_in and page.form)
        click(page.start)
        page = await moved(window, page)
        assert "already sent 3" in await answer(window, "Send the 1 new and changed")
        await until(lambda: window.view.run.snapshot.counts.succeeded == 4)

    in_window(scene)
    assert [each.headers["authorization"] for each in server.log] == ["Bearer good-key-123"] * 4


def test_a_separate_run_beside_one_with_work_gets_a_window(in_window, server):
    async def scene(window):
        view = await load(window, [f"{server.url}/old"] * 2)
        page = await calling(window, server, items(count=2))
        assert page.run is view.run
        click(page.other_run)
        page = await moved(window, page)
        assert await leave_by(window, page.start) is view
        other = window.windows[-1]
        await finished(other.view)
        assert view.run.snapshot.counts.total == view.run.snapshot.counts.waiting == 2
        await other.workspace.close(asking=False)
        other.finish()

    in_window(scene)
    assert sorted(server.paths) == ["/a/1", "/a/2"]


def test_a_mistyped_token_is_replaced_on_the_page(in_window, serve):
    server = serve(lambda r: Reply(200 if r.headers["authorization"] == "Bearer good-1" else 401))

    async def give(page, text):
        keys = await dialog(page, Keys)
        [edit] = keys.edits.values()
        assert edit.accessibleName().startswith("The Authorization header for 127.0.0.1")
        edit.setText(text)
        click(keys.ok)
        await acted(page)

    async def scene(window):
        page = await calling(window, server, items())
        page.editor.form.headers.setText("Authorization: Bearer ${SHOP_AUTHORIZATION}")
        click(page.try_button)
        await give(page, "wrong-1")
        await until(page.new_key.isVisible)
        # The button comes with the first refusal, and the words once no row is in flight.
        await until(lambda: "refuses the key (401" in page.frame.status.text())
        click(page.new_key)
        await give(page, "Bearer good-1")
        await until(lambda: "5 of 5 rows succeeded" in page.frame.status.text())
        assert not page.new_key.isVisible()

    in_window(scene)


def test_a_refused_model_list_is_an_error_that_moves_no_field(in_window, serve):
    server = serve(lambda r: model(r) if "good" in r.headers["authorization"] else Reply(401))

    async def scene(window):
        page = await new_batch(window, items())
        form = ask_a_model(page, server.url, "{{title}}")
        await until(lambda: page.form)
        place = form.prompt.mapTo(page, form.prompt.rect().topLeft())
        form.server.key.setText("bad-key-123")
        form.model.fetch()
        await until(lambda: "401" in page.frame.status.text())
        assert page.frame.status.property("role") == "error"
        assert form.prompt.mapTo(page, form.prompt.rect().topLeft()) == place

    in_window(scene)


def test_writing_to_one_address_is_asked_about_once(in_window, serve):
    server = serve(lambda r: Reply(422) if b"item 5" in r.body else Reply(body={"title": "x"}))

    async def scene(window):
        page = await calling(window, server, items(), "/products/42")
        form = page.editor.form
        choose(form.method, "PATCH")
        form.body.setText('{"name": "{{title}}"}')
        await until(lambda: "PATCH the same address" in page.frame.doubts.text())
        assert form.body_kind.currentText() == "JSON" and "is real" in page.frame.status.text()
        click(page.start)
        await answer(page, "Go back")
        await acted(page)
        assert not page.run.snapshot.counts.total
        click(page.try_button)
        await answer(page, "Send anyway")
        await until(lambda: "1 failed" in page.frame.status.text())
        page.editor.add_picked_column("title")
        await until(lambda: "4 of 5 answers fit the columns. 1 failed" in page.frame.status.text())
        assert page.editor.answer_names() == ["reply title"]
        await tried(page)
        await until(lambda: sum("Trying" in event.text for event in page.run.events) == 2)

    in_window(scene)
    assert len(server.log) == 10


@pytest.mark.parametrize(
    ("recipe", "warning", "writes"),
    [
        (Recipe(url="http://a/1"), "send the same request", False),
        (Recipe(url="http://a/1", body="{}"), "send the same request", True),
        (Recipe(url="http://a/1", method="PUT", body="{{x}}"), "PUT the same address", True),
        (Recipe(command="date"), "run the same command", False),
        (Recipe(url="http://a/", body="{{x}}"), None, True),
        (Recipe(url="http://a/{{x}}", method="DELETE"), None, True),
    ],
)
def test_rows_that_would_be_alike(recipe, warning, writes):
    assert warning in sameness(recipe) if warning else not sameness(recipe)
    assert may_write(recipe) == writes
