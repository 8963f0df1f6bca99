"""The states of an attempt, and the one table of moves between them.

A job's states (`core/states.py`) say where it stands with the operator. While it is `running`, one
attempt at it goes through the states here. They exist because three parties act on an attempt, and
none waits for another: the journal says that a write is on disk, the sender reports and returns,
and the engine stops it, for a timeout, an abort or the operator's cancel. With no trouble it goes

    RECORDING_START -> SENDING -> RECORDING_END -> RELEASED

An attempt holds two things, and gives them up separately. Its *job* moves on once the outcome is
recorded. Its *slot* is freed once the outcome is recorded and the sender has returned, since work
that goes on is still load on the far side. So a stop that does not wait for the sender leads to
ABANDONED, and the two events that are left may come in either order.

The table gives the engine's promises:

- Only START_RECORDED leads to SENDING, so nothing is sent ahead of the record that it needs.
- Every path enters RECORDING_END or ABANDONED from a state before them exactly once, which is when
  the outcome is judged. Whatever the sender returns after that is dropped.
- Every path enters RELEASED exactly once, which is when the slot is freed.

An event that lost a race leads back to the same state. One that is not listed is a bug, and raises.
"""

from enum import IntEnum, auto


class AttemptState(IntEnum):
    """Where an attempt stands. The numbers are stored nowhere."""

    RECORDING_START = auto()  # it has a slot, and no sender has seen it
    SENDING = auto()  # a stop takes effect at once
    EXIT_REQUIRED = auto()  # sending, but a stop has to wait for the sender, as for a process
    FINISHING = auto()  # the sender knows the outcome, and has yet to return it
    STOPPING = auto()  # told to stop, and waiting for the sender
    ABANDONED = auto()  # judged without the sender; neither it nor the journal has finished
    RECORDING_END = auto()  # judged, and only the journal is left
    LINGERING = auto()  # the job has moved on, but the sender still holds the slot
    RELEASED = auto()


class AttemptEvent(IntEnum):
    """What can happen to an attempt."""

    START_RECORDED = auto()  # or it needs no record first
    END_RECORDED = auto()  # or it cannot be
    REQUIRE_EXIT = auto()
    DONE = auto()
    RETURNED = auto()
    STOP = auto()  # a timeout, an abort, or a reason not to send it
    CANCEL = auto()  # the operator's, which outranks a stop and a known outcome


(
    RECORDING_START,
    SENDING,
    EXIT_REQUIRED,
    FINISHING,
    STOPPING,
    ABANDONED,
    RECORDING_END,
    LINGERING,
    RELEASED,
) = AttemptState
START_RECORDED, END_RECORDED, REQUIRE_EXIT, DONE, RETURNED, STOP, CANCEL = AttemptEvent

MOVES: dict[AttemptState, dict[AttemptEvent, AttemptState]] = {
    RECORDING_START: {
        START_RECORDED: SENDING,
        STOP: RECORDING_END,
        CANCEL: RECORDING_END,
    },
    SENDING: {
        REQUIRE_EXIT: EXIT_REQUIRED,
        DONE: FINISHING,
        RETURNED: RECORDING_END,
        STOP: ABANDONED,
        CANCEL: ABANDONED,
    },
    EXIT_REQUIRED: {
        DONE: FINISHING,
        RETURNED: RECORDING_END,
        STOP: STOPPING,
        CANCEL: STOPPING,
    },
    FINISHING: {
        DONE: FINISHING,
        RETURNED: RECORDING_END,
        STOP: FINISHING,  # A reply that is whole, and perhaps paid for, is not thrown away.
        CANCEL: STOPPING,
    },
    STOPPING: {
        DONE: STOPPING,
        RETURNED: RECORDING_END,
        STOP: STOPPING,
        CANCEL: STOPPING,
    },
    # From here a cancel is remembered, and ends the job if the outcome would have it wait again.
    ABANDONED: {
        END_RECORDED: LINGERING,
        RETURNED: RECORDING_END,
        REQUIRE_EXIT: ABANDONED,
        DONE: ABANDONED,
        STOP: ABANDONED,
        CANCEL: ABANDONED,
    },
    RECORDING_END: {
        END_RECORDED: RELEASED,
        START_RECORDED: RECORDING_END,
        STOP: RECORDING_END,
        CANCEL: RECORDING_END,
    },
    # A journal that raised, or that was taken away, may still call back.
    LINGERING: {
        RETURNED: RELEASED,
        REQUIRE_EXIT: LINGERING,
        DONE: LINGERING,
        END_RECORDED: LINGERING,
    },
    RELEASED: {
        START_RECORDED: RELEASED,
        END_RECORDED: RELEASED,
    },
}

# The sender is still at work in these, though it has been told to stop.
TOLD_TO_STOP = frozenset({STOPPING, ABANDONED, LINGERING})


class IllegalMove(RuntimeError):
    """An event that the table does not allow. The attempt is left as it was."""

    def __init__(self, state: AttemptState, event: AttemptEvent) -> None:
        super().__init__(f"an attempt that is {state.name} cannot take {event.name}")
