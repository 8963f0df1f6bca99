"""Schedules, temporary limits and timed pauses on a simulated clock, judged by what is sent."""

import asyncio
import time
from datetime import datetime

import pytest

from scheduler.config.files import read_settings
from scheduler.config.overrides import InForce, Override
from scheduler.core.attempt import Verdict
from scheduler.core.states import FAILED
from scheduler.core.tokens import PLAIN, JobSize
from scheduler.engine.clock import Clock
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError
from scheduler.model.settings import SettingError, settings_from, with_default_slots
from scheduler.model.work import Outcome, Work
from scheduler.session.actions import Operator
from tests.engine.virtual_time import VirtualLoop
from tests.support.server import fullest

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="it sets the time zone")
NIGHT = {"from": "19:00", "to": "07:00", "lane": "a", "rates": ["30/min"]}
DAY = {"a": {"rates": ["3/min"]}}


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def at(text):
    """5 January 2026 is a Monday."""
    return datetime.fromisoformat(text if "-" in text else f"2026-01-05 {text}").timestamp()


class Rig:
    """An engine whose jobs take no time, with the wall-clock time and the lane of each."""

    may_miss_cancel = False

    def __init__(self, start, **settings):
        self.loop, self.sent, self.events = VirtualLoop(most_seconds=10**6), [], []
        self.offset = at(start) - self.loop.time()

        async def make():
            clock = Clock(self.loop.time, self.wall)
            return Engine(settings_from(settings), clock=clock, senders=self)

        self.engine = self.loop.run_until_complete(make())
        self.engine.note = lambda kind, text, level=0: self.events.append(text)
        self.operator, self.timetable = Operator(self.engine), self.engine.timetable

    def wall(self):
        return self.loop.time() + self.offset

    def sender_for(self, work):
        return self

    async def send(self, prepared, progress):
        progress.report_sent(0.01)
        self.sent.append((self.wall(), prepared.lane))
        return Outcome(Verdict.SUCCEEDED)

    def add(self, count, lane="a", size=PLAIN):
        for _ in range(count):
            self.engine.add(Work("job"), lane, 10, size)

    def run_until(self, text):
        self.loop.run_until_complete(asyncio.sleep(at(text) - self.wall()))

    def between(self, start, end, lane="a"):
        return [t for t, name in self.sent if at(start) <= t < at(end) and name == lane]

    def set_limits(self, changes, lane="a", until=None):
        with self.operator.changing(changes, lane, as_in_force=True, until=until) as change:
            return change


@pytest.fixture
def rig():
    made = []
    yield lambda *args, **settings: made.append(Rig(*args, **settings)) or made[-1]
    for each in made:
        each.loop.close()


def test_a_scheduled_rate_binds_for_its_stretch_and_each_change_is_an_event(rig):
    run = rig("18:57", lanes=DAY, schedule=[NIGHT | {"to": "19:03"}])
    run.add(200)
    assert run.timetable.next_start() == (at("19:00"), run.engine.settings.schedule[0])
    run.run_until("19:01")
    assert run.timetable.overrides("a") == {"rates": Override("schedule", at("19:03"))}
    assert run.timetable.limits_of("a").rates == ["30/min"]
    assert run.engine.settings.lanes["a"].rates == ["3/min"]
    run.run_until("19:07")
    stretches = [("18:57", "19:00"), ("19:00", "19:03"), ("19:03", "19:07")]
    assert [fullest(run.between(*each), 60) for each in stretches] == [3, 30, 3]
    assert run.between("19:00", "19:03")[0] < at("19:00") + 0.1
    assert run.events == ["Schedule: a at 30/min until 19:03", "Schedule: a back at 3/min"]


def test_editing_the_nights_rate_leaves_the_days_alone(rig):
    run = rig("19:00", lanes=DAY, schedule=[NIGHT | {"to": "19:02"}])
    change = run.set_limits({"rates": ["10/min"], "slots": 4})
    assert change.text == "Set a: rate 10/min until 19:02, was 30/min; slots 4, was unlimited"
    assert "lasts until 19:02" in change.notes[0]
    run.add(100)
    run.run_until("19:05")
    assert fullest(run.between("19:00", "19:02"), 60) == 10
    assert fullest(run.between("19:02", "19:05"), 60) == 3
    assert (run.timetable.limits_of("a").slots, run.timetable.overrides("a")) == (4, {})


def test_a_stated_value_ends_a_temporary_one_and_says_if_the_schedule_hides_it(rig):
    run = rig("20:00", lanes=DAY, schedule=[NIGHT])
    run.set_limits({"rates": ["9/min"], "slots": 2}, until=at("20:30"))
    with run.operator.changing({"rates": ["5/min"]}, "a") as change:
        assert change.text == "Set a: rate 5/min, was 3/min"
        assert change.notes[0].startswith("The schedule keeps a at 30/min until 07:00")
    by = {field: each.by for field, each in run.timetable.overrides("a").items()}
    assert by == {"rates": "schedule", "slots": "operator"}
    with pytest.raises(SettingError, match=r"lanes\.a\.retries"):
        run.set_limits({"retries": 1}, until=at("20:30"))


def test_a_burst_on_a_scheduled_rate_ends_with_it(rig):
    run = rig("19:00", schedule=[NIGHT | {"to": "19:01"}])
    run.add(40)
    run.set_limits({"burst": 1})
    run.run_until("19:02")
    assert fullest(run.between("19:00", "19:01"), 1.9) == 1
    assert (len(run.sent), run.timetable.limits_of("a").burst) == (40, None)


@pytest.mark.parametrize("monotonic_ran_on", [False, True])
def test_no_start_after_a_sleep_uses_a_limit_that_has_run_out(rig, monotonic_ran_on):
    run = rig("12:00", lanes=DAY)
    run.set_limits({"rates": ["1000/min"]}, until=at("12:10"))
    run.run_until("12:00:01")
    run.add(100)
    if monotonic_ran_on:
        run.loop._steps += 3600 * 100
    else:
        run.offset += 3600
    run.run_until("13:00:30")
    assert len(run.sent) == 3
    assert run.events[-1] == "The temporary limit has ended: a back at 3/min"


def test_the_schedule_follows_a_clock_that_is_set_back_and_forward(rig):
    run = rig("19:30", schedule=[{"from": "19:00", "to": "21:00", "paused": True}])
    run.add(1)
    run.run_until("19:31")
    assert not run.sent and run.timetable.pause_of(None) == ("schedule", at("21:00"))
    run.offset -= 3600
    run.run_until("18:31:05")
    assert len(run.sent) == 1
    run.offset += 3600
    run.add(1)
    run.run_until("19:32")
    assert len(run.sent) == 1


def test_the_end_of_a_timed_pause_lifts_no_hold_and_no_other_pause(rig):
    run = rig("12:00")
    for lane in "abc":
        run.add(1, lane)
    core = run.engine.core
    core.outcomes.hold(core.lane_named["b"], "no credit")
    run.operator.pause("c")
    for lane in (None, "a", "b"):
        run.operator.pause(lane, at("12:02" if lane else "12:01"))
    assert run.timetable.pause_of("a") == ("operator", at("12:02"))
    assert run.timetable.pause_of("c") is None
    run.run_until("12:10")
    assert [(round(t), lane) for t, lane in run.sent] == [(at("12:02"), "a")]
    assert "The pause of a has ended" in run.events


def test_a_plain_pause_cancels_the_timer(rig):
    run = rig("12:00")
    run.add(1)
    run.operator.pause(None, at("12:01"))
    run.operator.pause()
    run.run_until("12:05")
    assert not run.sent and run.timetable.pause_of(None) is None


def test_a_resume_overrides_one_stretch_of_a_scheduled_pause(rig):
    pauses = [("12:00", "12:02"), ("12:02", "12:04"), ("12:05", "12:06")]
    entries = [{"from": a, "to": b, "lane": "*", "paused": True} for a, b in pauses]
    run = rig("12:00", rates=["1/10s"], schedule=entries)
    run.add(50)
    run.operator.pause("a")
    run.operator.resume("a")
    run.run_until("12:01")
    assert not run.sent  # That ended only the operator's own pause.
    assert run.operator.resume("a") == "Resumed a, which the schedule had paused until 12:04"
    run.run_until("12:07")
    stretches = [("12:01", "12:04"), ("12:05", "12:06"), ("12:06", "12:07")]
    assert [len(run.between(*each)) for each in stretches] == [18, 0, 6]


def test_a_job_that_is_too_large_only_for_now_waits_and_needs_nobody(rig):
    run = rig("12:00", schedule=[{"from": "12:00", "to": "12:01", "tokens": ["10/min"]}])
    run.add(1, size=JobSize(1, 500))
    run.run_until("12:00:30")
    core = run.engine.core
    assert not (run.sent or core.jobs.counts[FAILED] or core.is_stuck(run.loop.time()))
    run.run_until("12:02")
    assert len(run.sent) == 1


def test_a_job_that_is_too_large_for_the_stated_limit_fails_under_any_schedule(rig):
    entry = {"from": "00:00", "to": "00:00", "slots": 5}
    run = rig("12:00", tokens=["100/min"], schedule=[entry])
    run.run_until("12:00:01")
    run.add(1, size=JobSize(1, 500))
    run.add(3)
    run.run_until("12:00:30")
    assert (len(run.sent), run.engine.core.jobs.counts[FAILED]) == (3, 1)


def test_waiting_for_the_clock_costs_a_turn_every_two_seconds_and_no_pump(rig):
    run, turns, pumps = rig("12:00", schedule=[NIGHT]), [], []
    run.add(5)
    run.operator.pause(None, at("13:00"))
    run.run_until("12:01")
    run.loop.after_turn = turns.append
    run.engine.on_pump.append(lambda: pumps.append(1))
    run.run_until("12:11")
    assert len(turns) < 310 and not pumps


def level(when, entries, lane=None, **settings):
    return InForce(settings_from({"schedule": entries, **settings}), {}, at(when)).level(lane)


def test_an_entry_that_crosses_midnight_belongs_to_the_day_on_which_it_starts():
    monday_night = [{"from": "19:00", "to": "07:00", "days": ["Monday"], "slots": 5}]
    moments = ["06:00", "19:00", "2026-01-06 06:59", "2026-01-06 07:00", "2026-01-06 20:00"]
    slots = [level(when, monday_night).rules.slots for when in moments]
    assert slots == [None, 5, 5, None, None]


def test_the_later_of_two_entries_wins_for_each_field():
    entries = [
        {"from": "08:00", "to": "18:00", "slots": 2, "rates": "5/s", "paused": True},
        {"from": "12:00", "to": "13:00", "slots": 7, "paused": False},
    ]
    rules, overrides, paused_until = level("12:30", entries)
    assert (rules.slots, rules.rates, paused_until) == (7, ["5/s"], None)
    assert (overrides["slots"].until, overrides["rates"].until) == (at("13:00"), at("18:00"))
    assert level("11:00", entries).paused_until == at("12:00")


def test_an_entry_for_every_lane_spares_a_lane_with_its_own_value():
    entries = [{"from": "00:00", "to": "24:00", "lane": "*", "slots": 9, "rates": ["9/s"]}]
    own, other = (level("12:00", entries, name, lanes=DAY).rules for name in "ab")
    assert (own.slots, own.rates, other.slots, other.rates) == (9, ["3/min"], 9, ["9/s"])


def test_the_runs_default_slots_leave_room_for_a_lanes_scheduled_ones():
    assert with_default_slots(settings_from({"schedule": [NIGHT | {"slots": 40}]})).slots == 40


@pytest.mark.parametrize(
    ("start", "end", "day", "in_utc"),
    [
        ("01:00", "04:00", "2026-03-29", ("00:00", "02:00")),  # 02:00 to 03:00 is skipped
        ("02:30", "04:00", "2026-03-29", ("01:00", "02:00")),
        ("01:00", "02:30", "2026-03-29", ("00:00", "01:00")),
        ("02:15", "02:45", "2026-03-29", None),
        ("02:00", "03:00", "2026-10-25", ("00:00", "02:00")),  # and here it comes twice
        ("02:15", "02:45", "2026-10-25", ("00:15", "00:45")),
    ],
)
def test_a_pause_keeps_to_the_clock_on_the_wall_when_daylight_saving_changes(
    start, end, day, in_utc
):
    settings = settings_from({"schedule": [{"from": start, "to": end, "paused": True}]})
    midnight = at(f"{day} 00:00+00:00")
    moments = [midnight + 900 * n for n in range(-4, 20)]
    paused = [t for t in moments if InForce(settings, {}, t).level(None).paused_until]
    since, until = (at(f"{day} {each}+00:00") for each in in_utc or ("00:00", "00:00"))
    assert paused == [t for t in moments if since <= t < until]


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"from": "25:00"}, "from"),
        ({"to": None}, "to"),
        ({"days": ["mo"]}, "days"),
        ({"rates": ["50"]}, "rates"),
        ({"rates": []}, "rates"),
        ({"slots": 0}, "slots"),
        ({"lane": " "}, "lane"),
        ({"burst": 2}, "burst"),
    ],
)
def test_a_bad_entry_is_named_by_its_number_and_field(wrong, field):
    with pytest.raises(SettingError) as raised:
        settings_from({"schedule": [NIGHT, NIGHT | wrong]})
    assert raised.value.path == f"schedule[1].{field}"


def test_a_bad_entry_in_a_file_is_named_by_its_line(tmp_path):
    entry = '[[schedule]]\nfrom = 19:00:00\nto = "{}"\nslots = 2\n'
    (path := tmp_path / "s.toml").write_text(entry.format("07:00") + entry.format("7"))
    with pytest.raises(InputError, match=r"s\.toml:7: schedule\[1\]\.to: '7' is not a time"):
        read_settings(path)
