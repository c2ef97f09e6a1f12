"""Loops for robust covariances. `x` is a tile's constant and numbers, one column for each row of data."""

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import kernel


@kernel("f8[2] i4[2] f8[2] i8[1] f8[2] i4[1] f8[3]!")
def add_scores(
    x: Floats, codes: Ints, values: Floats, starts: Ints, slope: Floats, places: Ints, sums: Floats
) -> None:
    """sums[places[i], k] += slope[i, k] * (row i of the model matrix), for each row i and predictor k."""
    for i in range(len(places)):
        for k in range(slope.shape[1]):
            total, scale = sums[np.uint32(places[i]), k], slope[i, k]
            for j in range(len(x)):
                total[j] += scale * x[j, i]
            for slot in range(len(starts)):
                value = values[i, slot] if len(values) else 1.0
                total[np.uint64(starts[slot] + codes[i, slot])] += scale * value


@kernel("f8[2] i4[2] f8[2] i8[1] f8[2] f8[1]!")
def add_level_forms(x: Floats, codes: Ints, values: Floats, starts: Ints, form: Floats, out: Floats) -> None:
    """out[i] += the terms of z' form z that involve a level, for model row z. The form is symmetric."""
    for i in range(len(codes)):
        for slot in range(len(starts)):
            line, total = form[np.uint64(starts[slot] + codes[i, slot])], 0.0
            for j in range(len(x)):
                total += 2 * line[j] * x[j, i]
            for other in range(len(starts)):
                value = values[i, other] if len(values) else 1.0
                total += line[np.uint64(starts[other] + codes[i, other])] * value
            out[i] += total * (values[i, slot] if len(values) else 1.0)
