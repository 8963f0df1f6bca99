"""Setting a load test up, by clicks and keys. The server's log says what was sent."""

import asyncio
import json
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QMessageBox

from gui.common.entries import EntryError
from gui.load.set_up.stages import StageRow
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_stages import Stage
from scheduler.model.load_test import LoadTest
from tests.support.batch_page import Hand, form_for, items, new_batch
from tests.support.forms import choose_file, pick, press, type_in
from tests.support.load_page import ended
from tests.support.server import Reply
from tests.support.window import answer, click, dialog, in_front, pick_from_menu, until

ALT = Qt.KeyboardModifier.AltModifier
KEY = "sk-0123456789abcdef"


async def page(window):
    await in_front(window)
    view = window.load.show()
    await until(view.form.target.editor.form.url.hasFocus)
    return view, view.form


def briefly(form, rate="30"):
    stage = form.load.plan.stages.rows[0]
    type_in(stage.first, rate)
    type_in(stage.second, "300ms")


async def preview(form, words):
    await until(lambda: words in form.sample.text.toPlainText())
    return form.sample.text.toPlainText()


async def send_one(form):
    click(form.sample.send)
    await until(lambda: form.sample.verdict.text() not in ("", "Sending…"))
    return form.sample.verdict.text()


def test_a_url_and_enter_are_all_that_a_first_test_needs(in_window, server):
    async def scene(window):
        view, form = await page(window)
        Hand().type(f"{server.url}/first")
        await preview(form, f"GET {server.url}/first")
        assert window.workspace.run is None and not server.log
        assert form.load.curve.totals.text() == "30 s · about 600 requests"
        url, stops = form.target.editor.form.url, []
        while QApplication.focusWidget() is not view.set_up.start:
            Hand().type("\t")
            stops.append(QApplication.focusWidget())
            assert stops[-1] is not url
        parts = [
            form.target.editor.form.body,
            form.sample.send,
            form.load.plan.stages.rows[0].first,
        ]
        assert [stop for stop in stops if stop in parts] == parts
        url.setFocus()
        Hand().type("\n")
        await until(lambda: server.log and view.records.going_on)
        click(view.steering.stop)
        await ended(view, 1)
        assert {(each.method, each.path) for each in server.log} == {("GET", "/first")}

    in_window(scene)


def test_tab_reaches_a_batchs_start_too_and_a_title_still_leads_to_its_field(in_window):
    async def scene(window):
        batch = await new_batch(window, items())
        await in_front(window)
        form_for(batch, "request").url.setFocus()
        stops = []
        while (stop := QApplication.focusWidget()) is not batch.start:
            assert stop not in stops
            stops.append(stop)
            Hand().type("\t")
        rate = batch.editor.limits.edits["rates"]
        title = QLabel("&Quota", batch)
        title.setBuddy(rate.parent())
        title.show()
        QTest.keyClick(window, Qt.Key.Key_Q, ALT)
        assert rate.hasFocus()

    in_window(scene)


def test_a_pasted_post_with_a_table_is_edited_and_run_again_with_its_key(in_window, server):
    async def scene(window):
        view, form = await page(window)
        request = form.target.editor.form
        QApplication.clipboard().setText(
            f"curl {server.url}/a/{{{{sku}}}} -H 'Authorization: Bearer {KEY}' -H 'X-Team: red' "
            """-d '{"title": "{{title}}"}' -H 'Content-Type: application/json'"""
        )
        click(request.paste)
        click(view.set_up.start)
        await until(view.set_up.problem.text)
        assert "{{sku}} needs a table" in request.url.parent().problem.text() and not server.log
        window.offer_files([Path(items(count=3))])
        shown = await preview(form, f"POST {server.url}/a/1")
        assert "X-Team: red" in shown and '"item 1"' in shown and KEY not in shown
        briefly(form)
        type_in(form.name, "Before")
        click(view.set_up.start)
        assert (await ended(view, 1)).name == "Before"
        for each in server.log:
            assert json.loads(each.body) == {"title": f"item {each.path.removeprefix('/a/')}"}
        first = len(server.log)
        await form.show_test(LoadTest("http://127.0.0.1/other", profile_from({"slots": 1})))
        await view.edit_test()
        assert KEY not in request.headers.text() and form.name.text() == "Before"
        await until(form.isVisible)
        help = request.headers.parent().help
        assert help.isVisible() and "stands for the key" in help.text()
        request.url.setText(f"{server.url}/b/{{{{sku}}}}")
        click(view.set_up.start)
        await ended(view, 2)
        assert len(server.log) == 2 * first == 18
        assert {each.path[:3] for each in server.log[first:]} == {"/b/"}
        sent = {(each.headers["authorization"], each.headers["x-team"]) for each in server.log}
        assert sent == {(f"Bearer {KEY}", "red")}

    in_window(scene)


def test_send_one_judges_a_real_reply_by_the_success_rule(in_window, serve):
    server = serve(lambda _: Reply(body={"ok": False, "why": "<b>full</b>"}))

    async def scene(window):
        view, form = await page(window)
        Hand().type(server.url)
        assert await send_one(form) == "✓ Success: status 200"
        form.target.tabs.setCurrentIndex(2)
        type_in(form.target.rules.editors["success.json_field"].widget, "ok")
        assert not form.sample.verdict.text()
        assert (await send_one(form)).startswith("✕")
        assert "<b>full</b>" in await preview(form, "It counts as a failure")
        assert len(server.log) == 2 and not view.records.listed and form.isVisible()

    in_window(scene)


def test_a_model_is_streamed_a_new_prompt_of_the_chosen_length(in_window, serve):
    choice = {"index": 0, "delta": {"content": "Hello"}, "finish_reason": "stop"}
    events = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()
    server = serve(lambda _: Reply(body=events, headers={"Content-Type": "text/event-stream"}))

    async def scene(window):
        view, form = await page(window)
        editor = form.target.editor
        click(editor.kinds.chips["model"])
        assert form.load.profile().rate == 1
        server_fields = editor.form.server
        pick(
            server_fields.provider,
            server_fields.provider.itemText(server_fields.provider.findData("openai-compatible")),
        )
        type_in(server_fields.address, server.url)
        type_in(server_fields.key, KEY)
        type_in(editor.form.model.edit, "small-chat")
        type_in(editor.length.tokens, "100")
        assert editor.form.prompt.text() == "{{$prompt 100}}"
        briefly(form, "10")
        click(view.set_up.start)
        await ended(view, 1)
        await view.edit_test()
        await until(form.isVisible)
        type_in(editor.form.model.edit, "large-chat")
        click(view.set_up.start)
        await ended(view, 2)
        posts = [each for each in server.log if each.method == "POST"]
        bodies = [json.loads(each.body) for each in posts]
        assert [body["model"] for body in bodies] == ["small-chat"] * 3 + ["large-chat"] * 3
        assert all(body["stream"] and body["stream_options"]["include_usage"] for body in bodies)
        prompts = {body["messages"][0]["content"] for body in bodies}
        assert len(prompts) == 6 and all(50 < len(each.split()) <= 100 for each in prompts)
        assert {each.headers["authorization"] for each in posts} == {f"Bearer {KEY}"}

    in_window(scene)


def test_stages_are_added_moved_and_removed_by_keys_and_clicks(in_window):
    async def scene(window):
        _, form = await page(window)
        load, hand = form.load, Hand()
        table = load.plan.stages
        table.rows[0].second.setFocus()
        hand.type("\n100\t1min")
        pick(table.rows[1].box, "Ramp to")
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Up, ALT)
        assert load.profile().stages == [Stage("ramp", 100, 60), Stage("hold", 20, 30)]
        assert load.curve.totals.text() == "1 min 30 s · about 3,600 requests"
        assert list(load.curve.curve.yData) == [0, 0, 100, 20, 20, 0]
        assert table.rows[0].second.hasFocus() and not load.goals.chips["steady"].isChecked()
        click(table.add_button)
        click(table.rows[0].buttons["Move down"])
        QTest.keyClick(table.rows[1].first, Qt.Key.Key_Delete, ALT)
        click(table.rows[1].buttons["Remove"])
        assert table.cells() == [("hold", "20", "30s")]
        assert not table.rows[0].buttons["Remove"].isEnabled()
        pick(load.plan.way, "Stages, in slots (requests at once)")
        type_in(load.options.edits["think_time"], "1s")
        assert load.profile() == profile_from({"slots": 20, "think_time": 1})
        kinds = {}
        for name, chip in load.goals.chips.items():
            click(chip)
            kinds[name] = load.profile().sweep, load.profile().is_open
            assert chip.isChecked()
        assert (kinds["capacity"], kinds["rates"]) == (("slots", False), ("rate", True))
        await load.show_profile(profile_from({"rate": 10, "shape": "ramp", "peak": 50}))
        click(table.add_button)
        assert [leg[2:] for leg in load.profile().legs()] == [(10, 10), (10, 50), (50, 50)]

    in_window(scene)


def test_the_rows_of_many_stages_are_made_while_the_loop_turns_and_used_again(in_window):
    stages = [{"curve": "hold", "load": load, "duration": 1} for load in range(1, 13)]

    async def scene(window):
        _, form = await page(window)
        table, counts = form.load.plan.stages, []
        showing = asyncio.ensure_future(form.load.show_profile(profile_from({"stages": stages})))
        while not showing.done():
            counts.append(len(table.findChildren(StageRow)))
            await asyncio.sleep(0)
        assert counts == list(range(1, 13)) and len(form.load.profile().stages) == 12
        click(form.load.goals.chips["spike"])
        click(table.add_button)
        assert [each.isVisible() for each in table.findChildren(StageRow)] == [1] * 3 + [0] * 9
        assert table.cells()[2] == ("hold", "20", "30s")

    in_window(scene)


def test_a_profile_that_is_dropped_on_another_page_opens_the_form(in_window):
    Path("slow.toml").write_text('rate = 3\nduration = "7s"\n')

    async def scene(window):
        window.offer_files([Path("slow.toml")])
        form = (await until(lambda: window.load_view)).form
        await until(lambda: form.load.profile() == profile_from({"rate": 3, "duration": 7}))
        assert form.isVisible() and window.batch.page is None
        form.target.editor.form.url.setText("http://127.0.0.1:9/{{$uid}}")
        await preview(form, "{{$uid}} is unknown: $uuid")

    in_window(scene)


def test_what_is_wrong_is_said_at_its_field(in_window, server):
    async def scene(window):
        _, form = await page(window)
        Hand().type(server.url)
        load = form.load
        click(load.thresholds.table.add_button)
        Hand().type("2s")
        stage, bound = load.plan.stages.rows[0], load.thresholds.table.rows[0]
        rules = form.target.rules.editors

        async def refused(edit, text, words):
            was = edit.text()
            edit.setText(text)
            with pytest.raises(EntryError) as raised:
                await form.filled()
            entry = raised.value.entry
            assert entry.editor is edit and words in entry.problem.text()
            assert edit.hasFocus() and entry.problem.isVisible()
            edit.setText(was)
            assert not entry.problem.isVisible()

        await refused(stage.first, "", "Enter a rate")
        await refused(stage.first, "0", "a load above 0")
        await refused(stage.second, "soon", "is not a duration")
        await refused(bound.first, "p101", "a percentile up to 100")
        await refused(bound.second, "200", "needs a unit")
        await refused(load.thresholds.errors, "150%", "is not a share")
        await refused(load.options.edits["slots"], "0", "at least 1")
        await refused(load.options.edits["timeout"], "-1", "duration")
        await refused(rules["success.statuses"].widget, "fine", "whole numbers")
        await refused(rules["ca_file"].widget, "absent.pem", "no file")
        await refused(form.target.editor.form.body, '{"a": 1', "Line 1: not valid JSON")
        click(load.goals.chips["capacity"])
        await refused(load.plan.edits["sweep_slots"], "1", "at least two steps")
        assert (await form.filled())[0].profile.p95_under == 2 and not server.log

    in_window(scene)


def test_any_profile_and_any_test_come_back_as_they_were_shown(in_window):
    stages = [{"curve": curve, "load": 7, "duration": 0.25} for curve in ("ramp", "spike", "hold")]
    rare = {"poisson": True, "seed": 4, "warm_up": 2, "timeout": 90, "reuse": False, "http": "2"}
    rare |= {"max_open": 50, "max_errors": 0.07, "slots": 3, "errors_under": 0.015}
    bounds = ["first_token p99.9 < 1.5s", "tokens_per_second p5 > 20"]
    profiles = [
        {"rate": 1 / 3, "p95_under": 0.2, "thresholds": bounds, **rare},
        {"slots": 8, "duration": 7200, "think_time": 0.5},
        *({"rate": 20, "peak": 90, "shape": shape} for shape in ("ramp", "spike", "steps")),
        {"rate": 50, "peak": 0, "shape": "ramp"},
        {"rate": 0, "peak": 9, "shape": "steps", "steps": 1000},
        {"sweep": "rate", "sweep_values": [0.5, 1500], "duration": 3, "slots": 4},
        {"sweep": "slots", "sweep_values": [2, 4]},
        {"stages": stages},
        {"stages": stages, "stages_in": "slots"},
    ]

    async def scene(window):
        _, form = await page(window)
        for profile in map(profile_from, profiles):
            await form.load.show_profile(profile)
            assert form.load.profile() == profile
        Path("mix.http").write_text("GET http://{{host}}/a\n\n###\nGET http://{{host}}/b\n")
        options = ReadOptions("http", "cp1252", variables={"host": "127.0.0.1:9"})
        options.skip_bad_rows = options.allow_outside_files = True
        settings = {"success": {"statuses": [404]}}
        test = LoadTest("mix.http", profile, options, settings, "A name", "Two\nlines")
        await form.show_test(test)
        assert await form.filled() == (test, {})
        await preview(form, "GET http://127.0.0.1:9/a")
        type_in(form.target.editor.form.headers, "X-Team: red")
        test.settings = settings | {"headers": {"X-Team": "red"}}
        assert await form.filled() == (test, {})
        for target in ("-", "http://127.0.0.1:9/"):
            test = LoadTest(target, profile, ReadOptions(recipe=Recipe(method="PUT", body="x")))
            await form.show_test(test)
            assert await form.filled() == (test, {})
        await preview(form, "PUT http://127.0.0.1:9/")

    in_window(scene)


def test_a_profile_and_a_recipe_are_saved_without_the_key_and_opened_by_consent(in_window, server):
    async def scene(window):
        view, form = await page(window)
        request = form.target.editor.form
        Hand().type(f"{server.url}/saved")
        type_in(request.headers, f"Authorization: Bearer {KEY}")
        click(form.load.goals.chips["spike"])
        spike = form.load.profile()
        for choice, name in (("Save the whole test…", "all"), ("Save only the load…", "load")):
            click(form.profiles)
            pick_from_menu(choice)
            await choose_file(form, f"{name}.toml")
            await until(lambda: f"Saved as {name}.toml" in window.messages.currentMessage())  # noqa: B023
        click(form.target.recipes.save)
        press(await dialog(form), "Save")
        await until(lambda: form.target.recipes.name == "Load test")
        assert server.url in Path("all.toml").read_text()
        assert server.url not in Path("load.toml").read_text()
        saved = list(Path().rglob("*.toml"))
        assert len(saved) == 3 and not any(KEY in path.read_text() for path in saved)

        request.url.setText("http://127.0.0.1:9/typed")
        click(form.load.goals.chips["soak"])
        form.offer([Input.of("load.toml")])
        await until(lambda: form.load.profile() == spike)
        form.offer([Input.of("all.toml")])
        said = await answer(form, "Cancel")
        assert "gives your key" in said and "replaces what you have typed" in said
        assert request.url.text().endswith("/typed")
        await in_front(window)
        click(form.profiles)
        pick_from_menu("Open a profile…")
        await choose_file(form, "all.toml")
        await answer(form, "Use it")
        await until(lambda: request.url.text().endswith("/saved"))
        click(form.sample.send)
        asking = await dialog(form)
        type_in(*asking.edits.values(), KEY)
        click(asking.ok)
        await until(lambda: "Success" in form.sample.verdict.text())
        assert [each.headers["authorization"] for each in server.log] == [f"Bearer {KEY}"]

        Path("run.toml").write_text('format = 1\n[command]\ncommand = "echo {{a}}"\n')
        form.offer([Input.of("run.toml")])
        await answer(form, "Use it")
        await until(lambda: "sends only requests" in said_in_boxes())
        assert request.url.text().endswith("/saved") and not view.records.listed

    in_window(scene)


def said_in_boxes():
    boxes = [each for each in QApplication.topLevelWidgets() if isinstance(each, QMessageBox)]
    return " ".join(box.text() for box in boxes)
