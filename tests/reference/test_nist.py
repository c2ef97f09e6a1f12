"""Least squares against the certified values of NIST's Statistical Reference Datasets."""

import json

import numpy as np
import pyarrow.csv
import pytest

import streamreg as sr

# The correct digits of R 4.2's lm in its worst coefficient.
R_DIGITS = {
    "Norris": 12.5,
    "Pontius": 12.7,
    "NoInt1": 14.7,
    "NoInt2": 15.0,
    "Longley": 13.0,
    "Wampler1": 9.8,
    "Wampler2": 13.6,
    "Wampler3": 9.3,
    "Wampler4": 7.5,
    "Wampler5": 5.5,
}
# R drops one of Filip's terms as collinear.
WANTED = {name: digits - 1.5 for name, digits in R_DIGITS.items()} | {"Filip": 6}


def formula(certified):
    powers = [f"I(x**{power})" for power in range(2, (certified["polynomial_degree"] or 1) + 1)]
    return "y ~ " + " + ".join(certified["predictors"] + powers) + ("" if certified["intercept"] else " - 1")


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("name", WANTED)
def test_gaussian_matches_nist(name, files, shared_data, write):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = pyarrow.csv.read_csv(shared_data / "nist" / certified["file"])
    model = sr.fit(formula(certified), write(table, files=files))
    coefficients = np.array(certified["coefficients"], dtype=float)
    errors = np.array(certified["coefficient_sd"], dtype=float)

    assert not model.aliased
    np.testing.assert_allclose(model.coef, coefficients, rtol=10 ** -WANTED[name])
    assert model.stats["r2"] == pytest.approx(float(certified["r_squared"]), rel=1e-7)
    if errors.any():
        np.testing.assert_allclose(model.table()["std_error"], errors, rtol=1e-6)
        assert model.stats["sigma"] == pytest.approx(float(certified["residual_sd"]), rel=1e-6)
    else:
        assert model.stats["sigma"] < 1e-10 * np.std(table["y"].to_numpy())
