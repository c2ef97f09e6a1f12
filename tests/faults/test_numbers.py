"""Large offsets, odd units, narrow types, and constant or collinear columns."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg.design.values import as_numbers
from tests.faults.examples import BASE, X, Y, assert_coef, base, six_places


@pytest.mark.parametrize("files", [1, 5])
@pytest.mark.parametrize("shifted", [{"x": X + 1.7e12}, {"y": Y + 1e9}], ids=["x", "y"])
def test_gaussian_large_offset_costs_no_digits(write, shifted, files):
    model = sr.fit("y ~ x", write(base(**shifted), files=files))
    assert not model.aliased
    assert list(model.table().loc["x", ["estimate", "std_error"]]) == six_places([0.8, 0.346410])


def test_gaussian_tiny_units_are_not_aliased(write):
    unrelated = np.array([1.0, 0, -2, -2, 3])
    unrelated -= np.polyval(np.polyfit(X, unrelated, 1), X)  # so that it leaves the slope of x alone
    model = sr.fit("y ~ x + z", write(base(x=X * 1e-12, z=unrelated * 1e12)))
    assert not model.aliased
    assert model.coef["x"] == pytest.approx(8e11, rel=1e-7)
    plain = sr.fit("y ~ x + z", base(z=unrelated))
    np.testing.assert_allclose(model.table()["p_value"], plain.table()["p_value"], rtol=1e-7)


def test_gaussian_float32_is_widened_before_arithmetic(write):
    rows = {name: np.tile((BASE[name].to_numpy() + 4096).astype(np.float32), 1_000_000) for name in "xy"}
    assert sr.fit("y ~ x", write(rows)).coef["x"] == pytest.approx(0.8, abs=1e-9)


@pytest.mark.parametrize(
    "kind", ["float16", "float32", "int8", "uint8", "uint16", "uint32", "uint64", "decimal"]
)
def test_gaussian_reads_every_number_type(write, kind):
    def typed(values):
        if kind == "decimal":
            return pa.array([Decimal(int(value)) for value in values], pa.decimal128(9, 2))
        return values.astype(kind)

    assert_coef(sr.fit("y ~ x", write({"x": typed(X), "y": typed(Y)})), {"Intercept": 1.4, "x": 0.8})


@pytest.mark.parametrize(
    "kind",
    [
        pa.decimal32(9, 2),
        pa.decimal64(15, 3),
        pa.decimal128(12, 2),
        pa.decimal128(38, 10),
        pa.decimal256(50, 4),
    ],
    ids=str,
)
def test_decimals_become_the_nearest_doubles(kind):
    written = [Decimal(cents) / 100 for cents in range(-20_000, 20_000, 7)]
    found = as_numbers(pa.array([0, None, *written], kind)[1:])
    np.testing.assert_array_equal(found, [np.nan, *map(float, written)])


def test_gaussian_integer_products_do_not_overflow(write):
    a, b = np.array([[50_000, 60_000, 70_000], [50_000, 100_000, 150_000]], np.int32)
    rows = write({"a": a, "b": b, "y": [5, 12, 21]})
    assert sr.fit("y ~ a:b", rows).coef["a:b"] == pytest.approx(2e-9, rel=1e-7)
    assert sr.fit("y ~ I(a * b)", rows).coef.iloc[1] == pytest.approx(2e-9, rel=1e-7)


def test_gaussian_unsigned_differences_do_not_wrap(write):
    rows = write({"u": np.array([3, 3], np.uint8), "v": np.array([5, 5], np.uint8)})
    assert_coef(sr.fit("I(u - v) ~ 1", rows), {"Intercept": -2})


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("weights", [None, "w"])
def test_gaussian_constant_and_collinear_terms_are_aliased(write, weights, files):
    w = np.array([0.3, 1.7, 0.9, 2.3, 0.7])
    rows = write(base(k=np.full(5, 0.1), z=2 * X + 1, w=w), files=files)
    model = sr.fit("y ~ k + x + z", rows, weights=weights)
    slope, intercept = np.polyfit(X, Y, 1, w=np.sqrt(w)) if weights else (0.8, 1.4)
    assert_coef(model, {"Intercept": intercept, "k": np.nan, "x": slope, "z": np.nan})
    assert list(model.aliased) == ["k", "z"]
    assert model.stats["df_resid"] == 3
    np.testing.assert_allclose(model.predict(rows), intercept + slope * X)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("penalty", ["Lasso", "Ridge"])
def test_gaussian_constant_adds_nothing_under_a_penalty(write, penalty, weights):
    rows = write(base(k=np.full(5, 0.1), w=[0.3, 1.7, 0.9, 2.3, 0.7]))
    options = {"penalty": getattr(sr, penalty)(0.5), "weights": weights}
    model, without = sr.fit("y ~ k + x", rows, **options), sr.fit("y ~ x", rows, **options).coef
    assert_coef(model, {"Intercept": without["Intercept"], "k": 0, "x": without["x"]})
    assert not model.aliased


def test_gaussian_nearly_collinear_terms_are_kept(write):
    z = X + 1e-4 * X.std() * np.array([1, -1, -1, 0.5, 1])
    model = sr.fit("y ~ x + z", write(base(z=z)))
    assert not model.aliased
    assert (model.table()["std_error"][["x", "z"]] > 100).all()
    np.testing.assert_allclose(model.coef, np.linalg.lstsq(np.c_[np.ones(5), X, z], Y)[0], rtol=1e-7)
