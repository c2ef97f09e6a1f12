"""Synthetic Parquet data with known coefficients, of any size, in flat memory.

>>> truth = write(Spec("mixed", rows=100_000, families=("binomial",)), "loans/")  # doctest: +SKIP
>>> truth["y"]["coef"]["g0[T.v1]"]  # doctest: +SKIP
"""

from data_gen.population import Population
from data_gen.spec import SHAPES, Spec
from data_gen.writing import table, write

__all__ = ["SHAPES", "Population", "Spec", "table", "write"]
