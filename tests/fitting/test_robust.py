"""Robust and clustered covariance against statsmodels, and against its definition."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.discrete.conditional_models import ConditionalLogit

import streamreg as sr
from streamreg import limits
from streamreg.data import batches

KINDS = ["HC0", "HC1", "HC3", sr.Cluster("firm")]


def rows(n=1500, levels=4, firms=60):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(3, 2, n), "z": rng.normal(size=n), "w": rng.integers(1, 4, n)})
    data["g"], data["h"] = (rng.integers(k, size=n).astype(str) for k in (levels, 3))
    data["firm"] = rng.integers(firms, size=n)
    data["y"] = data.x + rng.normal(size=firms)[data.firm] + rng.normal(size=n) * np.abs(data.z)
    data["label"] = np.digitize(data.y + rng.logistic(size=n), [2, 4])
    data["event"] = data.label % 2
    return data


def assert_cov(found, expected, relative):
    found, expected = np.asarray(found), np.asarray(expected)
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(found / scale, expected / scale, rtol=0, atol=relative)


def cov_of(model):
    return model._result.cov_in_data_units()


def least_squares_cov(formula, data, kind, model):
    clustered = isinstance(kind, sr.Cluster)
    how = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}} if clustered else {"cov_type": kind}
    names = model._result.layout.names
    return smf.ols(formula, data).fit(**how).cov_params().loc[names, names]


@pytest.fixture(params=["summed", "regrouped"])
def clusters(request, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_CELLS", (2000, 2000))
    if request.param == "regrouped":
        monkeypatch.setattr(limits, "CLUSTER_BYTES", 500)
    return request.param


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("formula", ["y ~ g * x + h + z", "y ~ g + x - 1"])
def test_least_squares_matches_statsmodels(formula, kind, write):
    data = rows()
    model = sr.fit(formula, write(data, files=3), cov=kind)
    assert_cov(cov_of(model), least_squares_cov(formula, data, kind, model), 1e-9)
    assert model._result.passes == 2


@pytest.mark.parametrize("order", ["firm", "x"])
@pytest.mark.parametrize("levels", [4, 90])
def test_clusters_in_any_order(order, levels, clusters, write):
    data, kind = rows(levels=levels, firms=700).sort_values(order), sr.Cluster("firm")
    spoilt = pd.concat([data, data[:9].assign(x=np.nan, firm=-1), data[:9].assign(firm=np.nan)])
    model = sr.fit("y ~ g + h * x", write(spoilt, files=3, row_group_size=200), cov=kind)
    assert_cov(cov_of(model), least_squares_cov("y ~ g + h * x", data, kind, model), 1e-9)
    assert model._result.extra["n_clusters"] == data.firm.nunique()


def test_one_huge_cluster_among_many(monkeypatch):
    monkeypatch.setattr(limits, "CLUSTER_BYTES", 500)
    monkeypatch.setattr(limits, "BUCKET_BYTES", 2**16)
    monkeypatch.setattr(limits, "GROUP_BYTES", 2**16)
    data, kind = rows(40_000, firms=3000), sr.Cluster("firm")
    data.loc[data.z > -0.5, "firm"] = 7
    model = sr.fit("y ~ x + g", data, cov=kind)
    assert_cov(cov_of(model), least_squares_cov("y ~ x + g", data, kind, model), 1e-9)
    assert model._result.passes == 3


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(
    ("target", "family"), [("y", "gaussian"), ("event", "binomial"), ("label", "multinomial")]
)
def test_frequency_weights_are_repeated_rows(target, family, kind):
    data, formula = rows(400), f"{target} ~ x + g"
    weighted = sr.fit(formula, data, family=family, cov=kind, weights="w", weight_type="frequency")
    repeated = sr.fit(formula, data.loc[data.index.repeat(data.w)], family=family, cov=kind)
    free = np.diag(cov_of(repeated)) > 0
    assert_cov(cov_of(weighted)[free][:, free], cov_of(repeated)[free][:, free], 1e-6)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_multinomial_matches_its_scores(kind, clusters):
    data = rows(300, levels=40 if isinstance(kind, sr.Cluster) else 2, firms=200)
    if isinstance(kind, sr.Cluster):
        data = pd.concat([data.assign(label=(data.label + k) % 3 * (data.z > -1)) for k in range(3)] + [data])
    model = sr.fit("label ~ x + g", data, family="multinomial", cov=kind)
    x = smf.ols("label ~ x + g", data)
    x = pd.DataFrame(x.exog, columns=x.exog_names)[model._result.layout.names].to_numpy()
    peer = sm.MNLogit(data.label.to_numpy(), x)
    coef = peer.fit(disp=False).params.ravel("F")
    scores, hessian = peer.score_obs(coef), -peer.hessian(coef)
    n, k = scores.shape
    factor = n / (n - k) if kind == "HC1" else 1
    if isinstance(kind, sr.Cluster):
        scores = pd.DataFrame(scores).groupby(data.firm.to_numpy()).sum().to_numpy()
        factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
    steps = np.linalg.solve(hessian, scores.T).T
    if kind == "HC3":  # One Newton step without each row.
        p = peer.predict(coef.reshape(2, -1).T)[:, 1:]
        own = [np.kron(np.diag(q) - np.outer(q, q), np.outer(row, row)) for q, row in zip(p, x)]
        steps = np.linalg.solve(hessian - np.array(own), scores[:, :, None])[:, :, 0]
    assert_cov(cov_of(model)[x.shape[1] :, x.shape[1] :], factor * steps.T @ steps, 1e-6)
    assert not cov_of(model)[: x.shape[1]].any()


@pytest.mark.parametrize("kind", ["HC0", "HC1", sr.Cluster("firm"), sr.Cluster("set")], ids=str)
def test_conditional_scores_are_by_stratum(kind, clusters, budget, write):
    data = rows(600).assign(set=np.arange(600) // 4, firm=np.arange(600) // 4 % 37)
    data = data[data.groupby("set").event.transform("nunique") == 2].sample(frac=1, random_state=0)
    model = sr.fit("event ~ x + z", write(data, files=3), family="conditional", strata="set", cov=kind)
    peer = ConditionalLogit(data.event, data[["x", "z"]], groups=data.set)
    coef, n = model._result.coef[0], data.set.nunique()
    scores = np.array([peer.score_grp(number, coef) for number in range(n)])
    factor = n / (n - 2) if kind == "HC1" else 1
    if isinstance(kind, sr.Cluster):
        scores = (
            pd.DataFrame(scores).groupby(data.drop_duplicates("set")[kind.column].to_numpy()).sum().to_numpy()
        )
        factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - 2)
    steps = np.linalg.solve(peer.hessian(coef), scores.T)
    assert_cov(cov_of(model), factor * steps @ steps.T, 1e-4)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_an_ill_conditioned_design_keeps_its_digits(kind):
    data = rows(60)
    data["z"] = data.x + 1e-5 * data.z
    exact = np.vectorize(Fraction, otypes=[object])
    x, y = exact(data[["x", "z"]].to_numpy()), exact(data.y.to_numpy())
    (a, b), (_, d) = x.T @ x
    influence = x @ np.array([[d, -b], [-b, a]]) / (a * d - b * b)
    residual = (y - x @ (influence.T @ y)) / (1 - (influence * x).sum(axis=1) * (kind == "HC3"))
    steps = (influence * residual[:, None]).astype(float)
    assert_cov(cov_of(sr.fit("y ~ x + z - 1", data, cov=kind)), steps.T @ steps, 1e-8)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_exact_fits_are_no_error(kind):
    line = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 3, 5, 7], "firm": [1, 2, 1, 2]})
    assert np.abs(cov_of(sr.fit("y ~ x", line, cov=kind))).max() < 1e-25
    assert np.isnan(cov_of(sr.fit("y ~ x", line[:2], cov=kind))).all()


def test_what_has_no_answer_says_so():
    data = rows(200).assign(set=np.arange(200) // 4, one=1)
    with pytest.raises(sr.StreamregError, match="same 'one'"):
        sr.fit("y ~ x", data, cov=sr.Cluster("one"))
    with pytest.raises(sr.StreamregError, match="whole strata"):
        sr.fit("event ~ x", data, family="conditional", strata="set", cov=sr.Cluster("firm"))
    with pytest.raises(sr.StreamregError, match="HC3"):
        sr.fit("event ~ x", data, family="conditional", strata="set", cov="HC3")
    data.loc[0, "g"] = "alone"
    with pytest.warns(sr.StreamregWarning, match="leverage of 1"):
        assert np.isnan(cov_of(sr.fit("y ~ g", data, cov="HC3"))).all()
