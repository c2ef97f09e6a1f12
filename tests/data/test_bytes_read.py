"""Least squares reads the columns that it uses, once."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import streamreg as sr

COUNTERS = Path("/proc/self/io")


def bytes_read():
    return int(COUNTERS.read_text().split()[1])


@pytest.mark.skipif(not COUNTERS.exists(), reason="needs Linux's count of the bytes that a process reads")
@pytest.mark.parametrize("penalty", [None, sr.Lasso()], ids=["plain", "cross-validated"])
def test_little_more_than_the_used_columns(write, penalty):
    rng, formula, used = np.random.default_rng(0), "x0 ~ x2 + x3 + x7", (0, 2, 3, 7)
    path = write({f"x{j}": rng.normal(size=100_000) for j in range(10)}, row_group_size=25_000)
    groups = map(pq.read_metadata(path).row_group, range(4))
    wanted = sum(group.column(j).total_compressed_size for group in groups for j in used)
    sr.fit(formula, path, penalty=penalty)  # Imports and compiled code are read too.
    before = bytes_read()
    sr.fit(formula, path, penalty=penalty)
    assert wanted <= bytes_read() - before <= 1.15 * wanted
