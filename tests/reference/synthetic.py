"""Seeded data on which a fit started from a sample, or a one-step fold, goes wrong most easily."""

import numpy as np
import pyarrow as pa

ROWS, COLUMNS, FOLDS = 24_000, 14, 5
FAMILIES = ["binomial", "poisson", "multinomial"]
KINDS = ["rare_events", "rare_levels", "sorted", "grouped_folds", "correlated"]


def hard_case(family, kind):
    """Columns `x0`..., a target `y` and a `fold`; with rare levels, a text column `g` too."""
    # Unlike Generator, RandomState gives the same numbers in every NumPy release; stored answers need that.
    random = np.random.RandomState([FAMILIES.index(family), KINDS.index(kind)])
    x = chained_normals(random, 0.99 if kind == "correlated" else 0.4)
    fold = np.arange(ROWS) % FOLDS + 1
    signal = np.zeros(ROWS)
    extra = {}
    if kind == "grouped_folds":
        fold = np.sort(random.choice(FOLDS, ROWS, p=[0.45, 0.25, 0.15, 0.1, 0.05])) + 1
        x += random.normal(0, 0.7, (FOLDS + 1, COLUMNS))[fold]
        signal += random.normal(0, 0.4, FOLDS + 1)[fold] + random.normal(0, 0.2, FOLDS + 1)[fold] * x[:, 1]
    if kind == "rare_levels":
        level = random.choice(7, ROWS, p=[0.6, 0.3, 0.09, 0.007, 0.002, 0.0006, 0.0004])
        signal += np.array([0, 0.3, -0.3, 1, -1, 1.5, -1.5])[level]
        extra["g"] = np.array(list("abcdefg"))[level]
    signal += x[:, [0, 3, 6, 9, 12]] @ [0.6, -0.5, 0.3, -0.15, 0.05]
    y = draw(random, family, signal - (6 if kind == "rare_events" else 0.5), 0.5 * x[:, 1] - 0.3 * x[:, 3])
    columns = {f"x{j}": np.round(x[:, j] + j % 3, 6) * 10.0 ** (j % 4 - 1) for j in range(COLUMNS)}
    table = pa.table({**columns, **extra, "y": y, "fold": fold})
    return table.sort_by("y") if kind == "sorted" else table


def chained_normals(random, correlation):
    x = random.standard_normal((ROWS, COLUMNS))
    for j in range(1, COLUMNS):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    return x


def draw(random, family, signal, second_signal):
    if family == "poisson":
        return random.poisson(np.exp(signal))
    utility = np.column_stack([np.zeros(ROWS), signal, second_signal])[:, : 2 if family == "binomial" else 3]
    return np.argmax(utility + random.gumbel(size=utility.shape), axis=1)
