"""Other models of the same rows equal fresh fits, and read nothing."""

import numpy as np
import pandas as pd
import pytest

import streamreg as sr
from tests.faults.examples import error_naming
from tests.fitting.test_updates_linear import assert_same, powers

FULL = "y ~ a * b * g + g * h + bin(c, 3)"


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 400
    a, b, c, noise = rng.normal(size=(4, n))
    g, h, w = rng.choice(list("pqr"), n), rng.choice(list("uv"), n), rng.integers(1, 40, n)
    return pd.DataFrame(
        {"a": a + 90, "b": b + 60, "c": c, "g": g, "h": h, "w": w, "y": a + (g == "q") + noise}
    )


@pytest.mark.parametrize("penalty", [None, sr.Ridge(0.1)])
@pytest.mark.parametrize(
    "formula",
    [
        FULL,
        "y ~ 1",
        "y ~ a:b + h:g",
        "y ~ b * a + a:g + bin(c, 3)",
        "y ~ a * g + C(h, ref='v') - 1",
        "y ~ g:a",
    ],
)
def test_fewer_terms_equal_a_fresh_fit(rows, formula, penalty):
    model = sr.fit(FULL, rows, weights="w").refit(formula=formula, penalty=penalty)
    fresh = sr.fit(formula, rows, weights="w", penalty=penalty)
    pd.testing.assert_frame_equal(model.table(), fresh.table(), rtol=1e-7, atol=1e-9)
    assert model.stats["passes"] == 0


def test_folds_serve_other_penalties_and_coarser_folds(rows):
    model = sr.fit("y ~ a + b + g", rows, penalty=sr.Lasso(), cv=sr.CV(6, by="w"))
    coarser = sr.CV(3, rule="1se", by="w")
    fresh = sr.fit("y ~ a + g", rows, penalty=sr.Ridge(), cv=coarser)
    assert_same(model.refit(formula="y ~ . - b", penalty=sr.Ridge(), cv=coarser), fresh)
    plain = model.refit(penalty=None)
    assert_same(plain, sr.fit("y ~ a + b + g", rows))
    assert_same(plain.refit(penalty=sr.Lasso()), model)
    for cv in (sr.CV(4, by="w"), sr.CV(6), sr.CV(6, by="w", seed=1)):
        with error_naming("dealt"):
            model.refit(cv=cv)


def test_both_remedies_for_a_fit_without_folds_work(rows):
    plain, lasso = sr.fit("y ~ a + g", rows), sr.fit("y ~ a + g", rows, penalty=sr.Lasso())
    with error_naming("folds", "sr.Lasso(0.1)", "sr.fit(..., penalty=sr.Lasso())"):
        plain.refit(penalty=sr.Lasso())
    assert_same(plain.refit(penalty=sr.Lasso(0.1)), sr.fit("y ~ a + g", rows, penalty=sr.Lasso(0.1)))
    assert_same(lasso.refit(penalty=None), plain)
    assert_same(lasso.refit(penalty=sr.Ridge()), sr.fit("y ~ a + g", rows, penalty=sr.Ridge()))


def test_refit_refuses_what_needs_rows(rows):
    model = sr.fit("y ~ a + g", rows)
    for change, name in [
        ({"formula": "y ~ a:g"}, "a:g"),
        ({"formula": "y ~ b"}, "b"),
        ({"formula": "a ~ g"}, "target"),
    ]:
        with error_naming(name):
            model.refit(**change)
    with error_naming("Gaussian"):
        sr.fit("w ~ a", rows, family="poisson").refit(formula="w ~ 1")
    assert list(sr.fit("y ~ a + g", rows, cov="HC1").refit(formula="y ~ a").table()) == ["estimate"]


def test_rows_stay_those_of_the_fit(rows):
    holed = rows.assign(b=rows.b.mask(rows.index < 5))
    model = sr.fit("y ~ a + b", holed).refit(formula="y ~ a")
    np.testing.assert_allclose(model.coef, sr.fit("y ~ a", rows[5:]).coef)
    with error_naming("b"):
        model.forget(holed[:10])


def test_ill_conditioned_refit_keeps_its_digits():
    rows, formula = powers(np.random.default_rng(0), 200), "y ~ t + I(t**2) + I(t**3) + I(t**4)"
    assert_same(sr.fit(f"{formula} + g", rows).refit(formula=formula), sr.fit(formula, rows), 1e-6)


def test_at(rows):
    model = sr.fit("y ~ a + b + g", rows, penalty=sr.Lasso())
    assert model.at("1se").alpha == model.alpha_1se > model.at("1se").at("min").alpha == model.alpha
    for alpha in (model.path.index[20], 0.0123):
        fresh = sr.fit("y ~ a + b + g", rows, penalty=sr.Lasso(alpha))
        np.testing.assert_allclose(model.at(alpha).coef, fresh.coef, atol=1e-9)
    updated = model.at("1se").update(rows)
    assert updated.alpha == updated.alpha_1se
    assert sr.fit("y ~ a + b + g", rows, penalty=sr.BestSubset(1)).at(2).size == 2
    counts = sr.fit("w ~ a + b", rows, family="poisson", penalty=sr.Lasso([0.1, 0.01]))
    assert counts.at(0.1).alpha == 0.1
    with error_naming(0.1, 0.01):
        counts.at(0.04)
    with error_naming("penalty"):
        sr.fit("y ~ a", rows).at(0.1)
