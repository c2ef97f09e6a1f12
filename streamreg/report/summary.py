"""What the summary of a fit says."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamreg.arrays import Ints
from streamreg.design.layout import level_label
from streamreg.options import SGD, Cluster, check_whole
from streamreg.report import paths, tables
from streamreg.report.notes import notes
from streamreg.report.page import Grid, Summary, counted, listed, number, p_value, printable
from streamreg.report.ranking import leading
from streamreg.report.statistics import statistics
from streamreg.result import Result

_Facts = Iterator[tuple[str, str]]


def headline(result: Result) -> str:
    penalty = "" if result.spec.penalty is None else f", {result.spec.penalty.name}"
    sizes = f"{counted(int(result.census.n_rows), 'row')}, {counted(result.layout.size, 'term')}"
    return f"'{printable(result.spec.formula, 80)}': {result.family.title}{penalty}, {sizes}"


def summarise(result: Result, max_terms: int | None) -> Summary:
    most = result.coef.size if max_terms is None else check_whole("max_terms", max_terms, 1)
    stats, columns = statistics(result), tables.inference(result)
    shown, omitted = leading(result, columns, most)
    setting = [*_data(result, stats), *_coding(result), *_method(result, stats)]
    remarks = [f"{omitted} `table()` has them all."] * bool(omitted) + list(notes(result))
    return Summary(_title(result), setting, _grid(result, columns, shown), list(_fit(result, stats)), remarks)


def _title(result: Result) -> str:
    name, bracket, detail = result.family.title.partition(" (")
    name = "Linear" if result.family.linear else name.replace("_", " ").capitalize()
    return f"{name} regression{bracket}{detail}: {printable(' '.join(result.spec.formula.split()), 300)}"


def _data(result: Result, stats: Mapping[str, Any]) -> _Facts:
    spec, census = result.spec, result.census
    files = f" from {counted(len(result.files), 'file')}" * bool(result.files)
    yield "Rows", f"{stats['n_rows']:,}{files}, in {counted(stats['passes'], 'pass', 'passes')}"
    if census.n_dropped:
        causes = listed([f"{name} ({count:,})" for name, count in census.most_missing])
        yield "Dropped", f"{counted(stats['n_dropped'], 'row')} with missing values: {causes}"
    if spec.where is not None:
        yield "Where", printable(" ".join(str(spec.where).split()), 200)
    if skipped := result.design.formula.skipped:
        yield "Skipped", f"{listed(skipped)} (`.` leaves out index, temporal and nested columns)"
    if spec.weights is not None:
        yield "Weights", f"{spec.weights} ({spec.weight_type}), adding up to {number(census.weight, 6)}"
    if spec.offset is not None:
        yield "Offset", spec.offset
    if "n_strata" in stats:
        dropped = stats["n_strata_dropped"]
        unused = f"; {dropped:,} more lack a case or a control, and add nothing" * bool(dropped)
        yield "Strata", f"{stats['n_strata']:,} by {spec.strata}{unused}"


def _coding(result: Result) -> _Facts:
    outcome, design = result.outcome, result.design
    if len(result.coef) > 1:
        baseline = f"; the baseline is {outcome.classes[0]}" * result.has_baseline
        yield "Classes", listed(list(map(str, outcome.classes))) + baseline
    elif result.family.labelled:
        events = "" if result.totals is None else f" ({number(float(result.totals.observed[0]))} of them)"
        yield "Event", f"{design.formula.target.name} = {outcome.event}{events}"
    reduced = {f: None for term in design.slots for f, full in zip(term.factors, term.full) if not full}
    kept = [(factor, result.layout.levels[factor.name].kept) for factor in reduced]
    if references := [f"{f.name} = {level_label(f, levels[0])}" for f, levels in kept if levels]:
        yield "References", listed(references)


def _method(result: Result, stats: Mapping[str, Any]) -> _Facts:
    spec = result.spec
    if isinstance(spec.solver, SGD):
        yield "Solver", "SGD" + ("" if result.losses is None else f", {counted(len(result.losses), 'epoch')}")
    if isinstance(spec.cov, Cluster):
        clusters = f" ({counted(int(stats['n_clusters']), 'cluster')})" if "n_clusters" in stats else ""
        yield "Covariance", f"clustered by {spec.cov.column}{clusters}"
    elif spec.cov != "classical":
        yield "Covariance", f"robust ({spec.cov})"
    if spec.penalty is not None:
        slopes = len(result.coef) * (result.layout.size - result.design.intercept)
        kept = f"{result.nonzero(result.coef):,} of {slopes:,} coefficients are non-zero"
        unchosen = result.path is None and not result.converged
        at = "" if unchosen else f" at {spec.penalty.strength} {number(paths.strength(result))}"
        yield "Penalty", f"{spec.penalty.name}{at}; {kept}"
        yield from _choice(result, spec.penalty.strength)


def _choice(result: Result, strength: str) -> _Facts:
    path = result.path
    if path is None or path.curve is None:
        return
    curve, score = path.curve, paths.metric_name(result)
    cv = result.spec.cv
    source = "" if cv is None else f" by {cv.by}" if cv.by else f" from {cv.column}" if cv.column else ""
    yield "CV", f"{curve.folds} folds{source}, {counted(len(path.values), strength)}, scored by {score}"
    for rule, point in (("min", curve.best), ("1se", curve.within_one_se)):
        yield f"  {rule}", (
            f"{strength} {number(path.values[point])}: {number(curve.mean[point])} +/- "
            f"{number(curve.std_error[point], 3)}, {result.nonzero(path.coef[point]):,} non-zero"
            + "  <- chosen" * (point == path.chosen)
        )  # fmt: skip


def _grid(result: Result, columns: Mapping[str, Any], shown: Ints) -> Grid:
    several, letter = len(result.coef) > 1, "t" if result.family.dispersed else "z"
    titles = {"std_error": "std error", "statistic": letter, "p_value": "p"}
    titles |= {"conf_low": "2.5%", "conf_high": "97.5%"}
    rows = []
    for place in shown:
        predictor, column = divmod(place + tables.first_free(result), result.layout.size)
        cells = [_cell(name, float(values[place])) for name, values in columns.items()]
        if result.aliased[column]:
            cells = ["aliased"] + [""] * (len(cells) - 1)
        label = [str(result.outcome.classes[predictor])] if several else []
        rows.append([*label, result.layout.names[column], *cells])
    return Grid(
        [*["class"] * several, "term", *(titles.get(name, name) for name in columns)], rows, 1 + several
    )


def _cell(column: str, value: float) -> str:
    return p_value(value) if column == "p_value" else number(value, 4 if column == "statistic" else 5, 1e7)


def _fit(result: Result, stats: Mapping[str, Any]) -> _Facts:
    df = f"on {number(stats['df_resid'])} degrees of freedom"
    if "r2" in stats:
        about = "" if result.design.intercept else ", about zero"
        yield "R-squared", f"{number(stats['r2'], 4)} (adjusted {number(stats['adj_r2'], 4)}){about}"
        yield "Sigma", f"{number(stats['sigma'])} {df}"
        if not math.isnan(stats["f"]):
            slopes = counted(result.n_parameters - result.design.intercept, "term")
            yield "F", f"{number(stats['f'])} for {slopes}, p {p_value(stats['f_p_value'])}"
    else:
        null = "" if math.isnan(stats["null_deviance"]) else f"; null {number(stats['null_deviance'], 6)}"
        yield "Deviance", f"{number(stats['deviance'], 6)} {df}{null}"
        if result.family.dispersed and result.cov is not None:
            yield "Dispersion", f"{number(result.dispersion)} (Pearson)"
    names = {"loglik": "log-likelihood", "aic": "AIC", "bic": "BIC"}
    if known := [f"{name} {number(stats[key], 6)}" for key, name in names.items() if np.isfinite(stats[key])]:
        yield "Likelihood", "; ".join(known)
