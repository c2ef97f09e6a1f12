"""Files sorted by time or by target, as real ones are."""

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr

N = 100_000


@pytest.fixture(scope="module")
def by_time():
    rng = np.random.default_rng(1)
    t, x = np.arange(1, N + 1), rng.normal(size=N)
    flag = (t > 0.9 * N) & (rng.random(N) < 0.5)
    return pa.table({"t": t, "x": x, "flag": flag, "y": (2 * t / N) ** 2 + x + flag + rng.normal(size=N)})


@pytest.mark.parametrize("key", ["t", "y"])
def test_gaussian_lasso_curve_ignores_sorting(write, by_time, key):
    shuffled = by_time.take(np.random.default_rng(2).permutation(N))
    ordered, mixed = (
        sr.fit("y ~ .", write(rows, files=10), penalty=sr.Lasso()).cv
        for rows in (by_time.sort_by(key), shuffled)
    )
    np.testing.assert_allclose(ordered["mean"], mixed["mean"], rtol=1e-3)
    assert (ordered["std_error"] < 0.02 * ordered["mean"]).all()


def test_gaussian_flag_seen_only_in_the_last_file_is_kept(write, by_time):
    model = sr.fit("y ~ t + x + flag", write(by_time, files=10))
    design = np.column_stack([np.ones(N), by_time["t"], by_time["x"], by_time["flag"]])
    np.testing.assert_allclose(model.coef, np.linalg.lstsq(design, by_time["y"])[0], rtol=1e-7)


def test_bin_quantiles_of_sorted_rows_are_even(write, by_time):
    model = sr.fit("y ~ bin(t, 4)", write(by_time, files=10))
    _, counts = np.unique(model.predict(by_time).round(6), return_counts=True)
    assert len(counts) == 4
    assert ((counts >= 0.24 * N) & (counts <= 0.26 * N)).all()


LOSSES = {
    "gaussian": lambda y, link: np.mean((y - link) ** 2),
    "binomial": lambda y, link: np.mean(np.logaddexp(0, link) - y * link),
}


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("family", LOSSES)
def test_sgd_nears_the_optimum_on_unscaled_rows(write, family, order):
    rng = np.random.default_rng(3)
    z = rng.normal(size=(500_000, 5)) + 0.5 * rng.normal(size=(500_000, 1))
    y = z @ [1, -0.7, 0.5, 0, 0.2] + rng.logistic(size=len(z))
    y = (y > 0.5).astype(int) if family == "binomial" else 100 + 30 * y
    x = (z + np.array([0, 50, -3, 1000, 1])) * [1e-3, 1, 1e4, 10, 1e6]
    table = pa.table({f"x{j}": x[:, j] for j in range(5)} | {"y": y})
    rows = write(table.sort_by("y") if order == "sorted" else table, files=10, use_dictionary=False)

    def loss(coef):
        return LOSSES[family](y, coef.iloc[0] + x @ coef.iloc[1:].to_numpy())

    first, second = (sr.fit("y ~ .", rows, family=family, solver=sr.SGD(epochs=3)).coef for _ in range(2))
    assert loss(first) <= 1.002 * loss(sr.fit("y ~ .", rows, family=family).coef)
    np.testing.assert_array_equal(first, second)
