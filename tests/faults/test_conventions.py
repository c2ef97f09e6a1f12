"""What penalties, folds, weights, offsets and `- 1` mean."""

import numpy as np
import pytest

import streamreg as sr
from tests.faults.examples import (
    BASE,
    LEVELS,
    Y,
    assert_coef,
    assert_iterated,
    base,
    error_naming,
    six_places,
)


@pytest.mark.parametrize("shift", [0, 1000])
@pytest.mark.parametrize(
    ("penalty", "arguments", "slope"),
    [
        pytest.param("Lasso", {"alpha": 0.5}, 0.8 - 0.5 / 2**0.5, id="lasso"),
        pytest.param("Ridge", {"alpha": 1}, 0.4, id="ridge"),
        pytest.param("Ridge", {"alpha": 1, "standardize": False}, 1.6 / 3, id="ridge_raw"),
    ],
)
def test_gaussian_penalty_scale(write, penalty, arguments, slope, shift):
    model = sr.fit("y ~ x", write(base(y=Y + shift)), penalty=getattr(sr, penalty)(**arguments))
    assert_coef(model, {"Intercept": 3 + shift - 2 * slope, "x": slope})


@pytest.mark.parametrize("shift", [0, 1000])
def test_gaussian_lasso_path_starts_where_all_is_zero(write, shift):
    path = sr.fit("y ~ x", write(base(y=Y + shift)), penalty=sr.Lasso()).path
    assert path.index[0] == six_places(1.131371)
    assert path["x"].iloc[0] == 0 < path["x"].iloc[1]


def test_gaussian_r2_without_intercept_is_about_zero(write):
    model = sr.fit("y ~ x - 1", write(BASE))
    assert_coef(model, {"x": 1.266667})
    assert model.stats["r2"] == six_places(0.875152)


def test_gaussian_without_intercept_keeps_every_level(write):
    model = sr.fit("y ~ g - 1", write(LEVELS))
    assert_coef(model, {"g[b]": 2, "g[m]": 5, "g[t]": 10})
    np.testing.assert_allclose(model.predict(write({"g": ["b", "m", "t"]})), [2, 5, 10])


LEAKY = {"x": [1, 2, 3, 4, 5, 30], "y": [1, 3, 2, 5, 4, 9], "fold": [1, 1, 2, 2, 3, 3]}


@pytest.mark.parametrize("files", [1, 4])
def test_gaussian_lasso_standardises_each_training_set(write, files):
    model = sr.fit("y ~ x", write(LEAKY, files=files), penalty=sr.Lasso([1, 0.5]), cv=sr.CV(column="fold"))
    assert model.cv["mean"].to_dict() == six_places({1: 2.362820, 0.5: 24.617406})
    assert model.alpha == 1


def test_gaussian_lasso_zeroes_a_column_constant_in_training(write):
    # k varies within the last fold only, so that fold is scored by the mean of the other two.
    rows = {"k": [0.1, 0.1, 0.1, 0.1, 0.1, 7], "y": LEAKY["y"], "fold": LEAKY["fold"]}
    model = sr.fit("y ~ k", write(rows), penalty=sr.Lasso([1e-9, 1e-10]), cv=sr.CV(column="fold"))
    predicted = np.repeat([np.mean([2, 5, 4]), np.mean([1, 3, 4]), np.mean([1, 3, 2, 5])], 2)
    np.testing.assert_allclose(model.cv["mean"], np.mean((predicted - rows["y"]) ** 2), rtol=1e-6)


def test_gaussian_zero_weights_count_nowhere(write):
    model = sr.fit("y ~ x", write(base(w=[1, 2, 0, 1, 4])), weights="w")
    assert_coef(model, {"Intercept": 1.981132, "x": 0.578616})
    assert model.table()["std_error"]["x"] == six_places(0.290127)
    assert (model.stats["n_rows"], model.stats["df_resid"]) == (4, 2)
    assert model.stats["loglik"] == six_places(-4.278923)


def test_gaussian_negative_weight_is_an_error(write):
    with error_naming("w"):
        sr.fit("y ~ x", write(base(w=[1, 2, -1, 1, 4])), weights="w")


def test_glm_offset_is_kept_by_null_model_and_predictions(write, budget):
    rows = write({"y": [2, 4, 9, 6], "x": [0, 0, 1, 1], "years": [1, 2, 1, 2]}, files=2)
    model = sr.fit("y ~ x", rows, family="poisson", offset="log(years)")
    assert_iterated(model, {"Intercept": 0.693147, "x": 0.916291})
    assert [model.stats["deviance"], model.stats["null_deviance"]] == six_places([4.450253, 8.435111])
    np.testing.assert_allclose(model.predict(write({"x": [0, 1], "years": [10, 3]})), [20, 15], rtol=1e-4)


def test_gaussian_mae_is_that_of_each_held_out_fold(write):
    x, y, fold = (np.array(LEAKY[name]) for name in ("x", "y", "fold"))
    cv = sr.CV(column="fold", metric="mae")
    model = sr.fit("y ~ x", write(LEAKY, files=2), penalty=sr.Lasso([99, 0]), cv=cv)
    for alpha, degree in [(99, 0), (0, 1)]:
        fits = [np.polyval(np.polyfit(x[fold != k], y[fold != k], degree), at) for k, at in zip(fold, x)]
        assert model.cv["mean"][alpha] == six_places(np.abs(y - fits).mean())
