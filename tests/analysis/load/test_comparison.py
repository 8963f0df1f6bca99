"""The answer that a comparison gives."""

import pytest
from msgspec.structs import replace

from scheduler.model.load_samples import Cause
from scheduler.model.load_tables import comparison_in_words, differences_table
from tests.analysis.load.made_up import record_of, samples
from tests.analysis.load.simulated import Server, Simulation


def named(*records):
    return [replace(each, number=n + 1, name="abcd"[n]) for n, each in enumerate(records)]


def swept(*workers):
    fields = {"sweep": "slots", "sweep_values": [2, 4, 8, 16], "duration": 1}
    return named(*(Simulation(Server(n, 0.1), **fields).run(lengthen=False) for n in workers))


@pytest.mark.parametrize(
    "workers, words",
    [
        ((4, 8), "#2 · b serves 2.0 times as much as #1 · a: 80 a second against 40."),
        ((8, 4), "#2 · b serves 50% less than #1 · a: 40 a second against 80."),
        ((4, 99), "#2 · b serves at least 4.0 times as much as #1 · a: 160 a second against 40."),
        ((4, 4), "#2 · b shows no clear difference from #1 · a: at 4 slots, 40 a second against"),
        ((4, 4, 5, 8), "#4 · d serves 2.0 times as much as #1 · a: 80 a second against 40. #3"),
    ],
)
def test_sweeps_are_compared_by_the_most_that_they_served(workers, words):
    assert comparison_in_words(swept(*workers)).startswith(words)


def test_the_rows_of_sweeps_name_a_load_at_which_none_queued():
    table = differences_table(swept(4, 8))
    rows = {label: cells for label, *cells in table.rows}
    assert table.headings == ["", "#1 · a", "#2 · b"]
    assert rows["Most succeeded/s"] == ["40", "80 (+100%)"]
    assert rows["p95 at 4 slots"] == ["100 ms", "100 ms (same)"]


@pytest.mark.parametrize(
    "columns, load, words",
    [
        ({"took": 0.3}, {"rate": 10}, "is slower than #1 · a: p95 300 ms against 100 ms."),
        ({"cause": [Cause.OK, Cause.RESET]}, {"rate": 10}, "more often than #1 · a: 50% against"),
        ({"cause": Cause.CONNECT}, {"rate": 10}, "with #1 · a, since #2 had no success."),
        ({}, {"slots": 10}, "cannot be compared with #1 · a, since they had no load in common."),
    ],
)
def test_steady_loads_are_compared_only_with_their_like(columns, load, words):
    records = named(record_of(samples(100), rate=10), record_of(samples(100, **columns), **load))
    assert words in comparison_in_words(records)
    assert comparison_in_words(records[:1]) == ""
