"""The rows behind every stored answer, by name. The script that asks R uses the same loader."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from tests.reference import synthetic

FOLDER = Path(__file__).parent / "data"
FLIGHTS = Path(__file__).parents[2] / "streamreg" / "demo" / "flights.parquet"


def names():
    stored = sorted(path.stem for path in FOLDER.glob("*.parquet"))
    made = [f"{family}-{kind}" for family in synthetic.FAMILIES for kind in synthetic.KINDS]
    return [*stored, "flights", "flights_sample", *made]


@cache
def load(name):
    if name == "flights":
        return pq.read_table(FLIGHTS)
    if name == "flights_sample":
        return load("flights").take(np.arange(0, len(load("flights")), 17))
    if "-" in name:
        return synthetic.hard_case(*name.split("-"))
    return pq.read_table(FOLDER / f"{name}.parquet")
