"""Choosing the driver for a fit."""

from dataclasses import replace

from streamreg.data.base import Scan, Source
from streamreg.design.design import Design
from streamreg.fitting.linear.fit import fit_least_squares
from streamreg.fitting.preparation import prepare, warn_of_missing
from streamreg.kernels.cores import lending
from streamreg.options import SGD
from streamreg.passes.runner import Runner
from streamreg.passes.threads import quiet_blas
from streamreg.result import Result, Spec


def fit_source(spec: Spec, source: Source, runner: Runner, start: Result | None = None) -> Result:
    design, scan = prepare(spec, source, runner)
    result = fit_scan(spec, design, scan, runner, start)
    warn_of_missing(result.census)
    return result


def fit_scan(spec: Spec, design: Design, scan: Scan, runner: Runner, start: Result | None = None) -> Result:
    """For a design whose bin edges and shifts are settled."""
    with quiet_blas(len(design.columns)):
        return _fit(spec, design, scan, runner, start)


def _fit(spec: Spec, design: Design, scan: Scan, runner: Runner, start: Result | None) -> Result:
    if isinstance(spec.solver, SGD):
        from streamreg.fitting.sgd import fit_sgd

        with lending(runner.threads):  # One model's steps leave the other cores idle.
            result = fit_sgd(spec, design, scan, runner, start)
    elif spec.family.linear:
        result = fit_least_squares(spec, design, scan, runner)
    else:
        from streamreg.fitting.glm.fit import fit_glm

        result = fit_glm(spec, design, scan, runner, start)
    if spec.cov != "classical":
        from streamreg.fitting.robust import with_robust_cov

        result = with_robust_cov(result, scan, runner)
    files = scan.files()
    loose_rows = 0 if files else result.census.n_rows + result.census.n_dropped
    return replace(result, passes=runner.passes, files=files, loose_rows=loose_rows)
