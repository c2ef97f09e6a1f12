"""Tiny data sets whose answers can be worked out by hand, and the two assertions that most faults need."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr

# `y ~ x` has intercept 1.4 and slope 0.8, with a standard error of 0.346410.
X = np.array([0.0, 1, 2, 3, 4])
Y = np.array([1.0, 3, 2, 5, 4])
BASE = pa.table({"x": X, "y": Y})


def base(**columns):
    """The base table, with columns added or replaced."""
    return pa.table({"x": X, "y": Y} | columns)


def coded(codes, dictionary):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), dictionary)


# Group means are b 2, m 5 and t 10. The level "a" is in a dictionary but in no row.
LEVELS = [
    pa.table({"g": coded([1, 1, 0, 0], ["t", "m", "a"]), "y": [4, 6, 9, 11]}),
    pa.table({"g": coded([0, 0], ["b"]), "y": [1, 3]}),
]


def labelled(yes="yes", no="no"):
    """A file for each label. The logit has intercept -1.098612 and slope 2.197225."""
    return [pa.table({"x": [1, 1, 1, 0], "y": [yes] * 4}), pa.table({"x": [1, 0, 0, 0], "y": [no] * 4})]


def logistic_rows(rng, n, intercept=-0.5, slopes=(1.0, -0.5, 0.25)):
    x = rng.normal(size=(n, len(slopes)))
    y = (rng.logistic(size=n) < intercept + x @ slopes).astype(int)
    return {f"x{j}": x[:, j] for j in range(len(slopes))} | {"y": y}


def six_places(expected):
    return pytest.approx(expected, abs=1e-6)


def assert_coef(model, expected):
    """These terms and no others, to six places."""
    assert list(model.coef.index) == list(expected)
    assert model.coef.to_dict() == pytest.approx(expected, abs=1e-6, nan_ok=True)


def assert_iterated(model, expected):
    """An iterative fit is within 1e-4 of a standard error of values given to six places."""
    table = model.table()
    for term, value in expected.items():
        assert table["estimate"][term] == pytest.approx(value, abs=1e-6 + 1e-4 * table["std_error"][term]), (
            term
        )


@contextlib.contextmanager
def error_naming(*names, kind=sr.StreamregError):
    """The block raises a StreamregError whose message holds each name as a whole word."""
    with pytest.raises(kind) as caught:
        yield caught
    for name in names:
        assert re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", str(caught.value)), (
            name,
            str(caught.value),
        )
