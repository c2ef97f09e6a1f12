"""A fitted model's linear predictors, and their variances, on blocks of rows."""

from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.layout import Layout
from streamreg.design.tile import Frame, Tile
from streamreg.result import Result


@dataclass(frozen=True)
class Linear:
    """The part of a result that travels to the tasks."""

    layout: Layout
    frame: Frame
    spread: Floats  # (the frame's rows, predictors).
    cov: Floats | None = None  # (predictors, terms, predictors, terms).

    @staticmethod
    def of(result: Result, with_cov: bool = False, in_data_units: bool = False) -> "Linear":
        """The two bases give the same predictors, unless strata have absorbed the constant between them."""
        layout, coef, cov = result.layout, result.coef, result.cov if with_cov else None
        if in_data_units:
            layout = layout.as_written()
            coef, cov = result.in_data_units(coef), None if cov is None else result.cov_in_data_units()
        frame = Frame(layout)
        spread = frame.spread(coef[None])[:, :, 0]
        return Linear(layout, frame, spread, None if cov is None else cov.reshape(coef.shape * 2))

    def __call__(self, block: Block) -> Floats:
        """As (rows, predictors), with the offset."""
        spread, frame = self.spread[:, :, None], self.frame
        etas = [Tile(piece, frame).linear(spread)[:, :, 0] for piece in block.pieces(4 * frame.tile_rows())]
        return etas[0] if len(etas) == 1 else np.concatenate([np.empty((0, self.spread.shape[1])), *etas])

    def covariances(self, block: Block) -> Floats:
        """Among each row's predictors, as (rows, predictors, predictors). Levels are not expanded."""
        assert self.cov is not None
        count, columns = len(self.cov), self.frame.columns
        x = block.numbers.centred(self.frame.centre)
        dense = columns[: len(x)]
        x, dense = (x, dense) if dense[0] >= 0 else (x[1:], dense[1:])
        levels = columns[self.frame.starts + block.codes].T
        values = (levels >= 0) * (1.0 if block.values is None else block.values.T)
        out = np.zeros((block.n, count, count))
        for first, second in zip(*np.triu_indices(count)):
            cov = self.cov[first, :, second]
            if not len(levels):
                out[:, first, second] = out[:, second, first] = np.einsum("ji,ji->i", cov @ x, x)
                continue
            total = np.einsum("ji,ji->i", cov[np.ix_(dense, dense)] @ x, x)
            crossed = cov[:, dense] + cov[dense].T
            for level, value in zip(levels, values):
                among_levels = (cov[level, levels] * values).sum(axis=0)
                total += value * (np.einsum("ij,ji->i", crossed[level], x) + among_levels)
            out[:, first, second] = out[:, second, first] = total
        return out
