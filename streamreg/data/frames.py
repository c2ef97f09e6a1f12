"""Tables in memory, each library's behind the same few operations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.data import batches, columns
from streamreg.data.base import Column, Kind
from streamreg.errors import DataError

ORIGIN = "the data"
# Columns that are strided in memory are copied together, this many rows at a time, to stay in the cache.
STRIDED_ROWS = 2048

_NUMPY_KINDS: dict[str, Kind] = {"f": "number", "i": "number", "u": "number", "b": "boolean"}
_OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "integer-na", "decimal"), "number"),
    **dict.fromkeys(
        ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"), "temporal"
    ),
    **dict.fromkeys(("complex", "interval"), "nested"),
    "boolean": "boolean",
    "empty": "null",
}


class Frame(ABC):
    """A table whose columns can be had one by one."""

    kinds: Mapping[str, Kind]
    index_columns: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    repeated: frozenset[str] = frozenset()  # Names of several columns, which cannot be used.
    n_rows: int

    @abstractmethod
    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        """Whole columns, as NumPy floats or chunked Arrow arrays, copied only where they must be."""

    def types(self, names: Sequence[str]) -> dict[str, Any]:
        arrays = self.arrays(names)
        return {
            name: pa.float64() if isinstance(one, np.ndarray) else one.type for name, one in arrays.items()
        }


class ArrowFrame(Frame):
    def __init__(self, table: Any) -> None:
        schema = table.schema
        self.repeated = columns.repeated(schema.names)
        self._columns, self.n_rows = dict(zip(schema.names, table.columns)), table.num_rows
        self.kinds = dict(zip(schema.names, map(columns.kind_of, schema.types)))
        self.index_columns, self.categorical = columns.index_columns(schema), columns.categorical(schema)

    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self._columns[name] for name in names}


class PolarsFrame(Frame):
    def __init__(self, frame: Any) -> None:
        self._frame, self.n_rows = frame, frame.height
        kinds = {dtype: _polars_kind(dtype) for dtype in set(frame.dtypes)}
        self.kinds = {name: kinds[dtype] for name, dtype in zip(frame.columns, frame.dtypes)}

    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: _from_polars(self._frame.get_column(name)) for name in names}


def _polars_kind(dtype: Any) -> Kind:
    import polars as pl

    return "nested" if dtype == pl.Object else columns.kind_of(_from_polars(pl.Series(dtype=dtype)).type)


def _from_polars(series: Any) -> Any:
    if str(series.dtype) in ("Int128", "UInt128"):  # Arrow has no such types.
        series = series.cast(float)
    if series.dtype.is_nested():  # Arrow cannot filter the string views that it would otherwise hold.
        return pa.chunked_array([series.to_arrow()])
    return pa.chunked_array(series)


class PandasFrame(Frame):
    def __init__(self, frame: Any) -> None:
        names = [str(name) for name in frame.columns.tolist()]
        self.repeated = columns.repeated(names)
        self._frame, self.n_rows = frame, len(frame)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._dtypes = frame.dtypes.tolist()
        self.kinds = {name: self._kind(number) for number, name in enumerate(names)}
        self.categorical = frozenset(n for n, kind in zip(names, self._dtypes) if hasattr(kind, "categories"))

    def _kind(self, number: int) -> Kind:
        dtype = self._dtypes[number]
        if dtype.kind in _NUMPY_KINDS:
            return _NUMPY_KINDS[dtype.kind]
        series = self._frame.iloc[:, number]
        if dtype.name == "category":
            series = dtype.categories.to_series()
            if series.dtype.name.startswith("interval"):
                return "text"
        if series.dtype == object:
            return _object_kind(series)
        try:
            return columns.kind_of(pa.array(series.iloc[:0]).type)
        except (pa.ArrowException, TypeError):
            return "nested"

    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        numbers = [self._numbers[name] for name in names]
        is_float = {dtype: isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(self._dtypes)}
        floats = [number for number in numbers if is_float[self._dtypes[number]]]
        found: dict[int, Any] = {}
        if len(floats) > 4 and self.n_rows * len(floats) <= batches.CHUNK_CELLS[0] // 4:
            # Making a Series of each column costs more than copying a small frame.
            if all(is_float.values()) and 2 * len(floats) > len(self._dtypes):
                found = dict(enumerate(np.ascontiguousarray(self._frame.to_numpy(np.float64).T)))
            else:
                block = self._frame.take(floats, axis=1).to_numpy(np.float64)
                found = dict(zip(floats, np.ascontiguousarray(block.T)))
        return {
            name: found[number] if number in found else self._array(name, is_float[self._dtypes[number]])
            for name, number in zip(names, numbers)
        }

    def _array(self, name: str, is_float: bool) -> Any:
        series = self._frame.iloc[:, self._numbers[name]]
        if is_float:
            return series.to_numpy()
        try:
            array = pa.array(_convertible(series), from_pandas=True)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise DataError(
                f"Column {name!r} mixes types of value, or has one that cannot be used ({error}). "
                "Convert it with astype(str) or pandas.to_numeric, or leave it out."
            ) from None
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _convertible(series: Any) -> Any:
    if series.dtype.name.startswith("Sparse"):
        return series.sparse.to_dense()
    if series.dtype.name == "category" and series.dtype.categories.dtype.name.startswith("interval"):
        return series.cat.rename_categories(str)
    return series


def _object_kind(series: Any) -> Kind:
    from pandas.api.types import infer_dtype

    inferred = infer_dtype(series, skipna=True)
    if inferred == "mixed" and isinstance(series.dropna().iloc[0], list | tuple | dict | set | np.ndarray):
        return "nested"
    return _OBJECT_KINDS.get(inferred, "text")


def cut(arrays: Mapping[str, Any], start: int, stop: int) -> dict[str, Column]:
    """Rows of whole columns, in the forms that a batch allows."""
    values, strided = {}, []
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            values[name] = columns.normalise(array.slice(start, stop - start), name, ORIGIN)
        elif array.flags.c_contiguous:
            values[name] = array[start:stop].astype(np.float64, copy=False)
        else:
            values[name] = np.empty(stop - start)
            strided.append((array[start:stop], values[name]))
    for first in range(0, stop - start if strided else 0, STRIDED_ROWS):
        rows = slice(first, first + STRIDED_ROWS)
        for source, target in strided:
            target[rows] = source[rows]
    return values
