"""Frozen records: what was asked, what the rows added up to, and the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamreg.arrays import Bools, Floats
from streamreg.data.base import FileRecord
from streamreg.design.basis import to_data_units
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.layout import Layout
from streamreg.families.base import Family, Outcome
from streamreg.options import CV, IRLS, SGD, Cluster
from streamreg.penalties.base import Penalty
from streamreg.stats.moments import Moments


@dataclass(frozen=True)
class Spec:
    """The options of `fit`, checked, with their defaults filled in."""

    formula: str
    family: Family
    penalty: Penalty | None = None
    cv: CV | None = None
    solver: IRLS | SGD = field(default_factory=IRLS)
    event: Any = None
    weights: str | None = None
    offset: str | None = None
    strata: str | None = None
    weight_type: str = "precision"
    cov: str | Cluster = "classical"
    where: Any = None
    missing: str = "drop"


@dataclass(frozen=True)
class Curve:
    """A cross-validation metric along a path, and the points that the two rules choose."""

    mean: Floats
    std_error: Floats
    folds: int
    best: int
    within_one_se: int
    scores: Floats | None = None  # (folds, points)


@dataclass(frozen=True)
class Path:
    """Fits from the strongest penalty to the weakest."""

    values: Floats  # Alphas, or sizes.
    coef: Floats  # (points, predictors, terms), in the working basis.
    deviance: Floats
    exact: Bools  # False where a subset is not proven best.
    chosen: int = 0
    curve: Curve | None = None


@dataclass(frozen=True)
class Totals:
    """Sums over the rows that do not depend on the coefficients, for families other than Gaussian."""

    observed: Floats  # The weighted sum of `Family.observed`.
    best_loss: float = 0.0  # Of a perfect fit: the deviance is twice the loss above this.
    constant: float = 0.0  # See `Family.constant`.
    n_strata: int = 0  # With both a case and a control.
    n_strata_dropped: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Quadratic:
    """The total loss near the answer, in the working basis, with (predictors, terms) flattened."""

    at: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    information: Floats | None = None  # The expected Hessian, where that is another matrix.


@dataclass(frozen=True)
class Result:
    spec: Spec
    layout: Layout
    outcome: Outcome
    census: Census
    coef: Floats  # (predictors, terms), in the working basis. Zero where aliased, and for a baseline class.
    aliased: Bools  # By term.
    deviance: float
    null_deviance: float
    cov: Floats | None = None  # Of the flattened coefficients, in the working basis.
    dispersion: float = 1.0
    path: Path | None = None
    totals: Totals | None = None
    passes: int = 0
    converged: bool = True
    exact: bool = True
    files: tuple[FileRecord, ...] = ()
    loose_rows: int = 0  # Rows, dropped ones too, that came from memory and cannot be read again.
    notes: tuple[str, ...] = ()  # Sentences for the summary.
    losses: Floats | None = None  # SGD: the mean loss of each epoch.
    extra: Mapping[str, float] = field(default_factory=dict)  # More entries for `stats`.

    # What `refit`, `vif` and updates work from. A model saved without its statistics has none of it.
    moments: dict[int, Moments] | None = None  # Gaussian: of [X, y] in each fold, over the census's cells.
    triangle: Floats | None = None  # Gaussian and ill-conditioned: the R of [X, y - y_centre], working basis.
    y_centre: float = 0.0
    quadratic: Quadratic | None = None  # Other families.
    deviations: Floats | None = None  # Other families, penalised: the standard deviation of each column.
    # Whatever else a solver or an update carries on.
    state: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        return self.layout.design

    @property
    def family(self) -> Family:
        return self.spec.family

    @property
    def n_observations(self) -> float:
        return self.census.weight if self.design.frequency else self.census.n_rows

    @property
    def has_baseline(self) -> bool:
        """Whether the first predictor is a class whose coefficients are held at zero."""
        return len(self.coef) > 1 and self.spec.penalty is None

    @cached_property
    def _to_data_units(self) -> Any:
        return to_data_units(self.layout)

    def in_data_units(self, coef: Floats) -> Floats:
        """Any array whose last axis is the terms, from the working basis to the user's columns."""
        flat = coef.reshape(-1, coef.shape[-1])
        return np.asarray(self._to_data_units @ flat.T).T.reshape(coef.shape)

    def cov_in_data_units(self) -> Floats:
        assert self.cov is not None
        blocks = self.cov.reshape(self.coef.shape * 2)
        for _ in range(2):
            blocks = self.in_data_units(blocks).transpose(2, 3, 0, 1)
        return blocks.reshape(self.cov.shape)

    def nonzero(self, coef: Floats) -> Any:
        """The number of non-zero coefficients over the last two axes, intercepts aside."""
        return np.count_nonzero(coef[..., int(self.design.intercept) :], axis=(-2, -1))

    @property
    def n_parameters(self) -> int:
        """Estimated coefficients, intercepts included."""
        free = len(self.coef) - (len(self.coef) > 1)
        if self.spec.penalty is None:
            return free * int(np.count_nonzero(~self.aliased))
        return int(self.nonzero(self.coef)) + free * self.design.intercept

    @property
    def df_resid(self) -> float:
        return self.n_observations - self.n_parameters
