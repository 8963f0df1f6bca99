"""Throughput and curves, against servers whose truth is known."""

import json
import tracemalloc

import msgspec
import numpy as np
import pytest

from scheduler.analysis.load.histograms import Histograms
from scheduler.analysis.load.tally import Heading, Tally
from scheduler.model.load_profile import profile_from
from scheduler.model.load_record import ListedTest, LoadRecord
from scheduler.model.load_samples import Cause, Span
from scheduler.model.load_tables import headline_figures
from tests.analysis.load.made_up import record_of, samples
from tests.analysis.load.simulated import Server, Simulation, stages
from tests.support.programs import sluiceway
from tests.support.real_servers import gunicorn, true_throughputs

SWEEP = {"sweep": "slots", "sweep_values": [2, 3, 4, 8], "duration": 3}


def curve(record):
    return {point.load: point.throughput for point in record.detail.curve}


@pytest.mark.repeat_after_stall(0.05)  # a twentieth of the steady period
def test_a_sweep_of_gunicorn_finds_its_throughput_and_its_workers():
    with gunicorn("app", 2) as url:
        options = ["--sweep-slots", "2,4", "--duration", "1.5s", "--json"]
        result = json.loads(sluiceway("load", f"{url}?0.4", *options).out)
    steps = result["steps"]
    assert sum(step["sent"] for step in steps) == len(np.loadtxt("app/replies.log"))
    for figure in ("throughput", "rate"):
        found = [step[figure] for step in steps]
        assert found == pytest.approx(true_throughputs("app", 2, steps), rel=0.05)
    assert result["knee"] == 2 and not result["client_bound"]


@pytest.mark.parametrize("service", [0.1, 0.7, 1])
@pytest.mark.parametrize("workers", [2, 4])
def test_workers_in_lockstep_give_their_true_throughput(workers, service):
    record = Simulation(Server(workers, service), **SWEEP).run(lengthen=False)
    truth = {slots: min(slots, workers) / service for slots in (1, 2, 3, 4, 8)}
    assert curve(record) == pytest.approx(truth, rel=0.01)
    assert [step.rate for step in record.result.steps] == list(curve(record).values())
    assert record.result.knee == workers and record.verdict.look == "good"
    assert record.result.suggested_limit() == {"slots": workers}


def test_a_timeline_of_few_requests_does_not_saw():
    timeline = Simulation(Server(4, 0.4), slots=4, duration=20).run().detail.timeline
    assert timeline.throughput[5:-5] == pytest.approx([10] * (len(timeline.seconds) - 10), rel=0.08)


def test_think_time_is_part_of_each_turn():
    fields = SWEEP | {"sweep_values": [8, 16, 32], "think_time": 0.7}
    record = Simulation(Server(2, 0.1), **fields).run()
    assert curve(record) == pytest.approx({1: 1.25, 8: 10, 16: 20, 32: 20}, rel=0.01)


def test_a_step_that_is_too_short_runs_longer_or_says_so():
    server, fields = Server(2, 1), SWEEP | {"sweep_values": [2, 4], "duration": 1.5}
    short, lengthened = (Simulation(server, **fields).run(lengthen=each) for each in (False, True))
    assert {part.remark for part in short.detail.stages} == {"too short to tell"}
    assert not any(point.is_sure for point in short.detail.curve)
    assert "3 steps were too short" in str(short.verdict) and short.verdict.look == "doubtful"
    assert all(3 < step.seconds <= 4.5 for step in lengthened.result.steps)
    assert all(point.is_sure for point in lengthened.detail.curve)
    noisy = Simulation(Server(2, 0.5, "exponential"), slots=2, duration=5).run()
    assert "too short" in str(noisy.verdict)


@pytest.mark.parametrize("load", [{"slots": 4}, {"rate": 2}])
def test_pauses_and_the_warm_up_count_for_nothing(load):
    run = Simulation(Server(2, 1), duration=10, warm_up=2, **load)
    record = run.run(pause=(6.4, 60))
    assert (record.result.seconds, record.result.throughput) == pytest.approx((10, 2), rel=0.01)
    assert record.result.sent < len(run.log) and record.verdict.look == "good"
    assert record.detail.timeline.seconds[-1] < 20


@pytest.mark.parametrize("spread", ["fixed", "exponential", "heavy"])
def test_one_rate_is_kept_up_with_or_not(spread):
    server = Server(8, 0.2, spread)
    light, heavy = (Simulation(server, rate=rate, duration=20).run() for rate in (20, 60))
    assert light.verdict.headline.startswith("It kept up with 20 a second, at p95 ")
    assert (light.result.throughput, light.result.rate, light.result.knee) == (20, 20, None)
    assert heavy.verdict.headline.startswith("It did not keep up with 60 a second")
    assert heavy.verdict.look == "bad" and heavy.result.rate == 60
    assert heavy.result.throughput == pytest.approx(40, rel=0.01 if spread == "fixed" else 0.15)


def test_requests_in_flight_do_not_lower_a_live_rate():
    record = Simulation(Server(4, 1), rate=3, duration=10).run(until=4)
    assert record.verdict.headline == "So far, it kept up with 3 a second, at p95 1 s."
    assert record.result.throughput == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("until", [3, 6, 9, 12])
def test_random_gaps_are_no_backlog_while_a_test_goes_on(until):
    light, heavy = (
        Simulation(Server(8, 0.2, "narrow"), rate=rate, duration=30, poisson=True).run(until=until)
        for rate in (15, 80)
    )
    assert light.verdict.headline.startswith("So far, it kept up with 15 a second")
    assert heavy.verdict.headline.startswith("So far, it did not keep up with 80 a second")


def test_a_freeze_at_the_end_is_no_lasting_backlog():
    took = np.maximum(10.2 - np.arange(1000) / 100, 0) * (np.arange(1000) > 980) + 0.01
    assert record_of(samples(1000, took=took), rate=100).verdict.headline.startswith("It kept up")


@pytest.mark.parametrize(
    "server",
    [
        Server(4, 0.1),
        Server(4, 0.1, "exponential"),
        Server(40, 0.1, limit=40),
        Server(4, 0.1, collapses_at=30),
    ],
)
def test_a_ramp_gives_a_curve_with_its_knee(server):
    record = Simulation(server, stages=stages(("ramp", 80, 30))).run()
    knee, points = record.result.knee, curve(record)
    assert 35 <= knee <= 40 and len(points) >= 10
    assert all(points[load] == pytest.approx(load, rel=0.1) for load in points if load < knee)
    assert record.verdict.headline.startswith(f"It keeps up to {knee:g} a second, at p95 ")
    assert record.result.as_json()["knee"] == knee
    assert record.result.suggested_limit()["rates"] == [f"{knee:g}/s"]
    assert ("serves only" in str(record.verdict)) == (server.collapses_at == 30)


@pytest.mark.parametrize("until", [12, 12.5, 14])
def test_a_ramp_that_is_past_the_limit_says_so_while_it_goes_on(until):
    rows = stages(("ramp", 20, 12), ("hold", 20, 4))
    record = Simulation(Server(8, 0.58), stages=rows).run(until=until)
    assert record.verdict.headline.startswith("So far, it keeps up to")
    assert record.result.knee <= 8 / 0.58


def test_slow_replies_behind_a_ramp_are_not_a_knee():
    record = Simulation(Server(400, 2, "heavy"), stages=stages(("ramp", 60, 40))).run()
    assert record.result.knee is None and "knee" not in record.result.as_json()
    assert record.verdict.headline.startswith("It kept up with every load")


@pytest.mark.parametrize(
    "fields, dial, knee",
    [
        ({"stages": stages(("ramp", 60, 15), ("ramp", 0, 15))}, [], 40),
        ({"rate": 60, "peak": 0, "shape": "ramp", "duration": 30}, [], 40),
        ({"rate": 10, "peak": 100, "shape": "spike", "duration": 15}, [], 10),
        ({"rate": 10, "duration": 25}, [(3, 35), (6, 60), (11, 30), (14, 15)], 35),
        ({"slots": 1, "duration": 15}, [(3, 64), (6, 2), (9, 4), (12, 8)], 4),
    ],
)
def test_a_backlog_is_not_blamed_on_the_lower_load_after_it(fields, dial, knee):
    record = Simulation(Server(4, 0.1), **fields).run(dial)
    assert 0.95 * knee <= record.result.knee <= knee and len(record.detail.curve) >= 2
    each = 1 if record.result.profile.is_open else 10
    for point in record.detail.curve:
        assert point.throughput == pytest.approx(min(point.load * each, 40), rel=0.08)
        assert point.load >= knee or point.p95 < 0.4


@pytest.mark.parametrize("workers, think, knee", [(3, 0, 3), (5, 0, 5), (12, 0, 12), (3, 0.2, 6)])
def test_a_knee_between_two_steps_is_estimated(workers, think, knee):
    fields = {"sweep": "slots", "sweep_values": [2, 4, 8, 16, 32], "duration": 2}
    record = Simulation(Server(workers, 0.2), think_time=think, **fields).run()
    assert record.result.knee == knee and record.result.suggested_limit() == {"slots": knee}
    assert f"at about {knee} slots" in record.verdict.headline
    listed = ListedTest.of(record)
    assert (listed.throughput, listed.p95) == pytest.approx((workers / 0.2, 0.2), rel=0.02)
    assert headline_figures(record)[0][0] == "Throughput at the knee"
    printed = record.result.as_json()
    assert printed["knee"] == printed["setting"] > printed["knee_estimate"] == knee


def test_a_knee_is_not_estimated_from_a_gradual_bend_or_from_the_last_step():
    fields = {"sweep": "slots", "sweep_values": [2, 4, 8, 16]}
    steps = [samples(n, took=10 * 2**i / n) for i, n in enumerate((100, 170, 260, 350, 360))]
    assert record_of(*steps, **fields).result.knee == 8
    short = Simulation(Server(12, 0.2), duration=2, **fields).run()
    assert short.result.knee is None and "try more slots" in str(short.verdict)


def test_a_ramp_of_slots_has_its_knee_at_the_workers():
    ramp = {"stages": stages(("ramp", 40, 25)), "stages_in": "slots"}
    assert Simulation(Server(8, 0.1, "narrow"), **ramp).run().result.knee == 8
    assert Simulation(Server(80, 0.2, "narrow"), **ramp).run().result.knee is None


def test_capacity_is_the_last_load_within_the_thresholds():
    server, rates = Server(3, 0.1), {"sweep": "rate", "sweep_values": [10, 20, 40, 80]}
    sweep = Simulation(server, duration=3, p95_under=0.3, **rates).run()
    assert (sweep.result.capacity, sweep.result.knee, sweep.result.setting) == (20, 30, 20)
    assert (
        sweep.verdict.headline == "It keeps within the thresholds up to 20 a second, at p95 100 ms."
    )
    assert sweep.result.exit_status() == 0
    unbounded = Simulation(server, duration=3, **rates).run().result
    assert unbounded.suggested_limit()["rates"] in (["29/s"], ["30/s"])
    ramp = Simulation(server, stages=stages(("ramp", 60, 20)), p95_under=0.3).run().result
    assert 27 <= ramp.capacity <= 30 and ramp.exit_status() == 1


def test_every_table_has_the_same_figures():
    made = samples(3000, took=np.random.default_rng(1).lognormal(-3, 1, 3000), request=[0, 0, 1])
    record = record_of(made, rate=300, endpoints=["a", "b", "unused"])
    result, detail = record.result, record.detail
    [stage], [point], (a, b) = detail.stages, detail.curve, detail.endpoints
    assert stage.figures.latency.p95 == point.p95 == result.latency.p95
    assert stage.figures.throughput == point.throughput == result.throughput == 300
    assert (a.figures.throughput, b.figures.throughput, b.figures.sent) == (200, 100, 1000)
    shown = detail.distributions["latency"]
    assert shown.counts == np.histogram(made["took"], shown.edges)[0].tolist()
    assert shown.values == pytest.approx(np.percentile(made["took"], shown.percentiles), rel=0.005)
    assert msgspec.json.decode(msgspec.json.encode(record), type=LoadRecord) == record


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_percentiles_are_those_of_numpy(count):
    draw, times = np.random.default_rng(count), Histograms(3)
    values, percents = draw.lognormal(-2, 2, (2, count)), [0, 5, 50, 95, 99.9, 100]
    for part in np.array_split(values, 3, axis=1):
        times.add(np.repeat([0, 2], part.shape[1]), part.ravel())
    first, empty, last = times.percentiles(np.arange(3), percents)
    truth = np.percentile(values, percents, axis=1).T
    assert np.array([first, last]) == pytest.approx(truth, rel=0.005 if count > 7 else 1e-9)
    assert np.isnan(empty).all()


def test_ten_hours_take_no_more_memory_than_the_first():
    tally = Tally(profile_from({"rate": 5, "duration": 36_000}), ["a"], np.zeros(1, int))
    tracemalloc.start()
    try:
        for start in range(0, 36_000, 200):
            tally.offer(Span(start, start + 200, 0, (5, 5), 1))
            tally.add(samples(1000, start, 200, cause=[Cause.OK] * 9 + [Cause.RESET]), [])
            if start == 3600:
                early, _ = tracemalloc.get_traced_memory()
        assert tracemalloc.get_traced_memory()[0] < early + 100_000
    finally:
        tracemalloc.stop()
    record = tally.record(Heading(1))
    timeline = record.detail.timeline
    assert (record.result.throughput, record.result.rate) == (4.5, 5)
    assert 100 < len(timeline.seconds) <= 256 and set(timeline.offered) == {5}
    assert timeline.failures == pytest.approx([0.5] * len(timeline.seconds), rel=0.03)
