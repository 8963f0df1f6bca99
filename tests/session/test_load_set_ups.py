"""What is typed into a load test's set-up, where it may not go, and a test that cannot end well."""

import pytest

from scheduler.api import commands, queries
from scheduler.api.plan import Plan
from scheduler.config.files import save_load_test
from scheduler.load.experiment import Experiment
from scheduler.model.errors import InputError
from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_test import LoadTest
from scheduler.session.load_masking import to_be_stored
from scheduler.session.load_settings import make_ready
from scheduler.session.opening import open_run

BRIEF = profile_from({"rate": 100, "duration": 0.03})
SECRET = "hunter2hunter2"
URL = "http://127.0.0.1:8000"  # Nothing is sent to it.


@pytest.fixture
async def control(tmp_path):
    opened = await open_run(Plan(run_file=tmp_path / "run.sluice"))
    yield opened
    await opened.close()


def sending(settings=None, **recipe):
    return LoadTest("", BRIEF, ReadOptions(recipe=Recipe(**{"url": URL} | recipe)), settings or {})


@pytest.mark.parametrize(
    "test",
    [
        sending(url=URL + "/?api_key=" + SECRET + "&token={{$uuid}}"),
        sending(url=f"http://me:{SECRET}@127.0.0.1:8000/"),
        sending(headers={"Cookie": "auth=" + SECRET + "; visit={{$seq}}"}),
        sending(headers={"Authorization": f"Bearer {SECRET}"}),
        sending(body='{"password": "' + SECRET + '", "secret": "{{$uuid}}"}'),
        sending(form=[f"password={SECRET}"]),
    ],
)
async def test_a_stored_set_up_has_a_mask_for_a_credential_and_is_not_sent_so(control, test):
    ready = await make_ready(control.session, test, {}, 1)
    stored = to_be_stored(ready.test, False, ready.router.secrets.masker)
    assert SECRET not in repr(stored) and repr(stored).count("{{") == repr(test).count("{{")
    with pytest.raises(InputError, match="put the real one back"):
        await make_ready(control.session, stored, {}, 1)


def test_a_key_beside_a_blank_is_not_saved_in_a_profile(tmp_path):
    path = tmp_path / "test.toml"
    save_load_test(path, sending(headers={"Cookie": "session={{$uuid}}; lang=en"}), True)
    with pytest.raises(InputError, match="Cookie has a key"):
        save_load_test(path, sending(headers={"Cookie": "a=" + SECRET + "; v={{$seq}}"}), True)


async def test_a_key_in_a_name_or_in_notes_is_not_stored(control, serve):
    test = sending({"headers": {"X-Door": "${DOOR}"}}, url=serve().url)
    test.name, test.notes = f"With {SECRET}", f"And with sk-{SECRET[::-1] * 2}"
    await control.apply(commands.StartLoadTest(test, {"DOOR": SECRET}))
    record = await control.query(queries.FinishedLoadTest())
    await control.close()
    assert (record.name, record.notes) == ("With ***", "And with ***")
    stored = control.session.file.path.read_bytes()
    assert SECRET.encode() not in stored and SECRET[::-1].encode() not in stored


@pytest.mark.parametrize(("before", "after"), [(URL, None), (None, URL)])
async def test_a_lanes_key_stays_when_a_test_moves_to_or_from_its_provider(control, before, after):
    lane = {"provider": "openai", "base_url": before, "headers": {"X-Api-Key": SECRET}}
    await control.apply(commands.ChangeSettings(lane, "eu", may_add_lane=True))
    test = sending({"base_url": after}, url="/v1/models", lane="eu")
    ready = await make_ready(control.session, test, {"OPENAI_API_KEY": "another"}, 1)
    assert "X-Api-Key" not in ready.router.config("eu").options.headers


@pytest.mark.parametrize(("url", "has_the_key"), [(URL, True), ("http://127.0.0.1:8001", False)])
async def test_clearing_the_base_url_does_not_set_the_runs_key_free(control, url, has_the_key):
    await control.apply(commands.ChangeSettings({"base_url": URL, "headers": {"X-Key": SECRET}}))
    ready = await make_ready(control.session, sending({"base_url": None}, url=url), {}, 1)
    assert bool(ready.router.settings.headers) == has_the_key


async def test_a_test_whose_last_record_cannot_be_made_still_ends(control, serve, monkeypatch):
    record = Experiment.record

    def fail_at_the_end(experiment):
        if not experiment.heading.going_on:
            raise ZeroDivisionError
        return record(experiment)

    monkeypatch.setattr(Experiment, "record", fail_at_the_end)
    await control.apply(commands.StartLoadTest(sending(url=serve().url)))
    with pytest.raises(ZeroDivisionError):
        await control.query(queries.FinishedLoadTest())
    assert (await control.query(queries.Snapshot())).load_test is None
    verdict = (await control.query(queries.LoadTestRecord(1))).verdict
    assert "cut short" in verdict.headline and "after it are missing" in str(verdict)
