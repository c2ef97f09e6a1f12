"""What a model remembers of its rows, so that an update can go on from there."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.errors import ModelFileError

_PREFIX = "sgd_"


@dataclass(frozen=True)
class Memory:
    """A quadratic for the loss of the rows seen so far. Arrays are over the frame's rows."""

    at: Floats
    gradient: Floats
    curvature: Floats  # Outside the core.
    core: Ints  # The rows that `matrix` is over.
    matrix: Floats
    powers: Floats  # As in `Sums`, or zeros if the penalty does not standardise.
    null: Floats  # The null model's intercept, its loss above a perfect fit, and two derivatives.
    scalars: Floats  # The loss at `at` above that of a perfect fit, the weight, and alpha.

    @property
    def weight(self) -> float:
        return float(self.scalars[1])

    @property
    def alpha(self) -> float:
        return float(self.scalars[2])

    def evaluate(self, coef: Floats) -> tuple[float, Floats]:
        """The loss and its gradient."""
        move = coef - self.at
        pull = self.curvature * move
        pull[self.core] += (self.matrix @ move[self.core].ravel()).reshape(-1, coef.shape[1])
        return float(self.scalars[0] + np.vdot(move, self.gradient + pull / 2)), self.gradient + pull

    def as_state(self) -> dict[str, Floats]:
        """Without `at`, which is the model's coefficients."""
        return {
            _PREFIX + name: np.asarray(value, np.float64)
            for name, value in vars(self).items()
            if name != "at"
        }

    @staticmethod
    def of_state(state: Mapping[str, Floats], at: Floats) -> "Memory | None":
        names = [field.name for field in fields(Memory)][1:]
        if any(_PREFIX + name not in state for name in names):
            return None
        gradient, curvature, core, *rest = (state[_PREFIX + name] for name in names)
        shapes = [at.shape, at.shape, (core.size * at.shape[1],) * 2, (2, len(at)), (4,), (3,)]
        arrays = (gradient, curvature, *rest)
        if [array.shape for array in arrays] != shapes or not np.isin(core, np.arange(len(at))).all():
            raise ModelFileError("The model's optimiser state is damaged. Fit again with start=model.")
        return Memory(at, gradient, curvature, core.astype(np.int64), *rest)

    def moved(self, places: Ints, size: int) -> "Memory":
        """In a frame of `size` rows, where each of ours is at its place, or at -1 if it is gone."""
        kept = places >= 0

        def spread(values: Floats) -> Floats:
            out = np.zeros((size, *values.shape[1:]))
            out[places[kept]] = values[kept]
            return out

        in_core = np.repeat(kept[self.core], self.at.shape[1])
        return Memory(
            spread(self.at), spread(self.gradient), spread(self.curvature),
            places[self.core[kept[self.core]]], self.matrix[np.ix_(in_core, in_core)],
            spread(self.powers.T).T, self.null, self.scalars,
        )  # fmt: skip
