"""What an instance and `resources/shared_limits.lua` say to each other, as JSON.

The script calls a limiter a gate: "" for the run, or a lane's name. Times travel as spans in
seconds, so that no two machines have to agree on a clock.
"""

from msgspec import Struct

from scheduler.core.limits import Cost


class Ticket(Struct, frozen=True, rename={"name": "ticket", "limiters": "gates"}):
    """One start's claim on some limiters. Its name is unique, so a report can be repeated."""

    name: str
    limiters: list[str]
    cost: Cost


class Want(Ticket, frozen=True):
    """A ticket that is asked for."""

    priority: int


class Charge(Ticket, frozen=True):
    """What a ticket really cost, and how long ago its request arrived."""

    age: float


class Ask(Struct, kw_only=True):
    """All that has happened to an instance since its last answered call, and what it wants."""

    id: str
    name: str
    epoch: str  # as last heard; "" from a newcomer
    version: str  # of the limits, as last heard
    lease: float  # how long a slot, or an instance, lasts without being renewed
    grace: float  # how long nobody starts after a restart of Redis
    leaving: bool
    active: int
    queued: int
    rate: float
    limits: dict[str, str]  # by limiter, as `figures.py` writes them
    overwrite: bool  # the operator has edited them, so they replace those in force
    charges: list[Charge]
    leases: list[Ticket]  # to renew
    releases: list[Ticket]
    holds: dict[str, float]  # seconds by limiter; none left lifts the hold
    wants: list[Want]  # the best first


class Answer(Struct, rename={"limiter": "gate"}):
    """The answer to one want. If nothing lacks, the ticket has been charged and leased."""

    limiter: str
    lack: str  # "", a window's number, "restart", "hold", "turn", "burst" or "slots"
    wait: float  # until it is worth asking again; negative means when there is news


class Peer(Struct):
    """An instance as it last described itself."""

    name: str
    active: int
    queued: int
    rate: float


class Reply(Struct):
    """The script's reply to an `Ask`."""

    epoch: str  # changes when Redis restarts
    version: str
    forgotten: float  # how far back Redis may have lost charges
    instances: dict[str, Peer]  # by id
    answers: list[Answer] = []  # in the order of the wants
    limits: dict[str, str] | None = None  # only if the version has changed
