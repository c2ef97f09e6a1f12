"""Checking an expression against the kinds of the columns, and computing it on a batch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Kind
from streamreg.design import values
from streamreg.design.formula import unknown_column
from streamreg.design.syntax import COMPARISONS, Node
from streamreg.errors import DataError, FormulaError

_OPERATIONS: dict[Any, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.mod, "**": np.power},
    **{"log": np.log, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs},
    **{"&": np.logical_and, "|": np.logical_or, "not": np.logical_not, "negative": np.negative},
    **dict(zip(COMPARISONS, (np.equal, np.not_equal, np.less_equal, np.greater_equal, np.less, np.greater))),
    "I": np.asarray,
}
_TEXT_COMPARISONS = dict(
    zip(COMPARISONS, ("equal", "not_equal", "less_equal", "greater_equal", "less", "greater"))
)


def kind_of(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    """The kind of an expression's value. Raises where its parts do not suit each other."""
    if node.op == "literal":
        return "text" if isinstance(node.values[0], str) else "number"
    if node.op == "days":
        inner = node.arguments[0]
        if inner.op != "column" or _column_kind(inner, kinds) not in ("temporal", "null"):
            raise FormulaError(f"days() takes one date, time or duration column; got {_about(inner)}.")
        return "number"
    if node.op == "column":
        return _usable_kind(node, kinds)
    found = {kind_of(argument, kinds) for argument in node.arguments}
    if node.op in (*COMPARISONS, "in"):
        found |= {"text" if isinstance(value, str) else "number" for value in node.values}
        if "text" in found and found - {"text", "null"}:
            raise FormulaError(
                f"A comparison on {_about(node)} mixes text and numbers. Quote text, not numbers."
            )
        return "boolean"
    if "text" in found:
        raise FormulaError(f"Arithmetic on {_about(node)} meets text. Compare it instead, as in I(g == 'a').")
    if node.op == "I":
        return found.pop()
    return "boolean" if node.op == "not" or {"&", "|"} & set(node.values) else "number"


def _column_kind(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    if node.columns[0] not in kinds:
        raise unknown_column(node.columns[0], kinds)
    return kinds[node.columns[0]]


def _usable_kind(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    kind, name = _column_kind(node, kinds), node.columns[0]
    if kind == "temporal":
        quoted = name if name.isidentifier() else f"`{name}`"
        raise DataError(
            f"Column {name!r} holds dates or times. Use I(days({quoted})) to turn them into days."
        )
    if kind == "nested":
        raise DataError(f"Column {name!r} holds lists, structs or raw bytes. Flatten it, or leave it out.")
    return kind


def _about(node: Node) -> str:
    return " and ".join(map(repr, node.columns[:3])) or "a constant"


def evaluate(node: Node, batch: Batch) -> Floats:
    """NaN where an input is missing; infinite where an input is, or there is no answer, as for log(-1)."""
    if node.op == "column":
        return values.as_numbers(batch.columns[node.columns[0]])
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(np.broadcast_to(_value(node, batch), batch.n_rows), np.float64)


def _value(node: Node, batch: Batch) -> Any:
    if node.op == "literal":
        return node.values[0] if isinstance(node.values[0], str) else np.float64(node.values[0])
    if node.op == "column":
        column = batch.columns[node.columns[0]]
        return column.cast(pa.string()) if values.is_text(column) else values.as_numbers(column)
    if node.op == "days":
        return values.as_days(batch.columns[node.columns[0]])
    if node.op == "chain":
        total = _value(node.arguments[0], batch)
        for symbol, argument in zip(node.values, node.arguments[1:]):
            total = _apply(_OPERATIONS[symbol], total, _value(argument, batch))
        return total
    arguments = [_value(argument, batch) for argument in node.arguments]
    if any(isinstance(a, str | pa.Array) for a in (*arguments, *node.values)):
        return _compare_text(node, arguments)
    if node.op == "in":
        return _apply(lambda x: np.isin(x, node.values), *arguments)
    return _apply(_OPERATIONS[node.op], *arguments)


def _apply(operation: Callable[..., Any], *arguments: Any) -> Any:
    result = np.asarray(operation(*arguments), np.float64)
    if all(np.isfinite(array).all() for array in (result, *arguments)):
        return result
    result = np.where(np.isnan(result), np.inf, result)
    for argument in arguments:
        result = np.where(np.isnan(argument), np.nan, result)
    for argument in arguments:
        result = np.where(np.isinf(argument), np.inf, result)
    return result


def _compare_text(node: Node, arguments: list[Any]) -> Any:
    if not all(isinstance(argument, str | pa.Array) for argument in arguments):  # A column of nulls.
        return np.nan
    if node.op == "in":
        found = pc.is_in(arguments[0], pa.array(node.values))
        result = pc.if_else(pc.is_valid(arguments[0]), found, None)
    else:
        result = getattr(pc, _TEXT_COMPARISONS[node.op])(*arguments)
    return np.float64(result.as_py()) if isinstance(result, pa.Scalar) else values.as_numbers(result)
