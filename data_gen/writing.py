"""Cutting the rows into folders, files and row groups."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from data_gen.ordering import ordered
from data_gen.population import Population
from data_gen.spec import Spec


def table(spec: Spec) -> pa.Table:
    """The rows that `write` would write, in memory."""
    return pa.concat_tables(ordered(Population(spec).blocks(), spec, None))


def write(spec: Spec, out: str | Path) -> dict[str, dict[str, Any]]:
    """Fill the new or empty folder `out` and return `Population.truth`.

    `_truth.json` holds that under `targets`, beside `spec`. It is written last, so it marks a whole data set.
    """
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise FileExistsError(f"{out} is not empty: name a new folder")
    population = Population(spec)
    rows = _Rows(ordered(population.blocks(), spec, out))
    for index in range(spec.n_files):
        count = (index + 1) * spec.n_rows // spec.n_files - index * spec.n_rows // spec.n_files
        _write_file(rows, count, _file_path(out, index, spec), spec)
    rows.finish()
    truth = population.truth()
    (out / "_truth.json").write_text(json.dumps({"spec": asdict(spec), "targets": truth}, indent=1))
    return truth


class _Rows:
    """Hands out any number of rows at a time from a stream of blocks."""

    def __init__(self, blocks: Iterator[pa.Table]) -> None:
        self._blocks = blocks
        self._rest = next(blocks)
        self.schema = self._rest.schema

    def take(self, count: int) -> Iterator[pa.Table]:
        while count:
            if not len(self._rest):
                self._rest = next(self._blocks)
            piece, self._rest = self._rest.slice(0, count), self._rest.slice(min(count, len(self._rest)))
            count -= len(piece)
            yield piece

    def finish(self) -> None:
        """Run the stream to its end, where it removes its spill."""
        next(self._blocks, None)


def _file_path(out: Path, index: int, spec: Spec) -> Path:
    folder = out / f"part={index * spec.partitions // spec.n_files}" if spec.partitions else out
    folder.mkdir(exist_ok=True)
    return folder / f"data-{index:0{len(str(spec.n_files))}d}.parquet"


def _write_file(rows: _Rows, count: int, path: Path, spec: Spec) -> None:
    with pq.ParquetWriter(path, rows.schema, compression=spec.codec) as writer:
        if not spec.row_group_size:
            _write_one_group(writer, rows.take(count), path.parent)
            return
        for start in range(0, count, spec.row_group_size):
            group = pa.concat_tables(rows.take(min(spec.row_group_size, count - start)))
            writer.write_table(group, row_group_size=len(group))


def _write_one_group(writer: pq.ParquetWriter, pieces: Iterator[pa.Table], spill: Path) -> None:
    """pyarrow wants a row group (of up to 2**26 rows) whole, so map it from disk, where it can be evicted."""
    with TemporaryDirectory(prefix="_spill", dir=spill) as folder:
        path = str(Path(folder, "rows"))
        with pa.OSFile(path, "wb") as sink, pa.ipc.new_file(sink, writer.schema) as spool:
            for piece in pieces:
                spool.write_table(piece)
        with pa.memory_map(path) as source:
            group = pa.ipc.open_file(source).read_all()
            writer.write_table(group, row_group_size=len(group))
