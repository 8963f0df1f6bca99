"""Load tests through a `Control`, judged by the server's log."""

from pathlib import Path

import msgspec
import pytest

from scheduler.api import commands, queries
from scheduler.model.errors import InputError
from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import Cause
from scheduler.model.load_test import LoadTest
from scheduler.system.awake import KeepAwake
from tests.contracts.runs import KEY, RUN
from tests.support.server import Reply

BRIEF = profile_from({"rate": 100, "duration": 0.06})


async def run_through(run, test):
    await run.apply(commands.StartLoadTest(test))
    return await run.query(queries.FinishedLoadTest())


def with_key(url, key):
    return LoadTest(url, BRIEF, settings={"headers": {"Authorization": f"Bearer {key}"}})


def keys_seen(server):
    return {request.headers.get("authorization") for request in server.log}


async def test_a_load_test_is_started_steered_and_stopped(run, serve):
    server = serve(lambda _: Reply(delay=0.01))
    test = LoadTest(server.url, profile_from({"slots": 1, "duration": 600}), name="First")
    assert await run.query(queries.RemoteHosts(test)) == []
    await run.apply(commands.StartLoadTest(test))
    with pytest.raises(InputError, match="already going on"):
        await run.apply(commands.StartLoadTest(test))
    await run.until(lambda now: now.load_test.sent)
    so_far = await run.query(queries.LoadTestRecord(1))
    assert so_far.going_on and so_far.result.sent
    await run.apply(commands.Pause())
    assert (await run.query(queries.Report())).state == "paused"
    with pytest.raises(InputError, match="keeps to its own load"):
        await run.apply(commands.ChangeSettings({"slots": 5}))
    await run.apply(commands.PauseLoadTest(False))
    await run.apply(commands.TurnLoad(3))
    await run.until(lambda _: server.most_open == 3)
    await run.apply(commands.StopLoadTest())
    record = await run.query(queries.FinishedLoadTest())
    assert (record.result.sent, server.most_open) == (len(server.log), 3)
    assert await run.query(queries.LoadTestRecord(1)) == record
    assert 0 < (await run.query(queries.Plotted(load_test=0))).curves["active"].max() <= 3
    await run.apply(commands.RenameLoadTest(1, " Three\nslots ", "By hand"))
    [listed] = await run.query(queries.LoadTestList())
    assert (listed.title, listed.throughput) == ("Three slots", record.named_point.throughput)
    assert (await run.query(queries.LoadTestSetUp(1))).notes == "By hand"
    with pytest.raises(InputError, match="no load test 2"):
        await run.query(queries.LoadTestRecord(2))


async def test_each_test_is_run_again_with_its_own_key_which_is_stored_nowhere(run, serve):
    first, second = serve(), serve()
    records = [await run_through(run, with_key(first.url, KEY))]
    records.append(await run_through(run, with_key(second.url, "another-key-0123456789")))
    again = await run.query(queries.LoadTestSetUp(1))
    records.append(await run_through(run, again))
    assert (len(first.log), keys_seen(first)) == (12, {f"Bearer {KEY}"})
    assert keys_seen(second) == {"Bearer another-key-0123456789"}
    assert not (await run.query(queries.CurrentSettings())).headers
    await run.owner.close()
    assert KEY.encode() not in RUN.read_bytes() + msgspec.json.encode([records, again.settings])


async def test_the_runs_key_does_not_follow_a_test_to_another_server(run, serve):
    home, other = serve(), serve()
    settings = {"base_url": home.url, "headers": {"Authorization": f"Bearer {KEY}"}}
    await run.add([{"url": "/a"}], settings=settings)
    options = ReadOptions(recipe=Recipe(url="/b"))
    await run_through(run, LoadTest("", BRIEF, options, {"base_url": other.url}))
    await run_through(run, LoadTest("", BRIEF, options))
    assert (keys_seen(other), keys_seen(home)) == ({None}, {f"Bearer {KEY}"})


async def test_one_request_is_tried_and_not_recorded(run, serve):
    server = serve(lambda _: Reply(422, body=b"name is missing"))
    example = await run.query(queries.TryLoadRequest(LoadTest(server.url, BRIEF)))
    assert (example.status, example.cause, example.reply) == (422, Cause.STATUS, "name is missing")
    assert (len(server.log), await run.query(queries.LoadTestList())) == (1, [])


async def test_a_mix_has_figures_for_each_endpoint(run, serve):
    server = serve(lambda request: Reply(500 if "orders" in request.path else 200))
    paths = ["items/1", "items/22?full=1", "orders"]
    Path("urls.txt").write_text("".join(f"{server.url}/{path}\n" for path in paths))
    record = await run_through(run, LoadTest("urls.txt", BRIEF))
    failed = {part.title: part.figures.failed for part in record.detail.endpoints}
    assert failed == {"GET /items/{id}": 0, "GET /orders": server.paths.count("/orders")}
    assert dict(record.set_up)["Data"] == "urls.txt, 3 requests"
    Path("ids.csv").write_text("id\n1\n2\n")
    options = ReadOptions(recipe=Recipe(url=server.url + "/items/{{id}}"))
    record = await run_through(run, LoadTest("ids.csv", BRIEF, options))
    assert dict(record.set_up)["Data"] == "ids.csv, 2 rows"


async def test_a_key_with_no_address_stays_with_the_first_server_that_is_loaded(run, serve):
    home, other = serve(), serve()
    await run.apply(commands.ChangeSettings({"headers": {"Authorization": f"Bearer {KEY}"}}))
    await run_through(run, LoadTest(home.url, BRIEF))
    with pytest.raises(InputError, match="a credential would go to both"):
        await run.apply(commands.StartLoadTest(LoadTest(other.url, BRIEF)))
    moved = LoadTest("", BRIEF, ReadOptions(recipe=Recipe(url="/")), {"base_url": other.url})
    await run_through(run, moved)
    assert (keys_seen(home), keys_seen(other)) == ({f"Bearer {KEY}"}, {None})


async def test_the_machine_is_kept_awake_for_a_test_whatever_the_jobs_do(run, serve, monkeypatch):
    wanted = {}
    monkeypatch.setattr(KeepAwake, "set", lambda asker, wish: wanted.update({asker: wish}))
    server = serve()
    await run.apply(commands.StartLoadTest(LoadTest(server.url, profile_from({"rate": 20}))))
    await run.until(lambda now: now.load_test.sent)
    run.owner.session._stay_awake_if_busy()
    assert any(wanted.values())
    await run.add([{"url": server.url}])
    assert (await run.apply(commands.Pause())).notes == ["The load test goes on."]
    await run.owner.close()
    assert not any(wanted.values())


async def test_deleted_tests_leave_the_others_their_numbers_and_keys(run, serve):
    server = serve()
    for number in (1, 2, 3):
        await run_through(run, with_key(server.url, f"{KEY}-{number}"))
    assert len((await run.query(queries.Plotted(load_test=2))).curves["active"])
    again = await run.query(queries.LoadTestSetUp(1))
    with pytest.raises(InputError, match="no load test 9"):
        await run.apply(commands.DeleteLoadTests([2, 9]))
    receipt = await run.apply(commands.DeleteLoadTests([3, 1, 3]))
    assert receipt.text == "Deleted 2 load tests: #1, #3"
    await run.until(lambda now: now.load_results == 2)
    assert not len((await run.query(queries.Plotted(load_test=2))).curves["active"])
    with pytest.raises(InputError, match="no load test 3"):
        await run.query(queries.LoadTestSetUp(3))
    await run.apply(commands.RenameLoadTest(2, "Kept", ""))
    assert (await run_through(run, again)).number == 4
    assert server.log[-1].headers["authorization"] == f"Bearer {KEY}-1"
    await run.apply(commands.StartLoadTest(LoadTest(server.url, profile_from({"rate": 5}))))
    with pytest.raises(InputError, match="5 is going on"):
        await run.apply(commands.DeleteLoadTests([2, 5]))
    listed = await run.query(queries.LoadTestList())
    assert ([each.number for each in listed], listed[0].title) == ([2, 4, 5], "Kept")


async def test_a_refused_key_is_replaced_by_the_key_alone(run, serve):
    server = serve(lambda request: Reply(200 if KEY in request.headers["authorization"] else 401))
    test = with_key(server.url, "wrong")
    test.settings["headers"] |= {"X-Who": "Bearer plain", "Accept": "text/plain"}
    assert not (await run_through(run, test)).result.succeeded
    again = await run.query(queries.LoadTestSetUp(1))
    assert again.settings["headers"] == {
        "Authorization": "Bearer ${SLUICEWAY_LOAD_TEST_1_AUTHORIZATION}",
        "X-Who": "${SLUICEWAY_LOAD_TEST_1_X_WHO}",
        "Accept": "text/plain",
    }
    await run.apply(commands.SetKeys({"SLUICEWAY_LOAD_TEST_1_AUTHORIZATION": KEY}))
    assert (await run_through(run, again)).result.succeeded == 6
    assert keys_seen(server) == {"Bearer wrong", f"Bearer {KEY}"}
    assert {request.headers["x-who"] for request in server.log} == {"Bearer plain"}
