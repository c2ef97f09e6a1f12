"""Plots show the model's numbers."""

import numpy as np
import pytest
from matplotlib import pyplot

import streamreg as sr


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("penalty", [sr.Lasso(), sr.Lasso([1, 0.1, 0]), sr.BestSubset()], ids=str)
def test_cv(rows, penalty):
    model = sr.fit("y ~ x + z + g + w", rows, penalty=penalty)
    ax, cv = model.plot("cv"), model.cv
    points, _, (bars,) = ax.containers[0]
    np.testing.assert_allclose(points.get_xydata().astype(float), np.column_stack([cv.index, cv["mean"]]))
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * cv["std_error"])
    assert ax.lines[-2].get_xdata()[0] == cv["mean"].idxmin()
    (top,) = ax.child_axes
    assert [int(tick.get_text()) for tick in top.get_xticklabels()] == list(cv["nonzero"][top.get_xticks()])


def test_path_is_standardised_and_names_stay_text(rows):
    rows = rows.rename(columns={"x": r"_$\bad$"})
    model = sr.fit(r"y ~ `_$\bad$`", rows, penalty=sr.Lasso())
    ax = model.plot("path")
    ax.figure.canvas.draw()
    expected = model.path[r"_$\bad$"] * rows[r"_$\bad$"].std(ddof=0)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert ax.get_legend().get_texts()[0].get_text() == r"_\$\bad\$"


def test_coef_shows_odds_ratios_on_the_given_axes(rows):
    model, (_, ax) = sr.fit("hit ~ x + g", rows, family="binomial"), pyplot.subplots()
    assert model.plot("coef", ax=ax) is ax
    odds = model.odds_ratios()[1:]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(odds.index)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), odds["odds_ratio"])
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], odds[["conf_low", "conf_high"]]
    )
    assert ax.get_xscale() == "log"


def test_coef_of_a_multinomial(rows):
    ax = sr.fit("label ~ x + z", rows, family="multinomial").plot("coef")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["mid", "top"]


def test_loss(rows):
    ax = sr.fit("y ~ x", rows, solver=sr.SGD(epochs=3)).plot("loss")
    assert list(ax.lines[0].get_xdata()) == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "message"), [("cv", "penalised"), ("loss", "SGD"), ("qq", "data"), ("pie", "one of")]
)
def test_a_refusal_leaves_no_figure(rows, kind, message):
    with pytest.raises(sr.OptionError, match=message):
        sr.fit("y ~ x", rows).plot(kind)
    assert not pyplot.get_fignums()
