"""The engine's promises, whatever the order of stop, timeout, record and release.

`SEEDS=0:100000 pytest tests/engine/test_races.py -k promise` searches further, and `SEEDS=7:8`
replays the seed that a failure names.
"""

import os

from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.states import MOVES
from tests.engine.simulator import World

USUAL_SEEDS = range(250)
SEEDS = range(*map(int, os.environ["SEEDS"].split(":"))) if "SEEDS" in os.environ else USUAL_SEEDS


def test_every_promise_holds_through_every_move(monkeypatch):
    seen, move = set(), LiveAttempt.move

    def watched(live, event):
        seen.add((live.state, event))
        return move(live, event)

    monkeypatch.setattr(LiveAttempt, "move", watched)
    for seed in SEEDS:
        World(seed).run()
    if len(SEEDS) >= len(USUAL_SEEDS):
        assert seen == {(state, event) for state in MOVES for event in MOVES[state]}


def test_a_seed_repeats_its_run():
    first, again, other = (World(seed).run().history for seed in (1, 1, 2))
    assert first == again != other
