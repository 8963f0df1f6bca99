"""What `load` says, keeps and exits with when the disk, the sender or the operator upsets it."""

import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

import pytest

from scheduler.cli import loading
from scheduler.cli.app import load
from scheduler.cli.console import catch_up
from scheduler.cli.load_plans import load_plan
from scheduler.load.experiment import Experiment
from scheduler.session.session import Session
from scheduler.store.changes import Changes
from tests.support.server import Reply

ONE_REQUEST = ("--rate", "1", "--duration", "0.1s")
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX files and signals")


@pytest.fixture
def loaded(capfd):
    def run(*words):
        plan = load_plan(load.make_context("load", [*words, "--run-file", "r.sluice"]).params)
        status = loading.load_in_terminal(plan, as_json=True)
        catch_up()
        out, said = capfd.readouterr()
        return status, json.loads(out), said

    return run


def test_a_test_that_a_full_disk_kept_out_of_its_file_does_not_pass(loaded, server, monkeypatch):
    write = Changes.write

    def write_until_loaded(changes, owner):
        if server.log:
            raise sqlite3.OperationalError("database or disk is full")
        write(changes, owner)

    monkeypatch.setattr(Changes, "write", write_until_loaded)
    status, result, said = loaded(server.url, *ONE_REQUEST)
    assert (status, result["succeeded"]) == (3, 1)
    assert "r.sluice lacks the end of load test 1: the disk is full" in said


@on_posix
def test_the_report_is_made_from_where_a_removed_run_file_was_saved(loaded, serve):
    def remove_it(_):
        os.remove("r.sluice")
        return Reply()

    status, _, _ = loaded(serve(remove_it).url, *ONE_REQUEST, "--out", "r.jsonl")
    assert status == 0 and json.loads(Path("r.jsonl").read_text())["status"] == 200


@on_posix
def test_an_interrupt_as_the_run_closes_loses_no_result(loaded, server, monkeypatch):
    close = Session.close

    async def interrupted(session):
        signal.raise_signal(signal.SIGINT)
        await close(session)

    monkeypatch.setattr(Session, "close", interrupted)
    status, result, _ = loaded(server.url, *ONE_REQUEST)
    assert (status, result["sent"]) == (0, 1)


def test_a_sweep_that_a_fault_of_ours_ends_does_not_pass_by_its_first_step(
    loaded, server, monkeypatch
):
    run_step = Experiment._run_step

    async def only_the_first(experiment, engine):
        if server.log:
            raise ZeroDivisionError
        await run_step(experiment, engine)

    monkeypatch.setattr(Experiment, "_run_step", only_the_first)
    sweep = ("--sweep-rates", "10,20", "--duration", "0.1s", "--threshold", "p95 < 1min")
    status, result, _ = loaded(server.url, *sweep)
    assert (status, result["breaches"]) == (1, [])


def test_a_full_standard_output_leaves_the_report(loaded, server, monkeypatch):
    def refuse(*_):
        raise OSError("no space left on device")

    monkeypatch.setattr(loading, "print_result", refuse)
    with pytest.raises(OSError, match="no space"):
        loaded(server.url, *ONE_REQUEST, "--out", "r.html")
    assert "200 OK" in Path("r.html").read_text("utf-8")
