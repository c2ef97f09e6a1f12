import itertools
import pickle
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamreg import limits
from streamreg.data import batches, footers, ranges, row_groups
from streamreg.data.listing import list_files
from streamreg.data.parquet import identify
from streamreg.data.sources import open_source
from streamreg.data.space import Space, moved
from streamreg.errors import DataError, OptionError
from streamreg.passes.runner import Runner
from tests.data.reading import batches_of, ids_of, random_columns, read, values_of, write

OTHER_WRITERS = sorted((Path(__file__).parents[3] / "shared/data/parquet-testing").glob("*.parquet"))


@pytest.fixture(params=["whole", "streamed", "tight", "footers dropped"])
def pattern(request, monkeypatch):
    """Each way of reading, on small data."""
    monkeypatch.setattr(batches, "CHUNK_CELLS", (30_000, 30_000))
    if request.param == "streamed":
        monkeypatch.setattr(row_groups, "PAGE_BYTES", 0)
        monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    if request.param == "tight":
        monkeypatch.setattr(limits, "READ_BYTES", 1000)
    if request.param == "footers dropped":
        monkeypatch.setattr(footers, "KEPT_BYTES", 0)


@pytest.mark.parametrize("seed", range(3))
def test_any_layout_gives_the_same_rows(tmp_path, pattern, seed):
    rng, n_rows = np.random.default_rng(seed), 30_000
    text = pa.array(rng.choice(["a", "b", "é"], n_rows), mask=rng.random(n_rows) < 0.1)
    table = pa.table({**random_columns(n_rows), "g": text, "a.b": np.arange(n_rows)})
    edges = [0, *np.sort(rng.integers(0, n_rows, 4)), n_rows - 9, n_rows - 5, n_rows - 5, n_rows]
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        part = table[start:stop].select(rng.permutation(table.column_names))
        options = {"row_group_size": rng.choice([300, 2500, 10**6]), "use_dictionary": bool(rng.integers(2))}
        write(tmp_path / f"{number}.parquet", part, **options)
    assert read(tmp_path) == table.to_pydict()
    assert sum(batch.n_rows for batch in batches_of(open_source(tmp_path).scan([]))) == n_rows


def test_ids_and_checksums_do_not_depend_on_reading(tmp_path, pattern, monkeypatch):
    for number, size in enumerate((20_000, 10, 15_000)):
        write(tmp_path / "a" / f"{number}.parquet", random_columns(size, seed=number), row_group_size=4000)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    scan = open_source(tmp_path / "a").scan(["x0", "x2"])
    dealt = batches_of(scan.deal(3, 0))
    monkeypatch.undo()
    moved = open_source(tmp_path / "b").scan(["x2", "x0"])
    plain = batches_of(moved)
    by_id = dict(zip(ids_of(plain), values_of(plain, "x0")))
    assert len(by_id) == 35_010
    assert dict(zip(ids_of(dealt), values_of(dealt, "x0"))) == by_id
    assert [(one.footer, one.checksum) for one in scan.files()] == [
        (one.footer, one.checksum) for one in moved.files()
    ]
    assert scan.files() == identify(list_files(tmp_path / "a"), ["x0", "x2"], None)


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_a_flipped_label_changes_the_checksum_and_not_the_footer(tmp_path, n_rows):
    columns, records = {**random_columns(n_rows), "y": np.arange(n_rows) % 2}, []
    for _ in range(2):
        columns["y"][50] ^= 1
        path = write(tmp_path / "a.parquet", columns, compression="none")
        records += identify(list_files(path), ["y"], None)
    assert records[0].footer == records[1].footer
    assert records[0].checksum != records[1].checksum


def test_only_the_used_columns_are_read(tmp_path, pattern, monkeypatch):
    path = write(tmp_path / "a.parquet", random_columns(40_000, 6), row_group_size=10_000)
    sizes, original = [], ranges.RangeFile._read_at
    monkeypatch.setattr(ranges.RangeFile, "_read_at", lambda *call: sizes.append(call[2]) or original(*call))
    read(path, ["x1", "x4"])
    metadata = pq.read_metadata(path)
    assert sum(sizes) == sum(
        metadata.row_group(g).column(c).total_compressed_size for g in range(4) for c in (1, 4)
    )


def test_batches_do_not_depend_on_threads(tmp_path, pattern):
    path, found = write(tmp_path / "a.parquet", random_columns(50_000), row_group_size=30_000), []
    for threads in (1, 2, 8):
        with dask.config.set(num_workers=threads):
            batches = batches_of(open_source(path).scan(["x0", "x1"]))
        found.append([batch.columns["x1"].to_pylist() for batch in batches])
    assert found[0] == found[1] == found[2]


def test_threads_share_the_columns_of_one_row_group(tmp_path, pattern, monkeypatch):
    monkeypatch.setattr(row_groups, "CALL_BYTES", 1)
    gaps = np.arange(20_000) % 7 == 0
    columns = {**random_columns(20_000), "i": pa.array(np.arange(20_000), mask=gaps), "g": gaps.astype(str)}
    path = write(tmp_path / "a.parquet", columns)
    with dask.config.set(num_workers=3):
        scan = open_source(path).scan(list(columns))
        found = batches_of(scan)
    assert {name: values_of(found, name) for name in columns} == pa.table(columns).to_pydict()
    assert scan.files() == identify(list_files(path), list(columns), None)


@pytest.mark.parametrize(
    ("kind", "where", "n_batches"), [("f8", None, 1), ("f4", None, 4), ("f8", [("x", ">", -1)], 4)]
)
def test_a_large_row_group_is_copied_a_part_at_a_time(kind, where, n_batches, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "READ_BYTES", 80_000)
    monkeypatch.setattr(batches, "FEW_ROWS", 100)
    path = write(tmp_path / "a.parquet", {"x": np.arange(19_999, dtype=kind)})
    found = batches_of(open_source(path, where=where).scan(["x"]))
    assert (len(found), values_of(found, "x")) == (n_batches, list(range(19_999)))
    assert (np.diff(ids_of(found)) == 1).all()


def test_a_failing_column_stops_the_other_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(row_groups, "CALL_BYTES", 1)
    path, read_leaves, failed = (
        write(tmp_path / "a.parquet", random_columns(20_000, 40)),
        [],
        threading.Event(),
    )

    def failing(handle, coded, groups, leaves, real=row_groups.Handle.read):
        read_leaves.append(leaves)
        if leaves == [1]:
            failed.set()
            raise OSError("a bad page")
        failed.wait(30)
        time.sleep(0.05)
        return real(handle, coded, groups, leaves)

    monkeypatch.setattr(row_groups.Handle, "read", failing)
    with dask.config.set(num_workers=2), pytest.raises(DataError, match="a.parquet.*a bad page"):
        read(path)
    assert len(read_leaves) < 20


def test_a_peek_reads_no_further_than_its_first_match(tmp_path, monkeypatch):
    path = write(
        tmp_path / "a.parquet", {"x": np.arange(300_000.0)}, use_dictionary=False, data_page_size=8192
    )
    monkeypatch.setattr(row_groups.Handle, "read", None)
    assert open_source(path, where=[("x", ">=", 5000)]).scan(["x"]).peek().columns["x"].to_pylist() == list(
        range(5000, 5120)
    )


def test_space_is_lent_again_only_when_nothing_refers_to_it():
    space = Space()
    held = moved(pa.table({"x": [1.0, None]}), space.columns(1, 2))["x"].chunk(0)[1:]
    address = held.buffers()[1].address
    other = next(space.columns(1, 2))
    assert other.ctypes.data != address
    del held
    assert next(space.columns(1, 2)).ctypes.data == address


def test_tiny_files_are_joined_and_rows_know_their_file(tmp_path):
    for number in range(3):
        levels = pa.array([f"{number}-{level}" for level in range(120)])
        coded = pa.DictionaryArray.from_arrays(pa.array(range(120), pa.int8()), levels)
        write(tmp_path / f"{number}.parquet", {"g": coded, "i": range(120)})
    (batch,) = batches_of(open_source(tmp_path, where=[("i", ">=", 20)]).scan(["g"]))
    assert len(set(batch.columns["g"].to_pylist())) == batch.n_rows == 300
    assert [Path(batch.origin(row)).stem for row in (0, 99, 100, 299)] == ["0", "0", "1", "2"]


def test_ordered_levels_keep_their_order(tmp_path):
    orders = [["low", "high"], ["low", "mid", "high"]]
    for number, order in enumerate(orders):
        pd.DataFrame({"g": pd.Categorical(order[::-1], order, ordered=True)}).to_parquet(
            tmp_path / str(number)
        )
    found = [batch.columns["g"] for batch in batches_of(open_source(tmp_path).scan(["g"]))]
    assert [column.dictionary.to_pylist() for column in found if column.type.ordered] == orders


def test_schemas_may_drift(tmp_path):
    texts = [
        pa.nulls(1),
        *(pa.array(["a"], kind) for kind in (pa.large_string(), pa.string_view(), pa.binary())),
    ]
    numbers = [pa.nulls(1), pa.array([1], pa.int32()), pa.array([2.5], pa.float32()), pa.array([0.1])]
    for number, (g, x, unused) in enumerate(zip(texts, numbers, [1, "a", [1], None])):
        write(tmp_path / f"{number}.parquet", {"g": g, "x": x, "unused": [unused]})
    write(tmp_path / "empty.parquet", {"x": pa.array([], pa.string())})
    assert read(tmp_path, ["x", "g"]) == {"x": [None, 1, 2.5, 0.1], "g": [None, "a", "a", "a"]}
    with pytest.raises(DataError, match="'unused' holds text in .*1.parquet but numbers in .*0.parquet"):
        read(tmp_path)
    write(tmp_path / "lacking.parquet", {"g": [b"\xff"]})
    with pytest.raises(DataError, match="lacking.parquet has no column 'x'"):
        read(tmp_path, ["x"])
    with pytest.raises(DataError, match="'g' in .* not text"):
        read(tmp_path, ["g"])


def test_index_and_nested_columns(tmp_path):
    pd.DataFrame({"a": [{"b": 1, "c": 2}] * 2, "a.b": [3, 4]}, index=[5, 1]).to_parquet(tmp_path / "a")
    source = open_source(tmp_path)
    assert (source.index_columns, source.kinds["a"]) == ({"__index_level_0__"}, "nested")
    assert read(tmp_path, ["a.b", "a"]) == {"a.b": [3, 4], "a": [{"b": 1, "c": 2}] * 2}


@pytest.mark.parametrize("n_rows", [10, 20_000])
def test_a_file_replaced_between_passes_is_named(tmp_path, n_rows):
    scan = open_source(write(tmp_path / "a.parquet", random_columns(n_rows))).scan(["x0"])
    batches_of(scan)
    write(tmp_path / "a.parquet", random_columns(n_rows, seed=1))
    with pytest.raises(DataError, match="a.parquet changed"):
        batches_of(scan)
    (tmp_path / "a.parquet").unlink()
    with pytest.raises(DataError, match="a.parquet does not exist"):
        batches_of(scan)


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_page_checksums_are_verified(tmp_path, n_rows):
    path = write(tmp_path / "a.parquet", random_columns(n_rows), compression="none", write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match="Cannot decode .*a.parquet"):
        read(path)


def test_row_groups_are_dealt_evenly(tmp_path):
    scan = open_source(write(tmp_path / "a.parquet", {"i": range(2300)}, row_group_size=100)).scan(["i"])
    folds = Runner().each(
        scan.deal(5, 1), lambda _, batches: {(b.fold, i // 100) for b in batches for i in values_of([b], "i")}
    )
    assert all(len({fold for fold, _ in chunk}) == 1 for chunk in folds)
    assert sorted(Counter(fold for chunk in folds for fold, _ in chunk).values()) == [4, 4, 5, 5, 5]
    with pytest.raises(DataError, match="23 row groups, too few for 30 folds"):
        scan.deal(30, 0)


def test_chunks_travel_without_their_footers(tmp_path):
    path = write(tmp_path / "a.parquet", random_columns(5000, 50), row_group_size=250)
    scan = open_source(path).scan(["x3"])
    pickled = pickle.dumps(scan.chunks[0])
    assert len(pickled) < 3000
    assert values_of(list(pickle.loads(pickled).read()), "x3") == pq.read_table(path)["x3"].to_pylist()
    assert values_of([scan.peek()], "x3") == pq.read_table(path)["x3"].to_pylist()[: scan.peek().n_rows]


@pytest.mark.parametrize("small", [0, footers.SMALL_FILE])
@pytest.mark.parametrize("path", OTHER_WRITERS, ids=lambda path: path.stem)
def test_files_of_other_writers(path, small, monkeypatch):
    monkeypatch.setattr(footers, "SMALL_FILE", small)
    monkeypatch.setattr(footers, "TAIL", 8)
    monkeypatch.setattr(row_groups, "DICTIONARY_ROWS", 0)
    expected = pq.read_table(path, coerce_int96_timestamp_unit="us")
    scan = open_source(path).scan(pq.read_schema(path).names)
    batches = batches_of(scan)
    for name, column in zip(expected.column_names, expected.columns):
        found = pa.chunked_array([batch.columns[name].cast(column.type) for batch in batches], column.type)
        assert found.equals(column) or repr(found.to_pylist()) == repr(column.to_pylist())
    assert scan.files() == identify(list_files(path), scan.columns, None)


def test_a_damaged_footer_gives_rows_or_an_error(tmp_path):
    columns = {**random_columns(5000, 1), "i": range(5000), "g": ["a", "b"] * 2500}
    path = write(tmp_path / "a.parquet", columns, row_group_size=2500, store_schema=False)
    content, length, refused = path.read_bytes(), pq.read_metadata(path).serialized_size, 0
    assert len(content) > footers.SMALL_FILE
    for position in range(9, 9 + length, 2):
        damaged = bytearray(content)
        damaged[-position] ^= 2
        path.write_bytes(damaged)
        try:
            source = open_source(path, where=[("i", ">", 5)])
            batches_of(source.scan(list(source.kinds)))
        except (DataError, OptionError):
            refused += 1
    assert refused > 20
