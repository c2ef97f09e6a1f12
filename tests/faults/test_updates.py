"""Adding, merging and forgetting rows."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamreg as sr
from tests.faults.examples import BASE, assert_coef, error_naming, logistic_rows


def assert_same(model, fresh):
    pd.testing.assert_frame_equal(model.table(), fresh.table(), rtol=1e-9, atol=1e-9)
    assert model.stats["n_rows"] == fresh.stats["n_rows"]
    assert model.stats["deviance"] == pytest.approx(fresh.stats["deviance"], rel=1e-9)


def test_update_merge_and_forget(write):
    first, last = write(BASE[:3]), write(BASE[3:])
    early = sr.fit("y ~ x", first)
    for model in [early.update(last), sr.merge(early, sr.fit("y ~ x", last))]:
        assert_coef(model, {"Intercept": 1.4, "x": 0.8})
        assert_coef(model.forget(last), {"Intercept": 1.5, "x": 0.5})
    assert_coef(early, {"Intercept": 1.5, "x": 0.5})


def batch(seed, levels, aliased=False):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=60), np.resize(list(levels), 60)
    z = 2 * x + 1 if aliased else rng.normal(size=60)
    return {
        "x": x,
        "z": z,
        "g": g,
        "y": x + (g == "m") + rng.normal(size=60),
        "fold": rng.integers(4, size=60),
    }


CHANGES = {
    "level_comes": (batch(0, "bm"), batch(1, "mt")),
    "reference_changes": (batch(0, "mt"), batch(1, "am")),
    "aliasing_ends": (batch(0, "bm", aliased=True), batch(1, "bm")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_update_equals_a_fresh_fit(write, change):
    old, new = map(write, CHANGES[change])
    before, added, both = (sr.fit("y ~ x + z + g", rows) for rows in (old, new, [old, new]))
    assert_same(before.update(new), both)
    assert_same(sr.merge(added, before), both)
    assert_same(both.forget(new), before)
    assert_same(both.forget(old), added)


@pytest.mark.parametrize("change", ["level_comes", "reference_changes"])
def test_update_chooses_the_lasso_again(write, change):
    old, new = map(write, CHANGES[change])
    before, both = (
        sr.fit("y ~ .", rows, penalty=sr.Lasso(), cv=sr.CV(column="fold")) for rows in (old, [old, new])
    )
    for model, fresh in [(before.update(new), both), (both.forget(new), before)]:
        assert model.alpha == pytest.approx(fresh.alpha, rel=1e-9)
        pd.testing.assert_frame_equal(model.cv, fresh.cv, rtol=1e-9, atol=0)
        pd.testing.assert_frame_equal(model.path, fresh.path, rtol=1e-9, atol=1e-9)


def test_update_counts_no_row_twice(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(BASE[:3], "daily/monday.parquet")
    model = sr.fit("y ~ x", "daily")
    write(BASE[3:], "daily/tuesday.parquet")
    model.update("daily").save("model.srm")
    model = sr.load("model.srm").update(tmp_path / "daily")
    model = model.update(shutil.copytree("daily", "moved"))
    assert_coef(model, {"Intercept": 1.4, "x": 0.8})
    assert (model.stats["n_rows"], len(model.files)) == (5, 2)


def test_update_always_counts_rows_in_memory():
    assert sr.fit("y ~ x", BASE).update(BASE).stats["n_rows"] == 10


def test_update_refuses_a_rewritten_file(write):
    path = write(BASE, "daily/monday.parquet")
    model = sr.fit("y ~ x", path.parent)
    write({"x": BASE["x"], "y": [1.0, 2, 3, 5, 4]}, "daily/monday.parquet")
    with error_naming("monday.parquet"):
        model.update(path.parent)


def test_update_by_merge_or_forget_checks_the_files_held(write):
    held, other = write(BASE[:3], "held.parquet"), write(BASE[3:], "other.parquet")
    model = sr.fit("y ~ x", held)
    with error_naming("other.parquet"):
        model.forget(other)
    with error_naming("held.parquet"):
        sr.merge(model, sr.fit("y ~ x", [held, other]))


def test_update_of_a_logistic_model_needs_no_old_files(write, budget):
    rng = np.random.default_rng(7)
    first, *later = batches = [pa.table(logistic_rows(rng, 40_000)) for _ in range(4)]
    path = write(first)
    model = sr.fit("y ~ .", path, family="binomial")
    for rows in later:
        path.unlink()
        path = write(rows)
        model = model.update(path)
    fresh = sr.fit("y ~ .", pa.concat_tables(batches), family="binomial")
    assert (model.stats["n_rows"], model.stats["exact"]) == (160_000, False)
    assert ((model.coef - fresh.coef).abs() <= 0.25 * fresh.table()["std_error"]).all()
