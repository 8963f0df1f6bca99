"""Commands end with their owner, and no failure around one hangs or leaves it running."""

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from scheduler.model.errors import InputError
from scheduler.model.masking import Masker
from scheduler.senders.command.processes import Launch, Stop, run_process
from scheduler.senders.http import short_tokens
from scheduler.senders.http.short_tokens import ShortTokens
from sluiceway import Dispatcher, JobFailed
from tests.support.programs import ROOT, eventually, job_file, start
from tests.support.trees import await_end_of, is_alive, listed_pids, stubborn_tree, trees

LIBRARY_SCRIPT = """
import os, sys, sluiceway
with sluiceway.BlockingDispatcher() as dispatcher:
    dispatcher.submit(dict(command=["true"])).result()
    {before}
    job = dispatcher.submit(dict(command=sys.argv[1:]))
    sys.stdin.readline()
    {after}
    print(flush=True)
    job.result()
"""
FORK = "if os.fork() == 0: os.read(0, 1); os._exit(0)"
KILL_GUARDIAN = (
    "import psutil; [guardian] = psutil.Process().children(); guardian.kill(); "
    "os.waitid(os.P_PID, guardian.pid, os.WEXITED | os.WNOWAIT)"
)
SCRIPTS = {
    "plain": ("", ""),
    "frozen": ("", ""),
    "that has forked": ("", FORK),
    "whose guardian was killed": (KILL_GUARDIAN, ""),
    "that finds processes as on macOS": (
        "from scheduler.senders.command import guardian, process_trees; "
        "process_trees._guardian = guardian.Guardian('ps')",
        "",
    ),
}


def kill(owner):
    owner.kill()
    owner.wait()


def test_a_resumed_run_never_shares_its_slots_with_the_killed_one():
    jobs = job_file([{"command": stubborn_tree()}] * 6)
    first = start("run", jobs, "--allow-commands", "--slots", 3, "--run-file", "r")
    with first, trees(3) as earlier:
        kill(first)
        with start("resume", "r") as second, trees(3) as later:
            still_alive = list(filter(is_alive, earlier))
            kill(second)
            assert not still_alive
            await_end_of(later)


@pytest.mark.parametrize("kind", SCRIPTS)
def test_commands_end_with_a_script(kind, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = LIBRARY_SCRIPT.format(before=SCRIPTS[kind][0], after=SCRIPTS[kind][1])
    if kind == "frozen":
        script = "import sys; sys.frozen, sys.executable = True, '/bin/false'" + script
    command = [sys.executable, "-c", script, *stubborn_tree()]
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as owner,
        trees(1) as processes,
    ):
        owner.stdin.write(b"\n")
        owner.stdout.readline()
        kill(owner)
        await_end_of(processes)


def test_a_token_command_ends_with_its_owner(serve):
    command = '["sh", "-c", "sleep 100 & echo $! $$ > pids; wait"]'
    Path("s.toml").write_text(f'[lanes."*"]\ntoken_command = {command}\n')
    owner = start("run", job_file([serve().url]), "--config", "s.toml")
    with owner, trees(1, size=2) as processes:
        kill(owner)
        await_end_of(processes)


def test_a_killed_script_never_reaches_its_next_line(monkeypatch):
    real_kill = psutil.Process.kill

    def kill_and_see_it_end(process):
        real_kill(process)
        await_end_of([process])

    monkeypatch.setattr(psutil.Process, "kill", kill_and_see_it_end)
    # Six shells deep, so that hardly any other order is right by chance.
    Path("nest").write_text(
        "if [ $1 = 0 ]; then echo started; exec sleep 100; fi; sh nest $(($1 - 1)); : > went-on"
    )
    stop = Stop()
    launch = Launch(["sh", "nest", "6"], None, {}, 100)
    assert run_process(launch, stop, lambda _: stop.set_without_grace()).code < 0
    assert not Path("went-on").exists()


def test_a_daemon_left_by_a_finished_command_is_spared():
    daemon = ["sh", "-c", "sleep 100 > /dev/null 2>&1 & echo $! > daemon"]
    jobs = job_file([{"command": daemon}, {"command": stubborn_tree()}])
    with start("run", jobs, "--allow-commands", "--slots", 1) as owner, trees(1) as processes:
        left = psutil.Process(int(Path("daemon").read_text()))
        helpers = psutil.Process(owner.pid).children()
        kill(owner)
        await_end_of([*processes, *helpers])
    assert left.status() == psutil.STATUS_SLEEPING
    left.kill()


@pytest.mark.parametrize("allowed", range(4))
async def test_a_command_does_not_start_without_its_threads(allowed, monkeypatch):
    real_start, starts = threading.Thread.start, iter(range(allowed))

    def start_thread(thread):
        if next(starts, None) is None:
            raise RuntimeError("can't start new thread")
        real_start(thread)

    async with Dispatcher(slots=1, retries=0) as dispatcher:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", start_thread)
            job = dispatcher.submit({"command": ["touch", "ran"]})
            with pytest.raises(JobFailed, match=r"cannot start touch: .* no more threads"):
                await job
        await dispatcher.submit({"command": ["true"]})
    assert job.state == "failed" and not Path("ran").exists()


async def test_a_command_that_the_system_cannot_be_given_fails_unstarted():
    async with Dispatcher(env={"NAME": "a\0b"}) as dispatcher:
        job = dispatcher.submit({"command": ["true"]})
        with pytest.raises(JobFailed, match="cannot start true"):
            await job
    assert job.state == "failed"


async def test_a_token_is_taken_though_a_child_keeps_the_pipes_open(monkeypatch):
    monkeypatch.setattr(short_tokens, "_COMMAND_TIMEOUT", 20)
    command = ["sh", "-c", "sleep 100 2> /dev/null & echo $! > pids; echo abc"]
    fetch = asyncio.create_task(ShortTokens(Masker()).get(command))
    await asyncio.wait([fetch])
    with trees(1, size=1) as [agent]:
        assert fetch.result().text == "abc" and is_alive(agent)


async def test_a_hanging_token_command_runs_once_and_is_killed_with_its_children(monkeypatch):
    monkeypatch.setattr(short_tokens, "_COMMAND_TIMEOUT", 1.5)
    tokens, command = ShortTokens(Masker()), ["sh", "-c", "sleep 100 & echo $! $$ >> pids; wait"]
    impatient = asyncio.create_task(tokens.get(command))
    await asyncio.to_thread(eventually, listed_pids)
    impatient.cancel()
    with trees(1, size=2) as processes:
        errors = await asyncio.gather(*(tokens.get(command) for _ in "abc"), return_exceptions=True)
        assert all(isinstance(e, InputError) and "took more than" in str(e) for e in errors)
        await_end_of(processes)
    assert not listed_pids()


async def test_a_hanging_token_command_delays_no_other_and_ends_on_closing(serve):
    stuck, other = serve().url, serve().url
    hangs = ["sh", "-c", "echo $$ > pids; exec sleep 100"]
    lanes = {
        "stuck": {"base_url": stuck, "token_command": hangs},
        "other": {"base_url": other, "token_command": ["echo", "abc"]},
    }
    with contextlib.ExitStack() as stack:
        async with Dispatcher(lanes=lanes) as dispatcher:
            hanging = dispatcher.submit({"url": stuck, "lane": "stuck"})
            await asyncio.to_thread(eventually, listed_pids)
            processes = stack.enter_context(trees(1, size=1))
            await asyncio.wait_for(dispatcher.submit({"url": other, "lane": "other"}), 20)
            hanging.cancel()
            assert all(map(is_alive, processes))
        await_end_of(processes)


async def test_a_token_command_can_still_ask_at_the_terminal():
    command = [sys.executable, "-IS", "-c", "import os; print('session', os.getsid(0))"]
    assert (await ShortTokens(Masker()).get(command)).text == f"session {os.getsid(0)}"


TOKEN_OWNER = """
import sys
from scheduler.senders.command import guardian, process_trees, processes
if sys.argv[1] == "ps":
    process_trees._terminal_guardian = guardian.Guardian("ps", spares_daemons=True)
stop = processes.Stop()
processes._start_thread(lambda: (sys.stdin.buffer.raw.read(1), stop.set()))
processes.run_process(processes.Launch(sys.argv[2:], None, {}, 100, keeps_terminal=True), stop)
"""
DETACHES = """
import os, time
open("daemon", "w").write(str(os.getpid()))
os.setsid()
print(os.getpid(), file=open("pids", "a"), flush=True)
time.sleep(100)
"""


@pytest.mark.parametrize("end", ["stop", "kill", "ps"])
def test_a_daemon_that_a_token_command_detached_is_spared(end, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = '"$0" -IS -c "$1" & sleep 100 & echo $! $$ >> pids; wait'
    command = [sys.executable, "-c", TOKEN_OWNER, end, "sh", "-c", script, sys.executable, DETACHES]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as owner, trees(1, size=3) as processes:
        daemon = psutil.Process(int(Path("daemon").read_text()))
        helpers = psutil.Process(owner.pid).children()
        if end == "stop":
            owner.communicate()
        kill(owner)
        await_end_of({*processes, *helpers} - {daemon})
        eventually(lambda: daemon.status() == psutil.STATUS_SLEEPING)


async def test_a_parent_is_asked_to_end_before_its_children(monkeypatch):
    script = 'echo $$ >> pids; [ $1 = 0 ] && exec sleep 100; sh -c "$0" "$0" $(($1 - 1)) & wait'
    launch, stop = Launch(["sh", "-c", script, script, "5"], None, {}, 100), Stop()
    asked, real = [], psutil.Process.terminate
    monkeypatch.setattr(psutil.Process, "terminate", lambda p: (asked.append(p.pid), real(p)))
    running = asyncio.get_running_loop().run_in_executor(None, run_process, launch, stop)
    with trees(1, size=6) as processes:
        stop.set()
        await running
    assert asked == [process.pid for process in processes]
