"""Order, undo, keys and what survives a restart, through `Control` and by the server's log."""

import asyncio
import random
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.api.selections import Filter, Ranges
from scheduler.core import jobs as job_table
from scheduler.core.jobs import JOB_MASK
from scheduler.core.queue import RankedQueue
from scheduler.core.retry import Policy
from scheduler.core.states import BACKOFF, State
from scheduler.model.inputs import Input
from scheduler.session import undo
from scheduler.session.opening import open_run
from scheduler.session.studies import study_file
from tests.support.programs import job_file
from tests.support.server import RESET, Reply

RUN = Path("r.sluice")
NOWHERE = "http://127.0.0.1:1/"
OLD, NEW = "sk-old-0123456789abcdef", "sk-new-0123456789abcdef"


@pytest.fixture
async def opened():
    controls = []

    async def open_one(jobs=(), *, plan=None, pause=True, keys=None, **settings):
        plan = plan or Plan(settings={"slots": 1} | settings, run_file=RUN, in_window=True)
        controls.append(control := await open_run(plan))
        if jobs:
            await control.apply(
                commands.AddJobs([Input.of(job_file(jobs))], keys=keys or {}, pause=pause)
            )
        return control

    yield open_one
    for control in controls:
        await control.close()


def urls(server, count, **more):
    return [{"url": f"{server.url}/{n}", **more} for n in range(count)]


def order(control):
    lanes = control.session.engine.core.lanes
    return [rank & JOB_MASK for rank in sorted(rank for lane in lanes for rank in lane.queue)]


def places(control):
    table, moved = control.session.engine.core.jobs, control.session.recorder.facts.moved
    return [list(each) for each in (table.state, table.priority, table.position, moved)]


def until(control, condition):
    return asyncio.wait_for(control.session.engine.until(condition), 20)


async def finish(control):
    await control.apply(commands.Resume())
    return (await control.query(queries.Stopped())).counts


def crashed_copy(**plan):
    """What a crash at this moment would leave."""
    for suffix in ("", "-wal"):
        shutil.copy(f"{RUN}{suffix}", f"copy.sluice{suffix}")
    return Plan(run_file=Path("copy.sluice"), reopen=True, **plan)


def test_a_queue_that_is_changed_in_bulk_stays_sorted():
    dice, queue, model = random.Random(0), RankedQueue(), set()
    for _ in range(60):
        first, count = dice.randrange(20_000), dice.choice([3, 50, 3000])
        ranks = set(range(first, first + count * dice.choice([1, 7]), dice.choice([1, 5])))
        if dice.random() < 0.6:
            queue.extend(sorted(ranks - model))
            model |= ranks
        else:
            queue.remove_many(sorted(ranks & model))
            model -= ranks
        assert (list(queue), queue.size) == (sorted(model), len(model))


@pytest.mark.parametrize(("aging", "gap"), [(None, 64), ("10ms", 64), (None, 1)])
async def test_any_commands_give_the_asked_order_and_undo_gives_back_exact_places(
    opened, monkeypatch, aging, gap
):
    dice = random.Random(gap)
    with monkeypatch.context() as patch:
        patch.setattr(job_table, "GAP", gap)  # Earlier versions left no gaps.
        jobs = [{"url": NOWHERE, "lane": f"l{n % 3}", "priority": 5 + n % 2} for n in range(200)]
        control = await opened(jobs, aging=aging)
    core, history = control.session.engine.core, [(places(control), order(control))]
    for _ in range(40):
        expected, roll = order(control), dice.random()
        chosen = dice.sample(expected, dice.choice([1, 5, len(expected) // 2]))
        rest = [job for job in expected if job not in chosen]
        if roll < 0.65:
            anchor, after = dice.choice([rest[0], rest[3], rest[-1]]), dice.random() < 0.5
            await control.apply(commands.MoveBefore(Ranges.of(chosen), anchor, after))
            at = rest.index(anchor) + after
            assert order(control) == rest[:at] + chosen + rest[at:]
            assert {core.jobs.priority[job] for job in chosen} == {core.jobs.priority[anchor]}
            moved, was_moved = places(control)[3], history[-1][0][3]
            was_behind = expected[expected.index(anchor) :]
            assert [moved[j] for j in chosen] == [1 if j in was_behind else -1 for j in chosen]
            assert [moved[j] for j in rest] == [was_moved[j] for j in rest]
        elif roll < 0.8:
            await control.apply(commands.Move(Ranges.of(chosen), to_front=roll < 0.72))
            assert order(control) == (chosen + rest if roll < 0.72 else rest + chosen)
        elif roll < 0.9:
            await control.apply(commands.Reprioritize(Ranges.of(chosen), dice.randint(4, 7)))
        else:
            await control.apply(commands.Cancel(Ranges.of(chosen[:5])))
        history.append((places(control), order(control)))
    for command, states in [(commands.Undo(), history[-2::-1]), (commands.Redo(), history[1:])]:
        for state in states:
            await control.apply(command)
            assert (places(control), order(control)) == state
    tally = Counter(zip(core.jobs.lane, core.jobs.state, strict=True))
    assert list(core.jobs.lane_counts) == [tally[lane, s] for lane in range(3) for s in State]
    assert core.backlog.by_priority == Counter(core.jobs.priority[j] for j in order(control))
    assert (await control.query(queries.FindJobs(Filter("waiting")))).tolist() == order(control)
    await control.close()
    assert places(await opened(plan=Plan(run_file=RUN, reopen=True))) == history[-1][0]


async def test_undo_says_how_many_were_sent_and_a_drop_on_a_started_job_goes_first(opened, serve):
    server = serve()
    control = await opened(urls(server, 6), rates=["2/h"])
    await control.apply(commands.Move(Ranges.of([5, 4, 3]), to_front=True))
    await control.apply(commands.Resume())
    await asyncio.to_thread(server.wait_for, 2)
    log = control.session.undo_log
    assert (log.next_undo, log.next_redo) == ("move of 3 jobs", "")
    receipt = await control.apply(commands.Undo())
    assert receipt.text == "Took back the move of 3 jobs; 2 had already been sent"
    assert (log.next_undo, log.next_redo) == ("", "move of 3 jobs")
    assert "to the front" in (await control.apply(commands.MoveBefore(Ranges.of([2]), 5))).text
    assert log.next_redo == ""
    await control.apply(commands.SetLimits({"rates": None}))
    await finish(control)
    assert server.paths == ["/5", "/4", "/2", "/0", "/1", "/3"]


async def test_nothing_starts_while_a_large_move_or_its_undo_is_half_done(opened, monkeypatch):
    monkeypatch.setattr("scheduler.session.slices._SLICE", 0)
    control = await opened([{"url": NOWHERE, "lane": f"l{n % 200}"} for n in range(1500)])
    core, seen = control.session.engine.core, set()

    async def watch():
        while True:
            seen.add((len(core.backlog.by_priority), bool(core.suspensions)))
            await asyncio.sleep(0)

    watching = asyncio.ensure_future(watch())
    await control.apply(commands.Reprioritize(Filter(), 1))
    await control.apply(commands.Undo())
    watching.cancel()
    assert (2, True) in seen and (2, False) not in seen


async def test_undoing_a_cancel_never_repeats_what_may_have_taken_effect(opened, serve):
    go = threading.Event()
    server = serve(lambda request: RESET if request.path == "/0" else go.wait(30) and Reply())
    jobs = urls(server, 4, method="POST")
    jobs[2]["method"] = "GET"
    control = await opened(jobs, pause=False, slots=2)
    await asyncio.to_thread(server.wait_for, 3)
    _, receipt = await asyncio.gather(
        *map(control.apply, [commands.Cancel(Filter()), commands.Undo()])
    )
    assert receipt.text == (
        "Took back the cancel of 4 jobs; 2 may have taken effect, and will not be sent again"
    )
    go.set()
    counts = await finish(control)
    assert (counts.succeeded, counts.cancelled) == (2, 2)
    assert sorted(server.paths) == ["/0", "/1", "/2", "/2", "/3"]


async def test_an_older_cancel_does_not_bring_back_a_job_that_was_sent_since(opened, serve):
    go = threading.Event()
    server = serve(lambda _: go.wait(30) and Reply())
    control = await opened(urls(server, 1, method="POST"))
    for command in (commands.Cancel(Filter()), commands.Retry(Filter()), commands.Resume()):
        await control.apply(command)
    await asyncio.to_thread(server.wait_for, 1)
    for command in (commands.Cancel(Filter()), commands.Undo(), commands.Undo()):
        await control.apply(command)
    go.set()
    assert ((await finish(control)).cancelled, len(server.log)) == (1, 1)


async def test_an_undone_cancel_goes_on_from_its_redirect_and_keeps_its_backoff(
    opened, serve, monkeypatch
):
    replies = {"/0": Reply(503), "/1": Reply(303, headers={"location": "/receipt"})}
    server = serve(lambda request: replies.pop(request.path, Reply()))
    control = await opened(urls(server, 2, method="POST"), rates=["2/h"], slots=2)
    engine = control.session.engine
    monkeypatch.setattr(Policy, "delay", lambda *_: 3600)
    await control.apply(commands.Resume())
    await until(control, lambda: engine.hops and not engine.in_flight)
    backoffs = dict(engine.core.backlog.backoff_until)
    await control.apply(commands.Cancel(Filter()))
    await control.apply(commands.Undo())
    assert (engine.core.jobs.state[0], engine.core.backlog.backoff_until) == (BACKOFF, backoffs)
    await control.apply(commands.Retry(Filter()))
    await control.apply(commands.SetLimits({"rates": None}))
    await finish(control)
    assert sorted(server.paths) == ["/0", "/0", "/1", "/receipt"]


async def test_undoing_a_rate_says_what_was_sent_and_spares_what_changed_since(opened, serve):
    server = serve()
    control = await opened(urls(server, 9, lane="tickets"), lanes={"tickets": {"rates": ["1/h"]}})
    session = control.session
    receipt = await control.apply(commands.SetLimits({"rates": ["4/h"]}, "tickets"))
    assert receipt.text == "Set tickets: rate 4/h, was 1/h"
    await control.apply(commands.ChangeSettings({"retries": 7}, "tickets"))
    assert session.undo_log.next_undo == "tickets' rate"
    await control.apply(commands.Resume())
    await asyncio.to_thread(server.wait_for, 4)
    assert (await control.apply(commands.Undo())).text == (
        "Took back the change of tickets' rate, which is now 1/h; "
        "4 requests were sent at the higher rate"
    )
    lane = session.engine.settings.lanes["tickets"]
    assert (lane.rates, lane.retries) == (["1/h"], 7)
    await control.apply(commands.ChangeSettings({"slots": 3, "rates": ["9/h"]}))
    session.engine.configure(session.engine.settings.changed({"slots": 5}))  # as a script does
    assert "for the slots stays" in (await control.apply(commands.Undo())).text
    assert (session.engine.settings.slots, session.engine.settings.rates) == (5, [])


async def test_a_schedule_a_temporary_limit_and_a_lanes_first_setting_are_undone(opened):
    control = await opened([{"url": NOWHERE, "lane": "a"}], lanes={"*": {"slots": 2}})
    engine, states = control.session.engine, []
    for command in [
        commands.SetLimits({"slots": 3}, "a"),
        commands.ChangeSettings({"schedule": [{"from": "0:00", "to": "0:00", "slots": 4}]}),
        commands.SetLimits({"slots": 5}),
        commands.SetLimits({"rates": "5/s", "burst": 1}, "a", time.time() + 600),
        commands.EndTemporaryLimits("a"),
    ]:
        states.append((engine.settings, engine.timetable.in_force.as_settings()))
        await control.apply(command)
    assert engine.core.limiter.limits.slots == 5
    for state in reversed(states):
        await control.apply(commands.Undo())
        assert (engine.settings, engine.timetable.in_force.as_settings()) == state


async def test_the_oldest_steps_are_forgotten(opened, monkeypatch):
    monkeypatch.setattr(undo, "MOST_BYTES", 5000)
    control = await opened([NOWHERE] * 50)
    for priority in (1, 2, 3):
        await control.apply(commands.Reprioritize(Filter(), priority))
    texts = [(await control.apply(commands.Undo())).text for _ in range(3)]
    assert (texts[2], control.session.engine.core.jobs.priority[0]) == (
        "There is nothing to undo.",
        1,
    )


@pytest.mark.parametrize(
    "new_key",
    [
        commands.SetKeys({"A": NEW}, False),
        commands.ChangeSettings({"headers": {"X-Key": NEW}}, "a"),
    ],
)
async def test_a_new_key_lifts_its_own_holds_whatever_the_old_one_still_hears(
    opened, serve, new_key
):
    go = threading.Event()

    def answer(request):
        if request.path == "/a1":
            go.wait(30)
        return Reply(200 if request.headers["x-key"] == NEW else 401)

    server = serve(answer)
    lanes = {name: {"headers": {"X-Key": f"${{{key}}}"}} for name, key in ("aA", "bB", "cA")}
    jobs = [{"url": f"{server.url}/{name}", "lane": name[0]} for name in ("a0", "a1", "b", "c")]
    control = await opened(jobs, keys={"A": OLD, "B": OLD}, lanes=lanes, slots=4)
    core = control.session.engine.core
    a, b, c = (core.lane_named[name] for name in "abc")
    core.outcomes.hold(c, "no good answer")
    await control.apply(commands.Resume(lift_holds=False))
    await until(control, lambda: a.limiter.hold and b.limiter.hold)
    assert [each.limiter.hold_is_for_key for each in (a, b, c)] == [True, True, False]
    await control.apply(commands.SetKeys({"B": OLD}, False))
    await control.apply(new_key)
    go.set()
    counts = (await control.query(queries.Stopped())).counts
    assert (counts.succeeded, counts.waiting) == (2, 2)
    assert sorted(server.paths) == ["/a0", "/a0", "/a1", "/a1", "/b"]


@pytest.mark.parametrize("start", [False, True])
async def test_countdowns_and_schedules_survive_a_crash(opened, start):
    always = {"from": "00:00", "to": "00:00", "lane": "b", "paused": True}
    jobs = [{"url": NOWHERE, "lane": name} for name in "abc"]
    control, end = await opened(jobs, schedule=[always]), time.time() + 600
    await control.apply(commands.SetLimits({"rates": "7/h"}, "a", end))
    await control.apply(commands.Pause(None, end))
    await control.apply(commands.Pause("c"))
    reopened = await opened(plan=(plan := crashed_copy(start=start, in_window=True)))
    if start:
        notes = (await reopened.apply(commands.CarryOut(plan))).notes
        assert any(note.startswith("A timed pause stops the run until") for note in notes)
    core, timetable = reopened.session.engine.core, reopened.session.engine.timetable
    assert timetable.pause_of(None) == timetable.overrides("a")["rates"] == ("operator", end)
    assert str(core.lane_named["a"].limiter.limits.rates[0]) == "7/h"
    assert [core.lane_named[name].limiter.paused for name in "abc"] == [False, True, not start]


async def test_a_run_whose_timed_pause_ran_out_while_it_was_closed_opens_paused(
    opened, monkeypatch
):
    control = await opened([NOWHERE])
    await control.apply(commands.Pause(None, time.time() + 600))
    await control.apply(commands.SetLimits({"slots": 9}, None, time.time() + 600))
    await control.close()
    monkeypatch.setattr(
        "scheduler.engine.clock.time", type("Later", (), {"time": lambda: time.time() + 900})
    )
    engine = (await opened(plan=Plan(run_file=RUN, reopen=True))).session.engine
    assert engine.core.limiter.paused and engine.timetable.pause_of(None) is None
    assert engine.core.limiter.limits.slots == 1


async def test_the_audit_and_the_forecast_use_the_limits_in_force(opened, serve):
    server, always = serve(), {"from": "00:00", "to": "00:00", "rates": ["5/h"]}
    control = await opened(urls(server, 9), pause=False, rates=["1/day"], schedule=[always])
    await until(control, lambda: control.session.engine.core.unfinished == 4)
    assert 3000 < (await control.query(queries.Report())).seconds_left < 4000
    await control.close()
    lines = {line.limit: line.most for line in study_file(RUN).audit}
    assert lines == {"1 slots": 1, "5/h requests": 5}


async def test_the_machine_stays_awake_only_for_a_pause_that_will_end(opened):
    control = await opened([{"url": NOWHERE, "lane": "a"}])
    wanted = []
    control.session.awake.set = wanted.append
    for given, is_wanted in [
        ([commands.Pause(None, time.time() + 600)], True),
        ([commands.Pause()], False),
        ([commands.Pause("a"), commands.Resume()], False),
        ([commands.Pause("a", time.time() + 600)], True),
    ]:
        for command in given:
            await control.apply(command)
        control.session._stay_awake_if_busy()
        assert wanted[-1] is is_wanted


ALWAYS = {"from": "00:00", "to": "00:00"}


async def sent_before_it_waits(control, server):
    await control.apply(commands.Resume())
    core = control.session.engine.core
    await until(control, lambda: not core.running and core.run_wait(time.monotonic()))
    return len(server.log)


async def test_a_rate_given_on_reopening_ends_a_saved_temporary_one(opened, serve):
    control = await opened(urls(server := serve(), 9))
    await control.apply(commands.SetLimits({"rates": "50/h"}, None, time.time() + 600))
    await control.close()
    control = await opened(plan=Plan(run_file=RUN, reopen=True, settings={"rates": ["3/h"]}))
    assert await sent_before_it_waits(control, server) == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"lanes": {"*": {"rates": ["2/h"]}}},
        {"schedule": [ALWAYS | {"lane": "a", "rates": ["2/h"]}]},
    ],
)
async def test_a_lanes_new_rate_is_not_hidden_by_what_every_lane_has_for_a_while(
    opened, serve, settings
):
    control = await opened(urls(server := serve(), 9, lane="a"), **settings)
    await control.apply(commands.SetLimits({"rates": "50/h"}, "*", time.time() + 600))
    await control.apply(commands.SetLimits({"rates": "2/h"}, "a"))
    assert await sent_before_it_waits(control, server) == 2


async def test_undo_does_not_put_an_old_temporary_rate_over_a_newer_setting(opened, serve):
    control = await opened(urls(server := serve(), 9))
    for rate in ("50/h", "60/h"):
        await control.apply(commands.SetLimits({"rates": rate}, None, time.time() + 600))
    more = [Input.of(job_file([server.url], "more.jsonl"))]
    await control.apply(commands.AddJobs(more, settings={"rates": ["2/h"]}))
    assert "changed again since" in (await control.apply(commands.Undo())).text
    assert await sent_before_it_waits(control, server) == 2


async def test_a_timed_pause_says_when_it_ends_and_a_paused_batch_outlasts_it(opened):
    control = await opened([NOWHERE])
    await control.apply(commands.Pause(None, time.time() + 600))
    assert "until" in (said := (await control.query(queries.Report())).waiting_for)
    assert "you resume" not in said
    await control.apply(commands.AddJobs([Input.of(job_file([NOWHERE], "more.txt"))], pause=True))
    assert "until you resume" in (await control.query(queries.Report())).waiting_for


async def test_a_key_stays_out_of_the_runs_name(opened):
    control = await opened([NOWHERE], keys={"KEY": NEW}, headers={"api-key": "${KEY}"})
    await control.apply(commands.Rename(f"run {NEW}"))
    await control.close()
    assert NEW.encode() not in RUN.read_bytes()


async def test_lanes_keep_their_order_and_colours_on_reopening(opened, serve):
    server = serve()
    control = await opened([job for name in "cab" for job in urls(server, 2, lane=name)])
    await control.apply(commands.SetLimits({"slots": 2}, "b"))
    await finish(control)
    await control.close()
    control = await opened(plan=Plan(run_file=RUN, reopen=True, in_window=True))
    lanes = (await control.query(queries.Snapshot())).lanes
    assert [(lane.name, lane.colour) for lane in lanes] == [("c", 0), ("a", 1), ("b", 2)]


async def test_changes_are_told_in_the_words_of_the_window(opened, serve):
    control = await opened(urls(serve(), 3), rates=["1/h"])
    told = [commands.SetLimits({"burst": 1}), commands.Undo(), commands.Resume()]
    assert [(await control.apply(each)).text for each in told] == [
        "Set the run: spread evenly",
        "Took back the change of the run's spreading, so that its rate is not spread evenly",
        "Started the run",
    ]


async def test_an_outage_is_described_by_its_latest_probe(opened, serve):
    statuses = iter([200, *[503] * 12])
    server = serve(lambda _: Reply(next(statuses, 502)))
    control = await opened(urls(server, 40), pause=False)
    await until(control, lambda: control.session.engine.core.lanes[0].breaker.reason)
    assert "503" in (await control.query(queries.Snapshot())).text
    statuses = iter([])
    await until(control, lambda: "502" in control.session.engine.core.lanes[0].breaker.reason)
    assert "502" in (await control.query(queries.Snapshot())).text
