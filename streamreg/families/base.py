"""What a family supplies.

Linear predictors `eta` are (rows, predictors, models): only the multinomial has more than one predictor.
A loss is half the unit deviance, up to a term in y alone.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.errors import DataError, OptionError

AfterShift = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Outcome:
    """How the values of a target of labels become y."""

    classes: tuple[Any, ...] = ()  # In sorted order.
    event: Any = None
    numbers: tuple[float, ...] = ()  # What the encoder gives for each class. Empty for proportions.


@dataclass(frozen=True)
class Family(ABC):
    link: str = field(default="", kw_only=True)

    known: ClassVar[dict[str, type["Family"]]] = {}

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    metrics: ClassVar[tuple[str, ...]] = ("deviance", "mse", "mae")
    linear: ClassVar[bool] = False  # One pass of least squares solves it.
    labelled: ClassVar[bool] = False  # The target holds classes.
    grouped: ClassVar[bool] = False  # The likelihood is one of strata, not of rows.
    dispersed: ClassVar[bool] = False  # The dispersion is estimated, and tests are t tests.

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Family.known[cls.name] = cls

    @property
    def title(self) -> str:
        return f"{self.name} ({self.link} link)"

    @property
    def canonical(self) -> bool:
        """Whether `curvature` is `information`."""
        return True

    # The target.

    def check(self, design: Design, target_kind: str) -> None:
        if target_kind == "text" and not self.labelled:
            raise DataError(
                f"The target {design.formula.target.name!r} is text, but the {self.name} family needs "
                "numbers. "
                'For labels, use family="binomial" or "multinomial".'
            )
        if self.grouped != (design.strata is not None):
            raise OptionError('family="conditional" and `strata`, the column of matched sets, go together.')

    def objection(self, y: Floats) -> tuple[int, str] | None:
        """A row whose y is impossible, and the rule that it breaks. NaN is missing, not impossible."""
        return None

    def outcome(self, census: Census, target: str, event: Any) -> Outcome:
        if event is not None:
            raise OptionError(
                f"`event` is for binomial and conditional models, not {self.name}. Leave it out."
            )
        return Outcome()

    def response(self, encoded: Floats, outcome: Outcome) -> Floats:
        """y, from the target as the encoder gave it. NaN for a label that the outcome lacks."""
        return encoded

    def kinds(self, encoded: Floats) -> Floats | None:
        """Rows of each kind are worth sampling, however rare. None if all rows are alike."""
        return None

    def escapes(self, low: Floats, high: Floats, outcome: Outcome) -> Any:
        """For sets of rows whose y runs from `low` to `high`: whether their best fit lies at infinity."""
        return np.zeros(len(low), bool)

    def predictors(self, outcome: Outcome) -> int:
        return 1

    def observed(self, y: Floats, outcome: Outcome) -> Floats:
        """What the mean estimates, as (rows, predictors)."""
        return y[:, None]

    # The loss.

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def to_linear(self, mean: Floats) -> Floats:
        """The link."""

    @abstractmethod
    def losses(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, which is linear in y, and its derivative in eta. `y` broadcasts against eta."""

    @abstractmethod
    def best_losses(self, y: Floats) -> Floats | float:
        """Each row's loss under a perfect fit."""

    @abstractmethod
    def information(self, eta: Floats) -> Floats:
        """The expected second derivative: for one model, from (rows, predictors) to (rows, contrasts)."""

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        """The observed second derivative."""
        return self.information(eta)

    @property
    def after_shift(self) -> AfterShift | None:
        """From the two derivatives of some rows' total loss and a shift of every eta, those after the shift.

        None if they do not follow.
        """
        return None

    def contrasts(self, predictors: int) -> Floats:
        """A row's Hessian in eta is the sum over contrasts c of c c' times its curvature for c."""
        return np.ones((1, 1))

    def row_losses(self, eta: Floats, block: Block) -> tuple[Floats, Floats]:
        """Unweighted: the loss as (rows, models), and its derivative in the shape of eta."""
        assert block.y is not None
        loss, slope = self.losses(eta, block.y[:, None, None])
        return loss[:, 0], slope

    def evaluate(self, eta: Floats, block: Block) -> tuple[Floats, Floats]:
        """Weighted: each model's total loss, and the derivative in eta."""
        loss, slope = self.row_losses(eta, block)
        if block.weights is not None:
            slope *= block.weights[:, None, None]
        return weighted_sum(loss, block), slope

    def null_loss(self, eta: Floats, mean: Floats) -> float:
        """The loss per unit weight of one eta for all rows, whose `observed` has this mean."""
        return float(self.losses(eta, mean)[0][0])

    def scores(self, metric: str, eta: Floats, block: Block, outcome: Outcome) -> Floats:
        """A cross-validation metric, as (rows, models)."""
        assert block.y is not None
        if metric == "deviance":
            best = np.reshape(self.best_losses(block.y), (-1, 1))
            return np.asarray(2 * (self.row_losses(eta, block)[0] - best))
        errors = self.mean(eta) - self.observed(block.y, outcome)[:, :, None]
        return np.asarray((errors**2 if metric == "mse" else np.abs(errors)).sum(axis=1))

    def settled(self, coef: Floats, l1: Floats, l2: Floats) -> Floats:
        """The usual one among penalised coefficients that fit equally well."""
        return coef

    # The likelihood.

    def constant(self, block: Block, frequency: bool) -> float:
        """The sum over these rows that `log_likelihood` needs besides the deviance."""
        return 0.0

    def log_likelihood(self, deviance: float, constant: float, census: Census, frequency: bool) -> float:
        return math.nan


def weighted_sum(values: Floats | float, block: Block) -> Any:
    """Over the first axis."""
    if not isinstance(values, np.ndarray):
        return values * (block.n if block.weights is None else block.weights.sum())
    if block.weights is None and values.size == len(values):
        return values.sum(axis=0)
    return (np.ones(block.n) if block.weights is None else block.weights) @ values


def first_of(broken: Any, rule: str) -> tuple[int, str] | None:
    return (int(np.argmax(broken)), rule) if broken.any() else None
