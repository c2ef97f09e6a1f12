"""Metrics against scikit-learn, however the rows are cut."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import streamreg as sr
from streamreg import limits


def regression(y, fit, w):
    return {
        "n_rows": len(y),
        "mean_observed": np.average(y, weights=w),
        "mean_predicted": np.average(fit, weights=w),
        "rmse": metrics.root_mean_squared_error(y, fit, sample_weight=w),
        "mae": metrics.mean_absolute_error(y, fit, sample_weight=w),
        "r2": metrics.r2_score(y, fit, sample_weight=w),
    }


def ranking(y, score, w=None):
    false, true, _ = metrics.roc_curve(y, score, sample_weight=w)
    return {"auc": metrics.auc(false, true), "ks": np.abs(true - false).max()}


def classification(y, p, w):
    return ranking(y, p, w) | {
        "mean_observed": np.average(y, weights=w),
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "accuracy": metrics.accuracy_score(y, p > 0.5, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w),
    }


def assert_has(found, expected, tolerance=1e-9):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "options", "reference"),
    [
        ("y ~ x + g", {"penalty": sr.Lasso(), "cv": sr.CV(by="set")}, regression),
        ("count ~ x + g", {"family": "poisson", "offset": "log(z)"}, regression),
        ("label ~ x + g", {"family": "binomial", "link": "probit"}, classification),
        ("label ~ g + h", {"family": "binomial"}, classification),
    ],
)
def test_metrics_match_scikit_learn(frame, chunked, passes, formula, options, reference, weights):
    model = sr.fit(formula, frame, weights=weights, **options)
    rows = frame.assign(label=frame.label == "yes", fit=model.predict(frame), w=frame.w if weights else 1)
    target, data = formula.split()[0], chunked(frame.drop(columns="set"))
    passes.clear()
    overall, table = model.evaluate(data), model.evaluate(data, by="h")
    assert len(passes) == 2
    assert_has(
        overall, reference(rows[target], rows.fit, rows.w) | {"deviance": model.stats["deviance"]}, 1e-8
    )
    assert list(table.index) == ["u", "v"]
    for name, part in rows.groupby("h"):
        assert_has(table.loc[name], reference(part[target], part.fit, part.w))


def test_multinomial_metrics_match_scikit_learn(frame, chunked):
    model = sr.fit("kind ~ x + g", frame, family="multinomial", weights="w")
    y, p, weighted = frame.kind.to_numpy(), model.predict(frame), {"sample_weight": frame.w}
    expected = {
        "log_loss": metrics.log_loss(y, p, **weighted),
        "accuracy": metrics.accuracy_score(y, model.predict(frame, kind="class"), **weighted),
        "auc": metrics.roc_auc_score(y, p, multi_class="ovr", **weighted),
        "brier": metrics.brier_score_loss(y, p, **weighted),
        "mean_observed": np.average(y == model.predict(frame, kind="class"), weights=frame.w),
        "mean_predicted": np.average(p.max(axis=1), weights=frame.w),
        "mean_observed_q": np.average(y == "q", weights=frame.w),
    }
    assert_has(model.evaluate(chunked(frame)), expected)


def test_proportions_count_as_their_trials(frame):
    rows = frame.assign(label=frame.label == "yes")
    shares = rows.groupby(["g", "h"], as_index=False).label.agg(label="mean", n="size")
    expected = sr.fit("label ~ g + h", rows, family="binomial").evaluate(rows)
    found = sr.fit("label ~ g + h", shares, family="binomial", weights="n").evaluate(shares)
    assert_has(found, {name: expected[name] for name in ("log_loss", "accuracy", "auc", "ks", "brier")}, 1e-6)


def test_conditional_deviance_is_that_of_the_fit(frame, chunked):
    model = sr.fit("label ~ x + g", frame, family="conditional", strata="set")
    data = chunked(frame.assign(half=frame["set"] % 2))
    assert_has(
        model.evaluate(data), {name: model.stats[name] for name in ("deviance", "null_deviance")}, 1e-8
    )
    assert model.evaluate(data, by="half").deviance.sum() == pytest.approx(model.stats["deviance"])
    with pytest.raises(sr.StreamregError, match="within a stratum"):
        model.evaluate(data, by="h")


SCORES = {
    "normal": lambda random, u: u,
    "cluster": lambda random, u: np.where(random.random(len(u)) < 0.8, 1 + 1e-11 * u, np.sinh(9 * u)),
    "ties": lambda random, u: np.where(random.random(len(u)) < 0.6, np.round(u), u),
}


@pytest.mark.parametrize("shape", SCORES)
@pytest.mark.parametrize("ordered", [False, True])
def test_sketched_ranks_are_accurate_for_any_scores(frame, write, monkeypatch, shape, ordered):
    monkeypatch.setattr(limits, "RANKED_SCORES", 1)  # The coarsest sketch.
    model, random = sr.fit("label ~ x", frame, family="binomial"), np.random.default_rng(1)
    u = random.normal(size=300_000)
    rows = pd.DataFrame({"x": SCORES[shape](random, u), "label": u + random.logistic(size=len(u)) > 1})
    rows = rows.sort_values("x", ignore_index=True) if ordered else rows
    expected = ranking(rows.label, model.predict(rows, kind="link"))
    found = model.evaluate(write(rows.assign(label=np.where(rows.label, "yes", "no")), files=7))
    assert found["auc"] == pytest.approx(expected["auc"], abs=2e-5)
    assert found["ks"] == pytest.approx(expected["ks"], abs=3e-4)


def test_many_groups_take_more_passes_instead_of_more_memory(frame, write, small_chunks, passes, monkeypatch):
    model, data = sr.fit("label ~ x", frame, family="binomial"), write(frame, files=5)
    expected = model.evaluate(data, by="set")
    monkeypatch.setattr(limits, "RANKED_SCORES", 1100)
    passes.clear()
    pd.testing.assert_frame_equal(model.evaluate(data, by="set"), expected)
    assert len(passes) == 4
    one_class = frame.groupby("set").label.nunique() == 1
    assert list(expected.auc.isna()) == list(one_class)
    monkeypatch.setattr(limits, "GROUPS", 700)
    with pytest.raises(sr.StreamregError, match="over 700"):
        model.evaluate(data, by="set")


@pytest.mark.parametrize(
    "values", [[3, 0], ["b", "a"], [True, False], pd.to_datetime(["2024-02-01", "2024-01-01"])]
)
def test_groups_are_sorted_with_missing_last(frame, chunked, values):
    key = pd.Series(pd.array(values).take(frame.id.to_numpy() % 3 - 1, allow_fill=True))
    rows = frame.assign(key=key, x=frame.x.mask(frame.id == 1))
    table = sr.fit("y ~ x", frame).evaluate(chunked(rows), by="key")
    assert (list(table.index[:2]), pd.isna(table.index[2])) == (list(values[::-1]), True)
    assert list(table.n_rows) == [1000, 999, 1000]


def test_r2_keeps_its_digits_far_from_zero(frame, chunked):
    rows = frame.assign(y=frame.y + 1e9)
    assert_allclose(
        sr.fit("y ~ x", rows).evaluate(chunked(rows))["r2"], sr.fit("y ~ x", frame).stats["r2"], 1e-6
    )


def test_one_class_is_fine_but_an_unknown_label_is_not(frame):
    model = sr.fit("label ~ x + g", frame, family="binomial")
    found = model.evaluate(frame.assign(label="no", g=frame.g.mask(frame.id < 4, "new")), unseen="nan")
    assert np.isnan(found["auc"])
    assert (found["mean_observed"], found["n_rows"], found["n_unseen"]) == (0, 2996, 4)
    for rows, message in [
        (frame.assign(label="maybe"), "maybe"),
        (frame[:0], "No row"),
        (frame[["x", "g"]], "label"),
    ]:
        with pytest.raises(sr.StreamregError, match=message):
            model.evaluate(rows)


def test_ordered_groups_keep_their_order(frame, chunked):
    rows = frame.assign(band=pd.cut(frame.x, [-9, -1, 1, 9], labels=["low", "middle", "high"]))
    assert list(sr.fit("y ~ x", frame).evaluate(chunked(rows), by="band").index) == ["low", "middle", "high"]
