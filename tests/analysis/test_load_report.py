"""The report of load tests."""

import json
import re
from html import unescape
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler.analysis.load_report.folders import without_folders
from scheduler.analysis.load_report.layout import load_report
from scheduler.analysis.pages import axes
from scheduler.cli.explaining import explain
from scheduler.cli.load_text import differences_text
from scheduler.model.exporting import Export
from scheduler.model.load_comparison import comparison_in_words
from scheduler.model.load_samples import Cause, Example
from scheduler.model.load_tables import differences_table, headline_figures
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from tests.support.browser import chromium
from tests.support.stored_tests import MadeUp, records_in, requests_in, run_with

HOSTILE = '"><img src=x onerror="alert(1)"></svg></title></style><script>alert(2)</script>$body'


def report_of(run, **options):
    export_run(run, Export(Path("report.html"), **options))
    return Path("report.html").read_text("utf-8")


def figures(page):
    return re.findall(r"<figure>.*?</figure>", page, re.S)


async def test_seven_tests_give_a_load_report_with_the_figures_of_the_window():
    tests = [MadeUp(n, (20 * n, 40 * n), "slots" if n > 5 else "rate") for n in range(1, 8)]
    run = await run_with(*tests)
    records, page = records_in(run), report_of(run)
    compared, *each_test = page.split("<article class=test")
    assert "7 load tests compared" in compared and "Too few attempts" not in page
    for record, part in zip(records, map(unescape, each_test), strict=True):
        assert record.verdict.headline in part and len(figures(part)) >= 7
        for label, value in headline_figures(record):
            assert f"<dt>{label}</dt><dd>{value}</dd>" in part
    for _, *cells in differences_table(records).rows[1:]:
        assert all(f"<td>{cell}</td>" in unescape(compared) for cell in cells)
    assert len(requests_in(run)) == sum(step.sent for r in records for step in r.result.steps)
    for unit, numbers in (("requests a second", "12345"), ("slots", "67")):
        drawn = [each for each in figures(compared) if f"in {unit}</p>" in each]
        assert {"".join(re.findall(r"</i>#(\d) · plain", each)) for each in drawn} == {numbers}


async def test_tests_are_chosen_and_a_second_run_is_compared():
    before = await run_with(MadeUp(1, name=""), MadeUp(2, name="Kept"), path="before.sluice")
    after = await run_with(MadeUp(1, name=""), path="after.sluice")
    page = report_of(before, load_tests=[2], compare_with=after)
    headings = ["2 load tests compared", "#2 · Kept", "#3 · after"]
    assert re.findall("<h2>(.*?)</h2>", page) == headings
    assert re.findall("<h2>(.*?)</h2>", report_of(before, load_tests=[2])) == ["Kept"]


def test_no_secret_and_no_folder_is_shown():
    folder = Path.home() / "plans"
    made = MadeUp(name="", title=f"{folder / 'rows.csv'}: 5/s", notes="http://me:hunter2@host/")
    made.examples = [Example(503, Cause.STATUS, 0, f"no {folder}", "Bearer abc123def456")]
    made.step(0)
    page = load_report([made.record()])
    assert "<h2>rows.csv: 5/s" in page and "<pre>Bearer ***</pre>" in page
    assert str(folder) not in page and "hunter2" not in page


def test_many_tests_and_one_that_has_sent_nothing_yet():
    page = load_report([MadeUp(number).record(going_on=True) for number in range(1, 13)])
    assert page.count("still going on when") == 24 and "the first test and the last 7" in page
    assert not re.search(r"\b(nan|inf|None)\b", page.partition("</style>")[2])


@pytest.mark.parametrize(
    ("axis", "ticks"),
    [
        (axes.from_zero(100.01), "0, 20, 40, 60, 80, 100"),
        (axes.from_zero(2, whole=True), "0, 1, 2"),
        (axes.elapsed(310), "0, 1 min, 2 min, 3 min, 4 min, 5 min"),
        (axes.logarithmic(0.004, 3, str, axes.round_seconds), "10 ms, 100 ms, 1 s"),
        (axes.logarithmic(0.1005, 0.1035, str, axes.round_seconds), "101 ms, 102 ms, 103 ms"),
        (axes.percentiles(99.9), "p0, p50, p90, p99, p99.9"),
    ],
)
def test_ticks_are_round_numbers(axis, ticks):
    assert ", ".join(label for _, label in axis.ticks) == ticks


async def test_a_browser_draws_it_fetches_nothing_and_keeps_text_as_text(tmp_path):
    report_of(await run_with(MadeUp(1, text=HOSTILE), MadeUp(2, (150, 300), text=HOSTILE)))
    with chromium(tmp_path / "profile") as browser:
        browser.resize(1200)
        browser.open("report.html")
        sizes = browser.value("""[...document.querySelectorAll('figure')].map(figure =>
            figure.querySelector('path.line, path.bar').getBoundingClientRect().width)""")
        assert len(sizes) > 15 and min(sizes) > 100
        assert browser.value("document.querySelectorAll('script, img, [onerror]').length") == 0
        for part in (".test h2", ".notes", ".set-up dd", ".example pre", ".compared th + th"):
            assert HOSTILE in browser.value(f"document.querySelector('{part}').innerText")
        place = browser.value("""(strip = document.querySelector('.hovers i')).scrollIntoView();
            ({x: (box = strip.getBoundingClientRect()).x + 2, y: box.y + 20})""")
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        assert "100 a second" in browser.value("getComputedStyle(strip, '::after').content")
        browser.resize(360)
        assert browser.value("document.documentElement.scrollWidth") <= 360
        [request] = browser.told("Network.requestWillBeSent")
        assert request["request"]["url"].endswith("report.html")
        assert not browser.told("Log.entryAdded", "Runtime.exceptionThrown")


def test_a_models_name_is_not_taken_for_a_folder():
    title = "Qwen/Qwen2.5: 4 slots for 30 s"
    record = MadeUp(name="", title=title, set_up=[("Model", "Qwen/Qwen2.5")]).record()
    assert f"<h2>{title}</h2>" in load_report([record])


def swept(number, knee):
    request = [("Request", "POST http://shop/orders")]
    made = MadeUp(number, (1, 4, 8), "slots", title="rows.csv: a sweep", set_up=request)
    for stage in range(3):
        made.step(stage, 50)
    record = made.record()
    result = replace(record.result, knee=knee, setting=knee, capacity=None)
    return replace(record, notes=f"With {knee} workers", result=result)


def test_a_comparison_opens_with_its_answer_and_with_what_was_tested():
    records = [swept(2, 4), swept(3, 8)]
    top = unescape(load_report(records).partition("<h3>")[0])
    assert f'answer">{comparison_in_words(records)}</p>' in top
    assert top.count("POST http://shop/orders") == top.count("Jan 2027") == 2
    assert "With 4 workers" in top and "With 8 workers" in top
    assert (
        differences_text(records).split("\n\n")[0].split() == comparison_in_words(records).split()
    )


def test_the_plots_of_sweeps_say_their_loads_and_their_steps_are_listed_once():
    compared, first, _ = load_report([swept(2, 4), swept(3, 8)]).split("<article class=test")
    caption, _, drawing = figures(compared)[0].partition("</figcaption>")
    assert re.findall("knee[^<]*", caption) == ["knee: 4 slots (#2)", "knee: 8 slots (#3)"]
    assert "knee" not in drawing
    for words in ("at different loads", "#2 · plain, at 4 slots", "#3 · plain, at 8 slots"):
        assert words in figures(compared)[-1]
    assert "Latency by percentile, at 4 slots" in first and "<b>Latency at 4 slots" in first
    assert "A dip between two steps" in compared and "A dip between two steps" in first
    assert "<h3>Steps" in first and "each dot" not in first


def test_the_figures_are_at_the_load_that_the_verdict_names():
    record = swept(1, 4)
    record = replace(record, verdict=replace(record.verdict, load=8, ceiling=50))
    assert without_folders(record) == record
    assert "at 8 slots</dt>" in load_report([record])


async def test_a_test_with_no_success_is_the_baseline_only_if_it_is_chosen(capsys):
    run = await run_with(MadeUp(2), MadeUp(3))
    session = await Session.open(run)
    session.recorder.writer.set_load_record(MadeUp(1).record())
    await session.close()
    for chosen, order in (([], "213"), ([1, 2], "12")):
        assert "".join(re.findall(r"<h2>#(\d)", report_of(run, load_tests=chosen))) == order
    explain(run, None, as_json=True)
    assert json.loads(capsys.readouterr().out)["differences"][0][1] == "#2 · plain"
