"""`load`, and the other commands on its run, judged by the server's log."""

import asyncio
import csv
import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

from scheduler.cli.controlling import show_status
from scheduler.cli.explaining import explain
from tests.support.programs import finish, lines_of, sluiceway, start
from tests.support.server import Reply


def test_load_obeys_the_token_command_transport_and_success_of_a_settings_file(serve):
    server = serve(lambda _: Reply(body=b"broken"))
    command = json.dumps([sys.executable, "-c", "print('fresh-token')"])
    Path("s.toml").write_text(
        f'token_command = {command}\ntransport = "httpx"\nsuccess = {{ text = "fine" }}\n'
    )
    options = ("--config", "s.toml", "--rate", "20/s", "--duration", "0.2s", "--json")
    result = json.loads(sluiceway("load", server.url, *options, status=1).out)
    assert result["statuses"] == {"200 not_success": len(server.log)}
    assert {request.headers["authorization"] for request in server.log} == {"Bearer fresh-token"}
    assert all(next(iter(request.headers)) == "host" for request in server.log)  # as httpx has it


def test_a_saved_profile_repeats_its_test_and_rows_sent_again_get_new_values(server, monkeypatch):
    Path("rows.csv").write_text("name\na\nb\nc\n")
    template = ("--base-url", server.url, "--url", "/{{name}}/{{$seq}}/{{$uuid}}")
    load = ("--rate", "40/s", "--duration", "0.2s", "-H", "X-Api-Key: first-key")
    sluiceway("load", "rows.csv", *template, *load, "--save-profile", "p.toml", "--out", "a.csv")
    names, numbers, uuids = zip(*(path.split("/")[1:] for path in server.paths), strict=True)
    assert set(names) <= {"a", "b", "c"} and len(set(numbers)) == len(set(uuids)) == 8
    assert len(list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))) == 8

    monkeypatch.setenv("KEY_127_0_0_1_X_API_KEY", "second-key")
    checked = sluiceway("check", "p.toml")
    assert len(lines_of(checked.out)) == 3 and "The load: 40/s for 0.2 s" in checked.said
    assert "needs your consent" in sluiceway("load", "p.toml", status=2).said
    sluiceway("load", "p.toml", "--base-url", server.url)
    keys = [request.headers["x-api-key"] for request in server.log]
    assert keys == ["first-key"] * 8 + ["second-key"] * 8


def test_a_stream_cut_short_is_a_failure_and_is_shown(serve):
    event = b'data: {"choices": [{"index": 0, "delta": {"content": "Half\\u001b[2J"}}]}\n\n'
    server = serve(
        lambda _: Reply(body=iter([event]), headers={"content-type": "text/event-stream"})
    )
    Path("p.toml").write_text(
        f'rate = "20/s"\nduration = "200ms"\n[model]\nprovider = "openai-compatible"\n'
        f'base_url = "{server.url}"\nname = "m"\nprompt = "Hello"\nstream = true\n'
    )
    done = sluiceway("load", "p.toml", "--run-file", "r.sluice", status=1)
    assert "for example:" in done.out and "\x1b" not in done.out + done.said
    rows = lines_of(sluiceway("export", "r.sluice", "--load-test", 1).out)
    assert [row["cause"] for row in rows] == ["cut_short"] * len(server.log) and len(rows) == 4


def test_a_ramp_from_nothing_is_compared_with_a_sweep_of_rates(server, capsys):
    ramp = ("--stages", "ramp 100/s 0.6s", "--name", "Ramp", "--notes", "From nothing")
    said = sluiceway("load", server.url, *ramp, "--run-file", "a.sluice").out
    assert len(server.log) == 30 and said.startswith("Load test 1: Ramp\nFrom nothing")
    sweep = ("--sweep-rates", "20,40", "--duration", "0.3s", "--json", "--run-file", "b.sluice")
    result = json.loads(sluiceway("load", server.url, *sweep).out)
    assert [(step["setting"], step["sent"]) for step in result["steps"]] == [(20, 6), (40, 12)]
    assert len(server.log) == 48

    def explained(other, as_json=False):
        explain(Path("a.sluice"), other and Path(other), as_json)
        return capsys.readouterr().out

    verdict = said.split("\n\n")[-1]
    assert verdict in explained(None)
    asyncio.run(show_status(Path("a.sluice"), as_json=False))
    assert capsys.readouterr().out.split()[-5:] == verdict.split()[-5:]
    assert ["Sent,", "whole", "test", "30", "18"] in map(
        str.split, explained("b.sluice").splitlines()
    )
    found = json.loads(explained("b.sluice", as_json=True))
    assert ["Sent, whole test", "30", "18"] in found["differences"]
    assert found["load_tests"][0]["name"] == "Ramp"
    assert found["other"]["load_tests"][0].items() >= result.items()


def test_a_report_that_cannot_be_written_does_not_pass_for_bad_usage(serve):
    Path("reports").mkdir()

    def take_the_folder(_):
        Path("reports").rmdir()
        return Reply()

    options = ("--rate", 1, "--duration", "0.1s", "--out", "reports/r.html")
    assert (
        "The test is in" in sluiceway("load", serve(take_the_folder).url, *options, status=3).said
    )


def test_a_closed_pipe_leaves_the_exit_status_and_the_report(serve):
    server = serve(lambda _: Reply(500))
    reader, writer = os.pipe()
    os.close(reader)
    options = ("--slots", 1, "--duration", "0.1s", "--threshold", "errors < 1%", "--out", "r.html")
    process = start("load", server.url, *options, stdout=writer)
    os.close(writer)
    assert "500" in finish(process, 1).said and "500" in Path("r.html").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
def test_it_is_steered_from_elsewhere_and_a_second_interrupt_aborts_it(serve):
    released = threading.Event()
    server = serve(lambda _: released.wait(60) and Reply())
    options = ("--slots", 2, "--duration", "10min", "--run-file", "r.sluice", "--json")
    process = start("load", server.url, *options, start_new_session=True)
    try:
        server.wait_for(2)
        assert sluiceway("control", "r.sluice", "pause").out == "Paused the load test.\n"
        assert sluiceway("control", "r.sluice", "status").out.startswith("Paused: load test 1")
        sluiceway("control", "r.sluice", "resume")
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert any("Press Ctrl+C again" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        assert json.loads(finish(process, 130).out)["statuses"] == {"stopped": 2}
    finally:
        released.set()
        process.kill()
