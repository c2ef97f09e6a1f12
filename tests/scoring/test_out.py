"""Predictions streamed to a folder."""

import os
from unittest import mock

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import streamreg as sr
from streamreg.passes.runner import Runner
from streamreg.scoring.folder import Folder
from streamreg.scoring.predictor import Predictor
from tests.object_store import serving

pytestmark = pytest.mark.usefixtures("small_chunks")


@pytest.fixture(scope="module")
def model(frame):
    return sr.fit("y ~ x + g", frame)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "scores[1]"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_files_hold_every_row_in_order(model, frame, write, out, passes):
    rows = frame.assign(x=frame.x.mask(frame.id % 100 == 1), g=frame.g.mask(frame.id % 1000 == 2, "new"))
    counts = model.predict(write(rows, files=12), out=out, keep=["id", "g"], unseen="nan")
    assert (counts, len(passes)) == ({"n_rows": 3000, "n_missing": 30, "n_unseen": 3}, 1)
    success, *parts = sorted(out.iterdir())
    assert (success.name, len(parts) > 10) == ("_SUCCESS", True)
    table = pa.concat_tables(map(pq.read_table, parts))
    assert table.drop_columns("prediction").to_pydict() == rows[["id", "g"]].to_dict("list")
    assert_allclose(table["prediction"], model.predict(rows, unseen="nan"))


def test_hive_partitions_are_kept(model, frame, tmp_path, out):
    frame.assign(h=frame.h + " /").to_parquet(tmp_path / "in", partition_cols=["g", "h"])
    model.predict(tmp_path / "in", out=out, keep=["id", "g"], interval="prediction")
    assert {path.relative_to(out) for path in out.glob("*/*")} == {
        path.relative_to(tmp_path / "in") for path in (tmp_path / "in").glob("*/*")
    }
    found = pd.read_parquet(out).sort_values("id")
    assert list(found.g) == list(frame.g)
    assert_allclose(found[["prediction", "low", "high"]], model.predict(frame, interval="prediction"))
    model.predict(frame, out=out, overwrite=True)
    assert all(path.is_file() for path in out.iterdir())


def test_classes_and_strata_are_written(frame, tmp_path):
    model = sr.fit("kind ~ x", frame, family="multinomial")
    model.predict(frame, out=tmp_path / "a", kind="class")
    assert list(pd.read_parquet(tmp_path / "a").prediction) == list(model.predict(frame, kind="class"))
    model.predict(frame, out=tmp_path / "b")
    assert list(pd.read_parquet(tmp_path / "b")) == ["prediction_p", "prediction_q", "prediction_r"]
    sr.fit("label ~ x", frame, family="conditional", strata="set").predict(
        frame, out=tmp_path / "c", keep="set"
    )
    assert_allclose(pd.read_parquet(tmp_path / "c").groupby("set").sum(), 1)


def test_no_rows_leave_a_readable_folder(model, frame, out):
    assert model.predict(frame, out=out, keep=["id"], where=[("id", "<", 0)])["n_rows"] == 0
    assert pq.read_table(out).shape == (0, 2)


def test_overwrite_replaces_only_earlier_predictions(model, frame, write, tmp_path):
    out = tmp_path / "scores"
    model.predict(frame, out=out, keep=["x", "g"])
    before = contents(out)
    with pytest.raises(sr.StreamregError, match="not empty"):
        model.predict(frame, out=out)
    for data in (out, dd.read_parquet(out)):
        with pytest.raises(sr.StreamregError, match="holds the input"):
            model.predict(data, out=out, overwrite=True)
    assert contents(out) == before
    model.predict(frame[:5], out=out, overwrite=True)
    assert pq.read_table(out).shape == (5, 1)
    other = write(frame, files=2)
    (other / "_SUCCESS").touch()
    with pytest.raises(sr.StreamregError, match="part-00000.parquet"):
        model.predict(frame, out=other, overwrite=True)
    with pytest.raises(sr.StreamregError, match="is a file"):
        model.predict(frame, out=write(frame), overwrite=True)
    with pytest.warns(sr.StreamregWarning, match="inside the input"):
        model.predict(other, out=other / "scores")


@pytest.mark.parametrize(("owner", "step"), [(Predictor, "table"), (Folder, "open"), (Folder, "_place")])
@pytest.mark.parametrize(
    ("fault", "seen"), [(KeyboardInterrupt,) * 2, (OSError, (sr.StreamregError, OSError))]
)
def test_a_failure_changes_nothing(model, frame, write, tmp_path, out, monkeypatch, owner, step, fault, seen):
    data, original, calls = write(frame, files=6), getattr(owner, step), []
    model.predict(frame[:5], out=tmp_path / "earlier")
    before = contents(tmp_path)

    def failing(*arguments):
        calls.append(1)
        if len(calls) > 3:
            raise fault
        return original(*arguments)

    monkeypatch.setattr(owner, step, failing)
    for folder in (out, tmp_path / "earlier"):
        calls.clear()
        with pytest.raises(seen):
            model.predict(data, out=folder, overwrite=True)
        assert contents(tmp_path) == before


def test_tasks_can_run_twice(model, frame, out, monkeypatch):
    each = Runner.each
    monkeypatch.setattr(Runner, "each", lambda *arguments: [each(*arguments), each(*arguments)][1])
    model.predict(frame, out=out)
    assert_allclose(pd.read_parquet(out).prediction, model.predict(frame))


def test_an_object_store_is_written_and_overwritten(model, frame, write):
    with serving() as server:
        store, access = fsspec.filesystem("s3", **server.options), {"storage_options": server.options}
        server.client.create_bucket(Bucket="scoring")
        model.predict(write(frame, files=3), out="s3://scoring/out/", keep=["x", "g"], **access)
        with pytest.raises(sr.StreamregError, match="holds the input"):
            model.predict("s3://scoring/out", out="s3://scoring/out", overwrite=True, **access)
        with pytest.raises(sr.StreamregError, match="never saw"):
            model.predict(frame.assign(g="new"), out="s3://scoring/out", overwrite=True, **access)
        model.predict(frame[:9], out="s3://scoring/out", overwrite=True, **access)
        success, part = store.find("scoring")
        assert success == "scoring/out/_SUCCESS"
        assert_allclose(pq.read_table(part, filesystem=store)["prediction"], model.predict(frame[:9]))
        with pytest.raises(sr.StreamregError, match="Cannot write.*s3://absent"):
            model.predict(frame, out="s3://absent/out", **access)


def test_a_cluster_gives_the_same_answers(model, frame, write, out):
    data, classifier = write(frame, files=5), sr.fit("label ~ x", frame, family="binomial")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        mock.patch.dict(os.environ),  # Starting a cluster sets variables.
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        model.predict(data, out=out, client=client)
        tests, table = model.diagnose(data, client=client), classifier.evaluate(data, by="g", client=client)
    assert_allclose(pd.read_parquet(out).prediction, model.predict(data))
    pd.testing.assert_frame_equal(tests, model.diagnose(data))
    pd.testing.assert_frame_equal(table, classifier.evaluate(data, by="g"))
    assert np.isfinite(table.to_numpy()).all()


def test_hive_keys_are_read_as_in_the_fit(write, tmp_path):
    for store, y in [("001", 1.0), ("002", 2.0), ("A1", 4.0)]:
        write(pa.table({"y": [y - 1, y + 1]}), f"old/store={store}/rows.parquet")
    write(pa.table({"y": [2.0]}), "new/store=002/rows.parquet")
    fitted = sr.fit("y ~ store", tmp_path / "old")
    for data in ("new", "new/store=002", "new/store=002/rows.parquet"):
        assert_allclose(fitted.predict(tmp_path / data), [2])
        assert fitted.evaluate(tmp_path / data)["rmse"] < 1e-12
    fitted.predict(tmp_path / "new/store=002", out=tmp_path / "scores", keep=["store"])
    assert pq.read_table(next((tmp_path / "scores").glob("*.parquet")))["store"].to_pylist() == ["002"]
