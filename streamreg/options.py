"""The options of a fit that have settings of their own."""

import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from streamreg import limits
from streamreg.errors import OptionError

METRICS = ("deviance", "mse", "mae", "error", "auc")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise OptionError(f"`{name}` is one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `low` (or `above` it) to `high`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not low <= value <= high or (above and value == low):
        bounds = f"above {low:g}" if above else f"of at least {low:g}"
        bounds += f" and at most {high:g}" * (high < math.inf)
        raise OptionError(f"`{name}` is a number {bounds}; got {value!r}.")
    return float(value)


def check_whole(name: str, value: Any, low: int, high: int = 2**63 - 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        bounds = f"from {low} to {high:,}" if high < 2**63 - 1 else f"of at least {low}"
        raise OptionError(f"`{name}` is a whole number {bounds}; got {value!r}.")
    return int(value)


def check_column(name: str, value: Any) -> None:
    if not isinstance(value, str | None):
        raise OptionError(
            f"`{name}` is the name of a column; got {type(value).__name__}. Add it to the data."
        )


def settle(record: object, **values: Any) -> None:
    """Store checked values in a frozen record."""
    for name, value in values.items():
        object.__setattr__(record, name, value)


@dataclass(frozen=True)
class CV:
    """How to cross-validate a penalty.

    `rule="1se"` takes the strongest penalty within one standard error of the best. `by` keeps rows that
    share a value in one fold, `column` holds your own fold numbers, and `unit="chunk"` deals out whole row
    groups instead of rows.
    """

    folds: int = 10
    rule: str = "min"
    seed: int = 0
    by: str | None = None
    column: str | None = None
    unit: str = "row"
    metric: str = "deviance"

    def __post_init__(self) -> None:
        settle(
            self,
            folds=check_whole("folds", self.folds, 2, limits.FOLDS),
            seed=check_whole("seed", self.seed, 0),
        )
        check_choice("rule", self.rule, ("min", "1se"))
        check_choice("unit", self.unit, ("row", "chunk"))
        check_choice("metric", self.metric, METRICS)
        check_column("by", self.by)
        check_column("column", self.column)
        if (self.by is not None) + (self.column is not None) + (self.unit == "chunk") > 1:
            raise OptionError('Folds come from one of `by`, `column` and `unit="chunk"`. Give only one.')


@dataclass(frozen=True)
class Cluster:
    """A covariance that allows for correlation among the rows that share a value of `column`."""

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise OptionError(f"Cluster takes the name of a column; got {self.column!r}.")


@dataclass(frozen=True)
class IRLS:
    """The exact solver. It stops once the error left is below `tol` standard errors.

    `max_passes` bounds the Newton steps. Left out, it is 50 reads of the data, or 200 steps in memory.
    """

    tol: float = 1e-4
    max_passes: int | None = None

    def __post_init__(self) -> None:
        settle(self, tol=check_number("tol", self.tol, 0, above=True))
        if self.max_passes is not None:
            settle(self, max_passes=check_whole("max_passes", self.max_passes, 1))


@dataclass(frozen=True)
class SGD:
    """Mini-batch stochastic gradient descent. Every setting may be left out."""

    epochs: int | None = None
    tol: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        settle(self, seed=check_whole("seed", self.seed, 0))
        for name in ("epochs", "batch_size"):
            if getattr(self, name) is not None:
                settle(self, **{name: check_whole(name, getattr(self, name), 1)})
        for name in ("tol", "learning_rate"):
            if getattr(self, name) is not None:
                settle(self, **{name: check_number(name, getattr(self, name), 0, above=True)})
