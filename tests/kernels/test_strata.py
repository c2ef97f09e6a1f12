"""The conditional likelihood against enumeration, its own derivatives and the hypergeometric law."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp

from streamreg.kernels.strata import conditional_curvature, conditional_loss


def evaluate(eta, y, x, starts=None):
    starts = np.array([0, len(y)] if starts is None else starts)
    loss, slope, out = np.full((1, len(y)), np.nan), np.full((1, len(y)), np.nan), np.full(x.shape, np.nan)
    conditional_loss(eta[None], y, starts, loss, slope)
    conditional_curvature(eta, y, starts, x, out)
    return loss[0], slope[0], out


def enumerate_sets(eta, y):
    sets = np.array([np.isin(range(len(y)), rows) for rows in combinations(range(len(y)), int(y.sum()))])
    scores = (sets - y) @ eta
    chances = np.exp(scores - logsumexp(scores))
    slope = chances @ (sets - y)
    centred = sets - y - slope
    return logsumexp(scores), slope, centred.T @ (chances[:, None] * centred)


@pytest.mark.parametrize("spread", [0, 1, 10, 300, 5000])
def test_every_shape_of_stratum_matches_enumeration(spread):
    rng = np.random.default_rng(spread)
    labels = [rng.permutation(np.arange(n) < m) * 1.0 for n in range(1, 11) for m in range(n + 1)]
    y, starts = np.concatenate(labels), np.cumsum([0, *map(len, labels)])
    eta, x = 1000 + spread * rng.normal(size=len(y)), rng.normal(size=(len(y), 3))
    loss, slope, out = evaluate(eta, y, x, starts)
    for rows in map(slice, starts, starts[1:]):
        expected, gradient, covariance = enumerate_sets(eta[rows] - 1000, y[rows])
        assert_allclose(loss[rows][0], expected, rtol=1e-12, atol=1e-12)
        assert not loss[rows][1:].any()
        assert_allclose(slope[rows], gradient, atol=1e-11)
        assert_allclose(out[rows], covariance @ x[rows], atol=1e-11)


@pytest.mark.parametrize("cases", [1, 3, 6])
def test_separated_strata_keep_the_digits_of_tiny_derivatives(cases):
    y = (np.arange(7) < cases) * 1.0
    eta, x = 30 * y + np.linspace(0, 1, 7), y[:, None].copy()
    _, slope, out = evaluate(eta, y, x)
    _, gradient, covariance = enumerate_sets(eta, y)
    assert_allclose(slope, gradient, rtol=1e-7)
    assert_allclose(out, covariance @ x, rtol=1e-7)


@pytest.mark.parametrize(("cases", "spread"), [(2, 1), (40, 3), (250, 0.1), (250, 200), (497, 5)])
def test_derivatives_match_differences(cases, spread):
    rng = np.random.default_rng(cases)
    y, eta, x = (np.arange(500) < cases) * 1.0, spread * rng.normal(size=500), rng.normal(size=(500, 1))
    _, slope, out = evaluate(eta, y, x)
    losses, slopes = np.empty((2, 500)), np.empty((2, 500))
    conditional_loss(eta + np.outer([1e-4, -1e-4], x), y, np.array([0, 500]), losses, slopes)
    assert_allclose((losses[0, 0] - losses[1, 0]) / 2e-4, slope @ x, rtol=1e-6)
    assert_allclose((slopes[0] - slopes[1]) / 2e-4, out[:, 0], atol=1e-7)


def two_by_two(exposed_cases, cases, exposed_controls, controls):
    x = np.r_[np.arange(cases) < exposed_cases, np.arange(controls) < exposed_controls] * 1.0
    return x, np.r_[np.ones(cases), np.zeros(controls)]


@pytest.mark.parametrize("coef", [0.0, 0.8, -6.0, 400.0])
@pytest.mark.parametrize("cases", [5, 50_000])
def test_a_stratum_of_100_000_follows_the_noncentral_hypergeometric_law(coef, cases):
    x, y = two_by_two(cases * 3 // 5, cases, 20_000, 100_000 - cases)
    loss, slope, out = evaluate(coef * x, y, x[:, None].copy())
    exposed, k = x.sum(), np.arange(max(0, cases - (1 - x).sum()), min(cases, x.sum()) + 1)
    scores = coef * (k - x @ y)
    for n, chosen in [(exposed, k), (len(x) - exposed, cases - k)]:
        scores += gammaln(n + 1) - gammaln(chosen + 1) - gammaln(n - chosen + 1)
    chances = np.exp(scores - scores.max())
    mean = np.average(k, weights=chances)
    assert_allclose(loss[0], logsumexp(scores), rtol=1e-10)
    assert_allclose(slope @ x, mean - x @ y, rtol=1e-9, atol=1e-7)
    assert_allclose(x @ out, np.average((k - mean) ** 2, weights=chances), rtol=1e-7, atol=1e-9)


def test_a_thousand_cases_and_controls_give_the_exact_estimate():
    x, y = two_by_two(600, 1000, 400, 1000)
    coef = 0.0
    for _ in range(6):
        _, slope, out = evaluate(coef * x, y, x[:, None].copy())
        coef -= slope @ x / (x @ out[:, 0])
    assert_allclose([coef, (x @ out[:, 0]) ** -0.5], [0.810514, 0.091262], atol=5e-7)


@pytest.mark.parametrize("cases", [1, 3])
def test_an_undefined_score_gives_an_undefined_loss(cases):
    eta = np.array([0, 1, np.nan, 2, 0, 1])
    assert np.isnan(evaluate(eta, (np.arange(6) < cases) * 1.0, np.ones((6, 1)))[0][0])
