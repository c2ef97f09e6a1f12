"""All that least squares needs of the rows: their census, and the moments of [X, y] in each fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.data.base import Batch
from streamreg.design.block import Block, Columns, too_many_folds
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.encoder import Encoder, Target
from streamreg.design.layout import Layout
from streamreg.design.values import number_keys
from streamreg.errors import LimitError
from streamreg.kernels import cores
from streamreg.stats.moments import Moments, add_by_fold, typical

_DEALT_FROM = 4096  # Rows.
_DEALT_FOLDS = 20
_DEALT_COLUMNS = 200
_KEEP_BYTES = 4 * limits.MB


@dataclass
class Squares:
    census: Census
    folds: dict[int, Moments]
    blocks: list[Block] | None = field(default=None, repr=False)  # The rows themselves, while they are few.

    def merge(self, other: "Squares", sign: int = 1) -> "Squares":
        census, cells = self.census.merge(other.census, sign)
        folds = dict(self.folds)
        for fold, moments in other.folds.items():
            ours = folds[fold] if fold in folds else Moments.empty(moments.anchor, census.sizes)
            folds[fold] = ours.merge(moments, cells, sign)
        if len(folds) > limits.FOLDS:
            raise too_many_folds()
        return Squares(census, folds)


def sum_squares(design: Design, target: Target, budget: int, batches: Iterator[Batch]) -> Squares:
    """One task's share. `budget` bounds the bytes of the result."""
    encoder = Encoder(design, target)
    squares, settled = Squares(encoder.census, {}, []), dict[int, float]()
    for block in map(encoder.encode, batches):
        sizes = encoder.census.sizes
        _add(squares, block, sizes, settled, design, budget)
        if squares.blocks is not None:
            small = 8 * encoder.census.n_rows * len(design.columns) <= _KEEP_BYTES
            squares.blocks = [*squares.blocks, block] if small else None
        del block
    return squares


def _add(
    squares: Squares, block: Block, sizes: list[int], settled: dict[int, float], design: Design, budget: int
) -> None:
    folds = squares.folds

    def moments_of(fold: int, numbers: Callable[[], Columns]) -> Moments:
        check_room(design, sizes, max(len(folds) + (fold not in folds), folds_per_task(design)), budget)
        if fold not in folds:
            folds[fold] = Moments.empty(typical(numbers()), sizes)
        folds[fold].grow(sizes)
        return folds[fold]

    def recentre(fold: int) -> None:
        if (moments := folds[fold]).weight > 4 * settled.get(fold, 0):
            folds[fold], settled[fold] = moments.moved(moments.mean), moments.weight

    plain = (
        not sizes
        and block.folds is not None
        and block.n >= _DEALT_FROM
        and len(block.numbers) < _DEALT_COLUMNS
    )
    if plain and (numbered := number_keys(block.folds, _DEALT_FOLDS)):  # One kernel sorts and sums.
        numbers, keys = block.numbers + Columns.of([response(block)], block.n), numbered[0].tolist()
        parts = [moments_of(key, partial(_some_rows, numbers, numbered[1], n)) for n, key in enumerate(keys)]
        add_by_fold(parts, numbers, numbered[1], block.weights)
        for key in keys:
            recentre(key)
        return

    def add(fold: int, numbers: Columns, part: Block) -> None:
        folds[fold].add(numbers, part, part.weights)
        recentre(fold)

    each = cores.shared if len(block.numbers) >= _DEALT_COLUMNS else map
    for run in block.runs_by_fold():
        pieces = [(fold, part.numbers + Columns.of([response(part)], part.n), part) for fold, part in run]
        for fold, numbers, _ in pieces:
            moments_of(fold, partial(numbers.__getitem__, slice(None)))
        list(each(lambda piece: add(*piece), pieces))


def _some_rows(numbers: Columns, folds: Ints, fold: int) -> Columns:
    rows = np.flatnonzero(folds == fold)
    return numbers[np.ascontiguousarray(rows[:: 1 + len(rows) // 32])]


def response(block: Block) -> Floats:
    assert block.y is not None
    return block.y if block.offset is None else block.y - block.offset


def folds_per_task(design: Design) -> int:
    cv = design.cv
    return 1 if cv is None or cv.unit == "chunk" or cv.column is not None else cv.folds


def check_room(design: Design, sizes: Sequence[int], folds: int, budget: int) -> int:
    """The bytes that a task's moments take, if the budget allows them."""
    needed = folds * Moments.bytes_for(len(design.dense) + 1, sizes)
    if needed > budget:
        remedy = 'CV(unit="chunk"), fewer folds, ' * (folds > 1)
        raise LimitError(
            f"The cross-products of {len(design.dense) + sum(sizes):,} columns and levels need "
            f"{needed // limits.MB:,} MB in each task, and {budget // limits.MB:,} MB are allowed. Use "
            f"{remedy}fewer terms, or solver=sr.SGD()."
        )
    return needed


@dataclass(frozen=True)
class Spread:
    """The weight, means and centred cross-products of a layout's columns and, last, of y.

    A mean is `anchor + offset`, kept apart because their sum would lose digits.
    """

    weight: float
    anchor: Floats
    offset: Floats
    products: Floats

    @staticmethod
    def of(moments: Moments, layout: Layout, places: Sequence[Ints], compiled: bool = True) -> "Spread":
        size, weight = layout.size + 1, moments.weight
        numbers = np.append(places[0][1:], size - 1)
        sums = moments.matrix([np.append(size, numbers), *places[1:]], size + 1, compiled)
        anchor, offset = np.zeros(size), sums[size, :size] / weight
        anchor[: layout.design.intercept], anchor[numbers] = 1.0, moments.anchor
        products = sums[:size, :size] - np.outer(offset, sums[size, :size])
        constant = np.diag(products) <= 1e-13 * np.diag(sums)[:size]
        products[constant] = products[:, constant] = 0.0
        return Spread(weight, anchor, offset, products)

    @staticmethod
    def pooled(parts: Sequence["Spread"]) -> "Spread":
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        anchor = parts[int(weights.argmax())].anchor
        means = np.array([part.mean_about(anchor) for part in parts])
        offset = means[0] + weights @ (means - means[0]) / weights.sum()
        between = np.sqrt(weights)[:, None] * (means - offset)
        products = between.T @ between
        for part in parts:
            products += part.products
        constant = np.diag(products) <= 1e-26 * weights.sum() * offset**2
        products[constant] = products[:, constant] = 0.0
        return Spread(float(weights.sum()), anchor, offset, products)

    def mean_about(self, centre: Floats) -> Floats:
        return (self.anchor - centre) + self.offset

    def about(self, centre: Floats) -> Floats:
        """The cross-products of the columns less `centre`."""
        mean = self.mean_about(centre)
        return self.products + self.weight * np.outer(mean, mean)

    def squared_error(self, coef: Floats, centre: Floats) -> Floats:
        """The weighted sum of squared residuals of each row of `coef`, for columns and y less `centre`."""
        signed = np.column_stack([coef, np.full(len(coef), -1.0)])
        within = np.einsum("mj,mj->m", signed @ self.products, signed)
        return np.asarray(np.maximum(within, 0.0) + self.weight * (signed @ self.mean_about(centre)) ** 2)
