import contextlib
import os
import signal
import sqlite3
from collections import Counter
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from tests.support.programs import ROOT, eventually, finish, job_file, lines_of, sluiceway, start
from tests.support.trees import await_end_of, stubborn_tree, trees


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


def has_a_sleeper(pid):
    with contextlib.suppress(psutil.Error):
        return any(child.name() == "sleep" for child in psutil.Process(pid).children(True))


def test_an_exception_that_cannot_be_pickled_is_a_plain_failure(client):
    Path("h.py").write_text(
        "class Odd(Exception):\n    def __init__(self, *, code):\n        super().__init__(code)\n"
        "def go(row):\n    raise Odd(code=7)\n"
    )
    Path("in.csv").write_text("a\nx\n")
    options = ["--handler", "h.py:go", "--workers", client.scheduler.address]
    [result] = lines_of(sluiceway("run", "in.csv", *options, status=1).out)
    assert (result["state"], result["error"]["message"]) == ("failed", "Odd: 7")


def test_remote_commands_end_with_their_dispatcher(client):
    jobs = job_file([{"command": stubborn_tree()}] * 3)
    owner = start("run", jobs, "--allow-commands", "--workers", client.scheduler.address)
    with trees(3) as processes:
        owner.kill()
        owner.communicate()
        await_end_of(processes)


def test_a_killed_workers_command_ends_with_its_children(client):
    jobs = job_file([{"command": stubborn_tree()}])
    owner = start("run", jobs, "--allow-commands", "--workers", client.scheduler.address)
    with trees(1) as processes:
        workers = client.run(os.getpid).values()
        next(p for each in processes for p in each.parents() if p.pid in workers).kill()
        await_end_of(processes)
    assert [result["state"] for result in lines_of(finish(owner, 3).out)] == ["unknown"]


def test_a_killed_worker_repeats_nothing(client, tmp_path):
    client.wait_for_workers(2)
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
    eventually(lambda: len(ran.read_text().split()) >= 15 and has_a_sleeper(victim))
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
