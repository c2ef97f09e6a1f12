"""What `evaluate` adds up for each kind of target, and the metrics that it makes of the sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Floats
from streamreg.errors import DataError
from streamreg.families.base import Family, Outcome
from streamreg.families.labels import has_fractions
from streamreg.result import Result
from streamreg.scoring.observed import Scored
from streamreg.stats.grouped import Groups, GroupSums

_MEANS = ("mean_observed", "mean_predicted")


@dataclass(frozen=True)
class Measures(ABC):
    family: Family
    outcome: Outcome

    @staticmethod
    def of(result: Result) -> "Measures":
        family = result.family
        kind = _Strata if family.grouped else _Classes if family.labelled else _Numbers
        return kind(family, result.outcome)

    @abstractmethod
    def sums(self, rows: Scored, groups: Groups) -> GroupSums: ...

    @abstractmethod
    def metrics(self, total: GroupSums) -> dict[str, Floats]: ...

    def rankings(self, rows: Scored) -> list[tuple[Floats, Floats]]:
        """For each class that has an AUC: each row's score, and the share of it that is in the class."""
        return []

    def _losses(self, rows: Scored) -> tuple[Floats, Floats]:
        """Each row's loss, and its deviance."""
        loss = self.family.row_losses(rows.eta[:, :, None], rows.block)[0][:, 0]
        return loss, 2 * (loss - self.family.best_losses(rows.y))


def _means(total: GroupSums, *names: str) -> dict[str, Floats]:
    return {name: total.sums[name] / total.sums["weight"] for name in names}


class _Numbers(Measures):
    def sums(self, rows: Scored, groups: Groups) -> GroupSums:
        mean = self.family.mean(rows.eta)[:, 0]
        errors = np.abs(rows.y - mean)
        squares = errors * errors
        deviance = squares if self.family.linear else self._losses(rows)[1]
        values = {"deviance": deviance, "mean_predicted": mean, "squares": squares, "mae": errors}
        return GroupSums.of(groups, values, rows.block.weights, rows.y)

    def metrics(self, total: GroupSums) -> dict[str, Floats]:
        assert total.spread is not None
        mean, variation = total.spread
        squares = total.sums["squares"]
        return {
            "mean_observed": mean,
            **_means(total, "mean_predicted"),
            "rmse": np.sqrt(squares / total.sums["weight"]),
            **_means(total, "mae"),
            "r2": 1 - squares / np.where(variation > 0, variation, np.nan),
        }


class _Classes(Measures):
    """A proportion counts as that share of an event and the rest of a non-event.

    With several classes, the two plain means are of the event that a row's likeliest class is right.
    """

    @property
    def _class_means(self) -> list[str]:
        labels = self.outcome.classes if self.family.predictors(self.outcome) > 1 else ()
        return [f"{name}_{label}" for name in _MEANS for label in labels]

    def sums(self, rows: Scored, groups: Groups) -> GroupSums:
        p, seen = self.family.mean(rows.eta), self.family.observed(rows.y, self.outcome)
        loss, deviance = self._losses(rows)
        if p.shape[1] > 1:
            right, brier = p.argmax(axis=1) == rows.y, np.einsum("ik,ik->i", p - seen, p - seen)
            means = [right, p.max(axis=1), *seen.T, *p.T]
        else:
            right = np.abs((p[:, 0] <= 0.5) - rows.y)
            brier = (p[:, 0] - rows.y) ** 2 + rows.y * (1 - rows.y)
            means = [seen[:, 0], p[:, 0]]
        values = {"deviance": deviance, "log_loss": loss, "accuracy": right, "brier": brier}
        values |= zip([*_MEANS, *self._class_means], means)
        return GroupSums.of(groups, values, rows.block.weights)

    def metrics(self, total: GroupSums) -> dict[str, Floats]:
        return _means(total, *_MEANS, *self._class_means, "log_loss", "accuracy", "brier")

    def rankings(self, rows: Scored) -> list[tuple[Floats, Floats]]:
        """One predictor orders the rows as its probability does, and never rounds to 0 or 1."""
        scores = rows.eta if rows.eta.shape[1] == 1 else self.family.mean(rows.eta)
        return list(zip(scores.T, self.family.observed(rows.y, self.outcome).T))


class _Strata(Measures):
    """A row's prediction is its chance of being a case, given the number of cases in its stratum."""

    def sums(self, rows: Scored, groups: Groups) -> GroupSums:
        starts, y = rows.block.group_starts(), rows.y
        firsts, sizes = starts[:-1], np.diff(starts)
        if groups.places is not None and (groups.places != np.repeat(groups.places[firsts], sizes)).any():
            raise DataError("The `by` column varies within a stratum. Choose one that keeps strata whole.")
        if has_fractions(y):
            raise DataError("The target holds proportions, but a conditional model needs cases and controls.")
        loss, slope = self.family.row_losses(rows.eta[:, :, None], rows.block)
        null = self.family.row_losses(np.zeros((len(y), 1, 1)), rows.block)[0]
        informative = (null[:, 0] > 0).astype(np.float64)
        values = {"deviance": 2 * loss[:, 0], "null_deviance": 2 * null[:, 0], "n_strata": informative}
        return GroupSums.of(groups, values | {"mean_observed": y, "mean_predicted": y + slope[:, 0, 0]}, None)

    def metrics(self, total: GroupSums) -> dict[str, Floats]:
        n_strata = total.sums["n_strata"]
        return {
            "null_deviance": total.sums["null_deviance"],
            "n_strata": n_strata.astype(np.int64),
            **_means(total, *_MEANS),
            "log_loss": total.sums["deviance"] / 2 / np.where(n_strata > 0, n_strata, np.nan),
        }
