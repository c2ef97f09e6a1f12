"""Whether models were asked the same question, so that they can be merged."""

from collections.abc import Sequence
from typing import Any

from streamreg.design.basis import NotSpanned
from streamreg.design.design import Design
from streamreg.errors import OptionError
from streamreg.fitting.updating.rebasing import Rebasing
from streamreg.result import Result


def common_ground(results: Sequence[Result]) -> tuple[Design, list[Rebasing]]:
    """The first model's design, and the way there from each model."""
    first, design = results[0], results[0].design
    for other in results[1:]:
        _check_options(first, other)
        _check_terms(design, other.design)
        design.check(other.design.kinds, design.columns)
    try:
        return design, [Rebasing(result.design, design, result.census) for result in results]
    except NotSpanned:
        design = design.unshifted()
        return design, [Rebasing(result.design, design, result.census) for result in results]


def _options(result: Result) -> dict[str, Any]:
    names = ("family", "penalty", "cv", "weights", "weight_type", "strata", "cov", "missing")
    options = {name: getattr(result.spec, name) for name in names}
    return options | {
        "offset": result.design.offset,
        "event": result.outcome.event,
        "folds": result.design.cv,
    }


def _check_options(first: Result, other: Result) -> None:
    for (name, ours), theirs in zip(_options(first).items(), _options(other).values()):
        if ours != theirs:
            shown = (getattr(value, "title", None) if name == "family" else value for value in (ours, theirs))
            ours, theirs = (getattr(value, "name", value) if name == "offset" else value for value in shown)
            raise OptionError(
                f"The models differ in `{name}`: {ours!r} and {theirs!r}. Merge models fitted with the same "
                "options."
            )


def _check_terms(first: Design, other: Design) -> None:
    edges = {factor.name: factor for factor in first.factors if factor.edges is not None}
    for factor in other.factors:
        if factor.edges is not None and edges.get(factor.name, factor).edges != factor.edges:
            raise OptionError(
                f"The models have different bin edges for {factor.name!r}. Fit them all with the same edges, "
                f"as in bin({factor.name}, [...]), or use `update`."
            )
    if _shape(first) != _shape(other):
        odd = first.term_numbers.keys() ^ other.term_numbers.keys()
        named = [
            f", of which only one has {term.name!r}" for term in first.terms + other.terms if term.key in odd
        ]
        raise OptionError(
            f"The models have different formulas, {first.formula.text!r:.80} and {other.formula.text!r:.80}"
            f"{''.join(named[:1])}. Merge models of one formula."
        )


def _shape(design: Design) -> Any:
    return design.formula.target, design.formula.intercept, set(design.term_numbers)
