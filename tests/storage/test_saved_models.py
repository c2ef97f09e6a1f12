"""Models that earlier releases saved: see scripts/make_saved_models.py."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import streamreg as sr
from streamreg.storage.archive import VERSION

FOLDER = Path(__file__).parent / "saved"
SAVED = sorted(FOLDER.glob("*/*.srm"))


def test_every_format_has_saved_models():
    assert {path.parent.name for path in SAVED} == {f"version-{n}" for n in range(1, VERSION + 1)}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_model_predicts_the_same_and_updates(path):
    model, rows = sr.load(path), pq.read_table(path.with_name("rows.parquet"))
    expected = json.loads(path.with_name("predictions.json").read_text())[path.stem]
    np.testing.assert_allclose(model.predict(rows[: len(expected)]), expected, rtol=1e-9)
    assert model.formula in str(model.summary())
    n_rows = model.stats["n_rows"]
    assert model.update(path.with_name("rows.parquet")).stats["n_rows"] == n_rows  # It knows the file.
    twice = model.update(rows, approximate=True)
    assert twice.stats["n_rows"] == 2 * n_rows
    np.testing.assert_allclose(twice.predict(rows[: len(expected)]), expected, atol=0.1, rtol=0.1)
