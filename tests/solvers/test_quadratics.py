"""Coordinate descent meets the optimality conditions, and factors set the right columns aside."""

import numpy as np
import pytest

from streamreg.solvers.descent import Standardised
from streamreg.solvers.factor import cholesky, from_triangle


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize(("n", "p", "correlation"), [(200, 10, 0.0), (200, 60, 0.999), (15, 60, 0.5)])
def test_descent_is_optimal(n, p, correlation, l1_ratio):
    rng = np.random.default_rng(p)
    x = correlation**0.5 * rng.normal(size=(n, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(n, p))
    y = x[:, :5].sum(axis=1) + rng.normal(size=n)
    x[:, 2], x[:, 3] = x[:, 1], 0.0
    x *= 10.0 ** rng.integers(-6, 7, p)
    gram, linear = x.T @ x / n, x.T @ y / n
    lengths, factors = np.sqrt(np.diag(gram)), np.arange(p) > 0
    l1, l2 = l1_ratio * factors * lengths, (1 - l1_ratio) * factors * lengths**2
    alphas = np.geomspace(3, 1e-4, 25)
    path = Standardised.of(gram, np.ones(p, bool)).path(np.zeros(p), -linear, l1, l2, alphas, 1e-12)
    for alpha, b in zip(alphas, path):
        slope = gram @ b - linear + alpha * l2 * b
        left = np.where(b != 0, np.abs(slope + alpha * l1 * np.sign(b)), np.abs(slope) - alpha * l1)
        assert (left <= 1e-9 * lengths).all()
    assert not path[:, 3].any()


@pytest.mark.parametrize("p", [8, 120])
def test_later_columns_are_aliased_whatever_the_units(p):
    rng = np.random.default_rng(p)
    x, y = rng.normal(size=(400, p)), rng.normal(size=400)
    x[:, 2], x[:, 4], x[:, -1] = 0.0, x[:, 0] - 2 * x[:, 1], x[:, 3] + x[:, 5]
    x[:, 6] = x[:, 0] + 1e-4 * x[:, 6]
    kept = ~np.isin(np.arange(p), [2, 4, p - 1])
    expected = np.linalg.lstsq(x[:, kept], y)[0]
    units = 10.0 ** rng.integers(-9, 10, p)
    x *= units
    for factor in (cholesky(x.T @ x), from_triangle(np.linalg.qr(x, "r"), np.zeros(p))[0]):
        np.testing.assert_array_equal(factor.kept, kept)
        coef = factor.solve(x.T @ y) * units
        np.testing.assert_allclose(coef[kept], expected, rtol=1e-5, atol=1e-7)
        assert not coef[~kept].any()
