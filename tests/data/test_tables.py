import pickle
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from streamreg import limits
from streamreg.data import batches
from streamreg.data.sources import open_source
from streamreg.errors import DataError
from tests.data.reading import batches_of, ids_of, random_columns, read, values_of

N_ROWS = 5000
TABLE = pa.table(
    {
        "x": [None if row % 7 == 0 else row / 2 for row in range(N_ROWS)],
        "i": 2**60 + np.arange(N_ROWS),
        "b": np.arange(N_ROWS) % 3 == 0,
        "g": ["a", "b", None, "é", "b"] * (N_ROWS // 5),
    }
)
WAYS = {
    "table": lambda: pa.Table.from_batches(TABLE.to_batches(700)),
    "record batch": lambda: TABLE.to_batches()[0],
    "dataset": lambda: ds.dataset(TABLE),
    "reader": lambda: TABLE.to_reader(300),
    "pandas": TABLE.to_pandas,
    "pandas objects": lambda: TABLE.to_pandas().astype({"g": object, "b": object, "x": object}),
    "pandas nullable": lambda: TABLE.to_pandas().astype({"g": "category", "b": "boolean", "x": "Float32"}),
    "pandas arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars categorical": lambda: pl.from_arrow(TABLE).cast({"g": pl.Categorical}),
    "polars lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "dask": lambda: dd.from_pandas(TABLE.to_pandas(), npartitions=4),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    monkeypatch.setattr(batches, "CHUNK_CELLS", (4000, 4000))


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_gives_the_same_rows(way):
    assert open_source(WAYS[way]()).kinds == {"x": "number", "i": "number", "b": "boolean", "g": "text"}
    assert read(WAYS[way]()) == TABLE.to_pydict()
    expected = [
        x for x, g in zip(*TABLE.select(["x", "g"]).to_pydict().values()) if g == "b" and x and x != 3
    ]
    assert read(WAYS[way](), ["x"], where=[("g", "==", "b"), ("x", "!=", 3)])["x"] == expected
    assert sum(batch.n_rows for batch in batches_of(open_source(WAYS[way]()).scan([]))) == N_ROWS


@pytest.mark.parametrize("way", ["table", "pandas", "polars", "reader", "dask"])
def test_dealing_and_peeking(way):
    scan = open_source(WAYS[way]()).scan(["i", "g"])
    plain, dealt = batches_of(scan), batches_of(scan.deal(4, 0))
    assert dict(zip(ids_of(dealt), values_of(dealt, "i"))) == dict(zip(ids_of(plain), TABLE["i"].to_pylist()))
    sizes = np.bincount([batch.fold for batch in dealt], [batch.n_rows for batch in dealt])
    assert np.allclose(sizes, N_ROWS / 4, rtol=0.15)
    assert values_of([scan.peek()], "g") == TABLE["g"].to_pylist()[: batches.PEEK_ROWS]
    assert all(batch.columns["g"].type == pa.string() for batch in plain)
    assert not set(ids_of(plain)) & set(ids_of(batches_of(open_source(WAYS[way](), salt=1).scan(["i"]))))


@pytest.mark.parametrize("n_rows", [10, 30_000])
@pytest.mark.parametrize("order", "CF")
def test_float_frames_give_contiguous_doubles(n_rows, order):
    values = np.asarray(np.random.default_rng(0).normal(size=(n_rows, 6)), order=order)
    frame = pd.DataFrame(values, copy=False)
    for data in (frame, frame.assign(g="a"), frame.astype(np.float32)):
        found = batches_of(open_source(data).scan(list("543210")))
        assert all(one.flags.c_contiguous and one.dtype == float for b in found for one in b.columns.values())
        assert values_of(found, "4") == data[4].tolist()


def test_odd_pandas_columns():
    frame = pd.DataFrame(
        {
            "mixed": [1, "a"],
            "list": [[1], [2]],
            "decimal": [Decimal("1.5"), None],
            "none": [None, None],
            "when": pd.to_datetime(["2020", "2021"], utc=True),
            "period": pd.period_range("2020", periods=2, freq="M"),
            "cut": pd.cut([1, 3], [0, 2, 4]),
            "sparse": pd.arrays.SparseArray([0.0, 1.0]),
            "coded": pd.Categorical([10, 9]),
            "complex": [1j, 2j],
        }
    )
    kinds = "text nested number null temporal temporal text number number nested"
    assert list(open_source(frame).kinds.values()) == kinds.split()
    assert read(frame, ["decimal", "cut", "sparse", "coded", "none"]) == {
        "decimal": [Decimal("1.5"), None],
        "cut": ["(0, 2]", "(2, 4]"],
        "sparse": [0, 1],
        "coded": [10, 9],
        "none": [None, None],
    }
    with pytest.raises(DataError, match="'mixed' mixes types"):
        read(frame, ["mixed"])
    with pytest.raises(DataError, match="no column 'lust'.*Did you mean 'list'"):
        read(frame, ["lust"])
    with pytest.raises(DataError, match="'1' occurs more than once"):
        read(pd.DataFrame([[1, 2]], columns=[1, "1"]), ["1"])
    assert read(frame[:0], ["decimal"]) == {"decimal": []}


def test_odd_polars_columns():
    frame = pl.DataFrame({"e": ["a", "b"], "big": [1, 2], "^x$": [1, 2], "list": [["a"], ["b"]]})
    frame = frame.cast({"e": pl.Enum(["b", "a"]), "big": pl.Int128})
    for data in (frame, frame.lazy()):
        assert read(data, where=[("big", ">", 1)]) == {"e": ["b"], "big": [2], "^x$": [2], "list": [["b"]]}
        column = open_source(data).scan(["e"]).peek().columns["e"]
        assert column.type.ordered and column.dictionary.equals(pa.array(["b", "a"]))


def test_a_chunk_pickles_without_the_rest_of_its_table():
    table = pa.table(random_columns(100_000))
    for data in (table, table.to_pandas()):
        chunk = open_source(data).scan(["x0"]).chunks[3]
        pickled = pickle.dumps(chunk)
        assert len(pickled) < 50_000
        copied, original = list(pickle.loads(pickled).read()), list(chunk.read())
        assert (values_of(copied, "x0"), ids_of(copied)) == (values_of(original, "x0"), ids_of(original))


def test_a_long_stream_is_spooled_and_can_be_read_again(monkeypatch):
    monkeypatch.setattr(limits, "KEEP_BYTES", 50_000)
    descriptors = psutil.Process().num_fds
    with open_source(TABLE.to_reader(300)) as source:
        scan = source.scan(["i", "g"])
        for _ in range(2):
            assert values_of(batches_of(scan), "g") == TABLE["g"].to_pylist()
        assert values_of(batches_of(source.scan(["i"])), "i") == TABLE["i"].to_pylist()
        with pytest.raises(DataError, match="without column 'x'"):
            source.scan(["x"])
        spooling = descriptors()
    assert descriptors() < spooling


def test_a_failing_stream_is_a_data_error():
    def produce():
        yield from TABLE.to_batches(100)
        raise RuntimeError("the query broke")

    with pytest.raises(DataError, match="the query broke"):
        read(pa.RecordBatchReader.from_batches(TABLE.schema, produce()))


def test_dask_row_ids_do_not_depend_on_the_columns(tmp_path):
    dd.from_pandas(pd.DataFrame(random_columns(1200, 12)), npartitions=12).to_parquet(tmp_path)
    source = open_source(dd.read_parquet(tmp_path))
    assert ids_of(batches_of(source.scan(["x0"]))) == ids_of(batches_of(source.scan(list(source.kinds))))


def test_dask_frames_that_change_or_belie_their_meta():
    frame, sizes = dd.from_pandas(pd.DataFrame({"x": [1.0, 2, 3]}), npartitions=1), [1, 2]
    scan = open_source(frame.map_partitions(lambda part: part[: sizes.pop()], meta=frame._meta)).scan(["x"])
    batches_of(scan)
    with pytest.raises(DataError, match="changed between passes"):
        batches_of(scan)
    with pytest.raises(DataError, match="'x' holds text in partition 0"):
        read(frame.map_partitions(lambda part: part.astype(str), meta=frame._meta))


def test_dask_categories_of_numbers_are_numbers():
    frame = dd.from_pandas(pd.DataFrame({"k": [9, 10, 9, 11]}), npartitions=2).astype("category")
    assert read(frame, where=[("k", ">", 9)]) == {"k": [10, 11]}


@pytest.mark.parametrize("n", [2, 50_000])
def test_a_repeated_name_matters_only_where_it_is_used(n, tmp_path):
    x = np.arange(n) / 7
    table = pa.table([-x, x, x.astype(str)], ["id", "x", "id"])
    pq.write_table(table, tmp_path / "joined.parquet")
    frame = table.rename_columns(["a", "x", "b"]).to_pandas().set_axis(table.schema.names, axis=1)
    for data in (lambda: table, table.to_reader, lambda: frame, lambda: tmp_path / "joined.parquet"):
        assert read(data(), ["x"]) == {"x": x.tolist()}
        with pytest.raises(DataError, match="'id' occurs more than once"):
            read(data(), ["id"])
