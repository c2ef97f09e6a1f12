"""Conditional logistic regression on strata that span files, hold one class, or are large."""

import numpy as np
import pytest

import streamreg as sr
from tests.faults.examples import assert_iterated

PAIR = np.arange(12)
CASES = {"set": PAIR, "case": [1] * 12, "exposed": [1] * 6 + [0] * 2 + [1] * 4, "age": 30.1 + PAIR}
CONTROLS = CASES | {"case": [0] * 12, "exposed": [0] * 6 + [1] * 2 + [1] * 4}
ONE_CLASS = {
    "set": [20, 20, 21, 21, 22],
    "case": [1, 1, 0, 0, 1],
    "exposed": [0, 1, 0, 1, 1],
    "age": [5.0, 6, 7, 9, 8],
}


@pytest.mark.parametrize(("extra", "dropped"), [([], 0), ([ONE_CLASS], 3)], ids=["pairs", "one_class_strata"])
def test_conditional_pairs_span_files(write, budget, extra, dropped):
    model = sr.fit(
        "case ~ exposed + age", write([CASES, *extra, CONTROLS]), family="conditional", strata="set"
    )
    assert list(model.coef.index) == ["exposed", "age"]
    assert list(model.aliased) == ["age"]
    assert_iterated(model, {"exposed": 1.098612})
    assert model.table()["std_error"]["exposed"] == pytest.approx(0.816497, rel=1e-4)
    assert model.stats["n_strata_dropped"] == dropped


def test_conditional_likelihood_is_exact_in_a_large_stratum(write, budget):
    rows = {
        "set": np.zeros(2000, int),
        "case": np.repeat([1, 0], 1000),
        "exposed": np.repeat([1, 0, 1, 0], [600, 400, 400, 600]),
    }
    model = sr.fit("case ~ exposed", write(rows, files=3), family="conditional", strata="set")
    assert_iterated(model, {"exposed": 0.810514})
    assert model.table()["std_error"]["exposed"] == pytest.approx(0.091262, rel=1e-4)
