"""Predictions in memory against statsmodels and against their definitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import streamreg as sr


@pytest.mark.parametrize("formula", ["y ~ x * g + g * h + z", "y ~ g + x - 1", "y ~ 1"])
def test_intervals_honour_precision_weights(frame, chunked, passes, formula):
    model = sr.fit(formula, frame, weights="w")
    theirs = smf.wls(formula, frame, weights=frame.w).fit()
    expected = theirs.get_prediction(frame, weights=frame.w).summary_frame()
    passes.clear()
    data = chunked(frame)
    for interval, name in [("confidence", "mean_ci"), ("prediction", "obs_ci")]:
        bounds = expected[["mean", f"{name}_lower", f"{name}_upper"]]
        assert_allclose(model.predict(data, interval=interval), bounds, atol=1e-10)
    assert len(passes) == 2
    unit = model.predict(frame.assign(w=1), interval="prediction")
    assert_allclose(model.predict(frame.drop(columns="w"), interval="prediction"), unit)


def test_confidence_intervals_go_through_the_link(frame):
    model = sr.fit("count ~ x + g", frame, family="poisson", offset="log(z)")
    theirs = smf.glm("count ~ x + g", frame, family=sm.families.Poisson(), offset=np.log(frame.z)).fit()
    expected = theirs.get_prediction(frame, offset=np.log(frame.z)).summary_frame().drop(columns="mean_se")
    assert_allclose(model.predict(frame, interval="confidence"), expected, rtol=1e-5)


def test_multinomial_intervals_follow_the_delta_method(frame):
    model, rows = sr.fit("kind ~ x + h", frame, family="multinomial"), frame[:20]
    x = np.column_stack([np.ones(len(frame)), frame.x, frame.h == "v"])
    theirs = sm.MNLogit(frame.kind.astype("category").cat.codes.to_numpy(), x).fit(disp=0)

    def log_odds(coef):
        return logit(softmax(np.column_stack([np.zeros(20), x[:20] @ coef.reshape(2, 3).T]), axis=1))

    coef = theirs.params.T.ravel()
    slopes = np.stack([log_odds(coef + step) - log_odds(coef - step) for step in 1e-6 * np.eye(6)]) / 2e-6
    reach = 1.959964 * np.sqrt(np.einsum("aik,ab,bik->ik", slopes, theirs.cov_params(), slopes))
    expected = expit(log_odds(coef)[..., None] + reach[..., None] * [0, -1, 1])
    assert_allclose(model.predict(rows, interval="confidence"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "dtype", "gap"),
    [(("no", "yes"), object, None), ((-1, 1), int, np.nan), ((False, True), bool, None)],
)
def test_classes_keep_their_type_unless_a_row_is_missing(frame, labels, dtype, gap):
    rows = frame.assign(label=np.where(frame.label == "yes", *labels[::-1]))
    model = sr.fit("label ~ x", rows, family="binomial", event=labels[0], missing="raise")
    whole = model.predict(pd.DataFrame({"x": [-9.0, 9.0]}), kind="class")
    assert (whole.dtype, tuple(whole)) == (dtype, labels)
    np.testing.assert_equal(
        model.predict(pd.DataFrame({"x": [9, np.nan]}), kind="class").tolist(), [labels[1], gap]
    )


def test_conditional_link_is_in_data_units_and_probabilities_are_within_strata(frame, chunked):
    rows = frame.assign(z=frame.z + 500)
    model = sr.fit("label ~ x * z + h", rows, family="conditional", strata="set")
    link = np.column_stack([rows.x, rows.z, rows.h == "v", rows.x * rows.z]) @ model.coef.to_numpy()
    assert_allclose(model.predict(rows.drop(columns="set"), kind="link"), link, atol=1e-8)
    expected = pd.Series(link).groupby(rows["set"]).transform(softmax)
    assert_allclose(model.predict(chunked(rows)), expected, atol=1e-9)
    assert_allclose(model.predict(dd.from_pandas(rows, npartitions=3)).compute(), expected, atol=1e-9)
    with pytest.raises(sr.StreamregError, match="'set'.*kind=\"link\""):
        model.predict(rows.drop(columns="set"))


def test_a_dask_frame_gives_a_lazy_result_with_its_index(frame, passes):
    model, rows = sr.fit("kind ~ x + g", frame, family="multinomial"), frame.set_axis(frame.id + 7)
    rows = rows.assign(x=rows.x.mask(rows.id == 2500))
    passes.clear()
    lazy = dd.from_pandas(rows, npartitions=4)
    table, classes = model.predict(lazy), model.predict(lazy, kind="class", where=[("id", ">", 1000)])
    assert not passes
    assert list(table.columns) == ["prediction_p", "prediction_q", "prediction_r"]
    assert_allclose(table.compute(), model.predict(rows))
    found = classes.compute()
    assert list(found.index) == list(rows.index[1001:])
    assert found.fillna("-").tolist() == [label or "-" for label in model.predict(rows, kind="class")[1001:]]


def test_no_rows_give_an_empty_array(frame):
    assert sr.fit("y ~ x + g", frame).predict(frame[:0], interval="confidence").shape == (0, 3)


@pytest.mark.parametrize(
    ("fitted", "options", "message"),
    [
        ({}, {"kind": "class"}, "no classes"),
        ({}, {"kind": "probability"}, "`kind`"),
        ({}, {"unseen": "skip"}, "`unseen`"),
        ({}, {"keep": ["id"]}, "`out`"),
        ({"penalty": sr.Ridge(1)}, {"interval": "confidence"}, "no standard errors"),
        ({"family": "poisson"}, {"interval": "prediction"}, "Gaussian"),
    ],
)
def test_options_that_do_not_suit_are_refused(frame, fitted, options, message):
    model = sr.fit("count ~ x", frame, **fitted)
    with pytest.raises(sr.StreamregError, match=message):
        model.predict(frame, **options)


def test_a_text_column_of_nothing_but_nan_is_missing():
    fitted = sr.fit("y ~ g", pd.DataFrame({"y": [1.0, 2, 4], "g": ["a", "a", "b"]}))
    blank = pd.DataFrame({"y": [1.0], "g": [np.nan]})
    assert np.isnan(fitted.predict(blank)).all() and blank["g"].dtype == float
    with pytest.warns(sr.StreamregWarning):
        assert fitted.update(blank).stats["n_dropped"] == 1
