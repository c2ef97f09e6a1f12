"""Passes over rows whose target is known, each with the model's linear predictors."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Kind, Scan
from streamreg.data.columns import require_known
from streamreg.data.filesystem import Options
from streamreg.data.listing import list_as_fitted
from streamreg.data.sources import open_source, with_blank_text
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design, require_plain
from streamreg.design.encoder import Encoder
from streamreg.errors import DataError
from streamreg.fitting.preparation import require_rows
from streamreg.options import check_choice
from streamreg.passes.rows import Reader
from streamreg.passes.runner import Runner
from streamreg.result import Result
from streamreg.scoring.linear import Linear
from streamreg.scoring.predictor import UNSEEN_CHOICES

S = TypeVar("S")
Merge = Callable[[S, S], S]


class Scored(NamedTuple):
    """The usable rows of a batch. There is at least one."""

    batch: Batch
    block: Block
    y: Floats
    eta: Floats  # (rows, predictors).


@dataclass(frozen=True)
class _Scorer:
    reader: Reader
    linear: Linear

    def scored(self, encoder: Encoder, batch: Batch) -> Scored | None:
        block = self.reader.block(encoder, batch)
        assert block.y is not None
        return Scored(batch, block, block.y, self.linear(block)) if block.n else None

    def reduce(self, reduce: Callable[[Iterator[Scored]], Any], batches: Iterator[Batch]) -> Any:
        encoder = self.reader.encoder()
        return reduce(filter(None, map(functools.partial(self.scored, encoder), batches))), encoder.census


class Observed:
    def __init__(self, scorer: _Scorer, scan: Scan, runner: Runner) -> None:
        self._scorer, self._scan, self.runner = scorer, scan, runner
        self.census = Census.empty(scorer.reader.layout.design)  # Of the last pass.

    def run(
        self, reduce: Callable[[Iterator[Scored]], S | None], merge: Merge[S], label: str, size: int = 0
    ) -> S:
        """As `Runner.run`. `reduce` gives None for no rows, and it is an error if no chunk has any."""
        reduce_chunk = functools.partial(self._scorer.reduce, reduce)
        merge_chunks = functools.partial(_both, merge)
        total, self.census = self.runner.run(self._scan, reduce_chunk, merge_chunks, label, size)
        if total is None and self.census.n_unseen:
            raise DataError(
                'No row is usable: each has a level that the model never saw. Try unseen="reference".'
            )
        require_rows(self.census)
        return total  # type: ignore[no-any-return]

    def total(self, summarise: Callable[[Scored], S], merge: Merge[S], label: str, size: int = 0) -> S:
        """Summarise each batch by itself, and merge."""
        return self.run(functools.partial(_pairwise, summarise, merge), merge, label, size)

    def peek(self) -> Scored | None:
        batch = self._scan.peek()
        return None if batch is None else self._scorer.scored(self._scorer.reader.encoder(), batch)


@contextmanager
def observed(
    result: Result,
    data: Any,
    *,
    also: Sequence[str] = (),
    unseen: str = "raise",
    weighted: bool = True,
    where: Any = None,
    client: Any = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Iterator[Observed]:
    """The rows of `data`, with the fit's weights, offset and strata, and the columns named in `also`."""
    check_choice("unseen", unseen, UNSEEN_CHOICES)
    design = replace(result.design, cv=None, cluster=None)
    if not weighted:
        design = replace(design, weights=None, frequency=False)
    runner = Runner(client, progress, checksums=False)
    reader = Reader(replace(result.layout, design=design), result.family, result.outcome, unseen)
    scorer = _Scorer(reader, Linear.of(result))
    data = list_as_fitted(data, storage_options, design.kinds) or with_blank_text(data, design.kinds)
    with open_source(data, where=where, storage_options=storage_options) as source:
        _check_columns(design, source.kinds)
        require_known(also, source.kinds)
        require_plain(also, source.kinds)
        scan = source.scan([*design.columns, *also])
        if design.strata is None:
            yield Observed(scorer, scan, runner)
            return
        from streamreg.passes.regroup import regrouped

        with regrouped(scan, design.strata, runner) as whole_strata:
            yield Observed(scorer, whole_strata, runner)


def _check_columns(design: Design, kinds: Mapping[str, Kind]) -> None:
    """Rows never count equally unasked: the result would look right, and mean something else."""
    design.check(kinds, replace(design, weights=None).columns)
    if design.weights is not None and design.weights not in kinds:
        raise DataError(
            f"The fit's weights apply here too, but the data has no column {design.weights!r}. "
            "Add it or, to count each row once, evaluate with weighted=False."
        )
    design.check(kinds, design.columns)


def _both(merge: Merge[S], first: tuple[S | None, Census], second: tuple[S | None, Census]) -> Any:
    (ours, census), (theirs, other) = first, second
    total = theirs if ours is None else ours if theirs is None else merge(ours, theirs)
    return total, census.merge(other)[0]


def _pairwise(summarise: Callable[[Scored], S], merge: Merge[S], batches: Iterator[Scored]) -> S | None:
    """Merging parts of like size keeps a sketch's error, and the work, logarithmic in their number."""
    stack: list[S] = []
    for count, part in enumerate(map(summarise, batches), 1):
        stack.append(part)
        del part
        for _ in range((count & -count).bit_length() - 1):
            stack[-2:] = [merge(*stack[-2:])]
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0] if stack else None
