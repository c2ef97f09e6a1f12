"""From a batch of data to a block: dropping missing rows, coding the levels, and keeping the census."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg import limits
from streamreg.arrays import Bools, Floats, Ints
from streamreg.data.base import Batch
from streamreg.design import values
from streamreg.design.block import NONE, Block
from streamreg.design.census import Cell, Census
from streamreg.design.design import Design
from streamreg.design.formula import Term, Variable
from streamreg.design.layout import UNSEEN, Layout, check_dotted, level_label, too_wide
from streamreg.design.texts import MANY, Texts
from streamreg.design.values import Coded
from streamreg.design.variables import Target, Variables
from streamreg.errors import DataError, LimitError
from streamreg.kernels import codes as kernels

__all__ = ["Encoder", "Target"]


@dataclass
class Encoder:
    """Encodes the batches of one task, and keeps their census.

    Without a `layout`, codes are the census's own cell numbers. With one, they are the layout's codes, and
    `unseen` says what becomes of a row with a level that it lacks: "raise", "nan" (the row is left out) or
    "reference". Without a `target`, only the inputs of a prediction are read.
    """

    design: Design
    target: Target | None
    layout: Layout | None = None
    unseen: str = "raise"
    sample_seed: int | None = None  # Give each row, or each stratum, a uniform draw.
    most_terms: int | None = None  # As in `make_layout`: a term with more levels is refused at once.
    finite: bool = False  # An earlier pass over these rows found every number finite.

    def __post_init__(self) -> None:
        self.census = Census.empty(self.design)

    def encode(self, batch: Batch) -> Block:
        rows = Variables(batch, self.design, self.census)
        block, factors = self._read(rows)
        if rows.dropped is not None:
            self.census.n_dropped += int(np.count_nonzero(rows.dropped))
        left_out = rows.dropped
        if block.weights is not None and not block.weights.all():
            left_out = (block.weights == 0) | (False if left_out is None else left_out)
        if left_out is not None:
            kept = np.flatnonzero(~left_out)
            block = replace(block[kept], rows=kept)
            factors = {f: coded._replace(indices=coded.indices[kept]) for f, coded in factors.items()}
        block = self._coded(block, factors, batch)
        self._count(block, rows)
        return block

    def _read(self, rows: Variables) -> tuple[Block, dict[Variable, Coded]]:
        """Every row, missing ones too; the codes are still to come."""
        design, n = self.design, rows.batch.n_rows
        numbers = rows.dense(design.dense, check=not self.finite)
        factors = {factor: rows.levels(factor) for factor in design.factors}
        parts: dict[str, Any] = {"offset": design.offset and rows.number(design.offset)}
        if any(term.numbers for term in design.slots):
            parts["values"] = np.column_stack(
                [rows.product(t) if t.numbers else np.ones(n) for t in design.slots]
            )
        if design.strata is not None and design.strata in rows.batch.columns:
            parts["groups"] = rows.keys(design.strata)
        if self.target is not None:
            parts |= {"y": rows.target(self.target), "weights": rows.weights()}
            if design.cluster is not None:
                parts.setdefault("groups", rows.keys(design.cluster))
            parts["folds"] = rows.folds(parts.get("groups") if design.strata is not None else None)
            if self.sample_seed is not None:
                keys = rows.batch.row_ids() if design.strata is None else parts["groups"]
                parts["draws"] = values.draws(keys, self.sample_seed)
        return Block(numbers, np.empty((n, 0), np.int32), **parts), factors

    def _coded(self, block: Block, factors: dict[Variable, Coded], batch: Batch) -> Block:
        if not factors:
            return block
        codes, unseen = np.empty((block.n, len(self.design.slots)), np.int32), None
        for slot, term in enumerate(self.design.slots):
            here = self._code_slot(slot, [factors[factor] for factor in term.factors], codes, block, batch)
            if here is not None:
                unseen = here if unseen is None else unseen | here
        block = replace(block, codes=codes)
        if unseen is None:
            return block
        self.census.n_unseen += int(np.count_nonzero(unseen))
        if self.unseen == "reference":
            return block
        numbered = replace(block, rows=np.arange(block.n)) if block.rows is None else block
        return numbered[np.flatnonzero(~unseen)]

    def _code_slot(
        self, slot: int, factors: list[Coded], codes: Ints, block: Block, batch: Batch
    ) -> Bools | None:
        """Fills the slot's column of `codes`. Returns which rows have an unseen level, if any do."""
        term, unseen = self.design.slots[slot], None
        indices, size, cells_at = _cells(factors)
        counts, lookup = np.zeros(size), np.zeros(size, np.int32)
        weights = block.weights if self.design.frequency and block.weights is not None else NONE
        kernels.tally(indices, weights, counts)
        used = np.flatnonzero(counts > 0)
        cells = cells_at(used)
        if self.layout is None:
            lookup[used] = self._number(slot, term, cells, counts[used])
        else:
            lookup[used] = self.layout.codes(slot, cells)
            if (lookup == UNSEEN).any():
                unseen = lookup[indices] == UNSEEN
                if self.unseen == "raise":
                    row = int(np.argmax(unseen))
                    origin = batch.origin(row if block.rows is None else int(block.rows[row]))
                    raise _unseen(self.layout, term, cells[np.searchsorted(used, indices[row])], origin)
                lookup[used] = self.layout.codes(slot, cells, as_reference=True)
        kernels.renumber(indices, lookup, codes, slot)
        return unseen

    def _number(self, slot: int, term: Term, cells: Sequence[Cell], counts: Floats) -> Ints:
        numbers = self.census.count(slot, cells, counts)
        size = len(self.census.cells[slot])
        if len(term.factors) == 1:
            check_dotted(self.design, term.factors[0], size)
        most = limits.TERMS if self.most_terms is None else self.most_terms
        if size > 2 * most and not any(factor.min_count for factor in term.factors):
            raise too_wide(f"{term.name!r} alone has over {size - 1:,} levels", most)
        if size > limits.LEVELS:
            raise LimitError(f"{term.name!r} has over {limits.LEVELS:,} levels. Leave it out, or coarsen it.")
        return numbers

    def _count(self, block: Block, rows: Variables) -> None:
        census = self.census
        census.n_rows += block.n
        census.weight += block.n if block.weights is None else float(block.weights.sum())
        if self.layout is not None or not block.n:
            return
        if block.weights is not None:
            census.log_weight += float(np.log(block.weights).sum())
        first, reach = rows.extent if block.rows is None else block.numbers.extent()
        census.low = np.minimum(census.low, first - reach)
        census.high = np.maximum(census.high, first + reach)
        self._check_magnitudes(block, np.maximum(np.abs(first), reach))
        if self.target is not None and self.target.labelled:
            self._count_labels(block, rows.label)

    def _check_magnitudes(self, block: Block, sizes: Floats) -> None:
        design = self.design
        names = [design.dense[j].name for j in np.flatnonzero(sizes > limits.MAGNITUDE)]
        others = [(design.formula.target, block.y), (design.offset, block.offset)]
        for source, numbers in (*others, *zip(design.slots, block.slot_values.T)):
            if source and numbers is not None and max(numbers.max(), -numbers.min()) > limits.MAGNITUDE:
                names.append(source.name)
        if names:
            raise LimitError(
                f"{names[0]!r} has values beyond {limits.MAGNITUDE:g}, whose squares overflow. Rescale it "
                "or, if they stand for missing values, leave those rows out with `where`."
            )

    def _count_labels(self, block: Block, label: Callable[[float], Any]) -> None:
        assert block.y is not None
        census = self.census
        numbered = values.number_keys((block.y + 0.0).view(np.uint64), limits.CLASSES + 1)
        if numbered is None or census.many_labels or len(census.labels) > limits.CLASSES:
            census.many_labels = True
            found = {label(float(block.y.min())): 0.0, label(float(block.y.max())): 0.0}
            everything = [*census.labels, *found]
            census.labels = {min(everything): 1.0, max(everything): 1.0}
            return
        weights = np.zeros(len(numbered[0]))
        kernels.tally(numbered[1], NONE if block.weights is None else block.weights, weights)
        for number, weight in zip(numbered[0].view(np.float64).tolist(), weights.tolist()):
            census.labels[label(number)] = census.labels.get(label(number), 0.0) + weight


def _cells(factors: list[Coded]) -> tuple[Ints, int, Callable[[Ints], Sequence[Cell]]]:
    """Each row's place among the combinations of levels, their number, and a way to look them up."""
    if len(factors) == 1:
        return factors[0].indices, len(factors[0].dictionary) + 1, functools.partial(_levels_at, factors[0])
    indices, size = factors[0].indices, 0
    for coded in factors[1:]:
        pairs = indices.astype(np.int64) * (len(coded.dictionary) + 1) + coded.indices
        joint = pa.array(pairs).dictionary_encode()
        indices, size = joint.indices.to_numpy(), len(joint.dictionary)
    example = np.empty(size, np.int64)
    example[indices] = np.arange(len(indices))

    def levels(coded: Coded, used: Ints) -> Iterator[Any]:
        places, inverse = np.unique(coded.indices[example[used]], return_inverse=True)
        return map(coded.levels(places).__getitem__, inverse.tolist())

    return indices, size, lambda used: list(zip(*(levels(coded, used) for coded in factors)))


def _levels_at(coded: Coded, used: Ints) -> Sequence[Cell]:
    if len(used) < MANY or used[-1] == len(coded.dictionary) or not values.is_text(coded.dictionary):
        return coded.levels(used)
    return Texts.of(coded.dictionary if len(used) == len(coded.dictionary) else coded.dictionary.take(used))


def _unseen(layout: Layout, term: Term, cell: Cell, origin: str) -> DataError:
    pairs = zip(term.factors, cell if len(term.factors) > 1 else [cell])
    factor, level = next((f, level) for f, level in pairs if layout.ranks(f, [level])[0] == UNSEEN)
    return DataError(
        f"{factor.name!r} has the level {level_label(factor, level)!r} in {origin}, which the model never "
        'saw. Use unseen="nan" or unseen="reference", or update the model.'
    )
