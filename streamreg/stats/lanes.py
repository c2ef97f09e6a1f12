"""Where arithmetic outweighs reading, a block's halves go to two sums, so that an idle core can help."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from streamreg.design.block import Block
from streamreg.kernels import cores

S = TypeVar("S")

_LEAST_ROWS = 8192
_MOST_BYTES = 2**25


def in_lanes(
    empty: Callable[[], S], add: Callable[[S, Block], None], blocks: Iterator[Block],
    heavy: bool, statistic_bytes: int, whole_groups: bool = False,
) -> list[S]:  # fmt: skip
    """One sum or two, which do not depend on the number of cores."""
    lanes, count = [empty()], 1 + (heavy and statistic_bytes < _MOST_BYTES)
    for block in blocks:
        halves = list(block.pieces(max(-(-block.n // count), _LEAST_ROWS), whole_groups))
        lanes += [empty() for _ in halves[len(lanes) :]]
        list(cores.shared(lambda lane: add(*lane), list(zip(lanes, halves))))
        del block, halves
    return lanes
