"""Levels matched by hash give the same model as levels matched by a dict."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg.design import encoder
from streamreg.design.texts import TextNumbers, Texts, numbered


def test_numbers_follow_a_dict_as_the_table_grows():
    rng, known, plain = np.random.default_rng(0), {}, {}
    for size in (5, 40, 3, 3000, 700):
        cells = [f"{k}" + "é" * (k % 11) for k in rng.choice(5000, size, replace=False)]
        known, numbers = numbered(known, Texts.of(cells) if size > 5 else cells)
        assert numbers.tolist() == [plain.setdefault(cell, len(plain)) for cell in cells]
    assert isinstance(known, TextNumbers) and pickle.loads(pickle.dumps(known)) == plain
    assert list(known.texts.sorted()) == sorted(plain)
    known, numbers = numbered(known, [None])
    assert known == {**plain, None: len(plain)}


@pytest.mark.parametrize("term", ["g", "x:g", "C(g, ref='v7')", "C(g, min_count=9)", "C(g, missing=True)"])
def test_fits_updates_and_predictions_agree(term, write, monkeypatch, tmp_path):
    def part(seed, levels, nulls=False):
        rng = np.random.default_rng(seed)
        g = pa.array([f"v{k}" for k in rng.choice(levels, 300)], mask=nulls & (rng.random(300) < 0.02))
        return pa.table({"g": g, "x": rng.normal(size=300), "y": rng.normal(size=300)})

    first, second = write([part(0, range(40)), part(1, range(3)), part(2, range(20, 60))]), part(3, 70, True)

    def outcome():
        model = sr.fit(f"y ~ {term}", first)
        model.save(tmp_path / "m.srm")
        both = sr.merge(model, sr.fit(f"y ~ {term}", part(4, 50)))
        return sr.load(tmp_path / "m.srm").predict(second, unseen="nan"), model.update(second).coef, both.coef

    expected = outcome()
    monkeypatch.setattr(encoder, "MANY", 10)
    for found, wanted in zip(outcome(), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-10)
        assert list(getattr(found, "index", [])) == list(getattr(wanted, "index", []))


def test_repeats_share_a_number_and_copies_stay_apart():
    known, numbers = numbered({}, Texts.of(["b", "a", "b", "", "a"]))
    twin = known.copy()
    assert numbers.tolist() == [0, 1, 0, 2, 1]
    assert known.add(Texts.of(["c", "a"])).tolist() == twin.add(Texts.of(["d", "a"])).tolist() == [3, 1]
    assert list(known) == ["b", "a", "", "c"] and list(twin) == ["b", "a", "", "d"]


@pytest.mark.parametrize("prefix", ["", "https://example.org/"])
def test_sorting_agrees_with_python(prefix):
    rng, letters = np.random.default_rng(1), ["a", "b", "\0", "é", "😀"]
    texts = list({prefix + "".join(letters[k] for k in rng.choice(5, n % 14)) for n in range(4000)})
    assert list(Texts.of(texts).sorted()) == sorted(texts)


def test_a_level_spelled_like_another_term_among_many():
    levels = [f"v{k}" for k in range(5000)]
    rows = pa.table({"g": levels * 2, "g[T.v7]": np.arange(10_000.0), "y": np.arange(10_000.0) % 7})
    names = sr.fit("y ~ `g[T.v7]` + g", rows, solver=sr.SGD(epochs=1)).coef.index
    assert names.is_unique and "g[T.v7]#2" in names
