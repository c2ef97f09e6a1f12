"""Regrouping: every row once, every group whole, whatever the layout."""

import errno
import operator
import tempfile
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from streamreg import limits
from streamreg.data import batches, spool
from streamreg.data.sources import open_source
from streamreg.design.values import as_keys, as_levels, as_numbers
from streamreg.errors import DataError, LimitError
from streamreg.passes.regroup import regrouped, shuffle
from streamreg.passes.runner import Runner

N = 6000


def keys_and_rows(found):
    return [(*as_keys(batch.columns["g"]), as_numbers(batch.columns["row"]).tolist()) for batch in found]


def assert_whole(scan, runner, n_rows):
    """Returns the rows in the order met."""
    found = runner.run(scan, keys_and_rows, operator.add)
    runs = []
    for keys, missing, _ in found:
        keys = keys[~missing]
        runs += keys[:1].tolist() + keys[1:][keys[1:] != keys[:-1]].tolist()
    assert len(runs) == len(set(runs))
    rows = [row for *_, some in found for row in some]
    assert sorted(rows) == list(range(n_rows))
    return rows


def layouts():
    rng = np.random.default_rng(0)
    rising = np.sort(rng.integers(-400, 400, N))
    holes = rng.random(N) < 0.05
    return {
        "rising": (rising, False),
        "contiguous": (rising * 7919 % 1009, False),
        "text": (np.char.add("set", rising.astype(str)), False),
        "long_groups": (np.repeat([5, 3, 9, 1], [10, 3500, 1, 2489]), False),
        "one_group": (np.zeros(N), False),
        "scattered": (rng.permutation(rising), True),
        "scattered_text": (rng.permutation(rising).astype(str), True),
        "two_sorted_halves": (np.tile(np.arange(N // 2), 2), True),
        "one_stray_row": (np.append(rising[:-1], rising[0]), True),
        "missing_keys": (pa.array(rising, mask=holes), True),
    }


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_CELLS", (1500, 1500))
    monkeypatch.setattr(batches, "FEW_ROWS", 1)


@pytest.fixture
def spools(monkeypatch):
    """The temporary files that get opened."""
    files = []

    def noted(**how):
        files.append(tempfile.TemporaryFile(**how))  # noqa: SIM115
        return files[-1]

    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(
        spool, "tempfile", SimpleNamespace(TemporaryFile=noted, gettempdir=tempfile.gettempdir)
    )
    return files


@pytest.mark.parametrize("name", layouts())
def test_groups_come_whole_and_only_scattered_ones_spill(name, write, small_chunks, spools):
    keys, spills = layouts()[name]
    data, runner = write({"g": keys, "row": np.arange(N)}, files=3, row_group_size=230), Runner()
    with open_source(data) as source, regrouped(source.scan(["g", "row"]), "g", runner) as scan:
        assert runner.passes == 1
        assert assert_whole(scan, runner, N) == assert_whole(scan, runner, N)
        plain = source.scan(["g", "row"])
        runner.run(plain, keys_and_rows, operator.add)
        assert scan.files() == plain.files()
    assert bool(spools) == spills
    assert all(file.closed for file in spools)


def test_many_rounds_keep_buckets_small(write, small_chunks, spools, monkeypatch):
    monkeypatch.setattr(shuffle, "FAN_OUT", 3)
    monkeypatch.setattr(limits, "BUCKET_BYTES", 8000)
    data, runner = write({"g": layouts()["scattered"][0], "row": np.arange(N)}, row_group_size=230), Runner()
    with open_source(data) as source, regrouped(source.scan(["g", "row"]), "g", runner) as scan:
        assert [file.closed for file in spools] == [True, True, False]
        assert_whole(scan, runner, N)
        assert max(batch.n_rows for chunk in scan.chunks for batch in chunk.read()) < 2 * 8000 / 24


@pytest.mark.parametrize("keys", [[1, 2, 2, 3, 3, 4], [1, 2, 3, 1, 2, 3]], ids=["contiguous", "scattered"])
def test_files_may_differ_in_types_and_dictionaries(keys, write):
    def ordered(values, levels):
        return pa.DictionaryArray.from_arrays(
            pa.array(map(levels.index, values), "int8"), levels, ordered=True
        )

    parts = [
        {"g": pa.array(keys[:2], "int8"), "row": [0, 1], "t": ordered("ba", ["b", "a"]), "x": [0.5, 1.5]},
        {"g": np.array(keys[2:4], float), "row": [2.0, 3.0], "t": ["c", "a"], "x": pa.nulls(2)},
        {"g": keys[4:], "row": pa.array([4, 5], "uint8"), "t": ordered("db", ["d", "b"]), "x": [4, 5]},
    ]
    data, runner, found = write(parts), Runner(), {}
    with open_source(data) as source, regrouped(source.scan(list(parts[0])), "g", runner) as scan:
        assert_whole(scan, runner, 6)
        for batch in (batch for chunk in scan.chunks for batch in chunk.read()):
            text, x = as_levels(batch.columns["t"]), np.nan_to_num(as_numbers(batch.columns["x"]), nan=-1)
            for place, row in enumerate(as_numbers(batch.columns["row"])):
                found[row] = text.dictionary[int(text.indices[place])].as_py(), x[place]
                assert batch.origin(place).endswith(f"{int(row) // 2}.parquet")
    assert [found[row] for row in range(6)] == list(zip("bacadb", [0.5, 1.5, -1, -1, 4, 5]))


@pytest.mark.parametrize("name", ["rising", "scattered"])
@pytest.mark.parametrize("kept", [0, N // 3, N])
def test_tables_and_dask_frames_under_a_filter(name, kept, small_chunks):
    import dask.dataframe as dd

    table, runner = pa.table({"g": layouts()[name][0], "row": np.arange(N)}), Runner()
    for data in (table, table.to_reader(), dd.from_pandas(table.to_pandas(), npartitions=7)):
        source = open_source(data, where=[("row", "<", kept)])
        with source, regrouped(source.scan(["g", "row"]), "g", runner) as scan:
            assert_whole(scan, runner, kept)


def test_a_group_too_large_is_refused_or_split(monkeypatch):
    monkeypatch.setattr(limits, "GROUP_BYTES", 2**16)
    monkeypatch.setattr(limits, "BUCKET_BYTES", 2**15)
    table = pa.table({"g": np.append(np.full(40_000, -1), np.arange(1000))})
    scan = open_source(table).scan(["g"])
    with pytest.raises(LimitError, match="one value of 'g'"), regrouped(scan, "g", Runner()):
        pass
    with regrouped(scan, "g", Runner(), split_large=True) as split:
        assert split.grouping.split.view(np.int64).tolist() == [-1]
        assert max(batch.n_rows for chunk in split.chunks for batch in chunk.read()) < 4000


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), DataError, "No space left.*TMPDIR"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_the_spill_goes_on_a_full_disk_and_on_an_interrupt(error, raised, message, spools, monkeypatch):
    make = spool.tempfile.TemporaryFile

    def failing(**how):
        def write(buffer):
            raise error

        file = make(**how)
        file.write = write
        return file

    monkeypatch.setattr(spool.tempfile, "TemporaryFile", failing)
    scan = open_source(pa.table({"g": layouts()["scattered"][0]})).scan(["g"])
    with pytest.raises(raised, match=message), regrouped(scan, "g", Runner()):
        pass
    assert [file.closed for file in spools] == [True]
