"""A sender process. Only a load test starts one."""

import sys

# httpx goes without its own command line, whose imports would be a quarter of the time to start.
sys.modules["httpx._main"] = None  # type: ignore[assignment]

from scheduler.senders.load.serving import serve  # noqa: E402

serve()
