"""Each stated limit refuses what is past it, and says what it is. Those of formulas are with their tests."""

import random

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg import limits

N = 3 * limits.TERMS
RNG = np.random.default_rng(0)
IDS = pa.table({"y": RNG.normal(size=N), "x": RNG.normal(size=N), "id": np.arange(N).astype(str)})


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("n_rows", [limits.TERMS + 1, N])
def test_too_many_terms(family, n_rows):
    with pytest.raises(sr.LimitError, match=rf"'id'.*{limits.TERMS:,} terms.*min_count"):
        sr.fit("I(y > 0) ~ id", IDS[:n_rows], family=family)


@pytest.mark.parametrize("files", [1, 3])
def test_too_many_levels_behind_the_dot(write, files):
    with pytest.raises(sr.LimitError, match=rf"'id'.*{limits.DOT_LEVELS:,} levels.*- id"):
        sr.fit("y ~ .", write(IDS[: limits.DOT_LEVELS + 1], files=files))
    assert len(sr.fit("y ~ .", write(IDS[: limits.DOT_LEVELS], files=files)).coef) == limits.DOT_LEVELS + 1


def test_too_many_levels_even_to_pool(monkeypatch):
    monkeypatch.setattr(limits, "LEVELS", 500)
    with pytest.raises(sr.LimitError, match="'id'.*500 levels"):
        sr.fit("y ~ C(id, min_count=5)", IDS)


@pytest.mark.parametrize("target", ["id", "y"])
def test_too_many_classes(target):
    with pytest.raises(sr.StreamregError, match=rf"'{target}'.*{limits.CLASSES}"):
        sr.fit(f"{target} ~ x", IDS[: limits.CLASSES + 1], family="multinomial")


def test_too_many_folds_or_bins():
    with pytest.raises(sr.StreamregError, match=f"{limits.FOLDS:,}"):
        sr.CV(limits.FOLDS + 1)
    with pytest.raises(sr.StreamregError, match=f"{limits.FOLDS:,}"):
        sr.fit("y ~ x", IDS, penalty=sr.Lasso(), cv=sr.CV(column="id"))
    with pytest.raises(sr.StreamregError, match=f"{limits.BINS:,}"):
        sr.fit(f"y ~ bin(x, {limits.BINS + 1})", IDS)


@pytest.mark.parametrize("formula", ["y ~ I(x * 1e150)", "I(y * 1e150) ~ x"])
def test_too_large_a_value(formula):
    with pytest.raises(sr.LimitError, match="1e150.*Rescale"):
        sr.fit(formula, IDS[:10])


def test_any_hypothesis_gives_a_test_or_our_error():
    model, rng, tested = sr.fit("y ~ x * I(x > 0)", IDS[:50]), random.Random(0), 0
    pieces = [*model.coef.index, "I(x > 0):x", "0", "2", "1e308", "`x`", *"+-*/=,():` "]
    for _ in range(2000):
        try:
            found = model.test("".join(rng.choices(pieces, k=rng.randrange(6))))
        except sr.StreamregError:
            continue
        assert 0 <= found["p_value"] <= 1
        tested += 1
    assert tested > 100
