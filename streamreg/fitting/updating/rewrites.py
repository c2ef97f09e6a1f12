"""Knowing a model's rows again by their sums, when all its files have been both moved and rewritten.

Adding a model's own rows to it doubles every count and every deviance. It has no sums for single files, so
only all of its rows together can be known in this way.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from streamreg.data.entries import Entry
from streamreg.design.census import Census
from streamreg.errors import DataError, warn
from streamreg.result import Result

_ROUNDING = 1e-8
_NEAR = 0.1  # In rows' worth of deviance. Between two samples of n rows it differs by about the root of n.


def run_with_rows(entries: Sequence[Entry], counts: Mapping[str, int], n_rows: int) -> list[Entry]:
    """The first consecutive files that have so many rows in all; or none."""
    starts, total = {0: 0}, 0
    for stop, entry in enumerate(entries, 1):
        total += counts.get(entry.path, 0)
        if total - n_rows in starts:
            return list(entries[starts[total - n_rows] : stop])
        starts[total] = stop
    return []


def check_new(before: Result, after: Result, added: Sequence[Entry], refuse: bool) -> None:
    """Warn if the files that were `added` seem to hold the model's own rows; if sure, perhaps `refuse`."""
    if not _counts_doubled(before.census, after.census):
        return
    if not math.isclose(after.null_deviance, 2 * before.null_deviance, rel_tol=_ROUNDING):
        return
    gap = abs(_least_deviance(after) - 2 * _least_deviance(before))
    files = added[0].path + f" and {len(added) - 1:,} more" * (len(added) > 1)
    # Without a term, equal numbers of events are all the evidence.
    if refuse and gap <= _ROUNDING * before.null_deviance and before.layout.size > before.design.intercept:
        raise DataError(
            f"The rows of {files} are those that the model already holds, in rewritten files, so they would "
            "count twice. Leave those files out, or fit again."
        )
    if gap <= _NEAR * before.null_deviance / before.n_observations:
        warn(
            f"The rows of {files} have the sums of those that the model already held. If they are the same "
            "rows in other files, they now count twice: fit again."
        )


def _counts_doubled(before: Census, after: Census) -> bool:
    if (after.n_rows, after.sizes) != (2 * before.n_rows, before.sizes):
        return False
    pairs = zip(before.counts, after.counts)
    return all(np.allclose(np.sort(now), 2 * np.sort(was), rtol=_ROUNDING) for was, now in pairs)


def _least_deviance(result: Result) -> float:
    """Twice the rows may choose another point of the same path."""
    return result.deviance if result.path is None else float(result.path.deviance.min())
