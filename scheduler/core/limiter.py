"""One set of limits, a lane's or the run's, and how much of each is in use.

A start asks two questions. `stop` is whether anything may start at all: a pause, a hold or a
throttle says no. `shortage` is whether there is room for this cost, under the sliding windows, the
limits that the server has advertised, the pacer of a `burst`, the slots, the ramp and the adaptive
slots. Neither charges anything, so the scheduler can ask several limiters and then charge all of
them or none.

A charge has two halves. `charge` takes the slot and the pace at once. The windows hold the cost as
pending (`add_pending`) until the request has surely arrived, and from then it ages (`record`). An
attempt with no `metered` limiter skips the wait, but is still recorded, so that a rate which is
set later knows the past. When a reply tells the true number of tokens, `correct` changes the
charge where it stands.

An advertised limit is followed by what each reply says remains. To use only a share of it, that
share is also kept as an ordinary sliding window. So is each slice of a rate that the server judges
over a few seconds.
"""

from math import inf

from scheduler.core.adaptive import Adaptive
from scheduler.core.advertised_limit import Advertised, AdvertisedLimit, Mark
from scheduler.core.limits import NO_LIMITS, ONE_REQUEST, Cost, Limits, Rate, Unit
from scheduler.core.pacer import Pacer
from scheduler.core.sliding_windows import SlidingWindows
from scheduler.core.waits import Cause, Wait

_UNITS = tuple(Unit)
_RAMP_STEP = 0.5
_RAMP_STEPS = 10
_MOST_ADVERTISED_LIMITS = 16


class Limiter:
    """The limits of one lane, or of the whole run if `name` is None.

    Whenever it refuses, it gives a `Wait` that names the cause. New limits apply to the next
    start, and past charges count against them.
    """

    __slots__ = (
        "_awaits_first_reply",
        "_judged_over",
        "_pacer",
        "_ramp_from",
        "_run_rates",
        "_share",
        "_share_rates",
        "active",
        "adaptive",
        "advertised_limits",
        "hold",
        "hold_is_for_key",
        "limits",
        "lowered_at",
        "metered",
        "name",
        "paused_by_operator",
        "paused_by_schedule",
        "probe_slots",
        "shortest_period",
        "sliding_by_unit",
        "throttled_until",
    )

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.limits = NO_LIMITS
        self.active = 0
        self.paused_by_operator = self.paused_by_schedule = False
        self.hold: str | None = None  # a reason that only the operator can clear
        self.hold_is_for_key = False  # whether another key could end it
        self.throttled_until = -inf
        self.lowered_at = -inf  # when an edit last made its limits too small for some size of job
        self.metered = False  # whether it matters when a request arrives
        self.shortest_period = inf  # of its windows
        self.sliding_by_unit = {Unit.REQUESTS: SlidingWindows()}
        self.advertised_limits: dict[str, AdvertisedLimit] = {}
        self.adaptive: Adaptive | None = None
        self.probe_slots: int | None = None
        self._awaits_first_reply = False  # which may advertise limits
        self._share: float | None = None
        self._share_rates: tuple[tuple[Unit, Rate], ...] = ()
        self._judged_over: tuple[float, ...] = ()
        self._run_rates: tuple[Rate, ...] = ()
        self._pacer: Pacer | None = None
        self._ramp_from: float | None = None

    @property
    def paused(self) -> bool:
        return self.paused_by_operator or self.paused_by_schedule

    def set_limits(self, limits: Limits, now: float) -> None:
        old, self.limits = self.limits, limits
        if limits is old or (limits.burst == old.burst and limits.windows() == old.windows()):
            return
        self._share_rates = self._wanted_share_rates()
        self._set_windows()
        if limits.burst and limits.rates:
            shortest = min(limits.rates, key=lambda rate: rate.period)
            self._pacer = Pacer(shortest, limits.burst, self._pacer, now)
        else:
            self._pacer = None

    def set_learning(self, share: float | None) -> None:
        """`share` is the part of an advertised limit to use, or None to ignore them."""
        if share != self._share:
            self._share, self._awaits_first_reply = share, share is not None
            if share is None:
                self.advertised_limits.clear()
            self._share_rates = self._wanted_share_rates()
            self._set_windows()

    def set_slicing(self, spans: tuple[float, ...], run_rates: tuple[Rate, ...]) -> None:
        """Spread its own rates, the run's and the advertised ones over spans of so many seconds."""
        if spans or self._judged_over:
            self._judged_over, self._run_rates = spans, run_rates
            self._share_rates = self._wanted_share_rates()
            self._set_windows()

    def sliding(self, unit: Unit) -> SlidingWindows:
        if unit not in self.sliding_by_unit:
            self.sliding_by_unit[unit] = SlidingWindows()
        return self.sliding_by_unit[unit]

    def ramp_up(self, now: float) -> None:
        """Allow one slot now, and twice as many at each step."""
        self._ramp_from = now

    def stop(self, now: float) -> Wait | None:
        """What stops every job here, whatever its size."""
        if self.paused_by_operator or self.paused_by_schedule:
            return Wait(Cause.PAUSED, self.name)
        if self.hold is not None:
            return Wait(Cause.HELD, self.name, detail=self.hold)
        if self.throttled_until > now:
            return Wait(Cause.THROTTLED, self.name, self.throttled_until)
        return None

    def shortage(self, cost: Cost, now: float) -> Wait | None:
        """The limit that has no room for `cost`; of several, the one that clears last."""
        latest = self._window_shortage(cost, now) if self.metered else None
        if latest is not None:
            return latest
        slots = self.limits.slots
        if slots is not None and self.active >= slots:
            return Wait(Cause.SLOTS, self.name, inf, str(slots))
        if self.probe_slots is not None and self.active >= self.probe_slots:
            return Wait(Cause.PROBE, self.name, inf, str(self.probe_slots))
        if self._ramp_from is not None:
            step = int((now - self._ramp_from) / _RAMP_STEP + 1e-6)
            if step >= _RAMP_STEPS:
                self._ramp_from = None
            elif self.active >= 2**step:
                return Wait(Cause.RAMP, self.name, self._ramp_from + (step + 1) * _RAMP_STEP)
        if self.adaptive is not None:
            return self.adaptive.shortage(self.name, self.active)
        return None

    def charge(self, cost: Cost, now: float) -> None:
        self.active += 1
        if self._pacer is not None:
            self._pacer.charge(cost.requests, now)

    def add_pending(self, cost: Cost, sign: int) -> None:
        """Count a cost that has yet to arrive (`sign` 1), or cease to (-1)."""
        if cost is ONE_REQUEST:
            self.sliding_by_unit[Unit.REQUESTS].pending += sign
            return
        for unit in _UNITS:
            if cost[unit]:
                self.sliding(unit).pending += sign * cost[unit]

    def record(self, cost: Cost, when: float) -> None:
        """Let a cost age from `when`."""
        if cost is ONE_REQUEST:
            self.sliding_by_unit[Unit.REQUESTS].record(1, when)
            return
        for unit in _UNITS:
            if cost[unit]:
                self.sliding(unit).record(cost[unit], when)

    def correct(self, charged: Cost, actual: Cost, when: float) -> None:
        """Replace a charge that was recorded at `when` with what was really used."""
        for unit in _UNITS:
            if not charged[unit]:
                if actual[unit]:
                    self.sliding(unit).record(actual[unit], when)
            elif actual[unit] != charged[unit]:
                self.sliding(unit).correct(actual[unit] - charged[unit], when)

    def marks(self, cost: Cost, now: float) -> dict[Unit, Mark] | None:
        """Where a request stands in the running totals. Call it just after charging `cost`."""
        if not (self._awaits_first_reply or self.advertised_limits):
            return None
        return {
            unit: Mark(
                sliding.arrived_total + cost[unit], sliding.arrived_total + sliding.pending, now
            )
            for unit, sliding in self.sliding_by_unit.items()
        }

    def learn(
        self,
        advertised: list[Advertised],
        marks: dict[Unit, Mark] | None,
        arrived: float,
        now: float,
    ) -> None:
        """Take in the limits that one reply advertised. `marks` are those of its request."""
        if self._share is None or not (advertised or self._awaits_first_reply):
            return
        known = len(self.advertised_limits)
        for each in advertised:
            if (
                each.name not in self.advertised_limits
                and len(self.advertised_limits) >= _MOST_ADVERTISED_LIMITS
            ):
                continue
            sliding = self.sliding(each.unit)
            total = sliding.arrived_total + sliding.pending
            others = self.active - 1 if each.unit is Unit.REQUESTS else 0
            mark = (marks or {}).get(each.unit) or Mark(total - others, total - others, now)
            if each.name not in self.advertised_limits:
                self.advertised_limits[each.name] = AdvertisedLimit(each.unit)
            self.advertised_limits[each.name].learn(each, mark, total, arrived, now)
        rates = self._wanted_share_rates()
        if (
            self._awaits_first_reply
            or known != len(self.advertised_limits)
            or rates != self._share_rates
        ):
            self._awaits_first_reply, self._share_rates = False, rates
            self._set_windows()

    def learned_rates(self) -> tuple[tuple[Unit, Rate], ...]:
        """Our share of each advertised limit."""
        return tuple(
            (
                advertised_limit.unit,
                Rate(max(int(rate.amount * (self._share or 1)), 1), rate.period),
            )
            for advertised_limit in self.advertised_limits.values()
            if (rate := advertised_limit.rate)
        )

    def _wanted_share_rates(self) -> tuple[tuple[Unit, Rate], ...]:
        shares = () if self._share == 1 else self.learned_rates()
        if not self._judged_over:
            return shares
        learned = (rate for unit, rate in self.learned_rates() if unit is Unit.REQUESTS)
        rates = (*self.limits.rates, *self._run_rates, *learned)
        slices = sorted((each for r in rates for each in r.slices(self._judged_over)), reverse=True)
        tightest = {each.period: each for each in slices}
        return (*shares, *((Unit.REQUESTS, each) for each in tightest.values()))

    def _set_windows(self) -> None:
        for unit, rates in zip(_UNITS, self.limits.windows(), strict=True):
            if self._share_rates:
                rates += tuple(rate for counted, rate in self._share_rates if counted is unit)
            if rates or unit in self.sliding_by_unit:
                self.sliding(unit).set_rates(rates)
        windows = (window for each in self.sliding_by_unit.values() for window in each.windows)
        self.shortest_period = min((window.rate.period for window in windows), default=inf)
        self.metered = (
            any(self.limits.windows())
            or self._awaits_first_reply
            or bool(self.advertised_limits or self._share_rates)
        )

    def _window_shortage(self, cost: Cost, now: float) -> Wait | None:
        latest = None
        for unit, sliding in self.sliding_by_unit.items():
            room = sliding.room_at(cost[unit], now) if cost[unit] else None
            if room and (latest is None or room.when > latest.until):
                latest = self._lack_of(unit, room.when, str(room.rate))
        for advertised_limit in self.advertised_limits.values():
            unit, sliding = advertised_limit.unit, self.sliding_by_unit[advertised_limit.unit]
            total = sliding.arrived_total + sliding.pending
            when = advertised_limit.room_at(max(cost[unit], 1), total, not self.active, now)
            if when is not None and (latest is None or when > latest.until):
                latest = self._lack_of(
                    unit, when, f"advertised {advertised_limit.rate or advertised_limit.limit}"
                )
        if self._pacer is not None:
            when = self._pacer.room_at(cost.requests)
            if when > (latest.until if latest else now):
                latest = Wait(Cause.BURST, self.name, when, str(self._pacer.rate))
        return latest

    def _lack_of(self, unit: Unit, until: float, limit: str) -> Wait:
        if unit is Unit.REQUESTS:
            return Wait(Cause.RATE, self.name, until, limit)
        return Wait(Cause.TOKENS, self.name, until, f"{limit} {unit.label}")
