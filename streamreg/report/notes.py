"""What a reader of the summary should be warned of."""

from collections.abc import Iterator

import numpy as np

from streamreg.fitting.curves import lacking_folds
from streamreg.options import SGD
from streamreg.report import collinearity, tables
from streamreg.report.page import listed, number
from streamreg.result import Path, Result

COLLINEAR_VIF = 10
FEW_CLUSTERS = 30
_MOST_TERMS_CHECKED = 2_000


def notes(result: Result) -> Iterator[str]:
    if not result.converged:
        yield "The fit did not converge: these are the values of its last iterate."
    if aliased := tables.aliased_terms(result):
        cause = "the strata or " * result.family.grouped + "earlier terms"
        yield f"Aliased ({cause} explain them; they count as 0 in predictions): {listed(aliased)}."
    if empty := [term.name for term, span in result.layout.spans if not span]:
        yield f"Not estimated, since a factor has only one level in the usable rows: {listed(empty)}."
    yield from _collinear(result)
    if (clusters := result.extra.get("n_clusters", FEW_CLUSTERS)) < FEW_CLUSTERS:
        yield f"With only {clusters:.0f} clusters, the standard errors and p-values may be far too small."
    if result.path is not None:
        yield from _path_notes(result, result.path)
    if not result.exact and not isinstance(result.spec.solver, SGD):
        yield "The result is not exact. A fresh fit on all the rows may differ."
    if result.cov is None:
        yield tables.why_estimates_only(result)
    yield from result.notes


def _collinear(result: Result) -> Iterator[str]:
    """The levels of one factor are left alone: a rare reference inflates them all, and harms nothing."""
    layout = result.layout
    if result.cov is None or not collinearity.has_statistics(result) or layout.size > _MOST_TERMS_CHECKED:
        return
    single = np.array([span.start for _, span in layout.spans if len(span) == 1], np.int64)
    if len(single) and result.converged:
        vif = collinearity.inflation(result)
        bad = sorted(single[vif[single] > COLLINEAR_VIF], key=lambda column: -vif[column])
        if terms := [f"{layout.names[column]} ({number(vif[column], 3)})" for column in bad]:
            yield (
                f"Collinear, with a variance inflation factor above {COLLINEAR_VIF}: {listed(terms, 6)}. "
                "Their separate effects are less certain than their joint one."
            )


def _path_notes(result: Result, path: Path) -> Iterator[str]:
    if not path.exact[path.chosen]:
        yield "The search was local, so the result is not exact: another subset of this size may fit better."
    if folds := lacking_folds(result):
        yield folds
    if path.curve is None or len(path.values) < 2:
        return
    if path.curve.best == 0:
        yield "The CV minimum lies at an end of the path, the strongest penalty: the terms may add little."
    elif path.curve.best == len(path.values) - 1:
        yield "The CV minimum lies at an end of the path, the weakest penalty: a weaker one may do better."
