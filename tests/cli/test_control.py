"""`sluiceway control`, on runs in other processes, judged by the server's log."""

import json
import signal
import sys
from pathlib import Path

import pytest

from tests.support.batch import JOBS, SLOTS, Batch
from tests.support.live import LiveRun, status
from tests.support.programs import eventually, finish, job_file, lines_of, sluiceway
from tests.support.server import Reply, fullest

FIELDS = {"state", "waiting", "active", "succeeded", "failed", "cancelled", "unknown"}
FIELDS |= {"seconds_left", "waiting_for", "lanes"}


def control(*arguments, status=0):
    return sluiceway("control", "r.sluice", *arguments, status=status)


def test_pause_priority_and_slots_reach_the_server(serve):
    with LiveRun(serve, 30) as run:
        assert control("pause").out == "Paused the run.\n"
        run.answer(1)
        paused = eventually(lambda: (now := status())["succeeded"] == 1 and now)
        assert paused.keys() >= FIELDS
        assert (paused["state"], paused["waiting"], paused["seconds_left"]) == ("paused", 29, None)
        control("prioritize", "j29", "j20", "--priority", 1)
        control("cancel", "j1")
        assert run.server.paths == ["/0"]
        control("resume")
        run.answer(2)
        run.server.wait_for(4)
        assert (run.server.paths[1:], run.server.most_open) == (["/20", "/29", "/2"], 1)
        control("set", "--slots", 5)
        run.server.wait_for(8)
        assert "Running: 21 waiting, 5 active, 3 succeeded, 1 cancelled." in control("status").out
        done = run.finish(status=1)
    assert (run.server.most_open, len(set(run.server.paths)), len(run.server.log)) == (5, 29, 29)
    assert "Paused the run.\n" in done.said and "Set the run: slots 5, was 1.\n" in done.said
    assert len(lines_of(done.out)) == 30


def test_a_lanes_rate_is_set_and_cleared_and_its_pause_does_not_end_the_run(serve):
    with LiveRun(serve, 12) as run:
        [lane] = [each["name"] for each in status()["lanes"]]
        control("pause", "--lane", lane)
        control("set", "--lane", lane, "--rate", "3/min")
        run.answer(12)
        eventually(lambda: status()["state"] == "paused" and status()["active"] == 0)
        control("resume", "--lane", lane)
        held_back = eventually(lambda: "3/min" in (now := status())["waiting_for"] and now)
        assert held_back["lanes"][0]["rates"] == ["3/min"] and held_back["seconds_left"] > 100
        assert fullest(run.server.times[1:], 60) <= 3
        control("set", "--lane", lane, "--clear", "rate")
        run.finish()
    assert len(run.server.log) == 12


def test_what_cannot_be_done_is_refused_in_the_users_words(serve):
    refusals = {
        ("set",): "name a limit",
        ("set", "--rate", "fast"): "error: --rate: ",
        ("set", "--clear", "slots"): "needs a number of slots",
        ("set", "--lane", "*", "--budget", 5): "--budget: it belongs to the whole run",
        ("pause", "--lane", "typo"): "no lane named 'typo'",
        ("cancel", "j1", "j99"): "no job with the id 'j99', so nothing was changed",
    }
    with LiveRun(serve, 3) as run:
        for arguments, says in refusals.items():
            assert says in control(*arguments, status=2).said
        assert "its state is queued" in control("retry", "j2", status=1).said
        assert "sluiceway control r.sluice" in sluiceway("resume", "r.sluice", status=2).said
        run.finish()
    assert run.server.paths == ["/0", "/1", "/2"]
    assert "not live" in control("pause", status=2).said
    assert "no such file" in sluiceway("control", "absent", "status", status=2).said


def test_a_retried_job_has_one_line_in_the_results(serve):
    def fail_once(request):
        return Reply(404 if len(run.server.log) == 1 else 200)

    with LiveRun(serve, 2, "--out", "out.jsonl", reply=fail_once) as run:
        run.answer(1)
        run.server.wait_for(2)
        assert control("retry", "j0").out == "Retried 1 job (j0).\n"
        run.finish()
    results = lines_of(Path("out.jsonl").read_text())
    assert [(each["id"], each["state"]) for each in results] == [
        ("j0", "succeeded"),
        ("j1", "succeeded"),
    ]


def test_an_export_over_the_runs_own_results_loses_none(serve):
    with LiveRun(serve, 5, "--out", "out.jsonl") as run:
        sluiceway("export", "r.sluice", "--out", "out.jsonl")
        run.finish()
    assert len(lines_of(Path("out.jsonl").read_text())) == 5


def test_status_tells_of_a_run_whose_owner_died_and_leaves_it_as_it_was(serve):
    (batch := Batch(serve)).crash("r.sluice")
    left = status()
    assert (left["state"], left["live"], left["active"]) == ("held", False, 0)
    assert (left["succeeded"], left["waiting"], left["seconds_left"]) == (20, JOBS - 20, None)
    assert f"{SLOTS} jobs in flight" in left["waiting_for"]
    assert "sluiceway resume r.sluice" in control("resume", status=2).said
    sluiceway("resume", "r.sluice", status=3)
    assert (status()["state"], status()["unknown"]) == ("held", SLOTS)
    batch.assert_sent_once_each()


def test_status_of_a_finished_run(serve):
    sluiceway("run", job_file([serve().url] * 2), "--run-file", "r.sluice")
    report = json.loads(control("status", "--json").out)
    assert (report["state"], report["succeeded"], report["seconds_left"]) == ("finished", 2, 0)
    assert control("status").out.startswith("Finished, not live: 0 waiting, 0 active, 2 succeeded.")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal")
def test_a_paused_run_ends_on_an_interrupt_and_resumes(serve):
    with LiveRun(serve, 3) as run:
        control("pause")
        run.answer(3)
        eventually(lambda: status()["succeeded"] == 1)
        run.process.send_signal(signal.SIGINT)
        assert "To carry on" in finish(run.process, 130).said
    assert status()["state"] == "paused"
    sluiceway("resume", "r.sluice")
    assert run.server.paths == ["/0", "/1", "/2"]
