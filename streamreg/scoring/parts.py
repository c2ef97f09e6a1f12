"""Writing each chunk's predictions as Parquet files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamreg.data.base import Batch, Column, Scan, Source
from streamreg.data.columns import decode, require_known
from streamreg.data.hive import key_folders, parse_keys
from streamreg.design.encoder import Encoder
from streamreg.errors import OptionError
from streamreg.passes.runner import Runner
from streamreg.scoring.folder import Folder, Part
from streamreg.scoring.predictor import Predictor

_Written = tuple[list[Part], dict[str, int]]


def kept_columns(keep: Any, predictor: Predictor, source: Source) -> tuple[str, ...]:
    names = [] if keep is None else list(keep) if np.iterable(keep) and not isinstance(keep, str) else [keep]
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"`keep` is a list of column names; got {keep!r}.")
    require_known(names, source.kinds)
    if taken := next((name for name in names if name in predictor.names), None):
        raise OptionError(f"{taken!r} is a column of the predictions. Rename it, or leave it out of `keep`.")
    return tuple(dict.fromkeys(names))


def write_parts(
    predictor: Predictor, keep: Sequence[str], folder: Folder, scan: Scan, runner: Runner
) -> dict[str, int]:
    with folder.staging():
        chunks = runner.each(scan, _Task(predictor, keep, folder), "predicting")
        parts = [part for written, _ in chunks for part in written]
        if not parts:  # Readers refuse a folder without files.
            columns = dict.fromkeys(keep, pa.nulls(0)) | predictor.table(np.empty(0))
            parts = _write(folder, 0, iter([("", pa.table(columns))]))
        folder.publish(parts)
    total: Counter[str] = Counter()
    for _, counts in chunks:
        total.update(counts)
    return dict(total)


@dataclass(frozen=True)
class _Task:
    predictor: Predictor
    keep: Sequence[str]
    folder: Folder

    def __call__(self, chunk: int, batches: Iterator[Batch]) -> _Written:
        encoder = self.predictor.encoder()
        parts = _write(self.folder, chunk, map(partial(self._table, encoder), batches))
        census = encoder.census
        n_rows = census.n_rows + census.n_dropped + census.n_unseen * (encoder.unseen == "nan")
        return parts, {"n_rows": n_rows, "n_missing": census.n_dropped, "n_unseen": census.n_unseen}

    def _table(self, encoder: Encoder, batch: Batch) -> tuple[str, Any]:
        """A Hive key stays in the folder's name alone: readers refuse a column that is in both."""
        keys = dict(parse_keys(key_folders(batch.partition)))
        columns = {name: _storable(batch.columns[name]) for name in self.keep if name not in keys}
        return batch.partition, pa.table(columns | self.predictor.table(self.predictor(encoder, batch)))


def _storable(column: Column) -> Any:
    """Text arrives with a dictionary or without, but the files must agree."""
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True)
    return column if getattr(column.type, "ordered", False) else decode(column)


def _write(folder: Folder, chunk: int, tables: Iterator[tuple[str, Any]]) -> list[Part]:
    """A file for each run of tables of one partition and schema."""
    parts: list[Part] = []
    file = None
    try:
        for partition, table in tables:
            with folder.explained():
                if file is None or (file.part.partition, file.schema) != (partition, table.schema):
                    if file is not None:
                        file.close()
                    parts.append(Part.new(partition, chunk, len(parts)))
                    file = _File(folder, parts[-1], table.schema)
                file.writer.write_table(table)
            del table
    except BaseException:
        with suppress(Exception):
            if file is not None:
                file.close()
        raise
    with folder.explained():
        if file is not None:
            file.close()
    return parts


class _File:
    def __init__(self, folder: Folder, part: Part, schema: Any) -> None:
        self._folder, self.part, self.schema = folder, part, schema
        self._sink = folder.open(part)
        # Building a dictionary of floats takes longer than writing them.
        repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self.writer = pq.ParquetWriter(self._sink, schema, use_dictionary=repetitive)

    def close(self) -> None:
        with self._sink:
            self.writer.close()
        self._folder.remove_if_abandoned(self.part)
