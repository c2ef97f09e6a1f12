"""Batches as Arrow tables that can be cut, stored and joined, whichever files they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamreg.data.base import POSITION_BITS, Batch, Column
from streamreg.design.values import as_days, as_numbers, is_text

Origins = Mapping[int, str]  # By the part of a row's id that tells its file.


def rows_of(batch: Batch, start: int, stop: int) -> Batch:
    if stop - start == batch.n_rows:
        return batch
    ids, origin = batch.row_ids, batch.origin
    return replace(
        batch,
        columns={name: column[start:stop] for name, column in batch.columns.items()},
        n_rows=stop - start,
        row_ids=lambda: ids()[start:stop],
        origin=lambda row: origin(start + row),
    )


def to_table(batch: Batch) -> Any:
    """The ids of the rows are its last column. Text is decoded, or each piece would carry its dictionary."""
    columns = [*map(_plain, batch.columns.values()), pa.array(batch.row_ids())]
    return pa.table(columns, [*batch.columns, ""])


def _plain(column: Column) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column)
    return (
        column.dictionary_decode() if pa.types.is_dictionary(column.type) and not _ordered(column) else column
    )


def _ordered(column: Any) -> bool:
    return bool(pa.types.is_dictionary(column.type) and column.type.ordered)


def to_batch(table: Any, origins: Origins) -> Batch:
    *columns, last = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
    ids = last.to_numpy()
    return Batch(
        dict(zip(table.schema.names, columns)),
        len(ids),
        lambda: ids,
        lambda row: origins.get(int(ids[row]) >> POSITION_BITS, "the data"),
    )


def joined(tables: Sequence[Any]) -> Any:
    """One table, each of whose columns is one array."""
    first = tables[0]
    if not any(map(_ordered, first.columns)) and all(table.schema.equals(first.schema) for table in tables):
        return pa.concat_tables(tables).combine_chunks()
    columns = [
        pa.concat_arrays(_alike([chunk for table in tables for chunk in table.column(number).chunks]))
        for number in range(first.num_columns)
    ]
    return pa.table(columns, first.schema.names)


def _alike(arrays: list[Any]) -> list[Any]:
    """Arrays of one kind of value, in one type."""
    typed = [array for array in arrays if not pa.types.is_null(array.type)]
    types = {array.type for array in typed}
    if any(map(_ordered, typed)):
        return _with_one_dictionary(arrays)
    if len(types) <= 1:
        return [array.cast(typed[0].type) for array in arrays] if typed else arrays
    if all(map(pa.types.is_integer, types)) and not any(map(_past_int64, typed)):
        return [array.cast(pa.int64()) for array in arrays]
    read = as_days if pa.types.is_temporal(typed[0].type) else as_numbers
    return [pa.array(read(array)) for array in arrays]


def _past_int64(array: Any) -> bool:
    return bool(array.type == pa.uint64() and (pc.max(array).as_py() or 0) >= 2**63)


def _with_one_dictionary(arrays: list[Any]) -> list[Any]:
    """Ordered levels come first, as they are met, and then the others in sorted order."""
    orders = [array.dictionary for array in arrays if _ordered(array)]
    kind = pa.string() if is_text(orders[0]) else orders[0].type
    values = [array.cast(kind) for array in arrays]
    others = pa.chunked_array([v for v, array in zip(values, arrays) if not _ordered(array)], kind)
    levels = pa.concat_arrays([*(order.cast(kind) for order in orders), others.unique().sort()])
    levels = levels.unique().drop_null()
    return [pa.DictionaryArray.from_arrays(pc.index_in(v, levels), levels, ordered=True) for v in values]
