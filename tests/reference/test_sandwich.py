"""Robust and clustered covariance against R's sandwich."""

import numpy as np

from tests.reference import answers
from tests.reference.answers import assert_within, cases


def assert_robust(model, case, relative):
    terms = model.coef.dropna().index
    error = np.sqrt(np.diag(case["cov"]))
    answers.assert_terms(terms, case["terms"])
    assert_within(model.coef[terms], case["estimate"], 1e-4 * error, "estimate")
    assert_within(model.table()["std_error"][terms], error, relative * error, "std_error")
    answers.assert_cov(model.cov.loc[terms, terms], case["cov"], relative)


@cases("robust", lambda name, case: name.startswith("gaussian"))
def test_robust_least_squares_matches_r(case, write):
    model = answers.fit(case, write)
    assert_robust(model, case, 1e-7)


@cases("robust", lambda name, case: name.startswith("glm"))
def test_robust_glm_matches_r(case, write, budget):
    assert_robust(answers.fit(case, write), case, 1e-4)
