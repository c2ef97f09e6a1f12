"""The classes of a target of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.design.census import Census
from streamreg.design.values import label_numbers

# cv.glmnet keeps held-out probabilities this far from 0 and 1, so that one row cannot decide the curve.
CV_FLOOR = 1e-5


def numbers_for(classes: Sequence[Any]) -> tuple[float, ...]:
    import pyarrow as pa

    return tuple(
        label_numbers(pa.array(classes)).tolist() if isinstance(classes[0], str) else map(float, classes)
    )


def class_numbers(encoded: Floats, numbers: Sequence[float]) -> tuple[Ints, Any]:
    """Each row's class, and whether it has one."""
    order = np.argsort(numbers)
    known = np.array(numbers)[order]
    places = np.minimum(np.searchsorted(known, encoded), len(known) - 1)
    return order[places], known[places] == encoded


def describe(census: Census) -> str:
    if census.many_labels or len(census.labels) > limits.CLASSES:
        return f"over {limits.CLASSES} different values"
    labels = sorted(census.labels)
    shown = ", ".join(map(repr, labels[:5])) + ", ..." * (len(labels) > 5)
    return f"only the value {shown}" if len(labels) == 1 else f"{len(labels)} different values ({shown})"


def has_fractions(shares: Floats) -> bool:
    """Whether any lies strictly between 0 and 1."""
    return bool(((shares > 0) & (shares < 1)).any())
