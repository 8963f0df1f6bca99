"""What a `Control` promises, tried on the local one and on one that has attached to it."""

import asyncio
import threading
import time
from pathlib import Path

import msgspec
import pytest

from scheduler.api import commands, queries, wire
from scheduler.api.answers import State
from scheduler.api.control import RunGone
from scheduler.api.plan import NEEDS_DECISION, LoadTest, Plan
from scheduler.api.selections import Filter, Ids, Ranges
from scheduler.api.snapshots import Counts, Status
from scheduler.model.errors import BadRows, InputError, MissingSecrets, NeedsConsent
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.settings import SettingError, settings_from
from scheduler.session.job_lists import Finder
from scheduler.session.offline import saved_choices, status_of_saved
from scheduler.session.slices import Slices
from scheduler.store.recent import recent_runs
from tests.contracts.runs import KEY, RUN, batch, numbered
from tests.support.programs import eventually, job_file, lines_of
from tests.support.server import RESET, Reply


def test_every_command_and_query_is_tried():
    text = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    names = [f"commands.{kind.__name__}(" for kind in wire.COMMANDS]
    names += [f"queries.{kind.__name__}(" for kind in wire.QUERIES]
    assert not [name for name in names if name not in text]


async def test_the_queue_is_sent_in_the_order_that_the_commands_gave_it(run, serve):
    server = serve()
    assert (await run.add(numbered(server, 6))).jobs == 6
    ready = await run.query(queries.Snapshot())
    assert (ready.status, ready.state, ready.counts) == (Status.READY, "paused", Counts(waiting=6))
    await run.apply(commands.Reprioritize(Ids(["j4"]), 1))
    await run.apply(commands.Move(Ranges.of([3, 2]), to_front=True))
    await run.apply(commands.Move(Filter(search="j0"), to_front=False))
    await run.apply(commands.Cancel(Ids(["j5"])))
    assert (await run.query(queries.FindJobs(Filter("waiting")))).tolist() == [3, 2, 4, 1, 0]
    assert "4 jobs ahead" in await run.query(queries.WhyWaiting(0))
    assert not server.log
    done = await run.finish()
    assert server.paths == ["/3", "/2", "/4", "/1", "/0"]
    assert (done.state, done.counts) == ("finished", Counts(succeeded=5, cancelled=1))


async def test_dragged_jobs_and_undone_changes_reach_the_server_in_order(run, serve):
    server = serve()
    await run.add(numbered(server, 5))
    assert (await run.apply(commands.Undo())).text == "There is nothing to undo."
    receipt = await run.apply(commands.MoveBefore(Ranges.of([4, 3]), 1))
    assert receipt.text == "Moved 2 jobs (j4, j3) ahead of j1"
    await run.in_a_row(commands.Cancel(Filter()), commands.Undo(), commands.Undo())
    assert (await run.apply(commands.Redo())).text == "Redid the move of 2 jobs"
    await run.apply(commands.MoveBefore(Ids(["j0"]), 1, after=True))
    await run.finish()
    assert server.paths == ["/4", "/3", "/1", "/0", "/2"]


async def test_a_raised_limit_acts_at_once_and_is_never_passed(run, serve):
    go = threading.Event()
    server = serve(lambda _: go.wait(30) and Reply())
    await run.add(numbered(server, 12), pause=False)
    await asyncio.to_thread(server.wait_for, 1)
    await run.apply(commands.ChangeSettings({"slots": 4}))
    await asyncio.to_thread(server.wait_for, 4)
    await run.apply(commands.Pause())
    go.set()
    assert (await run.query(queries.Drained())).counts == Counts(waiting=8, succeeded=4)
    await run.finish()
    assert (server.most_open, len(server.log)) == (4, 12)


async def test_a_list_of_jobs_has_all_of_a_files_or_none(run, monkeypatch):
    monkeypatch.setattr(Slices, "give_way", lambda _: asyncio.sleep(0.01))
    adding, sizes = asyncio.ensure_future(run.add(["http://127.0.0.1:1/"] * 3000)), set()
    while not adding.done():
        sizes.add(len(await run.query(queries.FindJobs(Filter()))))
    await adding
    assert sizes | {3000} == {0, 3000}


@pytest.fixture
def slow_commands(run, monkeypatch):
    """Changes of settings and of jobs take a while, as with a slow keyring or a million jobs."""
    select = Finder.select

    async def select_slowly(finder, selection):
        await asyncio.sleep(0.05)
        return await select(finder, selection)

    monkeypatch.setattr(Finder, "select", select_slowly)
    monkeypatch.setattr(run.owner.session.engine.secrets, "look_up", lambda _: time.sleep(0.15))


ONE_AN_HOUR = commands.ChangeSettings({"rates": ["1/h"]})


@pytest.mark.parametrize(
    ("stops", "in_a_row"),
    [
        (commands.Pause(), [ONE_AN_HOUR, commands.Resume()]),
        (commands.WindDown(), [ONE_AN_HOUR, commands.KeepWorking()]),
        (commands.Cancel(Filter()), [ONE_AN_HOUR, commands.Retry(Ranges.of(range(5)))]),
        (
            commands.Pause(),
            [
                commands.ChangeSettings({"slots": 5}),
                *(commands.Resume(), commands.Pause(), ONE_AN_HOUR, commands.Resume()),
            ],
        ),
    ],
)
async def test_no_start_overtakes_the_limit_that_was_set_before_it(
    run, serve, slow_commands, stops, in_a_row
):
    server = serve()
    await run.add(numbered(server, 5))
    await run.apply(stops)
    if stops != commands.Pause():
        await run.apply(commands.Resume())
    await run.in_a_row(*in_a_row)
    await run.until(lambda now: now.counts.succeeded and not now.counts.active)
    assert len(server.log) == 1


async def test_a_batchs_pause_is_not_lifted_by_an_earlier_resume(run, slow_commands):
    nowhere = ["http://127.0.0.1:1/"]
    await run.in_a_row(ONE_AN_HOUR, ONE_AN_HOUR, commands.Resume(), batch(nowhere))
    assert (await run.query(queries.Snapshot())).status is Status.READY


async def test_a_stop_does_not_overtake_the_start_of_a_load_test(run, serve):
    test = LoadTest(serve().url, profile_from({"slots": 1, "duration": 600}))
    await run.in_a_row(commands.StartLoadTest(test), commands.StopLoadTest())
    record = await asyncio.wait_for(run.query(queries.FinishedLoadTest()), 30)
    assert record.result.sent <= 5


@pytest.mark.parametrize("is_trial", [False, True])
async def test_a_start_does_not_overtake_what_was_done_to_jobs_before_it(
    run, serve, slow_commands, is_trial
):
    server = serve()
    await run.add(numbered(server, 4), trial=1)
    await run.finish()
    if not is_trial:
        await run.apply(commands.Pause())
        await run.apply(commands.GoAhead())
    await run.in_a_row(
        commands.Reprioritize(Ids(["j3"]), 1),
        commands.Cancel(Ids(["j1"])),
        commands.GoAhead() if is_trial else commands.Resume(),
    )
    await run.query(queries.Stopped())
    assert server.paths == ["/0", "/3", "/2"]


@pytest.mark.parametrize("lane", [None, "a"])
@pytest.mark.parametrize("ends_paused", [True, False])
async def test_the_last_of_pause_and_resume_stands(run, serve, slow_commands, lane, ends_paused):
    server = serve()
    await run.apply(commands.ChangeSettings({"slots": 1}, "a", may_add_lane=True))
    await run.apply(commands.Pause(lane))
    await run.add([{"url": server.url, "lane": "a"}] * 3, pause=False)
    presses = [commands.Resume(lane), commands.Pause(lane), commands.Resume(lane)]
    await run.in_a_row(commands.ChangeSettings({"slots": 2}), *presses[: 2 if ends_paused else 3])
    if ends_paused:
        now = await run.query(queries.Snapshot())
        assert (now.state, now.counts, server.log) == ("paused", Counts(waiting=3), [])
    else:
        assert (await run.query(queries.Stopped())).counts == Counts(succeeded=3)


async def test_a_receipt_comes_only_once_the_change_is_in_the_file(run, serve):
    await run.add(numbered(serve(), 3), pause=True)
    await run.apply(commands.Cancel(Ids(["j1"])))
    assert status_of_saved(RUN).cancelled == 1
    await run.apply(commands.ChangeSettings({"rates": ["7/min"]}))
    assert saved_choices(RUN).settings["rates"] == ["7/min"]


@pytest.mark.parametrize(
    ("command", "kind", "says"),
    [
        (commands.Cancel(Ids(["j0", "nope"])), InputError, "no job with the id 'nope'"),
        (commands.Cancel(Ranges.of([1, 2])), InputError, "does not have"),
        (commands.Cancel(Ranges.of([-1])), InputError, "does not have"),
        (commands.Reprioritize(Ids(["j0"]), 10**9), InputError, "within"),
        (commands.Pause("typo"), InputError, "no lane named 'typo': it has 127.0.0.1"),
        (commands.ChangeSettings({"slots": 2}, "typo"), InputError, "no lane named"),
        (commands.ChangeSettings({"slots": 3, "rates": ["fast"]}), SettingError, "rates"),
        (commands.ChangeSettings({"slots": None}), InputError, "needs a number of slots"),
        (commands.ChangeSettings({"slots": 3, "budget": 1}), InputError, "needs prices"),
        (commands.ChangeSettings({"slots": 3, "metrics": "x"}), InputError, "not a port"),
        (commands.EditJob(0, "{"), InputError, ""),
        (commands.EditJob(7, "{}"), InputError, "no job number 7"),
        (commands.ChangeRecipe(1, Recipe(url="http://a/")), InputError, "not made from a recipe"),
        (commands.ChangeRecipe(2, Recipe(url="http://a/")), InputError, "no batch number 2"),
        (commands.EditCells(0, {"a": "b"}), InputError, "not made from a row of a table"),
        (commands.Pause(until=1.0), InputError, "already passed"),
        (commands.Pause(until=float("nan")), InputError, "within a year"),
        (commands.SetLimits({"slots": 2}, until=1e18), InputError, "within a year"),
        (commands.SetLimits({"slots": 2, "rates": "50"}), SettingError, "in how long"),
        (commands.ChangeSettings({"schedule": [{}]}), SettingError, r"schedule\[0\]\.from"),
        (commands.Rename(" \t"), InputError, "cannot be empty"),
        (commands.MoveBefore(Ids(["j0"]), 7), InputError, "no job number 7"),
        (commands.GoAhead(), InputError, "no trial"),
        (commands.TurnLoad(5), InputError, "no load test"),
        (commands.ExportResults(Export(RUN)), InputError, "would overwrite"),
    ],
)
async def test_a_refused_command_changes_nothing(run, serve, command, kind, says):
    async def everything():
        snapshot = await run.query(queries.Snapshot())
        lines = await run.query(queries.JobPage([0, 1]))
        events = run.owner.session.recorder.operator_acts
        jobs = [(line.state, line.priority, line.request) for line in lines]
        return (
            snapshot.counts,
            snapshot.lanes,
            await run.query(queries.CurrentSettings()),
            jobs,
            events,
        )

    await run.add(numbered(serve(), 2))
    before = await everything()
    with pytest.raises(kind, match=says or None):
        await run.apply(command)
    assert await everything() == before


async def test_a_receipt_counts_and_names_the_jobs_that_it_passed_over(run, serve):
    await run.add(numbered(serve(), 3))
    await run.apply(commands.Cancel(Ids(["j0"])))
    receipt = await run.apply(commands.Retry(Ids(["j0", "j1", "j0"])))
    assert (receipt.text, receipt.jobs, receipt.passed_over) == ("Retried 1 job (j0)", 1, 1)
    assert receipt.notes == ["Job j1 was passed over: its state is queued."]


async def test_a_refused_batch_says_what_it_lacks_and_leaves_no_settings_pause_or_trial(run, serve):
    url, more = serve().url, {"trial": 1, "settings": {"headers": {"X-Key": "${NOT_SET}"}}}
    with pytest.raises(BadRows) as rows:
        await run.add([url, {"url": "nonsense"}], **more)
    with pytest.raises(NeedsConsent) as consent:
        await run.add([{"command": ["true"]}], **more)
    with pytest.raises(MissingSecrets) as keys:
        await run.add([url], **more)
    assert (rows.value.count, rows.value.good, keys.value.names) == (1, 1, ["NOT_SET"])
    assert consent.value.option == "--allow-commands"
    now = await run.query(queries.Snapshot())
    assert (now.counts.total, now.is_paused, now.is_on_trial) == (0, False, False)
    assert not (await run.query(queries.CurrentSettings())).headers
    await run.apply(commands.SetKeys({"NOT_SET": KEY}))
    await run.add([url], **more)
    assert [(key.name, key.is_set) for key in await run.query(queries.KeysNeeded())] == [
        ("NOT_SET", True)
    ]


async def test_limits_that_are_refused_in_the_end_never_let_a_job_start(run, serve):
    go = threading.Event()
    server, mute = serve(lambda _: go.wait(30) and Reply()), serve(setup=1)
    await run.add(numbered(server, 8), pause=False)
    await asyncio.to_thread(server.wait_for, 1)
    bad_at_the_end = batch([server.url] * 30_000 + ["nonsense"], settings={"slots": 8}, trial=1)
    unreachable = commands.ChangeSettings({"slots": 8, "share": f"redis://127.0.0.1:{mute.port}"})
    refused = [asyncio.ensure_future(run.apply(each)) for each in (bad_at_the_end, unreachable)]
    await asyncio.to_thread(eventually, lambda: mute.accepted)
    await run.apply(commands.ChangeSettings({"slots": 2}))
    mute.close()
    errors = await asyncio.gather(*refused, return_exceptions=True)
    assert all(isinstance(error, InputError) for error in errors)
    await asyncio.to_thread(server.wait_for, 2)
    go.set()
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=8)
    assert (server.most_open, (await run.query(queries.CurrentSettings())).slots) == (2, 2)


async def test_a_run_has_not_stopped_while_more_jobs_are_being_read(run, serve):
    url = serve().url
    await run.add([url], pause=False)
    await run.query(queries.Stopped())
    adding = asyncio.ensure_future(run.add([url] * 60_000, pause=False, trial=1))
    await run.until(lambda now: now.reading)
    assert (await run.query(queries.Stopped())).counts == Counts(waiting=59_999, succeeded=2)
    await adding


async def test_two_exports_to_one_file_leave_it_whole(run):
    await run.add(["http://127.0.0.1:1/"] * 5000)
    export = commands.ExportResults(Export(Path("out.csv")))
    await asyncio.gather(run.apply(export), run.apply(export))
    assert Path("out.csv").read_text().count("queued") == 5000


async def test_a_cancelled_caller_still_gets_the_receipt_of_a_whole_command(run):
    await run.add(["http://127.0.0.1:1/"] * 20_000)
    applying = asyncio.ensure_future(run.apply(commands.Cancel(Filter())))
    await run.owner.session.engine.until(lambda: run.owner.session.engine.core.waiting < 20_000)
    applying.cancel()
    assert (await applying).jobs == 20_000


async def test_cancelling_the_reading_of_jobs_adds_none(run):
    adding = asyncio.ensure_future(run.add(["http://127.0.0.1:1/"] * 200_000))
    await run.until(lambda now: now.reading)
    adding.cancel()
    with pytest.raises(asyncio.CancelledError):
        await adding
    now = await run.query(queries.Snapshot())
    assert (now.counts.total, now.reading, now.is_paused) == (0, None, False)


async def test_a_paused_lane_does_not_count_as_stopped_and_leaves_the_others_going(run, serve):
    server = serve()
    await run.add([{"url": f"{server.url}/{lane}", "lane": lane} for lane in "ab"])
    await run.apply(commands.Pause("a"))
    assert (await run.apply(commands.Resume())).notes == ["These lanes are still paused: a"]
    stopped = asyncio.ensure_future(run.query(queries.Stopped()))
    await run.until(lambda now: now.counts == Counts(waiting=1, succeeded=1))
    report = await run.query(queries.Report())
    assert (report.state, report.seconds_left, server.paths) == ("paused", None, ["/b"])
    assert [(x.name, x.state, x.waiting) for x in report.lanes] == [
        ("a", "paused", 1),
        ("b", "finished", 0),
    ]
    assert not stopped.done()
    await run.apply(commands.Resume("a"))
    assert (await stopped).status is Status.FINISHED


async def test_a_pause_and_resume_keep_the_wait_that_the_server_asked_for(run, serve):
    server = serve(
        lambda _: Reply(429, headers={"retry-after": 99}) if len(server.log) == 1 else Reply()
    )
    await run.add([server.url], pause=False)
    await run.until(lambda now: now.state == "held")
    await run.apply(commands.Pause())
    await run.apply(commands.Resume())
    assert "asked us to slow down" in (await run.query(queries.Snapshot())).waiting_for
    await run.apply(commands.Adapt())
    assert (await run.query(queries.CurrentSettings())).adaptive
    await run.apply(commands.Resume(even_if_throttled=True))
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=1)


async def test_a_found_limit_is_reported_and_can_be_kept(run, serve):
    server = serve(lambda request: Reply(429) if request.open > 2 else Reply(delay=0.1))
    await run.add([{"url": server.url, "lane": "a"}] * 500, settings={"slots": 10})
    with pytest.raises(InputError, match="a has found no limit"):
        await run.apply(commands.KeepFoundLimit("a"))
    await run.apply(commands.Resume())
    await run.until(lambda now: now.lanes[0].found == "2 at once")
    assert (await run.query(queries.Report())).lanes[0].found_limit == "2 at once"
    await run.apply(commands.KeepFoundLimit("a"))
    assert (await run.query(queries.CurrentSettings())).lanes["a"].slots == 2


async def test_finding_out_can_be_stopped_and_ends_with_its_jobs(run, serve):
    server = serve(lambda _: Reply(delay=0.05))
    with pytest.raises(InputError, match="2 slots"):
        await run.apply(commands.FindOut())
    await run.apply(commands.ChangeSettings({"slots": 8}))
    with pytest.raises(InputError, match="waiting jobs"):
        await run.apply(commands.FindOut())
    await run.add(numbered(server, 300))
    await run.apply(commands.FindOut())
    with pytest.raises(InputError, match="already"):
        await run.apply(commands.FindOut())
    await run.apply(commands.Resume())
    now = await run.until(
        lambda now: now.counts.succeeded >= 2 and "Finding out" in now.waiting_for
    )
    assert now.is_finding_out and now.seconds_left is None
    await run.apply(commands.StopFindingOut())
    await run.until(lambda now: now.counts.active > 4)
    await run.apply(commands.Pause())
    await run.apply(commands.FindOut())
    await run.apply(commands.Cancel(Filter("waiting")))
    await run.until(lambda now: not now.is_finding_out)
    assert (await run.query(queries.Diagnose())).served_at_once is None


async def test_no_end_is_foreseen_for_a_run_that_will_wait_for_a_larger_budget(run, serve):
    await run.add(numbered(serve(lambda _: Reply(delay=0.05)), 500))
    await run.apply(commands.ChangeSettings({"slots": 1, "prices": {"per_request": 1}}))
    await run.apply(commands.Resume())
    await run.until(lambda now: now.seconds_left)
    await run.apply(commands.ChangeSettings({"budget": 400}))
    report = await run.query(queries.Report())
    assert (report.state, report.seconds_left) == ("running", None)


async def test_a_timed_pause_and_a_temporary_limit_end_by_themselves_or_when_told(run, serve):
    server = serve()
    await run.add(numbered(server, 3))
    receipt = await run.apply(commands.SetLimits({"rates": "1 an hour"}, until=time.time() + 600))
    assert receipt.text.startswith("Set the run: rate 1 an hour until ")
    await run.apply(commands.Pause(until=(until := time.time() + 0.3)))
    await run.until(lambda now: now.counts == Counts(waiting=2, succeeded=1))
    assert server.log[0].time >= until
    assert not (await run.query(queries.CurrentSettings())).rates
    receipt = await run.apply(commands.EndTemporaryLimits())
    assert receipt.text == "Set the run: rate cleared, was 1 an hour"
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=3)


async def test_ending_a_pause_and_lifting_a_hold_are_separate(run, serve):
    server = serve(lambda _: Reply(402) if len(server.log) == 1 else Reply())
    await run.add([server.url], pause=False)
    await run.query(queries.Stopped())
    await run.in_a_row(commands.Pause(), commands.Resume(lift_holds=False))
    assert (await run.query(queries.Stopped())).state == "held"
    await run.in_a_row(commands.Pause(), commands.LiftHolds())
    assert (await run.query(queries.Snapshot())).is_paused and len(server.log) == 1
    await run.apply(commands.Resume(lift_holds=False))
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=1)


async def test_a_new_name_shows_in_the_snapshot_and_among_the_recent_runs(run):
    await run.add(["http://127.0.0.1:1/"])
    await run.apply(commands.Rename("  March <b>tickets\n"))
    assert (await run.query(queries.Snapshot())).title == "March <b>tickets"
    assert [each.title for each in recent_runs([RUN])] == ["March <b>tickets"]


async def test_a_trial_waits_for_the_go_ahead(run, serve):
    server = serve(lambda _: Reply(body=b"an answer"))
    await run.add(numbered(server, 5), trial=2)
    assert (await run.finish()).status is Status.TRIAL_DONE
    assert await run.query(queries.FirstAnswers(1)) == ["j0: an answer"]
    assert "The other 3 jobs" in (await run.query(queries.TrialSummary())).text
    assert len(server.log) == 2
    await run.apply(commands.GoAhead())
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=5)


async def test_winding_down_starts_nothing_until_it_is_taken_back(run, serve):
    server = serve()
    await run.apply(commands.WindDown())
    await run.add(numbered(server, 2), pause=False)
    assert (await run.query(queries.Stopped())).counts == Counts(waiting=2)
    await run.apply(commands.KeepWorking())
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=2)


async def test_failures_come_in_groups_that_can_be_retried(run, serve):
    replies = {"/0": Reply(404), "/1": Reply(404), "/2": RESET}
    server = serve(lambda request: replies.get(request.path, Reply()))
    await run.add([job | {"method": "POST"} for job in numbered(server, 4)])
    assert (await run.finish()).status is Status.UNKNOWN_JOBS
    missing, cut_off = await run.query(queries.Failures())
    assert (missing.jobs, missing.unknown, cut_off.jobs, cut_off.unknown) == (2, 0, 1, 1)
    assert (await run.query(queries.Summary())).failures == [missing, cut_off]
    replies.clear()
    await run.apply(commands.Retry(Filter(failure_group=missing.group)))
    assert (await run.query(queries.Stopped())).counts == Counts(succeeded=3, unknown=1)
    assert server.paths[4:] == ["/0", "/1"]


async def test_a_job_that_was_cancelled_after_it_was_sent_stays_in_doubt(run, serve):
    go = threading.Event()
    server = serve(lambda request: RESET if request.path == "/0" else go.wait(30) and Reply())
    jobs = [job | {"method": "POST"} for job in numbered(server, 4)]
    jobs[2]["method"] = "GET"
    await run.add(jobs, pause=False, settings={"slots": 2})
    await asyncio.to_thread(server.wait_for, 3)
    await run.until(lambda now: now.counts.unknown)
    await run.apply(commands.Cancel(Filter()))
    assert (await run.query(queries.Stopped())).counts == Counts(cancelled=4)
    go.set()
    assert [await run.query(queries.InDoubt(Ranges.of([n]))) for n in range(4)] == [1, 1, 0, 0]
    assert "may have taken effect" in (await run.details(1))["Problem"]


async def test_a_rate_that_a_new_one_replaces_unasked_is_named(run):
    await run.apply(commands.ChangeSettings({"rates": ["3/s", "100/day"]}))
    [note] = (await run.apply(commands.ChangeSettings({"rates": ["4/s"]}))).notes
    assert "100/day no longer applies" in note
    assert not (await run.apply(commands.ChangeSettings({"rates": ["90/min"]}))).notes


async def test_the_plots_timeline_and_diagnosis_show_what_was_sent(run, serve):
    await run.add(numbered(serve(), 5))
    await run.finish()
    attempts = await run.query(queries.Timeline())
    assert (attempts.ended["job"].tolist(), attempts.seen) == ([0, 1, 2, 3, 4], 5)
    assert (await run.query(queries.Timeline(seen=3))).ended["job"].tolist() == [3, 4]
    assert (await run.query(queries.AttemptLabel(2, 2))).id == "j2"
    [line] = await run.query(queries.JobPage([4]))
    assert (line.id, line.state, line.tries, line.status) == ("j4", State.SUCCEEDED, 1, 200)
    assert (await run.query(queries.Diagnose())).most_open == 1
    sampled = (await run.query(queries.Snapshot())).series_version
    await run.until(lambda now: now.series_version > sampled)
    series = await run.query(queries.Plotted())
    assert 0 < series.curves["active"].max() <= 1 and series.curves["succeeded"].max() > 0
    [lane] = (await run.query(queries.Lanes())).lanes
    assert (lane.name, lane.text, lane.counts.succeeded) == (series.layers[0].name, "Finished", 5)
    counts = await run.query(queries.CountJobs(Filter(search="j4")))
    assert (counts["all"], counts["succeeded"], counts["waiting"]) == (1, 1, 0)


async def test_a_search_finds_a_job_as_it_was_edited_and_its_key_is_kept(run, serve):
    server = serve()
    await run.add([{"url": f"{server.url}/old", "headers": {"api-key": KEY}}, server.url])
    assert (await run.query(queries.FindJobs(Filter(search="/new")))).tolist() == []
    assert (await run.query(queries.JobPage([0])))[0].request.endswith("/old")
    text = await run.query(queries.JobText(0))
    assert KEY not in text
    await run.apply(commands.EditJob(0, text.replace("/old", "/new")))
    assert (await run.query(queries.FindJobs(Filter(search="/new")))).tolist() == [0]
    assert (await run.query(queries.JobPage([0])))[0].request.endswith("/new")
    await run.finish()
    assert (server.log[0].path, server.log[0].headers["api-key"]) == ("/new", KEY)


async def test_a_limit_that_a_lane_inherits_from_every_lane_can_be_cleared(run, serve):
    server = serve()
    await run.apply(commands.ChangeSettings({"rates": ["1/h"], "burst": 1}, "*"))
    await run.add([{"url": server.url, "lane": "a"}] * 3, pause=False)
    await run.until(lambda now: now.counts.succeeded == 1 and "1/h" in now.waiting_for)
    assert (await run.query(queries.EffectOf({"rates": None}, "a"))).startswith("Ends")
    assert (await run.query(queries.Report())).seconds_left > 3000
    await run.apply(commands.ChangeSettings({"rates": None}, "a"))
    [lane] = (await run.query(queries.Stopped())).lanes
    assert (lane.limits.rates, len(server.log)) == ([], 3)


@pytest.mark.parametrize("charset", ["iso-8859-1", "utf-16", "shift_jis"])
async def test_a_reply_reads_the_same_in_the_detail_a_try_and_an_export(run, serve, charset):
    text = "日本語" if charset == "shift_jis" else "Crème brûlée"
    headers = {"content-type": f"text/plain; charset={charset}"}
    server = serve(lambda _: Reply(body=text.encode(charset), headers=headers))
    await run.apply(commands.TryRows(batch([server.url]), [1]))
    await run.finish()
    assert (await run.query(queries.BatchRows(1)))[0].answer.text == text
    assert (await run.details(0))["Reply"] == text
    await run.apply(commands.ExportResults(Export(Path("out.jsonl"))))
    assert lines_of(Path("out.jsonl").read_text("utf-8"))[0]["body"] == text


async def test_the_detail_says_where_a_redirect_led(run, serve):
    moved = Reply(302, headers={"location": "/there"})
    server = serve(lambda request: moved if request.path == "/" else Reply())
    await run.add([server.url])
    await run.finish()
    assert (await run.details(0))["Redirected to"] == f"{server.url}/there"


async def test_no_key_leaves_in_a_snapshot_a_receipt_or_an_answer(run, serve):
    server = serve(lambda request: Reply(401, {"error": f"bad key {request.headers['x-api-key']}"}))
    settings = {"headers": {"X-Api-Key": KEY}}
    seen = [await run.add([f"{server.url}/?api_key={KEY}"] * 9, settings=settings)]
    assert (await run.finish()).state == "held"
    seen.append(await run.until(lambda now: now.events))
    asked = [queries.Report(), queries.Summary(), queries.Failures(), queries.CurrentSettings()]
    asked += [queries.JobPage([0]), queries.JobDetail(0), queries.WhyWaiting(8), queries.JobText(8)]
    asked += [queries.WithoutKeys(settings_from(settings)), queries.KeysNeeded()]
    seen += [await run.query(query) for query in asked]
    assert server.log[0].headers["x-api-key"] == KEY
    assert KEY.encode() not in wire.encode(seen)


async def test_a_watcher_misses_no_event_however_slow_it_is_and_hears_of_the_close(run, serve):
    await run.add(numbered(serve(), 1))
    snapshots = run.control.watch()
    first = await anext(snapshots)
    for slots in range(2, 32):
        await run.apply(commands.ChangeSettings({"slots": slots}))
    assert (await run.owner.close()).exit_status == NEEDS_DECISION
    rest = [snapshot async for snapshot in snapshots]
    assert "Added 1 job" in first.events[-1].text
    texts = [event.text for snapshot in rest for event in snapshot.events]
    assert texts == [f"Set the run: slots {slots}, was {slots - 1}" for slots in range(2, 32)]
    assert rest[-1].is_closed


async def test_whoever_waits_or_comes_late_hears_that_the_run_is_gone(run):
    waiting = asyncio.ensure_future(run.query(queries.Stopped()))
    await run.query(queries.Snapshot())
    await run.owner.close()
    for too_late in (waiting, run.apply(commands.Pause()), run.query(queries.Snapshot())):
        with pytest.raises(RunGone):
            await too_late


async def test_a_plan_is_carried_out_once_and_its_results_arrive_when_the_run_stops(run, serve):
    server, out = serve(), Path("out.csv")
    plan = Plan([Input.of(job_file([server.url] * 2))], export=Export(out), in_window=True)
    assert (await run.apply(commands.CarryOut(plan))).jobs == 2
    await run.apply(commands.Begin())
    with pytest.raises(InputError, match="already"):
        await run.apply(commands.CarryOut(plan))
    await run.finish()
    await run.until(lambda now: any("results are in" in event.text for event in now.events))
    assert out.read_text().count("succeeded") == 2
    assert saved_choices(RUN).export.path == out.absolute()


async def test_the_status_of_a_closed_run_has_the_fields_and_counts_of_the_live_one(run, serve):
    server = serve(lambda request: Reply(404 if request.path == "/0" else 200))
    await run.add(numbered(server, 5), trial=3, settings={"rates": ["900/s"]})
    await run.apply(commands.Cancel(Ids(["j4"])))
    await run.finish()
    live = await run.query(queries.Report())
    await run.owner.close()
    saved = status_of_saved(RUN)
    assert (live.state, live.waiting, live.succeeded, live.failed) == ("held", 1, 2, 1)
    assert "trial" in live.waiting_for and "trial" in saved.waiting_for
    lanes = [msgspec.structs.replace(lane, waiting_for="") for lane in live.lanes]
    assert saved == msgspec.structs.replace(
        live, live=False, waiting_for=saved.waiting_for, lanes=lanes
    )
