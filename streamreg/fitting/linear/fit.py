"""Gaussian models: one pass, and then arithmetic on its sums."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamreg.arrays import Floats
from streamreg.data.base import Scan
from streamreg.design.basis import constant_columns
from streamreg.design.design import Design
from streamreg.design.layout import Layout, make_layout
from streamreg.design.tile import Frame
from streamreg.errors import OptionError
from streamreg.families.base import Outcome
from streamreg.fitting.aliasing import keep_aliased_zero, rounding_noise
from streamreg.fitting.linear.paths import penalised
from streamreg.fitting.preparation import centres, require_rows
from streamreg.passes.rows import KeptRows, Reader, Rows, StreamedRows, recoded
from streamreg.passes.runner import Runner
from streamreg.passes.threads import BLAS_COLUMNS, limit_blas
from streamreg.result import Result, Spec
from streamreg.solvers.factor import EPSILON, Factor, cholesky, from_triangle
from streamreg.stats import triangle
from streamreg.stats.squares import Spread, Squares, check_room, folds_per_task, sum_squares

# Relative errors of the normal equations above which the rows are decomposed instead.
ERROR_WORTH_A_PASS = 1e-8
_ERROR_IN_MEMORY = 3e-14
_ERROR_WORTH_KEEPING = 1e-10
_CHEAP_WORK = 2e8

# The R of [X, y - centre] in a layout's working basis, given that centre and the error of doing without.
Refine = Callable[[Layout, float, float], Floats | None]


def fit_least_squares(spec: Spec, design: Design, scan: Scan, runner: Runner) -> Result:
    squares = collect(spec, design, scan, runner)

    def rows(layout: Layout) -> Rows:
        reader = Reader(layout, spec.family, Outcome())
        if squares.blocks is None:
            return StreamedRows(scan, reader, runner)
        return KeptRows(recoded(squares.blocks, squares.census, reader), runner)

    def refine(layout: Layout, y_centre: float, error: float) -> Floats | None:
        cheap = squares.blocks is not None and squares.census.n_rows * layout.size**2 < _CHEAP_WORK
        allowed = _ERROR_IN_MEMORY if cheap else ERROR_WORTH_A_PASS
        return decompose(rows(layout), layout, y_centre) if error > allowed else None

    return solve(spec, design, squares, runner, refine, rows)


def collect(spec: Spec, design: Design, scan: Scan, runner: Runner) -> Squares:
    budget = runner.statistic_budget
    needed = check_room(design, [0] * len(design.slots), folds_per_task(design), budget)
    reduce = partial(sum_squares, design, spec.family, budget)
    grows = bool(design.slots or (design.cv and design.cv.column))
    return runner.run(scan, reduce, Squares.merge, "reading", needed, grows)


def decompose(rows: Rows, layout: Layout, y_centre: float) -> Floats:
    reduce = partial(triangle.triangle, Frame(layout), y_centre)
    return rows.run(reduce, triangle.stack, "refining", 48 * layout.size**2)


def solve(
    spec: Spec,
    design: Design,
    squares: Squares,
    runner: Runner,
    refine: Refine | None = None,
    rows: Callable[[Layout], Rows] | None = None,
) -> Result:
    """The model of these sums. `rows` is needed only by the metric "mae"."""
    census = squares.census
    require_rows(census)
    spec.family.outcome(census, design.formula.target.name, spec.event)
    layout = make_layout(design, census, np.zeros(len(design.dense)))
    places = layout.places(census)
    folds = {fold: Spread.of(squares.folds[fold], layout, places) for fold in sorted(squares.folds)}
    total = Spread.pooled(list(folds.values()))
    mean, centre = total.anchor + total.offset, np.zeros(layout.size + 1)
    if centres(spec, design):
        numbers = np.append(layout.dense_columns, layout.size)
        centre[numbers] = mean[numbers]
    layout, y_centre = replace(layout, centre=centre[layout.dense_columns]), float(centre[-1])
    null_deviance = float(total.products[-1, -1] + total.weight * (not design.intercept) * mean[-1] ** 2)
    unsolved = Result(
        spec, layout, Outcome(), census, np.zeros((1, layout.size)), np.zeros(layout.size, bool),
        null_deviance, null_deviance, moments=squares.folds, y_centre=y_centre,
    )  # fmt: skip
    if spec.penalty is None:
        # On a small matrix, the thread pools of NumPy's and SciPy's BLAS only wait for each other.
        with limit_blas(1 if layout.size < BLAS_COLUMNS else runner.threads):
            return _unpenalised(unsolved, total.about(centre), refine)
    if spec.cv is not None and spec.cv.metric == "mae" and rows is None:
        raise OptionError('The metric "mae" needs the rows. Use "mse", or fit again.')
    return penalised(unsolved, total, folds, centre, runner, None if rows is None else partial(rows, layout))


def _unpenalised(result: Result, sums: Floats, refine: Refine | None) -> Result:
    layout, gram = result.layout, sums[:-1, :-1]
    noise = rounding_noise(layout, result.census.weight)
    factor = cholesky(gram, noise)
    coef = factor.solve(sums[-1, :-1])
    deviance = max(float(sums[-1, -1] - coef @ sums[-1, :-1]), 0.0)
    error = _relative_error(factor, gram, coef, deviance, noise)
    upper = None if refine is None else refine(layout, result.y_centre, error)
    if upper is not None:
        factor, coef, deviance = _from_triangle(upper, noise)
    coef[constant_columns(layout)] += result.y_centre
    result = replace(result, aliased=~factor.kept, triangle=upper if error > _ERROR_WORTH_KEEPING else None)
    deviance *= result.census.n_rows > result.n_parameters
    dispersion = deviance / result.df_resid if result.df_resid > 0 else np.nan
    inverse = factor.inverse
    if (mover := keep_aliased_zero(layout, factor, gram)) is not None:
        coef, inverse = mover @ coef, mover @ inverse @ mover.T
    return replace(
        result, coef=coef[None], deviance=deviance, dispersion=dispersion, cov=dispersion * inverse
    )


def _relative_error(factor: Factor, gram: Floats, coef: Floats, deviance: float, noise: Floats) -> float:
    """What the normal equations may have lost, in the coefficients or in the deviance."""
    rounding = EPSILON * (np.abs(coef) @ np.sqrt(np.diag(gram))) ** 2
    error = float(max(factor.error, rounding / max(deviance, rounding) if rounding else 0.0))
    if (~factor.kept & (np.diag(gram) > noise**2)).any():  # Rows in memory settle a doubt at no cost.
        return max(error, 2 * _ERROR_IN_MEMORY)
    return error


def _from_triangle(upper: Floats, noise: Floats) -> tuple[Factor, Floats, float]:
    from scipy.linalg import solve_triangular

    factor, right = from_triangle(upper, noise)
    coef, rank = np.zeros(len(noise)), len(factor.upper)
    coef[factor.kept] = solve_triangular(factor.upper, right[:rank, 0])
    return factor, coef, float(right[rank:, 0] @ right[rank:, 0])
