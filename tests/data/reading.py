"""Reading a whole source back, for comparison with what was written."""

import operator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamreg.data.sources import open_source
from streamreg.passes.runner import Runner


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def batches_of(scan, runner=None):
    return (runner or Runner()).run(scan, list, operator.add)


def values_of(batches, name):
    columns = (batch.columns[name] for batch in batches)
    arrays = (pa.array(one, from_pandas=True) if isinstance(one, np.ndarray) else one for one in columns)
    return [value for array in arrays for value in array.to_pylist()]


def ids_of(batches):
    return [int(row) for batch in batches for row in batch.row_ids()]


def read(data, columns=None, **options):
    with open_source(data, **options) as source:
        columns = list(source.kinds) if columns is None else columns
        batches = batches_of(source.scan(columns))
        assert all(len(column) == batch.n_rows > 0 for batch in batches for column in batch.columns.values())
        return {name: values_of(batches, name) for name in columns}


def random_columns(n_rows, n_columns=3, seed=0):
    rng = np.random.default_rng(seed)
    return {f"x{number}": rng.normal(size=n_rows) for number in range(n_columns)}
