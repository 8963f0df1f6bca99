"""When a load test is aborted, to spare the server and this machine."""

from collections import deque
from typing import NamedTuple

from scheduler.model.load_profile import Profile
from scheduler.model.load_samples import Cause
from scheduler.senders.load.protocol import Report

# Errors abort a test only when judged on this many requests, over this many seconds.
_ERROR_WINDOW = 5.0
_FEWEST_TO_JUDGE = 100


class _Counts(NamedTuple):
    time: float
    ended: int
    failed: int


class Bounds:
    """Watches the reports of one step."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._recent: deque[_Counts] = deque()
        self._is_full = False

    def reason_to_abort(self, report: Report, now: float, is_offering: bool) -> str | None:
        profile, recent, causes = self._profile, self._recent, report.samples["cause"]
        if report.problem or not is_offering:
            return report.problem
        if profile.is_open and report.open + report.waiting > profile.max_open:
            return f"more than {profile.max_open:,} requests were open or waiting"
        sent = causes[causes != Cause.DROPPED]
        recent.append(_Counts(now, len(sent), int((sent != Cause.OK).sum())))
        while now - recent[0].time >= _ERROR_WINDOW:
            recent.popleft()
            self._is_full = True
        ended, failed = sum(each.ended for each in recent), sum(each.failed for each in recent)
        if self._is_full and ended >= _FEWEST_TO_JUDGE and failed / ended > profile.max_errors:
            return f"{failed / ended:.0%} of the requests of the last 5 s failed"
        return None
