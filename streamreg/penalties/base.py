"""What all penalties share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from streamreg.arrays import Floats
from streamreg.design.formula import column_hint
from streamreg.design.layout import Layout
from streamreg.errors import OptionError
from streamreg.options import check_number, settle

T = TypeVar("T")


@dataclass(frozen=True)
class Penalty(ABC):
    """`factors` multiplies the penalty of a column of the data, or of a term; 0 leaves it free."""

    _: KW_ONLY
    standardize: bool = True
    factors: Mapping[str, float] | None = None

    strength: ClassVar[str]  # What a point of the path is called.

    def __post_init__(self) -> None:
        if not isinstance(self.standardize, bool | np.bool_):
            raise OptionError(f"`standardize` is True or False; got {self.standardize!r}.")
        if not isinstance(self.factors, Mapping | None):
            raise OptionError(f'`factors` maps names to numbers, as in {{"age": 0}}; got {self.factors!r}.')
        factors = {
            str(name): check_number(f"factors[{name!r}]", f, 0) for name, f in (self.factors or {}).items()
        }
        settle(self, standardize=bool(self.standardize), factors=factors or None)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def given(self) -> Any:
        """The strength: one number, a tuple from the strongest penalty to the weakest, or None."""

    @property
    def needs_cv(self) -> bool:
        return isinstance(self.given, tuple | None)

    @property
    def counts_terms(self) -> bool:
        """Whether the number of non-zero coefficients is the fit's degrees of freedom."""
        return True

    def factors_for(self, layout: Layout) -> Floats:
        """The factor of each column of the model: 0 for the intercept. The narrower of two names wins."""
        factors = np.ones(layout.size)
        found = [(layout.columns_of(name), name, factor) for name, factor in (self.factors or {}).items()]
        for columns, name, factor in sorted(found, key=lambda entry: -len(entry[0])):
            if not columns and name not in layout.design.input_columns:
                raise OptionError(
                    f"`factors` names {name!r}, which is no column or term of the model. "
                    + column_hint(name, layout.design.input_columns)
                )
            factors[columns] = factor
        factors[: layout.design.intercept] = 0.0
        return factors


def strengths(value: Any, check: Callable[[Any], T], descending: bool) -> T | tuple[T, ...] | None:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return None if value is None else check(value)
    listed = tuple(sorted({check(one) for one in value}, reverse=descending))  # type: ignore[type-var]
    if not listed:
        raise OptionError("The list of penalty strengths is empty. Leave it out to have it chosen.")
    return listed
