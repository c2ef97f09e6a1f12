"""Best subset against exhaustive search, on the rows themselves."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamreg.errors import OptionError
from streamreg.solvers import subsets
from streamreg.solvers.subsets import best_subsets


def draw(seed, rows, terms, correlation=0.9, signal=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, terms))
    for j in range(1, terms):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    y = signal * x @ rng.choice([-1, 1], terms) + rng.normal(size=rows)
    return x - x.mean(axis=0), y - y.mean()


def solve(x, y, sizes, **options):
    return best_subsets(x.T @ x, x.T @ y, sizes, **options)


def losses(x, y, supports):
    """The loss of each support, or infinity where its columns are dependent."""
    q, r = np.linalg.qr(x.T[np.array(supports, dtype=int)].transpose(0, 2, 1))
    independent = (np.abs(np.diagonal(r, axis1=1, axis2=2)) > 1e-8).all(axis=1)
    return np.where(independent, -0.5 * ((y @ q) ** 2).sum(axis=1), np.inf)


def assert_exhaustive(x, y, keep=1, forced=(), rtol=1e-9):
    terms, rank = x.shape[1], np.linalg.matrix_rank(x)
    sizes = range(len(forced), terms + 2)
    found = solve(x, y, sizes, keep=keep, forced=np.isin(range(terms), forced))
    assert found.exact.all()
    for size, coef, loss, candidates in zip(sizes, found.coef, found.loss, found.candidates):
        supports = [s for s in combinations(range(terms), min(size, rank)) if set(forced) <= set(s)]
        expected = np.sort(losses(x, y, supports))[:keep]
        assert_allclose(losses(x, y, candidates), expected[np.isfinite(expected)], rtol=rtol)
        assert len(set(map(tuple, candidates))) == len(candidates)
        assert set(np.flatnonzero(coef)) <= set(candidates[0])
        assert_allclose([loss, 0.5 * np.sum((x @ coef) ** 2) - y @ x @ coef], expected[0], rtol=rtol)


@pytest.mark.parametrize(("correlation", "signal"), [(0, 1), (0.9, 0), (0.999, 1)])
def test_fifteen_terms_equal_exhaustive_search(correlation, signal):
    assert_exhaustive(*draw(0, 25, 15, correlation, signal), keep=3)


@pytest.mark.parametrize("seed", range(12))
def test_branch_and_bound_needs_no_good_start(seed, monkeypatch):
    monkeypatch.setattr(subsets._Walk, "swap_best", lambda self: False)
    monkeypatch.setattr(subsets, "_ROUNDS", 0)
    x, y = draw(seed, 16, 11, [0, 0.8, -0.95][seed % 3], seed % 2)
    assert_exhaustive(x, y, keep=1 + seed % 4, forced=(2, 7)[: seed // 4])


@pytest.mark.parametrize("keep", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_singular_designs_equal_exhaustive_search(seed, keep):
    x, y = draw(seed, 30, 13)
    x[:, 0], x[:, 5], x[:, 12] = 0, x[:, 2], x[:, 1] - 2 * x[:, 3]
    x[:, 6:9] = np.eye(3)[np.arange(30) % 3] - 1 / 3
    assert_exhaustive(x, y, keep, forced=(2,)[:seed])
    assert_exhaustive(*draw(seed, 8, 13, 0.5), keep, rtol=1e-7)


def test_nearly_equal_columns_are_told_apart():
    x, y = draw(1, 40, 10, 0.3)
    y += 3 * x[:, 4]
    x[:, 4] = x[:, 8] + 1e-4 * x[:, 4]
    assert_exhaustive(x, y, rtol=1e-6)


def test_units_and_the_order_of_sizes_do_not_matter():
    x, y = draw(2, 50, 12)
    units = np.logspace(-12, 12, 12)
    expected = solve(x, y, range(13)).coef[[7, 2, 7]]
    assert_allclose(solve(x * units, y * 1e-9, [7, 2, 7]).coef * units * 1e9, expected, rtol=1e-9)


@pytest.mark.parametrize("terms", [0, 3])
def test_nothing_to_choose_from_gives_zeros(terms):
    found = best_subsets(np.zeros((terms, terms)), np.zeros(terms), [0, 2])
    assert found.coef.shape == (2, terms)
    assert found.exact.all() and not found.coef.any() and not found.loss.any()


def test_forced_terms_count_unless_aliased():
    x, y = draw(3, 30, 6)
    x[:, 1] = x[:, 0]
    forced = np.arange(6) < 3
    assert solve(x, y, [2], forced=forced).candidates[0][0].tolist() == [0, 2]
    with pytest.raises(OptionError, match="at least 2"):
        solve(x, y, [1], forced=forced)


def test_thirty_terms_are_exact_whatever_the_budget(monkeypatch):
    monkeypatch.setattr(subsets, "BUDGET", 1)
    x, y = draw(4, 60, 31, 0.95)
    found = solve(x[:, :30], y, range(31))
    assert found.exact.all()
    for size in [3, 28]:
        assert_allclose(found.loss[size], losses(x, y, list(combinations(range(30), size))).min())
    assert solve(x, y, [0, 1, 2, 15, 31]).exact.tolist() == [True, True, False, False, True]


def test_ties_and_exact_fits_end_the_search():
    found = best_subsets(np.eye(40), np.ones(40), range(41))
    assert found.exact.all()
    assert_allclose(found.loss, -0.5 * np.arange(41))
    x, _ = draw(5, 100, 40)
    y = x[:, [3, 9]].sum(axis=1)
    found = solve(x, y, range(2, 41))
    assert found.exact.all()
    assert_allclose(found.loss, -0.5 * y @ y)


@pytest.mark.parametrize("rows", [30, 200])
def test_no_single_swap_improves_a_local_answer(rows):
    x, y = draw(6, rows, 80, signal=0.2)
    found = solve(x, y, [4, 12, 80], keep=3)
    assert found.exact.tolist() == [False, False, True]
    assert_allclose(x @ found.coef[2], x @ np.linalg.lstsq(x, y)[0], atol=1e-7)
    for loss, candidates in zip(found.loss[:2], found.candidates):
        best = set(candidates[0].tolist())
        swaps = [[*best - {old}, new] for old in best for new in set(range(80)) - best]
        assert loss <= losses(x, y, swaps).min()
        assert len(candidates) == 3 and (np.diff(losses(x, y, candidates)) > 0).all()


@pytest.mark.parametrize("shape", ["powers", "wide"])
def test_sets_that_are_singular_to_rounding_are_never_chosen(shape):
    rng = np.random.default_rng(0)
    x = rng.random((200, 1)) ** np.arange(1, 21) if shape == "powers" else draw(0, 20, 300)[0]
    y = np.sin(9 * x[:, 0]) + 0.1 * rng.normal(size=len(x))
    x, y = x - x.mean(axis=0), y - y.mean()
    found = solve(x, y, range(25), keep=3)
    fitted = x @ found.coef.T
    assert_allclose(found.loss, 0.5 * (fitted**2).sum(axis=0) - y @ fitted, rtol=1e-6)
    assert (np.diff(found.loss) < 1e-6 * y @ y).all()
    assert max(len(support) for best in found.candidates for support in best) < len(x)
