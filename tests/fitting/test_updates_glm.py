"""Other families update from a summary while that is accurate, and from their files when it is not."""

import numpy as np
import pandas as pd
import pytest

import streamreg as sr
from scripts.simulate_updates import CASES, errors
from tests.faults.examples import error_naming

FORMULA = "y ~ a + b + c + g"
FAMILIES = {
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "poisson": {"family": "poisson", "offset": "log(t)"},
    "gamma": {"family": "gamma", "weights": "t"},
    "multinomial": {"family": "multinomial"},
    "conditional": {"family": "conditional", "strata": "set"},
}


def batch(seed, family="binomial", n=6_000, levels="bcd", strength=1.0):
    rng = np.random.default_rng(seed)
    x, g, t = rng.normal(size=(n, 3)), rng.choice(list(levels), n), rng.uniform(0.5, 2, n)
    eta = strength * x @ [0.6, -0.4, 0] + 0.3 * (g == "c") - 0.3
    y = {
        "binomial": lambda: np.where(rng.logistic(size=n) < eta, "yes", "no"),
        "poisson": lambda: rng.poisson(t * np.exp(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "multinomial": lambda: (np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "conditional": lambda: np.eye(4)[(eta + rng.gumbel(size=n)).reshape(-1, 4).argmax(axis=1)].ravel(),
    }[family]()
    sets = np.arange(n) // 4 + seed * 10**6
    return pd.DataFrame(
        {"a": 100 + 10 * x[:, 0], "b": x[:, 1], "c": x[:, 2], "g": g, "t": t, "y": y, "set": sets}
    )


def distance(model, fresh, errors=None):
    table = fresh.table()
    errors = table["std_error"] if errors is None else errors
    assert list(model.table().index) == list(table.index)
    return ((model.table()["estimate"] - table["estimate"]).abs() / errors).max()


@pytest.mark.parametrize("kind", FAMILIES)
def test_steady_rows_need_no_files(kind, budget):
    options = FAMILIES[kind]
    parts = [
        batch(0, options["family"]),
        batch(1, options["family"], 24_000, "abcd"),
        batch(2, options["family"]),
    ]
    models = [sr.fit(FORMULA, part, **options) for part in parts]
    fresh = sr.fit(FORMULA, pd.concat(parts), **options)
    for model in (models[0].update(parts[1]).update(parts[2]), sr.merge(*models)):
        assert (
            distance(model, fresh) < 0.1 and model.stats["update_error"] < 0.25 and not model.stats["exact"]
        )
        np.testing.assert_allclose(model.table()["std_error"], fresh.table()["std_error"], rtol=0.01)
        for name in fresh.stats.keys() - {"passes", "exact"}:
            assert model.stats[name] == pytest.approx(fresh.stats[name], abs=0.5, nan_ok=True), name


@pytest.mark.parametrize("kind", ["logit", "poisson", "multinomial", "conditional"])
def test_lasso_is_chosen_again(kind):
    options = FAMILIES[kind]
    parts = [batch(0, options["family"]), batch(1, options["family"], levels="abcd")]
    penalised = options | {"penalty": sr.Lasso(), "cv": sr.CV(5, by="set")}
    models = [sr.fit(FORMULA, part, **penalised) for part in parts]
    fresh = sr.fit(FORMULA, pd.concat(parts), **penalised)
    errors = sr.fit(FORMULA, pd.concat(parts), **options).table()["std_error"]
    for model in (models[0].update(parts[1]), sr.merge(*models)):
        assert distance(model, fresh, errors) < 0.25 and not model.stats["exact"]
        np.testing.assert_allclose(model.cv.index, fresh.cv.index, rtol=0.03)
        np.testing.assert_allclose(model.cv["mean"], fresh.cv["mean"], rtol=0.003)
        best = fresh.cv["mean"].argmin()
        np.testing.assert_allclose(model.cv.iloc[best, :2], fresh.cv.iloc[best, :2], rtol=0.05)


LASSO = {"family": "binomial", "penalty": sr.Lasso(), "cv": sr.CV(5, by="set")}


def test_many_small_updates_keep_the_spread_between_folds():
    parts = [batch(0), *(batch(seed, n=200) for seed in range(1, 21))]
    model, fresh = sr.fit(FORMULA, parts[0], **LASSO), sr.fit(FORMULA, pd.concat(parts), **LASSO)
    for part in parts[1:]:
        model = model.update(part)
    best = fresh.cv["mean"].argmin()  # Its standard error decides the rule "1se".
    assert model.cv["std_error"].iloc[best] == pytest.approx(fresh.cv["std_error"].iloc[best], rel=0.02)


def test_other_points_of_an_updated_path_have_their_own_error(tmp_path):
    old, new = batch(0, n=20_000), batch(1, n=20_000, strength=1.25)
    model = sr.fit(FORMULA, old, **LASSO).update(new)
    alpha, both = model.path.index[12], pd.concat([old, new])
    with pytest.warns(sr.StreamregWarning, match="start=model"):
        strong = model.at(alpha)
    fresh = sr.fit(FORMULA, both, family="binomial", penalty=sr.Lasso(alpha))
    made = distance(strong, fresh, sr.fit(FORMULA, both, family="binomial").table()["std_error"])
    assert model.stats["update_error"] < 0.25 < made < strong.stats["update_error"]
    assert str(strong.summary()).count("Earlier rows") == 1
    strong.save(tmp_path / "strong.srm")
    back = sr.load(tmp_path / "strong.srm").at("min")
    assert back.stats["update_error"] == pytest.approx(model.stats["update_error"], abs=0.01)


@pytest.mark.parametrize("penalty", [sr.Ridge(0.05), sr.BestSubset(), sr.ElasticNet([0.1, 0.001])])
def test_other_penalties(penalty, budget):
    old, new = batch(0), batch(1, n=24_000, levels="bcde")
    options = {
        "family": "binomial",
        "penalty": penalty,
        "cv": sr.CV(4, by="set") if penalty.needs_cv else None,
    }
    errors = sr.fit(FORMULA, pd.concat([old, new]), family="binomial").table()["std_error"]
    model = sr.fit(FORMULA, old, **options).update(new)
    fresh = sr.fit(FORMULA, pd.concat([old, new]), **options)
    assert distance(model, fresh, errors) < 0.1


@pytest.mark.parametrize("penalty", [None, sr.Lasso(0.002)])
@pytest.mark.parametrize("way", ["file", "memory", "merge"])
def test_drift_takes_the_exact_route(write, way, penalty):
    old, new, options = batch(0), batch(1, strength=4), {"family": "binomial", "penalty": penalty}
    model, data = sr.fit(FORMULA, path := write(old), **options), new if way == "memory" else write(new)

    def updated(**more):
        return (
            sr.merge(model, sr.fit(FORMULA, data, **options), **more)
            if way == "merge"
            else model.update(data, **more)
        )

    fresh = sr.fit(FORMULA, pd.concat([old, new]), **options)
    errors = sr.fit(FORMULA, pd.concat([old, new]), family="binomial").table()["std_error"]
    assert updated().stats["exact"] and distance(updated(), fresh, errors) < 1e-3
    path.unlink()
    with error_naming(path.name, "approximate=True"):
        updated()
    rough = updated(approximate=True)
    assert rough.stats["update_error"] > 0.25 and distance(rough, fresh, errors) > 0.25


@pytest.mark.parametrize("case", [case for case in CASES if "30" in case.name], ids=lambda case: case.name)
def test_error_adds_up_over_many_small_updates(case):
    made, estimated = errors(case, 0)
    assert (made > 0.25) == (estimated > 0.25) == (case.drift > 0)


def test_drift_in_one_rare_level_is_caught():
    old, new = batch(0, n=20_000), batch(1, n=20_000)
    for rows, events in ((old, 4), (new, 50)):
        rows.loc[:59, "g"], rows.loc[:59, "y"] = "rare", ["yes"] * events + ["no"] * (60 - events)
    with error_naming("approximate=True"):
        sr.fit(FORMULA, old, family="binomial").update(new)


def test_new_level_without_events_is_separation():
    new = batch(1)
    new.loc[:9, ["g", "y"]] = "rare", "no"
    with error_naming("separation", "g[T.rare]", kind=sr.ConvergenceError):
        sr.fit(FORMULA, batch(0), family="binomial").update(new)


def test_aliasing_ends():
    old, new = batch(0).assign(c=lambda rows: 2 * rows.b), batch(1)
    model = sr.fit(FORMULA, old, family="binomial")
    assert model.update(batch(2).assign(c=lambda rows: 2 * rows.b)).aliased == ["c"]
    assert distance(model.update(new), sr.fit(FORMULA, pd.concat([old, new]), family="binomial")) < 0.1


def test_level_that_leaves_the_pool_needs_the_rows(write):
    formula, old, new = "y ~ b + C(g, min_count=900)", batch(0, levels="bbbbcccccxy"), batch(1, levels="bcx")
    fresh = sr.fit(formula, pd.concat([old, new]), family="binomial")
    assert distance(sr.fit(formula, write(old), family="binomial").update(new), fresh) < 1e-3
    with error_naming("min_count", "memory"):
        sr.fit(formula, old, family="binomial").update(new)


def test_strata_cut_by_an_update_are_joined_again(write):
    rows, options = batch(0, "conditional"), FAMILIES["conditional"]
    late = rows.index % 40 == 0
    model = sr.fit(FORMULA, write(rows[~late]), **options).update(rows[late])
    assert distance(model, sr.fit(FORMULA, rows, **options)) < 1e-3


def test_sgd_goes_on_training_but_does_not_merge(write):
    model = sr.fit(FORMULA, write(batch(0)), family="binomial", solver=sr.SGD(epochs=2))
    updated = model.update(path := write(batch(1))).update(path)
    assert (updated.stats["n_rows"], len(updated.files)) == (12_000, 2)
    with error_naming("SGD"):
        sr.merge(model, model)
