"""Labels, targets out of range, separation, overflow and bad starts."""

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from tests.faults.examples import assert_iterated, base, error_naming, labelled, logistic_rows

LOGIT = {"Intercept": -1.098612, "x": 2.197225}
SIX = np.arange(1, 7)
HUGE_COUNTS = {"y": [1, 3, 1e9, 3e9], "x": [0, 0, 1000, 1000]}


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), (1, -1), (2, 1), (1, 0), (True, False)])
def test_glm_takes_any_two_labels(write, budget, yes, no):
    model = sr.fit("y ~ x", write(labelled(yes, no)), family="binomial")
    assert_iterated(model, LOGIT)
    assert list(model.predict(write({"x": [1, 0]}), kind="class")) == [yes, no]
    assert model.stats["n_events"] == 4


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_update_may_lack_a_class(write, family):
    old = pa.concat_tables(labelled() * 50)
    new = pa.table({"x": [0, 1], "y": ["no", "no"]})
    model = sr.fit("y ~ x", write(old), family=family).update(write(new))
    fresh = sr.fit("y ~ x", pa.concat_tables([old, new]), family=family).table().dropna()
    gap = model.table()["estimate"][fresh.index] - fresh["estimate"]
    assert model.stats["n_rows"] == 402
    assert (gap.abs() <= 0.25 * fresh["std_error"]).all()


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_update_with_a_new_label_advises_a_fresh_fit(write, family):
    model = sr.fit("y ~ x", write(labelled()), family=family)
    with error_naming("maybe") as caught:
        model.update(write({"x": [0, 1], "y": ["maybe", "no"]}))
    assert "fit" in str(caught.value).lower()


@pytest.mark.parametrize("files", [1, 5])
@pytest.mark.parametrize(
    ("family", "target"),
    [
        pytest.param("binomial", ["yes"] * 5, id="glm_one_label"),
        pytest.param("binomial", [1] * 5, id="glm_one_number"),
        pytest.param("binomial", ["a", "b", "c", "a", "b"], id="glm_three_labels"),
        pytest.param("binomial", [0, 1, 2, 0, 1], id="glm_three_numbers"),
        pytest.param("poisson", [1, 3, -2, 5, 4], id="glm_negative_count"),
        pytest.param("gamma", [1, 3, 0, 5, 4], id="glm_gamma_zero"),
        pytest.param("gaussian", list("13254"), id="gaussian_text"),
    ],
)
def test_target_out_of_range_is_named(write, family, target, files):
    with error_naming("outcome"):
        sr.fit("outcome ~ x", write(base(outcome=target), files=files), family=family)


def test_glm_complete_separation_names_the_term(write, budget):
    rows = write({"x": SIX, "y": [0, 0, 0, 1, 1, 1]})
    with error_naming("x", kind=sr.ConvergenceError) as caught:
        sr.fit("y ~ x", rows, family="binomial")
    assert "separation" in str(caught.value).lower()
    assert caught.value.model.coef["x"] > 0
    assert 0 < sr.fit("y ~ x", rows, family="binomial", penalty=sr.Ridge(0.1)).coef["x"] < 5


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_glm_separation_by_one_rare_level(write, budget, family):
    rng = np.random.default_rng(4)
    rows = logistic_rows(rng, 100_000)
    rows["g"] = rng.choice(["common", "other", "rare"], 100_000, p=[0.7, 0.2999, 0.0001])
    rows["y"][rows["g"] == "rare"] = 0
    folder = write(rows, files=4)
    with error_naming("g[T.rare]", kind=sr.ConvergenceError) as caught:
        sr.fit("y ~ .", folder, family=family)
    assert "separation" in str(caught.value).lower()
    assert np.isfinite(sr.fit("y ~ .", folder, family=family, penalty=sr.Ridge(0.01)).coef).all()


def test_glm_overlapping_classes_are_not_separated(write, budget):
    model = sr.fit("y ~ x", write({"x": SIX, "y": [0, 0, 1, 0, 1, 1]}), family="binomial")
    assert_iterated(model, {"Intercept": -4.249097, "x": 1.214028})


def test_glm_probabilities_that_round_to_0_or_1_are_no_error(write, budget):
    rows = {"x": [-5000, *SIX, 5000], "y": [0, 0, 0, 1, 0, 1, 1, 1]}
    assert_iterated(sr.fit("y ~ x", write(rows), family="binomial"), {"Intercept": -4.249097, "x": 1.214028})


@pytest.mark.parametrize(("intercept", "slope"), [(0, 200), (-9, 0.5)], ids=["steep", "rare"])
def test_glm_steep_slopes_and_rare_events_are_no_error(write, budget, intercept, slope):
    rows = logistic_rows(np.random.default_rng(5), 100_000, intercept, [slope])
    model = sr.fit("y ~ x0", write(rows, files=4), family="binomial")
    design = np.c_[np.ones(100_000), rows["x0"]]
    p = np.exp(-np.logaddexp(0, -design @ model.coef.to_numpy()))
    cov = np.linalg.inv(design.T @ (design * (p * (1 - p))[:, None]))
    assert (np.abs(cov @ design.T @ (rows["y"] - p)) <= 1e-4 * np.sqrt(np.diag(cov))).all()


@pytest.mark.parametrize(
    "other",
    [None, {"y": [1, 3, 1e9, 3e9], "x": [0, 0, 1, 1]}, {"y": [1e9, 3e9, 1, 3], "x": [0, 0, 1, 1]}],
    ids=["no_start", "start_overflows", "start_underflows"],
)
def test_glm_huge_counts_from_any_start(write, budget, other):
    start = other and sr.fit("y ~ x", pa.table(other), family="poisson")
    model = sr.fit("y ~ x", write(HUGE_COUNTS), family="poisson", start=start)
    assert_iterated(model, {"Intercept": 0.693147, "x": 0.020723})


def test_glm_out_of_passes_raises(write, streamed):
    rows = write(logistic_rows(np.random.default_rng(6), 300_000), files=3)
    with pytest.raises(sr.ConvergenceError) as caught:
        sr.fit("y ~ .", rows, family="binomial", solver=sr.IRLS(tol=1e-10, max_passes=1))
    assert not caught.value.model.stats["converged"]


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        pytest.param("binomial", [0, 1], id="glm"),
        pytest.param("multinomial", [[1, 0], [0, 1]], id="multinomial"),
    ],
)
def test_extreme_rows_give_0_and_1(write, family, expected):
    model = sr.fit("y ~ x", write(labelled()), family=family)
    both_wrong = write({"x": [-1e6, 1e6], "y": ["yes", "no"]})
    np.testing.assert_allclose(model.predict(both_wrong), expected, atol=1e-15)
    assert 10 < model.evaluate(both_wrong)["log_loss"] < np.inf
