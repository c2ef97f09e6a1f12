"""The L0 penalty."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from streamreg.arrays import Ints
from streamreg.errors import OptionError
from streamreg.options import check_whole, settle
from streamreg.penalties.base import Penalty, strengths

LARGEST = 100


@dataclass(frozen=True)
class BestSubset(Penalty):
    """The best fit with `size` non-zero coefficients, intercept aside. A factor of 0 keeps a term in.

    `size` is one number, a list to cross-validate over, or left out to cross-validate over all up to 100.
    """

    size: Any = None

    strength: ClassVar[str] = "size"

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, size=strengths(self.size, lambda value: check_whole("size", value, 0), descending=False))

    @property
    def name(self) -> str:
        return "best subset"

    @property
    def given(self) -> Any:
        return self.size

    def grid(self, forced: int, terms: int, rows: int) -> Ints:
        if self.size is None:
            return np.arange(forced, max(forced, min(terms, forced + LARGEST, rows // 2)) + 1)
        sizes = np.atleast_1d(np.array(self.size, np.int64))
        if sizes.max() > terms:
            raise OptionError(
                f"`size` is {sizes.max()}, but the model has only {terms} terms besides the intercept. "
                f"Use a size of at most {terms}."
            )
        return sizes
