"""Checking that the parts of a loaded model fit each other. Kernels do not check bounds, so this must."""

import itertools
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.data.where import to_expression
from streamreg.design.census import Census
from streamreg.design.design import Design, checked
from streamreg.design.formula import Variable
from streamreg.design.layout import Layout
from streamreg.design.syntax import COMPARISONS, FUNCTIONS, Node
from streamreg.result import Path, Result
from streamreg.stats.moments import Moments
from streamreg.storage.decoding import require

_ARITY = {
    **dict.fromkeys(("column", "literal"), 0),
    **dict.fromkeys((*FUNCTIONS, "not", "negative", "in"), 1),
    **dict.fromkeys((*COMPARISONS, "**"), 2),
}
_JOINTS = frozenset("+-*/%&|")


def validate(result: Result) -> None:
    """Moments come without their padding."""
    _check_options(result)
    _check_design(result.design)
    _check_layout(result.layout)
    _check_census(result.census, result.design)
    _check_outcome(result)
    _check_answer(result)
    _check_statistics(result)


def _shaped(name: str, array: Any, *shape: int, dtype: Any = np.float64) -> None:
    require(array is None or (array.shape == shape and array.dtype == dtype), f"{name} has the wrong shape")


def _finite(name: str, array: Any, *shape: int) -> None:
    _shaped(name, array, *shape)
    require(array is None or np.isfinite(array).all(), f"{name} is not finite")


def _sortable(name: str, values: Iterable[Any]) -> None:
    kinds = set(map(type, values)) - {type(None)}
    require(kinds <= {str} or kinds <= {int, float, bool}, f"{name} are of mixed types")


def _check_options(result: Result) -> None:
    spec, design = result.spec, result.design
    for where in (spec.where, *(file.where for file in result.files)):
        to_expression(where)
    require(spec.family.link in spec.family.links, "the link does not suit the family")
    require(spec.family.grouped == (design.strata is not None), "the strata do not suit the family")
    require(spec.cv is None or spec.penalty is not None, "there are folds without a penalty")
    require(spec.cv is None or design.cv is not None, "the folds are missing")
    require((result.path is None) <= (spec.penalty is None), "the path is missing")
    require((spec.penalty is None) <= (result.path is None), "there is a path without a penalty")
    require(min(result.passes, result.loose_rows) >= 0, "a count is negative")


def _check_design(design: Design) -> None:
    for variable in (design.formula.target, *design.variables, *filter(None, [design.offset])):
        _check_variable(variable)
    for term in design.terms:
        require(0 < len(term.key) == len(term.variables) <= limits.FORMULA_DEGREE, "a term is malformed")
        require(len(term.full) == len(term.factors), "a term's coding is malformed")
        require(len(term.shifts) == len(term.numbers), "a term's shifts are malformed")
        require(all(map(math.isfinite, term.shifts)), "a term's shifts are not finite")
    require(len(design.term_numbers) == len(design.terms), "a term occurs twice")
    named = {factor.name for term in design.terms for factor in term.factors}
    require(len(named) == len(design.factors), "a factor has two names")
    checked(design, design.kinds)


def _check_variable(variable: Variable) -> None:
    for node in variable.node.walk():
        _check_node(node)
    edges = variable.edges
    require(edges is not None or not variable.bins, "a binned column has no edges")
    require(edges is None or (variable.factor and list(edges) == sorted(set(edges))), "bad bin edges")
    require(all(type(edge) is float for edge in edges or ()), "bad bin edges")


def _check_node(node: Node) -> None:
    arity = len(node.values) + 1 if node.op == "chain" else _ARITY.get(node.op)
    require(len(node.arguments) == arity, "an expression is malformed")
    require(node.op != "chain" or set(node.values) <= _JOINTS, "an expression has an unknown operator")
    require(arity != 0 or len(node.values) == 1, "an expression lacks a value")


def _check_layout(layout: Layout) -> None:
    design = layout.design
    require(set(layout.levels) == {factor.name for factor in design.factors}, "the factors have no levels")
    for factor in design.factors:
        levels = layout.levels[factor.name]
        listed = (*levels.kept, *levels.pooled)
        _check_levels(factor, listed)
        require(0 < len(listed) == len(levels.ranks), "a factor's levels are not distinct")
    _finite("the centre", layout.centre, len(design.dense))


def _check_levels(factor: Variable, levels: Collection[Any]) -> None:
    _sortable("a factor's levels", levels)
    if factor.edges is not None:
        bins = range(len(factor.edges) + 1)
        require(all(level is None or (type(level) is int and level in bins) for level in levels), "a bad bin")


def _check_census(census: Census, design: Design) -> None:
    require(len(census.cells) == len(census.counts) == len(design.slots), "the census is malformed")
    for term, cells, counts in zip(design.slots, census.cells, census.counts):
        numbers = np.fromiter(cells.values(), np.int64, len(cells))
        require(np.array_equal(numbers, np.arange(len(cells))), "the cells are out of order")
        _finite("a count", counts, len(cells))
        alone = len(term.factors) == 1
        require(alone or all(type(c) is tuple and len(c) == len(term.factors) for c in cells), "a bad cell")
        for factor, levels in zip(term.factors, [cells] if alone else zip(*cells)):
            _check_levels(factor, levels)
    for bound in (census.low, census.high):
        _shaped("a column's range", bound, len(design.dense))
    for order in census.orders.values():
        _sortable("a factor's levels", order)
    _sortable("the labels", census.labels)
    require(0 < census.n_rows < 2**63 and 0 < census.weight < math.inf, "there are no rows")
    require(0 <= census.n_dropped < 2**63, "a count is negative")


def _check_outcome(result: Result) -> None:
    outcome, labelled = result.outcome, result.family.labelled
    _sortable("the classes", outcome.classes)
    require(2 <= len(outcome.classes) <= limits.CLASSES or not labelled, "the classes are missing")
    require(len(outcome.numbers) in (0, len(outcome.classes)), "the classes are malformed")
    if result.family.predictors(outcome) > 1:
        require(outcome.numbers, "the classes are malformed")
    elif labelled:
        require(len(outcome.classes) == 2 and outcome.event in outcome.classes, "the event is no class")


def _check_answer(result: Result) -> None:
    shape = (result.family.predictors(result.outcome), result.layout.size)
    _shaped("coef", result.coef, *shape)
    _shaped("aliased", result.aliased, shape[1], dtype=bool)
    _shaped("cov", result.cov, result.coef.size, result.coef.size)
    if result.losses is not None:
        _shaped("the losses", result.losses, result.losses.size)
    if result.totals is not None:
        _shaped("the totals", result.totals.observed, shape[0])
    if result.path is not None:
        _check_path(result.path, shape)


def _check_path(path: Path, shape: tuple[int, int]) -> None:
    points = path.values.size
    require(path.values.ndim == 1 and path.values.dtype in (np.float64, np.int64), "the path is malformed")
    _shaped("the path", path.coef, points, *shape)
    _shaped("the path's deviance", path.deviance, points)
    _shaped("the path's exactness", path.exact, points, dtype=bool)
    marked = [path.chosen]
    if (curve := path.curve) is not None:
        _shaped("the curve", curve.mean, points)
        _shaped("the curve's error", curve.std_error, points)
        _shaped("the folds' scores", curve.scores, curve.folds, points)
        marked += [curve.best, curve.within_one_se]
    require(all(0 <= point < points for point in marked), "a chosen point is off the path")


def _check_statistics(result: Result) -> None:
    size, flat = result.layout.size, result.coef.size
    _finite("the triangle", result.triangle, size + 1, size + 1)
    _finite("the deviations", result.deviations, size)
    if (quadratic := result.quadratic) is not None:
        require(quadratic.at.size == flat and quadratic.at.dtype == np.float64, "the quadratic is malformed")
        _shaped("the gradient", quadratic.gradient, flat)
        _shaped("the Hessian", quadratic.hessian, flat, flat)
        _shaped("the information", quadratic.information, flat, flat)
    if result.moments is not None:
        require(0 < len(result.moments) <= limits.FOLDS, "the moments are missing")
        require(all(0 <= fold < 2**64 for fold in result.moments), "a fold has a bad number")
        for moments in result.moments.values():
            _check_moments(moments, len(result.design.dense) + 2, result.census.sizes)


def _check_moments(moments: Moments, p: int, most: list[int]) -> None:
    _finite("an anchor", moments.anchor, p - 1)
    _finite("a sum", moments.dense, p, p)
    require(moments.weight > 0, "a fold has no weight")
    require(len(moments.crossed) == len(most), "the moments do not suit the terms")
    require(len(moments.pairs) == math.comb(len(most), 2), "the moments do not suit the terms")
    for table, size in zip(moments.crossed, most):
        _finite("a level's sum", table, min(len(table), size), p + 1)
    for table, shape in zip(moments.pairs, itertools.combinations(moments.sizes, 2)):
        _finite("a sum over two levels", table, *shape)
