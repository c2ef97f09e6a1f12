"""Settings and fixtures for the whole suite."""

import itertools
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamreg import limits

# Set in the environment so that subprocesses inherit them.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def write(tmp_path):
    """`write(data, name=None, files=None, **options)` puts Parquet under `tmp_path` and returns the path.

    One table (anything `pa.table` takes) becomes a file, or with `files=k` a folder of k consecutive
    slices. A list of tables becomes a folder with a file for each. `options` go to `pq.write_table`.
    """
    numbers = itertools.count()

    def write(data, name=None, files=None, **options):
        if files is not None:
            table = pa.table(data)
            cuts = np.linspace(0, len(table), files + 1).astype(int)
            data = [table[start:stop] for start, stop in itertools.pairwise(cuts)]
        if isinstance(data, list):
            name = name or f"folder-{next(numbers)}"
            for number, part in enumerate(data):
                write(part, f"{name}/part-{number:05}.parquet", **options)
            return tmp_path / name
        path = tmp_path / (name or f"table-{next(numbers)}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(data), path, **options)
        return path

    return write


@pytest.fixture(scope="session")
def shared_data():
    """Third-party test data, kept beside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture
def streamed(monkeypatch):
    """Shrink the budgets, so that iterative fits treat small data as larger than memory."""
    monkeypatch.setattr(limits, "KEEP_BYTES", 0)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", limits.MB)


@pytest.fixture(params=["in_memory", "streamed"])
def budget(request):
    """Run the test twice: with the rows kept in memory, and streamed."""
    if request.param == "streamed":
        request.getfixturevalue("streamed")
    return request.param


@pytest.fixture(scope="session")
def s3_server():
    from tests.object_store import serving

    with serving() as server:
        yield server


@pytest.fixture
def s3(s3_server):
    """An S3 server on loopback, with an empty bucket."""
    s3_server.reset()
    yield s3_server
    s3_server.fails = lambda: False
