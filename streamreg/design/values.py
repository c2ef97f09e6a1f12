"""Reading a column as numbers, as levels or as keys."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamreg.arrays import Floats, Ints
from streamreg.data.base import Column
from streamreg.kernels import codes as kernels

_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_PROBE = 1024
_DOUBLE = pa.float64()


class Coded(NamedTuple):
    """Each row's place in a dictionary. The place just past its end stands for null."""

    indices: Ints
    dictionary: Any
    ordered: bool = False
    has_nulls: bool = False

    def levels(self, places: Ints) -> list[Any]:
        """Python values for increasing places."""
        nulls = int(len(places) > 0 and places[-1] == len(self.dictionary))
        values = self.dictionary.take(places[: len(places) - nulls])
        return [*values.to_numpy(zero_copy_only=False).tolist(), *[None] * nulls]

    def nulls(self) -> Any:
        return self.indices == len(self.dictionary)


def is_text(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return False
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind))


def is_boolean(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and bool(pa.types.is_boolean(column.type))


def as_numbers(column: Column) -> Floats:
    """Float64, with NaN where a value is missing."""
    if isinstance(column, np.ndarray):
        return column
    if column.type != _DOUBLE:
        column = _decimals(column) if pa.types.is_decimal(column.type) else column.cast(_DOUBLE, safe=False)
    numbers: Floats = column.to_numpy(zero_copy_only=False)
    return numbers


def _decimals(column: Column) -> Column:
    """The nearest doubles, up to 15 digits. Arrow's cast can be a unit off, and so cross a bin edge."""
    kind = column.type
    if not 0 < kind.scale <= 15:  # With more places, few values would have an exact number of units.
        return column.cast(_DOUBLE, safe=False)
    units = column.view(getattr(pa, f"decimal{kind.bit_width}")(kind.precision, 0))
    units = units.cast(pa.int64(), safe=False) if kind.precision <= 18 else units  # Much quicker.
    return pc.divide(units.cast(_DOUBLE, safe=False), 10.0**kind.scale)


def as_days(column: Column) -> Floats:
    """Days since 1970, or a duration in days."""
    if isinstance(column, np.ndarray) or pa.types.is_null(column.type):
        return as_numbers(column)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int32() if pa.types.is_time32(column.type) else pa.int64())
    return as_numbers(ticks) / _PER_DAY[column.type.unit]


def as_levels(column: Column) -> Coded:
    if isinstance(column, np.ndarray) or pa.types.is_null(column.type) or _is_fractional(column.type):
        column = pa.array(as_numbers(column) + 0.0, from_pandas=True)  # NaN is null, and -0 is 0.
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    elif column.dictionary.null_count:
        column = column.dictionary_decode().dictionary_encode()
    indices = column.indices if column.type.index_type == pa.int32() else column.indices.cast(pa.int32())
    has_nulls = indices.null_count > 0
    if has_nulls:
        indices = indices.fill_null(len(column.dictionary))
    return Coded(indices.to_numpy(), column.dictionary, column.type.ordered, has_nulls)


def as_scattered_levels(column: Column) -> Coded:
    """As `as_levels`, but plain strings that seldom repeat serve as their own dictionary."""
    plain = not isinstance(column, np.ndarray) and pa.types.is_string(column.type) and not column.null_count
    if plain and len(column) >= 4 * _PROBE and len(column[:_PROBE].unique()) > 0.75 * _PROBE:
        return Coded(np.arange(len(column), dtype=np.int32), column)
    return as_levels(column)


def _is_fractional(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def as_keys(column: Column) -> tuple[Any, Any]:
    """A uint64 per row that is equal for equal values, whatever their width; and which rows are missing."""
    if is_text(column):
        coded = as_levels(column)
        return np.append(text_keys(coded.dictionary), np.uint64(0))[coded.indices], coded.nulls()
    if not isinstance(column, np.ndarray) and pa.types.is_decimal(column.type) and column.type.scale == 0:
        column = column.cast(pa.int64(), safe=False)
    if not isinstance(column, np.ndarray) and pa.types.is_integer(column.type):
        whole = column.fill_null(0).to_numpy().astype(np.uint64)
        return whole, column.is_null().to_numpy(zero_copy_only=False)
    temporal = not isinstance(column, np.ndarray) and pa.types.is_temporal(column.type)
    numbers = as_days(column) if temporal else as_numbers(column)
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    return np.where(whole == numbers, whole, numbers.view(np.int64)).view(np.uint64), np.isnan(numbers)


def text_keys(strings: Any) -> Any:
    keys = np.empty(len(strings), np.uint64)
    kernels.hash_text(*text_buffers(strings, np.int32), keys)
    return keys


def text_buffers(strings: Any, offset_type: type) -> tuple[Ints, Ints]:
    """The bytes of Arrow strings, and where each begins."""
    _, offsets, data = strings.buffers()
    bounds: Ints = np.frombuffer(offsets or b"", offset_type)
    return np.frombuffer(data or b"", np.uint8), bounds[strings.offset :]


def label_numbers(labels: Any) -> Floats:
    """Numbers that stand for text labels, the same in every task. They are whole, and at least 2."""
    numbers: Floats = (text_keys(labels) >> np.uint64(12)).astype(np.float64) + 2
    return numbers


def draws(keys: Any, seed: int) -> Floats:
    """A reproducible uniform number for each key."""
    out = np.empty(len(keys))
    kernels.uniform(keys, seed, out)
    return out


def number_keys(keys: Any, limit: int) -> tuple[Any, Ints] | None:
    """The distinct keys and each row's place among them, or None if there are more than `limit`."""
    distinct, places = np.empty(limit, np.uint64), np.empty(len(keys), np.int32)
    count = kernels.number_keys(keys, distinct, places)
    return None if count < 0 else (distinct[:count], places)
