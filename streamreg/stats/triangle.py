"""The R of a QR decomposition, for designs whose cross-products would lose too many digits.

Stacking two triangles and decomposing again merges them (TSQR: Demmel, Grigori, Hoemmen and Langou, 2012).
"""

from collections.abc import Iterator

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.block import Block
from streamreg.design.tile import Frame, Tile
from streamreg.stats.squares import response


def stack(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def triangle(frame: Frame, y_centre: float | None, blocks: Iterator[Block]) -> Floats:
    """Of the weighted columns in the working basis and, unless `y_centre` is None, of y less that."""
    size = frame.size + (y_centre is not None)
    upper = np.zeros((size, size))
    for block in blocks:
        for piece in block.pieces(max(4 * size, limits.MB // (8 * size))):
            rows = Tile(piece, frame).expanded()
            if y_centre is not None:
                rows = np.column_stack([rows, response(piece) - y_centre])
            upper = stack(upper, rows if piece.weights is None else rows * np.sqrt(piece.weights)[:, None])
        block = piece = None  # type: ignore[assignment]
    return upper
