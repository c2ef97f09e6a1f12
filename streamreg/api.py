"""The functions that make a model."""

from collections.abc import Mapping
from typing import Any

from streamreg.data.sources import open_source
from streamreg.errors import ConvergenceError, OptionError
from streamreg.families import resolve_family
from streamreg.families.base import Family
from streamreg.fitting.fit import fit_source
from streamreg.fitting.specs import checked_spec
from streamreg.model import Model
from streamreg.options import CV, IRLS, SGD, Cluster
from streamreg.passes.runner import Runner
from streamreg.penalties.base import Penalty
from streamreg.result import Result, Spec


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    penalty: Penalty | None = None,
    cv: CV | None = None,
    solver: IRLS | SGD | None = None,
    event: Any = None,
    weights: str | None = None,
    offset: str | None = None,
    strata: str | None = None,
    weight_type: str = "precision",
    cov: str | Cluster | None = None,
    where: Any = None,
    missing: str = "drop",
    start: Model | None = None,
    client: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit a regression to Parquet files, a table, a data frame or an Arrow stream, in flat memory.

    Args:
        formula: Wilkinson notation, such as "y ~ x + log(z) + g" or "y ~ .".
        data: A Parquet file, folder, glob, URL or list of them; a pyarrow Table or Dataset; a pandas, Polars
            or Dask DataFrame; or any Arrow stream.
        family: "gaussian", "binomial", "multinomial", "conditional", "poisson", "gamma", "inverse_gaussian"
            or `Tweedie(power)`.
        link: For the binomial family, "logit", "probit" or "cloglog".
        penalty: `Lasso`, `Ridge`, `ElasticNet` or `BestSubset`. Without one strength it is cross-validated.
        cv: How to cross-validate; see `CV`.
        solver: `IRLS` tunes the exact solver; `SGD` reaches designs too wide for it.
        event: The label that a binomial or conditional model predicts. By default, the later in sorted order.
        weights: A column of weights.
        offset: A column or an expression, such as "log(years)", that enters with a coefficient of 1.
        strata: The column of matched sets, for the conditional family.
        weight_type: "precision" as in R, "frequency" for repeated rows, or "sampling".
        cov: "classical", "HC0", "HC1", "HC3" or `Cluster(column)`. "HC1" by default for sampling weights.
        where: A row filter: a `pyarrow.compute` expression, or a list such as [("year", ">=", 2020)].
        missing: "drop" leaves out rows with a null or NaN in a used column; "raise" refuses them.
        start: A model to start an iterative fit from.
        client: A `distributed.Client`. By default the active one, or else local threads.
        storage_options: For URLs, as in pandas and Dask.
        progress: Whether to show a progress bar. By default, on a terminal or in a notebook.
    """
    if not isinstance(start, Model | None):
        raise OptionError(f"`start` is a fitted Model; got {type(start).__name__}.")
    if cov is None:
        cov = (
            "HC1"
            if weight_type == "sampling" and penalty is None and not isinstance(solver, SGD)
            else "classical"
        )
    spec = Spec(
        formula, resolve_family(family, link), penalty, cv, IRLS() if solver is None else solver, event,
        weights, offset, strata, weight_type, cov, where, missing,
    )  # fmt: skip
    spec, runner = checked_spec(spec), Runner(client, progress)
    try:
        with open_source(data, where=where, storage_options=storage_options) as source:
            return Model(fit_source(spec, source, runner, None if start is None else start._result))
    except ConvergenceError as error:
        error.model = Model(error.model) if isinstance(error.model, Result) else error.model
        raise
