"""The denominators that turn a conditional model's predictors into probabilities within strata."""

from dataclasses import dataclass

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.errors import LimitError


@dataclass(frozen=True)
class LogTotals:
    """For each stratum, the log of the sum of exp(eta) over its rows."""

    keys: Ints  # Increasing.
    logs: Floats

    @staticmethod
    def of(keys: Ints, eta: Floats) -> "LogTotals":
        if not len(keys):
            return LogTotals(keys, eta)
        order = np.argsort(keys, kind="stable")
        keys, eta = keys[order], eta[order]
        starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
        if len(starts) > limits.PREDICTED_STRATA:
            raise LimitError(
                f"Probabilities within strata are limited to {limits.PREDICTED_STRATA:,} strata at a time. "
                'Predict part of the data with `where`, or use kind="link".'
            )
        top = np.maximum.reduceat(eta, starts)
        shares = np.exp(eta - np.repeat(top, np.diff(starts, append=len(keys))))
        return LogTotals(keys[starts], top + np.log(np.add.reduceat(shares, starts)))

    @staticmethod
    def merged(*parts: "LogTotals") -> "LogTotals":
        keys = np.concatenate([np.empty(0, np.uint64), *(part.keys for part in parts)])
        return LogTotals.of(keys, np.concatenate([np.empty(0), *(part.logs for part in parts)]))

    def probabilities(self, keys: Ints, eta: Floats) -> Floats:
        return np.asarray(np.exp(eta - self.logs[np.searchsorted(self.keys, keys)][:, None]))
