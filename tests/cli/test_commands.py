import csv
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import openpyxl
import psutil
import pytest

from tests.support.programs import (
    SAMPLES,
    SLUICEWAY,
    finish,
    job_file,
    lines_of,
    practice_server,
    sluiceway,
    start,
)
from tests.support.server import Reply


def test_results_and_exit_status(serve):
    server = serve(lambda request: Reply(404 if request.path == "/b" else 200, b"\xff\x00"))
    jobs = job_file(
        [f"{server.url}/b", {"id": "a1", "url": server.url, "priority": 1, "meta": {"row": 7}}]
    )
    first, second = lines_of(sluiceway("run", jobs, "--preset", "sequential", status=1).out)
    assert (
        first.items()
        >= {
            "id": "a1",
            "state": "succeeded",
            "error": None,
            "meta": {"row": 7},
            "body_base64": "/wA=",
            "attempts": 1,
        }.items()
    )
    assert (second["id"], second["status"], second["error"]["kind"]) == ("1:1", 404, "status")


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ("{broken", [], "jobs.jsonl:2: not valid JSON"),
        (
            '{"id": "a", "url": "http://localhost"}',
            [],
            "jobs.jsonl:2: the id 'a' is already used at jobs.jsonl:1",
        ),
        ('{"url": "nope"}', [], "jobs.jsonl:2: bad URL"),
        ('{"command": ["true"]}', [], "--allow-commands"),
        (
            '{"url": "http://localhost:1"}',
            ["-H", "Authorization: Bearer abc123"],
            "would go to both",
        ),
        ("", ["--rate", "0/s"], "--rate: '0/s'"),
        ("", ["absent.txt"], "absent.txt: no such file"),
        ("", ["--out", "absent/out.jsonl"], "cannot be written"),
        ("", ["--out", "jobs.jsonl"], "overwrite an input"),
        ("", ["--config", "bad.toml"], "bad.toml:2: lanes.a.slot"),
    ],
)
def test_bad_input_sends_nothing(serve, more, options, message):
    server = serve()
    Path("bad.toml").write_text("[lanes.a]\nslot = 1\n")
    Path("jobs.jsonl").write_text(f'{{"id": "a", "url": "{server.url}"}}\n{more}')
    assert message in sluiceway("run", "jobs.jsonl", *options, status=2).said
    assert not server.log


@pytest.mark.parametrize(("presses", "state"), [(1, "succeeded"), (2, "unknown")])
def test_ctrl_c(serve, presses, state):
    release = threading.Event()
    server = serve(lambda _: Reply(body=[release.wait(60)]))
    process = start("run", job_file([{"url": server.url, "method": "POST"}] * 9), "--slots", 2)
    server.wait_for(2)
    process.send_signal(signal.SIGINT)
    while "Ctrl+C again" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT) if presses == 2 else release.set()
    assert [result["state"] for result in lines_of(finish(process, 130).out)] == [state] * 2
    release.set()
    assert len(server.log) == 2


def test_help_loads_no_qt():
    said = subprocess.run(
        [sys.executable, "-X", "importtime", SLUICEWAY[1], "--help"], capture_output=True, text=True
    )
    assert "practice-server" in said.stdout
    assert "click" in said.stderr and "PySide6" not in said.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_window_points_to_run(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert "sluiceway run" in sluiceway(status=2).said


def test_a_spreadsheet_of_prompts_comes_back_as_one():
    source = SAMPLES / "prompts_awesome_chatgpt.csv"
    if not source.exists():
        pytest.skip("the samples are not here")
    Path("t.json").write_text(
        '{"model": "m", "messages": [{"role": "user", "content": "{{prompt}}"}]}'
    )
    with practice_server("--latency", "1ms") as url:
        sluiceway(
            "run",
            source,
            "--url",
            f"{url}/v1/chat/completions",
            "--template",
            "t.json",
            "--out",
            "o.xlsx",
        )
    header, *rows = openpyxl.load_workbook("o.xlsx").active.values
    assert header[:3] == ("act", "prompt", "answer") and len(rows) == 136
    assert all(row[1].split()[0] in row[2] for row in rows)


def test_exports(serve):
    bodies = {"/a": {"v": "=1+1"}, "/b": {"v": "x" * 40_000}}
    server = serve(lambda r: Reply(body=bodies[r.path]) if r.path in bodies else Reply(400))
    Path("in.csv").write_text("note,url\n" + "".join(f"@{n},{server.url}/{n}\n" for n in "acb"))
    sluiceway("run", "in.csv", "--run-file", "r", "--out", "o.csv", "--pick", "v", status=1)
    rows = list(csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines()))
    assert [(r["note"], r["state"], r["v"][:5]) for r in rows] == [
        ("'@a", "succeeded", "'=1+1"),
        ("'@c", "failed", ""),
        ("'@b", "succeeded", "xxxxx"),
    ]
    assert "too long for Excel" in sluiceway("export", "r", "--out", "o.xlsx", "--pick", "v").said
    assert openpyxl.load_workbook("o.xlsx").active["C2"].data_type == "s"
    sluiceway("export", "r", "--out", "again.jsonl", "--out-format", "failures")
    assert [job["url"] for job in lines_of(sluiceway("check", "again.jsonl").out)] == [
        f"{server.url}/c"
    ]
    batch = lines_of(sluiceway("export", "r", "--out-format", "openai-batch").out)
    assert (batch[0]["custom_id"], batch[0]["response"]["body"]) == ("1:1", bodies["/a"])


def test_commands_fill_their_slots_and_get_their_cell_as_one_argument():
    Path("in.csv").write_text("word\n" + "$(x) & y\n" * 12)
    command = """sh -c 'sleep 0.2; echo "$SLUICEWAY_SLOT:$0"' {{word}}"""
    results = lines_of(sluiceway("run", "in.csv", "--command", command, "--slots", 3).out)
    assert {result["body"] for result in results} == {f"{slot}:$(x) & y\n" for slot in range(3)}


def test_a_timed_out_command_leaves_no_child_alive():
    script = (
        "trap 'echo released; exit' TERM; (setsid sleep 300 & echo $!); sleep 300 & echo $!; wait"
    )
    jobs = job_file([{"command": ["sh", "-c", script], "timeout": 1}])
    [result] = lines_of(sluiceway("run", jobs, "--allow-commands", status=3).out)
    *children, last_word = result["body"].split()
    assert (last_word, len(children), result["error"]["kind"]) == ("released", 2, "timeout")
    assert not [
        p
        for p in psutil.process_iter(["status"])
        if str(p.pid) in children and p.info["status"] != "zombie"
    ]


def test_a_handler_class_has_an_instance_for_each_slot_and_can_follow_up():
    Path("agent.py").write_text(
        "import asyncio\nfrom sluiceway import current_job, phase\n"
        "class Agent:\n"
        "    async def run(self, row):\n"
        "        job = current_job()\n"
        "        with phase('search'):\n"
        "            await asyncio.sleep(0.1)\n"
        "        job.report_tokens(3, 4)\n"
        "        if row['q'] == 'more':\n"
        "            job.submit({'id': 'extra', 'input': {'q': 'last'}})\n"
        "        return [job.slot, id(self)]\n"
    )
    Path("in.csv").write_text("q\nmore\n" + "a\n" * 8)
    results = lines_of(
        sluiceway(
            "run", "in.csv", "--handler", "agent.py:Agent", "--slots", 3, "--run-file", "r"
        ).out
    )
    assert len(results) == 10 and len({result["body"] for result in results}) == 3
    assert results[0]["usage"] == {"input_tokens": 3, "output_tokens": 4}
    assert "search" in json.loads(sluiceway("explain", "r", "--json").out)["time_in_phases"]


def test_a_sync_handler_keeps_its_thread_and_cannot_print_into_the_results():
    Path("agent.py").write_text(
        "import sqlite3\nclass Agent:\n"
        "    def __init__(self):\n        self.db = sqlite3.connect(':memory:')\n"
        "    def run(self, row):\n        print('hi')\n        self.db.execute('SELECT 1')\n"
    )
    Path("in.csv").write_text("q\n" + "a\n" * 30)
    assert len(lines_of(sluiceway("run", "in.csv", "--handler", "agent.py:Agent").out)) == 30


def test_a_collection_takes_its_ids_from_a_column_of_its_data():
    schema = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
    item = {"name": "Get", "request": {"method": "GET", "url": "http://shop.test/{{sku}}"}}
    Path("c.json").write_text(json.dumps({"info": {"schema": schema}, "item": [item, item]}))
    Path("d.csv").write_text("sku\nA7\n")
    done = sluiceway("check", "c.json", "--data", "d.csv", "--id-column", "sku")
    assert [job["id"] for job in lines_of(done.out)] == ["A7:1", "A7:2"]
