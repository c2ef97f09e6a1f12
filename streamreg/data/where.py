"""Row filters: which columns they need, which rows pass, and which row groups cannot hold any."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.data import columns
from streamreg.data.base import Column
from streamreg.errors import OptionError

# A row group is tested once for each mix of null, NaN and ordinary values that its rows may hold.
MOST_CASES = 32
_FAILURES = (pa.ArrowException, TypeError, ValueError)


@dataclass(frozen=True)
class Filter:
    """An expression, and the columns that it reads with the types that it was checked against."""

    expression: Any
    types: Mapping[str, Any]

    def mask(self, values: Mapping[str, Column], n_rows: int, origin: str = "the data") -> Any:
        """True for the rows that pass; never null."""
        arrays = {name: _comparable(values[name], kind) for name, kind in self.types.items()}
        try:
            return _evaluate(self.expression, pa.table(arrays or {"": pa.nulls(n_rows)})).fill_null(False)
        except _FAILURES as error:
            raise OptionError(
                f"where cannot be applied to {origin}: {_first_line(error)}. Change the filter."
            ) from None

    def possible(self, bounds: Sequence[Sequence[Sequence[Any]]]) -> list[bool]:
        """Whether a row may pass in each row group, given the cases of some of its columns."""
        import pyarrow.dataset as ds
        from pyarrow.fs import LocalFileSystem

        # Arrow simplifies a filter under a guarantee only for fragments. These are never opened.
        form, filesystem = ds.ParquetFileFormat(), LocalFileSystem()
        schema, possible = pa.schema(self.types.items()), [not cases for cases in bounds]
        for start in range(0, len(bounds), 1024):
            fragments = [
                form.make_fragment(str(number), filesystem, reduce(and_, case))
                for number, cases in enumerate(bounds[start : start + 1024], start)
                if cases
                for case in itertools.product(*_affordable(cases))
            ]
            try:
                for kept in ds.FileSystemDataset(fragments, schema, form).get_fragments(self.expression):
                    possible[int(kept.path)] = True
            except pa.ArrowException:
                return [True] * len(bounds)
        return possible


def _affordable(cases: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
    cases = sorted(cases, key=len)
    while math.prod(map(len, cases)) > MOST_CASES:
        cases.pop()
    return cases


def key_cases(name: str, value: Any) -> list[Any]:
    import pyarrow.compute as pc

    return [pc.field(name) == value if value.is_valid else pc.field(name).is_null()]


def statistics_cases(name: str, kind: Any, statistics: Any) -> list[Any]:
    """Conditions of which every value of a column chunk meets one; none when nothing is known."""
    import pyarrow.compute as pc

    if statistics is None or not statistics.has_min_max or pa.types.is_decimal(kind):
        return []
    try:
        low, high = statistics.min, statistics.max
        if not low <= high:
            return []
        field = pc.field(name)
        cases = [(field >= pa.scalar(low, kind)) & (field <= pa.scalar(high, kind))]
    except (*_FAILURES, OverflowError):
        return []
    if not statistics.has_null_count or statistics.null_count:
        cases.append(field.is_null())
    if pa.types.is_floating(kind):  # Minima and maxima ignore NaN.
        cases.append(field == pa.scalar(math.nan, kind))
    return cases


def to_expression(where: Any) -> Any:
    """A pyarrow expression, or None for no filter."""
    if where is None or (isinstance(where, list | tuple) and not where):
        return None
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    if isinstance(where, pc.Expression):
        return where
    reason = f"not {type(where).__name__}"
    if isinstance(where, list | tuple):
        try:
            return pq.filters_to_expression([where] if isinstance(where[0], str) else where)
        except (*_FAILURES, LookupError, OverflowError) as error:
            reason = f"not {where!r:.200} ({_first_line(error)})"
    raise OptionError(f"where must be a pyarrow.compute expression or like [('year', '>=', 2020)], {reason}.")


def mentioned(expression: Any, names: Collection[str]) -> list[str]:
    """The names that the expression may read: all that it does, and perhaps others."""
    text = str(expression)
    return [name for name in names if name in text]


def bind(expression: Any, types: Mapping[str, Any], known: Collection[str]) -> Filter:
    """Check the expression against the `mentioned` columns, and keep those that it needs."""
    types = {name: _comparable_type(kind) for name, kind in types.items()}
    if _failure(expression, types) is not None:  # Arrow cannot compare most decimals with integers.
        types = {name: pa.float64() if pa.types.is_decimal(kind) else kind for name, kind in types.items()}
    if (error := _failure(expression, types)) is not None:
        reason = _first_line(error)
        if reason.startswith("No match for FieldRef.Name("):
            name = reason.removeprefix("No match for FieldRef.Name(").partition(") in ")[0]
            raise OptionError(
                f"where names {name!r}, which is not in the data. {columns.suggest(name, known)}"
            )
        text = " ".join(str(expression).split())
        types = {name: types[name] for name in types if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)}
        held = ", ".join(f"{name!r} is {kind}" for name, kind in types.items())
        raise OptionError(f"The filter {text:.120} does not suit the data ({held}): {_advice(reason, types)}")
    if "FieldPath(" in str(expression):
        raise OptionError("where refers to a column by its position. Use its name.")
    for name in list(types):
        others = {other: kind for other, kind in types.items() if other != name}
        if _failure(expression, others) is None:
            types = others
    return Filter(expression, types)


def _advice(reason: str, types: Mapping[str, Any]) -> str:
    if "string" not in reason or not re.search(r"(date32|date64|timestamp|'year'|'month'|'day')", reason):
        return f"{reason}. Compare with values of the same type."
    if not any(map(pa.types.is_temporal, types.values())):
        return (
            "the dates are text, as in any folder name. Put the date in quotes, or cast the column: "
            'pc.field(name).cast("date32").'
        )
    return (
        "a date is compared with text. Give a date or a datetime for a column of dates, not a quoted string."
    )


def _failure(expression: Any, types: Mapping[str, Any]) -> Exception | None:
    try:
        _evaluate(expression, pa.table({name: pa.nulls(1, kind) for name, kind in types.items()}))
    except _FAILURES as error:
        return error
    return None


def _evaluate(expression: Any, table: Any) -> Any:
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([expression]), [source])
    mask = plan.to_table(use_threads=False).column(0).combine_chunks()
    if mask.type not in (pa.bool_(), pa.null()):
        raise TypeError(f"it gives {mask.type}, not true or false")
    return mask.cast(pa.bool_())


def _comparable_type(kind: Any) -> Any:
    kind = columns.value_type(kind)
    return pa.float64() if pa.types.is_floating(kind) else kind


def _comparable(column: Column, kind: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True)
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), kind)
    column = columns.decode(column)
    if pa.types.is_decimal(column.type) and not pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # A direct cast is not correctly rounded.
    return column.cast(_comparable_type(column.type))


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
