"""The settings and the keys, by clicks and keys."""

import asyncio
from pathlib import Path

import keyring
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from gui.common.async_dialogs import shown, spawn
from gui.settings import keys
from gui.settings.lane_settings import LaneSettingsDialog
from scheduler.api.commands import ChangeSettings
from scheduler.api.queries import CurrentSettings
from tests.support.forms import choose_file, is_in_view, pick, press, tick, type_in
from tests.support.window import click, dialog, enter, finished, load, press_pause, until


async def open_settings(window, lane=None, **options):
    run = window.view.run
    settings = await run.query(CurrentSettings())
    opened = LaneSettingsDialog(window, run, settings, lane, window.preferences, **options)
    opened.showing = spawn(shown(opened))
    await until(opened.isVisible)
    return opened, {name: editor.widget for name, editor in opened.editors.items()}


async def applied(window, opened):
    click(opened.ok)
    await until(lambda: opened.showing.done() or opened._applying is None)
    await asyncio.sleep(0)
    assert opened.showing.done(), opened.problem.text()
    return await window.view.run.query(CurrentSettings())


def test_it_opens_on_the_budget_and_changes_only_what_was_edited(in_window, serve):
    async def scene(window):
        stated = {"prices": {"per_request": 0.001}, "proxy": "", "timeout": 7, "unattended": True}
        run = (await load(window, [serve().url], headers={"A": "1", "B": "2"}, **stated)).run
        opened, fields = await open_settings(window, focus="budget")
        await until(lambda: fields["budget"].hasFocus() and is_in_view(fields["budget"]))
        assert all("Default:" in each.entry.help.text() for each in opened.editors.values())
        await run.apply(ChangeSettings({"slots": 3, "timeout": 9, "headers": {"B": "3"}}))
        before = (await run.query(CurrentSettings())).as_dict()
        QTest.keyClicks(fields["budget"], "$0.004")
        type_in(fields["headers"], "B: 2")
        after = (await applied(window, opened)).as_dict()
        assert after == before | {"budget": 0.004, "headers": {"B": "3"}}

    in_window(scene)


def test_a_bad_entry_is_flagged_at_its_field_on_its_page(in_window, serve):
    mistakes = [
        ("max_reply_bytes", "2 GB", "It must be at most 900,000,000 bytes"),
        ("budget", "0,5", "The comma in '0,5' is unclear"),
        ("slots", "0", "It must be at least 1"),
        ("slots", "", "The run needs a number of slots"),
        ("use_at_most", "150%", "It must be at most 100%"),
        ("success.statuses", "200, 2000", "It must be at most 999"),
        ("timeout", "soon", "'soon' is not a duration"),
        ("ca_file", "absent.pem", "There is no file 'absent.pem'"),
        ("client_key", "jobs.jsonl", "Choose the client certificate"),
    ]

    async def scene(window):
        run = (await load(window, [serve().url])).run
        before = await run.query(CurrentSettings())
        opened, fields = await open_settings(window)
        for name, text, words in mistakes:
            entry, was = opened.editors[name].entry, fields[name].text()
            type_in(fields[name], text)
            click(opened.ok)
            await until(lambda entry=entry: entry.problem.text() and is_in_view(entry.problem))
            assert entry.problem.text().startswith(words) and entry.help.isVisible()
            assert fields[name].property("bad") and opened.focusWidget() is fields[name]
            type_in(fields[name], was)
            assert not entry.problem.isVisible()
        assert await applied(window, opened) == before

    in_window(scene)


def test_spread_evenly_is_a_switch(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 4)
        opened, fields = await open_settings(window)
        tick(fields["burst"])
        click(opened.ok)
        await until(lambda: "no rate to spread" in opened.editors["burst"].entry.problem.text())
        type_in(fields["rates"], "20/s")
        assert (await applied(window, opened)).burst == 1
        press_pause(window)
        await finished(view)
        opened, fields = await open_settings(window)
        QTest.keyClick(fields["burst"].nextInFocusChain(), Qt.Key.Key_Up)
        assert (await applied(window, opened)).burst == 2
        opened, fields = await open_settings(window)
        tick(fields["burst"])
        assert (await applied(window, opened)).burst is None

    in_window(scene)
    assert server.times[-1] - server.times[0] > 0.05


def test_a_typed_key_is_named_in_words_and_survives_an_edit_beside_it(in_window, serve):
    server = serve()

    async def scene(window):
        lanes = {"eu": {"headers": {"Authorization": "Bearer abc123"}}}
        view = await load(window, [{"url": server.url, "lane": "eu"}], lanes=lanes)
        opened, fields = await open_settings(window, "eu", focus="headers")
        headers = fields["headers"]
        note = "Authorization: [hidden: the Authorization header of lane eu]"
        assert headers.toPlainText() == note
        QTest.keyClick(headers, Qt.Key.Key_End)
        QTest.keyClick(headers, Qt.Key.Key_Backspace)
        click(opened.ok)
        await until(lambda: "leave the note in brackets whole" in opened.problem.text())
        QTest.keyClicks(headers, "]")
        QTest.keyClick(headers, Qt.Key.Key_Return)
        QTest.keyClicks(headers, "X-Team: red")
        press(opened, "Save as a profile")
        await until(lambda: "without its keys" in opened.problem.text())
        await applied(window, opened)
        press_pause(window)
        await finished(view)
        opened, fields = await open_settings(window, "")
        click(opened.ok)
        await until(lambda: opened.name.property("bad"))
        type_in(opened.name, "us")
        pick(opened.starts, "Saved: eu")
        await until(lambda: fields["headers"].toPlainText() == f"{note}\nX-Team: red")
        type_in(fields["headers"], "")
        pick(opened.starts, "Preset: api")
        await until(lambda: fields["rates"].text() == "50/min")
        assert (await applied(window, opened)).lanes["us"].rates == ["50/min"]

    in_window(scene)
    [request] = server.log
    assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer abc123", "red")


def test_files_are_browsed_for_and_a_settings_file_is_taken_whole(in_window, serve):
    Path("limits.toml").write_text("slots = 4\nunattended = true\n[lanes.eu]\nslots = 2\n")
    Path("work.py").write_text("def handle(row): ...\n")

    async def scene(window):
        await load(window, [serve().url])
        opened, fields = await open_settings(window)
        for name, end in (("ca_file", ""), ("handler", ":")):
            opened.editors[name].entry.reveal()
            press(opened.editors[name].entry, "Browse…")
            await choose_file(opened, "work.py")
            assert await until(fields[name].text) == f"{Path('work.py').absolute()}{end}"
            type_in(fields[name], "")
        press(opened, "Load a file…")
        await choose_file(opened, "limits.toml")
        await until(lambda: "with 1 lane." in opened.problem.text())
        box, still = fields["adaptive"], (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        turn = (QPointF(), QPointF(), QPoint(), QPoint(0, -120))
        QApplication.sendEvent(box, QWheelEvent(*turn, *still, Qt.ScrollPhase.NoScrollPhase, False))
        now = await applied(window, opened)
        assert (now.slots, now.unattended, now.lanes["eu"].slots) == (4, True, 2)
        assert now.adaptive is None  # The wheel scrolls the page, and changes no box.

    in_window(scene)


@pytest.mark.parametrize("backend", [None, "a keyring"])
def test_the_keys_dialog_says_truly_where_each_key_goes(in_window, serve, monkeypatch, backend):
    server, saved = serve(), {}
    for module in ("gui.settings.keys", "scheduler.config.secrets"):
        monkeypatch.setattr(f"{module}.keyring_backend", lambda: backend)
    monkeypatch.setattr(keyring, "set_password", lambda _, name, key: saved.update({name: key}))
    monkeypatch.setenv("TEAM_KEY", "old team key")

    async def scene(window):
        lanes = {"eu": {"headers": {"Authorization": "Bearer old", "X-Key": "${TEAM_KEY}"}}}
        view = await load(window, [{"url": server.url, "lane": "eu"}], lanes=lanes)
        asking = spawn(keys.ask_for_keys(window, view.run))
        opened = await dialog(window, keys.Keys)
        said = " ".join(each.text() for each in opened.findChildren(QLabel))
        assert "The Authorization header of lane eu" in said and "SLUICEWAY_" not in said
        typed, named = opened.edits.values()
        assert "keyring" not in typed.accessibleDescription()
        assert ("has no keyring" in named.accessibleDescription()) == (backend is None)
        QTest.keyClicks(typed, "Bearer new")
        enter(named, "new team key")
        assert await asyncio.wait_for(asking, 30)
        press_pause(window)
        await finished(view)

    in_window(scene)
    assert saved == ({"TEAM_KEY": "new team key"} if backend else {})
    assert server.log[0].headers["authorization"] == "Bearer new"
