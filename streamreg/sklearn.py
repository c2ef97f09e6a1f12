"""scikit-learn estimators around `fit`. They need scikit-learn, which is optional."""

import dataclasses
import numbers
import re
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from streamreg import api
from streamreg.arrays import Floats
from streamreg.errors import ConvergenceError, DataError, OptionError, warn
from streamreg.model import Model
from streamreg.options import CV
from streamreg.penalties.elastic import Ridge

_LEFT_SIDE = re.compile(r"\s*(?:(?P<name>[\w.]+)|`(?P<quoted>[^`]+)`)?\s*~")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Model

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: Any = None,
        link: str | None = None,
        penalty: Any = None,
        cv: Any = None,
        solver: Any = None,
        event: Any = None,
        weights: str | None = None,
        offset: str | None = None,
        strata: str | None = None,
        weight_type: str = "frequency",
        cov: Any = None,
        where: Any = None,
        missing: str = "raise",
        start: Model | None = None,
        client: Any = None,
        progress: bool | None = False,
    ) -> None:
        self.formula, self.family, self.link = formula, family, link
        self.penalty, self.cv, self.solver = penalty, cv, solver
        self.event, self.weights, self.where, self.start = event, weights, where, start
        self.offset, self.strata, self.weight_type = offset, strata, weight_type
        self.cov, self.missing, self.client, self.progress = cov, missing, client, progress

    def set_params(self, **params: Any) -> Self:
        """Also takes the settings of a penalty, CV or solver, as in `penalty__alpha`."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        for name in (name for name in params if "__" in name):
            owner, _, setting = name.partition("__")
            record = getattr(self, owner, None)
            fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
            if setting not in (field.name for field in fields if field.init):
                raise OptionError(f"{name!r} cannot be set, since `{owner}` is {record!r}.")
            setattr(self, owner, dataclasses.replace(record, **{setting: params[name]}))  # type: ignore[type-var]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. `sample_weight` counts as repeats of a row, unless `weight_type` says otherwise."""
        return self._fit(X, y, sample_weight, weighted=sample_weight is not None)

    def _fit(self, X: Any, y: Any, sample_weight: Any, weighted: bool) -> Self:
        self.__dict__.pop("model_", None)
        rows = self._features(X, reset=True)
        y, weights = self._checked(rows, y, sample_weight)
        target, terms = _sides(self.formula)
        rows[target := _unused(target, rows)] = y
        options = self.get_params(deep=False) | {"formula": f"`{target}` ~ {terms}", "data": rows}
        options["cv"] = None if self.penalty is None else self._folds(rows, y, _unused("fold", rows))
        if weighted and self.weights is None:
            rows[column := _unused("sample_weight", rows)] = weights
            options["weights"] = column
        elif self.weights is None:
            del options["weight_type"]
        self.model_ = self._solve(options, y, weights)
        return self

    def _add(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not hasattr(self, "model_"):
            return self._fit(X, y, sample_weight, weighted=True)
        rows, design = self._features(X, reset=False), self.model_._result.design
        rows[design.formula.target.node.columns[0]], weights = self._checked(rows, y, sample_weight)
        if design.weights is not None and self.weights is None:
            rows[design.weights] = weights
        elif sample_weight is not None:
            raise OptionError("The model was fitted without `sample_weight`. Give it to `fit` too.")
        if design.cv is not None and design.cv.column is not None:
            self._folds(rows, rows[design.formula.target.node.columns[0]], design.cv.column)
        self.model_ = self.model_.update(rows, approximate=True, client=self.client, progress=self.progress)
        return self

    def _folds(self, rows: pd.DataFrame, y: Any, column: str) -> CV | None:
        """`cv` as `fit` takes it. scikit-learn's splits become a column of `rows`."""
        if isinstance(self.cv, CV | None):
            return self.cv
        if isinstance(self.cv, numbers.Integral):
            return CV(int(self.cv))
        held_out = [test for _, test in check_cv(self.cv).split(rows, y)]
        order = np.concatenate(held_out)
        if not np.array_equal(np.sort(order), np.arange(len(rows))):
            raise OptionError("The splits of `cv` must hold out each row exactly once, as KFold does.")
        rows[column] = np.repeat(np.arange(len(held_out)), list(map(len, held_out)))[np.argsort(order)]
        return CV(column=column)

    def _solve(self, options: dict[str, Any], y: Any, weights: Floats) -> Model:
        options["family"] = self.family or "gaussian"
        return api.fit(**options)

    def _features(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame that is ours to add columns to. It shares its values with X where it can."""
        if hasattr(X, "columns"):
            X = X if isinstance(X, pd.DataFrame) else pa.table(X).to_pandas(types_mapper=pd.ArrowDtype)
            rows = validate_data(self, X, reset=reset, skip_check_array=True).copy(deep=False)
        else:
            X = X.toarray() if issparse(X) else X  # As a one-hot encoder gives it.
            finite = "allow-nan" if self.missing == "drop" else True
            rows = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite=finite), copy=False)
        rows.columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return rows  # type: ignore[no-any-return]

    def _checked(self, rows: pd.DataFrame, y: Any, sample_weight: Any) -> tuple[Any, Floats]:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        weights = np.ones(len(y))
        if sample_weight is not None and self.weights is not None:
            raise OptionError("`weights` names a column of weights already. Leave `sample_weight` out.")
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
        check_consistent_length(rows, y, weights)
        if weights.ndim != 1 or not weights.any():
            raise DataError("`sample_weight` needs one weight for each row, and not all of them zero.")
        return y, weights

    def _predict(self, X: Any, kind: str) -> Floats:
        check_is_fitted(self)
        rows = self._features(X, reset=False)
        found: Floats = self.model_.predict(rows, kind, client=self.client, progress=self.progress)
        if self.missing == "raise":
            _require_complete(found)
        return found

    def _coefficients(self) -> tuple[Floats, Floats]:
        """Intercepts and slopes, a row for each linear predictor."""
        check_is_fitted(self)
        coef = np.nan_to_num(np.atleast_2d(self.model_.coef.to_numpy().T))
        if self.model_._result.design.intercept:
            return coef[:, 0], coef[:, 1:]
        return np.zeros(len(coef)), coef


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Least squares by default; `family` may also be "poisson", "gamma", "inverse_gaussian" or Tweedie.

    The parameters are the options of `streamreg.fit`. `formula` is its right side, over the columns of a
    DataFrame (which may hold text) or over x0, x1, ... for an array; by default, all of them. `model_` is
    the fitted `Model`. `coef_` follows its terms, without the intercept, and holds 0 where one is aliased.

    `cv` chooses the strength of a penalty, and is unused without one. It is a `streamreg.CV`, a number of
    folds, or a scikit-learn splitter that holds out each row once.
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, by `Model.update`. For least squares this equals one fit on all the rows so far."""
        return self._add(X, y, sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._predict(X, "response")

    @property
    def coef_(self) -> Any:
        return self._coefficients()[1][0]

    @property
    def intercept_(self) -> float:
        return float(self._coefficients()[0][0])


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression: binomial for two classes, multinomial for more. Parameters are as in `Regressor`.

    Where the classes are separated, an unpenalised fit has no finite answer and `streamreg.fit` raises.
    That would end a whole grid search, so this warns and fits `Ridge(1 / n)` instead, n being the total
    weight: scikit-learn's default of C=1, on standardised columns.
    """

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, by `Model.update(approximate=True)`. The first call must hold rows of every class."""
        known = self.classes_ if hasattr(self, "model_") else np.unique(column_or_1d(y))
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise DataError(
                f"`classes` is {np.unique(classes).tolist()}, but the first rows hold {known.tolist()}. "
                "Start with rows of every class."
            )
        if hasattr(self, "model_") and self.penalty is None and self.model_._result.spec.penalty is not None:
            self._weaken(len(y) if sample_weight is None else float(np.sum(sample_weight)))
        return self._add(X, y, sample_weight)

    def _weaken(self, more_weight: float) -> None:
        """The ridge that separated first rows called for stays 1 / n as rows are added."""
        result = self.model_._result
        assert result.path is not None
        alpha = 1 / (result.census.weight + more_weight)
        spec = dataclasses.replace(result.spec, penalty=Ridge(alpha))
        path = dataclasses.replace(result.path, values=np.array([alpha]))
        self.model_ = Model(dataclasses.replace(result, spec=spec, path=path))

    def _solve(self, options: dict[str, Any], y: Any, weights: Floats) -> Model:
        check_classification_targets(y)
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise DataError("y holds one class, but a classifier needs at least two.")
        options["family"] = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        try:
            model = api.fit(**options)
        except ConvergenceError as error:
            if self.penalty is not None or self.cov is not None or "separation" not in str(error).lower():
                raise
            options["penalty"] = penalty = Ridge(1 / float(weights.sum()))
            warn(f"The classes are separated, so Ridge({penalty.alpha:.3g}) was used. Choose a `penalty`.")
            model = api.fit(**options)
        # Dropped rows can take a class away.
        self.classes_ = self.classes_[np.isin(self.classes_, model.classes)]
        return model

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        chances = self._predict(X, "response")
        return np.column_stack([1 - chances, chances][:: self._sign]) if chances.ndim == 1 else chances

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def _sign(self) -> int:
        """scikit-learn's scores are for the second class, whichever `event` the model predicts."""
        check_is_fitted(self)
        return -1 if self.event is not None and self.model_._result.outcome.event == self.classes_[0] else 1

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second class if there are two, else a column for each."""
        scores = self._predict(X, "link")
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else self._sign * scores

    def predict(self, X: Any) -> Any:
        chances = self.predict_proba(X)
        _require_complete(chances)
        return self.classes_[chances.argmax(axis=1)]

    @property
    def coef_(self) -> Floats:
        return self._sign * self._coefficients()[1]

    @property
    def intercept_(self) -> Floats:
        return self._sign * self._coefficients()[0]


def _sides(formula: str | None) -> tuple[str, str]:
    """A left side only names the target."""
    if not isinstance(formula, str | None):
        raise OptionError(f'`formula` is text, such as "a + log(b)"; got {type(formula).__name__}.')
    left = _LEFT_SIDE.match(formula := formula or ".")
    return ("y", formula) if left is None else (left["name"] or left["quoted"] or "y", formula[left.end() :])


def _unused(name: str, rows: pd.DataFrame) -> str:
    return _unused(name + "_", rows) if name in rows.columns else name


def _require_complete(predictions: Floats) -> None:
    if np.isnan(predictions).any():
        raise DataError("Some rows of X have a null or NaN, so they cannot be predicted. Fill or drop them.")
