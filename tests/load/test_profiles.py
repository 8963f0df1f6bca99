"""Load profiles: how they are typed, saved and read, and what in them needs consent."""

import errno
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from scheduler.cli.app import load
from scheduler.cli.console import catch_up
from scheduler.cli.load_plans import load_plan
from scheduler.config.files import read_load_test, save_load_test
from scheduler.formats.profile_files import is_profile, read_profile_file
from scheduler.model.errors import InputError
from scheduler.model.inputs import ModelCall, ReadOptions, Recipe
from scheduler.model.load_profile import Profile, Stage, parse_fields, profile_from
from scheduler.model.load_test import LoadTest
from scheduler.providers.prompts import model_recipe

KEY = "sk-live-4f9A8b7C6d5E4f3A2b1C0d9E"
URL = "http://127.0.0.1:9/items"
STEADY = Profile(rate=5)


def typed(**fields):
    return profile_from(parse_fields(fields))


def written(text, name="p.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return Path(name)


def planned(*words):
    return load_plan(load.make_context("load", list(words)).params)


@pytest.mark.parametrize(
    ("fields", "words", "seconds", "peak"),
    [
        ({"slots": 1}, "1 slot for 30 s", 30, 1),
        ({"rate": "6/min", "duration": "90s", "warm_up": "5s"}, "6/min for 1 min 30 s", 95, 0.1),
        ({"rate": "0", "peak": "80", "shape": "ramp"}, "ramp from 0 to 80/s over 30 s", 30, 80),
        ({"rate": "80", "peak": "0", "shape": "ramp"}, "ramp from 80/s to 0/s over 30 s", 30, 80),
        ({"sweep_slots": "2,8", "warm_up": "1s"}, "sweep from 1 to 8 slots", 93, 8),
        (
            {"stages": "Ramp to 1,000/s over 30 s, spike 2000/s 10s; hold 1m,ramp 0 5s"},
            "ramp to 1,000/s over 30 s, spike to 2,000/s within 10 s, hold for 1 min, "
            "ramp to 0/s over 5 s",
            105,
            2000,
        ),
        ({"stages": "hold 1 slot 1s, " * 5}, "5 stages of up to 1 slot over 5 s", 5, 1),
        ({"stages": "hold 1,000 slots 1s"}, "1,000 slots for 1 s", 1, 1000),
    ],
)
def test_a_load_in_words(fields, words, seconds, peak):
    profile = typed(**fields)
    assert (profile.describe(), profile.total_duration, profile.peak_load) == (words, seconds, peak)


def test_a_hold_after_a_spike_keeps_to_the_load_before_it():
    profile = typed(stages="ramp 4 slots 2s, spike 9 slots 5s, hold 1s", think_time="1s")
    assert profile.stages == [Stage("ramp", 4, 2), Stage("spike", 9, 5), Stage("hold", 4, 1)]
    loads = [(leg.first, leg.last) for leg in profile.legs()]
    assert loads == [(0, 4), (4, 4), (9, 9), (4, 4), (4, 4)] and not profile.is_open


def test_thresholds_as_people_write_them():
    profile = typed(rate="1", thresholds=["p(99.9)<2s, errors < 1%", "First token p95 <= 0.5 s"])
    assert profile.thresholds == ["latency p99.9 < 2s", "first_token p95 < 500ms"]
    assert profile.errors_under == 0.01
    assert typed(rate="1", thresholds="errors < 1%, errors < 50%").errors_under == 0.01


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stages": "ramp 100 30s"}, "stage 1: write 'ramp 100 30s' as in ramp 100/s 30s"),
        ({"stages": "hold 1m"}, "stage 1: it needs a rate or a number of slots"),
        ({"stages": "ramp 5/s 1s, rump 9/s 1s"}, "stage 2, curve: 'rump' is not ramp, hold or"),
        ({"stages": "ramp 5/s 1s, hold 2 slots 1s"}, "stage 2, slots: the stages are all in rates"),
        ({"stages": "hold 2.5 slots 1s"}, "stage 1, slots: it must be a whole number"),
        ({"stages": "hold 5/s 0s"}, "stage 1, duration: '0s' must be more than zero"),
        ({"stages": "hold 0/s 1s"}, "stages: none of them offers any load"),
        ({"stages": "hold 5/s 1s", "rate": "5"}, "rate: it cannot go with stages"),
        ({"rate": "0"}, "rate: it must be above zero"),
        ({"rate": "5", "think_time": "1s"}, "think_time: it goes with slots"),
        ({"rate": "5", "thresholds": "p95 < 200"}, "thresholds: '200' needs a unit"),
        ({"rate": "5", "thresholds": "p101 < 1s"}, "thresholds: 'p101 < 1s': a percentile is"),
        ({"rate": "5", "thresholds": "speed p5 > 1"}, "thresholds: 'speed' is not one of latency"),
        ({"rate": "5", "thresholds": "tokens_per_second p5 > nan"}, "thresholds: 'nan' is not a"),
        ({"rate": "5", "thresholds": "errors < 1"}, "thresholds: '1' could be a count or a share"),
        ({"sweep_rates": "0,5"}, "sweep-rates: each step must be above zero"),
    ],
)
def test_a_bad_load(fields, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        typed(**fields)


@pytest.mark.parametrize(
    ("text", "is_one"),
    [
        ('slots = 5\n[request]\nurl = "/"', True),
        ('slots = 5\nwarm_up = "1s"', True),
        ('version = 1\nslots = 5\ntimeout = "1s"', False),
        ('format = 1\nslots = 5\n[request]\nurl = "/"', False),
    ],
)
def test_a_profile_of_slots_is_told_from_settings_and_recipes(text, is_one):
    assert is_profile(written(text)) == is_one


def test_a_file_of_format_1_opens_as_it_did():
    path = Path(__file__).parents[1] / "compat" / "releases" / "0.1.0" / "profile.toml"
    fields, test = read_load_test(path)
    load = {"duration": 0.5, "rate": 40, "slots": 8, "shape": "ramp", "peak": 80, "steps": 3}
    load |= {"poisson": True, "seed": 9, "warm_up": 0.1, "timeout": 20, "reuse": False}
    load |= {"http": "1.1", "max_open": 500, "max_errors": 0.4, "p95_under": 10}
    assert (profile_from(fields), test) == (Profile(version=1, errors_under=0.01, **load), None)


@pytest.mark.parametrize(
    "profile",
    [
        typed(stages="ramp 7/min 90s, hold 1h, spike 0.123/s 1.5s", slots="3", errors_under="0.1%"),
        typed(stages="ramp 8 slots 250ms, ramp 0 1s", think_time="0.3s", thresholds="p50 < 0.25ms"),
        typed(sweep_rates="0.5,20", duration="0.0125s", poisson=True, max_errors="100%"),
        typed(rate="0", peak="9", shape="steps", steps="3", warm_up="2s", p95_under="1.5s"),
    ],
)
def test_a_load_comes_back_as_it_was_saved(profile):
    save_load_test(Path("p.toml"), LoadTest(URL, profile, name="Unsaved"), with_target=False)
    fields, test = read_load_test(Path("p.toml"))
    assert (profile_from(fields), test) == (profile, None)


def test_a_target_moves_with_its_profile_and_leaves_its_key_behind():
    Path("old").mkdir()
    recipe = Recipe(url=URL + "/{{id}}", body='{"a": "{{a}}"}')
    settings = {"success": {"text": "fine"}, "token_command": ["get", "token"]}
    private = {"headers": {"Authorization": f"Bearer {KEY}"}, "proxy": f"http://me:{KEY}@proxy"}
    options = ReadOptions(recipe=recipe, encoding="cp1250", variables={"a": "1", "token": KEY})
    profile = typed(stages="ramp 100/s 30s")
    test = LoadTest("old/data/rows.csv", profile, options, settings | private, "Shop", "Two\nlines")
    assert save_load_test(Path("old/p.toml"), test, with_target=True) == [
        "The profile does not hold the setting proxy, the variable token.",
        "The profile holds no key. To use it, set KEY_127_0_0_1_AUTHORIZATION to that of "
        "Authorization.",
    ]
    text = Path("old").rename("new").joinpath("p.toml").read_text()
    assert (
        KEY not in text and '[[stages]]\ncurve = "ramp"\nrate = "100/s"\nduration = "30s"' in text
    )
    recipe.lane = "127.0.0.1:9"
    assert read_load_test(Path("new/p.toml"))[1] == replace(
        test,
        target=os.path.abspath("new/data/rows.csv"),
        options=replace(options, variables={"a": "1"}),
        settings=settings | {"headers": {"Authorization": "Bearer ${KEY_127_0_0_1_AUTHORIZATION}"}},
    )


def test_a_model_comes_back_as_it_was_saved():
    call = ModelCall(provider="openai-compatible", name="m", prompt="{{$prompt 50}}", stream=True)
    settings = {"provider": call.provider, "base_url": "http://127.0.0.1:9"}
    test = LoadTest("", STEADY, ReadOptions(recipe=model_recipe(call, [])), settings)
    save_load_test(Path("p.toml"), test, with_target=True)
    back = read_load_test(Path("p.toml"))[1]
    assert (back.options.recipe.model, back.settings) == (call, settings)


@pytest.mark.parametrize(
    "test",
    [
        LoadTest(f"{URL}?api_key=0123456789", STEADY),
        LoadTest("http://me:hunter2hunter2@127.0.0.1:9/", STEADY),
        LoadTest(URL, STEADY, ReadOptions(recipe=Recipe(body='{"password": "hunter2"}'))),
        LoadTest(URL, STEADY, ReadOptions(recipe=Recipe(form=[f"a={KEY}"]))),
        LoadTest(URL, STEADY, notes=f"Use {KEY}"),
        LoadTest(URL, STEADY, settings={"token_command": ["login", "--password", "hunter2"]}),
        LoadTest(f"{URL}/opensesame", STEADY, settings={"headers": {"X-Api-Key": "opensesame"}}),
    ],
)
def test_a_key_outside_a_header_stops_the_saving(test):
    with pytest.raises(InputError, match=r"cannot be saved.* key") as caught:
        save_load_test(Path("p.toml"), test, with_target=True)
    assert not Path("p.toml").exists() and not re.search("hunter|sk-|sesame", str(caught.value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 3\nnew = 1", "1: version: format 3 needs a newer Sluiceway"),
        ('rate = 5\nwarmup = "1s"', "2: warmup: there is no such key; did you mean 'warm_up'?"),
        ('rate = 5\nwarm_up = "soon"', "2: warm_up: 'soon' is not a duration"),
        (
            '[[stages]]\nrate = 5\nduration = 1\n[[stages]]\nrate = "x"',
            "4: stage 2: it needs a dur",
        ),
        (
            "[[stages]]\nslots = 5\nduration = 1\nthink_time = 1",
            "4: stage 1, think_time: it belongs",
        ),
        ("[stages]\nrate = 5", "1: stages: write each stage under a heading [[stages]]"),
        ("rate = 5\nthresholds = [95]", "2: thresholds: each is text in quotes"),
        ("rate = 5\nname = 5", "2: name: it must be text"),
        (
            f'rate = 5\ntarget = "{URL}?key={KEY}"',
            "2: target: it seems to hold a key, which a prof",
        ),
        ('rate = 5\n[settings]\nproxy = "http://x"', "3: settings.proxy: a profile carries only"),
        ("rate = 5\n[settings]\nsuccess = { code = 1 }", "3: settings.success.code: there is no"),
        ('format = 1\n[request]\nurl = "/"', "1: format: only recipes have"),
    ],
)
def test_a_bad_file(text, message):
    with pytest.raises(InputError, match=f"^p.toml:{re.escape(message)}"):
        read_load_test(written(text))


@pytest.mark.parametrize(
    ("saved", "options", "fields"),
    [
        ('stages = "hold 5/s 9s"\nslots = 3', ["--rate", "7"], {"rate": 7, "slots": 3}),
        (
            'stages = "hold 2 slots 9s"\nthink_time = 1',
            ["--slots", "4"],
            {"slots": 4, "think_time": 1},
        ),
        (
            "slots = 2\nthink_time = 1",
            ["--stages", "hold 5/s 1s"],
            {"stages": [Stage("hold", 5, 1)]},
        ),
        ('sweep = "slots"\nsweep_values = [1, 2]', ["--rate", "7"], {"rate": 7}),
        (
            'rate = 1\np95_under = 1\nthresholds = ["p99 < 1s", "p50 < 1s"]',
            ["--threshold", "p99 < 3s", "--threshold", "p95 < 2s"],
            {"rate": 1, "thresholds": ["latency p50 < 1s", "latency p99 < 3s", "latency p95 < 2s"]},
        ),
    ],
)
def test_options_beat_the_profile(saved, options, fields):
    plan = planned(URL, "--profile", str(written(saved)), *options)
    assert plan.load_test.profile == Profile(**fields)


def test_options_that_would_do_nothing_are_named(capsys):
    planned(URL, "--slots", "1", "--peak", "9", "--steps", "3", "--poisson")
    planned(URL, "--rate", "1", "--peak", "9", "--steps", "3", "--poisson", "--shape", "steps")
    catch_up()
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "--peak does nothing without --shape",
        "--poisson does nothing without --rate",
        "--steps does nothing without --shape steps",
    ]


def test_which_target_is_used():
    request = f'[request]\nurl = "{URL}/{{{{id}}}}"\nmethod = "PUT"\n[settings]\nhttp2 = false'
    written(f'rate = 1\nname = "Shop"\ntarget = "rows.csv"\n{request}')

    def used(*words):
        test = (plan := planned(*words)).load_test
        recipe = test.options.recipe
        return test.target, recipe.method, recipe.url, test.name, plan.settings.get("http2")

    rows, url = os.path.abspath("rows.csv"), URL + "/{{id}}"
    assert used("p.toml") == (rows, "PUT", url, "Shop", False)
    assert used("b.csv", "--profile", "p.toml", "--name", "B") == ("b.csv", "PUT", url, "B", False)
    moved = used("p.toml", "--base-url", "http://localhost:7", "--method", "POST")
    assert moved[1:3] == ("POST", "http://localhost:7/items/{{id}}")
    assert used(URL, "--profile", "p.toml") == (URL, None, None, "", None)
    with pytest.raises(InputError, match="name a URL or a file"):
        planned("--rate", "1")


@pytest.mark.parametrize(
    ("text", "options", "way"),
    [
        (f'[request]\nurl = "{URL}"\nheaders.A = "${{HOME}}"', [], "--base-url http://127.0.0.1:9"),
        (f'target = "{URL}"', ["-H", f"Authorization: {KEY}"], "--base-url http://127.0.0.1:9"),
        (f'target = "{URL}"\n[settings]\ntoken_command = ["id"]', [], "--allow-commands"),
        (f'[request]\nurl = "{URL}"\nupload = "a.bin"', [], "--base-url http://127.0.0.1:9"),
        (
            f'[request]\nurl = "{URL}"\nform = ["f=@../a.bin"]',
            ["--base-url", URL],
            "--allow-outside-files",
        ),
        ('target = "../jobs.jsonl"', [], "--allow-outside-files"),
        ('target = "a.json"\n[reading]\ndata = "../rows.csv"', [], "--allow-outside-files"),
        ('target = "jobs.jsonl"', ["-H", f"Authorization: {KEY}"], "--base-url URL"),
    ],
)
def test_a_profile_needs_consent_as_a_recipe_does(text, options, way):
    path = str(written(f"rate = 1\n{text}", "theirs/p.toml"))
    with pytest.raises(InputError, match=f"the profile needs your consent.* add {way}.$"):
        planned(path, *options)
    assert planned(path, *options, *way.replace("URL", URL).split()).load_test.profile.rate == 1


def test_saving_and_repeating_with_a_key_that_is_typed_each_time():
    options = (f"{URL}?token={KEY}", "-H", f"Authorization: Bearer {KEY}")
    planned(*options, "--rate", "3", "--save-profile", "p.toml")
    assert KEY not in Path("p.toml").read_text()
    assert planned(*options, "--profile", "p.toml").load_test.profile.rate == 3
    with pytest.raises(InputError, match="is an input"):
        planned("rows.csv", "--rate", "3", "--save-profile", "rows.csv")
    with pytest.raises(InputError, match=r"rows\.csv"):
        planned(str(written("url", "rows.csv")), "--rate", "3", "--out", "rows.csv")


def test_a_full_disk_leaves_the_earlier_profile_whole(monkeypatch):
    def fill_the_disk(path, data):
        path.open("wb").close()
        raise OSError(errno.ENOSPC, "No space left on device")

    path = written("slots = 5")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match=r"space|full"):
        save_load_test(path, LoadTest("", typed(rate="1")), with_target=False)
    assert path.read_text() == "slots = 5" and not list(path.parent.glob(".*.part"))


def test_the_values_of_a_sweep_need_the_sweep_except_in_format_1():
    path, text = Path("p.toml"), "rate = 5\nsweep_values = [10, 20]\n"
    for version in ("", "version = 2"):
        path.write_text(text + version)
        with pytest.raises(InputError, match=r'p.toml:2: sweep_values: it needs sweep = "rate"'):
            read_profile_file(path)
    path.write_text(text + "version = 1")
    assert profile_from(read_profile_file(path)[0]).peak_load == 5
