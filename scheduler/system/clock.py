"""The one clock that scheduling reads.

On Windows before Python 3.13, `time.monotonic` steps by 15.6 ms, which is enough to break a rate.
`perf_counter` is just as monotonic, and fine on every system.
"""

from time import perf_counter as monotonic

__all__ = ["monotonic"]
