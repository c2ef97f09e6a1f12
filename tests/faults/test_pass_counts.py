"""How often a fit reads the data, also where a sample is a poor guide."""

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from tests.faults.examples import logistic_rows

N = 300_000


@pytest.mark.parametrize(
    "penalty", [None, "Lasso", "Ridge", "ElasticNet"], ids=lambda name: str(name).lower()
)
def test_gaussian_takes_one_pass(write, streamed, penalty):
    rng = np.random.default_rng(0)
    rows = logistic_rows(rng, 50_000) | {"g": rng.choice(list("abcde"), 50_000)}
    model = sr.fit("y ~ x0 * g + x1 + x2", write(rows, files=4), penalty=penalty and getattr(sr, penalty)())
    assert model.stats["passes"] == 1


def sorted_by_label(rng):
    return pa.table(logistic_rows(rng, N)).sort_by("y")


def rare_outcome(rng):
    return pa.table(logistic_rows(rng, N, intercept=-9.8))  # about 1 row in 10,000


def rare_levels(rng):
    rows = logistic_rows(rng, N) | {"g": rng.choice(["a", "b"], N)}
    for level, count in zip("wxyz", [20, 30, 50, 100]):
        rows["g"][rng.choice(N, count)] = level
    return pa.table(rows)


@pytest.mark.parametrize("make", [sorted_by_label, rare_outcome, rare_levels])
def test_glm_streams_in_five_passes(write, request, make):
    rows = write(make(np.random.default_rng(8)), files=10, row_group_size=10_000)
    exact = sr.fit("y ~ .", rows, family="binomial").table()
    request.getfixturevalue("streamed")
    model = sr.fit("y ~ .", rows, family="binomial")
    assert 2 <= model.stats["passes"] <= 5
    assert ((model.coef - exact["estimate"]).abs() <= 1e-4 * exact["std_error"]).all()
    np.testing.assert_allclose(model.table()["std_error"], exact["std_error"], rtol=1e-4)


def test_glm_reads_small_data_once(write):
    rows = write(logistic_rows(np.random.default_rng(9), 10_000), files=3)
    assert sr.fit("y ~ .", rows, family="binomial").stats["passes"] == 1


def test_glm_lasso_with_ten_folds_streams_in_six_passes(write, streamed):
    rows = logistic_rows(np.random.default_rng(10), 100_000, slopes=[1, -0.5, 0.25, 0.1, 0, 0, 0, 0])
    model = sr.fit("y ~ .", write(rows, files=10), family="binomial", penalty=sr.Lasso())
    assert len(model.cv) == 100
    assert 2 <= model.stats["passes"] <= 6
