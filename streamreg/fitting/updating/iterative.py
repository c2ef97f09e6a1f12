"""Updating and merging models that need iteration: from their summaries while that is accurate, else from
rows."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from streamreg.data.base import Scan
from streamreg.design.basis import NotSpanned
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.layout import Layout, make_layout
from streamreg.errors import DataError
from streamreg.families.labels import numbers_for
from streamreg.fitting.fit import fit_scan
from streamreg.fitting.glm.irls import solve_from
from streamreg.fitting.survey import Survey, find, settle
from streamreg.fitting.updating import penalised
from streamreg.fitting.updating.continued import Continued, Earlier, Summarised
from streamreg.fitting.updating.linear import without_row_metric
from streamreg.fitting.updating.rebasing import Rebasing
from streamreg.fitting.updating.rereading import Rereading
from streamreg.fitting.updating.resolving import estimates_only
from streamreg.fitting.updating.summaries import total
from streamreg.fitting.updating.update_errors import TOLERATED, update_error, with_error
from streamreg.passes.regroup import regrouped
from streamreg.passes.rows import Reader, Rows, StreamedRows
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec, Totals


class _NeedsRows(Exception):
    """The summaries cannot give any answer, for this reason."""


def add(result: Result, scan: Scan, again: Rereading, runner: Runner, approximate: bool) -> Result:
    design, family = result.design, result.family
    findings = find(family, design, scan, runner)
    census = result.census.merge(findings.census)[0]
    if not findings.census.n_rows:
        return replace(result, census=census)
    _check_labels(result, findings.census, census)

    def from_summaries(spec: Spec) -> Result:
        reader = Reader(make_layout(design, census, result.layout.centre), family, result.outcome)
        earlier = _earlier([result], reader.layout)
        new = settle(
            findings, reader, *findings.sample.weighted(findings.census.sizes, findings.census.n_rows)
        )
        survey = replace(new, census=census, totals=_totals([result]) + new.totals)
        with ExitStack() as stack:
            grouped = design.strata is not None and not new.complete
            read = stack.enter_context(regrouped(scan, str(design.strata), runner)) if grouped else scan
            return _solve(
                spec, survey, None if new.complete else StreamedRows(read, reader, runner), runner, earlier
            )

    return _guarded(result.spec, design, from_summaries, again, runner, approximate)


def _check_labels(result: Result, new: Census, both: Census) -> None:
    target, labels = result.design.formula.target.name, list(new.labels)
    if labels:
        known = result.family.response(np.array(numbers_for(labels)), result.outcome)
        for label in np.array(labels, object)[np.isnan(known)]:
            raise DataError(
                f"The target {target!r} has the label {label!r} in the new rows, which is not one of the "
                "model's classes. Leave those rows out with `where`, or make a fresh fit on all the data."
            )
        result.family.outcome(both, target, result.spec.event)


def merge(
    spec: Spec,
    design: Design,
    parts: Sequence[tuple[Result, Rebasing]],
    again: Rereading,
    runner: Runner,
    approximate: bool,
) -> Result:
    results = [result for result, _ in parts]
    census = functools.reduce(lambda ours, theirs: ours.merge(theirs)[0], (one.census for _, one in parts))
    outcome = spec.family.outcome(census, design.formula.target.name, spec.event)

    def from_summaries(spec: Spec) -> Result:
        if any(result.outcome.classes != outcome.classes for result in results):
            raise _NeedsRows("the models have different classes")
        layout = make_layout(design, census, results[0].layout.centre)
        survey = Survey(census, Reader(layout, spec.family, outcome), _totals(results), [], True)
        return _solve(spec, survey, None, runner, _earlier(results, layout))

    return _guarded(spec, design, from_summaries, again, runner, approximate)


def _totals(results: Sequence[Result]) -> Totals:
    return functools.reduce(operator.add, filter(None, (result.totals for result in results)))


def _earlier(results: Sequence[Result], layout: Layout) -> list[Earlier]:
    if any(result.quadratic is None or result.totals is None for result in results):
        raise _NeedsRows("the model's fit did not finish")
    try:
        return [Earlier.of(result, layout) for result in results]
    except NotSpanned:
        raise _NeedsRows("a level that `min_count` had pooled now needs a term of its own") from None


def _solve(spec: Spec, survey: Survey, rows: Rows | None, runner: Runner, earlier: list[Earlier]) -> Result:
    problem: Continued
    if spec.penalty is None:
        problem = Summarised(spec, survey, rows, runner, earlier)
        result, settled = solve_from(problem, problem.start), True
    else:
        problem = folded = penalised.FoldsSummarised(spec, survey, rows, runner, earlier)
        result, settled = penalised.solve(folded)
    old = [one.summary(result.coef.ravel()) for one in earlier]
    error = update_error(problem, result, old) if settled else math.inf
    assert result.quadratic is not None
    state = {**result.state, "staleness": total(old).about(result.quadratic.at.ravel()).staleness}
    return replace(result, exact=False, state=state, extra={**result.extra, "update_error": error})


def _guarded(
    spec: Spec,
    design: Design,
    from_summaries: Callable[[Spec], Result],
    again: Rereading,
    runner: Runner,
    approximate: bool,
) -> Result:
    def exactly(start: Result) -> Result:
        return fit_scan(spec, design, again.scan(design), runner, start)

    row_metric = spec.cv is not None and spec.cv.metric != "deviance"
    if (spec.cov != "classical" or row_metric) and again.obstacle is None:
        return exactly(again.results[0])
    summarised, notes = without_row_metric(spec, again, "deviance")
    try:
        result = from_summaries(summarised)
    except _NeedsRows as reason:
        if again.obstacle is None:
            return exactly(again.results[0])
        raise DataError(
            f"The old rows must be read again, as {reason}, but {again.obstacle}. Make a fresh fit on all "
            "the data."
        ) from None
    error = result.extra["update_error"]
    if (not error <= TOLERATED or _may_split_strata(result)) and again.obstacle is None:
        return exactly(result)
    if not approximate and not error <= TOLERATED:
        size = f"off by {error:.2g} standard errors" if math.isfinite(error) else "far off"
        raise DataError(
            f"The data have drifted, or are few: a summary of the old rows could be {size}, and "
            f"{again.obstacle}. Restore the files, fit again, or accept that with approximate=True."
        )
    result = with_error(replace(result, notes=(*result.notes, *notes)), error)
    return result if spec.cov == "classical" else estimates_only(result, str(again.obstacle))


def _may_split_strata(result: Result) -> bool:
    """A stratum whose rows are some old and some new usually leaves one part without a case or a control."""
    return result.totals is not None and result.totals.n_strata_dropped > 0
