"""A sorted collection of ranks, with logarithmic insertion and removal anywhere."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import chain

# Unlike a heap with lazy deletion, short sorted lists leave no dead entries to stall a later
# start after a large cancel, and they can say how many jobs are ahead of one.
_SPLIT_AT = 1024
_FEW = 8  # So few in one block are quicker one by one.


class RankedQueue:
    """The ranks of one lane's queued jobs, best first, as a list of short sorted blocks.

    Jobs that were added together have evenly spaced ranks. A block of those is kept as a range
    until it is changed, which saves 50 MB in a million.
    """

    __slots__ = ("_blocks", "_lasts", "size")

    def __init__(self) -> None:
        self._blocks: list[list[int] | range] = []
        self._lasts: list[int] = []
        self.size = 0

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._blocks)

    def first(self) -> int:
        return self._blocks[0][0]

    def last(self) -> int:
        return self._lasts[-1]

    def add(self, rank: int) -> None:
        self.size += 1
        lasts = self._lasts
        if not lasts:
            self._blocks.append([rank])
            lasts.append(rank)
            return
        if rank > lasts[-1]:
            index = len(lasts) - 1
            block = self._changeable(index)
            block.append(rank)
            lasts[index] = rank
        else:
            index = bisect_left(lasts, rank)
            block = self._changeable(index)
            insort(block, rank)
        if len(block) > _SPLIT_AT:
            self._blocks.insert(index + 1, block[_SPLIT_AT // 2 :])
            del block[_SPLIT_AT // 2 :]
            lasts.insert(index, block[-1])

    def extend(self, ranks: list[int]) -> None:
        """`ranks` is sorted."""
        blocks, lasts, start = self._blocks, self._lasts, 0
        while start < len(ranks):
            index = bisect_left(lasts, ranks[start])
            end = bisect_right(ranks, lasts[index], start) if index < len(lasts) else len(ranks)
            part, start = ranks[start:end], end
            if len(part) <= _FEW:
                for rank in part:
                    self.add(rank)
                continue
            index = max(min(index, len(blocks) - 1), 0)
            merged = sorted([*blocks[index], *part]) if blocks else part
            step = _SPLIT_AT if len(merged) <= _SPLIT_AT else _SPLIT_AT // 2
            pieces = [merged[first : first + step] for first in range(0, len(merged), step)]
            blocks[index : index + 1] = map(_packed, pieces)
            lasts[index : index + 1] = [piece[-1] for piece in pieces]
            self.size += len(part)

    def remove_many(self, ranks: list[int]) -> None:
        """`ranks` is sorted."""
        blocks, lasts, start = self._blocks, self._lasts, 0
        while start < len(ranks):
            index = bisect_left(lasts, ranks[start])
            end = bisect_right(ranks, lasts[index], start)
            part, start, block = ranks[start:end], end, self._changeable(index)
            if len(part) <= _FEW:
                for rank in part:
                    self.remove(rank)
                continue
            first, gone = bisect_left(block, part[0]), set(part)
            stop = bisect_right(block, part[-1], first)
            kept = [rank for rank in block[first:stop] if rank not in gone]
            if len(kept) + len(part) != stop - first:
                raise KeyError(min(gone.difference(block)))
            block[first:stop] = kept
            self.size -= len(part)
            if block:
                lasts[index] = block[-1]
            else:
                del blocks[index], lasts[index]

    def remove(self, rank: int) -> None:
        index = bisect_left(self._lasts, rank)
        block = self._changeable(index)
        position = bisect_left(block, rank)
        if block[position] != rank:
            raise KeyError(rank)
        del block[position]
        self.size -= 1
        if block:
            self._lasts[index] = block[-1]
        else:
            del self._blocks[index], self._lasts[index]

    def count_before(self, rank: int) -> int:
        index = bisect_left(self._lasts, rank)
        if index == len(self._blocks):
            return self.size
        return sum(map(len, self._blocks[:index])) + bisect_left(self._blocks[index], rank)

    def at(self, position: int) -> int:
        for block in self._blocks:
            if position < len(block):
                return block[position]
            position -= len(block)
        raise IndexError(position)

    def _changeable(self, index: int) -> list[int]:
        block = self._blocks[index]
        if not isinstance(block, list):
            block = self._blocks[index] = list(block)
        return block


def _packed(ranks: list[int]) -> list[int] | range:
    if len(ranks) <= _FEW:
        return ranks
    spaced = range(ranks[0], ranks[-1] + 1, ranks[1] - ranks[0])
    # The first test keeps the list short: an uneven block's range can be vast.
    is_even = ranks[0] + spaced.step * (len(ranks) - 1) == ranks[-1] and list(spaced) == ranks
    return spaced if is_even else ranks
