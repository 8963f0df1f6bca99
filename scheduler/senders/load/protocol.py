"""The `Sender` seam as a load test uses it: work is granted in batches, and comes back as arrays.

A call for each request would cost the dispatcher's loop more than the request costs the sender.
The dispatcher still decides: a sender starts nothing that it was not granted, and every grant
runs out by itself. Times are on the monotonic clock, which all processes of a machine share.
"""

from typing import NamedTuple, Protocol

from scheduler.model.arrays import Floats
from scheduler.model.load_samples import Example, Samples
from scheduler.model.spec import JobSpec


class Target(NamedTuple):
    """One request of a mix. Its share of the load is its part of all the weights."""

    spec: JobSpec  # with a template, its `meta` is its row
    lane: str
    weight: float = 1


class Report(NamedTuple):
    """What has happened since the report before."""

    samples: Samples  # of the requests that have ended, in any order
    examples: list[Example]  # for the statuses and causes that are new
    active: float  # the mean number in flight
    open: int  # in flight now, or ended with a sample that is still to be reported
    waiting: int  # due, and without a slot
    busy: float  # the share of the time for which the busiest process computed
    lag: float  # the longest by which a timer was late
    problem: str | None  # why no more can be sent, masked: a crash, or a token command that failed


class LoadSender(Protocol):
    """Sends the requests of one mix, and judges each reply as a batch would.

    Nothing is retried, no redirect is followed and no cookie is kept.
    """

    @property
    def longest_timeout(self) -> float:
        """Of any request of the mix."""

    async def start(self) -> None:
        """Get ready, with tokens fetched. Raises InputError, with nothing sent."""

    def grant_times(self, due: Floats) -> None:
        """Send a request at each of these times, which ascend, or as soon after as may be.

        One that waits past its timeout for one of the profile's `slots` is sampled as dropped.
        """

    def grant_slots(self, slots: int, until: float) -> None:
        """Keep this many in flight, less the profile's think time, and start none from `until` on.

        It replaces the grant before. Fewer slots let running requests finish.
        """

    async def withdraw(self) -> Floats:
        """Take back every grant. Returns the due times that were not used, waiting ones too."""

    def abort(self) -> None:
        """Take back every grant, and end what is in flight as stopped."""

    def report(self) -> Report:
        """It does not wait, and is at most about 50 ms behind."""

    async def settled(self) -> None:
        """Returns once the next report has all that had ended when this was called."""

    async def close(self) -> None:
        """Let go of processes and connections. It may be called again, or before `start`."""
