"""Memory for large row groups: Arrow's allocator would add a fifth, and fresh pages are slow to come by."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.arrays import Floats

_EIGHT_BYTES = (pa.float64(), pa.int64())


class Space:
    """Lends blocks of at least `size` bytes, each again once nothing refers to it."""

    def __init__(self, size: int = 0) -> None:
        self._size, self._free = size, list[Any]()

    def columns(self, count: int, n_rows: int) -> Iterator[Floats]:
        """Room for columns, side by side. Unused room takes no memory. Threads may share the iterator."""
        size = 8 * count * n_rows
        try:
            block = self._free.pop()
        except IndexError:
            block = b""
        if len(block) < size:
            block = np.empty(max(size, self._size), np.uint8)
        lent = pa.py_buffer(block)
        weakref.finalize(lent, self._free.append, block)
        return iter(np.ndarray((count, n_rows), np.float64, lent))


def moved(table: Any, room: Iterator[Floats]) -> Any:
    """With its numbers of eight bytes in the next places of `room`."""
    return pa.Table.from_arrays([_moved(column, room) for column in table.columns], schema=table.schema)


def _moved(column: Any, room: Iterator[Floats]) -> Any:
    if column.type not in _EIGHT_BYTES or column.num_chunks != 1 or column.chunk(0).offset:
        return column
    (valid, values), place = column.chunk(0).buffers(), next(room)
    place[:] = np.frombuffer(values, np.float64, len(place))
    return pa.Array.from_buffers(column.type, len(place), [valid, pa.py_buffer(place)], column.null_count)
