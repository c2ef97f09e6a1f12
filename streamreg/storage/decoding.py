"""From JSON values and raw arrays back to records. Each value must suit the declared type of its field."""

import base64
import datetime
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.storage.records import field_types, records

_DTYPES = ("float64", "float32", "int64", "int32", "uint64", "uint32", "uint8", "int8", "bool")
_SCALARS: dict[Any, frozenset[type]] = {
    Any: frozenset({str, int, float, bool, type(None)}),
    float: frozenset({int, float}),
    **{kind: frozenset({kind}) for kind in (str, int, bool, type(None))},
}
_EXPRESSION_CALLS = 10_000


class Invalid(Exception):
    """The content is not that of a model."""


class UnknownPart(Invalid):
    """A record or a field that this release does not have."""


def require(condition: Any, what: str) -> None:
    if not condition:
        raise Invalid(what)


class Decoding:
    def __init__(self, arrays: bytes) -> None:
        self._arrays, self._room, self._records = arrays, len(arrays), records()

    def value(self, data: Any, hint: Any) -> Any:
        if type(data) in _scalars(hint):
            return data
        if type(data) is dict and "float" in data and float in _scalars(hint):
            return float(data["float"])
        form, inner = _form(hint)
        return form(self, data, inner)

    def values(self, data: Any, hint: Any) -> list[Any]:
        require(type(data) is list, "a list is missing")
        return data if set(map(type, data)) <= _scalars(hint) else [self.value(one, hint) for one in data]

    def _tuple(self, data: Any, inner: tuple[Any, ...]) -> tuple[Any, ...]:
        if inner[-1] is ...:
            return tuple(self.values(data, inner[0]))
        require(type(data) is list and len(data) == len(inner), "a pair has the wrong length")
        return tuple(map(self.value, data, inner))

    def _mapping(self, data: Any, inner: tuple[Any, Any]) -> dict[Any, Any]:
        keys, values = self.values(data["keys"], inner[0]), self.values(data["values"], inner[1])
        mapping = dict(zip(keys, values, strict=True))
        require(len(mapping) == len(keys), "a key occurs twice")
        return mapping

    def _choice(self, data: Any, choices: tuple[str, ...]) -> Any:
        require(data in choices, "a word is not among its choices")
        return data

    def _array(self, data: Any, _: Any) -> Any:
        shape, offset = self.values(data["shape"], int), self.value(data["offset"], int)
        require(data["array"] in _DTYPES and len(shape) < 8 and min(offset, *shape, 0) == 0, "a bad array")
        dtype, count = np.dtype(data["array"]), math.prod(shape)
        self._room -= count * dtype.itemsize  # Arrays that overlap could take more memory than the file.
        require(self._room >= 0, "the arrays are cut short")
        return (
            np.frombuffer(self._arrays, dtype.newbyteorder("<"), count, offset).astype(dtype).reshape(shape)
        )

    def _record(self, data: Any, allowed: tuple[type, ...]) -> Any:
        require(type(data) is dict, "a value has the wrong type")
        record = self._records.get(data["record"])
        if record is None:
            raise UnknownPart(f"the record {data['record']!r:.60}")
        require(issubclass(record, allowed), f"a {data['record']} is out of place")
        hints, fields = field_types(record), {}
        for name, value in data.items():
            if name in hints:
                fields[name] = self._filter(value) if name == "where" else self.value(value, hints[name])
            elif name != "record":
                raise UnknownPart(f"the field {name!r:.60} of a {data['record']}")
        return record(**fields)

    def _filter(self, data: Any) -> Any:
        if type(data) is not dict or "float" in data:
            return self.value(data, Any)
        ((form, content),) = data.items()
        if form in ("list", "tuple"):
            return (list if form == "list" else tuple)(map(self._filter, content))
        if form in ("date", "datetime"):
            return (datetime.date if form == "date" else datetime.datetime).fromisoformat(content)
        require(form == "expression", "a bad filter")
        return _expression(base64.b64decode(content, validate=True))


def _members(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (types.UnionType, typing.Union) else (hint,)


@functools.cache
def _scalars(hint: Any) -> frozenset[type]:
    """The JSON types that stand for themselves in a field of this type."""
    return frozenset().union(*(_SCALARS.get(member, ()) for member in _members(hint)))


@functools.cache
def _form(hint: Any) -> tuple[Callable[[Decoding, Any, Any], Any], Any]:
    """How to decode what is no scalar. A field of any type holds plain values and tuples of them."""
    if hint is Any:
        return Decoding._tuple, (Any, ...)
    others = tuple(member for member in _members(hint) if member not in _SCALARS)
    origin, inner = (typing.get_origin(others[0]), typing.get_args(others[0])) if others else (None, ())
    if origin is list:
        return Decoding.values, inner[0]
    forms: dict[Any, Callable[[Decoding, Any, Any], Any]] = {
        tuple: Decoding._tuple,
        dict: Decoding._mapping,
        Mapping: Decoding._mapping,
        typing.Literal: Decoding._choice,
        np.ndarray: Decoding._array,
    }
    return (forms[origin], inner) if origin in forms else (Decoding._record, others)


def _expression(message: bytes) -> Any:
    """Arrow writes an expression as a table of its literals, with the calls in the metadata. Its reader
    trusts both, and recurses."""
    import pyarrow.compute as pc

    pa.ipc.open_file(message).read_all().validate(full=True)
    require(message.count(b"call") < _EXPRESSION_CALLS, "the filter is too long")
    return pc.Expression._deserialize(pa.py_buffer(message))
