"""Load R's stored answers, repeat their fits, and compare to the accuracy that the manual promises."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import streamreg as sr
from tests.reference import datasets


def cases(script, keep=lambda name, case: True):
    """Parametrise a test's `case` over the answers of one R script."""
    stored = json.loads((Path(__file__).parent / "answers" / f"{script}.json").read_text())
    chosen = [pytest.param(case, id=name) for name, case in stored.items() if keep(name, case)]
    return pytest.mark.parametrize("case", chosen)


def option(value):
    if isinstance(value, dict):
        return getattr(sr, value["class"])(**value["arguments"])
    return value


def files(case, write):
    """The case's rows in three files of two row groups."""
    table = datasets.load(case["data"])
    if "folds" in case:
        table = table.append_column("fold", [np.arange(len(table)) % case["folds"] + 1])
    return write(table, files=3, row_group_size=len(table) // 5)


def fit(case, write, **changes):
    options = {name: option(value) for name, value in case.get("options", {}).items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sr.StreamregWarning)
        return sr.fit(case["formula"], files(case, write), **options | changes)


def new_rows(case):
    return datasets.load(case["data"]).take(case["rows"])


def numbers(values):
    """As a float array, with NaN where JSON has null."""
    return np.atleast_1d(np.array(values, dtype=float))


def assert_within(actual, expected, tolerance, what=""):
    """Each value is within its own absolute tolerance, and NaN exactly where R's is."""
    actual, expected = numbers(actual), numbers(expected)
    assert actual.shape == expected.shape, what
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), err_msg=what)
    missed = ~np.isnan(expected) & ~(np.abs(actual - expected) <= tolerance)
    allowed = np.broadcast_to(tolerance, missed.shape)[missed]
    assert not missed.any(), (
        f"{what} at {np.argwhere(missed)[:5].tolist()}: {actual[missed][:5]} "
        f"should be {expected[missed][:5]} within {allowed[:5]}"
    )


def assert_terms(actual, expected):
    """The same terms in the same order. R spaces `I()` in its own way, and names bins differently."""

    def plain(term):
        return re.sub(r"\s", "", term).replace("**", "^")

    assert len(actual) == len(expected), (list(actual), expected)
    pairs = [(plain(ours), plain(rs)) for ours, rs in zip(actual, expected) if not rs.startswith("bin(")]
    assert [ours for ours, _ in pairs] == [rs for _, rs in pairs]


def assert_p_values(actual, expected, statistic, slack):
    """Compare logarithms, so that tails count; a z statistic off by `slack` moves them by (|z| + 1) slack."""
    logs = [np.log(np.maximum(numbers(p), 1e-280)) for p in (actual, expected)]
    assert_within(*logs, (np.abs(statistic) + 1) * slack, "log p_value")


def assert_table(table, expected, tolerance, relative):
    """Estimates are within `tolerance` and standard errors within `relative`; the rest follows from those."""
    error, statistic = numbers(expected["std_error"]), numbers(expected["statistic"])
    slack = tolerance / error + relative * np.abs(statistic)
    assert_within(table["estimate"], expected["estimate"], tolerance, "estimate")
    assert_within(table["std_error"], error, relative * error, "std_error")
    assert_within(table["statistic"], statistic, slack, "statistic")
    assert_p_values(table["p_value"], expected["p_value"], statistic, slack)
    for end in ["conf_low", "conf_high"]:
        assert_within(table[end], expected[end], tolerance + 3 * relative * error, end)


def assert_cov(actual, expected, relative):
    expected = np.atleast_2d(numbers(expected))
    error = np.sqrt(np.diag(expected))
    assert_within(actual, expected, 2 * relative * np.outer(error, error), "cov")


def assert_stats(model, expected, relative):
    for name, value in expected.items():
        if name.endswith("p_value"):
            assert model.stats[name] == pytest.approx(value, rel=1e-4, abs=1e-280), name
        else:
            assert model.stats[name] == pytest.approx(value, rel=relative, abs=1e-9), name


def assert_tests(model, expected, relative):
    for hypothesis, answer in expected.items():
        result = model.test(hypothesis)
        assert result["df"] == answer["df"], hypothesis
        assert result["statistic"] == pytest.approx(answer["statistic"], rel=relative), hypothesis
        slack = relative * (1 + answer["df"] * answer["statistic"])
        assert result["p_value"] == pytest.approx(answer["p_value"], rel=slack, abs=1e-280), hypothesis
