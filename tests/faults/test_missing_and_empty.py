"""Missing and infinite values, and data that is empty, absent or damaged."""

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from tests.faults.examples import BASE, assert_coef, base, error_naming

GAPS = pa.table({"x": [0, 1, 2, 3, np.nan], "y": [1, 3, None, 5, 4], "unused": pa.nulls(5)})


def test_gaussian_drops_and_counts_missing_rows(write):
    with pytest.warns(sr.StreamregWarning, match=r"(?s)\bx\b.*\by\b|\by\b.*\bx\b"):
        model = sr.fit("y ~ x", write([GAPS, GAPS[:0]]))
    assert_coef(model, {"Intercept": 1.285714, "x": 1.285714})
    assert (model.stats["n_rows"], model.stats["n_dropped"]) == (3, 2)
    np.testing.assert_allclose(model.predict(GAPS), np.array([1, 2, 3, 4, np.nan]) * 9 / 7)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(("option", "value"), [("weights", 1.0), ("offset", 0.0)])
def test_gaussian_missing_weight_or_offset_drops_its_row(write, option, value, gap):
    with pytest.warns(sr.StreamregWarning, match="extra"):
        model = sr.fit("y ~ x", write(base(extra=[value, value, gap, value, gap])), **{option: "extra"})
    assert_coef(model, {"Intercept": 1.285714, "x": 1.285714})
    assert model.stats["n_dropped"] == 2


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("column", ["x", "y"])
def test_gaussian_missing_raise_names_the_column(write, column, gap):
    with error_naming(column):
        sr.fit("y ~ x", write(base(**{column: [0, 1, gap, 3, 4]})), missing="raise")


@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("column", ["x", "y", "w", "o"])
def test_gaussian_infinite_value_names_the_column(write, column, value):
    rows = base(**{"w": np.ones(5), "o": np.zeros(5), column: [1, 2, value, 3, 4]})
    with error_naming(column):
        sr.fit("y ~ x", write(rows), weights="w", offset="o")


@pytest.mark.parametrize("formula", ["y ~ log(x)", "log(x) ~ y"])
def test_gaussian_log_of_zero_names_the_column(write, formula):
    with error_naming("x"):
        sr.fit(formula, write(BASE))


@pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")
@pytest.mark.parametrize(
    ("rows", "where"),
    [(BASE[:0], None), (base(x=np.full(5, np.nan)), None), (BASE, [("x", ">", 9)])],
    ids=["no_rows", "all_missing", "all_filtered"],
)
def test_gaussian_needs_a_usable_row(write, rows, where):
    with pytest.raises(sr.StreamregError):
        sr.fit("y ~ x", write(rows), where=where)


def test_gaussian_empty_folder_and_wrong_path_are_named(tmp_path):
    (tmp_path / "hollow").mkdir()
    for name in ["hollow", "nowhere"]:
        with error_naming(name):
            sr.fit("y ~ x", tmp_path / name)


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
@pytest.mark.parametrize("number", [0, 2])
def test_gaussian_never_skips_a_damaged_file(write, number, kept):
    folder = write([BASE] * 3)
    damaged = sorted(folder.iterdir())[number]
    damaged.write_bytes(damaged.read_bytes()[: int(kept * damaged.stat().st_size)])
    with error_naming(damaged.name):
        sr.fit("y ~ x", folder)


def test_gaussian_exact_fit_is_no_error(write):
    model = sr.fit("y ~ 1", write({"y": [7.5]}))
    assert_coef(model, {"Intercept": 7.5})
    assert np.isnan(model.table()["std_error"]["Intercept"])
    assert "Intercept" in str(model.summary())
