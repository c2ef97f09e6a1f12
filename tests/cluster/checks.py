"""What the cluster tests assert."""

import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

TERMS = "x0 + x1 + x2 + g0"


def assert_close(found, expected):
    found, expected = (pd.DataFrame(one).select_dtypes("number") for one in (found, expected))
    assert found.index.equals(expected.index)
    scale = expected.abs().max().to_numpy(float)
    scale = np.where(scale > 0, scale, 1)
    np.testing.assert_allclose(found / scale, expected / scale, rtol=0, atol=1e-10)


def assert_same(found, expected):
    assert_close(found.table(), expected.table())
    assert_close([dict(found.stats)], [dict(expected.stats)])
    if expected._result.path is not None:
        assert_close(found.path, expected.path)
    if expected._result.spec.cv is not None:
        assert_close(found.cv, expected.cv)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_idle(client):
    """No task, and no result of one, is left."""
    eventually(lambda: not client.cluster.scheduler.tasks)


@contextmanager
def on_workers(client):
    """Fails unless tasks ran on the cluster meanwhile."""
    scheduler = client.cluster.scheduler
    before = scheduler.n_tasks
    yield
    assert scheduler.n_tasks > before
    assert_idle(client)
