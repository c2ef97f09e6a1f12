"""Least squares equals a fresh fit, whatever was added, merged and forgotten on the way."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import streamreg as sr
from tests.faults.examples import BASE, error_naming

pytestmark = pytest.mark.filterwarnings("error::streamreg.StreamregWarning")


def batch(rng, n=70):
    """Each batch has some of the levels, and may have a constant `flag` or a `z` that `x` explains."""
    x, g = rng.normal(size=n), rng.choice(rng.choice(list("abcd"), 2, replace=False), n)
    return pd.DataFrame(
        {
            "x": x,
            "z": 2 * x + 1 if rng.random() < 0.6 else rng.normal(size=n),
            "flag": rng.integers(2, size=n) * (rng.random() < 0.3) + 0.1,
            "t": 5_000 + 3 * rng.normal() + rng.normal(size=n),
            "g": g,
            "h": rng.choice(["p", "q"], n),
            "w": rng.uniform(0.5, 2, n),
            "fold": rng.integers(3, size=n) + rng.integers(2),
            "y": x + (g == "b") + rng.normal(size=n),
        }
    )


def assert_same(model, fresh, tolerance=1e-9):
    for got, expected in [(model.table(), fresh.table())] + (
        [(model.cv, fresh.cv), (model.path, fresh.path)] if fresh._result.spec.cv else []
    ):
        pd.testing.assert_frame_equal(got, expected, rtol=tolerance, atol=tolerance)
    for name in ("n_rows", "n_dropped", "df_resid", "deviance", "null_deviance", "loglik", "exact"):
        assert model.stats[name] == pytest.approx(fresh.stats[name], rel=tolerance), name


MODELS = {
    "plain": ("y ~ x + z + flag + g", {}),
    "weighted": ("y ~ flag + x * g + g * h + z", {"weights": "w"}),
    "frequency": ("y ~ g + x + flag - 1", {"weights": "w", "weight_type": "frequency"}),
    "shifted": ("y ~ t * x + t * h", {}),
    "lasso": ("y ~ x + flag + g + t", {"penalty": sr.Lasso(), "cv": sr.CV(column="fold"), "weights": "w"}),
    "ridge_by_row": ("y ~ x + z + flag + g", {"penalty": sr.Ridge([1, 0.1]), "cv": sr.CV(4, seed=3)}),
}


@pytest.mark.parametrize("files_stay", [True, False])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", MODELS)
def test_any_sequence_equals_a_fresh_fit(write, tmp_path, kind, seed, files_stay):
    (formula, options), rng = MODELS[kind], np.random.default_rng(seed)
    held = [write(batch(rng))]
    model = sr.fit(formula, held, **options)
    for step in rng.choice(["update", "merge", "forget", "forget"], 12):
        if step == "forget" and len(held) > 1:
            path = held.pop(rng.integers(len(held)))
            hidden = [] if files_stay else [(one, one.rename(one.with_suffix(".gone"))) for one in held]
            model = model.forget(path)
            for one, gone in hidden:
                gone.rename(one)
        else:
            held.append(path := write(batch(rng)))
            model = (
                sr.merge(sr.fit(formula, path, **options), model) if step == "merge" else model.update(path)
            )
        model.save(tmp_path / "model.srm")
        model = sr.load(tmp_path / "model.srm")
        assert_same(model, sr.fit(formula, held, **options))


@pytest.mark.parametrize("outlier", [1e9, 1e30])
@pytest.mark.parametrize("column", ["x", "y"])
def test_forgetting_an_outlier_refuses_to_lose_digits(column, outlier):
    rng = np.random.default_rng(0)
    good, bad = batch(rng), batch(rng)
    bad.loc[3, column] = outlier
    with error_naming(column, "nine"):
        sr.fit("y ~ x", pd.concat([good, bad])).forget(bad)


def test_digits_lost_over_several_steps_add_up():
    rng = np.random.default_rng(0)
    good, large, larger = (batch(rng).assign(x=rng.normal(size=70) * scale) for scale in (1, 3e2, 1e5))
    model = sr.fit("y ~ x", pd.concat([good, large, larger])).forget(larger).refit(formula="y ~ x")
    with error_naming("x", "nine"):
        sr.merge(sr.fit("y ~ x", good), model).forget(large)


def test_forget_refuses_what_cannot_be_right(write):
    model = sr.fit("y ~ x", BASE)
    with error_naming("every"):
        model.forget(BASE)
    with error_naming("held"):
        model.forget(pa.table({"x": [50.0], "y": [1.0]}))
    with error_naming("position"):
        sr.fit("y ~ x", BASE, penalty=sr.Lasso(), cv=sr.CV(2)).forget(BASE[:1])
    with error_naming("Gaussian"):
        sr.fit("y ~ x", BASE, family="poisson").forget(BASE[:1])


def powers(rng, n):
    t = rng.uniform(10, 11, n)
    return pd.DataFrame({"t": t, "g": rng.choice(list("abc"), n), "y": np.sin(t) + rng.normal(size=n) / 100})


def test_ill_conditioned_model_keeps_its_digits(write):
    rng, formula = np.random.default_rng(0), "y ~ t + I(t**2) + I(t**3) + I(t**4) + g"
    old, new = powers(rng, 200).query("g != 'a'"), powers(rng, 100)
    first, fresh = sr.fit(formula, old), sr.fit(formula, pd.concat([old, new]))
    assert_same(first.update(new), fresh, 1e-6)
    assert_same(sr.merge(first, sr.fit(formula, new)), fresh, 1e-6)
    assert_same(sr.fit(formula, [write(old), path := write(new)]).forget(path), first, 1e-6)
    with error_naming("nine"):
        fresh.forget(new)


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cov": sr.Cluster("fold")}])
def test_robust_covariance_rereads_or_says_why_not(write, options):
    rng = np.random.default_rng(0)
    old, new = batch(rng), batch(rng)
    model = sr.fit("y ~ x", path := write(old), **options)
    fresh = sr.fit("y ~ x", pd.concat([old, new]), **options)
    assert_same(model.update(new), fresh)
    path.unlink()
    blind = model.update(new)
    assert list(blind.table()) == ["estimate"] and path.name in str(blind.summary()).replace("\n", "")
    np.testing.assert_allclose(blind.coef, fresh.coef)


def test_absolute_error_rereads_or_warns(write):
    rng, options = np.random.default_rng(0), {"penalty": sr.Lasso(), "cv": sr.CV(metric="mae")}
    old, new = write(batch(rng)), write(batch(rng))
    model = sr.fit("y ~ x + g", old, **options)
    assert_same(model.update(new), sr.fit("y ~ x + g", [old, new], **options))
    old.unlink()
    with pytest.warns(sr.StreamregWarning, match="'mae' needs the rows"):
        assert model.update(new).stats["n_rows"] == 140


def test_forget_with_folds_by_chunk_reads_what_stays(write):
    rng, options = np.random.default_rng(0), {"penalty": sr.Lasso(), "cv": sr.CV(3, unit="chunk")}
    old, new = (write(batch(rng), row_group_size=10) for _ in range(2))
    assert_same(sr.fit("y ~ x", [old, new], **options).forget(new), sr.fit("y ~ x", old, **options))


def test_merge_wants_one_question():
    rows = batch(np.random.default_rng(0))
    first = sr.fit("y ~ x + g:h", rows)
    assert_same(sr.merge(first, sr.fit("y~h:g+x", rows)), first.update(rows))
    with error_naming("z"):
        sr.merge(first, sr.fit("y ~ x + g:h + z", rows))
    with error_naming("weights"):
        sr.merge(first, sr.fit("y ~ x + g:h", rows, weights="w"))
    with error_naming("x", "edges"):
        sr.merge(sr.fit("y ~ bin(x, 3)", rows), sr.fit("y ~ bin(x, 3)", rows[:30]))


def test_update_keeps_edges_reference_and_filter():
    rng = np.random.default_rng(0)
    old, new = batch(rng).assign(g=list("bc") * 35), batch(rng).assign(g=list("ab") * 35)
    where = pc.field("w") < 1.8
    model = sr.fit("y ~ bin(x, 2) + C(g, ref='c')", old, where=where)
    formula = f"y ~ bin(x, [{float(model.bins['x'][0])!r}]) + C(g, ref='c')"
    assert_same(model.update(new), sr.fit(formula, pd.concat([old, new]), where=where))
