"""A fit to a few rows saves a pass, and never changes the answer, however unlike the rest they are."""

import numpy as np
import pandas as pd
import pytest

import streamreg as sr
from streamreg import limits

N = 240_000
MIDDLE = slice(N // 2 - 20_000, N // 2 + 40_000)


def make(family="binomial", seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(N, 8)) + 1e4 * (np.arange(8) == 7)).add_prefix("x")
    rows["g"], rows["o"] = rng.choice(list("bcd"), N), rng.normal(0, 0.2, N)
    eta = 0.5 * rows.x0 - 0.3 * rows.x1 + 0.4 * (rows.g == "c")
    rows["y"] = {
        "gaussian": lambda: eta + rng.normal(size=N),
        "binomial": lambda: np.where(eta + rng.logistic(size=N) > 0, "yes", "no"),
        "poisson": lambda: rng.poisson(np.exp(eta + rows.o)),
        "gamma": lambda: rng.gamma(5, np.exp(eta)),
        "multinomial": lambda: (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(N, 3))).argmax(axis=1),
    }[family]()
    return rows


def outside_the_middle(rows, column, value, every=50):
    rows.loc[(rows.index % every == 0) & (rows.index < MIDDLE.start), column] = value
    return rows


UNLIKE = {
    "a new level": lambda rows: outside_the_middle(rows, "g", "z"),
    "a new reference": lambda rows: outside_the_middle(rows, "g", "a"),
    "a column that is constant there": lambda rows: outside_the_middle(rows.assign(x2=0.0), "x2", 1.0),
    "outliers": lambda rows: outside_the_middle(rows, "x0", 300.0, every=5000),
    "another effect": lambda rows: rows.assign(
        x0=rows.x0.where(rows.index.isin(rows.index[MIDDLE]), -rows.x0)
    ),
    "nulls": lambda rows: rows.assign(x3=rows.x3.mask((rows.index >= N // 2) & (rows.index < N // 2 + 9000))),
    "sorted by a column": lambda rows: rows.sort_values("x0"),
    "sorted by the target": lambda rows: rows.sort_values("y"),
    "aliased": lambda rows: rows.assign(x2=rows.x0 - rows.x1),
}


def both(monkeypatch, rows, **options):
    """The exact fit in memory, and the streamed one."""
    exact = sr.fit("y ~ . - o", rows, **options | {"solver": None})
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 2 * limits.MB)
    return exact, sr.fit("y ~ . - o", rows, **options)


def assert_exact(exact, model):
    wanted, found = exact.table(), model.table()
    assert model.aliased == exact.aliased
    assert ((found.estimate - wanted.estimate).abs() / wanted.std_error).max() < 1e-4
    np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=1e-4)
    for name in ("deviance", "null_deviance", "n_rows"):
        assert model.stats[name] == pytest.approx(exact.stats[name], rel=1e-9)


@pytest.mark.parametrize(
    ("family", "options"),
    [("binomial", {"event": "no"}), ("poisson", {"offset": "o"}), ("gamma", {}), ("multinomial", {})],
)
def test_two_passes(write, monkeypatch, family, options):
    exact, model = both(monkeypatch, write(make(family), row_group_size=30_000), family=family, **options)
    assert model.stats["passes"] == 2
    assert_exact(exact, model)


@pytest.mark.parametrize("change", UNLIKE)
def test_rows_unlike_the_rest(write, monkeypatch, change):
    exact, model = both(monkeypatch, write(UNLIKE[change](make()), row_group_size=30_000), family="binomial")
    assert model.stats["passes"] <= (12 if change == "outliers" else 5)
    assert_exact(exact, model)


def test_a_class_that_the_pilot_lacks(monkeypatch):
    assert_exact(
        *both(monkeypatch, outside_the_middle(make("multinomial"), "y", -1, 7), family="multinomial")
    )


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("binomial", {"penalty": sr.Lasso(0.003)}),
        ("poisson", {"offset": "o", "penalty": sr.Ridge(0.01)}),
        ("multinomial", {}),
    ],
)
def test_an_epoch_of_sgd_is_one_pass(monkeypatch, family, options):
    rows = make(family)
    exact, model = both(monkeypatch, rows, family=family, solver=sr.SGD(epochs=1), **options)
    assert model.stats["passes"] == 1
    assert model.stats["null_deviance"] == pytest.approx(exact.stats["null_deviance"], rel=1e-5)
    assert model.stats["deviance"] == pytest.approx(exact.stats["deviance"], rel=1e-4)
    assert model.evaluate(rows)["deviance"] == pytest.approx(exact.stats["deviance"], rel=1e-4)


@pytest.mark.parametrize("change", UNLIKE)
def test_sgd_on_rows_unlike_the_rest(monkeypatch, change):
    rows = UNLIKE[change](make())
    exact, model = both(monkeypatch, rows, family="binomial", solver=sr.SGD(epochs=3))
    assert model.evaluate(rows)["deviance"] < 1.002 * exact.stats["deviance"]


def test_sgd_finds_rare_levels_in_its_one_pass(write, monkeypatch):
    rng = np.random.default_rng(3)
    levels, x = (30_000 * rng.random(800_000) ** 2).astype(int), rng.normal(size=800_000)
    y = x + rng.normal(size=30_000)[levels] + 3 * rng.normal(size=800_000)
    rows = pd.DataFrame({"g": pd.Series(levels).map("user_{:09}".format), "x": x, "y": y})
    centred = rows[["x", "y"]] - rows.groupby("g")[["x", "y"]].transform("mean")
    least = ((centred.y - centred.x * (centred.x @ centred.y) / (centred.x @ centred.x)) ** 2).sum()
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    model = sr.fit("y ~ x + g", write(rows, row_group_size=50_000), solver=sr.SGD(epochs=1))
    assert model.stats["passes"] == 1
    assert list(model.coef.index[2:]) == [f"g[T.{level}]" for level in sorted(set(rows.g))[1:]]
    assert least < model.evaluate(rows)["deviance"] < 1.002 * least


@pytest.mark.parametrize(
    ("columns", "n"), [(12, 100_000), (160, 8000)], ids=["few rows first", "no Hessians"]
)
def test_head_starts_in_memory_end_at_the_optimum(columns, n):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(n, columns)) + rng.normal(size=(n, 1))
    y = x[:, :3].sum(axis=1) / 3 + rng.logistic(size=n) > 1
    model = sr.fit("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), family="binomial")
    x = np.column_stack([np.ones(n), x])
    p = 1 / (1 + np.exp(-x @ model.coef.to_numpy()))
    cov = np.linalg.inv(x.T * (p * (1 - p)) @ x)
    assert np.abs(cov @ (x.T @ (y - p)) / np.sqrt(np.diag(cov))).max() < 1e-9
    np.testing.assert_allclose(model.table().std_error, np.sqrt(np.diag(cov)), rtol=1e-7)
