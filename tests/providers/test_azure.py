"""Azure's windows, by the log of a strict server on a simulated clock."""

import pytest

from tests.providers.judged import HOST, KEY, OK, Run

LINK = {"url": HOST}
AZURE = {"provider": "azure", "base_url": HOST, "headers": KEY}


class StrictServer:
    """It refuses a request that any sliding window, an amount and its seconds, has no room for."""

    def __init__(self, *windows, advertises=True):
        self.windows, self.advertises = windows, advertises
        self.served, self.refused = [], []

    def __call__(self, now):
        left = [n - sum(now - t < period for t in self.served[-n:]) for n, period in self.windows]
        has_room = min(left) > 0
        (self.served if has_room else self.refused).append(now)
        stated = {"limit": self.windows[0][0], "renewalperiod": self.windows[0][1]}
        stated["remaining"] = left[0] - has_room
        headers = {f"x-ratelimit-{name}-requests": str(value) for name, value in stated.items()}
        return (200 if has_room else 429), headers if self.advertises else {}, OK[2]

    def share_used(self, per_second, since, until):
        return sum(since <= t < until for t in self.served) / (per_second * (until - since))


@pytest.mark.parametrize("period", [1, 10, 60])
def test_the_renewal_period_is_the_window(period):
    server = StrictServer((20, period))
    Run(server, LINK, 120, latency=0.05, slots=4).run()
    assert not server.refused and server.served[-1] < 5 * period * 1.1 + 0.3


@pytest.mark.parametrize(
    ("a_minute", "judged"), [(240, (4, 1)), (240, (40, 10)), (90, (15, 10)), (6, (1, 10))]
)
@pytest.mark.parametrize("source", ["headers", "run", "lane"])
def test_a_minutes_requests_are_spread_over_its_seconds(a_minute, judged, source):
    server = StrictServer((a_minute, 60), judged, advertises=source == "headers")
    rates = {"rates": [f"{a_minute}/min"]}
    settings = {"headers": AZURE, "run": AZURE | rates, "lane": {"lanes": {"a": AZURE | rates}}}
    # Until the first reply, only the slots hold a lane that has no rate of its own.
    slots = 1 if source == "headers" else 50
    Run(server, LINK, 2 * a_minute, latency=0.05, slots=slots, **settings[source]).run(70)
    assert not server.refused and server.share_used(a_minute / 60, 0, 70) > 0.93


def test_a_changed_rate_is_spread_too():
    server = StrictServer((600, 60), advertises=False)
    run = Run(server, LINK, 200, rates=["60/min"], **AZURE).run(4.9)
    run.change(rates=["600/min"])
    run.run(9.9)
    assert server.share_used(1, 0, 4.9) < 1.1 and 0.9 < server.share_used(10, 4.9, 9.9) <= 1


def test_a_daily_quota_is_not_spread():
    server = StrictServer((100, 86400))
    Run(server, LINK, 50, rates=["100/day"], **AZURE).run(1)
    assert len(server.served) == 50
