"""Penalised paths and CV curves against R's cv.glmnet, given the same folds and alphas."""

import numpy as np
import pytest

from tests.reference import answers
from tests.reference.answers import assert_within, cases, numbers


def is_gaussian(name, case):
    return "family" not in case["options"]


def path_of(model, case):
    """The path in R's column order. Only differences between classes' intercepts matter: centre them."""
    answers.assert_terms(model.coef.index, case["terms"])
    if "classes" not in case:
        return model.path[list(model.coef.index)].to_numpy()
    path = np.stack([model.path[label][list(model.coef.index)] for label in case["classes"]], axis=1)
    path[:, :, 0] -= path[:, :, 0].mean(axis=1, keepdims=True)
    return path.reshape(len(path), -1)


def assert_choice(model, case, share):
    """The chosen alphas are R's, unless R's choice hangs on less than the curve's tolerance."""
    alphas = case["options"]["penalty"]["arguments"]["alpha"]
    loss = numbers(case["mean"]) * (-1 if case["options"]["cv"]["arguments"]["metric"] == "auc" else 1)
    error, best = numbers(case["std_error"]), alphas.index(case["alpha_min"])
    slack = 3 * share * error.max()
    assert model.alpha == model.alpha_min
    assert loss[alphas.index(model.alpha_min)] <= loss[best] + slack
    if model.alpha_min == case["alpha_min"] and (np.abs(loss - loss[best] - error[best]) > slack).all():
        assert model.alpha_1se == case["alpha_1se"]


def assert_cv(model, case, tolerance, share):
    """The path is within `tolerance`, and the curve within a `share` of its standard error."""
    assert list(model.path.index) == list(model.cv.index) == case["options"]["penalty"]["arguments"]["alpha"]
    assert_within(path_of(model, case), case["path"], tolerance, "path")
    for column in ["mean", "std_error"]:
        assert_within(model.cv[column], case[column], share * numbers(case["std_error"]), column)
    assert_choice(model, case, share)


@cases("glmnet", is_gaussian)
def test_least_squares_path_matches_r(case, write):
    model = answers.fit(case, write)
    assert_cv(model, case, 1e-6 * np.maximum(np.abs(case["path"]), case["scale"]), 1e-3)
    assert list(model.cv["nonzero"]) == list(np.count_nonzero(numbers(case["path"])[:, 1:], axis=1))


@cases("glmnet", lambda name, case: not is_gaussian(name, case))
def test_iterative_path_matches_r(case, write, budget):
    assert_cv(answers.fit(case, write), case, 1e-2 * numbers(case["scale"]), 0.02)


@cases("glmnet_hard")
def test_streamed_path_matches_r_on_hard_data(case, write, streamed):
    assert_cv(answers.fit(case, write), case, 1e-2 * numbers(case["scale"]), 0.02)


@cases("glmnet", lambda name, case: "first_alpha" in case and name.endswith(("factors", "offset", "birthwt")))
def test_default_path_starts_where_rs_does(case, write):
    penalty = case["options"]["penalty"]
    arguments = {name: value for name, value in penalty["arguments"].items() if name != "alpha"}
    alphas = answers.fit(case, write, penalty=answers.option(penalty | {"arguments": arguments})).path.index
    assert alphas[0] == pytest.approx(case["first_alpha"], rel=1e-5)
    np.testing.assert_allclose(alphas, np.geomspace(alphas[0], 1e-4 * alphas[0], 100), rtol=1e-9)
