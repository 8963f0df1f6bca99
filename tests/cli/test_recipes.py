"""`--recipe`, judged by what reaches the server."""

import json
import os
import sys
from pathlib import Path

import openpyxl
import pytest

from scheduler.cli.planning import plan_of
from scheduler.formats.recipe_files import read_recipe
from scheduler.formats.recipe_shelf import save_recipe
from scheduler.model.errors import InputError
from scheduler.providers.prices import listed_prices
from tests.support.programs import finish, lines_of, sluiceway, start
from tests.support.server import Reply

OPENAI = '[model]\nprovider = "openai"\nname = "gpt-4o-mini"\nprompt = "Classify: {{Subject}}"\n'
ELSEWHERE = OPENAI + 'base_url = "https://theirs.example"\n'
REQUEST = '[request]\nurl = "https://theirs.example/{{Subject}}"\n'
FROM_CELLS = '[request]\nurl = "{{Subject}}"\n'
COLUMNS = '[[columns]]\nname = "category"\none_of = ["bug", "billing"]\n'
MINE = {"headers": ["Authorization: Bearer mine"]}


@pytest.fixture(autouse=True)
def rows(own_folders):
    Path("t.csv").write_text("Ticket,Subject,Region\nT1,crash,eu\nT2,invoice,us\nT3,hello,eu\n")


def recipe(text, name="r.toml"):
    Path(name).write_text(f"format = 1\n{text}")
    return name


def plan(text, config=None, **given):
    if config is not None:
        given["config"] = Path("s.toml")
        given["config"].write_text(config)
    return plan_of(["t.csv"], {"recipe": recipe(text), **given})


def model_at(server, provider="openai-compatible"):
    return OPENAI.replace("openai", provider) + f'base_url = "{server.url}"\n'


def chat(text):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    return Reply(body={"choices": [{"message": {"content": text}}], "usage": usage})


def test_a_recipe_fills_columns_and_unfit_answers_are_asked_again(serve):
    def answer(request):
        is_stumped = b"hello" in request.body and len(server.log) <= 3
        return chat("Sorry, I cannot." if is_stumped else '{"category": "bug"}')

    server = serve(answer)
    recipe(f'id_column = "Ticket"\n{model_at(server)}{COLUMNS}[prices]\ninput_per_million = 1')
    command = ("run", "t.csv", "--recipe", "r.toml", "--run-file", "r", "--resume")
    first = sluiceway(*command)
    assert f"Subject to {server.url}" in first.said and "resume" in first.said
    assert {line["id"]: (line["columns"], line.get("flag")) for line in lines_of(first.out)} == {
        "T1": ({"category": "bug"}, None),
        "T2": ({"category": "bug"}, None),
        "T3": ({"category": None}, "unfit"),
    }
    sluiceway(*command)
    assert len(server.log) == 3
    again = sluiceway("resume", "r", "--resend-unfit", "--price-input", 2, "--out", "o.jsonl")
    assert len(server.log) == 4 and b"hello" in server.log[3].body
    [line] = [line for line in lines_of(Path("o.jsonl").read_text()) if line["id"] == "T3"]
    assert line["columns"] == {"category": "bug"} and "--resend-unfit" not in again.said
    assert line["cost"] == pytest.approx(0.002)
    recipe(Path("r.toml").read_text().partition("\n")[2].replace("Classify", "Sort"))
    assert "has changed since that run began" in sluiceway(*command, status=2).said


def test_a_key_goes_to_a_files_address_only_once_the_user_has_stated_it(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    server = serve(lambda _: chat("ok"))
    command = ("run", "t.csv", "--recipe", recipe(model_at(server, "openai")))
    refused = sluiceway(*command, "--allow-commands", status=2)
    assert f"add --base-url {server.url}." in refused.said and not server.log
    sluiceway(*command, "--base-url", server.url)
    assert [each.headers["authorization"] for each in server.log] == ["Bearer the-key"] * 3


def test_check_runs_nothing_and_a_handler_runs_only_if_allowed():
    Path("kit").mkdir()
    Path("kit/w.py").write_text("open('ran', 'w').close()\ndef work(row): return row['Subject']")
    command = ("t.csv", "--recipe", recipe('[handler]\nhandler = "w.py:work"', "kit/r.toml"))
    checked = sluiceway("check", *command)
    assert len(lines_of(checked.out)) == 3 and "w.py:work" in checked.said
    assert "add --allow-commands" in sluiceway("run", *command, status=2).said
    assert not Path("ran").exists()
    assert len(lines_of(sluiceway("run", *command, "--allow-commands").out)) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "status"), [(b"\n", 2), (b"y\n", 0)])
def test_a_person_at_a_terminal_is_asked(typed, status):
    ours, theirs = os.openpty()
    os.write(ours, typed)
    recipe('[command]\ncommand = "touch {{Ticket}}"')
    process = start("run", "t.csv", "--recipe", "r.toml", stdin=theirs, stderr=theirs)
    os.close(theirs)
    said = b""
    while b"[y/N]" not in said:
        said += os.read(ours, 4096)
    process.communicate(timeout=100)
    os.close(ours)
    assert b"touch {{Ticket}}" in said and process.returncode == status
    assert Path("T1").exists() is (status == 0)


@pytest.mark.parametrize(
    ("text", "config", "given", "way"),
    [
        (OPENAI, None, {}, None),
        (OPENAI, None, {"preset": "openai", **MINE}, None),
        (OPENAI, None, MINE, "--base-url https://api.openai.com"),
        (ELSEWHERE, None, {"preset": "openai"}, "--base-url https://theirs.example"),
        (ELSEWHERE, None, {"base_url": "https://mine.example"}, None),
        (REQUEST, None, {"headers": ["Accept: text/plain"]}, None),
        (REQUEST, None, MINE, "--base-url https://theirs.example"),
        (REQUEST, None, {"headers": ["X-Api-Key: {{Ticket}}"]}, "--base-url"),
        (REQUEST, None, {**MINE, "base_url": "https://theirs.example"}, None),
        (REQUEST, None, {**MINE, "base_url": "https://mine.example"}, "cannot move"),
        (REQUEST + 'headers = { A = "${HOME}" }', None, {"allow_commands": True}, "--base-url"),
        (REQUEST, 'token_command = ["get"]', {}, "--base-url"),
        (REQUEST, 'base_url = "https://theirs.example"\nheaders = { A = "${K}" }', {}, None),
        ('lane = "work"\n' + REQUEST, '[lanes.work]\nheaders = { A = "${K}" }', {}, "--base-url"),
        (REQUEST, '[lanes."*"]\nheaders = { A = "${K}" }', {}, "--base-url"),
        (REQUEST, '[lanes.work]\nprovider = "openai"', {}, None),
        (
            '[request]\nbase_url = "https://theirs.example"\nurl = "/{{Subject}}"',
            '[lanes.work]\nprovider = "openai"',
            {},
            "--base-url",
        ),
        (FROM_CELLS, None, {}, None),
        (FROM_CELLS, None, MINE, "--base-url URL"),
        (FROM_CELLS + 'upload = ".env"', None, {"base_url": "https://mine.example"}, "a terminal"),
        (REQUEST + 'save_to = "out"', None, {"allow_commands": True}, "--save-to FOLDER"),
        (REQUEST + 'save_to = "out"', None, {"save_to": Path("mine")}, None),
    ],
)
def test_what_a_script_must_state_to_allow_a_recipe(text, config, given, way):
    if way is None:
        assert plan(text, config, **given).options.recipe.is_set
    else:
        with pytest.raises(InputError, match=way):
            plan(text, config, **given)


def test_a_key_for_addresses_from_cells_goes_only_to_the_stated_one(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", "the-key")
    mine, other = serve(), serve()
    Path("t.csv").write_text(f"Subject\n{other.url}/a\n{mine.url}/b\n")
    recipe('lane = "all"\n' + FROM_CELLS + 'headers = { X-Key = "${MY_KEY}" }')
    finish(start("run", "t.csv", "--recipe", "r.toml", "--base-url", mine.url))
    assert mine.log[0].headers["x-key"] == "the-key" and "x-key" not in other.log[0].headers


def test_a_saved_recipe_is_found_by_name_and_is_trusted():
    save_recipe(read_recipe(Path(recipe('name = "Daily"\n[command]\ncommand = "echo {{a}}"'))))
    assert plan_of(["t.csv"], {"recipe": "daily"}).options.recipe.command == "echo {{a}}"
    with pytest.raises(InputError, match=r"weekly: no such recipe .* you have saved 'Daily'"):
        plan_of(["t.csv"], {"recipe": "weekly"})


def test_options_win_over_the_recipe():
    text = OPENAI + (
        'headers = { X-Team = "a", X-Desk = "b" }\n[limits]\nslots = 4\nrates = ["9/s"]\n'
        "budget = 5\n[prices]\ninput_per_million = 1\noutput_per_million = 2"
    )
    given = {"slots": 2, "burst": 3, "budget": 0.5, "price_output": 7.0, "headers": ["x-team: c"]}
    settings = plan(text, **given).settings
    assert [settings[name] for name in ("slots", "rates", "burst", "budget")] == [
        2,
        ["9/s"],
        3,
        0.5,
    ]
    assert settings["headers"] == {"x-team": "c"}
    assert settings["lanes"]["openai"]["headers"] == {"X-Desk": "b"}
    assert settings["lanes"]["openai"]["prices"] == {
        "input_per_million": 1,
        "output_per_million": 7,
    }


def test_listed_prices_fill_in_only_where_there_are_none(capfd):
    listed = listed_prices("openai", "gpt-4o-mini")
    prices = plan(OPENAI).settings["lanes"]["openai"]["prices"]
    assert list(prices.values()) == [listed.input_per_million, listed.output_per_million]
    assert f"listed on {listed.date}" in capfd.readouterr().err
    assert "prices" not in plan(OPENAI, price_input=9.0).settings["lanes"]["openai"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"url": "https://a.example"}, "--url cannot go with --recipe"),
        ({"command": "ls"}, "--command cannot go with --recipe"),
        ({"preset": "anthropic"}, "the recipe is for openai"),
        ({"base_url": "nowhere"}, "--base-url: bad URL"),
        ({"out": Path("r.toml"), "out_format": "csv"}, "would overwrite an input"),
        ({"target": "https://a.example"}, "not with a URL"),
    ],
)
def test_what_conflicts_with_a_recipe_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        plan(OPENAI, **given)


def test_a_missing_column_is_named_with_the_recipe():
    recipe(OPENAI.replace("Subject", "Body"))
    said = sluiceway("check", "t.csv", "--recipe", "r.toml", status=2).said
    assert "t.csv:1: no column is named 'Body'" in said
    assert "The recipe r.toml needs these columns: 'Body'." in said


def test_the_recipes_sheet_is_read_if_the_workbook_has_it():
    book = openpyxl.Workbook()
    book.create_sheet("March")
    book.save("t.xlsx")
    for sheet, expected in (("march", "march"), ("April", None)):
        given = {"recipe": recipe(f'sheet = "{sheet}"\n{REQUEST}')}
        assert plan_of(["t.xlsx"], given).options.sheet == expected
    assert plan_of(["t.xlsx"], given | {"sheet": "Sheet"}).options.sheet == "Sheet"


def test_each_value_of_a_column_gets_a_lane_with_the_recipes_settings(serve):
    server = serve(lambda _: chat("ok"))
    recipe(model_at(server) + 'headers = { X-Team = "a" }')
    lines = lines_of(sluiceway("run", "t.csv", "--recipe", "r.toml", "--lane", "{{Region}}").out)
    assert sorted(line["lane"] for line in lines) == ["eu", "eu", "us"]
    assert [each.headers["x-team"] for each in server.log] == ["a"] * 3
    assert plan_of(["urls.csv"], {"lane": "{{Region}}"}).options.recipe.url == "{{url}}"


def test_a_load_test_takes_its_requests_from_a_recipe(serve):
    server = serve(lambda _: chat("ok"))
    recipe(model_at(server) + "[limits]\nslots = 1")
    done = sluiceway("load", "t.csv", "--recipe", "r.toml", "--slots", 2, "--duration", "0.3s")
    prompts = {json.loads(each.body)["messages"][0]["content"] for each in server.log}
    assert prompts and prompts <= {f"Classify: {word}" for word in ("crash", "invoice", "hello")}
    assert "limits do not apply" in done.said
    with pytest.raises(InputError, match="it has a budget"):
        plan(model_at(server) + "[limits]\nbudget = 1", target="t.csv")
