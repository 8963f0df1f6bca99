"""Why jobs did not succeed, one by one and in groups."""

import msgspec


class JobError(msgspec.Struct, frozen=True, gc=False):
    """The `error` of a result line."""

    kind: str
    message: str


class JobFailure(msgspec.Struct, frozen=True, gc=False):
    """A job that failed, or whose effect is unknown, and why."""

    job: int
    id: str
    kind: str
    status: int | None
    message: str


class FailureGroup(msgspec.Struct, frozen=True):
    """Jobs that failed for one cause. The example is the first of them in the input.

    `cause` stands for the group in a filter. It is the same in every process, and fits 31 bits.
    """

    cause: int
    count: int
    example: JobFailure
