"""Tables, statistics, Wald tests and collinearity, against statsmodels and NumPy."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import streamreg as sr

FORMULA = "y ~ x * z + g"


def test_table_follows_level_and_exponentiate(rows):
    theirs, model = smf.ols(FORMULA, rows).fit(), sr.fit(FORMULA, rows)
    table = model.table(0.8, exponentiate=True).loc[theirs.params.index]
    np.testing.assert_allclose(table[["conf_low", "conf_high"]], np.exp(theirs.conf_int(0.2)), rtol=1e-9)
    np.testing.assert_allclose(table["std_error"], theirs.bse, rtol=1e-9)
    for level in (0, 1, 95, "high"):
        with pytest.raises(sr.OptionError, match="level"):
            model.table(level)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + z - 1"])
def test_robust_f_is_the_wald_test(rows, formula):
    theirs, stats = smf.ols(formula, rows).fit(cov_type="HC3"), sr.fit(formula, rows, cov="HC3").stats
    assert stats["f"] == pytest.approx(theirs.fvalue, rel=1e-9)
    assert stats["adj_r2"] == pytest.approx(theirs.rsquared_adj, rel=1e-9)


def test_stats_are_plain_numbers(rows):
    for model in (sr.fit(FORMULA, rows), sr.fit("hit ~ x", rows, family="binomial")):
        assert {type(value) for value in model.stats.values()} == {int, float, bool}
        assert json.loads(json.dumps(model.stats)) == model.stats
    assert model.stats["n_events"] == rows["hit"].sum()


def test_penalised_models_give_estimates_only(rows):
    lasso, ridge = (sr.fit(FORMULA, rows, penalty=kind(0.1)) for kind in (sr.Lasso, sr.Ridge))
    assert list(lasso.table()) == ["estimate"]
    assert lasso.stats["aic"] == pytest.approx(2 * (np.count_nonzero(lasso.coef) + 1 - lasso.stats["loglik"]))
    assert np.isnan([lasso.stats["f"], ridge.stats["aic"], ridge.stats["bic"]]).all()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("g", "g[T.b] = 0, g[T.c] = 0"),
        ("x", "x = 0, x:z = 0"),
        ("`x:z`", "x:z = 0"),
        ("x - z", "x = z"),
        ("g[T.b]=g[T.c]==0.5", "g[T.b] = 0.5, g[T.c] = 0.5"),
        ("-(x + `z`) / 4 = 2*x:z - 1e-1, Intercept * 2 = 1", "-x - z = 8 * x:z - 0.4, Intercept = 0.5"),
    ],
)
def test_wald_matches_statsmodels(rows, ours, theirs):
    found, expected = sr.fit(FORMULA, rows).test(ours), smf.ols(FORMULA, rows).fit().f_test(theirs)
    assert found["df"] == expected.df_num
    assert found["statistic"] == pytest.approx(expected.fvalue, rel=1e-9)
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=1e-7, abs=0)


def test_wald_keeps_its_digits_far_from_zero(rows):
    rows["z"] = (rows["z"] * 64).round()
    near, far = sr.fit(FORMULA, rows), sr.fit(FORMULA, rows.assign(z=rows["z"] + 1.7e12))
    for hypothesis in ("x", "z", "x:z = 0.01"):
        assert far.test(hypothesis)["statistic"] == pytest.approx(
            near.test(hypothesis)["statistic"], rel=1e-7
        )


def test_wald_on_nearly_collinear_powers(rows):
    model = sr.fit("y ~ " + "+".join(f"I(x**{k})" for k in range(1, 8)), rows.assign(x=rows["x"] / 3 + 6))
    assert model.vif().max() > 1e14
    assert model.test("x")["statistic"] == pytest.approx(model.stats["f"], rel=1e-6)


def test_terms_may_hold_operators(rows):
    rows["g"] = rows["g"].map({"a": "a", "b": "b, c = -1", "c": "c`]"})
    model = sr.fit("y ~ I(x - z) + g", rows)
    t = model.table()["statistic"]
    for term in t.index:
        assert model.test(f"2 * {term} = 0")["statistic"] == pytest.approx(t[term] ** 2)
    assert model.test("`g[T.c``]]` = 0")["statistic"] == pytest.approx(t.iloc[-1] ** 2)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x * z = 0", "linear"),
        ("xx = 0", "such as 'x'"),
        ("x = 0, 2 * x = 1", "contradict"),
        ("1 = 1", "no term"),
        ("x / 0", "finite"),
        ("x =", "at its end"),
        ("", "at its end"),
        ("print('x')", "expected a number"),
        ("(" * 500 + "x", "nested"),
        ("I(2 * x) = 0", "aliased"),
        (3, "text"),
    ],
)
def test_bad_hypotheses(rows, hypothesis, message):
    with pytest.raises(sr.FormulaError, match=message):
        sr.fit("y ~ x + z + I(2 * x)", rows).test(hypothesis)


def test_too_few_clusters_for_a_test(rows):
    model = sr.fit(FORMULA, rows.assign(site=rows["site"] % 2), cov=sr.Cluster("site"))
    assert np.isnan(model.stats["f"])
    with pytest.raises(sr.DataError, match="clusters"):
        model.test("g")


def test_multinomial_tables_and_tests(rows):
    model = sr.fit("label ~ x + z", rows, family="multinomial")
    theirs = smf.mnlogit("k ~ x + z", rows.assign(k=pd.factorize(rows["label"], sort=True)[0])).fit(disp=0)
    assert list(model.table().index.unique("class")) == ["mid", "top"]
    np.testing.assert_allclose(model.cov, theirs.cov_params(), rtol=1e-5)
    for hypothesis, constraint in [("x", np.eye(6)[[1, 4]]), ("mid:z = top:z", np.eye(6)[2] - np.eye(6)[5])]:
        expected = theirs.wald_test(constraint, scalar=True)
        assert model.test(hypothesis)["p_value"] == pytest.approx(expected.pvalue, rel=1e-4)


def weighted_correlation(columns, weights):
    cov = np.cov(columns.T, aweights=weights)
    return cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))


@pytest.mark.parametrize("shift", [0, 100])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"penalty": sr.Lasso()}, {"family": "binomial"}], ids=str
)
def test_vif_and_correlation_describe_the_columns_as_written(rows, shift, options):
    rows["z"] += shift
    model = sr.fit("hit ~ x * z + g", rows, **options)
    weights = rows["w"] if "weights" in options else None
    if "family" in options:
        weights = model.predict(rows) * (1 - model.predict(rows))
    columns = np.column_stack([rows.x, rows.z, rows.g == "b", rows.g == "c", rows.x * rows.z])
    expected, digits = weighted_correlation(columns, weights), 1e-5 if "family" in options else 1e-8
    np.testing.assert_allclose(model.correlation(), expected, atol=digits)
    np.testing.assert_allclose(model.vif(), np.diag(np.linalg.inv(expected)), rtol=digits)


def test_vif_of_aliased_and_constant_terms(rows):
    rows, formula = rows.assign(k=0.1), "y ~ x + k + z + I(2 * x)"
    plain, ridge = sr.fit(formula, rows), sr.fit(formula, rows, penalty=sr.Ridge(1))
    vif = 1 / (1 - rows["x"].corr(rows["z"]) ** 2)
    np.testing.assert_allclose(plain.vif(), [vif, np.nan, vif, np.nan])
    np.testing.assert_allclose(ridge.vif()[["k", "I(2 * x)"]], [np.nan, np.inf])
    assert plain.correlation()["k"].isna().all()
