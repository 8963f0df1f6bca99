"""Telling refusals that come by accident from those that may show a limit."""

from math import log

# The logarithm of the odds at which refusals are looked into.
_SUSPICIOUS, _SUSPICIOUS_503S = 5.0, 6.6
_AT_A_LIMIT = 0.7  # the share of requests that a limit refuses, if nobody slows down
_MOST_USUAL = 0.45
_MANY, _LOOK_AGAIN = 0.15, 2.0  # such a share is looked into anew this often, in seconds


class Accidents:
    """The refusals of a lane that no limit explained, and a running sum of the evidence for one.

    The first "too many" is enough. It takes four 503s close together, and more if they are usual.
    """

    __slots__ = ("_evidence", "_look_at", "count")

    def __init__(self) -> None:
        self.count = 0
        self._evidence = 0.0
        self._look_at = 0.0

    def is_one(self, sent: int, since_last: int, now: float, *, is_plain: bool) -> bool:
        """Count a refusal as one, unless it calls for a search. The first two count starts."""
        usual = min((self.count + (0.01 if is_plain else 2)) / (sent + 20), _MOST_USUAL)
        calm = max(since_last - 1, 0) * log((1 - _AT_A_LIMIT) / (1 - usual))
        self._evidence = max(self._evidence + calm, 0) + log(_AT_A_LIMIT / usual)
        are_many = usual > _MANY and self.count > 10 and now > self._look_at
        if self._evidence > (_SUSPICIOUS if is_plain else _SUSPICIOUS_503S) or are_many:
            self._evidence, self._look_at = 0.0, now + _LOOK_AGAIN
            return False
        self.count += 1
        return True
