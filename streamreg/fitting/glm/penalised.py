"""Penalised fits of families other than the Gaussian: choosing the method, and polishing the chosen model."""

import math
from dataclasses import replace

import numpy as np

from streamreg.arrays import Floats
from streamreg.fitting.curves import at_point, held_out_curve, require_folds, with_curve
from streamreg.fitting.glm.grids import (
    SEPARATED_SHARE,
    Fitted,
    alpha_grid,
    default_grid,
    fit_free,
    scorer_for,
)
from streamreg.fitting.glm.paths import fit_path
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.glm.separation import check_levels, separated
from streamreg.fitting.glm.subsets import fit_subsets
from streamreg.fitting.glm.training import Training, surveyed, without
from streamreg.penalties.subset import BestSubset
from streamreg.result import Curve, Path, Quadratic, Result
from streamreg.solvers.proximal import Local, escape_from, follow
from streamreg.stats.derivatives import ALL, Derivatives, Request, Wanted
from streamreg.stats.held_out import HeldOut

_RADIUS = 2e-3  # Of a quadratic model, along a path in memory.
_FULL_PRECISION = 1e-6
_FEW_ROWS = 400
_FEW_ROWS_PER_COEFFICIENT = 12
_FOLD_HESSIAN_BYTES = 2**25


def fit_penalised(problem: Problem) -> Result:
    penalty = problem.spec.penalty
    assert penalty is not None
    check_levels(
        problem,
        penalty.factors_for(problem.layout) * (penalty.given != 0 or isinstance(penalty, BestSubset)) == 0,
    )
    few = problem.sample.n < max(_FEW_ROWS, _FEW_ROWS_PER_COEFFICIENT * math.prod(problem.shape))
    if isinstance(penalty, BestSubset):
        training, fitted = fit_subsets(problem, penalty)
    elif problem.rows.in_memory and (few or problem.spec.cv is None):
        training, fitted = _one_by_one(problem)
    else:
        training, fitted = fit_path(problem)
    return finished(training, fitted)


def _one_by_one(problem: Problem) -> tuple[Training, Fitted]:
    """Where folds differ much from each other, each follows the path by itself, with exact Hessians."""
    training, cv = surveyed(problem), problem.spec.cv
    if cv is not None:
        require_folds(training.folds, cv)
    free, steps = fit_free(training, _FULL_PRECISION), problem.step_limit
    grid, best = alpha_grid(training, free.gradient), problem.totals.best_loss / problem.weight
    ends = default_grid(problem) and problem.family.labelled
    floor = best + SEPARATED_SHARE * (free.loss - best) if ends else -np.inf
    # The error left is about the square of the radius, and huge counts or weights make standard errors tiny.
    std_error = (training.objective(ALL).resolution / problem.mean_information) ** 0.5
    radius = min(_RADIUS, max(_FULL_PRECISION, (1e-3 * std_error) ** 0.5))
    full = training.follow(problem.sample, free.coef, training.objective(ALL), grid, radius, steps, floor)
    reached = grid[: len(full.coef)]

    def path_without(fold: int) -> Floats:
        objective = training.objective(fold)
        start = np.where(objective.movable | (objective.deviations > 0), free.coef, 0.0)
        path = training.follow(training.rows(fold), start, objective, reached, radius, steps).coef
        problem.require(len(path) == len(reached))
        return path

    curve: Curve | None = None
    if cv is not None and len(reached):
        scorer = scorer_for(problem, {fold: path_without(fold) for fold in training.folds})
        held = problem.sample.run(scorer.reduce, HeldOut.merge)
        curve = held_out_curve(held, cv)
    return training, Fitted(reached, full.coef, full.loss * problem.weight, curve, len(grid))


def finished(training: Training, fitted: Fitted) -> Result:
    problem, cv = training.problem, training.problem.spec.cv
    assert problem.spec.penalty is not None
    exact = np.ones(len(fitted.values), bool) if fitted.exact is None else fitted.exact
    notes = _end_of_path(problem, fitted)
    path = Path(fitted.values, fitted.coef.copy(), problem.deviance(fitted.loss), exact)
    if cv is not None and fitted.curve is not None:
        path = with_curve(path, fitted.curve, cv)
    coef, loss, local, state = _polish(training, path.coef[path.chosen], float(path.values[path.chosen]))
    path.coef[path.chosen], path.deviance[path.chosen] = coef, problem.deviance(loss)
    coefs = path.coef.reshape(-1, *problem.shape)
    objective, size = training.objective(ALL), problem.layout.size
    subset = isinstance(problem.spec.penalty, BestSubset)
    # A term under both kinds of penalty is left as it is, and so must be the terms of a subset.
    l1, l2 = (training.factors,) * 2 if subset else (objective.l1[:size], objective.l2[:size])
    settled = problem.family.settled(coefs, l1, l2)
    weight = problem.weight
    result = replace(
        problem.result(coef, loss),
        path=replace(path, coef=settled),
        quadratic=Quadratic(local.coef, local.loss * weight, local.gradient * weight, local.hessian * weight),
        deviations=training.deviations(ALL),
        state={**problem.state, **state},
        notes=notes,
    )
    return at_point(result, path.chosen)


def _end_of_path(problem: Problem, fitted: Fitted) -> tuple[str, ...]:
    """A path may end early only at separation."""
    if len(fitted.values) == fitted.wanted:
        return ()
    assert problem.spec.penalty is not None
    left = float(problem.deviance(fitted.loss[-1])) / problem.null_deviance() if len(fitted.values) else 1.0
    problem.require(left < 20 * SEPARATED_SHARE or isinstance(problem.spec.penalty, BestSubset))
    return (
        f"The path ends at {problem.spec.penalty.strength} {fitted.values[-1]:.4g}, point "
        f"{len(fitted.values)} of {fitted.wanted}: beyond it the fit runs into separation, and predicts the "
        "rows perfectly.",
    )


def polishing_hessian(problem: Problem, folds: int) -> Wanted:
    small = folds * 8 * (problem.shape[0] * problem.shape[1]) ** 2 <= _FOLD_HESSIAN_BYTES
    return Wanted(0, by_fold=problem.spec.cv is not None and small)


def _polish(
    training: Training, start: Floats, strength: float
) -> tuple[Floats, float, Local, dict[str, Floats]]:
    """To full precision, with exact Hessians. The last of them, by fold if they are small, serves updates."""
    problem, objective, passes = training.problem, training.objective(ALL), list[Derivatives]()
    if isinstance(problem.spec.penalty, BestSubset):
        objective = replace(
            objective, movable=training.free_only(objective).movable | (objective.movable & (start != 0))
        )
    by_fold = problem.spec.cv is not None
    wanted = polishing_hessian(problem, len(training.folds))

    def evaluate(coef: Floats, _: object) -> Local:
        passes[:] = [
            problem.on_all(
                Request(problem.scope, coef.reshape(1, *problem.shape), (wanted,), by_fold, best_loss=True),
                "polishing",
            )
        ]
        (found,), weight = passes, problem.weight
        hessian = np.asarray(sum(curvature.matrix() for curvature in found.curvature.values())) / weight
        return Local(
            coef,
            without(found.loss, ALL)[0] / weight,
            without(found.gradient, ALL).ravel() / weight,
            hessian,
            slice(None),
        )

    radius = _FULL_PRECISION if problem.rows.in_memory else min(_RADIUS, 0.01 * objective.resolution**0.25)
    followed = follow(evaluate, start, objective, np.array([strength]), radius, problem.step_limit)
    problem.require(len(followed.coef) == 1, followed.last.coef)
    escape = escape_from(followed.last, objective, strength) if followed.escape is None else followed.escape
    if escape is not None:
        perfect = problem.deviance(followed.last.loss * problem.weight) < 1e-3 * problem.variance_unit
        last = problem.result(followed.last.coef, converged=False)
        raise separated(problem, followed.last.coef if perfect and problem.family.labelled else escape, last)
    return (
        followed.coef[0],
        followed.loss[0] * problem.weight,
        followed.last,
        _summaries(training, passes[0], wanted),
    )


def _summaries(training: Training, found: Derivatives, wanted: Wanted) -> dict[str, Floats]:
    """For each fold (one, without cross-validation), sums at the point of the result's quadratic."""
    folds = training.folds
    state = {
        "folds": np.array([max(fold, 0) for fold in folds], np.uint64).view(np.int64),
        "fold_weights": np.array([found.weight[fold] for fold in folds]),
        "fold_powers": np.array([training.powers[fold] for fold in folds]),
        "fold_losses": np.array([found.loss[fold][0] for fold in folds]),
        "fold_best_losses": np.array([found.best_loss[fold] for fold in folds]),
        "fold_gradients": np.array([found.gradient[fold].ravel() for fold in folds]),
    }
    if wanted.by_fold:
        state["fold_hessians"] = np.array([found.curvature[wanted, fold].matrix() for fold in folds])
    return state
