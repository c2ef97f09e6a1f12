"""Save a small model of each kind, with the predictions that it gives, for later releases to open.

    python -m scripts.make_saved_models

Each version of the format has a folder. Once a release has written that format, never run this over its
folder.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import streamreg as sr
from streamreg.storage.archive import VERSION

FOLDER = Path(__file__).parents[1] / "tests" / "storage" / "saved" / f"version-{VERSION}"
PREDICTED_ROWS = 12

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "gaussian": ("y ~ x * g + bin(z, 3)", {"weights": "w", "where": [("z", ">", -2.5)]}),
    "ill_conditioned": ("y ~ x + I(x + z / 1e5)", {"where": pc.field("g") != "c"}),
    "robust": ("y ~ x + C(g, ref='b')", {"cov": sr.Cluster("set")}),
    "lasso": ("y ~ x + z + g", {"penalty": sr.Lasso([0.3, 0.1, 0.01]), "cv": sr.CV(3)}),
    "best_subset": ("y ~ x + z", {"penalty": sr.BestSubset(1)}),
    "binomial": ("label ~ x + g", {"family": "binomial", "link": "probit", "event": "no"}),
    "binomial_net": (
        "label ~ x + z",
        {"family": "binomial", "penalty": sr.ElasticNet([0.1, 0.01]), "cv": sr.CV(3, by="set")},
    ),
    "multinomial": ("g ~ x", {"family": "multinomial"}),
    "conditional": ("label ~ x", {"family": "conditional", "strata": "set"}),
    "poisson": ("count ~ x", {"family": "poisson", "offset": "log(w)"}),
    "tweedie": ("count ~ x", {"family": sr.Tweedie(1.5), "penalty": sr.Ridge(0.1)}),
    "sgd": ("label ~ x + g", {"family": "binomial", "solver": sr.SGD(epochs=2)}),
}


def rows(n: int = 240) -> Any:
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, n)).round(2)
    columns = {"x": x, "z": z, "g": rng.choice(["a", "b", "c"], n), "w": rng.integers(1, 4, n)}
    return pa.table(
        columns
        | {
            "set": np.arange(n) // 4,
            "y": (1 + x + rng.normal(size=n)).round(2),
            "label": np.where(rng.logistic(size=n) < x, "yes", "no"),
            "count": rng.poisson(np.exp(x / 2)),
        }
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    table, predictions = rows(), {}
    pq.write_table(table, FOLDER / "rows.parquet")
    # A model records its files' paths, so these lie where they say nothing of the checkout, and then go.
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "rows.parquet")
        pq.write_table(table, path)
        for name, (formula, options) in MODELS.items():
            model = sr.fit(formula, path, **options)
            model.save(FOLDER / f"{name}.srm")
            predictions[name] = model.predict(table[:PREDICTED_ROWS]).tolist()
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(values)}" for name, values in predictions.items())
    (FOLDER / "predictions.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
