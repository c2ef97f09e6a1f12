"""Diagnostics against R's lmtest and car."""

import pytest

from tests.reference import answers
from tests.reference.answers import cases, numbers


@cases("diagnose")
def test_diagnose_matches_r(case, write):
    result = answers.fit(case, write).diagnose(answers.files(case, write))
    relative = 1e-3 if "options" in case else 1e-6  # an iterative fit is itself only good to 1e-4
    for name, expected in case["diagnostics"].items():
        assert result.loc[name, "statistic"] == pytest.approx(expected["statistic"], rel=relative), name
        assert result.loc[name, "reading"]
        if "p_value" in expected:
            slack = relative * (1 + expected["statistic"])
            assert result.loc[name, "p_value"] == pytest.approx(expected["p_value"], rel=slack, abs=1e-280), (
                name
            )


@cases("diagnose", lambda name, case: "vif" in case)
def test_diagnose_vif_and_correlation_match_r(case, write):
    model, terms = answers.fit(case, write), case["terms"]
    answers.assert_within(model.vif()[terms], case["vif"], 1e-7 * numbers(case["vif"]), "vif")
    answers.assert_within(model.correlation().loc[terms, terms], case["correlation"], 1e-9, "correlation")
