"""Data and counters for the scoring tests."""

import numpy as np
import pandas as pd
import pytest

from streamreg.data import batches
from streamreg.passes.runner import Runner


@pytest.fixture(scope="session")
def frame():
    random, n = np.random.default_rng(5), 3000
    rows = pd.DataFrame({"id": np.arange(n), "x": random.normal(size=n), "z": random.uniform(1, 3, n)})
    rows["g"], rows["h"] = random.choice(list("abcd"), n), random.choice(list("uv"), n)
    rows["w"], rows["set"] = random.integers(1, 4, n), random.permutation(n) // 4
    eta = 0.8 * rows.x - 0.3 * rows.z + 0.5 * (rows.g == "b")
    rows["y"] = eta + 0.1 * rows.x**2 + rows.z * random.standard_t(8, n) / 2
    rows["label"] = np.where(eta + random.logistic(size=n) > 0, "yes", "no")
    rows["count"] = random.poisson(rows.z * np.exp(eta))
    rows["kind"] = np.array(["p", "q", "r"])[
        (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(n, 3))).argmax(1)
    ]
    return rows


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_CELLS", (2000, 2000))
    monkeypatch.setattr(batches, "FEW_ROWS", 1)


@pytest.fixture(params=["memory", "files"])
def chunked(request, write):
    """Leaves a frame as it is, or spreads it over several tasks of several batches each."""
    if request.param == "memory":
        return lambda rows: rows
    request.getfixturevalue("small_chunks")
    return lambda rows: write(rows.reset_index(drop=True), files=3, row_group_size=max(len(rows) // 23, 1))


@pytest.fixture
def passes(monkeypatch):
    """A list that grows with each pass. Clear it after fitting."""
    seen, original = [], Runner._pass
    monkeypatch.setattr(Runner, "_pass", lambda *arguments: seen.append(1) or original(*arguments))
    return seen
