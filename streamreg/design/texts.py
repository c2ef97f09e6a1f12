"""Many text levels, kept in Arrow and matched by their 64-bit hashes, so that none becomes a Python object.

Both classes read as their plain counterparts do, a tuple and a dict.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamreg.arrays import Ints
from streamreg.design.values import text_buffers, text_keys
from streamreg.kernels import texts as kernels
from streamreg.kernels.codes import text_heads

MANY = 2048  # Below this, a dict is as quick.


@dataclass(frozen=True, eq=False)
class Texts(Sequence[str]):
    """Strings, and their hashes."""

    strings: Any
    keys: Ints

    @staticmethod
    def of(strings: Any) -> "Texts":
        """From Arrow strings without nulls, or Python's."""
        if not isinstance(strings, pa.Array):
            strings = pa.array(list(strings), pa.string())
        return Texts(strings, text_keys(strings))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, place: Any) -> Any:
        found = self.strings[place] if isinstance(place, slice) else self.strings[int(place)]
        return tuple(found.to_pylist()) if isinstance(place, slice) else found.as_py()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Texts):
            return np.array_equal(self.keys, other.keys)
        return tuple(self) == other

    def __iter__(self) -> Iterator[str]:
        strings: list[str] = self.strings.to_numpy(zero_copy_only=False).tolist()
        return iter(strings)

    def take(self, places: Ints) -> "Texts":
        return Texts(pc.take(self.strings, places, boundscheck=False), self.keys.take(places))

    def between(self, before: str, after: str, skip: int) -> "Texts":
        return Texts.of(pc.binary_join_element_wise(before, self.strings[skip:].cast(pa.string()), after, ""))

    def sorted(self) -> "Texts":
        """As Python sorts them: UTF-8 keeps the order of code points.

        Numbers sort many times faster than strings, so only those whose first bytes tie are compared.
        """
        strings, heads = self.strings.cast(pa.large_string()), np.empty(len(self), np.uint64)
        text_heads(*text_buffers(strings, np.int64), heads)
        order = np.argsort(heads)
        repeats = np.flatnonzero(np.diff(heads.take(order)) == 0)
        tied = np.union1d(repeats, repeats + 1)
        order[tied] = order[tied][pc.sort_indices(strings.take(order[tied])).to_numpy()]
        return self.take(order)


class TextNumbers(Mapping[Any, int]):
    """Distinct strings, numbered from 0 as they were added."""

    def __init__(self, texts: Texts) -> None:
        self._parts, self._count = [texts.strings.cast(pa.large_string())], len(texts)
        self._keys, self._table = texts.keys, np.zeros(0, np.int32)
        self._dict: dict[str, int] | None = None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __getitem__(self, text: Any) -> int:
        if self._dict is None:
            self._dict = dict(zip(self, itertools.count()))
        return self._dict[text]

    def __reduce__(self) -> tuple[Any, ...]:
        return TextNumbers, (self.texts,)

    @property
    def texts(self) -> Texts:
        if len(self._parts) > 1:
            self._parts = [pa.concat_arrays(self._parts)]
        return Texts(self._parts[0], self._keys[: len(self)])

    def latest(self, count: int) -> Texts:
        """The last so many."""
        last = self._parts[-1] if count <= len(self._parts[-1]) else self.texts.strings
        return Texts(last[len(last) - count :], self._keys[len(self) - count : len(self)])

    def copy(self) -> "TextNumbers":
        """Without the table, which adding to it would outgrow."""
        twin = TextNumbers(self.latest(0))
        twin._parts, twin._count, twin._keys = list(self._parts), len(self), self._keys[: len(self)]
        return twin

    def _table_for(self, count: int) -> Ints:
        if 3 * len(self._table) <= 4 * count:
            table = np.zeros(2 << (count + count // 4).bit_length(), np.int32)
            kernels.insert(table, self._keys[: len(self)])
            self._table = table
        return self._table

    def find(self, texts: Texts) -> Ints:
        """Each one's number, or -1. Threads may call it at once."""
        numbers = np.empty(len(texts), np.int32)
        kernels.find(self._table_for(len(self)), self._keys, texts.keys, numbers)
        return numbers

    def add(self, texts: Texts) -> Ints:
        """Each one's number, with those that are new at the end. They may repeat."""
        most, (numbers, fresh) = len(self) + len(texts), np.empty((2, len(texts)), np.int32)
        if len(self._keys) <= most:  # A copy shares them, but has no room to spare.
            self._keys, known = np.empty(2 * most, np.uint64), self._keys[: len(self)]
            self._keys[: len(known)] = known
        if added := kernels.number(self._table_for(most), self._keys, len(self), texts.keys, numbers, fresh):
            self._parts.append(
                pc.take(texts.strings, fresh[:added], boundscheck=False).cast(pa.large_string())
            )
            self._count, self._dict = self._count + added, None
        return numbers


def listed(cells: Mapping[Any, int], start: int = 0) -> Sequence[Any]:
    """From the number `start` on."""
    return cells.latest(len(cells) - start) if isinstance(cells, TextNumbers) else list(cells)[start:]


def numbered(known: Any, cells: Sequence[Any]) -> tuple[Any, Ints]:
    """Add cells to a dict or `TextNumbers`. Returns it or its successor, and their numbers."""
    if (isinstance(known, TextNumbers) or isinstance(cells, Texts)) and _is_text(known) and _is_text(cells):
        known = known if isinstance(known, TextNumbers) else TextNumbers(Texts.of(known))
        return known, known.add(cells if isinstance(cells, Texts) else Texts.of(cells))
    if isinstance(known, TextNumbers):
        known = dict(zip(known, itertools.count()))
    return known, np.fromiter((known.setdefault(cell, len(known)) for cell in cells), np.int32, len(cells))


def _is_text(cells: Iterable[Any]) -> bool:
    return isinstance(cells, Texts | TextNumbers) or (
        None not in cells and all(isinstance(cell, str) for cell in cells)
    )
