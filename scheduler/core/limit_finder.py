"""Finding the limit of a server that only says "too many", and keeping just under it.

Until a lane is refused, the finder only notes when requests start and end. From then on:

1. It weighs many guesses at the limit against that traffic (`limit_fitting`), and follows the one
   that best trades the risk of a refusal against the wait. While it is unsure, that means single
   requests at growing intervals.
2. It weighs them again after each refusal, and after 1, 2, 4, ... starts that were not refused.
   Each outcome rules out the guesses on one side, until those that are left agree.
3. Now and then it sends one request over the limit. If that probe is accepted, it goes on until it
   is refused, which shows where the limit now is. If it never is, the limit is dropped.
4. If it is refused twice in a row within a limit that it was sure of, the server has lowered that
   limit or has a second one. So it keeps to the old one as well, while it seeks the new.

After a refusal, starts go singly at first, so a wrong guess costs one refusal, not a volley.
A 503 may be an accident, so those count only when they come much closer together than is usual.
"""

from math import inf

from scheduler.core import probe_timing
from scheduler.core.accidents import Accidents
from scheduler.core.found_limit import Follower, FoundLimit, Kind
from scheduler.core.traffic import Traffic
from scheduler.core.waits import Cause, Wait

_RAMP = 100  # starts after a refusal that are spaced out
_RAMP_WITHOUT_A_SEARCH, _MOST_HEAD_START = 2, 0.03  # so the best job need not race the rest
_LONGEST_STRIDE = 512  # starts between two weighings
_STRIDE_AFTER_A_PROBE = 10
_PROBES_TO_CONFIRM, _SOON = 2, 3  # the second in starts
_FEW = 0.2  # refusals for each acceptance
_STARTS_TO_BE_SURE = 8  # in a row, by the guess
_STARTS_TO_DROP = 200  # over a limit, with no refusal
# A weighing takes 2 to 25 ms, so a server that keeps refusing must not have us do nothing else.
_SECONDS_PER_WEIGHING, _SECONDS_IN_HAND = 0.25, 15.0
_SILENCE = 1.0  # after which 503s look like an outage, unless they have proved to be a limit
_LULL = 0.25


class LimitFinder:
    """One lane's search for its server's limit. It only ever adds to the waits of other limits."""

    def __init__(self, epoch: float) -> None:
        self.traffic = Traffic(epoch)
        self.found: FoundLimit | None = None  # the latest that it has been sure of
        self.likeliest: FoundLimit | None = None
        self.news = ""  # of a change in what it knows; the caller clears it
        self.is_searching = False  # or following what it has found
        self.is_pacing = False  # whether it holds starts back at all
        self.is_on = False
        self._accidents = Accidents()
        self._sent = 0

        # What it keeps to.
        self._guess: Follower | None = None
        self._earlier: Follower | None = None
        self._bound_at = -inf  # when either last held a start back
        self._is_untried = False  # whether no window has yet opened by the guess
        self._ramp = 0  # starts since a refusal, a probe, or such an opening

        # The latest refusal.
        self._refused_at = -inf
        self._sent_at_refusal = 0
        self._asked_to_wait = 0.0
        self._is_plain = True  # whether it said "too many"
        self._surprises = 0  # how many have come in a row
        self._refusals = 0  # in this search

        # When to weigh the guesses again.
        self._is_stale = self._looks_sure = False
        self._run = 0  # starts since a refusal or a probe
        self._weigh_after = inf  # such starts
        self._weighed_until = -inf  # by when the weighings so far are paid for

        self._probes = 0
        self._confirmed = 0  # how many in a row were soon refused
        self._probed: Follower | None = None  # the limit that starts are going over
        self._is_asked_to_try = False

    @property
    def limits(self) -> list[FoundLimit]:
        """All that it has found and keeps to."""
        earlier = self._earlier and self._earlier.limit
        is_other = earlier and self.found and not self.found.supersedes(earlier)
        return [each for each in (self.found, earlier if is_other else None) if each]

    @property
    def is_searching_by_503s(self) -> bool:
        return self.is_searching and not self._is_plain

    def in_words(self) -> str:
        return ", and ".join(map(str, self.limits))

    def turn(self, on: bool) -> None:
        self.is_on = on
        if not on and self.is_searching:
            self.forget()

    def forget(self) -> None:
        """Start afresh at the next refusal."""
        self._probed, self._is_asked_to_try = None, False
        self._stand_down(self.traffic.last_accepted)
        self.traffic.refusals.clear()

    def try_now(self) -> None:
        """Let the next start be a probe, however long the wait would be."""
        self._is_asked_to_try = self.is_searching

    def resume(self, limits: list[FoundLimit], now: float) -> None:
        """Keep to what an earlier process found, until a refusal or a probe says otherwise."""
        if limits and self.is_on:
            followers = [Follower.after(self.traffic, each) for each in limits[:2]]
            self._guess, self._earlier = (*followers, None)[:2]
            self.found = self.likeliest = limits[0]
            self.is_searching = self.is_pacing = True
            self._probes, self._refused_at, self._ramp = 2, now, _RAMP
            self.traffic.forget_before(now)

    def shortage(self, lane: str, active: int, now: float) -> Wait | None:
        if self._is_asked_to_try:
            return None
        when, limit = self._next_in_turn(), self.found
        if when <= now:
            if self._is_stale and self._weighed_until < now + _SECONDS_IN_HAND:
                self._weigh(now)
            if (full := self._fullest(active, now)) is None:
                return None
            (when, follower), self._bound_at = full, now
            if not self._probed:
                when = self._room_or_probe_at(when, follower.limit)
            limit = follower.limit if follower is self._earlier else self.found
        return Wait(Cause.FOUND, lane, when, str(limit or "")) if when > now else None

    def started(self, active: int, now: float) -> bool:
        """`active` leaves this one out. True if it is the first since a refusal."""
        is_first = self.is_pacing and self._sent == self._sent_at_refusal
        if self.is_pacing:
            self._charge(active, now)
        self._sent += 1
        self.traffic.add_start(now)
        return is_first

    def postpone(self, started: float, sent: float) -> None:
        self.traffic.postpone(started, sent)
        for follower in filter(None, (self._guess, self._earlier)):
            follower.give_back()
            follower.charge(sent)

    def withdraw(self, started: float) -> None:
        """The server did not count this request."""
        self.traffic.withdraw(started)
        for follower in filter(None, (self._guess, self._earlier)):
            follower.give_back()

    def pass_over(self, started: float) -> None:
        """For a refusal that says nothing of the limit, either way."""
        self.withdraw(started)
        self._sent_at_refusal = min(self._sent_at_refusal + 1, self._sent)
        self._run = max(self._run - 1, 0)

    def turned_away(self, started: float, now: float) -> None:
        """For a refusal that something else explains."""
        self.withdraw(started)
        self.traffic.saw_round_trip(started, now)
        self._sent_at_refusal, self._refused_at = self._sent, now
        self.is_pacing, self._run, self._ramp = True, 0, 0

    def refused(self, started: float, job: int, wait: float, now: float, *, is_plain: bool) -> bool:
        """Whether it now sets the pace. A refusal `is_plain` if it says "too many"."""
        traffic, probed, between = self.traffic, self._probed, self._sent - self._sent_at_refusal
        if self.is_searching and self._is_plain and not is_plain:  # Its limit speaks otherwise.
            traffic.ends.append(now)
            return False
        was_pacing, run, ramp = self.is_pacing, self._run, self._ramp
        was_the_probe = probed is not None and run == 1 and started >= traffic.last_accepted
        self.turned_away(started, now)
        if not self.is_on or not traffic.starts:
            self._stand_down(now)
            self.is_pacing = is_plain
            return False
        if not was_the_probe or probed is self._guess:
            traffic.add_refusal(started, job, now)
        accidents = None if self.is_searching else self._accidents
        if accidents and accidents.is_one(self._sent, between, now, is_plain=is_plain):
            self.is_pacing, self._ramp = was_pacing, ramp
            return is_plain
        self.is_searching, self._probed = True, None
        self._refusals += 1
        if probed is not None:
            self._confirmed = self._confirmed + 1 if run <= _SOON else 0
        self._asked_to_wait, self._is_plain = wait, is_plain
        if was_the_probe:
            is_known = self._guess is not None and self._guess.limit == self.found
            self._ramp, self._weigh_after = _RAMP, inf
            self._run, self._is_stale = _STRIDE_AFTER_A_PROBE, not is_known
            return True
        self._is_stale = True
        if probed is None:
            self._note_surprise(between, now)
        elif run > 2 and probed is self._earlier:
            self._earlier = None
        return True

    def forget_job(self, job: int) -> None:
        """Its refusals were for what it is, and say nothing of the limit."""
        refusals = self.traffic.refusals
        kept = [each for each in refusals if each.job != job or each.volley > 1]
        if len(kept) < len(refusals):
            self.traffic.refusals, self._is_stale = kept, self.is_searching and not self._probed

    def has_bound_lately(self, now: float) -> bool:
        """If so, more slots would only make for bigger volleys."""
        period = self._guess.limit.period if self._guess else 0
        return now - max(self._bound_at, self._refused_at) < max(period, _LULL)

    def is_silent(self, now: float) -> bool:
        """Whether nothing has been accepted for longer than a pace would explain."""
        limit = self._guess and self._guess.limit
        pace = min(limit.period, 5) if limit and limit.kind is Kind.BUCKET else 0
        return now - self.traffic.last_accepted > max(_SILENCE, 2 * pace)

    def _note_surprise(self, between: int, now: float) -> None:
        self._surprises = self._surprises + 1 if between <= 2 else 1
        if self._surprises == 2 and self.found is not None:
            earlier = Follower.after(self.traffic, self.found)
            if earlier.has_much_room(now):
                self._earlier, self._probes = earlier, 0

    def _next_in_turn(self) -> float:
        """Long enough after the last start for its refusal to have come, and less so each time.

        Whatever the guess, refusals in a row are ever further apart.
        """
        if self._ramp >= _RAMP and not self._probed:
            return -inf
        traffic = self.traffic
        spacing = (traffic.round_trip + traffic.jitter) / max((self._ramp + 2) / 4, 1)
        if not self.is_searching:
            return traffic.last_accepted + min(spacing, _MOST_HEAD_START) if self._ramp else -inf
        pause = traffic.jitter
        if (in_a_row := traffic.refused_in_a_row) > 1:
            longest = max((self._refused_at - traffic.last_accepted) / 10, 0.25)
            pause = max(pause, longest / 2 ** max(7 - in_a_row, 0))
        return max(traffic.last_accepted + spacing, self._refused_at + pause)

    def _fullest(self, active: int, now: float) -> tuple[float, Follower] | None:
        """The limit that has no room for longest, and until when. One being probed has room."""
        fullest = None
        for follower in (self._guess, self._earlier):
            if follower is None or follower is self._probed:
                continue
            if (when := follower.room_at(active, now)) > (fullest[0] if fullest else now):
                fullest = (when, follower)
        return fullest

    def _room_or_probe_at(self, room_at: float, limit: FoundLimit) -> float:
        traffic, probes = self.traffic, self._probes
        if room_at < inf and not (self._is_plain or self.found or self._looks_sure):
            latest = max(self._refused_at, traffic.last_accepted)
            room_at = min(room_at, latest + _SILENCE / 2)
        starts, cost = self._sent - self._sent_at_refusal, traffic.round_trip + self._asked_to_wait
        if (due := probe_timing.due_at(probes, starts, self._refused_at, cost)) >= room_at:
            return room_at
        return min(room_at, max(due, probe_timing.best_moment(probes, traffic, limit, room_at)))

    def _charge(self, active: int, now: float) -> None:
        if not (self._probed or self._is_stale) and (full := self._fullest(active, now)):
            self._probed, self._probes, self._run, self._ramp = full[1], self._probes + 1, 0, 0
            self._weigh_after = max(3 * full[1].limit.size, _STARTS_TO_DROP)
        for follower in filter(None, (self._guess, self._earlier)):
            follower.charge(now)
        if self._is_untried and now - self.traffic.last_accepted > _LULL:
            self._is_untried, self._ramp = False, 0
        self._is_asked_to_try = False
        self._run += 1
        self._ramp += 1
        if not self.is_searching:
            self.is_pacing = self._ramp < _RAMP_WITHOUT_A_SEARCH
        elif self._run >= self._weigh_after:
            self._is_stale = True

    def _weigh(self, now: float) -> None:
        from scheduler.core.limit_fitting import choose  # Few lanes ever need numpy.

        traffic, self._is_stale = self.traffic, False
        if self._probed or not traffic.refusals or not traffic.starts:
            self._stand_down(now if self._probed else -inf)
            return
        stride = min(max(self._run, 1), _LONGEST_STRIDE)
        choice = choose(traffic, now, stride, self._is_plain, self._asked_to_wait)
        self._weighed_until = max(self._weighed_until, now) + _SECONDS_PER_WEIGHING
        is_confirmed = self._confirmed >= _PROBES_TO_CONFIRM and traffic.refused_share < _FEW
        if choice.follow is None and self.found and is_confirmed:
            # There are accidents as well as the limit.
            self._guess, self._weigh_after = Follower.after(traffic, self.found), inf
            return
        if choice.is_random:
            self._accidents.count += self._refusals
            self._stand_down(-inf)
            self.is_pacing = False
            return
        if choice.changed_at is not None:
            traffic.forget_before(choice.changed_at)
            self._probes = 0
        self._is_untried = choice.follow is not None and choice.follow.kind is not Kind.BUCKET
        self._guess = choice.follow and Follower(traffic, choice.follow, choice.load, now)
        self.likeliest = choice.likeliest
        self._looks_sure = choice.is_sure
        is_sure = choice.is_sure and self._run >= _STARTS_TO_BE_SURE
        if is_sure and choice.likeliest is not None:
            if self.found is None or not choice.likeliest.is_like(self.found):
                self.news = f"Found the server's limit: {choice.likeliest}"
            self.found = choice.likeliest
        is_settled = is_sure and choice.likeliest == choice.follow
        self._weigh_after = inf if is_settled else self._run + stride

    def _stand_down(self, forget_before: float) -> None:
        self.traffic.forget_before(forget_before)
        if self.found is not None and self._probed:
            self.news = f"The server's limit of {self.found} is gone"
        self._guess = self._earlier = self._probed = self.found = self.likeliest = None
        self.is_searching = self._is_stale = self._looks_sure = False
        self._probes = self._refusals = self._confirmed = 0
