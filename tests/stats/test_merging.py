"""Statistics do not depend on how the rows are split, or on the order in which the parts are merged."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from streamreg.data.sources import open_source
from streamreg.design.layout import make_layout
from streamreg.families import resolve_family
from streamreg.fitting.preparation import make_design
from streamreg.result import Spec
from streamreg.stats.histogram import Histogram
from streamreg.stats.squares import Spread, Squares, sum_squares

N = 300


def squares(table):
    spec = Spec("y ~ far + g*x + h", resolve_family("gaussian"), weights="w")
    source = open_source(table)
    design = make_design(spec, source)

    def reduce(part):
        chunks = open_source(part).scan(design.columns).chunks
        return sum_squares(design, spec.family, 2**30, (batch for chunk in chunks for batch in chunk.read()))

    def read(total):
        layout = make_layout(design, total.census, np.zeros(len(design.dense)))
        spread = Spread.of(total.folds[0], layout, layout.places(total.census))
        return total.census.n_rows, total.census.n_dropped, spread.anchor + spread.offset, spread.products

    return reduce, Squares.merge, read


def histogram(table):
    def reduce(part):
        found = Histogram(32)
        found.add(part["y"].to_numpy())
        return found

    return reduce, Histogram.merge, Histogram.buckets


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("statistic", [squares, histogram])
def test_any_split_and_any_order(statistic, seed):
    rng = np.random.default_rng(seed)
    table = pa.table(
        {
            "y": rng.normal(size=N),
            "far": 1e9 + np.sort(rng.normal(size=N)),
            "x": np.where(rng.random(N) < 0.05, np.nan, rng.normal(size=N)),
            "g": np.sort(rng.choice(list("abcd"), N))[::-1],
            "h": rng.choice(list("uvw"), N),
            "w": rng.integers(0, 4, N),
        }
    )
    reduce, merge, read = statistic(table)
    cuts = [0, *np.sort(rng.integers(0, N, 9)), N]
    parts = [reduce(table[start:stop]) for start, stop in itertools.pairwise(cuts)]
    while len(parts) > 1:
        parts.append(merge(*(parts.pop(rng.integers(len(parts))) for _ in range(2))))
    for merged, whole in zip(read(parts[0]), read(reduce(table))):
        np.testing.assert_allclose(merged, whole, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("sorted_by_fold", [False, True])
def test_folds_dealt_in_the_kernel_equal_folds_sorted_first(sorted_by_fold, monkeypatch):
    import pandas as pd

    import streamreg as sr

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((9_001, 6)) + 1e9, columns=[*"abcde", "y"])
    frame["w"], frame["fold"] = (
        rng.exponential(size=len(frame)),
        rng.choice(4, len(frame), p=[0.7, 0.2, 0.099, 0.001]),
    )
    frame["y"] += frame["a"]
    frame = frame.sort_values("fold") if sorted_by_fold else frame
    options = {"penalty": sr.Lasso(), "cv": sr.CV(column="fold"), "weights": "w"}
    dealt = sr.fit("y ~ .", frame, **options)
    monkeypatch.setattr("streamreg.stats.squares._DEALT_FROM", 10**9)
    assert dealt.cv.to_numpy() == pytest.approx(sr.fit("y ~ .", frame, **options).cv.to_numpy(), rel=1e-10)
