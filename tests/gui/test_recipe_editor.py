"""Steps 2 to 4 of New batch, on a real run. The server's log says what was sent."""

import asyncio
import json
from pathlib import Path

import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QComboBox

from gui.app.application import qt_application
from gui.app.loop import PreciseLoop
from gui.batch.forms.base import in_reading_order
from gui.batch.forms.editor import RecipeEditor
from gui.batch.forms.kinds import likely_kind
from gui.batch.forms.pasted_curl import recipe_from_curl
from gui.batch.forms.reply_fields import ReplyFields, path_to
from gui.common.entries import EntryError
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from gui.common.theme import theme
from gui.common.widgets import choose
from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.formats.recipe_files import read_recipe, recipe_text
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ModelCall, ReadOptions, Recipe, SavedRecipe
from scheduler.model.json_fields import pick
from scheduler.providers.presets import provider_presets
from scheduler.providers.prices import listed_prices
from scheduler.providers.prompts import model_recipe
from scheduler.session.opening import open_run
from tests.support.forms import type_in
from tests.support.server import Reply
from tests.support.window import click, in_front, until

COLUMNS = ["Ticket", "Subject", "Region"]
ROW = {"Ticket": "T-1", "Subject": "My refund has not come", "Region": "north"}
TAB, ENTER = Qt.Key.Key_Tab, Qt.Key.Key_Return


@pytest.fixture
def editing(monkeypatch, caplog):
    """Runs `await scene(editor, run)` with a table of tickets in in.csv."""
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    for name in filter(None, (each.key_name for each in provider_presets().values())):
        monkeypatch.delenv(name, raising=False)
    errors = []
    monkeypatch.setattr("sys.excepthook", lambda _, error, __: errors.append(error))
    Path("in.csv").write_text(f"{','.join(COLUMNS)}\n{','.join(ROW.values())}\n")

    async def staged(scene, settings):
        plan = Plan(settings={"slots": 10, **settings}, in_window=True)
        run = await OpenRun.of(await open_run(plan), Role.OWNER)
        editor = await editor_of(run)
        try:
            await scene(editor, run)
        finally:
            editor.stop()
            editor.close()
            await run.close()

    def play(scene, **settings):
        with PreciseLoop(qt_application(Preferences())) as loop:
            loop.run_until_complete(staged(scene, settings))
        assert not errors and not [each for each in caplog.records if each.levelname == "ERROR"]

    return play


async def editor_of(run):
    editor = RecipeEditor(run)
    await editor.load()
    editor.set_data(COLUMNS, [ROW], "Ticket", False)
    editor.resize(400, 700)
    editor.show()
    await in_front(editor)
    return editor


def keys(*pieces):
    """To whatever has the keyboard."""
    for piece in pieces:
        send = QTest.keyClicks if isinstance(piece, str) else QTest.keyClick
        send(QApplication.focusWidget(), piece)


def chat(request):
    if request.method == "GET":
        return Reply(200, {"data": [{"id": "small"}]})
    return Reply(200, {"choices": [{"message": {"content": "fine"}}]})


def asking(provider="openai", name="gpt-4o-mini", columns=(), **more):
    return model_recipe(
        ModelCall(provider=provider, name=name, prompt="{{Subject}}", **more), columns
    )


def local_model(server, **more):
    settings = {"base_url": server.url}
    return SavedRecipe(recipe=asking("openai-compatible", "small"), settings=settings, **more)


async def try_row(editor, run, batch=None):
    saved, given, _ = editor.filled()
    options = ReadOptions(recipe=saved.recipe, base_url=saved.settings.get("base_url"))
    adding = commands.AddJobs(
        [Input.of("in.csv")], options, saved.settings, given, limits=saved.limits, updates=batch
    )
    receipt = await run.apply(commands.TryRows(adding, [2]))
    await asyncio.wait_for(run.query(queries.Stopped()), 30)
    return receipt.batch


def refusal(editor):
    with pytest.raises(EntryError) as raised:
        editor.filled()
    return raised.value


def test_a_model_recipe_is_typed_with_the_keyboard_alone(editing, serve):
    server = serve(chat)

    async def scene(editor, run):
        form = editor.form
        choose(form.server.provider, "openai-compatible")
        form.server.address.setFocus()
        keys(server.url, TAB, TAB)
        await until(lambda: form.model.currentText() == "small")
        keys(TAB, "Classify ")
        click(editor.inserts.chips["Subject"])
        keys("!", TAB, "category", ENTER, 'bug, "a, b", other', ENTER, "summary", TAB, TAB)
        keys("short, in English", TAB, "score", TAB, "n", TAB, TAB, TAB)
        assert editor.limits.more.toggle.hasFocus()
        keys(TAB, "50/min", TAB, "4", TAB, "2", TAB, "1", TAB, "3")
        saved = editor.filled().saved
        assert saved.recipe.model.prompt == "Classify {{Subject}}!"
        assert saved.recipe.id_column == "Ticket"
        assert saved.recipe.columns == [
            AnswerColumn("category", one_of=("bug", "a, b", "other")),
            AnswerColumn("summary", about="short, in English"),
            AnswerColumn("score", "number"),
        ]
        await try_row(editor, run)
        now = await run.query(queries.CurrentSettings())
        assert (now.rates, now.slots, now.budget) == (["50/min"], 4, 2)
        assert now.lanes["openai-compatible"].prices.output_per_million == 3

    editing(scene)
    assert server.paths == ["/v1/models", "/v1/chat/completions"]
    assert "Classify My refund has not come!" in server.log[1].body.decode()


def test_a_mistyped_address_or_key_is_corrected_and_tried_again(editing, serve):
    wrong, right = serve(lambda _: Reply(404)), serve(chat)

    async def scene(editor, run):
        editor.show_recipe(local_model(wrong))
        server = editor.form.server
        server.key.setText("first-key")
        batch = await try_row(editor, run)
        server.address.setText(right.url)
        server.key.setText("second-key")
        await try_row(editor, run, batch)
        server.key.clear()
        editor.form.prompt.setText("Again: {{Subject}}")
        await try_row(editor, run, batch)

    editing(scene)
    assert wrong.paths == ["/v1/chat/completions"]  # Showing a recipe asks for no list.
    assert [each.headers.get("authorization") for each in right.log] == ["Bearer second-key", None]


def test_a_key_goes_only_to_the_address_that_it_was_given_for(editing, serve):
    first, second = serve(chat), serve(chat)
    lane = {"provider": "openai-compatible", "base_url": first.url}
    lane["headers"] = {"Authorization": "Bearer first-key", "X-Team": "red"}

    async def scene(editor, run):
        server = editor.form.server
        assert (server.address.text(), server.found.text()) == (first.url, "Key in memory")
        assert not server.key.isVisible()
        editor.show_recipe(local_model(first))
        batch = await try_row(editor, run)
        editor.form.prompt.setText("Again: {{Subject}}")
        await try_row(editor, run, batch)
        server.key.setText("typed-key")
        editor.show_recipe(local_model(second))
        editor.form.model.showPopup()
        await until(editor.form.model.count)
        await try_row(editor, run, batch)

    editing(scene, lanes={"openai-compatible": lane})
    sent = [(each.headers["authorization"], each.headers["x-team"]) for each in first.log]
    assert sent == [("Bearer first-key", "red")] * 2
    assert [each.headers.get("authorization") for each in second.log] == [None, None]


def test_a_list_that_fails_is_said_and_what_is_typed_stays(editing, serve):
    replies = [Reply(500), Reply(200, {"data": [{"id": "a"}, {"id": "b"}]})]
    server = serve(lambda _: replies.pop(0))

    async def scene(editor, run):
        editor.show_recipe(local_model(server))
        box = editor.form.model
        box.showPopup()
        await until(lambda: "could not be listed" in editor.trouble)
        box.showPopup()
        await until(lambda: box.view().isVisible())
        box.hidePopup()
        assert (box.count(), editor.filled().saved.recipe.model.name) == (2, "small")

    editing(scene)


def test_listed_prices_follow_the_model_and_own_prices_win(editing):
    def prices(editor):
        stated = editor.filled().saved.settings.get("prices") or {}
        return stated.get("input_per_million"), stated.get("output_per_million")

    async def name(editor, model):
        editor.form.model.setEditText(model)
        await editor.settled()

    async def scene(editor, run):
        editor.show_recipe(SavedRecipe(recipe=asking()))
        await editor.settled()
        listed = listed_prices("openai", "gpt-4o-mini")
        assert prices(editor) == listed[:2] and f"{listed.date:%b %Y}" in editor.prices.note.text()
        assert "prices" not in editor.filled().to_keep.settings
        editor.show_recipe(editor.filled().saved)
        await name(editor, "gpt-4o")
        assert prices(editor) == listed_prices("openai", "gpt-4o")[:2]
        await name(editor, "unheard-of")
        assert editor.filled().saved.settings["prices"] is None

        for edit, text in zip(editor.prices.edits.values(), "78", strict=False):
            type_in(edit, text)
        await name(editor, "gpt-4o-mini")
        assert prices(editor) == (7, 8)
        editor.show_recipe(editor.filled().to_keep)
        assert prices(editor) == (7, 8)
        click(editor.prices.use_listed)
        assert prices(editor) == listed[:2]

        editor.show_recipe(SavedRecipe(recipe=asking("anthropic", "claude-haiku-4-5")))
        await editor.settled()
        assert prices(editor) == (9, 0) and "This run's prices" in editor.prices.note.text()

    editing(
        scene, lanes={"anthropic": {"provider": "anthropic", "prices": {"input_per_million": 9}}}
    )


def test_a_budget_asks_for_prices_and_a_free_model_takes_zero(editing, serve):
    server = serve(chat)

    async def scene(editor, run):
        editor.show_recipe(local_model(server, limits={"budget": 2}))
        assert "0 if it is free" in str(refusal(editor))
        type_in(editor.prices.edits["input_per_million"], "0")
        type_in(editor.prices.edits["output_per_million"], "0")
        Path("free.toml").write_text(recipe_text(editor.filled().to_keep))
        editor.show_recipe(read_recipe(Path("free.toml")))
        await try_row(editor, run)

    editing(scene)
    assert len(server.log) == 1


def test_limits_start_as_the_runs_and_only_changes_go_back(editing, server):
    async def scene(editor, run):
        edits = editor.limits.edits
        editor.show_recipe(SavedRecipe(recipe=Recipe(url=f"{server.url}/{{{{Ticket}}}}")))
        assert [edits[name].text() for name in ("rates", "slots")] == ["5/s", "3"]
        assert editor.filled().saved.limits == {}
        type_in(edits["rates"], "fast")
        assert refusal(editor).entry.editor is edits["rates"]
        edits["rates"].clear()
        batch = await try_row(editor, run)
        assert (await run.query(queries.CurrentSettings())).rates == []
        edits["rates"].setText("5/s")
        await try_row(editor, run, batch)
        assert (await run.query(queries.CurrentSettings())).rates == ["5/s"]

    editing(scene, rates=["5/s"], slots=3)


def test_a_pasted_curl_command_fills_the_form_and_a_removed_header_goes(editing, server):
    async def scene(editor, run):
        click(editor.kinds.chips["request"])
        form = editor.form
        QApplication.clipboard().setText(
            f"curl -X PUT '{server.url}/t/{{{{Ticket}}}}' \\\n -u ann:secret-word "
            """--json '{"text": "{{Subject}}"}'"""
        )
        form.url.paste()
        saved = editor.filled().saved
        assert "Authorization" in saved.settings["headers"] and not saved.recipe.headers
        batch = await try_row(editor, run)
        form.headers.clear()
        form.url.setText(f"{server.url}/again")
        await try_row(editor, run, batch)
        QApplication.clipboard().setText("curl -d @in.csv http://127.0.0.1/")
        click(form.paste)
        assert form.url.property("bad") and form.url.text().endswith("/again")

    editing(scene)
    first, second = server.log
    assert (first.method, first.path) == ("PUT", "/t/T-1")
    assert json.loads(first.body) == {"text": ROW["Subject"]}
    assert first.headers["authorization"].startswith("Basic ")
    assert "authorization" not in second.headers


@pytest.mark.parametrize(
    "option", ["-d @own", "-H @own", "-b own", "--data-urlencode a@own", "-K own"]
)
def test_a_pasted_command_reads_no_file(option):
    Path("own").write_text("Secret: words")
    with pytest.raises(InputError) as raised:
        recipe_from_curl(f"curl http://127.0.0.1/ {option}")
    assert "words" not in str(raised.value)


def test_a_pasted_command_says_which_files_and_keys_it_sends():
    command = 'curl http://127.0.0.1/ -H "X-Key: $TEAM_KEY" -F a=1 -F f=@talk.mp3'
    recipe, notes = recipe_from_curl(f"```sh\n{command}\n```")
    assert (recipe.form, recipe.headers) == (["a=1", "f=@talk.mp3"], {"X-Key": "${TEAM_KEY}"})
    assert notes == ["It sends the file talk.mp3.", "It sends your key TEAM_KEY."]
    assert recipe_from_curl("curl http://127.0.0.1/ --data-binary @a.bin")[0].upload == "a.bin"


def test_every_kind_of_recipe_comes_back_as_it_was_shown(editing):
    Path("work.py").write_text("def handle(row): ...")
    many = [AnswerColumn(f"c{number}") for number in range(6)]
    listed = AnswerColumn("kind", one_of=('a "b"', "c, d"), about="which")
    picked = AnswerColumn("size", one_of=("s", "l"), path="a[0].b")
    rare = {"system": "Be\u00a0brief.\nVery.", "temperature": 0.3, "stream": True, "max_tokens": 9}
    address = "http://127.0.0.1:9"
    key = {"Authorization": "${SLUICEWAY_KEY}", "X-Team": "red"}
    recipes = [
        (
            asking(
                "ollama", "m", [listed, picked, *many], picture="Region", structured=False, **rare
            ),
            {"provider": "ollama", "base_url": address, "headers": key, "timeout": "5s"},
        ),
        (
            Recipe(url="/a", method="OPTIONS", body="<a/>", content_type="text/xml", lane="x"),
            {"base_url": address, "save_to": str(Path("out").absolute())},
        ),
        (
            Recipe(
                url=address, upload="{{Region}}", headers={"A": "{{Ticket}}"}, lane="{{Region}}"
            ),
            {"headers": key, "prices": {"per_request": 0.5, "per_slot_minute": 1}},
        ),
        (Recipe(url=address, form=["a=1", "b=@{{Region}}"], allow_empty_cells=True), {}),
        (Recipe(command="{{Subject}}", priority_column="Region", columns=[picked]), {}),
        (Recipe(handler=True, lane="handle"), {"handler": f"{Path('work.py').absolute()}:handle"}),
        (Recipe(), {"base_url": address, "headers": key}),
    ]

    async def scene(editor, run):
        edits = []
        editor.edited.connect(lambda: edits.append(editor.kind))
        for recipe, settings in recipes:
            saved = SavedRecipe(recipe=recipe, settings=settings, limits={"tokens": ["9/s"]})
            editor.show_recipe(saved)
            assert editor.filled().to_keep == saved
            editor.show_recipe(editor.filled().saved)
            await until(lambda: len(editor.columns.rows) > len(recipe.columns))  # noqa: B023
            assert editor.filled().to_keep == saved
            for field in in_reading_order(editor.layout()):
                if isinstance(field, QComboBox | QAbstractSpinBox) or hasattr(field, "paste"):
                    assert field.accessibleName()
        editor.show_recipe(SavedRecipe(recipe=Recipe()))
        assert (editor.kind, editor.form.prompt.text(), editor.answer_names()) == ("model", "", [])
        assert not edits

    editing(scene)


def test_a_running_runs_recipe_keeps_its_key_when_it_is_changed(editing, serve):
    server = serve(chat)

    async def scene(editor, run):
        editor.show_recipe(local_model(server))
        editor.form.server.key.setText("typed-key")
        await try_row(editor, run)
        [batch] = await run.query(queries.Batches())
        later = await editor_of(run)
        later.show_recipe(batch.recipe)
        assert later.filled().saved.recipe == batch.recipe.recipe
        assert later.form.server.found.isVisible()
        later.form.prompt.setText("Again: {{Subject}}")
        saved, given, kept = later.filled()
        assert "typed-key" not in recipe_text(kept)
        await run.apply(
            commands.ChangeRecipe(batch.number, saved.recipe, saved.settings, given, only=[0])
        )
        await until(lambda: len(server.log) == 2)
        later.stop()
        later.close()

    editing(scene)
    assert [each.headers["authorization"] for each in server.log] == ["Bearer typed-key"] * 2


def test_a_file_of_requests_is_sent_as_it_is_and_the_other_form_is_kept(editing, server):
    async def scene(editor, run):
        Path("in.csv").write_text("url\n/a\n")
        editor.form.prompt.setText("For other data")
        editor.columns.rows[0].name.setText("size")
        editor.set_data([], [], None, True)
        editor.form.base_url.setText(server.url)
        await try_row(editor, run)
        assert (server.paths, editor.answer_names()) == (["/a"], [])
        editor.set_data(COLUMNS, [ROW], None, False)
        assert (editor.form.prompt.text(), editor.answer_names()) == ("For other data", ["size"])

    editing(scene)


def test_a_recipes_hidden_keys_do_not_follow_it_to_another_server(editing):
    hidden = {"headers": {"X-Key": "${TEAM_KEY}"}, "token_command": ["login"], "retries": 1}

    async def scene(editor, run):
        settings = {"base_url": "http://127.0.0.1:9", **hidden}
        editor.show_recipe(SavedRecipe(recipe=asking("openai-compatible"), settings=settings))
        choose(editor.form.server.provider, "ollama")
        assert editor.filled().to_keep.settings.keys() == {"provider", "base_url", "retries"}

    editing(scene)


@pytest.mark.filterwarnings("ignore:.*QDragEnterEvent")  # Older Qts have only this constructor.
def test_a_field_takes_dropped_text_but_leaves_a_file_to_the_window(editing):
    def takes(field, data):
        held = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
        event = QDragEnterEvent(QPoint(5, 5), Qt.DropAction.CopyAction, data, *held)
        QApplication.sendEvent(field, event)
        return event.isAccepted()

    async def scene(editor, run):
        text, file = QMimeData(), QMimeData()
        text.setText("words")
        file.setUrls([QUrl.fromLocalFile(Path("in.csv").absolute())])
        for field in (editor.form.prompt.viewport(), editor.limits.edits["rates"]):
            assert (takes(field, file), takes(field, text)) == (False, True)

    editing(scene)


def test_blanks_are_marked_and_a_missing_column_is_named(editing):
    def marks(field):
        formats = field.document().firstBlock().layout().formats()
        return [(each.start, each.length, each.format.foreground().color()) for each in formats]

    async def scene(editor, run):
        editor.show_recipe(SavedRecipe(recipe=asking(name="m")))
        prompt, changes = editor.form.prompt, []
        prompt.setText("🙂 {{subject}} {{Subjet}}")
        assert marks(prompt) == [(3, 11, theme["blue"]), (15, 10, theme["amber"])]
        assert "no column 'Subjet'. Did you mean 'Subject'?" in str(refusal(editor))
        editor.edited.connect(lambda: changes.append("edited"))
        editor.changed.connect(lambda: changes.append("changed"))
        wide = ["Subject", "Subjet", *(f"A long name, number {n}" for n in range(500))]
        for _ in range(2):
            editor.set_data(wide, [], None, False)
        assert changes == ["changed"] and marks(prompt)[1][2] == theme["blue"]

        click(editor.more.toggle)
        editor.form.system.setFocus()
        editor.inserts.others.setFocus()
        keys(Qt.Key.Key_End, ".")
        assert editor.filled().saved.recipe.model.system == "{{A long name, number 499}}."
        editor.options.id_column.show_column("Ticket")
        click(editor.more.toggle)
        refusal(editor).entry.reveal()
        assert editor.options.id_column.hasFocus()

    editing(scene)


def test_a_chosen_type_stays_and_a_bad_column_is_pointed_at(editing):
    async def scene(editor, run):
        editor.show_recipe(SavedRecipe(recipe=asking(name="m")))
        editor.columns.rows[0].name.setFocus()
        keys("a", TAB, "n", TAB, "1, 2, 3", ENTER, "a")
        first, second, _ = editor.columns.rows
        assert refusal(editor).entry.editor is second.name
        click(second.remove)
        assert editor.filled().saved.recipe.columns == [AnswerColumn("a", "number", (), "1, 2, 3")]
        choose(first.type, "one of")
        first.detail.clear()
        assert refusal(editor).entry.editor is first.detail

    editing(scene)


def test_a_click_on_a_field_of_a_reply_makes_it_a_column(editing):
    reply = {"id": 1, "owner": {"id": 2}, "a.b": 3, "all": [list(range(9999))] * 3}

    async def scene(editor, run):
        editor.show_recipe(SavedRecipe(recipe=Recipe(command="echo")))
        fields = ReplyFields()
        fields.picked.connect(editor.add_picked_column)
        fields.show_reply(json.dumps(reply))
        fields.resize(400, 400)
        fields.show()
        tree = fields.tree
        own, owner, dotted, whole = map(tree.topLevelItem, range(4))
        for item in (own, owner.child(0), own, dotted):
            at = tree.visualItemRect(item).center()
            QTest.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, pos=at)
        assert "cannot be picked" in fields.note.text()
        assert (whole.child(0).childCount(), whole.child(1).childCount()) == (21, 0)
        columns = editor.filled().saved.recipe.columns
        assert columns == [AnswerColumn("id", path="id"), AnswerColumn("owner id", path="owner.id")]
        fields.show_reply("[" * 100_000)
        assert not tree.isVisible()
        fields.close()

    editing(scene)


@pytest.mark.parametrize("key", ["$ref", "header:x", " a", "0", "naïve key"])
def test_an_odd_key_gets_a_path_that_finds_it(key):
    assert pick({key: [7]}, path_to((key, 0))) == 7


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (ROW, "model"),
        ({"question": "Why?"}, "model"),
        ({"sku": "a1", "price": 3}, "request"),
        ({"cmd": "echo one two three"}, "command"),
        ({"URL": "/a", "body": '{"a": 1, "b": 2}'}, "whole"),
    ],
)
def test_the_data_suggests_the_kind(row, kind):
    assert likely_kind(list(row), [row]) == kind
