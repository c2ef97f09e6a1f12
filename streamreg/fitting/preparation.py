"""From options and a source to a design and a scan."""

from streamreg import limits
from streamreg.data.base import Scan, Source
from streamreg.design.census import Census
from streamreg.design.design import Design, checked, code_terms, spans_constant, with_shifts
from streamreg.design.expressions import kind_of
from streamreg.design.formula import parse_formula, parse_variable
from streamreg.design.layout import too_wide
from streamreg.errors import DataError, warn
from streamreg.fitting.binning import quantile_edges
from streamreg.options import IRLS, Cluster
from streamreg.passes.runner import Runner
from streamreg.result import Spec

_MISSING_WORTH_A_WARNING = 0.05


def make_design(spec: Spec, source: Source) -> Design:
    """Bins by count still lack their edges."""
    kinds, cv = source.kinds, spec.cv
    offset = None if spec.offset is None else parse_variable(spec.offset, kinds)
    cluster = spec.cov.column if isinstance(spec.cov, Cluster) else None
    named = [spec.weights, spec.strata, cluster, cv and cv.by, cv and cv.column]
    reserved = [name for name in (*named, *(offset.node.columns if offset else ())) if name]
    formula = parse_formula(spec.formula, kinds, reserved, source.index_columns, source.categorical)
    formula = code_terms(formula, absorbed=spec.strata is not None)
    frequency = spec.weight_type == "frequency"
    design = Design(formula, kinds, spec.weights, frequency, offset, spec.strata, cluster, cv, spec.missing)
    design = checked(design, kinds)
    spec.family.check(design, kind_of(formula.target.node, kinds))
    if len(design.terms) >= limits.TERMS and isinstance(spec.solver, IRLS):
        raise too_wide(f"There are {len(design.terms):,} terms", limits.TERMS)
    return design


def prepare(spec: Spec, source: Source, runner: Runner) -> tuple[Design, Scan]:
    design = make_design(spec, source)
    scan = scan_for(design, source)
    if any(factor.bins for factor in design.factors):
        design = design.with_edges(quantile_edges(design, source, runner))
    if spec.penalty is None:  # A penalty is on the columns as written.
        # Exact solvers only need to keep their digits. SGD is slowed by any correlation with the levels.
        design = with_shifts(design, scan.peek, far=30.0 if isinstance(spec.solver, IRLS) else 0.1)
    return design, scan


def scan_for(design: Design, source: Source) -> Scan:
    scan, cv = source.scan(design.columns), design.cv
    return scan.deal(cv.folds, cv.seed) if cv is not None and cv.unit == "chunk" else scan


def centres(spec: Spec, design: Design) -> bool:
    """Whether subtracting a constant from a column leaves the fit as it is."""
    return (
        design.formula.intercept
        or design.strata is not None
        or (spec.penalty is None and spans_constant(design))
    )


def require_rows(census: Census) -> None:
    if census.n_rows > 0:
        return
    if census.n_dropped:
        raise DataError(
            f"No row is usable: each lacks a value, in {_most_missing(census)}. Leave out or fill those "
            "columns."
        )
    raise DataError("No row is usable: the data is empty, `where` matches nothing, or every weight is 0.")


def warn_of_missing(census: Census) -> None:
    share = census.n_dropped / max(census.n_dropped + census.n_rows, 1)
    if share > _MISSING_WORTH_A_WARNING:
        warn(
            f"{census.n_dropped:,} rows ({share:.1%}) were left out for missing values, in "
            f"{_most_missing(census)}."
        )


def _most_missing(census: Census) -> str:
    worst = census.most_missing
    return ", ".join(f"{name!r} ({count:,})" for name, count in worst[:6]) + ", ..." * (len(worst) > 6)
