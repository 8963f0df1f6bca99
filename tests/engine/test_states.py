"""What the table of an attempt's states promises, checked on the table itself."""

from unittest.mock import MagicMock

import pytest

from scheduler.engine import states
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.states import MOVES, AttemptEvent, AttemptState, IllegalMove


def paths_from(state):
    """Each way on from `state`, as its events and states, without the moves that change nothing."""
    onward = [(event, new) for event, new in MOVES[state].items() if new is not state]
    if not onward:
        return [[]]
    return [[move, *rest] for move in onward for rest in paths_from(move[1])]


PATHS = paths_from(states.RECORDING_START)


def test_every_state_is_on_a_path_and_every_path_ends_released():
    assert {state for path in PATHS for _, state in path} == {*AttemptState} - {
        states.RECORDING_START
    }
    assert {path[-1][1] for path in PATHS} == {states.RELEASED}


def test_a_slot_is_freed_only_after_the_record_and_the_return_of_any_sender():
    for path in PATHS:
        events = [event for event, _ in path]
        assert events.count(states.END_RECORDED) == 1
        assert events.count(states.RETURNED) == events.count(states.START_RECORDED) <= 1


def test_an_attempt_in_flight_can_always_be_stopped():
    for state in {*AttemptState} - {states.LINGERING, states.RELEASED}:
        assert {states.STOP, states.CANCEL} <= MOVES[state].keys()


@pytest.mark.parametrize("state", AttemptState, ids=lambda state: state.name)
def test_an_event_that_is_not_listed_raises_and_changes_nothing(state):
    live = LiveAttempt(*(MagicMock() for _ in range(5)))
    live.state = state
    for event in {*AttemptEvent} - MOVES[state].keys():
        with pytest.raises(IllegalMove, match=f"{state.name} cannot take {event.name}"):
            live.move(event)
        assert live.state is state
