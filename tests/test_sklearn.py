"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamreg as sr
from streamreg.sklearn import Classifier, Regressor

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(200, 3)), RNG.integers(0, 4, 200)
Y = X @ [1, -2, 0] + 2 * RNG.normal(size=200)


@pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")
@parametrize_with_checks([Regressor(), Classifier()])
def test_check_estimator(estimator, check):
    check(estimator)


def test_regressor_matches_scikit_learn_also_in_parts():
    theirs, parts = LinearRegression().fit(X, Y, WEIGHTS), Regressor()
    for rows in np.array_split(np.arange(200), 3):
        parts.partial_fit(X[rows], Y[rows], WEIGHTS[rows])
    for ours in (Regressor().fit(X, Y, WEIGHTS), parts):
        np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
        assert ours.model_.stats["df_resid"] == WEIGHTS.sum() - 4


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_classifier_matches_scikit_learn(edges):
    labels = np.array(["z", "a", "m"])[np.digitize(Y, edges)]
    ours = Classifier().fit(X, labels, WEIGHTS)
    theirs = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10).fit(X, labels, WEIGHTS)
    assert list(ours.classes_) == list(theirs.classes_)
    assert ours.coef_.shape == theirs.coef_.shape
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_separated_classes_get_a_light_ridge():
    with pytest.warns(sr.StreamregWarning, match="separated"):
        ours = Classifier().fit(X, X[:, 0] > 0)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cg", tol=1e-10))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, X[:, 0] > 0).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("formula", [None, "y + g", "price ~ y + g"])
def test_frames_with_text(library, formula):
    frame = library.DataFrame({"y": X[:, 0], "g": np.where(X[:, 1] > 0, "up", "down").tolist()})
    ours, dummies = Regressor(formula).fit(frame, Y), np.column_stack([X[:, 0], X[:, 1] > 0])
    np.testing.assert_allclose(ours.predict(frame), LinearRegression().fit(dummies, Y).predict(dummies))
    assert list(ours.feature_names_in_) == list(frame.columns) == ["y", "g"]


def test_missing_values_are_refused_unless_dropped():
    frame = pd.DataFrame(X, columns=list("abc"))
    gappy = frame.assign(a=frame["a"].shift())
    with pytest.raises(ValueError, match="'a'"):
        Regressor().fit(gappy, Y)
    with pytest.raises(ValueError, match="NaN"):
        Classifier(missing="drop").fit(gappy, Y > 0).predict(gappy)
    assert np.isnan(Regressor(missing="drop").fit(gappy, Y).predict(gappy)).sum() == 1


def test_scikit_learn_splitters_give_the_folds():
    alphas, folds = [1, 0.3, 0.01], KFold(4, shuffle=True, random_state=0)
    ours = Regressor(penalty=sr.Lasso(alphas, standardize=False), cv=folds).fit(X, Y)
    theirs = LassoCV(alphas=alphas, cv=folds, tol=1e-12).fit(X, Y)
    np.testing.assert_allclose(ours.model_.cv["mean"], theirs.mse_path_.mean(axis=1))
    assert ours.partial_fit(X, Y).model_.stats["n_rows"] == 400


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Regressor(penalty=sr.Lasso(1)))
    search = GridSearchCV(pipeline, {"regressor__penalty__alpha": [100, 0.01]}, cv=3).fit(X, Y)
    assert search.best_estimator_[-1].model_.alpha == 0.01


def test_event_weights_and_where_are_parameters():
    frame, labels = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "w": WEIGHTS}), np.where(Y > 0, "up", "down")
    kept = X[:, 0] > -1
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(X[kept, :2], labels[kept], WEIGHTS[kept])
    ours = Classifier(event="down", weights="w", where=[("a", ">", -1)]).fit(frame, labels)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.model_.coef[1:], -theirs.coef_[0], atol=1e-5)
    np.testing.assert_allclose(ours.predict_log_proba(frame), theirs.predict_log_proba(X[:, :2]), atol=1e-4)
    np.testing.assert_allclose(ours.decision_function(frame), theirs.decision_function(X[:, :2]), atol=1e-4)


def test_the_sparse_output_of_an_encoder_is_taken():
    groups = WEIGHTS[:, None]
    fitted = make_pipeline(OneHotEncoder(), Regressor()).fit(groups, Y)
    np.testing.assert_allclose(fitted.predict(groups), pd.Series(Y).groupby(WEIGHTS).transform("mean"))


def test_a_separated_first_batch_does_not_shrink_the_rest():
    parts = Classifier()
    with pytest.warns(sr.StreamregWarning, match="separated"):
        parts.partial_fit(X[:4], Y[:4] > 0)
    parts.partial_fit(X[4:], Y[4:] > 0)
    assert parts.model_.alpha == 1 / 200
    whole = Classifier(penalty=sr.Ridge(1 / 200)).fit(X, Y > 0)
    np.testing.assert_allclose(parts.coef_, whole.coef_, atol=0.05)
