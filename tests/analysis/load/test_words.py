"""Verdicts, thresholds and tables."""

import json
import re

import msgspec
import numpy as np
import pytest

from scheduler.analysis.load.earlier import record_of_result
from scheduler.analysis.load.tally import Heading
from scheduler.model import load_tables
from scheduler.model.load_record import ListedTest
from scheduler.model.load_samples import Cause, Example
from scheduler.model.load_wording import amount, load_in_words, share_in_words, time_in_words
from tests.analysis.load.made_up import record_of, samples, tally_of
from tests.analysis.load.simulated import Server, Simulation, stages
from tests.support.programs import sluiceway
from tests.support.server import free_port

BUSY = {"sender_busy": 0.99, "machine_busy": 1.0}
SWEEP = {"sweep": "slots", "sweep_values": [2, 4, 8]}
NONSENSE = re.compile(r"\b(nan|inf|None|1 slots|1 steps|1 requests|0(\.0)? ms)\b|\de[-+]\d|\.\.")


def tables_of(record):
    names = ("times", "stages", "endpoints", "curve", "outcomes", "checks")
    return {name: getattr(load_tables, f"{name}_table")(record) for name in names}


def said(record):
    """Its verdict, once all its words have been checked."""
    tables = [
        *filter(None, tables_of(record).values()),
        load_tables.differences_table([record] * 2),
    ]
    assert all(len(row) == len(table.headings) for table in tables for row in table.rows)
    assert not NONSENSE.search(f"{record.verdict} {tables} {load_tables.headline_figures(record)}")
    json.dumps(msgspec.to_builtins(record), allow_nan=False)
    return record.verdict.look, str(record.verdict)


def test_a_sweep_of_a_closed_port_names_the_cause():
    url = f"http://127.0.0.1:{free_port()}/"
    done = sluiceway("load", url, "--sweep-slots", "2", "--duration", "0.2s", status=1)
    words = " ".join((done.out + done.said).split())
    assert "requests failed: could not connect" in words and "bottleneck" not in words
    assert not NONSENSE.search(words)


def test_failures_lead_the_verdict_however_busy_the_sender():
    refused = samples(20, status=0, cause=Cause.CONNECT)
    example = Example(0, Cause.CONNECT, 0, "Connection refused", "")
    closed = record_of(refused, refused, examples=[example], strain=BUSY, **SWEEP)
    verdict = "All 40 requests failed: could not connect. The first said: Connection refused."
    assert said(closed) == ("bad", verdict)
    assert closed.result.statuses == {"connect": 20} and ListedTest.of(closed).failed == 40
    some = samples(20, status=[500] * 9 + [200] * 11, cause=[Cause.STATUS] * 9 + [Cause.OK] * 11)
    for load in ({"slots": 2}, {"rate": 2}, {"rate": 2, "p95_under": 1}):
        record = record_of(some, strain=BUSY, **load)
        assert (
            record.verdict.headline == "9 of 20 requests failed (45%): 500 Internal Server Error."
        )
        assert said(record)[0] == "bad" and not record.result.client_bound
    allowed = record_of(some, rate=2, errors_under=0.5)
    assert said(allowed)[0] == "doubtful" and "9 of 20 requests failed" in said(allowed)[1]


def test_every_cause_has_its_key_and_its_title():
    statuses = [200, 503, 200, 200, 200, 200, 0, 0, 0, 200, 0, 0, 0]
    record = record_of(samples(13, status=statuses, cause=list(Cause)), rate=1.3)
    keys = "200,503,200 not_success,200 error_in_reply,200 cut_short,timeout,connect,reset,stopped"
    assert record.result.statuses == dict.fromkeys(f"{keys},too_large,unsent,stale".split(","), 1)
    result = record.result
    assert (result.sent, result.succeeded, result.failed, result.dropped) == (12, 1, 11, 1)
    assert len({each.title for each in record.detail.outcomes}) == 13
    assert "other causes (9)" in said(record)[1]


def test_refused_credentials_are_not_capacity():
    refused = samples(5000, status=401, cause=Cause.STATUS, took=0.001)
    assert "refused the credentials, so these" in said(record_of(refused, slots=1))[1]
    steps = samples(100), samples(200), samples(200, took=0.2), refused
    record = record_of(*steps, errors_under=0.01, **SWEEP)
    assert (record.result.knee, record.result.capacity) == (2, 4)
    assert "1 step is left out, because the server refused the credentials" in said(record)[1]
    assert not tally_of(*steps, errors_under=0.01, **SWEEP).breaks_thresholds(3)


def test_a_rate_limit_is_named_and_fails_a_sweep_in_any_step():
    fields = {"sweep": "rate", "sweep_values": [10, 20, 40], "duration": 3}
    record = Simulation(Server(9, 0.1, limit=20), **fields).run()
    look, words = said(record)
    assert record.verdict.headline == "It keeps up to 20 a second, at p95 100 ms."
    assert look == "doubtful" and "429 Too Many Requests. A 429 comes from a rate limit" in words
    assert record.result.exit_status() == 1


@pytest.mark.parametrize(
    "heading, look, words",
    [
        ({"stopped": True}, "doubtful", "It was stopped in step 2 of 4."),
        ({"aborted": "the sender crashed"}, "bad", "aborted in step 2 of 4: the sender crashed."),
        ({"ended_early": "of a reason"}, "good", "ended after 2 of 4 steps, because of a reason."),
        ({"going_on": True}, "good", "So far, no knee was found up to 2 slots"),
    ],
)
def test_a_sweep_that_is_not_whole_says_why(heading, look, words):
    found = said(record_of(samples(100), samples(200), heading=heading, **SWEEP))
    assert found[0] == look and words in found[1]


@pytest.mark.parametrize("fields", [{"rate": 5}, {"slots": 1}, SWEEP])
def test_a_test_with_no_samples_claims_nothing(fields):
    assert said(record_of(**fields, heading={"going_on": True}))[1] == "No request has ended yet."
    stopped = record_of(**fields, heading={"stopped": True})
    assert said(stopped) == ("doubtful", "Nothing was sent. It was stopped.")
    judged = record_of(samples(0), **fields, p95_under=1, errors_under=0)
    assert said(judged)[0] == "bad" and judged.result.exit_status() == 1


@pytest.mark.parametrize(
    "fields, strain, waited, evidence",
    [
        ({"rate": 10}, BUSY, 0, None),
        ({"rate": 10}, {}, 0.2, None),  # as in a wait for a token
        ({"rate": 10, "slots": 1}, BUSY, 0.2, None),
        ({"rate": 10}, BUSY, [0, 0.2], "50% of the requests left over 50 ms late, and the sender"),
        ({"rate": 10}, {"sender_lag": 0.2, "machine_busy": 1}, 0.2, "every core was in use"),
        ({"slots": 1}, {"machine_busy": 1, "sender_busy": 0.05}, 0, None),
        ({"slots": 1}, BUSY, 0, "The sender used a whole core for 100% of the time"),
    ],
)
def test_a_bottleneck_here_needs_evidence(fields, strain, waited, evidence):
    record = record_of(samples(100, waited=waited), strain=strain, **fields)
    look, words = said(record)
    assert (
        record.result.client_bound == ("This machine was the bottleneck" in words) == bool(evidence)
    )
    assert (look, True) == ("doubtful" if evidence else "good", (evidence or "") in words)


def test_what_a_stop_cuts_off_is_neither_a_knee_nor_the_headline():
    cut = samples(200, cause=[Cause.OK] * 190 + [Cause.STOPPED] * 10)
    cut["took"][190:] = 10 - cut["due"][190:]
    fields = {"sweep": "rate", "sweep_values": [10, 20], "heading": {"stopped": True}}
    record = record_of(samples(100), cut, **fields)
    assert record.verdict.headline.startswith("It kept up with every load, up to 20 a second")
    assert said(record)[0] == "doubtful" and "cut off as the test ended" in said(record)[1]


def test_requests_that_get_no_slot_are_a_server_that_does_not_keep_up():
    made = samples(600, waited=0.5, cause=[Cause.OK, Cause.OK, Cause.DROPPED])
    look, words = said(record_of(made, rate=60, slots=4, strain=BUSY | {"active": 4}))
    assert look == "bad" and words.startswith("200 of 600 requests failed or were dropped")
    assert "It did not keep up with 60 a second: it served 40 a second." in words
    assert "Requests waited here for the cap of 4 slots" in words
    ours = record_of(made, rate=60, strain=BUSY)
    assert ours.verdict.headline.startswith("This machine was the bottleneck")


def test_thresholds_name_any_percentile_of_any_figure():
    answers = samples(
        100, took=1.2, first_token=[0.2] * 9 + [0.7], between_tokens=0.02, output_tokens=50
    )
    thresholds = ["first_token p50 < 300ms", "first_token p99 < 500ms", "tokens_per_second p5 > 40"]
    record = record_of(answers, rate=10, thresholds=[*thresholds, "between_tokens p95 < 19.99ms"])
    assert tables_of(record)["checks"].rows == [
        ["p50 of time to first token under 300 ms", "200 ms", "met"],
        ["p99 of time to first token under 500 ms", "700 ms", "broken"],
        ["p5 of output tokens a second over 40", "50", "met"],
        ["p95 of time between tokens under 20 ms", "just over 20 ms", "broken"],
    ]
    assert record.verdict.headline.startswith("Out of bounds: p99 of time to first token is 700 ms")
    assert said(record)[0] == "bad" and record.result.exit_status() == 1
    assert record.result.as_json()["output_tokens_per_second"] == 500
    assert record_of(answers, rate=10, thresholds=thresholds).detail.within_thresholds == 0.9
    plain = record_of(samples(100), rate=10, thresholds=thresholds[:1])
    assert "time to first token was not measured" in said(plain)[1] and plain.result.breaches
    assert plain.result.output_tokens_per_second is None


def test_a_verdict_gives_a_models_figures_at_the_load_that_it_names():
    light = samples(100, first_token=0.05, output_tokens=20)
    heavy = samples(200, took=np.linspace(0.1, 10, 200), first_token=0.09, output_tokens=20)
    record = record_of(light, heavy, stages=stages(("hold", 10, 10), ("hold", 20, 10)))
    figures = dict(load_tables.headline_figures(record))
    assert figures["Throughput at 10 a second"] == "10/s" and figures["Sent, whole test"] == "300"
    assert (figures["p99"], figures["First token p95"]) == ("100 ms", "50 ms")
    assert ListedTest.of(record).p95 == pytest.approx(0.1)
    words = said(record)[1]
    assert "At 10 a second, the first token takes 50 ms at p95, and it writes 200 tokens" in words


def test_thresholds_that_never_break_leave_the_headline_figures_at_the_knee():
    steps = samples(100), samples(200), samples(200, took=0.2)
    record = record_of(*steps, p95_under=1, **SWEEP)
    assert record.verdict.headline.startswith("Its throughput stops growing after 2 slots")
    assert load_tables.headline_figures(record)[0][0] == "Throughput at 2 slots"


def test_differences_are_from_the_first_test():
    first = record_of(samples(100), rate=10, heading={"set_up": [("Load", "10"), ("Host", "a")]})
    slower = samples(200, took=0.45, cause=[Cause.OK] * 9 + [Cause.TIMEOUT])
    second = record_of(slower, rate=20, heading={"set_up": [("Load", "20"), ("Host", "a")]})
    rows = {label: cells for label, *cells in load_tables.differences_table([first, second]).rows}
    assert rows["Succeeded/s"] == ["10", "18 (+80%)"]
    assert rows["p95"] == ["100 ms", "450 ms (4.5 times)"]
    assert rows["Errors"] == ["0%", "10% (+10.0 points)"]
    assert "Load" in rows and not rows.keys() & {"Host", "Knee", "First token p95"}


def test_curves_are_compared_at_the_highest_load_that_all_kept_up_with():
    fields = {"sweep": "rate", "sweep_values": [10, 20, 40], "duration": 3}
    records = [Simulation(Server(workers, 0.1), **fields).run() for workers in (8, 3)]
    rows = {label: cells for label, *cells in load_tables.differences_table(records).rows}
    assert rows["p95 at 20 a second"] == ["100 ms", "100 ms (same)"]
    assert rows["Sent, whole test"] == ["210"] * 2


@pytest.mark.parametrize("stale, look", [(3, "doubtful"), (4, "bad")])
def test_only_a_few_stale_connections_are_put_down_to_chance(stale, look):
    made = samples(500, cause=[Cause.STALE] * stale + [Cause.OK] * (500 - stale))
    found = said(record_of(made, rate=50))
    assert found[0] == look and f"{stale} of 500 requests failed" in found[1]
    assert ("A healthy server may" in found[1]) == (look == "doubtful")


def test_a_verdict_says_what_the_percentiles_hide():
    assert "100% were redirects" in said(record_of(samples(100, status=301), rate=10))[1]
    stalled = np.append(samples(400, seconds=4, took=0.01), samples(300, 7, 3, took=0.01))
    stalled["took"][399] = 3
    look, words = said(record_of(stalled, slots=1))
    assert look == "doubtful" and "At one point nothing succeeded for 3.0 s" in words
    look, words = said(record_of(stalled, slots=1, strain={"sender_lag": 3}))
    assert "The sender stood still for 3.0 s" in words and "nothing succeeded" not in words


def test_a_freeze_to_the_end_is_a_silence_and_a_last_slow_reply_is_none():
    frozen = samples(401, seconds=4, took=0.01)
    frozen["took"][-1], frozen["cause"][-1] = 30, Cause.TIMEOUT
    assert "nothing succeeded for 6.0 s" in said(record_of(frozen, slots=1))[1]
    straggling = samples(1000, took=[0.01] * 999 + [5])
    assert said(record_of(straggling, rate=100))[0] == "good"


def test_a_failing_server_is_not_excused_by_this_machine_or_by_its_p95():
    cause = [Cause.OK] * 100 + [Cause.TIMEOUT] * 100
    made = samples(200, waited=0.2, took=np.linspace(0.1, 18, 200).clip(max=9), cause=cause)
    words = said(record_of(made, rate=20, strain=BUSY))[1]
    assert "did not keep up" in words and "p95" not in words and "bottleneck" not in words
    assert not record_of(
        samples(10, waited=[0.2] + [0] * 9), rate=1, strain=BUSY
    ).result.client_bound


@pytest.mark.parametrize(
    "failure, headline",
    [
        ({"cause": Cause.CONNECT, "status": 0}, "It stopped answering after 9.0 s, and all 60 "),
        ({"cause": Cause.TIMEOUT, "took": 5}, "It stopped answering after 9.0 s, and all 60 "),
        ({"cause": Cause.STATUS, "status": 502}, "It stopped succeeding after 9.0 s, and all 60 "),
    ],
)
def test_a_server_that_goes_down_is_not_averaged_with_its_outage(failure, headline):
    made = np.append(samples(180, seconds=9, took=0.04), samples(60, 9, 3, **failure))
    made["cause"][180] = Cause.STALE
    record = record_of(made, rate=20, duration=12)
    look, words = said(record)
    assert look == "bad" and words.startswith(headline)
    assert "Before that, it served 20 a second, at p95 40 ms." in words
    assert "healthy" not in words and "At one point" not in words
    timeline = record.detail.timeline
    for seconds, served, failed in zip(
        timeline.seconds, timeline.throughput, timeline.failures, strict=True
    ):
        assert (failed if seconds < 9 else served) == 0


def test_a_run_of_failures_that_may_be_chance_is_no_outage():
    made = samples(200, cause=[Cause.OK] + [Cause.RESET] * 9)
    assert record_of(made, rate=20).verdict.headline.startswith("180 of 200 requests failed")


@pytest.mark.parametrize(
    "load, dial, over",
    [
        ({"rate": 20}, [70, 110, 30], "At 110 a second it is falling behind: it serves 80 a"),
        ({"slots": 4}, [8, 32, 4], "At 32 slots requests are queueing: it serves 80 a"),
    ],
)
def test_a_live_verdict_leads_with_a_dialled_load_that_is_too_much(load, dial, over):
    def after(seconds):
        simulation = Simulation(Server(8, 0.1), duration=30, **load)
        return simulation, simulation.run(zip((3, 6, 10), dial, strict=True), until=seconds)

    record = after(9)[1]
    assert said(record)[0] == "doubtful" and record.verdict.headline.startswith(over)
    assert record.verdict.sentences[0].startswith("So far, it")
    assert record.named_point.load == dial[1]
    simulation, eased = after(16)
    assert eased.verdict.headline.startswith("So far, it")
    look, words = said(simulation.tally.record(Heading(1, stopped=True)))
    assert look == "good" and "It was stopped after" in words


def test_an_abort_leads_the_verdict_unless_failures_explain_it():
    for cause, headline in ((Cause.DROPPED, "It was aborted"), (Cause.CONNECT, "50 of 100")):
        made = samples(100, cause=[Cause.OK, cause])
        record = record_of(made, rate=10, slots=5, heading={"aborted": "of a reason"})
        assert said(record)[0] == "bad" and record.verdict.headline.startswith(headline)


def test_a_few_requests_do_not_make_a_rate_seem_higher():
    result = record_of(samples(3, seconds=12), rate=0.25).result
    assert (result.sent, result.rate, result.throughput) == (3, 0.25, 0.25)
    one = record_of(samples(1, took=0.01), rate=1 / 3600, duration=0.1)
    assert one.verdict.headline.startswith("Offered 1 an hour, it served 1 an hour")


def test_a_result_of_an_earlier_release_gets_a_curve_and_a_verdict():
    failing = samples(200, took=0.2, status=[200, 503], cause=[Cause.OK, Cause.STATUS])
    now = tally_of(samples(100), samples(200), failing, **SWEEP).record(Heading(1))
    earlier = record_of_result(3, now.result)
    assert earlier.result == now.result and earlier.detail.outcomes == now.detail.outcomes
    assert earlier.verdict.headline == now.verdict.headline and "503" in said(earlier)[1]
    plain = record_of(samples(100), rate=10)
    assert said(record_of_result(1, plain.result)) == said(plain)


def test_numbers_are_written_as_people_would():
    assert [amount(n) for n in (0, 2.0, 19.96, 99.97, 12345.6)] == ["0", "2", "20", "100", "12,346"]
    times = [time_in_words(n) for n in (0.00004, 0.00729, 0.18, 0.9997, 1.04, 90)]
    assert times == ["0.04 ms", "7.29 ms", "180 ms", "1 s", "1.04 s", "1 min 30 s"]
    assert [load_in_words(n, False) for n in (1, 2)] == ["1 slot", "2 slots"]
    assert [load_in_words(n, True) for n in (0.05, 0.00729)] == ["3 a minute", "26.2 an hour"]
    assert load_in_words(0.016666, True) == "1 a minute"
    assert [share_in_words(n) for n in (1e-7, 0.0042, 1 - 1e-7)] == [
        "under 0.01%",
        "0.42%",
        "over 99.99%",
    ]
