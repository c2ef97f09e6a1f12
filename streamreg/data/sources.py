"""From whatever the user gave as data to a source."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from streamreg.data import streams
from streamreg.data.base import Kind, Source
from streamreg.data.dask_frames import DaskSource
from streamreg.data.filesystem import Options
from streamreg.data.frames import ArrowFrame, Frame, PandasFrame, PolarsFrame
from streamreg.data.listing import list_files
from streamreg.data.memory import FrameSource
from streamreg.data.parquet import ParquetSource
from streamreg.errors import DataError

# Read-ahead multiplies the memory of a scan.
_FRUGAL = {"batch_readahead": 0, "fragment_readahead": 0, "use_threads": False}


def open_source(data: Any, *, where: Any = None, storage_options: Options = None, salt: int = 0) -> Source:
    """The rows of `data` that pass `where`. `salt` goes into the ids of rows that are not in files."""
    if in_memory(data):
        return FrameSource(_frame(data), where, salt)
    if is_dask_frame(data):
        return DaskSource(data, where, salt)
    if (listing := list_files(data, storage_options)) is not None:
        return ParquetSource(listing, where)
    return streams.StreamSource(*_stream(data), where, salt)


def with_blank_text(data: Any, kinds: Mapping[str, Kind]) -> Any:
    """pandas takes a column of nothing but NaN for numbers. Where a model expects text, it is missing."""
    text = {name for name, kind in kinds.items() if kind == "text"}
    if text and _is(data, "pandas", "DataFrame"):
        for number, (label, dtype) in enumerate(zip(data.columns, data.dtypes)):
            if str(label) in text and dtype.kind == "f" and data.iloc[:, number].isna().all():
                data = data.copy(deep=False)
                data.isetitem(number, data.iloc[:, number].astype(object))
    return data


def in_memory(data: Any) -> bool:
    is_arrow = isinstance(data, pa.Table | pa.RecordBatch)
    return is_arrow or _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame")


def is_dask_frame(data: Any) -> bool:
    return _is(data, "dask.dataframe", "DataFrame")


def _is(data: Any, module: str, name: str) -> bool:
    """An object cannot come from a library that was never imported."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _frame(data: Any) -> Frame:
    if isinstance(data, pa.RecordBatch):
        return ArrowFrame(pa.Table.from_batches([data]))
    if isinstance(data, pa.Table):
        return ArrowFrame(data)
    return PandasFrame(data) if _is(data, "pandas", "DataFrame") else PolarsFrame(data)


def _stream(data: Any) -> tuple[Frame, streams.Opener]:
    """An empty frame of the stream's form, and the way to read it."""
    if _is(data, "pyarrow.dataset", "Dataset"):
        return _form(data.schema), lambda names: streams.tables_of(data.to_batches(list(names), **_FRUGAL))
    if _is(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    is_lazy = _is(data, "polars", "LazyFrame")
    if type(data).__name__ == "Series" or not (is_lazy or hasattr(data, "__arrow_c_stream__")):
        raise DataError(
            f"Cannot read data of type {type(data).__name__}. Give a Parquet path or a list of them, "
            "a pandas, Polars or Dask DataFrame, or an Arrow table or stream."
        )
    try:
        if is_lazy:
            return PolarsFrame(data.collect_schema().to_frame()), lambda names: _collect(data, names)
        reader = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    except Exception as error:
        raise streams.failed(error) from error
    return _form(reader.schema), lambda names: streams.tables_of(reader)


def _form(schema: Any) -> Frame:
    return ArrowFrame(pa.Table.from_batches([], schema))


def _collect(query: Any, names: Sequence[str]) -> Iterator[Any]:
    import polars as pl

    every = query.collect_schema().names()
    names = names or every[:1]  # Without a column there would be no rows.
    for frame in query.select(pl.nth([every.index(name) for name in names])).collect_batches():
        yield pa.table(PolarsFrame(frame).arrays(names))
