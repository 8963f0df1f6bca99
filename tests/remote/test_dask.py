import os
import signal
import sqlite3
from collections import Counter
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from tests.support.programs import ROOT, eventually, finish, job_file, lines_of, sluiceway, start


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"PYTHONPATH": str(ROOT)}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster) as made,
    ):
        yield made


def test_a_handler_runs_remotely(client):
    Path("h.py").write_text(
        "import os, sluiceway\nasync def go(row):\n"
        "    return [row['a'], sluiceway.current_job().id, os.getpid()]\n"
    )
    Path("in.csv").write_text("a\nx\n")
    [result] = lines_of(
        sluiceway(
            "run", "in.csv", "--handler", "h.py:go", "--workers", client.scheduler.address
        ).out
    )
    assert result["body"] in [f'["x","1:1",{pid}]' for pid in client.run(os.getpid).values()]


def test_a_timeout_ends_a_remote_command(client):
    jobs = job_file([{"command": ["sh", "-c", "echo $$; exec sleep 300"], "timeout": 3}])
    [result] = lines_of(
        sluiceway(
            "run", jobs, "--allow-commands", "--workers", client.scheduler.address, status=3
        ).out
    )
    assert result["error"]["kind"] == "timeout" and not psutil.pid_exists(int(result["body"]))


def test_a_killed_worker_repeats_nothing(client, tmp_path):
    (ran := tmp_path / "ran").touch()
    jobs = job_file([{"command": ["sh", "-c", f"echo $SLUICEWAY_JOB_ID >> {ran}; sleep 0.3"]}] * 40)
    process = start(
        "run",
        jobs,
        "--allow-commands",
        "--slots",
        4,
        "--run-file",
        "r",
        "--workers",
        client.scheduler.address,
    )
    victim = min(client.run(os.getpid).values())
    eventually(lambda: len(ran.read_text().split()) >= 15 and psutil.Process(victim).children())
    os.kill(victim, signal.SIGKILL)
    results = lines_of(finish(process, 3).out)
    assert len(results) == len({result["id"] for result in results}) == 40
    assert set(Counter(ran.read_text().split()).values()) == {1}
    assert 1 <= Counter(result["state"] for result in results)["unknown"] <= 4
    assert (
        sqlite3.connect("r")
        .execute("SELECT count(DISTINCT worker) FROM attempts WHERE worker != ''")
        .fetchone()[0]
        >= 2
    )
