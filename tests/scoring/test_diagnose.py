"""Diagnostics against statsmodels, on new rows too, and the plots that go with them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import streamreg as sr


def expected_tests(rows, fit, weights=1.0, constant=True):
    x = np.column_stack([np.ones(len(rows)), rows.x, rows.z, pd.get_dummies(rows.g, drop_first=True)]).astype(
        float
    )
    x = x if constant else x[:, :3]
    errors, terms = (rows.y - fit) * np.sqrt(weights), x[:, int(not constant) :]
    curved = sm.WLS(rows.y, np.column_stack([terms, fit**2, fit**3]), weights).fit()
    return [
        het_breuschpagan(errors, x)[:2],
        jarque_bera(errors)[:2],
        (durbin_watson(errors), stats.norm.cdf(durbin_watson(errors), 2, 2 / np.sqrt(len(rows)))),
        curved.compare_f_test(sm.WLS(rows.y, terms, weights).fit())[:2],
    ]


@pytest.mark.parametrize(
    ("formula", "weights"), [("y ~ x + z + g", None), ("y ~ g + x + z - 1", "w"), ("y ~ x + z - 1", None)]
)
def test_new_rows_match_statsmodels_in_one_pass(frame, chunked, passes, formula, weights):
    model = sr.fit(formula, frame[:1000], weights=weights)
    rows = frame[1000:].assign(y=frame.y + 2 + frame.x / 3)
    expected = expected_tests(rows, model.predict(rows), rows.w if weights else 1.0, "g" in formula)
    passes.clear()
    found = model.diagnose(chunked(rows))
    assert len(passes) == 1
    assert_allclose(found[["statistic", "p_value"]], expected, rtol=1e-7, atol=1e-300)
    assert "do not average zero" in found.reading["reset"]
    assert "Exogeneity cannot be tested" in found.reading["reset"]


def test_units_and_offsets_change_nothing(frame, chunked):
    expected = sr.fit("y ~ x + z", frame).diagnose(frame).statistic
    rows = frame.assign(y=(frame.y + 1e7) * 1e90, x=frame.x + 1e6, z=frame.z * 1e-12, k=0.1)
    assert_allclose(sr.fit("y ~ k + x + z", rows).diagnose(chunked(rows)).statistic, expected, rtol=1e-6)


def test_frequency_weights_are_repeated_rows(frame):
    repeated = frame.loc[frame.index.repeat(frame.w)]
    expected = sr.fit("y ~ x + g", repeated).diagnose(repeated).drop("durbin_watson")
    found = sr.fit("y ~ x + g", frame, weights="w", weight_type="frequency").diagnose(frame)
    pd.testing.assert_frame_equal(found.drop("durbin_watson"), expected)


def test_readings_follow_the_size_of_the_effect():
    random = np.random.default_rng(0)
    x, noise = random.uniform(0, 3, 100_000), random.normal(size=100_001)
    good = pd.DataFrame({"x": x, "y": x + noise[1:]})
    bad = pd.DataFrame({"x": x, "y": 3 * x**2 + x * np.exp((noise[1:] + noise[:-1]) / 2)})
    for rows, grades in [(good, "Negligible"), (bad, ("Moderate", "Strong"))]:
        assert sr.fit("y ~ x", rows).diagnose(rows).reading.str.startswith(grades).all()
    assert sr.fit("y ~ x", good[:12]).diagnose(good[:12]).reading.str.startswith("Within chance").any()


@pytest.mark.parametrize(("formula", "untestable"), [("y ~ 1", 2), ("y ~ h", 1), ("I(2 * x + 1) ~ x", 4)])
def test_what_cannot_be_tested_says_so(frame, formula, untestable):
    found = sr.fit(formula, frame).diagnose(frame)
    assert found.statistic.isna().sum() == found.reading.str.startswith("Cannot").sum() == untestable


@pytest.mark.parametrize(("start", "df"), [(0, 8), (1000, 10)])
def test_hosmer_lemeshow_has_more_freedom_on_new_rows(frame, chunked, start, df):
    model, rows = sr.fit("label ~ x + g", frame[:1000], family="binomial"), frame[start : start + 1000]
    table = pd.DataFrame({"p": model.predict(rows), "y": rows.label == "yes", "n": 1})
    sums = table.groupby(pd.qcut(table.p, 10), observed=True).sum()
    statistic = ((sums.y - sums.p) ** 2 / (sums.p * (1 - sums.p / sums.n))).sum()
    found = model.diagnose(chunked(rows)).loc["hosmer_lemeshow"]
    assert (found.statistic, found.p_value) == pytest.approx((statistic, stats.chi2.sf(statistic, df)))


@pytest.fixture
def drawn(frame, chunked, passes):
    """The points of a plot's longest line."""

    def draw(model, kind):
        passes.clear()
        ax = model.plot(kind, chunked(frame))
        ax.figure.canvas.draw()
        assert len(passes) == 1
        return np.asarray(max((line.get_xydata() for line in ax.lines[::-1]), key=len))

    yield draw
    pyplot.close("all")


def test_plots_of_a_linear_model_show_its_residuals(frame, drawn):
    model = sr.fit("y ~ x + g", frame)
    table = pd.DataFrame({"fit": model.predict(frame), "residual": frame.y - model.predict(frame)})
    points = drawn(model, "residuals")
    assert_allclose(points, table.groupby(pd.qcut(table.fit, len(points)), observed=True).mean(), atol=1e-9)
    normal, found = drawn(model, "qq").T
    assert_allclose(
        found, np.sort(table.residual)[(stats.norm.cdf(normal) * len(table)).astype(int)], atol=1e-9
    )
    with pytest.raises(sr.StreamregError, match="no 'roc' plot"):
        drawn(model, "roc")


def test_plots_of_a_classifier_show_its_ranking_and_calibration(frame, drawn):
    model = sr.fit("label ~ x + g", frame, family="binomial")
    table = pd.DataFrame({"p": model.predict(frame), "y": frame.label == "yes"})
    assert metrics.auc(*drawn(model, "roc").T) == pytest.approx(
        metrics.roc_auc_score(table.y, table.p), abs=1e-4
    )
    assert_allclose(drawn(model, "calibration"), table.groupby(pd.qcut(table.p, 20), observed=True).mean())
