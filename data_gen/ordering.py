"""Sorting and scattering rows in flat memory: deal them into buckets on disk, then order each bucket."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from numpy.random import Generator, default_rng

from data_gen.numbers import Floats
from data_gen.spec import Spec

BUCKET_BYTES = 128 << 20
FAN_OUT = 64
_KEY = "_key"


def ordered(blocks: Iterator[pa.Table], spec: Spec, spill: Path | None) -> Iterator[pa.Table]:
    """The blocks' rows in the order that `spec` asks for."""
    if spec.order == "natural":
        return blocks
    rng = default_rng([spec.seed, spec.sample])
    target = next(iter(spec.targets.values()))
    keyed = (
        block.append_column(
            _KEY, [block[target].to_numpy() if spec.order == "sorted" else rng.random(len(block))]
        )
        for block in blocks
    )
    return (block.drop_columns(_KEY) for block in _sort(keyed, spec.n_rows, rng, spill))


def _sort(blocks: Iterator[pa.Table], rows: int, rng: Generator, spill: Path | None) -> Iterator[pa.Table]:
    first = next(blocks)
    blocks = chain([first], blocks)
    wanted = int(np.ceil(rows * first.nbytes / len(first) / BUCKET_BYTES))
    if wanted == 1:
        yield pa.concat_tables(blocks).sort_by(_KEY)
        return
    count = min(2 * wanted, FAN_OUT)
    edges = np.quantile(first[_KEY].to_numpy(), np.arange(1, count) / count, method="lower")
    with TemporaryDirectory(prefix="_spill", dir=spill) as folder:
        paths = [Path(folder, str(bucket)) for bucket in range(count)]
        for path, size in zip(paths, _deal(blocks, first.schema, edges, paths, rng)):
            if size:
                yield from _sort(_read(path), size, rng, spill)
            path.unlink()


def _deal(
    blocks: Iterator[pa.Table], schema: pa.Schema, edges: Floats, paths: list[Path], rng: Generator
) -> list[int]:
    """Write each row to the bucket of its key and count them. Ties spread over all the buckets they fit."""
    sizes = [0] * len(paths)
    with ExitStack() as stack:
        sinks = [stack.enter_context(pa.OSFile(str(path), "wb")) for path in paths]
        writers = [stack.enter_context(pa.ipc.new_stream(sink, schema)) for sink in sinks]
        for block in blocks:
            keys = block[_KEY].to_numpy()
            low, high = np.searchsorted(edges, keys, "left"), np.searchsorted(edges, keys, "right")
            buckets = rng.integers(low, high, endpoint=True)
            for bucket in np.unique(buckets):
                rows = np.flatnonzero(buckets == bucket)
                writers[bucket].write_table(block.take(rows))
                sizes[bucket] += len(rows)
    return sizes


def _read(path: Path) -> Iterator[pa.Table]:
    with pa.OSFile(str(path)) as source:
        for batch in pa.ipc.open_stream(source):
            yield pa.Table.from_batches([batch])
