import csv
import io
import json
from collections import Counter
from pathlib import Path

import pytest

from scheduler.model.wording import duration
from tests.compat import scenes
from tests.compat.compare import differences
from tests.compat.scenes import BUDGET, HOST, LANE_KEY, ORDERS, RUN_KEY
from tests.support.programs import finish, lines_of

# The rest of a diagnosis is judgement and wording, which may improve.
FACTS = ("jobs", "attempts", "most_open", "latency", "audit")
EVERY_REQUEST = [
    *(f"POST {HOST}/orders/{n}" for n in range(ORDERS)),
    f"GET {HOST}/stock",
    f"GET {HOST}/europe",
]


def parsed(name, text):
    if name.endswith(".csv"):
        return list(csv.DictReader(io.StringIO(text)))
    if name == "explain.json":
        return {fact: json.loads(text)[fact] for fact in FACTS}
    return lines_of(text)


def requests_to(server):
    return [f"{request.method} {request.path}" for request in server.log]


@pytest.mark.parametrize("run", ["table", "mixed", "crashed"])
def test_a_run_exports_the_values_that_its_release_did(release, today, run):
    for name, text in scenes.exports(today, f"{run}.sluice").items():
        recorded = (release / f"{run}.{name}").read_text("utf-8")
        assert not differences(parsed(name, recorded), parsed(name, text), name)


@pytest.mark.parametrize("run", ["table", "mixed"])
def test_resuming_a_finished_run_sends_nothing_and_keeps_its_results(release, today, proxy, run):
    today(
        "resume", f"{run}.sluice", "--out", "again.jsonl", "--pick", "path", proxy=proxy, status=1
    )
    recorded = lines_of((release / f"{run}.results.jsonl").read_text("utf-8"))
    again = lines_of(Path("again.jsonl").read_text("utf-8"))
    exported = lines_of(today("export", f"{run}.sluice", "--pick", "path"))
    assert not proxy.log and not differences(recorded, exported)
    assert not differences(*({row["id"]: row for row in rows} for rows in (recorded, again)))


def test_a_load_run_keeps_its_result(release, today):
    [now] = json.loads(today("explain", "load.sluice", "--json"))["load_tests"]
    counts = (
        "{sent} sent at {rate:.1f}/s: {succeeded} succeeded, {failed} failed, {dropped} dropped."
    )
    times = ", ".join(f"{p} {duration(now['latency'][p])}" for p in ("p50", "p95", "p99"))
    assert (release / "load.explain.txt").read_text("utf-8") == f"{counts.format(**now)} {times}.\n"
    assert now["verdict"] in " ".join(today("explain", "load.sluice").split())
    today("export", "load.sluice", "--out", "report.html")
    assert "ramp from 40/s to 80/s" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("run", ["load", "crashed"])
def test_a_new_run_does_not_replace_an_old_one(release, today, proxy, run):
    before = today("explain", f"{run}.sluice")
    Path("urls.txt").write_text(f"{HOST}/\n")
    today("run", "urls.txt", "--run-file", f"{run}.sluice", proxy=proxy, status=2)
    assert not proxy.log and today("explain", f"{run}.sluice") == before


def test_a_crashed_run_asks_for_its_keys_by_their_old_names(release, today, proxy):
    said = finish(today.start("resume", "crashed.sluice", proxy=proxy), 2).said
    assert "SLUICEWAY_AUTHORIZATION" in said and not proxy.log


@pytest.mark.parametrize("key_by", ["option", "environment"])
def test_a_crashed_run_resumes_within_its_budget_and_resends_only_when_asked(
    release, today, proxy, monkeypatch, key_by
):
    def resume(*options, status):
        today("resume", "crashed.sluice", *key, *options, proxy=proxy, status=status)
        return Counter([*before["answered"], *before["unanswered"], *requests_to(proxy)])

    before = json.loads((release / "crashed.server.json").read_text())
    key = ["-H", f"Authorization: {RUN_KEY}"] if key_by == "option" else []
    monkeypatch.setenv("SLUICEWAY_API_EU_X_API_KEY", LANE_KEY)
    if key_by == "environment":
        monkeypatch.setenv("SLUICEWAY_AUTHORIZATION", RUN_KEY)

    assert resume(status=3).total() == BUDGET  # Each request costs a dollar.

    safe_again = Counter([*EVERY_REQUEST, f"GET {HOST}/stock"])
    assert resume("--budget", 100, status=3) == safe_again
    doubtful = [each for each in before["unanswered"] if each.startswith("POST")]
    results = lines_of(today("export", "crashed.sluice"))
    assert [row["id"] for row in results if row["state"] != "succeeded"] == [
        f"order-{each.rpartition('/')[2]}" for each in doubtful
    ]
    assert {row["state"] for row in results} == {"succeeded", "unknown"}

    assert resume("--resend-unknown", status=0) == safe_again + Counter(doubtful)
    for request in proxy.log:
        in_europe = request.path.endswith("/europe")
        assert request.headers.get("x-api-key") == (LANE_KEY if in_europe else None)
        assert in_europe or request.headers["authorization"] == RUN_KEY
        if request.method == "POST":
            assert json.loads(request.body) == {"n": int(request.path.rpartition("/")[2])}
