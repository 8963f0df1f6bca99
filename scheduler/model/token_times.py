"""When the tokens of a streamed answer came, by one rule for batches and load tests."""

from typing import NamedTuple


class TokenTimes(NamedTuple):
    """Of an answer that has brought a token. A piece is an event of the stream that has any."""

    first: float
    last: float
    pieces: int

    def tokens(self, counted: int | None) -> int:
        """The server's count, or else the pieces, of which some may hold several tokens."""
        return counted or self.pieces

    def gap(self, counted: int | None) -> float | None:
        """The mean time between tokens. An answer that came all at once has none."""
        gaps = self.tokens(counted) - 1
        return (self.last - self.first) / gaps if gaps and self.last > self.first else None


def with_pieces(times: TokenTimes | None, pieces: int, now: float) -> TokenTimes | None:
    """After a chunk, which has brought the stream's pieces to that many."""
    if pieces <= (times.pieces if times else 0):
        return times
    return TokenTimes(times.first if times else now, now, pieces)
