"""What a load test offers and when, on a simulated clock."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.load.arrivals import Schedule
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import Cause
from tests.engine.virtual_time import STEP
from tests.load.simulated import Simulated


def stages(*rows):
    return [dict(zip(("curve", "load", "duration"), row, strict=True)) for row in rows]


def arrivals(every=100.0, **fields):
    profile = profile_from(fields)
    schedule = Schedule(profile, profile.legs())
    times = np.arange(schedule.start, schedule.end + every, every)
    return np.concatenate([schedule.take_times(until) for until in times])


def pause(run):
    run.test.set_paused(True)


def resume(run):
    run.test.set_paused(False)


def stop(run):
    run.test.stop()


def dial(load):
    return lambda run: run.test.take_over(load)


@pytest.mark.parametrize(
    ("shape", "count"), [("constant", 100), ("ramp", 600), ("steps", 600), ("spike", 300)]
)
def test_shapes_offer_the_area_under_their_curve(shape, count):
    assert len(arrivals(duration=10, rate=10, peak=110, shape=shape)) == count


def test_a_ramp_from_nothing_and_back_is_followed_second_by_second():
    due = arrivals(stages=stages(("ramp", 100, 5), ("hold", 0, 2), ("ramp", 40, 1), ("ramp", 0, 2)))
    counts, _ = np.histogram(due + 1e-6, np.arange(11))
    assert counts.tolist() == [10, 30, 50, 70, 90, 0, 0, 20, 30, 10]


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["ramp", "hold", "spike"]),
            st.sampled_from([0, 0.3, 7, 250]),
            st.sampled_from([0.1, 1, 3.7]),
        ),
        max_size=4,
    ),
    every=st.sampled_from([0.125, 0.7]),
    poisson=st.booleans(),
)
def test_due_times_ascend_and_do_not_depend_on_when_they_are_taken(rows, every, poisson):
    fields = {"stages": stages(*rows, ("hold", 5, 1)), "poisson": poisson}
    due = arrivals(every, **fields)
    assert due == pytest.approx(arrivals(**fields)) and (np.diff(due) >= 0).all()
    assert due[0] >= 0 and due[-1] < sum(row[2] for row in rows) + 1


def test_random_gaps_repeat_with_their_seed():
    first, again, other = (arrivals(rate=500, poisson=True, seed=seed) for seed in (9, 9, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert np.diff(first).std() == pytest.approx(1 / 500, rel=0.05)


def test_the_warm_up_is_sent_and_not_counted():
    run = Simulated(rate=100, duration=2, warm_up=1)
    assert (len(run.starts), run.record.result.sent, len(run.samples)) == (300, 200, 200)


def test_each_sample_has_the_stage_and_the_load_at_which_it_fell_due():
    run = Simulated({0.5: pause, 3: resume}, stages=stages(("hold", 10, 1), ("ramp", 30, 1)))
    assert np.bincount(run.samples["stage"]).tolist() == [10, 20]
    assert run.samples["load"][:11].tolist() == pytest.approx([10] * 11, abs=1e-3)
    assert 28 < run.samples["load"].max() < 30


def test_a_pause_stops_the_load_at_once_and_loses_and_repeats_nothing():
    run = Simulated({1: pause, 11: resume}, rate=200, duration=3)
    assert (run.started(1.05, 11), len(run.starts), run.record.result.sent) == (0, 600, 600)
    assert np.diff(run.starts).min() == pytest.approx(1 / 200)
    assert run.record.result.throughput == pytest.approx(200, rel=0.02)


def test_a_sleep_is_not_followed_by_a_burst():
    def sleep(run):
        run.loop._steps += round(20 / STEP)

    run = Simulated({1: sleep}, rate=100, duration=5)
    assert len(run.starts) == 500 and np.diff(run.starts).min() == pytest.approx(1 / 100)
    assert any("stood still for 19" in note for note in run.host.notes)


def test_the_dial_sets_the_rate_from_then_on():
    run = Simulated({2: dial(50), 4: dial(0), 6: dial(0.5)}, rate=10, duration=12)
    counts = [run.started(*times) for times in ((0, 2), (2.5, 3.5), (4.05, 6), (6, 13))]
    assert counts == [20, 50, 0, 3] and run.record.result.sent == len(run.starts)


def test_dragging_the_dial_sends_no_more_and_no_less_than_it_shows():
    run = Simulated({1 + n / 30: dial(3) for n in range(240)}, rate=3, duration=10)
    assert len(run.starts) == 30


def test_the_dial_of_a_paused_test_counts_from_the_resuming():
    run = Simulated({1: pause, 2: dial(100), 5: resume}, rate=10, duration=2)
    assert (run.started(1.05, 5), run.started(5.2, 5.7)) == (0, 50)


def test_slots_follow_their_stages_and_the_dial():
    rows = stages(("ramp", 4, 4), ("hold", 2, 2), ("hold", 2, 4))
    run = Simulated(
        {7: dial(6), 8: pause, 9: resume}, lambda _: 0.07, stages=rows, stages_in="slots"
    )
    seen = [run.open_at(seconds + 0.5) for seconds in range(12)]
    assert seen == [1, 2, 3, 4, 2, 2, 2, 6, 0, 6, 6, 0]


def test_a_step_of_a_sweep_drains_before_the_next_begins():
    run = Simulated(took=lambda _: 1.5, sweep="rate", sweep_values=[5, 10], duration=2)
    assert [step.sent for step in run.record.result.steps] == [10, 20]
    assert run.starts[10] >= run.ends[:10].max()


@pytest.mark.parametrize(("took", "longest"), [(0.01, 2.2), (50, 6.2)])
def test_a_step_of_slots_runs_longer_only_if_it_must_and_within_bounds(took, longest):
    run = Simulated(took=lambda _: took, sweep="slots", sweep_values=[2], duration=2)
    first = run.samples[run.samples["stage"] == 0]
    assert first["due"].max() < longest and len(run.record.result.steps) == 2


def test_a_sweep_that_ends_early_says_why():
    fields = {"sweep": "rate", "sweep_values": [5, 10, 20, 40], "duration": 1, "p95_under": 0.1}
    run = Simulated(took=lambda _: 0.3, **fields)
    assert len(run.starts) == 15 and "two steps in a row" in str(run.record.verdict)


def test_one_stop_lets_requests_finish_and_a_second_does_not():
    gentle = Simulated({1: stop}, lambda _: 5, slots=3, duration=60).record.result
    hard = Simulated({1: stop, 2: stop}, lambda _: 5, slots=3, duration=60).record.result
    assert (gentle.statuses, hard.statuses) == ({"200": 3}, {"stopped": 3})


def test_a_paused_test_can_be_stopped():
    run = Simulated({1: pause, 2: stop}, rate=10, duration=60)
    assert (len(run.starts), run.record.result.sent, run.record.result.dropped) == (10, 10, 0)


def test_a_test_that_mostly_fails_is_aborted_after_five_seconds():
    run = Simulated(cause=Cause.STATUS, rate=100, duration=60)
    assert "100% of the requests" in run.record.result.aborted and 5 < run.starts.max() < 5.5


def test_a_senders_crash_ends_the_test_and_is_in_the_verdict():
    def crash(run):
        run.sender.problem = "the sender was killed"

    run = Simulated({1: crash}, rate=10, duration=60)
    assert run.record.verdict.look == "bad" and "sender was killed" in str(run.record.verdict)


def test_what_falls_due_after_the_sender_has_given_up_is_not_counted_as_dropped():
    def give_up(run):
        async def hand_back():
            return unused

        sender = run.sender
        sender.report()
        unused, sender._due = np.array(sender._due), []
        sender.problem, sender.withdraw, sender.grant_times = "no token", hand_back, len

    run = Simulated({1.01: give_up}, rate=100, duration=60)
    assert run.test.has_broken_down and run.record.result.dropped == 0


def test_the_record_is_stored_as_the_test_goes_so_that_a_crash_keeps_it():
    *early, last = Simulated(rate=10, duration=12).host.records
    assert [each.result.sent // 10 for each in early] in ([0, 4, 9], [0, 5, 10], [0, 4, 10])
    assert all(each.going_on for each in early) and not last.going_on


def test_a_fault_of_our_own_ends_the_test_and_keeps_what_was_measured():
    def break_it(run):
        run.sender.grant_times = None

    run = Simulated({1: break_it}, rate=10, duration=60)
    assert run.host.records[-1] == run.record and run.record.result.sent >= 9
    assert "Sluiceway itself failed" in str(run.record.verdict) and run.record.result.exit_status()


def test_a_dial_that_is_turned_after_the_end_leaves_the_title():
    late, early = (Simulated({t: dial(5)}, lambda _: 3, rate=10, duration=1) for t in (2, 0.5))
    assert (late.record.title, early.record.title) == ("A test", "A test: by the dial")


def test_a_stage_too_short_to_lay_out_is_refused():
    with pytest.raises(ValueError, match="at least a microsecond"):
        profile_from({"rate": 5, "peak": 9, "shape": "spike", "duration": 5e-324})
