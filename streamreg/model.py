"""A fitted model: a thin, immutable front for a result."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamreg.errors import ConvergenceError
from streamreg.report import collinearity, hypotheses, paths, statistics, tables
from streamreg.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from streamreg.report.page import Summary

StorageOptions = Mapping[str, Any] | None


class Model:
    """The answer of `fit`. It holds sums and level names, not rows, and never changes.

    Every table is a fresh pandas object, indexed by term. Methods that read data take `where`, `client`,
    `storage_options` and `progress`, as `fit` does.
    """

    __slots__ = ("_result",)
    _result: Result

    def __init__(self, result: Result) -> None:
        object.__setattr__(self, "_result", result)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Model cannot be changed, so {name!r} cannot be set. Try `refit` or `at`.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._result,)

    def __repr__(self) -> str:
        from streamreg.report.summary import headline

        return f"<streamreg.Model {headline(self._result)}>"

    # The answer.

    @property
    def formula(self) -> str:
        """The formula, as it was written."""
        return self._result.spec.formula

    @property
    def coef(self) -> Any:
        """A Series in the data's units, NaN where aliased. Multinomial: a DataFrame, a column per class."""
        return tables.coefficients(self._result)

    def table(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """`estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high` for each term.

        Multinomial tables are indexed by (class, term), without the baseline class. Penalised and SGD models
        have `estimate` only. `exponentiate` applies to the estimate and its interval.
        """
        return tables.table(self._result, level, exponentiate)

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """For logit models: `odds_ratio`, its Wald interval, `p_value`, and the `effect` on the event."""
        return tables.odds_ratios(self._result, level)

    def test(self, hypothesis: str) -> dict[str, Any]:
        """A Wald test: `statistic`, `df` and `p_value`. It is F where the dispersion is estimated, else chi².

        Name a column ("grade") to test all its terms, or write constraints ("a - b = 0, g[T.b] = 2 * a").
        Backticks quote any term. A multinomial constraint names its classes, as in "b:x = c:x".
        """
        return hypotheses.wald_test(self._result, hypothesis)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients, NaN where aliased."""
        return tables.covariance(self._result)

    @property
    def aliased(self) -> list[str]:
        """The terms that those before them already explain."""
        return tables.aliased_terms(self._result)

    @property
    def classes(self) -> list[Any]:
        """The target's labels, in sorted order."""
        return tables.classes(self._result)

    @property
    def bins(self) -> dict[str, list[float]]:
        """The inner edges of each `bin(...)`, by its name in the terms."""
        return {f.name: list(f.edges) for f in self._result.design.factors if f.edges is not None}

    @property
    def files(self) -> list[str]:
        """The paths of the files whose rows the model holds, as they were when read."""
        return [file.path for file in self._result.files]

    @property
    def stats(self) -> dict[str, Any]:
        """Counts and measures of fit, with R's conventions. One that has no meaning here is NaN."""
        return statistics.statistics(self._result)

    def summary(self, max_terms: int | None = 60) -> Summary:
        """A report that prints as text, and renders as HTML in a notebook.

        It leaves out terms that a penalty set to zero, and past `max_terms` those that matter least.
        """
        from streamreg.report.summary import summarise

        return summarise(self._result, max_terms)

    def vif(self) -> pd.Series[float]:
        """Each term's variance inflation factor, NaN where aliased. No data is read.

        Other families than Gaussian weigh the rows as the fit does, like R's `car::vif`. Without an
        intercept, columns are taken about zero.
        """
        return collinearity.vif(self._result)

    def correlation(self) -> pd.DataFrame:
        """The correlations among the terms' columns, with rows weighted as in `vif`. No data is read."""
        return collinearity.correlation(self._result)

    # Penalties.

    @property
    def alpha(self) -> float:
        """The strength of the penalty behind `coef`."""
        return paths.alpha(self._result)

    @property
    def alpha_min(self) -> float:
        """The alpha with the best cross-validated score."""
        return paths.alpha_by_rule(self._result, "min")

    @property
    def alpha_1se(self) -> float:
        """The largest alpha whose score is within one standard error of the best."""
        return paths.alpha_by_rule(self._result, "1se")

    @property
    def size(self) -> int:
        """The chosen size of a best subset; under another penalty, the number of non-zero coefficients."""
        return paths.size(self._result)

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each alpha (or size), from the strongest penalty to the weakest."""
        return paths.path_frame(self._result)

    @property
    def cv(self) -> pd.DataFrame:
        """The cross-validated `mean`, its `std_error`, and the `nonzero` count, at each alpha (or size)."""
        return paths.cv_frame(self._result)

    def at(self, alpha: float | str) -> Model:
        """The model at another point of the path: an alpha (or size), "min" or "1se"."""
        from streamreg.fitting.updating.refit import at

        return modelled(lambda: at(self._result, alpha))

    def refit(self, formula: Any = ..., penalty: Any = ..., cv: Any = ...) -> Model:
        """Gaussian: fewer terms or another penalty, without reading the data. `penalty=None` removes it."""
        from streamreg.fitting.updating.refit import refit

        return modelled(lambda: refit(self._result, formula=formula, penalty=penalty, cv=cv))

    # Reading data.

    def predict(
        self,
        data: Any,
        kind: str = "response",
        interval: str | None = None,
        unseen: str = "raise",
        *,
        out: str | os.PathLike[str] | None = None,
        keep: Sequence[str] | None = None,
        overwrite: bool = False,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Any:
        """An array with a row for each row of `data`, NaN where an input is missing. Lazy for a Dask frame.

        Args:
            kind: "response", "link" or "class".
            interval: "confidence" or "prediction", at 95%. The columns are then fit, low and high.
            unseen: For a level that the fit never saw: "raise", "nan" or "reference".
            out: A folder to stream Parquet to. Then `n_rows`, `n_missing` and `n_unseen` are returned.
            keep: Columns of `data` to write beside the predictions.
            overwrite: Replace earlier predictions in `out`, once the new ones are whole.
        """
        from streamreg.scoring.predict import predict

        return predict(
            self._result, data, kind=kind, interval=interval, unseen=unseen, out=out, keep=keep,
            overwrite=overwrite, where=where, client=client, storage_options=storage_options,
            progress=progress,
        )  # fmt: skip

    def evaluate(
        self,
        data: Any,
        by: str | None = None,
        unseen: str = "raise",
        *,
        weighted: bool = True,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Any:
        """How well the model predicts `data`: a mapping, or a DataFrame with a row for each value of `by`.

        The fit's weights apply. With `weighted=False` each row counts once, and their column is not needed.
        """
        from streamreg.scoring.evaluate import evaluate

        return evaluate(
            self._result, data, by=by, unseen=unseen, weighted=weighted, where=where, client=client,
            storage_options=storage_options, progress=progress,
        )  # fmt: skip

    def diagnose(
        self,
        data: Any,
        *,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Any:
        """A DataFrame of tests of the model's assumptions, each with a `reading` of the effect's size."""
        from streamreg.scoring.diagnose import diagnose

        return diagnose(
            self._result, data, where=where, client=client, storage_options=storage_options, progress=progress
        )

    def plot(
        self,
        kind: str,
        data: Any = None,
        ax: Axes | None = None,
        *,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Axes:
        """Draw "cv", "path", "coef" or "loss"; or with `data`, "residuals", "qq", "roc" or "calibration"."""
        from streamreg.report.plots import plot

        return plot(
            self._result, kind, data, ax, where=where, client=client, storage_options=storage_options,
            progress=progress,
        )  # fmt: skip

    def update(
        self,
        data: Any,
        *,
        approximate: bool = False,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Model:
        """A new model with these rows added. Files that it already holds are skipped.

        A Gaussian model equals a fresh fit. Others weigh the new rows against a summary of the old, and
        reread the held files if that could be off by a quarter of a standard error. If those are gone they
        raise, unless `approximate`.
        """
        from streamreg.fitting.updating.updates import update

        return modelled(lambda: update(
            self._result, data, approximate=approximate, where=where, client=client,
            storage_options=storage_options, progress=progress,
        ))  # fmt: skip

    def forget(
        self,
        data: Any,
        *,
        where: Any = None,
        client: Any = None,
        storage_options: StorageOptions = None,
        progress: bool | None = None,
    ) -> Model:
        """Gaussian: a new model with these rows taken out. They are read again."""
        from streamreg.fitting.updating.updates import forget

        return modelled(lambda: forget(
            self._result, data, where=where, client=client, storage_options=storage_options, progress=progress
        ))  # fmt: skip

    def save(
        self, path: str | os.PathLike[str], statistics: bool = True, *, storage_options: StorageOptions = None
    ) -> None:
        """Write one file of plain data, for `load`. Without its `statistics` it is smaller, but final."""
        from streamreg.storage.model_file import save

        save(self._result, path, statistics=statistics, storage_options=storage_options)


def modelled(job: Callable[[], Result]) -> Model:
    """The job's result as a model. So too is the last iterate of a job that fails to converge."""
    try:
        return Model(job())
    except ConvergenceError as error:
        if isinstance(error.model, Result):
            error.model = Model(error.model)
        raise
