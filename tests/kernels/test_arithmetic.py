"""The vector kernels against NumPy, at every size around the edges of their blocks."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from streamreg.design.block import NONE, Columns
from streamreg.families.multinomial import Multinomial
from streamreg.kernels import gram
from streamreg.kernels.logit import logit_deviances, logit_losses
from streamreg.kernels.products import multiply


@pytest.mark.parametrize(("rough", "digits"), [(False, 1e-13), (True, 1e-6)])
def test_cross_products(rough, digits):
    rng = np.random.default_rng(0)
    for p, n in [*((p, 37) for p in range(10)), (5, 1), (6, 256), (7, 513), (35, 1100), (133, 300)]:
        x, anchor, weights = rng.normal(size=(p, n)), rng.normal(size=p), rng.random((2, n))
        columns = Columns.of_matrix(x)
        z = np.vstack([np.ones(n), x - anchor[:, None]])
        found = np.ones((2, p + 1, p + 1))
        gram.add_dense(columns.addresses, n, anchor, weights, found, rough)
        np.testing.assert_allclose(found, 1 + (z * weights[:, None]) @ z.T, rtol=0, atol=10 * n * digits)
        assert (found == found.transpose(0, 2, 1)).all()


def test_products_write_nothing_beside_their_result():
    rng = np.random.default_rng(1)
    for rows, inner, width in [*((7, 3, w) for w in range(1, 42)), *((r, 130, 101) for r in range(14))]:
        left, right = rng.normal(size=(inner, 2 * rows)).T[::2], rng.normal(size=(inner, width))
        space = np.full((rows + 2, width), np.nan)
        multiply(left, right, space[1:-1])
        multiply(np.ascontiguousarray(left), right, space[1:-1], add=True)
        np.testing.assert_allclose(space[1:-1], 2 * left @ right, rtol=0, atol=1e-12)
        assert np.isnan(space[[0, -1]]).all()


@pytest.mark.parametrize("y", [0.0, 1.0])
def test_the_logistic_loss_keeps_its_digits_in_the_tails(y):
    eta = np.concatenate([np.linspace(-700, 700, 4001), np.linspace(-3, 3, 4001), [1e-300, -1e300, 1e300]])[
        None
    ]
    slopes, loss, against = np.empty_like(eta), np.zeros(eta.size), eta * (1 - 2 * y)
    logit_losses(eta, np.array([y]), np.array([3.0]), slopes, loss)
    np.testing.assert_allclose(loss, 3 * np.logaddexp(0, against[0]), rtol=1e-15)
    np.testing.assert_allclose(slopes, 3 * (1 - 2 * y) * expit(against), rtol=1e-15)
    logit_deviances(eta, np.array([y]), 11.0, slopes)
    np.testing.assert_allclose(slopes, 2 * np.logaddexp(0, against.clip(-11, 11)), rtol=1e-15)


def test_the_logistic_loss_of_one_model_and_of_nan():
    rng = np.random.default_rng(2)
    eta, y, slopes, loss = rng.normal(size=(5000, 1)), rng.random(5000), np.empty((5000, 1)), np.zeros(1)
    logit_losses(eta, y, NONE, slopes, loss)
    assert loss[0] == pytest.approx((np.logaddexp(0, eta[:, 0]) - y * eta[:, 0]).sum(), rel=1e-13)
    np.testing.assert_allclose(slopes[:, 0], expit(eta[:, 0]) - y, rtol=0, atol=1e-15)
    eta[7] = np.nan
    logit_losses(eta, y, NONE, slopes, loss)
    assert np.isnan(loss[0]) and np.isnan(slopes).sum() == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_narrower_vectors(tmp_path):
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "products"]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize("models", [1, 37])
def test_the_softmax_loss(models):
    rng = np.random.default_rng(3)
    eta = rng.normal(size=(50, 4, models)) * np.geomspace(0.1, 1e4, 50)[:, None, None]
    y = rng.integers(4, size=50)
    loss, slope = Multinomial().losses(eta, y.astype(float)[:, None, None])
    np.testing.assert_allclose(
        loss[:, 0], -log_softmax(eta, axis=1)[np.arange(50), y], rtol=1e-14, atol=1e-12
    )
    np.testing.assert_allclose(slope, softmax(eta, axis=1) - np.eye(4)[y][:, :, None], rtol=0, atol=1e-15)
