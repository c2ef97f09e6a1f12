"""Least squares against R's lm."""

import numpy as np

from tests.reference import answers
from tests.reference.answers import assert_within, cases, numbers


@cases("lm")
def test_gaussian_matches_lm(case, write):
    model = answers.fit(case, write)
    estimate = numbers(case["table"]["estimate"])
    answers.assert_terms(model.coef.index, case["terms"])
    assert list(model.aliased) == list(model.coef.index[np.isnan(estimate)])
    tolerance = 1e-7 * np.maximum(np.abs(estimate), case["scale"])
    answers.assert_table(model.table(), case["table"], tolerance, 1e-7)
    answers.assert_stats(model, case["stats"], 1e-7)
    answers.assert_tests(model, case.get("tests", {}), 1e-6)
    if "cov" in case:
        answers.assert_cov(model.cov, case["cov"], 1e-7)


@cases("lm")
def test_gaussian_predictions_match_lm(case, write):
    model, rows = answers.fit(case, write), answers.new_rows(case)
    tolerance = 1e-7 * np.nanmax(np.abs(numbers(case["response"])))
    assert_within(model.predict(rows), case["response"], tolerance, "response")
    for interval in case.keys() & {"confidence", "prediction"}:
        assert_within(model.predict(rows, interval=interval), case[interval], tolerance, interval)
