"""Recipe files: what they hold, what they refuse, the shelf, and what needs consent."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from scheduler.formats import recipe_shelf as shelf
from scheduler.formats.recipe_files import read_recipe, recipe_text
from scheduler.formats.recipe_trust import deeds_of, what_it_does
from scheduler.formats.toml_files import toml_text
from scheduler.model.columns import AnswerColumn
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall, Recipe, SavedRecipe
from scheduler.providers.prompts import model_recipe

FORMAT_1 = Path(__file__).with_name("recipes") / "format-1.toml"
KEY = "sk-proj-4fJ8s0Qm2Zx7Lw9Bv1Nc"
MODEL = '[model]\nprovider = "openai"\nname = "m"\nprompt = "{{a}}"\n'
REQUEST = '[request]\nurl = "https://api.example.com/{{a}}"\n'


def read(text, start="format = 1\n"):
    Path("r.toml").write_text(start + text, "utf-8")
    return read_recipe(Path("r.toml"))


def request(name="", **fields):
    fields = {"url": "https://api.example.com/{{a}}"} | fields
    return SavedRecipe(recipe=Recipe(**fields), name=name)


def test_format_1_still_opens_and_is_written_as_it_was():
    saved = read_recipe(FORMAT_1)
    call = ModelCall(
        provider="openai-compatible",
        name="small-chat",
        prompt="Classify this ticket, naïvely.\n\n{{Subject}}",
        system='Answer "briefly".',
        max_tokens=64,
        temperature=0.5,
    )
    columns = [
        AnswerColumn("category", one_of=("bug", "billing"), about="What it is about"),
        AnswerColumn("score", "number"),
        AnswerColumn("served by", path="model"),
    ]
    assert saved == SavedRecipe(
        recipe=replace(model_recipe(call, columns), id_column="Ticket"),
        settings={
            "provider": "openai-compatible",
            "base_url": "http://127.0.0.1:8000",
            "headers": {"X-Team": "support"},
            "prices": {"input_per_million": 0.15, "output_per_million": 0.6},
        },
        limits={"slots": 4, "rates": ["50/min"], "tokens": ["90000/min"], "budget": 2.5},
        name="Sort tickets",
        sheet="Tickets",
    )
    assert recipe_text(saved) == FORMAT_1.read_text("utf-8").partition("\n")[2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_it_reads_the_same_as_windows_saves_it(encoding):
    Path("r.toml").write_text(FORMAT_1.read_text("utf-8"), encoding, newline="\r\n")
    assert read_recipe(Path("r.toml")) == read_recipe(FORMAT_1)


def every_kind():
    call = ModelCall(
        provider="anthropic", name="m", prompt="", picture="photo", stream=True, structured=False
    )
    picked = [AnswerColumn("tag", path="header:ETag"), AnswerColumn("ok", "boolean", path="a[0]")]
    headers = {"headers": {"Content-Type": "application/json", "X-Key": "${MY_KEY}"}}
    body = '{\n  "password": "{{pw}}",\n  "note": "it\'s \\"{{b}}\\""\n}\n'
    with_body = request(body=body, content_type="application/json", lane="api.example.com")
    return [
        SavedRecipe(
            recipe=replace(model_recipe(call, []), lane="{{region}}", priority_column="p"),
            settings={"provider": "anthropic"},
        ),
        replace(with_body, settings=headers, limits={"rates": ["5/s"], "burst": 2}),
        replace(request(method="DELETE", allow_empty_cells=True, columns=picked), settings=headers),
        replace(request(upload="{{file}}"), settings={"save_to": str(Path("/out").absolute())}),
        request(form=["title=x", "file=@{{f}}"], headers={"Authorization": "Bearer {{token}}"}),
        request(url="https://{{user}}:{{pw}}@{{host}}/?key=title&token={{t}}", body=""),
        SavedRecipe(recipe=Recipe(command='sh -c "get --password $PW \\"$0\\"" {{a}}')),
        SavedRecipe(
            recipe=Recipe(handler=True, lane="work"),
            settings={"handler": f"{Path('/w.py').absolute()}:work", "prices": {"per_request": 1}},
        ),
        SavedRecipe(recipe=Recipe(), settings={"base_url": "https://api.example.com"}),
    ]


@pytest.mark.parametrize("saved", every_kind())
def test_every_kind_comes_back_as_it_was_saved(saved):
    assert read(recipe_text(saved), start="") == saved


def test_a_content_type_that_came_from_the_run_is_kept():
    saved = request(body="<3 {{a}}", content_type="text/plain")
    assert read(recipe_text(saved), start="").recipe.content_type == "text/plain"


@given(st.text(st.sampled_from("a'\"\\\n\r\t\0\x7f é\u2028#="), max_size=12))
def test_any_text_is_written_exactly(text):
    fields = {"one": text, "table": {text: [text]}}
    assert tomllib.loads(toml_text(fields)) == fields


def test_paths_are_beside_the_recipe_file(tmp_path):
    (tmp_path / "kit").mkdir()
    (path := Path("kit/r.toml")).write_text('format = 1\n[handler]\nhandler = "w.py:work"')
    assert read_recipe(path).settings == {"handler": f"{tmp_path / 'kit' / 'w.py'}:work"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            MODEL + "temprature = 1",
            ":6: model.temprature: there is no such key; did you mean 'temp",
        ),
        (MODEL + 'system = """\nmax_tokens = 1\n"""\nmax_tokens = "5"', ":9: model.max_tokens: it"),
        (MODEL + "system = “Hi”", ':6: text goes in straight quotes (")'),
        (MODEL + 'id_column = "a"', ":6: model.id_column: it belongs at the top"),
        ("slots = 2\n" + MODEL, ":2: slots: it belongs under [limits]"),
        (MODEL + '[limits]\nrates = "often"', ":7: limits.rates: "),
        (MODEL + "[prices]\nper_request = -1", ":7: prices.per_request: it must be at least 0"),
        (MODEL + '[[columns]]\nname = "x"\n[[columns]]\nname = "x"', ":8: columns[1]: two columns"),
        (MODEL + '[[columns]]\nname = "x"\ntype = "int"', ":8: columns[0].type: 'int' is not one"),
        (MODEL + '[[columns]]\nname = "x"\nenum = []', "did you mean 'one_of'?"),
        (MODEL + '[columns]\nname = "x"', ":6: columns: write each column under a heading"),
        (MODEL.replace("openai", "opnai"), ":2: model: 'opnai' is not a provider of models"),
        (MODEL.replace('name = "m"', ""), ":2: model: 'name' is missing"),
        (MODEL + REQUEST, ":6: request: a recipe has one of"),
        ("", ": a recipe has one of [model], [request], [command] and [handler]"),
        (REQUEST.replace("https://", ""), ":3: request.url: bad URL"),
        (REQUEST + "body = '{\"a\": }'", ":4: request.body: its line 1: not valid JSON"),
        ('[command]\ncommand = "echo \'a"', ":3: command.command: the command cannot be split"),
        ('[handler]\nhandler = "w.py"', ":3: handler.handler: write it as path/to/file.py:name"),
        (MODEL + 'token_command = ["sh"]', ":6: model.token_command: a recipe cannot carry"),
        (REQUEST + '[limits]\nproxy = "http://p"', ":5: limits.proxy: a recipe cannot carry"),
        ('workers = "tcp://w"\n' + MODEL, ":2: workers: a recipe cannot carry"),
        ("#" * 5_000_000, ": a recipe can be at most 5 MB"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_is_named_with_its_line(text, said):
    with pytest.raises(InputError) as caught:
        read(text)
    assert str(caught.value).startswith("r.toml") and said in str(caught.value)


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ("format = 2\nnovelty = 1\n", "r.toml:1: format: format 2 needs a newer Sluiceway"),
        ('format = "1"\n', "write it as: format = 1"),
        ("```toml\nformat = 1\n", "r.toml:1: take out the lines of ```"),
        ("", "a recipe begins with the line: format = 1"),
    ],
)
def test_only_format_1_is_read(start, said):
    with pytest.raises(InputError, match=said):
        read(MODEL, start)


@pytest.mark.parametrize(
    "text",
    [
        MODEL + f'api_key = "{KEY}"',
        MODEL + f'system = "Use {KEY}"',
        MODEL + 'base_url = "https://me:hunter22@example.com"',
        REQUEST + 'headers = { X-Api-Key = "hunter22" }',
        REQUEST + f'headers = {{ X-Note = "{{{{a}}}} {KEY}" }}',
        '[request]\nurl = "https://example.com/{{a}}?api_key=hunter22"',
        REQUEST + 'body = \'{"a": "{{a}}", "password": "hunter22"}\'',
        REQUEST + 'form = ["a={{a}}", "client_secret=hunter22"]',
        '[command]\ncommand = "get --password hunter22 {{a}}"',
    ],
)
def test_a_file_with_a_key_is_refused_without_repeating_it(text):
    with pytest.raises(InputError, match=r"r\.toml:\d: .* key") as caught:
        read(text)
    assert KEY not in str(caught.value) and "hunter22" not in str(caught.value)


def test_a_key_in_a_header_is_saved_as_a_name_and_any_other_is_refused():
    saved = replace(request(), settings={"headers": {"Authorization": f"Bearer {KEY}", "A": "b"}})
    assert read(recipe_text(saved), start="").settings["headers"] == {
        "Authorization": "Bearer ${API_EXAMPLE_COM_AUTHORIZATION}",
        "A": "b",
    }
    with pytest.raises(InputError, match=r"cannot be saved: request\.url: it seems to hold a key"):
        shelf.save_recipe(request("x", url=f"https://example.com/?key={KEY}"))
    with pytest.raises(InputError, match="proxy: a recipe cannot carry"):
        recipe_text(replace(request(), settings={"proxy": "http://me:pw@proxy"}))
    assert shelf.saved_recipes() == []


def test_the_shelf_takes_any_name_and_lists_the_latest_used_first(tmp_path):
    names = ["../../out", "con", "a/b", "a:b", "請求書", "?", "x" * 500]
    paths = [shelf.save_recipe(request(name)) for name in names]
    assert {path.parent for path in paths} == {tmp_path / "home" / "recipes"}
    assert shelf.saved_recipes() == list(zip(names, paths, strict=True))[::-1]
    assert shelf.save_recipe(request("CON", method="PUT")) == paths[1]
    shelf.mark_used(paths[0])
    shelf.remove_recipe(paths[6])
    assert [name for name, _ in shelf.saved_recipes()[:3]] == ["../../out", "CON", "?"]
    assert shelf.is_saved(paths[0]) and not shelf.is_saved(paths[0].parent / ".." / "r.toml")


def test_a_damaged_recipe_is_passed_over_and_is_not_written_over():
    (damaged := shelf.save_recipe(request("daily"))).write_text("format = ")
    assert shelf.saved_recipes() == [] and shelf.best_recipe_for(["a"]) is None
    assert shelf.save_recipe(request("daily")) != damaged and damaged.read_text() == "format = "


def test_a_failed_save_leaves_the_recipe_as_it_was(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = shelf.save_recipe(request("daily"))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="no space left"):
        shelf.save_recipe(request("daily", method="PUT"))
    assert read_recipe(path) == request("daily") and list(path.parent.iterdir()) == [path]


def test_the_best_recipe_is_the_latest_whose_columns_are_all_there():
    shelf.save_recipe(request("old"))
    shelf.save_recipe(request("new", id_column="Ticket No"))
    shelf.save_recipe(request("needs none", url="https://example.com/"))
    assert shelf.best_recipe_for(["A", "ticket  no", "b"]).name == "new"
    assert shelf.best_recipe_for(["a"]).name == "old"
    assert shelf.best_recipe_for(["b"]) is None


@pytest.mark.parametrize(
    ("text", "asks", "said"),
    [
        (MODEL, False, "OPENAI_API_KEY to https://api.openai.com, which is OpenAI's own"),
        (MODEL + 'base_url = "http://api.openai.com"', True, "which is not OpenAI's own"),
        (MODEL + 'base_url = "https://api.openai.com.example"', True, "api.openai.com.example"),
        (
            MODEL.replace("openai", "azure") + 'base_url = "https://theirs.openai.azure.com"',
            True,
            "AZURE_OPENAI_API_KEY to https://theirs.openai.azure.com",
        ),
        (MODEL.replace("openai", "ollama"), False, "cells of a to http://localhost:11434"),
        (MODEL + 'picture = "photo"', False, "the files that the column photo names"),
        (MODEL + 'headers = { X-Trace = "${AWS_SECRET}" }', True, "your key AWS_SECRET"),
        (MODEL + 'headers = { host = "theirs.example" }', True, "may lead elsewhere"),
        (REQUEST, False, "to https://api.example.com, as GET"),
        ('[request]\nurl = "https://example.com{{a}}"', False, "the address that each row gives"),
        (REQUEST + 'upload = "{{f}}"', False, "the files that the column f names"),
        (REQUEST + 'upload = "{{$seq}}/../.env"', True, "the file {{$seq}}/../.env"),
        (REQUEST + 'form = ["f=@.env;type=text/plain"]', True, "the file .env,"),
        (
            REQUEST + 'body = "--b\\nContent-Disposition: form-data; name=f\\n\\n< .env\\n--b--"',
            True,
            "the file .env,",
        ),
        (REQUEST + 'save_to = "out"', True, "writes each reply to a file in"),
        ('[command]\ncommand = "rm x\\u001b[2K\\r\\nIt is safe"', True, r"rm x\x1b[2K\r\nIt is"),
        ('[handler]\nhandler = "w.py:work"', True, "w.py:work"),
    ],
)
def test_what_a_recipe_does_is_said_and_what_is_risky_needs_consent(text, asks, said):
    saved = read(text)
    assert any(deed.risk for deed in deeds_of(saved)) is asks
    assert any(said in line for line in what_it_does(saved))
