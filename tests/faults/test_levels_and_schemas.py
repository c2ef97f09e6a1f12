"""Files that disagree on levels, types and column order; Hive keys; new data at prediction."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import streamreg as sr
from tests.faults.examples import LEVELS, assert_coef, base, coded, error_naming

pytestmark = pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")
either_order = pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])

MEANS = {"Intercept": 2, "g[T.m]": 3, "g[T.t]": 8}
DRIFTING = [
    pa.table({"x": pa.array([1, 2], pa.int32()), "y": [3, 5]}),
    pa.table({"y": [6, 8], "x": [2.5, 3.5]}),
]


@either_order
def test_gaussian_levels_match_by_value(write, step):
    assert_coef(sr.fit("y ~ g", write(LEVELS[::step])), MEANS)


def test_gaussian_level_of_dropped_rows_has_no_term(write):
    unusable = pa.table({"g": ["a"], "y": pa.array([None], pa.int64())})
    assert_coef(sr.fit("y ~ g", write([unusable, *LEVELS])), MEANS)


def test_gaussian_numeric_levels_sort_as_numbers(write):
    model = sr.fit("y ~ C(k)", write({"k": [10, 10, 9, 9], "y": [5, 7, 1, 3]}))
    assert_coef(model, {"Intercept": 2, "k[T.10]": 4})


def test_gaussian_narrow_dictionaries_stay_apart(write):
    codes = np.tile(np.arange(120), 2)
    parts = [
        {"g": coded(codes, [f"n{first + code:03}" for code in range(120)]), "y": first + codes}
        for first in (0, 120)
    ]
    expected = {"Intercept": 0} | {f"g[T.n{level:03}]": level for level in range(1, 240)}
    assert_coef(sr.fit("y ~ g", write(parts)), expected)


def test_gaussian_prediction_matches_columns_by_name(write):
    model = sr.fit("y ~ g", write(LEVELS))
    np.testing.assert_allclose(model.predict(write({"spare": [7, 8, 9], "g": ["t"] * 3})), [10, 10, 10])
    with error_naming("g"):
        model.predict(write({"spare": [7]}))


def test_gaussian_prediction_of_an_unseen_level(write):
    model, rows = sr.fit("y ~ g", write(LEVELS)), write({"g": ["t", "z", "m"]})
    with error_naming("g", "z"):
        model.predict(rows)
    np.testing.assert_allclose(model.predict(rows, unseen="nan"), [10, np.nan, 5])
    np.testing.assert_allclose(model.predict(rows, unseen="reference"), [10, 2, 5])


@either_order
def test_gaussian_types_and_column_order_may_drift(write, step):
    assert_coef(sr.fit("y ~ x", write(DRIFTING[::step])), {"Intercept": 1, "x": 2})


@either_order
def test_gaussian_kinds_of_text_mix(write, step):
    parts = [
        {"g": pa.array(["m", "t"], pa.string()), "y": [4, 9]},
        {"g": pa.array(["t", "b"], pa.large_string()), "y": [11, 1]},
        {"g": coded([1, 0], ["b", "m"]), "y": [6, 3]},
        {"g": pa.nulls(1), "y": [99]},
    ]
    assert_coef(sr.fit("y ~ g", write(parts[::step])), MEANS)


@either_order
def test_gaussian_null_type_is_all_missing(write, step):
    model = sr.fit("y ~ x", write([{"x": pa.nulls(2), "y": [50, 60]}, *DRIFTING][::step]))
    assert_coef(model, {"Intercept": 1, "x": 2})
    assert (model.stats["n_rows"], model.stats["n_dropped"]) == (4, 2)


@pytest.mark.parametrize("name", ["a-odd.parquet", "z-odd.parquet"], ids=["first", "last"])
@pytest.mark.parametrize("odd", [{"y": [1]}, {"x": ["1.5"], "y": [1]}], ids=["absent", "text"])
def test_gaussian_file_with_a_wrong_column_is_named(write, odd, name):
    folder = write(DRIFTING, "drift")
    write(odd, f"drift/{name}")
    with error_naming(name, "x"):
        sr.fit("y ~ x", folder)


def test_gaussian_unused_columns_may_differ(write):
    parts = [base(note=["a"] * 5), base(note=[[1]] * 5, more=[True] * 5), base()]
    assert_coef(sr.fit("y ~ x", write(parts)), {"Intercept": 1.4, "x": 0.8})


@pytest.fixture
def years(write, tmp_path):
    write({"y": [1, 3]}, "years/year=2022/part.parquet")
    write({"y": [5, 7]}, "years/year=2024/part.parquet")
    (tmp_path / "years/_SUCCESS").touch()
    (tmp_path / "years/year=2022/.part.parquet.crc").write_bytes(b"crc\0")
    return tmp_path / "years"


def test_gaussian_whole_hive_keys_are_numbers(years):
    assert_coef(sr.fit("y ~ .", years), {"Intercept": -4042, "year": 2})


@pytest.mark.parametrize(
    "where", [[("year", ">=", 2023)], pc.field("year") >= 2023], ids=["list", "expression"]
)
def test_gaussian_where_works_on_hive_keys(years, where):
    assert_coef(sr.fit("y ~ 1", years, where=where), {"Intercept": 6})


def test_gaussian_hive_keys_are_decoded(write, tmp_path):
    for key, y in [("Lima", [1, 3]), ("San%20Juan", [6, 8]), ("__HIVE_DEFAULT_PARTITION__", [99])]:
        write({"y": y}, f"cities/city={key}/part.parquet")
    model = sr.fit("y ~ city", tmp_path / "cities")
    assert_coef(model, {"Intercept": 2, "city[T.San Juan]": 5})
    assert model.stats["n_dropped"] == 1
