"""Model files that are cut short, from a later format, or no model at all."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import streamreg as sr
from tests.faults.examples import BASE, LEVELS, error_naming


@pytest.fixture
def saved(tmp_path):
    sr.fit("y ~ x", BASE).save(tmp_path / "base.srm")
    return tmp_path / "base.srm"


@pytest.mark.parametrize("statistics", [True, False])
def test_gaussian_model_survives_saving(write, tmp_path, statistics):
    rows = write(LEVELS)
    model = sr.fit("y ~ g", rows)
    model.save(tmp_path / "levels.srm", statistics=statistics)
    loaded = sr.load(tmp_path / "levels.srm")
    assert loaded.table().equals(model.table())
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
def test_gaussian_model_file_cut_short_is_named(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with error_naming(saved.name):
        sr.load(saved)


def test_file_that_is_no_model_is_named(write, tmp_path):
    (tmp_path / "text.srm").write_text('{"coef": [1.4, 0.8]}')
    np.savez(tmp_path / "arrays.npz", coef=[1.4, 0.8])
    for path in [tmp_path / "text.srm", tmp_path / "arrays.npz", tmp_path / "absent.srm", write(BASE)]:
        with error_naming(path.name):
            sr.load(path)


def test_loading_never_unpickles(tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    (tmp_path / "pickled.srm").write_bytes(pickle.dumps(LeavesAMark()))
    with error_naming("pickled.srm"):
        sr.load(tmp_path / "pickled.srm")
    assert not (tmp_path / "mark").exists()
