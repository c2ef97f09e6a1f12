"""From records to JSON values and a run of raw arrays."""

import base64
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamreg.data.where import to_expression
from streamreg.design.texts import Texts
from streamreg.errors import ModelFileError
from streamreg.storage.records import field_types, records

AS_THEY_ARE = frozenset({str, int, bool, type(None)})


class Encoding:
    """Collects the arrays that `value` meets; the JSON holds their offsets."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self.n_bytes = 0
        self._names = {record: name for name, record in records().items()}

    def value(self, value: Any) -> Any:
        if type(value) in AS_THEY_ARE:
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": repr(float(value))}
        if type(value) in self._names:
            return self._record(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic):
            return self.value(value.item())
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, Mapping):
            return {"keys": self.value(list(value)), "values": self.value(list(value.values()))}
        if isinstance(value, Texts):
            return list(value)
        if isinstance(value, list | tuple):
            return value if set(map(type, value)) <= AS_THEY_ARE else [self.value(one) for one in value]
        raise ModelFileError(f"a {type(value).__name__} is not plain data")

    def _record(self, record: Any) -> dict[str, Any]:
        kind: type = type(record)
        encoded = {"record": self._names[kind]}
        for name in field_types(kind):
            encode = self._filter if name == "where" else self.value
            encoded[name] = encode(getattr(record, name))
        return encoded

    def _array(self, array: Any) -> dict[str, Any]:
        stored, offset = np.asarray(array, array.dtype.newbyteorder("<"), order="C"), self.n_bytes
        self.arrays.append(stored)
        self.n_bytes += stored.nbytes
        return {"array": array.dtype.name, "shape": array.shape, "offset": offset}

    def _filter(self, where: Any) -> Any:
        """A list stays readable. One with a value that only Arrow can spell becomes an expression."""
        try:
            return self._listed(where)
        except ModelFileError:
            _, (message,) = to_expression(where).__reduce__()
            return {"expression": base64.b64encode(message).decode()}

    def _listed(self, part: Any) -> Any:
        if isinstance(part, set | frozenset):
            part = sorted(part, key=repr)
        if isinstance(part, list | tuple):
            return {"list" if isinstance(part, list) else "tuple": [self._listed(one) for one in part]}
        if type(part) is datetime.date or (type(part) is datetime.datetime and part.tzinfo is None):
            return {type(part).__name__: part.isoformat()}
        if type(part) in (*AS_THEY_ARE, float):
            return self.value(part)
        raise ModelFileError
