"""Every family and link in the registry, against finite differences."""

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg.design.block import Block, Columns
from streamreg.families import families, resolve_family
from streamreg.families.base import Outcome

N, STEP = 24, 1e-5


def every_family():
    for name, kind in families().items():
        bases = [kind(power) for power in (1, 1.5, 2, 2.5)] if kind is sr.Tweedie else [name]
        yield from (resolve_family(base, link) for base in bases for link in kind.links)


@pytest.fixture(params=list(every_family()), ids=lambda family: family.title)
def case(request):
    """A family, rows that suit it, and linear predictors for one model."""
    family, rng = request.param, np.random.default_rng(0)
    predictors = family.predictors(Outcome(classes=(0, 1, 2)))
    y = rng.integers(0, max(predictors, 2), N).astype(float) if family.labelled else rng.gamma(2.0, size=N)
    extra = {"groups": np.arange(N) // 6} if family.grouped else {"weights": rng.random(N) + 0.5}
    block = Block(Columns.of([], N), np.empty((N, 0), np.int32), y=y, **extra)
    return family, block, rng.normal(size=(N, predictors, 1)) * 1.5


def differences(family, block, eta):
    """Of the loss and of its slope, in each linear predictor: the gradient and the Hessian."""
    steps = STEP * np.eye(eta.size).reshape(*eta.shape[:2], eta.size)
    (above, slope_above), (below, slope_below) = (family.evaluate(eta + s, block) for s in (steps, -steps))
    return (above - below) / (2 * STEP), (slope_above - slope_below).reshape(eta.size, -1) / (2 * STEP)


def test_gradient(case):
    family, block, eta = case
    slope = family.evaluate(eta.copy(), block)[1]
    np.testing.assert_allclose(slope.ravel(), differences(*case)[0], rtol=1e-6, atol=1e-6)


def test_curvature(case):
    family, block, eta = case
    if family.grouped:
        hessian = family.hessian(eta[:, :, 0], block, np.eye(N))
    else:
        bends = family.curvature(eta[:, :, 0], block.y) * block.weights[:, None]
        contrasts = family.contrasts(eta.shape[1])
        hessian = np.einsum("ij,ic,ck,cl->ikjl", np.eye(N), bends, contrasts, contrasts).reshape(eta.size, -1)
    np.testing.assert_allclose(hessian, differences(*case)[1], rtol=1e-6, atol=1e-7)


def test_information_is_the_curvature_at_the_mean(case):
    family, _, eta = case
    eta = eta[:, :, 0]
    expected = family.curvature(eta, family.mean(eta)[:, 0])
    np.testing.assert_allclose(family.information(eta), expected, rtol=1e-7, atol=1e-12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_tails_are_finite(case):
    family, block, eta = case
    assert all(np.isfinite(part).all() for part in family.evaluate(1e3 * eta, block))


@pytest.mark.filterwarnings("ignore:.*link")
def test_inverse_gaussian_against_statsmodels(budget):
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(1)
    x = rng.normal(size=40_000)
    y = rng.wald(np.exp(0.5 + 0.3 * x), 4.0)
    model = sr.fit("y ~ x", pa.table({"x": x, "y": y}), family="inverse_gaussian")
    family = sm.families.InverseGaussian(sm.families.links.Log())
    theirs = sm.GLM(y, sm.add_constant(x), family).fit(tol=1e-13)
    assert (np.abs(model.coef - theirs.params) < 1e-4 * theirs.bse).all()
    np.testing.assert_allclose(model.table().std_error, theirs.bse, rtol=1e-4)
    assert model.stats["deviance"] == pytest.approx(theirs.deviance, rel=1e-9)
    at_deviance = family.loglike(y, theirs.mu, scale=theirs.deviance / len(y))
    assert model.stats["loglik"] == pytest.approx(at_deviance, rel=1e-9)
