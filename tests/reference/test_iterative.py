"""Iterative fits against R's glm, nnet::multinom and survival::clogit."""

import numpy as np

from tests.reference import answers
from tests.reference.answers import assert_within, cases, numbers


def assert_fit(model, case, table):
    answers.assert_table(table, case["table"], 1e-4 * numbers(case["table"]["std_error"]), 1e-4)
    answers.assert_stats(model, case["stats"], 1e-7)
    assert model.stats["converged"]
    assert model.stats["exact"]


@cases("glm")
def test_glm_matches_r(case, write, budget):
    model = answers.fit(case, write)
    answers.assert_terms(model.coef.index, case["terms"])
    assert_fit(model, case, model.table())
    answers.assert_tests(model, case.get("tests", {}), 1e-3)
    if "cov" in case:
        answers.assert_cov(model.cov, case["cov"], 1e-4)

    rows = answers.new_rows(case)
    tolerance = 1e-4 * np.sqrt(len(case["terms"])) * numbers(case["link_error"])
    assert_within(model.predict(rows, kind="link"), case["link"], tolerance, "link")
    assert_within(model.predict(rows), case["response"], tolerance * case["response"], "response")


@cases("glm", lambda name, case: name in {"binomial_logit", "binomial_event", "binomial_proportions_logit"})
def test_glm_odds_ratios_match_r(case, write):
    odds = answers.fit(case, write).odds_ratios()
    at = [case["terms"].index(term) for term in odds.index]
    expected = {name: numbers(values)[at] for name, values in case["table"].items()}
    assert set(case["terms"][1:]) <= set(odds.index)
    for ours, rs in [("odds_ratio", "estimate"), ("conf_low", "conf_low"), ("conf_high", "conf_high")]:
        assert_within(np.log(odds[ours]), expected[rs], 3e-4 * expected["std_error"], ours)
    effect = np.select(
        [expected["conf_low"] > 0, expected["conf_high"] < 0], ["risk", "protective"], "unclear"
    )
    slopes = odds.index != "Intercept"
    assert list(odds["effect"][slopes]) == list(effect[slopes])


@cases("multinomial")
def test_multinomial_matches_multinom(case, write, budget):
    model = answers.fit(case, write)
    baseline, *others = case["classes"]
    assert list(model.classes) == list(model.coef.columns) == case["classes"]
    answers.assert_terms(model.coef.index, case["terms"])
    assert (model.coef[baseline] == 0).all()
    assert_fit(
        model, case, model.table().loc[[(label, term) for label in others for term in model.coef.index]]
    )
    assert_within(model.predict(answers.new_rows(case)), case["response"], 2e-5, "response")


@cases("conditional")
def test_conditional_matches_clogit(case, write, budget):
    model = answers.fit(case, write)
    answers.assert_terms(model.coef.index, case["terms"])
    assert_fit(model, case, model.table())
