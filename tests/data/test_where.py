import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamreg as sr
from streamreg.data import footers
from streamreg.data.listing import list_files
from streamreg.data.parquet import identify
from streamreg.data.sources import open_source
from streamreg.errors import OptionError
from tests.data.reading import batches_of, ids_of, read, write

x, k, g, day = map(pc.field, ("x", "k", "g", "day"))
TESTS = [
    *(x != 1, x == 1, x > 1.5, x <= 0, x.is_nan(), x.is_null(), x.is_null(nan_is_null=True), x.is_valid()),
    *(x.isin([1.0, np.nan]), x.isin([2.0]), x * 2 > k, k == 1, k < 0.5, k.isin([0, None]), k.isin([2])),
    *(g == "b", g > "a", g.isin(["a"]), pc.starts_with(g, "c"), day >= datetime.date(1970, 1, 3)),
    *(k.cast(pa.string()) == "1", pc.scalar(True)),
]


@pytest.fixture(autouse=True)
def prune_small_files(monkeypatch):
    monkeypatch.setattr(footers, "SMALL_FILE", 0)
    monkeypatch.setattr(footers, "TAIL", 8)


def test_pruning_never_changes_the_rows(tmp_path):
    rng = np.random.default_rng(0)

    def runs(values, kind):
        picks = np.where(rng.random(90) < 0.8, np.repeat(rng.integers(0, 3, 30), 3), rng.integers(3, 5, 90))
        return pa.array([values[pick] for pick in picks], kind)

    table = pa.table(
        {
            "i": range(90),
            "x": runs([0, 1, 2, None, np.nan], pa.float32()),
            "k": runs([0, 1, 2, None, 1], pa.uint8()),
            "g": runs(["a", "b", "c", None, "b"], pa.string()),
            "day": runs([0, 1, 2, None, 2], pa.date32()),
        }
    )
    path = write(tmp_path / "a.parquet", table, row_group_size=3)
    pairs = [(TESTS[a], TESTS[b]) for a, b in rng.integers(len(TESTS), size=(15, 2))]
    simple = [*TESTS, *(a & b for a, b in pairs), *(a | b for a, b in pairs)]
    for where in [*simple, *(~test for test in simple)]:
        expected = table.filter(where)["i"].to_pylist()
        assert read(path, ["i"], where=where)["i"] == expected, where
        assert read(table, ["i"], where=where)["i"] == expected, where


def test_row_groups_are_ruled_out_and_ids_stay(tmp_path):
    values = np.arange(1000)
    columns = {"k": values, "x": values / 2, "g": [f"{value:03}" for value in values]}
    path = write(tmp_path / "year=1" / "a.parquet", columns, row_group_size=100)
    write(tmp_path / "year=2" / "a.parquet", columns, row_group_size=100)
    every = ids_of(batches_of(open_source(tmp_path).scan(["k"])))
    assert len(set(every)) == 2000
    for where in (k >= 850, x >= 425, g >= "850"):
        scan = open_source(tmp_path, where=where & (pc.field("year") == 1)).scan(["k"])
        assert scan.n_rows == 200
        assert ids_of(batches_of(scan)) == every[850:1000]
        assert scan.files()[0] == identify(list_files(tmp_path), ["k"], where & (pc.field("year") == 1))[0]
    assert read(path, ["k"], where=[[("k", "<", 1)], [("k", "in", [7])]]) == {"k": [0, 7]}


def test_files_ruled_out_by_keys_are_not_opened(tmp_path):
    write(tmp_path / "year=2022" / "a.parquet", {"y": [1]})
    write(tmp_path / "year=2024" / "a.parquet", {"y": [2]}).write_text("damaged")
    assert read(tmp_path, where=[("year", "<", 2023)]) == {"y": [1], "year": [2022]}
    assert read(tmp_path, where=[("year", "<", 2000)]) == {"y": [], "year": []}


def test_a_filter_meets_drifting_types(tmp_path):
    for number, column in enumerate([pa.nulls(1), pa.array([1, 3], pa.int8()), pa.array([2.5, 2.1, 1.5])]):
        write(tmp_path / f"{number}.parquet", {"x": column})
    assert read(tmp_path, where=x > 2.2) == {"x": [3, 2.5]}
    assert read(tmp_path, where=[("x", "in", [1, 2])]) == {"x": [1]}
    assert len(read(tmp_path, where=[])["x"]) == 6


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ([("yeer", ">", 1)], "'yeer', which is not in the data. Did you mean 'year'"),
        ([("year", "==", "2020")], "'year' is int64"),
        ([("g", ">", 1)], "'g' is string"),
        ([("year", "~", 1)], "where must be"),
        ([("year",)], "where must be"),
        ("year > 1", "where must be"),
        (pc.field("year") + 1, "not true or false"),
    ],
)
def test_bad_filters(tmp_path, where, message):
    write(tmp_path / "year=2020" / "a.parquet", {"g": ["a"]})
    for data in (tmp_path, pa.table({"year": [2020], "g": ["a"]})):
        with pytest.raises(OptionError, match=message):
            open_source(data, where=where)


def test_decimals_compare_with_any_number():
    table = pa.table({"x": [Decimal("0.07"), Decimal("2.50")]})
    for where in (x > 2, x > 0.5, x != Decimal("0.07")):
        assert read(table, where=where) == {"x": [Decimal("2.50")]}


def test_dates_in_folder_names(tmp_path):
    for number in (1, 2, 3):
        pq.write_to_dataset(pa.table({"y": [1.0, 2.0]}), tmp_path / f"days/day=2024-01-0{number}")
    second = datetime.date(2024, 1, 2)
    for where in ([("day", ">=", "2024-01-02")], day.cast("date32") >= second):
        assert sr.fit("y ~ 1", tmp_path / "days", where=where).stats["n_rows"] == 4
    for where in (day >= second, pc.scalar(second) <= day, [("day", "in", [second])], pc.year(day) == 2024):
        with pytest.raises(sr.OptionError, match=r"'day' is string.*in quotes.*cast"):
            sr.fit("y ~ 1", tmp_path / "days", where=where)
