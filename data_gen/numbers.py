"""The types that number columns can have."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class NumberType:
    """`represent` rounds to what the type can hold, so that targets follow the stored values exactly."""

    arrow: pa.DataType
    represent: Callable[[Floats], Floats]
    log_scales: tuple[float, float] = (-2, 3)  # range of log10 of a column's standard deviation
    shift: float = 2.0  # largest mean, in standard deviations


NUMBER_TYPES = {
    "float64": NumberType(pa.float64(), lambda x: x),
    "float32": NumberType(pa.float32(), lambda x: x.astype(np.float32).astype(np.float64)),
    "integer": NumberType(pa.int32(), np.rint, log_scales=(0.5, 4)),
    "boolean": NumberType(pa.bool_(), lambda x: (x > 0).astype(np.float64), shift=1.0),
    "decimal": NumberType(pa.decimal128(12, 2), lambda x: np.round(x, 2), log_scales=(-1, 3)),
}
