"""Other models of the same rows, without reading them."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamreg.design.basis import NotSpanned
from streamreg.design.design import Design, checked, code_terms, with_typical_values
from streamreg.design.formula import parse_formula
from streamreg.errors import FormulaError, OptionError
from streamreg.fitting.curves import at_point
from streamreg.fitting.specs import checked_spec
from streamreg.fitting.updating.holdings import for_columns
from streamreg.fitting.updating.rebasing import Rebasing, key_of
from streamreg.fitting.updating.resolving import estimates_only, is_least_squares, require_statistics, resolve
from streamreg.fitting.updating.subtraction import as_state, peaks_of
from streamreg.fitting.updating.triangles import carried_triangle
from streamreg.options import CV, check_choice, check_number
from streamreg.passes.runner import Runner
from streamreg.penalties.base import Penalty
from streamreg.result import Result, Spec

# A printed alpha has about six digits. Least squares need not guess: it solves for the number given.
_PRINTED, _SAME = 1e-5, 1e-12


def at(result: Result, point: Any) -> Result:
    """The model at an alpha or a size, or where the rule "min" or "1se" lands."""
    moved = _at(result, point)
    if "update_error" not in result.extra or np.array_equal(moved.coef, result.coef):
        return moved
    from streamreg.fitting.updating.update_errors import along_path

    return along_path(moved)


def _at(result: Result, point: Any) -> Result:
    path, penalty = result.path, result.spec.penalty
    if path is None or penalty is None:
        raise OptionError("`at` moves along a penalty's path, and this model has no penalty. Fit with one.")
    if isinstance(point, str):
        return _by_rule(result, point)
    distances = np.abs(path.values - check_number(penalty.strength, point, 0))
    nearest = np.argsort(distances, kind="stable")[:2]
    solvable = is_least_squares(result) and result.moments is not None
    if distances[nearest[0]] <= (_SAME if solvable else _PRINTED) * point:
        return at_point(result, int(nearest[0]))
    if solvable:
        return refit(result, penalty=replace(penalty, **{penalty.strength: point}))
    raise OptionError(
        f"The path has no {penalty.strength} {point:g}; the nearest is "
        f"{' or '.join(f'{value:.6g}' for value in path.values[nearest])}. Use that, or fit with yours."
    )


def _by_rule(result: Result, rule: str) -> Result:
    """The rule goes into the options, so that an update follows it too."""
    check_choice("at", rule, ("min", "1se"))
    curve, cv = None if result.path is None else result.path.curve, result.spec.cv
    if curve is None or cv is None:
        raise OptionError(f"{rule!r} needs cross-validation. Fit with several strengths, or with none given.")
    result = replace(result, spec=replace(result.spec, cv=replace(cv, rule=rule)))
    return at_point(result, curve.best if rule == "min" else curve.within_one_se)


def refit(result: Result, *, formula: Any = ..., penalty: Any = ..., cv: Any = ...) -> Result:
    """Least squares on the same rows, with fewer terms, another penalty or another use of the folds."""
    if not is_least_squares(result):
        raise OptionError(
            "`refit` works from the sums of an exact Gaussian fit. Use sr.fit(..., start=model)."
        )
    require_statistics(result, "`refit`")
    assert result.moments is not None
    spec = _new_spec(result, formula, penalty, cv)
    design, rebasing = _rebased(result, spec, result.design if formula is ... else _reduced(result, formula))
    fitted = resolve(
        spec,
        design,
        rebasing.squares(result.moments),
        Runner(progress=False),
        lambda layout, y_centre, _: carried_triangle(result, layout, y_centre),
    )
    fitted = replace(
        fitted,
        files=for_columns(result, design.columns),
        loose_rows=result.loose_rows,
        notes=(*fitted.notes, *_rows_note(result, design)),
        state=as_state(rebasing.peaks(peaks_of(result))),
    )
    return fitted if spec.cov == "classical" else estimates_only(fitted, "`refit` reads none")


def _new_spec(result: Result, formula: Any, penalty: Any, cv: Any) -> Spec:
    old, dealt = result.spec, result.design.cv
    if cv is ...:
        cv = old.cv if penalty is ... or (isinstance(penalty, Penalty) and penalty.needs_cv) else None
    penalty = old.penalty if penalty is ... else penalty
    if cv is None and isinstance(penalty, Penalty) and penalty.needs_cv:
        cv = dealt
    cov = old.cov if penalty is None else "classical"
    if penalty is None and old.penalty is not None and old.weight_type == "sampling":
        cov = "HC1"
    formula = old.formula if formula is ... else formula
    spec = checked_spec(replace(old, formula=formula, penalty=penalty, cv=cv, cov=cov))
    if spec.cv is not None:
        _check_folds(dealt, spec.cv)
    return spec


def _check_folds(dealt: CV | None, wanted: CV) -> None:
    if dealt is None:
        raise OptionError(
            "This model was fitted without folds, so `refit` cannot cross-validate. Give one strength, as in "
            "sr.Lasso(0.1), or use sr.fit(..., penalty=sr.Lasso()), whose folds serve any later `refit`."
        )
    if wanted.column is not None and wanted.column == dealt.column:
        return
    if replace(wanted, folds=dealt.folds, rule=dealt.rule, metric=dealt.metric) != dealt or (
        dealt.folds % wanted.folds
    ):
        raise OptionError(
            f"The rows were dealt by {dealt}. `refit` can change the rule, or join those folds into a number "
            "that divides theirs. For other folds use sr.fit."
        )


def _reduced(result: Result, text: str) -> Design:
    old = result.design
    reserved = [
        *old.key_columns,
        *filter(None, [old.weights]),
        *(old.offset.node.columns if old.offset else ()),
    ]
    try:
        parsed = parse_formula(text, old.kinds, reserved, categorical=old.formula.categorical)
        formula = code_terms(parsed, absorbed=False)
    except FormulaError as error:
        raise FormulaError(f"{error} `refit` knows only the columns of the fit.") from None
    if formula.target != old.formula.target:
        raise FormulaError(f"The target is {old.formula.target.name!r}. For another, use sr.fit.")
    design = replace(old, formula=replace(formula, dotted=()))
    design = design.with_edges(
        {replace(v, edges=None): v.edges for v in old.factors if v.bins and v.edges is not None}
    )
    known = set(map(key_of, old.terms))
    for term in design.terms:
        if key_of(term) not in known:
            raise FormulaError(f"The fit has no term {term.name!r}, and `refit` reads no data. Use sr.fit.")
    return checked(design, old.kinds)


def _rebased(result: Result, spec: Spec, design: Design) -> tuple[Design, Rebasing]:
    """With the fit's shifts wherever they still leave the answer as it is. A penalty allows none."""
    old = result.design
    typical = {v: shift for term in old.terms for v, shift in zip(term.numbers, term.shifts) if shift}
    shifted = with_typical_values(design, typical if spec.penalty is None else {})
    try:
        return shifted, Rebasing(old, shifted, result.census)
    except NotSpanned:
        return design.unshifted(), Rebasing(old, design.unshifted(), result.census)


def _rows_note(result: Result, design: Design) -> list[str]:
    gone = ", ".join(repr(name) for name in result.census.missing if name not in design.columns)
    return [f"The rows are those of the first fit: any that lack {gone} are still left out."] if gone else []
