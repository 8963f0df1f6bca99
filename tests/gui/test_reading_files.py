"""Choosing in the window how a file is read, what it uploads, and where its replies go."""

import json
from pathlib import Path

from gui.batch.add_jobs import AddJobs
from gui.common.async_dialogs import spawn
from gui.console.editing import MendTemplate
from scheduler.api import queries
from scheduler.api.plan import Plan
from scheduler.model.inputs import Input
from tests.support.forms import pick, tick, type_in
from tests.support.server import parts_of
from tests.support.window import (
    answer,
    carry_out,
    click,
    dialog,
    finished,
    headline,
    press_pause,
    until,
)

REQUEST = "An HTTP request, from a template"


async def offer(window, name):
    offering = spawn(window.workspace.offer([Input.of(name)]))
    return await dialog(window, AddJobs), offering


async def run_through(window, offering):
    await offering
    press_pause(window)
    await finished(window.view)


def test_a_file_that_is_not_unicode_opens_where_its_encoding_can_be_chosen(in_window, server):
    Path("czech.csv").write_bytes(f"url\n{server.url}/Dvořák\n".encode("cp1250"))

    async def scene(window):
        opening = spawn(carry_out(window, Plan([Input.of("czech.csv")], in_window=True)))
        adding = await dialog(window, AddJobs)
        await until(lambda: adding.found.jobs)
        assert adding.reading.encoding.currentText() == "Assumed: Western European (Windows-1252)"
        await until(lambda: headline(window) == "Paused")
        assert "Dvoøák" in adding.found.notes[0]
        pick(adding.reading.encoding, "Central European (Windows-1250)")
        await until(lambda: not adding.found.notes)
        assert "Dvořák" in adding.reading.encoding.accessibleDescription()
        click(adding.ok)
        await run_through(window, opening)

    in_window(scene)
    assert server.paths == ["/Dvo%C5%99%C3%A1k"]


def test_a_collection_takes_an_environment_a_table_and_variables(in_window, server):
    schema = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
    item = {"name": "One", "request": {"method": "GET", "url": "{{host}}/{{kind}}/{{id}}"}}
    Path("c.json").write_text(json.dumps({"info": {"schema": schema}, "item": [item]}))
    Path("e.json").write_text(json.dumps({"values": [{"key": "host", "value": server.url}]}))
    Path("d.csv").write_text("id\n1\n2\n")

    async def scene(window):
        adding, offering = await offer(window, "c.json")
        await until(adding.reading.environment.isVisible)
        type_in(adding.reading.environment, "e.json")
        type_in(adding.reading.data, "d.csv")
        type_in(adding.reading.variables, "kind=users")
        await until(lambda: adding.found.good == 2)
        click(adding.ok)
        await run_through(window, offering)

    in_window(scene)
    assert sorted(server.paths) == ["/users/1", "/users/2"]


def test_rows_upload_their_files_and_their_replies_are_saved(in_window, server):
    Path("data").mkdir()
    Path("data/t.csv").write_text("sound,folder\n../a.wav,\n")
    Path("a.wav").write_bytes(b"RIFF")

    async def scene(window):
        adding, offering = await offer(window, "data/t.csv")
        await until(lambda: adding.kind.currentData() == REQUEST)
        form = adding.forms[REQUEST]
        type_in(form.url, server.url + "/up/{{folder}}")
        await until(lambda: adding.found.problems.count)
        tick(form.allow_empty)
        pick(form.body_kind, "A file")
        type_in(form.body, "{{sound}}")
        type_in(adding.save_to, "replies")
        await until(lambda: "You will be asked" in (adding.found.error or ""))
        click(adding.ok)
        await answer(adding, "Allow")
        await offering
        run = window.workspace.run
        mending = MendTemplate(window, run, await run.query(queries.TemplateOf(0)))
        mending.open()
        assert mending.form.body_kind.currentData() == "upload"
        pick(mending.form.body_kind, "A form with files")
        type_in(mending.form.body, "file=@{{sound}}")
        click(mending.ok)
        await answer(mending, "Allow")
        await until(lambda: not mending.isVisible())
        await run_through(window, offering)

    in_window(scene)
    assert parts_of(server.log[0])[0].get_payload(decode=True) == b"RIFF"
    assert [path.read_text() for path in Path("replies").iterdir()] == ["ok"]


def test_jobs_that_upload_different_files_do_not_look_identical(in_window):
    Path("t.csv").write_text("name\na\nb\n")
    Path("a").touch()
    Path("b").touch()

    async def scene(window):
        adding, _ = await offer(window, "t.csv")
        await until(lambda: adding.kind.currentData() == REQUEST)
        form = adding.forms[REQUEST]
        pick(form.body_kind, "A file")
        type_in(form.body, "{{name}}")
        type_in(form.url, "http://localhost/")
        await until(lambda: adding.summary.text() == "Preview: 2 jobs")

    in_window(scene)


def test_a_prompt_takes_a_picture_from_a_column(in_window):
    Path("t.csv").write_text("prompt,photo\nWhat is it?,a.png\n")
    Path("a.png").write_bytes(b"PNG")

    async def scene(window):
        adding, _ = await offer(window, "t.csv")
        form = adding.forms["A prompt to a language model"]
        await until(form.isVisible)
        type_in(form.model, "m")
        pick(form.picture, "The column photo")
        await until(
            lambda: any(b"image/png;base64,UE5H" in j.spec.content() for j in adding.found.jobs)
        )

    in_window(scene)
