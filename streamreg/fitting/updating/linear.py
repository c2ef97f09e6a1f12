"""Adding, merging and forgetting the rows of least squares. The answer is that of a fresh fit."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from streamreg.arrays import Floats
from streamreg.data.base import Scan
from streamreg.design.design import Design
from streamreg.design.layout import Layout
from streamreg.errors import warn
from streamreg.families.base import Outcome
from streamreg.fitting.fit import fit_scan
from streamreg.fitting.linear.fit import ERROR_WORTH_A_PASS, Refine, collect, decompose
from streamreg.fitting.updating.rebasing import Rebasing
from streamreg.fitting.updating.rereading import Rereading
from streamreg.fitting.updating.resolving import estimates_only, resolve
from streamreg.fitting.updating.subtraction import as_state, merged_peaks, peaks_of, subtract, too_few_digits
from streamreg.fitting.updating.triangles import carried_triangle
from streamreg.passes.rows import KeptRows, Reader, StreamedRows, recoded
from streamreg.passes.runner import Runner
from streamreg.result import Result, Spec
from streamreg.stats.squares import Squares, check_room, folds_per_task
from streamreg.stats.triangle import stack

# A column whose spread would have shown down to this size is taken to be constant, if no file can say.
_SPREAD_UNSEEN = 1e-4


def add(result: Result, added: Squares, scan: Scan, again: Rereading, runner: Runner) -> Result:
    assert result.moments is not None

    def refine(layout: Layout, y_centre: float, error: float) -> Floats | None:
        if added.blocks is None and result.triangle is None and error <= ERROR_WORTH_A_PASS:
            return None
        if (old := carried_triangle(result, layout, y_centre)) is None:
            return None
        reader = Reader(layout, result.family, Outcome())
        if added.blocks is None:
            return stack(old, decompose(StreamedRows(scan, reader, runner), layout, y_centre))
        rows = KeptRows(recoded(added.blocks, added.census, reader), runner)
        return stack(old, decompose(rows, layout, y_centre))

    squares = _joined(result.design, Squares(result.census, result.moments), added, runner)
    return _solved(result.spec, result.design, squares, refine, again, runner, dict(result.state))


def _joined(design: Design, first: Squares, second: Squares, runner: Runner) -> Squares:
    sizes = [len(ours.keys() | theirs) for ours, theirs in zip(first.census.cells, second.census.cells)]
    check_room(design, sizes, folds_per_task(design), runner.statistic_budget)
    return first.merge(second)


def merge(
    spec: Spec, design: Design, parts: Sequence[tuple[Result, Rebasing]], again: Rereading, runner: Runner
) -> Result:
    def refine(layout: Layout, y_centre: float, error: float) -> Floats | None:
        uppers = [carried_triangle(result, layout, y_centre) for result, _ in parts]
        known = [upper for upper in uppers if upper is not None]
        return functools.reduce(stack, known) if len(known) == len(uppers) else None

    squares, peaks = None, list[Floats]()
    for result, rebasing in parts:
        assert result.moments is not None
        part = rebasing.squares(result.moments)
        squares = part if squares is None else _joined(design, squares, part, runner)
        cells = squares.census.merge(part.census)[1]
        peaks = merged_peaks(peaks, rebasing.peaks(peaks_of(result)), cells, squares.census.sizes)
    assert squares is not None
    return _solved(spec, design, squares, refine, again, runner, as_state(peaks))


def forget(result: Result, removed: Squares, again: Rereading, runner: Runner) -> Result:
    """`again` has the rows that stay."""
    left = subtract(result, removed)
    if left.flattened and again.obstacle is None:  # Only the rows can tell a constant from a swamped column.
        return reread(result.spec, result.design, again, runner)
    for name, unseen in left.flattened.items():
        if unseen > _SPREAD_UNSEEN:
            raise too_few_digits(f"their size in {name!r}")

    def refuse(error: float) -> str:
        raise too_few_digits("nearly collinear terms or a nearly perfect fit")

    state = as_state(left.peaks)
    return _solved(result.spec, result.design, left.squares, None, again, runner, state, left.loss, refuse)


def reread(spec: Spec, design: Design, again: Rereading, runner: Runner) -> Result:
    scan = again.scan(design)
    if _needs_rows(spec):
        return fit_scan(spec, design, scan, runner)
    return resolve(
        spec, design, collect(spec, design, scan, runner), runner, _from_files(spec, again, runner)
    )


def _needs_rows(spec: Spec) -> bool:
    return spec.cov != "classical" or (spec.cv is not None and spec.cv.metric == "mae")


def _from_files(spec: Spec, again: Rereading, runner: Runner) -> Refine:
    def refine(layout: Layout, y_centre: float, error: float) -> Floats | None:
        if error <= ERROR_WORTH_A_PASS or again.obstacle is not None:
            return None
        rows = StreamedRows(again.scan(layout.design), Reader(layout, spec.family, Outcome()), runner)
        return decompose(rows, layout, y_centre)

    return refine


def _solved(
    spec: Spec,
    design: Design,
    squares: Squares,
    refine: Refine | None,
    again: Rereading,
    runner: Runner,
    state: dict[str, Floats],
    loss: float = 1.0,
    unmended: Callable[[float], str] | None = None,
) -> Result:
    """From the sums, with the held files standing in for whatever those cannot give."""
    if _needs_rows(spec) and again.obstacle is None:
        return reread(spec, design, again, runner)

    def either(layout: Layout, y_centre: float, error: float) -> Floats | None:
        upper = None if refine is None else refine(layout, y_centre, error)
        return _from_files(spec, again, runner)(layout, y_centre, error) if upper is None else upper

    spec, notes = without_row_metric(spec, again, "mse")
    result = resolve(spec, design, squares, runner, either, loss, unmended)
    result = replace(result, state=state, notes=(*result.notes, *notes))
    return result if spec.cov == "classical" else estimates_only(result, str(again.obstacle))


def without_row_metric(spec: Spec, again: Rereading, metric: str) -> tuple[Spec, list[str]]:
    """With a metric that sums can give in place of one that needs the rows, and a note of it."""
    if spec.cv is None or spec.cv.metric in ("deviance", metric):
        return spec, []
    note = f"The metric {spec.cv.metric!r} needs the rows, and {again.obstacle}. It is now {metric!r}."
    warn(note)
    return replace(spec, cv=replace(spec.cv, metric=metric)), [note]
