"""The library behaves as the terminal does, and as users of asyncio and httpx expect."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import httpx
import pytest

from scheduler.api import commands, queries
from scheduler.api.selections import Ids
from scheduler.model.inputs import Input
from scheduler.session.attaching import attach
from scheduler.session.offline import list_runs
from sluiceway import BlockingDispatcher, Dispatcher, JobFailed
from tests.support.live import status
from tests.support.programs import ROOT, eventually, job_file, lines_of, sluiceway
from tests.support.server import Reply, free_port


async def test_a_budget_with_no_prices_is_refused_whenever_it_is_set(serve):
    url = serve().url
    async with Dispatcher(budget=1) as dispatcher:
        for work in (url, lambda: 1):
            with pytest.raises(ValueError, match="a budget needs prices"):
                dispatcher.submit(work)
    async with Dispatcher() as dispatcher:
        job = dispatcher.submit(url)
        with pytest.raises(ValueError, match="a budget needs prices"):
            dispatcher.set_limits(budget=1)
        assert (await job).status_code == 200


async def test_metrics_are_served_with_no_run_file():
    port = free_port()
    async with Dispatcher(metrics=str(port)) as dispatcher:
        await asyncio.gather(*(dispatcher.submit(lambda: 1) for _ in range(3)))
        await dispatcher.join()
        with pytest.raises(ValueError, match="not a port"):
            dispatcher.set_limits(metrics="nowhere")
        reply = await asyncio.to_thread(urllib.request.urlopen, f"http://127.0.0.1:{port}/metrics")
        text = reply.read().decode()
    assert 'sluiceway_attempts_total{result="succeeded"} 3.0' in text
    assert 'sluiceway_jobs{state="succeeded"} 3.0' in text
    async with Dispatcher(metrics=str(port)):
        pass  # The port was free at once.
    assert dispatcher.run_file is None and not await list_runs([])


async def test_asyncio_takes_jobs_as_it_takes_futures():
    async def fail():
        raise KeyError("no")

    async with Dispatcher(slots=3) as dispatcher:
        slow, quick = dispatcher.submit(asyncio.Event().wait), dispatcher.submit(lambda: 7)
        assert await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED) == (
            {quick},
            {slow},
        )
        assert await asyncio.wait([slow], timeout=0.01) == (set(), {slow})
        with pytest.raises(asyncio.InvalidStateError):
            slow.exception()
        failing = dispatcher.submit(fail)
        done, _ = await asyncio.wait([slow, failing], return_when=asyncio.FIRST_EXCEPTION)
        assert done == {failing} and isinstance(failing.exception(), KeyError)
        assert [await each for each in asyncio.as_completed([quick])] == [7]
        slow.cancel()
        await asyncio.wait([slow, quick])
        assert (slow.cancelled(), quick.cancelled(), quick.exception()) == (True, False, None)


async def test_a_response_has_the_url_that_a_redirect_led_to(serve):
    moved = Reply(301, headers={"location": "/there?a=1"})
    server = serve(lambda request: moved if request.path == "/here" else Reply())
    async with Dispatcher() as dispatcher:
        for here in (f"{server.url}/here", httpx.URL(f"{server.url}/here")):
            assert (await dispatcher.submit(here)).url == f"{server.url}/there?a=1"


async def test_a_responses_text_is_what_an_export_would_hold(serve):
    headers = {"content-type": "text/plain; charset=iso-8859-1"}
    bodies = {"/latin": "Crème".encode("latin-1"), "/mislabelled": "Crème".encode()}
    server = serve(lambda request: Reply(body=bodies[request.path], headers=headers))
    async with Dispatcher() as dispatcher:
        for path in bodies:
            assert (await dispatcher.submit(server.url + path)).text == "Crème"


async def test_none_is_the_same_as_leaving_an_argument_out(serve):
    names = ("id", "priority", "lane", "timeout", "tokens", "requests", "repeatable", "on_done")
    nothing, url = dict.fromkeys(names), serve().url
    settings = dict.fromkeys(("preset", "config", "executor", "run_file", "retries", "headers"))
    async with Dispatcher(None, None, **settings) as dispatcher:
        call, request = (
            dispatcher.submit(lambda: 1, **nothing),
            await dispatcher.put(url, **nothing),
        )
        line = dispatcher.submit({"url": url, "id": "own"}, **nothing)
        assert (await call, (await request).status_code) == (1, 200)
        assert [call.id, request.id, line.id] == ["1", "2", "own"]


def test_a_script_with_a_run_file_is_steered_from_a_terminal(serve):
    go, order = threading.Event(), []
    with BlockingDispatcher(slots=1, run_file="r.sluice") as dispatcher:
        dispatcher.submit(lambda: go.wait(60), id="first")
        jobs = {n: dispatcher.submit(lambda n=n: order.append(n), id=n) for n in "abc"}
        sluiceway("control", "r.sluice", "prioritize", "c", "--priority", 1)
        sluiceway("control", "r.sluice", "cancel", "a")
        assert (status()["state"], status()["waiting"]) == ("running", 2)
        go.set()
    assert order == ["c", "b"] and jobs["a"].cancelled()
    assert (status()["state"], status()["succeeded"]) == ("finished", 3)
    assert status()["waiting_for"] == "Nothing is waiting."
    assert len(lines_of(sluiceway("export", dispatcher.run_file).out)) == 4


async def test_a_script_waits_for_what_an_operator_adds_or_retries_and_counts_it_once(serve):
    server = serve(lambda _: Reply(404 if len(server.log) == 1 else 200))
    async with Dispatcher(run_file=True) as dispatcher:
        with pytest.raises(JobFailed):
            await dispatcher.submit(server.url, id="a")
        [listed] = await list_runs([])
        assert listed.is_live and listed.saved.path == dispatcher.run_file.resolve()
        control = await attach(dispatcher.run_file)
        await control.apply(commands.Pause())
        await control.apply(commands.Retry(Ids(["a"])))
        await control.apply(commands.AddJobs([Input.of(job_file([server.url] * 2))]))
        dispatcher.submit(lambda: 1)
        with pytest.raises(ValueError, match="a function of the script"):
            await control.query(queries.JobText(3))
        await control.close()
        dispatcher.resume()
    stats = dispatcher.stats()
    assert (stats.succeeded, stats.failed, len(server.log)) == (4, 0, 4)


async def test_a_run_file_needs_async_with_and_never_replaces_a_run():
    with pytest.raises(RuntimeError, match="async with"):
        Dispatcher(run_file=True).submit(lambda: 1)
    async with Dispatcher(run_file=Path("r.sluice")) as dispatcher:
        dispatcher.submit(lambda: 1)
    with pytest.raises(ValueError, match="already holds a run"):
        async with Dispatcher(run_file="r.sluice"):
            pytest.fail("it was entered")


def test_a_dead_scripts_requests_are_resumed_and_its_functions_reach_no_handler(serve):
    server = serve()
    Path("h.py").write_text("def handle(row):\n    open('called', 'w').close()\n")
    script = f"""
import asyncio, os, sluiceway
async def main():
    async with sluiceway.Dispatcher(run_file="r.sluice", handler="h.py:handle") as dispatcher:
        dispatcher.pause()
        dispatcher.submit(lambda: 1)
        dispatcher.submit("{server.url}")
        await dispatcher._recording.control.session.record()
        os._exit(0)
asyncio.run(main())
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert "may have had more jobs" in sluiceway("resume", "r.sluice", status=1).said
    function, request = lines_of(sluiceway("export", "r.sluice").out)
    assert "run that script again" in function["error"]["message"]
    assert (request["state"], len(server.log), Path("called").exists()) == ("succeeded", 1, False)


@pytest.mark.parametrize("blocking", [False, True])
def test_a_script_that_raises_leaves_its_requests_to_be_resumed(serve, blocking):
    go = threading.Event()
    server = serve(lambda _: go.wait(30) and Reply())

    def submit_four(dispatcher):
        jobs.extend(
            dispatcher.submit({"url": f"{server.url}/{n}", "method": "POST"}) for n in range(4)
        )

    async def main():
        async with Dispatcher(slots=1, run_file="r.sluice") as dispatcher:
            submit_four(dispatcher)
            await asyncio.to_thread(server.wait_for, 1)
            raise KeyError

    jobs = []
    with pytest.raises(KeyError):
        if not blocking:
            asyncio.run(main())
        with BlockingDispatcher(slots=1, run_file="r.sluice") as dispatcher:
            submit_four(dispatcher)
            server.wait_for(1)
            raise KeyError
    go.set()
    assert all(job.done() for job in jobs) and (status()["waiting"], status()["unknown"]) == (3, 1)
    sluiceway("resume", "r.sluice", status=3)
    assert server.paths == ["/0", "/1", "/2", "/3"]


async def test_a_script_whose_disk_is_full_can_still_leave(serve, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with pytest.raises(KeyError):
        async with asyncio.timeout(30), Dispatcher(run_file=True) as dispatcher:
            monkeypatch.setattr("scheduler.store.changes.Changes.write", full)
            job = dispatcher.submit(lambda: 1, repeatable=True)
            await dispatcher._engine.until(lambda: "full" in dispatcher.stats().waiting_for)
            raise KeyError(job)


async def test_a_recorded_scripts_ids_name_one_job_wherever_it_has_moved_to(monkeypatch):
    async with Dispatcher(run_file="r.sluice", max_queue=3) as dispatcher:
        dispatcher.pause()
        jobs = [dispatcher.submit(lambda: 1, id="2"), dispatcher.submit(lambda: 2)]
        assert [job.id for job in jobs] == ["2", "2-2"]
        for id in ("2", "\ud800"):
            with pytest.raises(ValueError):
                dispatcher.submit(lambda: 3, id=id)
        Path("elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        control = await attach(dispatcher.run_file)
        await control.apply(commands.AddJobs([Input.of(job_file(["http://127.0.0.1:1/"]))]))
        putting = asyncio.ensure_future(dispatcher.put(lambda: 4))
        await control.apply(commands.Cancel(Ids(["1:1"])))
        await asyncio.wait_for(putting, 30)
        await control.close()
        dispatcher.resume()


async def test_a_pause_is_logged_when_asyncio_wait_is_kept_waiting(caplog):
    async with Dispatcher() as dispatcher:
        dispatcher.pause()
        waiting = asyncio.ensure_future(asyncio.wait([dispatcher.submit(lambda: 1)]))
        await asyncio.to_thread(
            eventually, lambda: "Work is waiting. The run is paused" in caplog.text
        )
        dispatcher.resume()
        await waiting
