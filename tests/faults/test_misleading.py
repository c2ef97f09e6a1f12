"""Requests whose answer would look right and mean something else: few groups, weights, reordered names."""

import numpy as np
import pandas as pd
import pytest

import streamreg as sr
from tests.faults.examples import error_naming

pytestmark = pytest.mark.filterwarnings("error::streamreg.StreamregWarning")


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "w": rng.integers(4, size=n)})
    frame["g"], frame["firm"], frame["id"] = rng.choice(["a", "b", "c:d"], n), np.arange(n) % 10, np.arange(n)
    frame["y"] = frame.x + rng.normal(size=n)
    return frame.assign(hit=frame.y > 0, kind=rng.choice(list("uvw"), n))


def summary_of(model):
    return " ".join(str(model.summary()).split())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {"cv": sr.CV(by="firm")}),
        ("hit ~ x + z", {"cv": sr.CV(by="firm"), "family": "binomial"}),
        ("hit ~ x + z", {"family": "conditional", "strata": "firm"}),
    ],
    ids=["gaussian", "binomial", "strata"],
)
def test_groups_that_fill_too_few_folds_are_reported(rows, formula, options):
    with pytest.warns(sr.StreamregWarning, match=r"Only 8 of the 10 folds.*'firm'.*column=") as caught:
        model = sr.fit(formula, rows, penalty=sr.Lasso([0.1, 0.01]), **options)
    assert [str(each.message) in summary_of(model) for each in caught] == [True]


@pytest.mark.parametrize(
    ("cv", "line"), [(sr.CV(by="id"), "10 folds by id"), (sr.CV(column="w"), "4 folds from w")]
)
def test_full_folds_and_the_users_own_pass_quietly(rows, cv, line):
    summary = summary_of(sr.fit("y ~ x", rows, penalty=sr.Lasso(), cv=cv))
    assert line in summary
    assert "Only" not in summary


def test_fewer_rows_than_folds_are_noted(rows):
    assert "too few rows" in summary_of(sr.fit("y ~ x", rows[:6], penalty=sr.Lasso()))


def test_one_group_names_the_remedy(rows):
    with error_naming("firm", "column"):
        sr.fit("y ~ x", rows.assign(firm=1), penalty=sr.Lasso(), cv=sr.CV(by="firm"))


@pytest.mark.parametrize("files", [1, 7])
def test_bins_with_frequency_weights_are_those_of_the_repeated_rows(write, rows, files):
    weighted = rows.assign(w=rows.w * (1 + 3 * (rows.x > 0)))
    formula = "y ~ bin(x, 5) + bin(w, 2)"
    model = sr.fit(formula, write(weighted, files=files), weights="w", weight_type="frequency")
    repeated = sr.fit(formula, weighted.loc[weighted.index.repeat(weighted.w)])
    assert model.bins == repeated.bins
    pd.testing.assert_frame_equal(model.table(), repeated.table())


@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
def test_bins_count_other_weights_once_unless_zero_or_missing(rows, weight_type):
    gappy = rows.assign(w=rows.w.mask(rows.x > 2))
    model = sr.fit("y ~ bin(x, 4)", gappy, weights="w", weight_type=weight_type)
    np.testing.assert_allclose(model.bins["x"], gappy.x[gappy.w > 0].quantile([0.25, 0.5, 0.75]))


def test_bins_share_out_fractional_frequencies(rows):
    shares = rows.assign(w=np.exp(rows.x) / np.exp(rows.x).sum())
    edges = sr.fit("y ~ bin(x, 4)", shares, weights="w", weight_type="frequency").bins["x"]
    np.testing.assert_allclose(np.bincount(np.searchsorted(edges, shares.x), shares.w), 0.25, atol=0.02)


@pytest.mark.parametrize(
    ("written", "usual"),
    [
        ("g:x", "x:g"),
        ("g:z:x", "x:z:g"),
        ("g[T.c:d]:x", "x:g[T.c:d]"),
        ("g[T.b]:x - 2*z:x = 0, `g[T.c:d]:z` = 1", "x:g[T.b] - 2*x:z = 0, z:g[T.c:d] = 1"),
    ],
)
def test_a_hypothesis_names_an_interaction_in_any_order(rows, written, usual):
    model = sr.fit("y ~ x * z * g", rows)
    assert model.test(written) == model.test(usual)


def test_a_multinomial_constraint_names_an_interaction_in_any_order(rows):
    model = sr.fit("kind ~ x * z", rows, family="multinomial")
    assert model.test("v:z:x = w:z:x") == model.test("v:x:z = w:x:z")


def test_penalty_factors_name_an_interaction_in_any_order(rows):
    coef = sr.fit("y ~ x * g", rows, penalty=sr.Lasso(9, factors={"g:x": 0})).coef
    assert list(coef.index[coef != 0]) == ["Intercept", "x:g[T.b]", "x:g[T.c:d]"]


def test_a_whole_column_inside_a_constraint_names_the_remedy(rows):
    with error_naming("g", "by itself"):
        sr.fit("y ~ x + g", rows).test("x, g")


@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
def test_evaluate_drops_the_weights_only_when_asked(rows, weight_type):
    model, bare = sr.fit("y ~ x", rows, weights="w", weight_type=weight_type), rows.drop(columns="w")
    with error_naming("w", "weighted=False"):
        model.evaluate(bare)
    for data in (bare, rows):
        assert model.evaluate(data, weighted=False) == pytest.approx(model.evaluate(rows.assign(w=1)))


@pytest.mark.parametrize(("column", "role"), [("y", "target"), ("x", "terms"), ("z", "offset")])
def test_a_lacking_column_is_named_with_its_role(rows, column, role):
    with error_naming(column, role):
        sr.fit("y ~ x", rows, offset="z").evaluate(rows.drop(columns=column))


def test_a_factor_of_one_level_does_not_vanish_unremarked(rows):
    assert "one level in the usable rows: g, x:g." in summary_of(sr.fit("y ~ x * g", rows.assign(g="a")))


def test_few_clusters_are_noted(rows):
    assert "only 10 clusters" in summary_of(sr.fit("y ~ x", rows, cov=sr.Cluster("firm")))
    assert "only" not in summary_of(sr.fit("y ~ x", rows, cov=sr.Cluster("id")))
