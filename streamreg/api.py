"""The functions that make a model."""

import os
from functools import partial
from typing import Any

from streamreg.errors import OptionError
from streamreg.families import resolve_family
from streamreg.families.base import Family
from streamreg.fitting.specs import checked_spec
from streamreg.model import Model, StorageOptions, modelled
from streamreg.options import CV, IRLS, SGD, Cluster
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
    storage_options: StorageOptions = None,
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
    if not isinstance(formula, str):
        raise OptionError(
            f'The formula comes first, as in sr.fit("y ~ x", data); got {type(formula).__name__}.'
        )
    if not isinstance(start, Model | None):
        raise OptionError(f"`start` is a fitted Model; got {type(start).__name__}.")
    if cov is None:
        has_errors = penalty is None and not isinstance(solver, SGD)
        cov = "HC1" if weight_type == "sampling" and has_errors else "classical"
    spec = Spec(
        formula, resolve_family(family, link), penalty, cv, IRLS() if solver is None else solver, event,
        weights, offset, strata, weight_type, cov, where, missing,
    )  # fmt: skip
    return modelled(partial(_fit, checked_spec(spec), data, start, client, storage_options, progress))


def _fit(
    spec: Spec, data: Any, start: Model | None, client: Any, options: StorageOptions, progress: bool | None
) -> Result:
    from streamreg.data.sources import open_source
    from streamreg.fitting.curves import warn_of_folds
    from streamreg.fitting.fit import fit_source
    from streamreg.passes.runner import Runner

    runner = Runner(client, progress)
    with open_source(data, where=spec.where, storage_options=options) as source:
        result = fit_source(spec, source, runner, None if start is None else start._result)
    warn_of_folds(result)
    return result


def load(path: str | os.PathLike[str], *, storage_options: StorageOptions = None) -> Model:
    """Read a model that `Model.save` wrote, from a path or a URL. Loading never runs code."""
    from streamreg.storage import model_file

    return Model(model_file.load(path, storage_options=storage_options))


def merge(
    *models: Model,
    approximate: bool = False,
    client: Any = None,
    storage_options: StorageOptions = None,
    progress: bool | None = None,
) -> Model:
    """Combine models of one formula that were fitted on separate data.

    Gaussian models merge exactly. For the others, see `Model.update`: their files may be read again.
    """
    from streamreg.fitting.updating import updates

    if not models or not all(isinstance(model, Model) for model in models):
        given = ", ".join(type(model).__name__ for model in models[:6]) or "none"
        raise OptionError(f"`merge` takes fitted Models, as in merge(a, b) or merge(*models); got {given}.")
    return modelled(lambda: updates.merge(
        [model._result for model in models], approximate=approximate, client=client,
        storage_options=storage_options, progress=progress,
    ))  # fmt: skip
