"""Products of a tile with many models' coefficients or slopes."""

import numpy as np

from streamreg.arrays import Floats
from streamreg.kernels.jit import kernel
from streamreg.kernels.registers import PANEL_ROWS, PANEL_WIDTH, add_panel, prefetch

_FAR = 256  # Columns.
_DEPTH = 128  # Of the part of the right factor that stays in the first-level cache.


def multiply(left: Floats, right: Floats, out: Floats, add: bool = False) -> Floats:
    """out = left @ right, or out += that. `left` may have any strides, and has at least one column."""
    assert left.dtype == np.float64 and (len(left), *right.shape) == (len(out), left.shape[1], out.shape[1])
    _multiply(left.ctypes.data, left.strides[0], left.strides[1], right, not add, out)
    return out


@kernel("i8 i8 i8 f8[2] b1 f8[2]!")
def _multiply(
    left: int, row_stride: int, column_stride: int, right: Floats, fresh: bool, out: Floats
) -> None:
    (n, m), inner = out.shape, len(right)
    target, source = np.int64(out.ctypes.data), np.int64(right.ctypes.data)
    eights, panels, far = -(-m // 8), -(-m // PANEL_WIDTH), m > _FAR
    for k in range(0, inner, _DEPTH):
        depth = min(_DEPTH, inner - k)
        for panel in range(panels):  # Of even widths, since a narrow one is slow.
            j, stop = 8 * (eights * panel // panels), min(8 * (eights * (panel + 1) // panels), m)
            for i in range(0, n, PANEL_ROWS):
                # Rows of many models lie too far apart for the processor to foresee them.
                for row in range(i + PANEL_ROWS, min(i + 2 * PANEL_ROWS, n) * far):
                    for column in range(j, stop + 7, 8):
                        prefetch(target + 8 * (row * m + column))
                for row in range(k + i * depth // n, k + min(i + PANEL_ROWS, n) * depth // n * far):
                    for column in range(stop, stop + PANEL_WIDTH + 7, 8):
                        prefetch(source + 8 * (row * m + column))
                add_panel(
                    (target + 8 * (i * m + j), 8 * m),
                    (left + i * row_stride + k * column_stride, row_stride, column_stride),
                    (source + 8 * (k * m + j), 8 * m),
                    (min(PANEL_ROWS, n - i), depth, stop - j),
                    fresh and k == 0,
                )
