"""Many text levels, kept in Arrow and matched by their 64-bit hashes, so that none becomes a Python object.

Both classes read as their plain counterparts do, a list and a dict.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamreg.arrays import Ints
from streamreg.design.values import text_keys
from streamreg.kernels import texts as kernels

MANY = 2048  # Below this, a dict is as quick.


@dataclass(frozen=True)
class Texts(Sequence[str]):
    """Distinct strings, and their hashes."""

    strings: Any
    keys: Ints

    @staticmethod
    def of(strings: Any) -> "Texts":
        """From Arrow strings without nulls, or Python's."""
        if not isinstance(strings, pa.Array):
            strings = pa.array(list(strings), pa.string())
        return Texts(strings.cast(pa.large_string()), text_keys(strings))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, place: Any) -> Any:
        return self.strings[int(place)].as_py()

    def __iter__(self) -> Iterator[str]:
        strings: list[str] = self.strings.to_numpy(zero_copy_only=False).tolist()
        return iter(strings)

    def take(self, places: Ints) -> "Texts":
        return Texts(self.strings.take(places), self.keys[places])

    def sorted(self) -> "Texts":
        """As Python sorts them: UTF-8 keeps the order of code points."""
        return self.take(pc.sort_indices(self.strings).to_numpy())


class TextNumbers(Mapping[Any, int]):
    """Strings, numbered from 0 as they were added."""

    def __init__(self, texts: Texts) -> None:
        self._parts, self._keys, self._table = [texts.strings], texts.keys, np.zeros(0, np.int32)
        self._dict: dict[str, int] | None = None

    def __len__(self) -> int:
        return len(self._keys)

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
        return Texts(self._parts[0], self._keys)

    def copy(self) -> "TextNumbers":
        twin = TextNumbers(self.texts)
        twin._table = self._table.copy()
        return twin

    def find(self, texts: Texts) -> Ints:
        """Each one's number, or -1. Threads may call it at once."""
        if len(self._table) <= 2 * len(self):
            table = np.zeros(4 << len(self).bit_length(), np.int32)
            kernels.insert(table, self._keys, 0)
            self._table = table
        numbers = np.empty(len(texts), np.int64)
        kernels.find(self._table, self._keys, texts.keys, numbers)
        return numbers

    def add(self, texts: Texts) -> Ints:
        """Each one's number, with those that are new at the end."""
        numbers, first = self.find(texts), len(self)
        if len(new := np.flatnonzero(numbers < 0)):
            numbers[new] = np.arange(first, first + len(new))
            self._parts.append(texts.strings.take(new))
            self._keys, self._dict = np.concatenate([self._keys, texts.keys[new]]), None
            if len(self._table) > 2 * len(self):
                kernels.insert(self._table, self._keys, first)
        return numbers


def listed(cells: Mapping[Any, int]) -> Sequence[Any]:
    return cells.texts if isinstance(cells, TextNumbers) else list(cells)


def numbered(known: Any, cells: Sequence[Any]) -> tuple[Any, Ints]:
    """Add distinct cells to a dict or `TextNumbers`. Returns it or its successor, and their numbers."""
    if (isinstance(known, TextNumbers) or isinstance(cells, Texts)) and _is_text(known) and _is_text(cells):
        known = known if isinstance(known, TextNumbers) else TextNumbers(Texts.of(known))
        return known, known.add(cells if isinstance(cells, Texts) else Texts.of(cells))
    if isinstance(known, TextNumbers):
        known = dict(zip(known, itertools.count()))
    return known, np.fromiter((known.setdefault(cell, len(known)) for cell in cells), np.int64, len(cells))


def _is_text(cells: Iterable[Any]) -> bool:
    return isinstance(cells, Texts | TextNumbers) or (
        None not in cells and all(isinstance(cell, str) for cell in cells)
    )
