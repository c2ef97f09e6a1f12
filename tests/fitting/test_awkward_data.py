"""Iterative fits on outliers, odd weights, separation and folds that do not suit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import streamreg as sr
from streamreg import limits

N = 3000


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, z, rows = rng.normal(size=N), rng.normal(size=N), np.arange(N)
    targets = {
        "b": rng.random(N) < expit(x),
        "c": rng.poisson(np.exp(x / 2)),
        "a": rng.gamma(2, np.exp(x / 2)),
    }
    return pd.DataFrame(
        {"x": x, "z": z, "flag": rows < 9, "set": rows // 4, "fold": rows // 4 % 3, **targets}
    )


@pytest.fixture(params=["in_memory", "streamed"])
def small_sample(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(limits, "KEEP_BYTES", 0)
        monkeypatch.setattr(limits, "SAMPLE_BYTES", 2**14)


def test_many_proportions_from_zero_to_one(frame, small_sample):
    rng = np.random.default_rng(1)
    trials = rng.integers(1, 200, N)
    events = rng.binomial(trials, expit(2 * frame.x))
    model = sr.fit("p ~ x", frame.assign(p=events / trials, n=trials), family="binomial", weights="n")
    apart = pd.concat([frame.assign(b=True, n=events), frame.assign(b=False, n=trials - events)])
    np.testing.assert_allclose(
        model.coef, sr.fit("b ~ x", apart, family="binomial", weights="n").coef, atol=1e-6
    )
    with pytest.raises(sr.StreamregError, match="cases and controls"):
        sr.fit("p ~ x", frame.assign(p=events / trials), family="conditional", strata="set")


@pytest.mark.parametrize("cv", [sr.CV(by="flag"), sr.CV(column="b")], ids=["by", "column"])
def test_folds_may_not_split_a_stratum(frame, small_sample, cv):
    with pytest.raises(sr.StreamregError, match="varies within a stratum of 'set'"):
        sr.fit("b ~ x", frame, family="conditional", strata="set", penalty=sr.Lasso(), cv=cv)


@pytest.mark.parametrize(
    "penalty",
    [sr.Lasso(0), sr.BestSubset(2), sr.Ridge(0.1, factors={"flag": 0, "x": 0})],
    ids=lambda p: p.name,
)
def test_separation_by_an_unpenalised_term(frame, small_sample, penalty):
    for target, term in ((frame.b & ~frame.flag, "flag"), (frame.x > 0, "x")):
        with pytest.raises(sr.ConvergenceError, match=f"separation by [^:]*{term}"):
            sr.fit("b ~ x + z + flag", frame.assign(b=target), family="binomial", penalty=penalty)


@pytest.mark.parametrize(("family", "target"), [("poisson", "c"), ("gamma", "a")])
def test_wild_rows_in_one_fold(frame, small_sample, family, target):
    frame.loc[:2, "z"] = [1e4, -3e3, 5e5]
    formula, alphas = f"{target} ~ x + z", [0.3, 0.03, 1e-4]
    model = sr.fit(formula, frame, family=family, penalty=sr.Lasso(alphas), cv=sr.CV(column="fold"))
    x, y = frame[["x", "z"]].to_numpy(), frame[target].to_numpy()
    for alpha, (intercept, *slopes) in zip(alphas, model.path.to_numpy()):
        mean = np.exp(intercept + x @ slopes)
        pull = (x - x.mean(axis=0)).T @ ((y - mean) / (mean if family == "gamma" else 1)) / N / x.std(axis=0)
        left = np.where(np.sign(slopes), np.abs(pull - alpha * np.sign(slopes)), np.abs(pull) - alpha)
        assert left.max() < 0.01 / N**0.5


def test_the_scale_of_the_weights_changes_no_path(frame):
    paths = [
        sr.fit("a ~ x + z", frame[:100].assign(w=w), family="gamma", weights="w", penalty=sr.Lasso()).path
        for w in (1.0, 1e-9)
    ]
    np.testing.assert_allclose(*paths, atol=1e-4)


def test_a_far_column_without_an_intercept_is_not_constant(frame):
    frame["far"] = 1e7 + frame.z
    model = sr.fit("c ~ far + x - 1", frame, family="poisson", penalty=sr.Ridge(1e-3))
    assert model.predict(frame).sum() == pytest.approx(frame.c.sum(), rel=1e-5)


@pytest.mark.parametrize("formula", ["a ~ huge", "huge ~ x", "a ~ huge:C(fold)"])
def test_values_whose_squares_overflow(frame, formula):
    with pytest.raises(sr.StreamregError, match="'huge.*overflow"):
        sr.fit(formula, frame.assign(huge=np.where(frame.flag, 1e300, frame.x)))


def test_nothing_to_fit(frame):
    with pytest.raises(sr.StreamregError, match="too few rows"):
        sr.fit("a ~ x", frame[:1], family="gamma", penalty=sr.BestSubset())
    with pytest.raises(sr.StreamregError, match="'g' has only one level"):
        sr.fit("b ~ g", frame.assign(g="u"), family="conditional", strata="set", penalty=sr.Ridge())


def test_the_last_iterate_of_a_path_has_a_summary(frame):
    with pytest.raises(sr.ConvergenceError) as caught:
        sr.fit("b ~ x", frame, family="binomial", penalty=sr.Lasso(), solver=sr.IRLS(max_passes=1))
    assert "lasso" in str(caught.value.model.summary())


def test_a_column_that_differs_by_a_few_parts_in_ten_million_is_kept_as_in_r():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 60))
    frame = pd.DataFrame({"x": x, "z": x + 2e-7 * noise, "y": noise})
    model = sr.fit("y ~ x + z", frame)
    assert model.aliased == []
    assert model.coef["z"] == pytest.approx(5e6, rel=1e-6)


@pytest.mark.parametrize("penalty", [None, sr.Lasso()], ids=["plain", "lasso"])
def test_single_precision_hessians_change_no_answer(penalty, monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((20_000, 40))
    frame = pd.DataFrame(x * 10.0 ** rng.integers(-3, 4, 40)).add_prefix("x")
    frame["y"] = rng.random(len(x)) < expit(x[:, :8].sum(axis=1) / 3)
    exact = sr.fit("y ~ .", frame, family="binomial", penalty=penalty)
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB)
    streamed = sr.fit("y ~ .", frame, family="binomial", penalty=penalty)
    errors = (
        sr.fit("y ~ .", frame, family="binomial").table()["std_error"]
        if penalty
        else exact.table()["std_error"]
    )
    assert streamed.stats["passes"] > 2
    assert ((streamed.coef - exact.coef).abs() / errors).max() < 1e-4
    if penalty is None:
        assert streamed.table()["std_error"].to_numpy() == pytest.approx(errors.to_numpy(), rel=1e-4)


def test_best_subset_names_a_term_that_separates_by_itself():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    rows = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 1] > 0)
    with pytest.raises(sr.ConvergenceError, match="separation by x1"):
        sr.fit("y ~ .", rows, family="binomial", penalty=sr.BestSubset())


def test_the_classes_of_a_ridge_path_add_up_to_zero(frame, small_sample):
    path = sr.fit("I(c > 0) ~ x + z", frame, family="multinomial", penalty=sr.Ridge()).path
    assert path.T.groupby(level=1).sum().abs().max().max() < 1e-12


def test_a_filter_that_leaves_stretches_almost_empty(write, streamed, recwarn):
    rng = np.random.default_rng(2)
    x, kept = rng.normal(size=200_000), rng.random(200_000) < np.repeat([1, 2e-4], 100_000)
    path = write({"x": x, "kept": kept, "y": x + rng.logistic(size=200_000) > 0}, row_group_size=5000)
    model = sr.fit("y ~ x", path, family="binomial", where=[("kept", "==", True)])
    assert model.stats["n_rows"] == kept.sum() and not recwarn


def test_a_path_on_few_rows_of_huge_counts_is_within_its_tiny_standard_errors():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "z"])
    rows["y"] = rng.poisson(1e9 * np.exp(rows.x + rows.z / 2))
    errors = sr.fit("y ~ .", rows, family="poisson").table().std_error
    for alpha, coef in sr.fit("y ~ .", rows, family="poisson", penalty=sr.Lasso()).path[::9].iterrows():
        alone = sr.fit("y ~ .", rows, family="poisson", penalty=sr.Lasso(alpha)).coef
        assert ((coef - alone).abs() < 1e-2 * errors).all()
