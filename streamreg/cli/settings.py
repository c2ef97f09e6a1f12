"""The flags of `fit`, and the library's options that they stand for."""

from collections.abc import Sequence
from typing import Any

import click

from streamreg.cli.access import refuse, together

Flags = dict[str, Any]

_PENALTIES = {"lasso": "Lasso", "ridge": "Ridge", "elastic-net": "ElasticNet", "best-subset": "BestSubset"}


def _numbers(name: str, kind: Any, text: str) -> Any:
    """A flag that takes one number, or a list of them."""

    def convert(context: click.Context, flag: click.Parameter, value: str | None) -> Any:
        numbers = [] if value is None else [kind.convert(part, flag, context) for part in value.split(",")]
        return numbers[0] if len(numbers) == 1 else numbers or None

    return click.option(f"--{name}", metavar="N[,N...]", callback=convert, help=text)


def _factors(context: click.Context, flag: click.Parameter, pairs: Sequence[str]) -> Any:
    parts: list[Any] = [pair.rpartition("=") for pair in pairs]
    if not all(name for name, _, _ in parts):
        raise click.BadParameter("write NAME=NUMBER, as in age=0.")
    return {name: click.FLOAT.convert(value, flag, context) for name, _, value in parts} or None


def _flag(name: str, kind: Any, text: str) -> Any:
    """`kind` is a type, the choices, or a word for the text that it takes."""
    if isinstance(kind, str):
        return click.option(f"--{name}", metavar=kind, help=text)
    return click.option(f"--{name}", type=click.Choice(kind) if isinstance(kind, list) else kind, help=text)


fit_flags = together(
    _flag("family", "NAME", "gaussian (default), binomial, multinomial, conditional, poisson, gamma, "
          "inverse_gaussian or tweedie."),
    _flag("power", float, "The Tweedie variance power, such as 1.5."),
    _flag("link", "NAME", "For the binomial family: logit (default), probit or cloglog."),
    _flag("event", "LABEL", "The label to predict. [default: the later in sorted order]"),
    _flag("weights", "COLUMN", "A column of weights."),
    _flag("weight-type", ["precision", "frequency", "sampling"], "What they mean. [default: precision]"),
    _flag("offset", "EXPRESSION", 'Enters with a coefficient of 1, as in "log(years)".'),
    _flag("strata", "COLUMN", "The matched sets of a conditional model."),
    _flag("cov", ["classical", "HC0", "HC1", "HC3"], "The covariance of the estimates."),
    _flag("cluster", "COLUMN", "Cluster the covariance by this column."),
    _flag("missing", ["drop", "raise"], "What to do with incomplete rows. [default: drop]"),
    _flag("penalty", list(_PENALTIES), "Cross-validated, unless given one --alpha or --size."),
    _numbers("alpha", click.FLOAT, "The penalty's strength, or several to choose among."),
    _flag("l1-ratio", float, "The lasso's share of an elastic net. [default: 0.5]"),
    _numbers("size", click.INT, "The size of a best subset, or several to choose among."),
    click.option("--standardize/--no-standardize", default=None, help="Penalise columns scaled to one "
                 "standard deviation. [default: yes]"),
    click.option("--factor", "--factors", metavar="NAME=NUMBER", multiple=True, callback=_factors,
                 help="Multiply the penalty of a column or term; 0 leaves it free. Repeatable."),
    _flag("folds", int, "Cross-validation folds. [default: 10]"),
    _flag("rule", ["min", "1se"], "The best score, or the strongest penalty near it. [default: min]"),
    _flag("by", "COLUMN", "Keep rows that share a value in one fold."),
    _flag("column", "COLUMN", "Take the fold numbers from this column."),
    _flag("unit", ["row", "chunk"], "Deal out rows, or whole row groups. [default: row]"),
    _flag("metric", "NAME", "deviance (default), mse, mae, error or auc."),
    _flag("seed", int, "For the folds and for SGD. [default: 0]"),
    _flag("solver", ["irls", "sgd"], "Exact, or stochastic gradient descent. [default: irls]"),
    _flag("tol", float, "The solver's tolerance."),
    _flag("max-passes", int, "The most Newton steps of the exact solver."),
    _flag("epochs", int, "SGD's passes over the data."),
    _flag("batch-size", int, "SGD's rows in a step."),
    _flag("learning-rate", float, "SGD's step size."),
)  # fmt: skip


def fit_options(flags: Flags) -> Flags:
    """Takes the flags of `fit_flags` out of `flags`."""
    options = _take(flags, "link", "event", "weights", "weight_type", "offset", "strata", "missing")
    seed, penalty = _take(flags, "seed"), _penalty(flags)
    cv, stochastic = _cv(flags, penalty, seed), flags["solver"] == "sgd"
    if not stochastic and (cv is None or cv.column is not None):
        refuse(seed, "random folds or --solver sgd")
    family = _family(flags)
    options |= {"family": family, "penalty": penalty, "cv": cv, "cov": _cov(flags)}
    return options | {"solver": _solver(flags, family, seed)}


def _take(flags: Flags, *names: str) -> Flags:
    """Those of the flags that were given."""
    return {name: value for name in names if (value := flags.pop(name)) is not None}


def _family(flags: Flags) -> Any:
    from streamreg import Tweedie
    from streamreg.families import resolve_family

    name, power = flags.pop("family"), _take(flags, "power")
    if name != Tweedie.name:
        refuse(power, "--family tweedie")
        return resolve_family("gaussian" if name is None else name)
    if not power:
        raise click.UsageError("--family tweedie needs --power, such as 1.5.")
    return Tweedie(**power)


def _penalty(flags: Flags) -> Any:
    import streamreg

    name, shared = flags.pop("penalty"), _take(flags, "standardize", "factor")
    alpha, ratio, size = _take(flags, "alpha"), _take(flags, "l1_ratio"), _take(flags, "size")
    if name != "elastic-net":
        refuse(ratio, "--penalty elastic-net")
    if name != "best-subset":
        refuse(size, "--penalty best-subset")
    if name in (None, "best-subset"):
        refuse(alpha, "--penalty lasso, ridge or elastic-net")
    if name is None:
        refuse(shared, "--penalty")
        return None
    factors = shared.pop("factor", None)
    return getattr(streamreg, _PENALTIES[name])(**alpha, **ratio, **size, **shared, factors=factors)


def _cv(flags: Flags, penalty: Any, seed: Flags) -> Any:
    from streamreg import CV

    given = _take(flags, "folds", "rule", "by", "column", "unit", "metric")
    if penalty is None:
        refuse(given, "--penalty")
        return None
    if "column" in given:
        refuse({"folds": given.get("folds")}, "random folds, not with --column")
    return CV(**given, **seed) if given or penalty.needs_cv else None


def _cov(flags: Flags) -> Any:
    from streamreg import Cluster

    cov, cluster = flags.pop("cov"), flags.pop("cluster")
    if cov is not None and cluster is not None:
        raise click.UsageError("--cluster is a covariance of its own. Leave --cov out.")
    return cov if cluster is None else Cluster(cluster)


def _solver(flags: Flags, family: Any, seed: Flags) -> Any:
    from streamreg import IRLS, SGD

    tol, passes = _take(flags, "tol"), _take(flags, "max_passes")
    steps = _take(flags, "epochs", "batch_size", "learning_rate")
    if flags.pop("solver") == "sgd":
        refuse(passes, "the exact solver; SGD takes --epochs")
        return SGD(**tol, **steps, **seed)
    refuse(steps, "--solver sgd")
    if family.linear:
        refuse(tol | passes | {"start": flags["start"]}, "an iterative fit, which least squares is not")
    return IRLS(**tol, **passes)
