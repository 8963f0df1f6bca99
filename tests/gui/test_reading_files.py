"""Choosing in the window how a file is read, what it uploads, and where its replies go."""

import json
from pathlib import Path

from gui.batch.changing import ChangeRecipe
from scheduler.api.plan import Plan
from scheduler.model.inputs import Input
from tests.support.batch_page import ask_a_model, form_for, leave_by, new_batch, shown_page
from tests.support.forms import pick, tick, type_in
from tests.support.server import parts_of
from tests.support.window import answer, carry_out, click, finished, press_pause, until


def test_a_file_that_is_not_unicode_opens_where_its_encoding_can_be_chosen(in_window, server):
    Path("czech.csv").write_bytes(f"url\n{server.url}/Dvořák\n".encode("cp1250"))

    async def scene(window):
        await carry_out(window, Plan([Input.of("czech.csv")], in_window=True))
        page = await shown_page(window)
        await until(lambda: page.found.jobs)
        assert (
            page.data.reading.encoding.currentText() == "Assumed: Western European (Windows-1252)"
        )
        assert "Dvoøák" in page.found.notes[0]
        pick(page.data.reading.encoding, "Central European (Windows-1250)")
        await until(lambda: not page.found.notes)
        assert "Dvořák" in page.data.reading.encoding.accessibleDescription()
        await finished(await leave_by(window, page.start))

    in_window(scene)
    assert server.paths == ["/Dvo%C5%99%C3%A1k"]


def test_a_collection_takes_an_environment_a_table_and_variables(in_window, server):
    schema = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
    item = {"name": "One", "request": {"method": "GET", "url": "{{host}}/{{kind}}/{{id}}"}}
    Path("c.json").write_text(json.dumps({"info": {"schema": schema}, "item": [item]}))
    Path("e.json").write_text(json.dumps({"values": [{"key": "host", "value": server.url}]}))
    Path("d.csv").write_text("id\n1\n2\n")

    async def scene(window):
        page = await new_batch(window, "c.json")
        await until(page.data.reading.environment.isVisible)
        type_in(page.data.reading.environment, "e.json")
        type_in(page.data.reading.data, "d.csv")
        type_in(page.data.reading.variables, "kind=users")
        await until(lambda: page.found.good == 2)
        await finished(await leave_by(window, page.start))

    in_window(scene)
    assert sorted(server.paths) == ["/users/1", "/users/2"]


def test_rows_upload_their_files_and_their_replies_are_saved(in_window, server):
    Path("data").mkdir()
    Path("data/t.csv").write_text("sound,folder\n../a.wav,\n")
    Path("a.wav").write_bytes(b"RIFF")

    async def scene(window):
        page = await new_batch(window, "data/t.csv")
        form = form_for(page, "request")
        type_in(form.url, server.url + "/up/{{folder}}")
        await until(lambda: page.found.problems.count)
        tick(form.allow_empty)
        pick(form.body_kind, "A file")
        type_in(form.body, "{{sound}}")
        type_in(page.editor.options.save_to, "replies")
        await until(lambda: "You will be asked" in (page.found.error or ""))
        click(page.add_paused)
        await answer(page, "Allow")
        await until(lambda: not window.batch.page)
        window.do("mend")
        mending = await shown_page(window, ChangeRecipe)
        form = mending.editor.form
        assert form.body_kind.currentData() == "upload"
        pick(form.body_kind, "A form with files")
        type_in(form.body, "file=@{{sound}}")
        click(mending.apply)
        await answer(mending, "Allow")
        await until(lambda: not window.batch.page)
        press_pause(window)
        await finished(window.view)

    in_window(scene)
    assert parts_of(server.log[0])[0].get_payload(decode=True) == b"RIFF"
    assert [path.read_text() for path in Path("replies").iterdir()] == ["ok"]


def test_jobs_that_upload_different_files_do_not_look_identical(in_window):
    Path("t.csv").write_text("name\na\nb\n")
    Path("a").touch()
    Path("b").touch()

    async def scene(window):
        page = await new_batch(window, "t.csv")
        form = form_for(page, "request")
        pick(form.body_kind, "A file")
        type_in(form.body, "{{name}}")
        type_in(form.url, "http://localhost/")
        await until(lambda: page.found.good == 2)
        assert not page.frame.doubts.isVisible()
        type_in(form.body, "a")
        await until(lambda: "send the same request" in page.frame.doubts.text())

    in_window(scene)


def test_a_prompt_takes_a_picture_from_a_column(in_window):
    Path("t.csv").write_text("prompt,photo\nWhat is it?,a.png\n")
    Path("a.png").write_bytes(b"PNG")

    async def scene(window):
        page = await new_batch(window, "t.csv")
        form = ask_a_model(page, "http://127.0.0.1:8000", "{{prompt}}")
        pick(form.picture, "photo")
        await until(
            lambda: any(b"image/png;base64,UE5H" in j.spec.content() for j in page.found.jobs)
        )

    in_window(scene)
