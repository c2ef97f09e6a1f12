"""Families other than the Gaussian: survey the data, then iterate."""

from contextlib import ExitStack

from streamreg.data.base import Scan
from streamreg.design.design import Design
from streamreg.fitting.glm import pilot
from streamreg.fitting.glm.irls import fit_irls
from streamreg.fitting.glm.penalised import fit_penalised
from streamreg.fitting.glm.problem import Problem
from streamreg.fitting.survey import survey
from streamreg.passes.rows import StreamedRows
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec


def fit_glm(spec: Spec, design: Design, scan: Scan, runner: Runner, start: Result | None) -> Result:
    rider = pilot.launch(spec, design, scan, runner) if spec.penalty is None and start is None else None
    found = survey(spec, design, scan, runner, rider=rider)
    with ExitStack() as stack:
        if design.strata is not None and not found.complete:
            from streamreg.passes.regroup import regrouped

            scan = stack.enter_context(regrouped(scan, design.strata, runner))
        problem = Problem(
            spec, found, None if found.complete else StreamedRows(scan, found.reader, runner), runner
        )
        if spec.penalty is None:
            return fit_irls(problem, start, pilot.landed(problem))
        return fit_penalised(problem)
