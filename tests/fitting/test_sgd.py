"""SGD against optima that SciPy finds from the objective as documented."""

import _thread
import itertools
import threading

import dask
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import streamreg as sr
from streamreg import limits
from streamreg.families import resolve_family
from streamreg.families.tweedie import PowerFamily
from streamreg.fitting.sgd import losses
from streamreg.kernels.sgd import slopes


@pytest.fixture
def streamed(monkeypatch):
    """Draws of about a thousand rows, so that small data is many times a draw."""
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB // 8)


FAMILIES = {
    "gaussian": {},
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "multinomial": {"family": "multinomial"},
    "poisson": {"family": "poisson"},
    "gamma": {"family": "gamma"},
    "inverse_gaussian": {"family": "inverse_gaussian"},
    "tweedie": {"family": sr.Tweedie(1.5)},
}
# Half the unit deviance.
LOSSES = {
    "gaussian": lambda y, e: (y - e) ** 2 / 2,
    "logit": lambda y, e: np.logaddexp(0, e) - y * e,
    "probit": lambda y, e: -special.log_ndtr((2 * y - 1) * e),
    "cloglog": lambda y, e: np.where(y == 1, -np.log(-np.expm1(-np.exp(e))), np.exp(e)),
    "poisson": lambda y, e: special.xlogy(y, y) - y * e - y + np.exp(e),
    "gamma": lambda y, e: y * np.exp(-e) + e - np.log(y) - 1,
    "inverse_gaussian": lambda y, e: (y * np.exp(-e) - 1) ** 2 / (2 * y),
    "tweedie": lambda y, e: 2 * (np.exp(e / 2) + y * np.exp(-e / 2) - 2 * np.sqrt(y)),
}
FORMULA = "y ~ a + b + c + d + g"
THREE = sr.SGD(epochs=3)


def make(name, n, seed=0, levels=4):
    """Correlated numbers in very different units, a factor, weights and an offset; sorted by the target."""
    rng = np.random.default_rng(seed)
    z = 0.3 * rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    g = rng.integers(levels, size=n)
    eta = z @ [1.0, -0.7, 0.3, 0.0] + np.random.default_rng(1).normal(0, 0.4, levels)[g]
    y = {
        "gaussian": lambda: 100 + 30 * eta + 3 * rng.normal(size=n),
        "multinomial": lambda: (np.outer(eta, [0, 1, -2]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "poisson": lambda: rng.poisson(np.exp(eta + 1)),
        "gamma": lambda: rng.gamma(2, np.exp(eta)),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta / 2), 4),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    }.get(name, lambda: (2 * eta + rng.logistic(size=n) > 1).astype(int))()
    frame = pd.DataFrame((z + np.array([0, 50, -3, 1000])) * [1e-3, 1, 1e4, 10], columns=list("abcd"))
    frame = frame.assign(g=[f"v{k:05}" for k in g], y=y, w=rng.gamma(2, size=n), o=rng.normal(0, 0.3, n))
    return frame.sort_values("y", ignore_index=True)


class Problem:
    """The objective, with dummy columns."""

    def __init__(self, name, frame, penalty=None, weights=None, offset=None, intercept=True):
        dummies = pd.get_dummies(frame["g"], drop_first=intercept, dtype=float)
        self.x = np.column_stack([np.ones((len(frame), int(intercept))), frame[list("abcd")], dummies])
        self.name, self.y, self.intercept = name, frame["y"].to_numpy(), intercept
        self.w = np.ones(len(frame)) if weights is None else frame[weights].to_numpy()
        self.offset = 0.0 if offset is None else frame[[offset]].to_numpy()
        self.l1 = self.l2 = np.zeros(self.x.shape[1])
        if penalty is not None:
            scale = np.sqrt(np.diag(np.cov(self.x.T, aweights=self.w, ddof=0)).clip(0))
            scale = scale if penalty.standardize else np.ones_like(scale)
            factors = [(penalty.factors or {}).get(c, 1) for c in [*"abcd", *"g" * dummies.shape[1]]]
            strength = penalty.alpha * np.array([0] * intercept + factors)
            self.l1, self.l2 = (
                strength * penalty.l1_ratio * scale,
                strength * (1 - penalty.l1_ratio) * scale**2,
            )

    def rows(self, eta):
        if self.name == "multinomial":
            return -special.log_softmax(eta, axis=1)[np.arange(len(eta)), self.y]
        return LOSSES[self.name](self.y, eta[:, 0])

    def loss(self, coef):
        coef = np.nan_to_num(np.asarray(coef)).reshape(self.x.shape[1], -1)
        return np.average(self.rows(self.x @ coef + self.offset), weights=self.w)

    def __call__(self, coef):
        coef = np.nan_to_num(np.asarray(coef)).reshape(self.x.shape[1], -1)
        return self.loss(coef) + (self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2).sum()

    def optimum(self):
        """L-BFGS-B on the positive and negative parts of standardised coefficients."""
        k, p = 3 if self.name == "multinomial" else 1, self.x.shape[1]
        unscale = np.diag(1 / np.where(self.x.std(axis=0) > 0, self.x.std(axis=0), 1))
        if self.intercept:
            unscale[0, 1:] = -(self.x.mean(axis=0) @ unscale)[1:]
        z, l1, l2 = self.x @ unscale, (self.l1 * np.diag(unscale))[:, None], (self.l2 @ unscale**2)[:, None]

        def value_and_gradient(parts):
            up, down = parts.reshape(2, p, k)
            eta, w = z @ (up - down) + self.offset, self.w / self.w.sum()
            slope = (
                np.column_stack([self.rows(eta + h) - self.rows(eta - h) for h in 1e-5 * np.eye(k)]) / 2e-5
            )
            gradient = z.T @ (w[:, None] * slope) + l2 * (up - down)
            value = w @ self.rows(eta) + (l1 * (up + down) + l2 * (up - down) ** 2 / 2).sum()
            return value, np.ravel([l1 + gradient, l1 - gradient])

        options = {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 3000}
        found = optimize.minimize(
            value_and_gradient,
            np.zeros(2 * p * k),
            jac=True,
            bounds=[(0, None)] * (2 * p * k),
            options=options,
        )
        return unscale @ np.subtract(*found.x.reshape(2, p, k))

    def excess(self, model):
        return self(model.coef) / self(self.optimum()) - 1


@pytest.mark.parametrize("name", FAMILIES)
def test_kernel_slopes_are_the_families(name):
    family = resolve_family(FAMILIES[name].get("family", "gaussian"), FAMILIES[name].get("link"))
    rng, y = np.random.default_rng(0), make(name, 400)["y"].to_numpy(float)
    eta = rng.normal(size=(3 if name == "multinomial" else 1, 400)) * rng.choice([0.01, 1, 30], 400)
    weights, found = rng.random(400), np.empty_like(eta)
    link, power, function, _ = losses.with_loss(tuple, family, None, len(eta))
    slopes(link, power, eta, y, weights, found)
    assert not function
    expected = family.losses(np.ascontiguousarray(eta.T)[:, :, None], y[:, None, None])[1][:, :, 0].T
    np.testing.assert_allclose(found, weights * expected, rtol=1e-7, atol=1e-14)


@pytest.mark.parametrize("name", ["probit", "multinomial", "gamma"])
def test_a_loss_that_the_kernel_lacks_is_asked_of_the_family(name, monkeypatch):
    options = {"data": make(name, 2000), "weights": "w", "solver": sr.SGD(epochs=1, batch_size=50)}
    compiled = sr.fit(FORMULA, **options, **FAMILIES[name])
    monkeypatch.setattr(losses, "_COMPILED", ())
    np.testing.assert_allclose(sr.fit(FORMULA, **options, **FAMILIES[name]).coef, compiled.coef, atol=1e-9)


@pytest.mark.parametrize("ending", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_in_a_familys_loss_comes_through_the_kernel(ending, monkeypatch):
    calls = itertools.count()

    def interrupted(family, eta, y, whole=PowerFamily.losses):
        if len(eta) == 7 and next(calls) == 0:
            assert threading.current_thread() is not threading.main_thread()
            if ending is ZeroDivisionError:
                raise ending
            _thread.interrupt_main()
        return whole(family, eta, y)

    monkeypatch.setattr(PowerFamily, "losses", interrupted)
    with pytest.raises(ending):
        sr.fit(FORMULA, make("gamma", 700), family="gamma", solver=sr.SGD(epochs=1, batch_size=7))


@pytest.mark.parametrize("name", FAMILIES)
def test_three_epochs_on_a_few_rows(name):
    frame = make(name, 300)
    model, problem = sr.fit(FORMULA, frame, solver=THREE, **FAMILIES[name]), Problem(name, frame)
    assert abs(problem.excess(model)) < 1e-4
    assert model.stats["deviance"] == pytest.approx(600 * problem.loss(model.coef), rel=1e-8)
    assert (model.stats["exact"], list(model.table())) == (False, ["estimate"])
    assert len(model._result.losses) == 3


@pytest.mark.parametrize("name", FAMILIES)
def test_three_epochs_on_sorted_files_with_weights_and_an_offset(name, streamed, write):
    frame = make(name, 8000)
    more = {"weights": "w", "offset": None if name == "multinomial" else "o"}
    rows, problem = write(frame, files=10), Problem(name, frame, **more)
    model = sr.fit(FORMULA, rows, solver=THREE, **FAMILIES[name], **more)
    assert abs(problem.excess(model)) < 1e-5
    assert model.stats["passes"] == 5
    assert model.stats["deviance"] == pytest.approx(2 * frame["w"].sum() * problem.loss(model.coef), rel=1e-8)
    null = sr.fit("y ~ 1", frame, **FAMILIES[name], **more)
    assert model.stats["null_deviance"] == pytest.approx(null.stats["deviance"], rel=1e-7)


@pytest.mark.parametrize("name", ["gaussian", "logit", "multinomial", "poisson"])
@pytest.mark.parametrize(
    "penalty",
    [sr.Lasso(0.02), sr.Ridge(0.1, factors={"a": 0, "g": 3}), sr.ElasticNet(0.02, standardize=False)],
    ids=["lasso", "ridge", "net"],
)
def test_penalties(name, penalty, budget):
    frame = make(name, 500 if budget == "in_memory" else 4000)
    model = sr.fit(FORMULA, frame, solver=THREE, penalty=penalty, weights="w", **FAMILIES[name])
    problem = Problem(name, frame, penalty, "w")
    best = problem.optimum()
    assert abs(problem(model.coef) / problem(best) - 1) < 1e-4
    if name != "multinomial":
        np.testing.assert_array_equal(model.coef == 0, best[:, 0] == 0)


@pytest.mark.parametrize("penalty", [None, sr.Lasso(0.01)])
def test_no_intercept(penalty):
    frame = make("logit", 2000)
    model = sr.fit(FORMULA + " - 1", frame, family="binomial", solver=THREE, penalty=penalty)
    problem = Problem("logit", frame, penalty, intercept=False)
    assert problem.excess(model) < 1e-4
    assert model.stats["null_deviance"] == pytest.approx(4000 * np.log(2))


@pytest.mark.parametrize("batch_size", [1, 32, 10**9])
def test_batch_sizes(batch_size, budget):
    frame = make("logit", 20_000)
    model = sr.fit(FORMULA, frame, family="binomial", solver=sr.SGD(epochs=6, batch_size=batch_size))
    assert Problem("logit", frame).excess(model) < 1e-5


def test_the_whole_data_as_one_batch_is_gradient_descent():
    """Steps are scaled by the curvature, so each epoch closes `learning_rate` of the gap."""
    frame = make("gaussian", 500)
    model = sr.fit(FORMULA, frame, solver=sr.SGD(epochs=4, batch_size=500, learning_rate=0.25))
    np.testing.assert_allclose(model.coef[1:], (1 - 0.75**4) * sr.fit(FORMULA, frame).coef[1:], rtol=1e-7)
    assert (np.diff(model._result.losses) < 0).all()


def test_the_seed_alone_decides_the_model(streamed, write):
    rows = write(make("logit", 200_000, levels=3000), files=10)

    def fit(threads, seed):
        with dask.config.set(num_workers=threads):
            return sr.fit(FORMULA, rows, family="binomial", solver=sr.SGD(epochs=2, seed=seed)).coef

    np.testing.assert_array_equal(fit(1, 0), fit(3, 0))
    assert not fit(2, 1).equals(fit(2, 0))


@pytest.mark.parametrize("name", ["gaussian", "logit", "poisson"])
@pytest.mark.parametrize(
    "penalty", [sr.Ridge(2e-5, standardize=False), sr.Lasso(2e-3)], ids=["ridge", "lasso"]
)
def test_more_levels_than_the_core_holds(name, penalty, budget):
    frame = make(name, 15_000, levels=500)
    model = sr.fit(FORMULA, frame, solver=THREE, penalty=penalty, **FAMILIES[name])
    exact, problem = sr.fit(FORMULA, frame, penalty=penalty, **FAMILIES[name]), Problem(name, frame, penalty)
    assert abs(problem(model.coef) / problem(exact.coef) - 1) < 2e-3


def test_levels_past_the_exact_solvers_limit(budget):
    frame = make("gaussian", 150_000, levels=30_000)
    model = sr.fit(FORMULA, frame, solver=THREE)
    numbers = frame[[*"abcd", "y"]]
    within = (numbers - numbers.groupby(frame["g"]).transform("mean")).to_numpy()
    best = np.linalg.lstsq(within[:, :4] / within[:, :4].std(axis=0), within[:, 4])[1][0]
    assert 1 - 1e-9 < ((model.predict(frame) - frame["y"]) ** 2).sum() / best < 1.002


def test_a_flag_that_no_sample_would_hold(streamed):
    frame = make("poisson", 60_000).assign(flag=0.0)
    frame.loc[[100, 59_990, 59_999], "flag"] = 1.0
    model, exact = (
        sr.fit(FORMULA + " + flag", frame, family="poisson", solver=s) for s in (sr.SGD(tol=1e-9), None)
    )
    assert model.coef["flag"] == pytest.approx(exact.coef["flag"], abs=0.01)


def test_constant_and_collinear_columns():
    frame = make("gaussian", 300).assign(k=0.1, twice=lambda f: 2 * f["b"] + 1)
    model, exact = (sr.fit("y ~ k + b + twice + g", frame, solver=s) for s in (sr.SGD(tol=1e-12), None))
    assert model.aliased == ["k", "twice"]
    np.testing.assert_allclose(model.coef, exact.coef, rtol=1e-5)
    assert sr.fit("y ~ k + b - 1", frame, solver=THREE, penalty=sr.Ridge(0.1)).coef["k"] == 0


def test_one_epoch_takes_two_passes_and_says_that_its_deviance_is_estimated(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB)
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    frame = make("logit", 60_000)
    model = sr.fit(FORMULA, frame, family="binomial", solver=sr.SGD(epochs=1))
    problem = Problem("logit", frame)
    assert model.stats["passes"] == 2 and "estimated" in str(model.summary())
    assert problem.excess(model) < 1e-4
    assert model.stats["deviance"] == pytest.approx(120_000 * problem.loss(model.coef), rel=1e-4)


def test_a_tolerance_not_reached_raises_with_the_model():
    with pytest.raises(sr.ConvergenceError, match="tol=1e-06 in 3 epoch") as caught:
        sr.fit(FORMULA, make("logit", 300), family="binomial", solver=sr.SGD(3, 1e-6, learning_rate=1e-9))
    assert not caught.value.model.stats["converged"] and np.isfinite(caught.value.model.coef).all()


@pytest.mark.parametrize("name", ["gaussian", "logit", "poisson"])
@pytest.mark.parametrize("rate", [50, 1e200])
def test_divergence_is_an_error(name, rate, budget):
    with pytest.raises(sr.ConvergenceError, match=r"diverged.*learning_rate"):
        sr.fit(FORMULA, make(name, 20_000), solver=sr.SGD(epochs=3, learning_rate=rate), **FAMILIES[name])


def test_separation_is_an_error():
    with pytest.raises(sr.ConvergenceError, match="separation"):
        sr.fit(
            "y ~ x",
            pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 1, 1]}),
            family="binomial",
            solver=sr.SGD(),
        )


def test_start():
    frame = make("poisson", 2000)
    exact, slow = sr.fit(FORMULA, frame, family="poisson"), sr.SGD(epochs=1, learning_rate=1e-6)
    model = sr.fit(FORMULA, frame, family="poisson", solver=slow, start=exact)
    np.testing.assert_allclose(model.coef, exact.coef, rtol=1e-6)
    far = sr.fit(FORMULA, frame.assign(c=frame["c"] / 1e3), family="poisson")
    assert (
        Problem("poisson", frame).excess(sr.fit(FORMULA, frame, family="poisson", solver=THREE, start=far))
        < 1e-4
    )
    with pytest.raises(sr.StreamregError, match="another family"):
        sr.fit(FORMULA, frame, solver=THREE, start=exact)


@pytest.mark.parametrize(("name", "alphas"), [("gaussian", None), ("logit", [0.1, 0.01, 0.001])])
def test_cross_validation_matches_the_exact_solver(name, alphas, budget):
    frame = make(name, 400 if budget == "in_memory" else 5000)
    options = {"penalty": sr.Lasso(alphas), "cv": sr.CV(folds=3), **FAMILIES[name]}
    model, exact = (sr.fit(FORMULA, frame, solver=solver, **options) for solver in (THREE, None))
    np.testing.assert_allclose(model.cv.index, exact.cv.index, rtol=1e-3)
    np.testing.assert_allclose(model.cv["mean"], exact.cv["mean"], rtol=2e-3)
    assert model.stats["passes"] <= 8


def test_too_many_models_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "STATISTIC_BYTES", limits.MB)
    with pytest.raises(sr.StreamregError, match="fewer folds or alphas"):
        sr.fit(FORMULA, make("gaussian", 2000, levels=100), penalty=sr.Lasso(), solver=THREE)


@pytest.mark.parametrize("name", ["gaussian", "logit", "multinomial", "poisson"])
@pytest.mark.parametrize("penalty", [None, sr.Lasso(0.005)])
def test_updates_go_on_training_as_levels_arrive(name, penalty, budget, tmp_path):
    frame = make(name, 6000, levels=6).sample(frac=1, random_state=0)
    early = (frame["g"] != "v00002").to_numpy() & (np.arange(len(frame)) < 2000)
    sr.fit(FORMULA, frame[early], solver=THREE, penalty=penalty, **FAMILIES[name]).save(tmp_path / "m.srm")
    model = sr.load(tmp_path / "m.srm").update(frame[~early][:100]).update(frame[~early][100:])
    problem = Problem(name, frame, penalty)
    assert abs(problem.excess(model)) < 1e-4
    assert model.stats["n_rows"] == 6000 and len(model._result.losses) == 9
    assert model.stats["deviance"] == pytest.approx(12_000 * problem.loss(model.coef), rel=1e-3)
    null = sr.fit("y ~ 1", frame, **FAMILIES[name])
    assert model.stats["null_deviance"] == pytest.approx(null.stats["deviance"], rel=1e-8)


def test_an_update_keeps_the_reference_and_refuses_a_new_class():
    frame = make("multinomial", 3000).assign(y=lambda f: "k" + f["y"].astype(str))
    model = sr.fit(FORMULA, frame[frame["g"] != "v00000"], family="multinomial", solver=THREE)
    updated = model.update(frame[frame["g"] == "v00000"])
    exact = sr.fit(FORMULA, frame, family="multinomial")
    assert "g[T.v00000]" in updated.coef.index
    np.testing.assert_allclose(updated.predict(frame), exact.predict(frame), atol=0.01)
    with pytest.raises(sr.StreamregError, match=r"'maybe'.*fresh fit"):
        model.update(frame[:5].assign(y="maybe"))


def test_a_model_moved_along_its_path_cannot_go_on():
    frame = make("gaussian", 400)
    model = sr.fit(FORMULA, frame, solver=THREE, penalty=sr.Lasso([10, 0.01]), cv=sr.CV(folds=2))
    assert model.update(frame).alpha == model.alpha == 0.01
    with pytest.raises(sr.StreamregError, match="start=model"):
        model.at(10).update(frame)


def test_a_draw_of_only_six_rows_for_each_term(streamed, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 8 * 170 * 1000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 160)) + rng.normal(size=(30_000, 1))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, ::5].sum(axis=1) + rng.normal(size=len(x)))
    model, exact = (sr.fit("y ~ .", frame.sort_values("y"), solver=solver) for solver in (THREE, None))
    assert 1 <= model.stats["deviance"] / exact.stats["deviance"] < 1.002


def test_a_number_far_from_zero_times_many_levels(budget):
    rng = np.random.default_rng(5)
    g, x = rng.integers(600, size=60_000), rng.normal(100, 1, 60_000)
    y = rng.normal(size=600)[g] * (x - 100) + rng.normal(size=600)[g] + rng.normal(size=60_000)
    rows = pd.DataFrame({"x": x, "g": [f"v{k}" for k in g], "y": y})
    least = sum(np.polyfit(part.x - 100, part.y, 1, full=True)[1][0] for _, part in rows.groupby("g"))
    model = sr.fit("y ~ x * g", rows, solver=THREE)
    coef = model.coef
    slope, level = (rows.g.map(lambda v, t=t: coef.get(f"{t}[T.{v}]", 0.0)) for t in ("x:g", "g"))
    by_hand = coef["Intercept"] + level + (coef["x"] + slope) * x
    assert least < ((y - by_hand) ** 2).sum() < 1.002 * least
    np.testing.assert_allclose(model.predict(rows), by_hand, atol=1e-8)
    again = sr.fit("y ~ x * g", rows, solver=sr.SGD(epochs=1), start=model).update(rows)
    assert again.evaluate(rows)["deviance"] < 1.002 * least


@pytest.mark.parametrize("name", ["gamma", "poisson", "tweedie"])
@pytest.mark.parametrize("seed", range(3))
def test_rare_levels_with_large_effects_under_the_log_link(name, seed, budget, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB)
    rng = np.random.default_rng(seed)
    g = (2000 * rng.random(20_000) ** 3).astype(int)
    y = rng.gamma(2, np.exp(rng.normal(0, 2, 2000))[g] / 2)
    rows = pd.DataFrame({"g": [f"v{k}" for k in g], "y": y})
    least = LOSSES[name](y, np.log(rows.groupby("g").y.transform("mean"))).sum()
    model = sr.fit("y ~ g", rows, **FAMILIES[name], solver=THREE)
    assert LOSSES[name](y, model.predict(rows, kind="link")).sum() < 1.002 * least
