"""Held rows are known again in other files, as far as a model can tell; new rows are never refused."""

import shutil

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
from pyarrow import fs

import streamreg as sr
from tests.faults.examples import error_naming

pytestmark = pytest.mark.filterwarnings("error::streamreg.StreamregWarning")

MODELS = {
    "gaussian": ("y ~ x + g", {}),
    "lasso": ("y ~ x + g", {"penalty": sr.Lasso()}),
    "robust": ("y ~ x", {"cov": "HC1"}),
    "logit": ("event ~ x + g", {"family": "binomial"}),
    "poisson": ("event ~ x", {"family": "poisson", "offset": "I(x / 4)"}),
    "logistic lasso": ("event ~ x + g", {"family": "binomial", "penalty": sr.Lasso()}),
    "conditional": ("event ~ x", {"family": "conditional", "strata": "pair"}),
    "sgd": ("event ~ x + g", {"family": "binomial", "solver": sr.SGD()}),
}


def rows(*seeds):
    """Balanced, so that every batch has the same counts of rows, levels and events."""
    frames = []
    for seed in seeds:
        (x, y), n = np.random.default_rng(seed).normal(size=(2, 1000)), np.arange(1000)
        x += n % 2 / 2
        frames.append(pd.DataFrame({"x": x, "y": x + y, "event": n % 2, "pair": n // 2 + 1000 * seed}))
    return pd.concat(frames, ignore_index=True).assign(g=lambda rows: np.where(rows.pair % 2, "a", "b"))


def fit_and_delete(write, kind="gaussian", name="old/{}.parquet", **more):
    for seed in (0, 1):
        path = write(rows(seed), name.format(seed))
    folder = next(folder for folder in path.parents if folder.name == "old")
    formula, options = MODELS[kind]
    model = sr.fit(formula, folder, **options, **more)
    shutil.rmtree(folder)
    return model


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("with_new_rows", [False, True])
def test_moved_and_compacted_folder(write, kind, with_new_rows):
    model, path = fit_and_delete(write, kind), write(rows(1, 0), "moved/all.parquet")
    if with_new_rows:
        write(rows(2)[:500], "moved/0.parquet")
    with error_naming("all.parquet", "twice", kind=(sr.DataError, sr.StreamregWarning)) as caught:
        model.update(path.parent)
    assert caught.type is sr.DataError or kind in ("logistic lasso", "sgd")


@pytest.mark.parametrize("kind", MODELS)
def test_next_month_with_the_same_names_and_counts(write, kind):
    model = fit_and_delete(write, kind)
    for seed in (0, 1, 2):
        path = write(rows(seed + 2), f"next/{seed}.parquet")
    assert model.update(path.parent).stats["n_rows"] == 5000
    path.unlink()
    updated = model.update(path.parent)
    assert (updated.stats["n_rows"], updated.stats["passes"]) == (4000, 1)


@pytest.mark.parametrize("where", [None, [("x", ">", 0)]])
def test_moved_and_rewritten_partitions(write, tmp_path, where):
    model = fit_and_delete(write, name="old/month={}/0.parquet", where=where)
    for month in range(3):
        write(rows(month), f"moved/month={month}/0.parquet", compression="zstd")
    with error_naming("month=0", "twice"):
        model.update(tmp_path / "moved")
    assert len(model.update(tmp_path / "moved", where=[("month", "=", 2)]).files) == 3


def test_partitions_compacted_into_one_file(write):
    model = fit_and_delete(write, name="old/month={}/0.parquet")
    with error_naming("month=0", "all.parquet"):
        model.update(write(rows(0, 1, 2), "old/all.parquet").parent)


def test_compacted_file_beside_the_held_ones(write):
    folder = write([rows(0), rows(1)])
    model = sr.fit("y ~ x", folder)
    write(rows(0, 1), f"{folder.name}/all.parquet")
    with pytest.warns(sr.StreamregWarning, match="all.parquet.*twice"):
        model.update(folder)


@pytest.mark.parametrize("partition", ["", "month=1/"])
@pytest.mark.parametrize("local", [True, False])
def test_compaction_behind_a_dataset(write, tmp_path, partition, local):
    def dataset(name=""):
        if local:
            return ds.dataset(tmp_path / "days" / name, partitioning="hive")
        store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
        return ds.dataset(f"days/{name}", filesystem=store, partitioning="hive")

    paths = [write(rows(day), f"days/{partition}{day}.parquet") for day in range(3)]
    model = sr.fit("y ~ x", dataset())
    write(rows(3), f"days/{partition}3.parquet")
    assert model.update(dataset()).stats["n_rows"] == 4000
    paths[0].unlink()
    assert model.update(dataset(f"{partition}3.parquet")).stats["n_rows"] == 4000
    write(rows(0, 3), f"days/{partition}3.parquet")
    with error_naming("0.parquet", "3.parquet"):
        model.update(dataset())


def test_dataset_that_drops_its_oldest_partition(write, tmp_path):
    model = fit_and_delete(write, name="old/month={}/0.parquet")
    for month in (2, 3):
        write(rows(month), f"old/month={month}/0.parquet")
    assert model.update(ds.dataset(tmp_path / "old", partitioning="hive")).stats["n_rows"] == 4000


def test_compaction_in_a_folder_that_moved_between_keys(write, tmp_path):
    for day in range(2):
        write(rows(day), f"copy=1/days/{day}.parquet")
    model = sr.fit("y ~ x", tmp_path / "copy=1/days")
    moved = (tmp_path / "copy=1").rename(tmp_path / "copy=2") / "days"
    (moved / "0.parquet").unlink()
    write(rows(0, 2), "copy=2/days/all.parquet")
    with error_naming("0.parquet", "all.parquet"):
        model.update(moved)
