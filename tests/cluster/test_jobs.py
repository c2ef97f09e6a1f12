"""Every job gives on a cluster what it gives on local threads."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import streamreg as sr
from streamreg import limits
from streamreg.passes.regroup import shuffle
from tests.cluster.checks import TERMS, assert_close, assert_same, on_workers

STRATA = {"family": "conditional", "strata": "stratum"}
FITS = {
    "least_squares": ("gaussian", {"weights": "y_gamma", "where": [("part", "=", 1)]}),
    "lasso": ("gaussian", {"penalty": sr.Lasso()}),
    "ridge_by_chunk": ("gaussian", {"penalty": sr.Ridge(), "cv": sr.CV(4, unit="chunk")}),
    "elastic_net_mae": ("gaussian", {"penalty": sr.ElasticNet(), "cv": sr.CV(by="stratum", metric="mae")}),
    "best_subset": ("gaussian", {"penalty": sr.BestSubset()}),
    "hc3": ("gaussian", {"cov": "HC3"}),
    "few_clusters": ("gaussian", {"cov": sr.Cluster("y_poisson")}),
    "logit": ("binomial", {}),
    "probit": ("binomial", {"link": "probit", "cov": "HC1"}),
    "multinomial": ("multinomial", {"cov": sr.Cluster("stratum")}),
    "poisson": ("poisson", {"offset": "log(y_gamma) / 10"}),
    "gamma": ("gamma", {}),
    "tweedie": ("tweedie", {"family": sr.Tweedie(1.5)}),
    "logit_lasso": ("binomial", {"penalty": sr.Lasso([0.02, 0.005, 0.001]), "cv": sr.CV(3)}),
    "logit_auc": ("binomial", {"penalty": sr.Ridge([0.1, 0.001]), "cv": sr.CV(3, metric="auc")}),
    "logit_subset": ("binomial", {"penalty": sr.BestSubset(2)}),
    "conditional_lasso": ("conditional", STRATA | {"penalty": sr.Lasso([0.01, 0.001]), "cv": sr.CV(3)}),
}


def fit(name, data, **access):
    family, options = FITS[name]
    return sr.fit(f"y_{family} ~ {TERMS}", data, **{"family": family} | options, **access)


@pytest.mark.parametrize("name", FITS)
def test_streamed_fits(name, folder, client, streamed):
    with on_workers(client):
        assert_same(fit(name, folder, client=client), fit(name, folder))


def test_a_fit_that_keeps_its_rows_and_bins_them(folder, client):
    def binned(**access):
        return sr.fit("y_binomial ~ bin(x0, 5) + x1 * g0", folder, family="binomial", **access)

    with on_workers(client):
        assert_same(binned(client=client), binned())


@pytest.mark.parametrize("order", ["natural", "scattered"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_strata_are_regrouped(order, cov, folders, client, monkeypatch):
    def conditional(**access):
        return sr.fit(f"y_conditional ~ {TERMS}", folders[order], **STRATA, cov=cov, **access)

    exact = conditional().table()
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB // 2)
    with on_workers(client):
        model = conditional(client=client)
    assert_same(model, conditional())
    assert ((model.coef - exact.estimate).abs() < 1e-4 * exact.std_error).all()


@pytest.mark.parametrize("kind", ["files", "dask", "pandas"])
def test_many_clusters_are_shuffled_in_rounds(kind, folder, client, monkeypatch):
    frame = pd.read_parquet(folder)
    data = {"files": folder, "pandas": frame, "dask": dd.from_pandas(frame, npartitions=5)}[kind]
    summed = sr.fit(f"y_gaussian ~ {TERMS}", folder, cov=sr.Cluster("stratum"))
    monkeypatch.setattr(limits, "CLUSTER_BYTES", 1000)
    monkeypatch.setattr(limits, "BUCKET_BYTES", limits.MB // 4)
    monkeypatch.setattr(shuffle, "FAN_OUT", 4)
    with on_workers(client):
        model = sr.fit(f"y_gaussian ~ {TERMS}", data, cov=sr.Cluster("stratum"), client=client)
    assert_close(model.table(), summed.table())
    assert model.stats["n_clusters"] == summed.stats["n_clusters"] == 8000


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_sgd_keeps_its_accuracy(family, folder, client, streamed):
    formula = f"y_{family} ~ {TERMS}"
    with on_workers(client):
        model = sr.fit(formula, folder, family=family, solver=sr.SGD(epochs=3), client=client)
    assert (
        model.evaluate(folder)["deviance"] < 1.002 * sr.fit(formula, folder, family=family).stats["deviance"]
    )


@pytest.mark.parametrize("name", ["lasso", "logit"])
def test_updates(name, folder, client):
    files = sorted(folder.rglob("*.parquet"))
    first = fit(name, files[:7])
    with on_workers(client):
        updated = first.update(files, client=client)
    assert_same(updated, first.update(files))
    assert updated.stats["n_rows"] == fit(name, files).stats["n_rows"]
    if name == "lasso":
        with on_workers(client):
            assert_same(updated.forget(files[7:], client=client), updated.forget(files[7:]))


@pytest.mark.parametrize("name", ["hc3", "multinomial"])
def test_predictions(name, folder, client, tmp_path):
    model = fit(name, folder)
    expected = model.predict(folder)
    with on_workers(client):
        assert_close(model.predict(folder, client=client), expected)
    with on_workers(client):
        counts = model.predict(folder, out=tmp_path / "there", keep=["stratum"], client=client)
    assert counts == model.predict(folder, out=tmp_path / "here", keep=["stratum"])
    assert_close(pd.read_parquet(tmp_path / "there"), pd.read_parquet(tmp_path / "here"))
    assert (tmp_path / "there" / "_SUCCESS").exists()
    with on_workers(client):
        assert_close(np.asarray(model.predict(dd.read_parquet(folder)).compute(scheduler=client)), expected)


@pytest.mark.parametrize("name", ["hc3", "logit"])
def test_evaluations_and_diagnoses(name, folder, client):
    model = fit(name, folder)
    with on_workers(client):
        assert_close(model.evaluate(folder, by="g0", client=client), model.evaluate(folder, by="g0"))
    with on_workers(client):
        assert_close(model.diagnose(folder, client=client), model.diagnose(folder))


def test_a_conditional_model_is_evaluated_by_stratum(folder, client, streamed):
    model = sr.fit(f"y_conditional ~ {TERMS}", folder, **STRATA)
    with on_workers(client):
        assert model.evaluate(folder, client=client)["deviance"] == pytest.approx(
            model.stats["deviance"], rel=1e-8
        )


@pytest.mark.parametrize("name", ["lasso", "logit"])
def test_dask_frames(name, folder, client, streamed):
    frame = dd.read_parquet(folder).assign(x0=lambda rows: 2 * rows.x0)
    with on_workers(client):
        assert_same(fit(name, frame, client=client), fit(name, frame))
