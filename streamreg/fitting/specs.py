"""Checking the options of a fit against each other."""

from dataclasses import replace

from streamreg.errors import OptionError
from streamreg.options import CV, IRLS, SGD, Cluster, check_choice, check_column
from streamreg.penalties.base import Penalty
from streamreg.penalties.elastic import ElasticNet
from streamreg.result import Spec

COVARIANCES = ("classical", "HC0", "HC1", "HC3")


def checked_spec(spec: Spec) -> Spec:
    """Fills in `cv`."""
    for name in ("weights", "offset", "strata"):
        check_column(name, getattr(spec, name))
    check_choice("weight_type", spec.weight_type, ("precision", "frequency", "sampling"))
    check_choice("missing", spec.missing, ("drop", "raise"))
    _check_type(
        "penalty", spec.penalty, Penalty | None, "sr.Lasso(), sr.Ridge(), sr.ElasticNet() or sr.BestSubset()"
    )
    _check_type("cv", spec.cv, CV | None, "sr.CV(...)")
    _check_type("solver", spec.solver, IRLS | SGD, "sr.IRLS(...) or sr.SGD(...)")
    if spec.weight_type != "precision" and spec.weights is None:
        raise OptionError("`weight_type` describes `weights`. Name that column too.")
    _check_cov(spec)
    if isinstance(spec.solver, SGD) and (
        spec.family.grouped or not isinstance(spec.penalty, ElasticNet | None)
    ):
        raise OptionError("SGD fits neither conditional models nor best subsets. Leave `solver` out.")
    if spec.penalty is not None and spec.penalty.needs_cv and spec.cv is None:
        spec = replace(spec, cv=CV())
    if spec.cv is not None:
        _check_cv(spec, spec.cv)
    return spec


def _check_cov(spec: Spec) -> None:
    if not isinstance(spec.cov, Cluster) and not (isinstance(spec.cov, str) and spec.cov in COVARIANCES):
        named = ", ".join(map(repr, COVARIANCES))
        raise OptionError(f"`cov` is one of {named}, or sr.Cluster(column); got {spec.cov!r}.")
    if spec.cov != "classical" and (spec.penalty is not None or isinstance(spec.solver, SGD)):
        raise OptionError("A model with a penalty or from SGD has estimates only. Leave `cov` out.")
    if spec.cov == "HC3" and spec.family.grouped:
        raise OptionError(
            'cov="HC3" needs the leverage of single rows, which a likelihood of strata lacks. Use "HC1".'
        )


def _check_cv(spec: Spec, cv: CV) -> None:
    if spec.penalty is None:
        raise OptionError(
            "Cross-validation chooses a penalty. Give one, such as penalty=sr.Lasso(), or leave `cv` out."
        )
    if cv.metric not in spec.family.metrics:
        metrics = ", ".join(map(repr, spec.family.metrics))
        raise OptionError(
            f"The metric {cv.metric!r} does not suit the {spec.family.name} family. Use one of {metrics}."
        )
    if spec.strata is not None and cv.unit == "chunk":
        raise OptionError(
            'Strata stay whole, so they cannot be dealt out by row group. Leave unit="chunk" out.'
        )


def _check_type(name: str, value: object, kind: object, example: str) -> None:
    if not isinstance(value, kind):  # type: ignore[arg-type]
        raise OptionError(f"`{name}` is {example}; got {value!r}.")
