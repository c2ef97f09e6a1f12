"""`Model` is an immutable value, and says why a member does not apply."""

import pickle
import subprocess
import sys
from operator import attrgetter, methodcaller

import numpy as np
import pandas as pd
import pytest

import streamreg as sr

ROWS = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4, 7], "g": list("ababab")})


def test_it_cannot_be_changed():
    model = sr.fit("y ~ x + g", ROWS, penalty=sr.Lasso(), cv=sr.CV(folds=2))
    for read in (*map(attrgetter, ["coef", "path", "cv"]), methodcaller("table"), methodcaller("vif")):
        before, table = read(model).copy(), read(model)
        table.iloc[:] = -7
        assert read(model).equals(before)
    model.stats.clear()
    assert model.stats["n_rows"] == 6
    with pytest.raises(AttributeError, match="cannot be changed"):
        model.alpha = 1


def test_it_pickles(write):
    path = write(ROWS)
    model = sr.fit("y ~ bin(x, [2.5]) + g", path)
    copy = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(copy.table(), model.table())
    assert (copy.files, copy.bins) == ([str(path)], {"x": [2.5]})
    assert repr(copy) == "<streamreg.Model 'y ~ bin(x, [2.5]) + g': gaussian, 6 rows, 3 terms>"


@pytest.mark.parametrize(
    ("penalty", "read", "message"),
    [
        (None, attrgetter("alpha"), "penalised"),
        (None, attrgetter("path"), "penalised"),
        (None, attrgetter("classes"), "no classes"),
        (None, methodcaller("odds_ratios"), "logit"),
        (sr.Lasso(0.1), attrgetter("cv"), "cross-validated"),
        (sr.Lasso(0.1), attrgetter("alpha_1se"), "cross-validated"),
        (sr.Lasso(0.1), attrgetter("cov"), "mislead"),
        (sr.Lasso(0.1), methodcaller("test", "x"), "mislead"),
        (sr.BestSubset(1), attrgetter("alpha"), "size"),
    ],
)
def test_members_that_do_not_apply(penalty, read, message):
    with pytest.raises(sr.StreamregError, match=message):
        read(sr.fit("y ~ x", ROWS, penalty=penalty))


def test_a_failed_fit_carries_a_model():
    with pytest.raises(sr.ConvergenceError) as raised:
        sr.fit("I(x > 2) ~ x", ROWS, family="binomial")
    assert raised.value.model.coef["x"] > 0
    assert "did not converge" in str(raised.value.model.summary())


def test_merge_takes_models():
    parts = [sr.fit("y ~ x", rows) for rows in (ROWS[:3], ROWS[3:])]
    np.testing.assert_allclose(sr.merge(*parts).coef, np.polyfit(ROWS["x"], ROWS["y"], 1)[::-1])
    with pytest.raises(sr.OptionError, match="got list"):
        sr.merge(parts)


def test_loading_and_summarising_call_no_kernel_and_import_little(tmp_path):
    sr.fit("y ~ x + g", ROWS).save(tmp_path / "m.srm")
    script = (
        "import sys, streamreg.kernels.jit; del streamreg.kernels.jit._compile;"
        "print(streamreg.load('m.srm').summary(), *sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "g[T.b]" in printed
    assert not {"dask", "matplotlib", "pandas"} & set(printed)
