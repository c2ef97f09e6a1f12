"""One process cluster on loopback, and data with a target for every family."""

import os

import pytest
from distributed import Client, LocalCluster

import data_gen
from streamreg.data import batches

FAMILIES = ("gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie", "conditional")


@pytest.fixture(scope="session")
def cluster():
    environment = dict(os.environ)
    os.environ["no_proxy"] = "127.0.0.1"
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="800MB", **options) as cluster:
        os.environ.clear()  # Starting workers sets thread counts here too, which other tests would inherit.
        os.environ.update(environment)
        yield cluster


@pytest.fixture
def client(cluster):
    """Not the default, so that a job without `client=` runs on local threads."""
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_CELLS", (40_000, 40_000))


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """The same rows, with matched sets contiguous ("natural") and "scattered"."""
    folders = {order: tmp_path_factory.mktemp(order) for order in ("natural", "scattered")}
    for order, folder in folders.items():
        shape = {"rows": 40_000, "columns": 3, "levels": (4,), "nulls": 0.01, "families": FAMILIES}
        layout = {"order": order, "files": 12, "partitions": 2, "row_group_size": 1_701}
        data_gen.write(data_gen.Spec("dense", **shape, **layout), folder)
    return folders


@pytest.fixture
def folder(folders):
    return folders["scattered"]


@pytest.fixture
def url(s3, folder):
    """`folder`, in the object store."""
    for path in folder.rglob("*.parquet"):
        s3.client.put_object(Bucket=s3.bucket, Key=f"d/{path.relative_to(folder)}", Body=path.read_bytes())
    return f"s3://{s3.bucket}/d"
