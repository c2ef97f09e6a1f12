"""The first pass of an iterative fit: it finds the levels and classes, and keeps the rows or a sample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.data.base import Batch, Scan
from streamreg.data.batches import head
from streamreg.design.block import Block
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.encoder import Encoder
from streamreg.design.layout import make_layout
from streamreg.errors import StreamregError
from streamreg.families.base import Family, Outcome, weighted_sum
from streamreg.families.labels import numbers_for
from streamreg.fitting.preparation import centres, require_rows
from streamreg.passes.rows import Reader, lookups_for, require_whole_strata
from streamreg.passes.runner import Runner
from streamreg.result import Spec, Totals
from streamreg.stats.moments import typical
from streamreg.stats.sample import Plan, Sample

R = TypeVar("R")

_SEED = 0x5A3D1E
_SAMPLE_ROWS = 300_000
_WIDE = 500
_GUIDE_SHARE = 3  # A sample that guides the steps, but need not start them, is this many times smaller.


class Ride(Protocol):
    """Sums that the survey takes on its way, for a model that was fitted before it."""

    @property
    def reader(self) -> Reader:
        """That model's."""

    def add(self, block: Block, census: Census) -> bool:
        """The block has the census's cell numbers. False gives up, as when the model cannot read it."""

    def merge(self, other: Any, cells: Sequence[Ints], sizes: Sequence[int]) -> "Ride":
        """As `Sample.merge`."""


class Rider(Protocol):
    @property
    def bytes(self) -> int: ...

    def start(self) -> Ride: ...


@dataclass(frozen=True)
class Findings:
    """What the pass found, before classes and layout are settled. `totals` is of the encoded target."""

    census: Census
    sample: Sample
    totals: Totals
    ride: Ride | None = None

    def merge(self, other: "Findings") -> "Findings":
        census, cells = self.census.merge(other.census)
        sample = self.sample.merge(other.sample, cells, census.sizes)
        ride = self.ride and other.ride and self.ride.merge(other.ride, cells, census.sizes)
        return Findings(census, sample, self.totals + other.totals, ride)


@dataclass(frozen=True)
class Survey:
    census: Census
    reader: Reader  # With the layout and the outcome.
    totals: Totals
    blocks: list[Block]  # A sample, weighted to stand for all the rows; strata are whole and consecutive.
    complete: bool  # The sample is all the rows.
    ride: Any = None  # Of the rider, unless it gave up, had other classes, or all the rows were kept.
    lookups: Sequence[Ints] = ()  # From the cells of the ride to the codes of the layout.


def survey(
    spec: Spec,
    design: Design,
    scan: Scan,
    runner: Runner,
    most_terms: int | None = None,
    plain_rows: int = 0,
    rider: Rider | None = None,
) -> Survey:
    findings = find(spec.family, design, scan, runner, most_terms, plain_rows, spec.where is not None, rider)
    return _concluded(spec, design, findings, most_terms)


def piloted(
    fit: Callable[[Survey], R | None], spec: Spec, design: Design, scan: Scan, runner: Runner, n_rows: int,
    most_terms: int | None = None,
) -> R | None:  # fmt: skip
    """What `fit` makes of up to `n_rows` from the middle of large data, in a task of its own.

    They are consecutive, since rows from all over the data cost nearly a pass to read.
    """
    if (scan.n_rows or 0) <= budgets(design)[1] or (glimpse := scan.glimpse(n_rows)) is None:
        return None
    return runner.each(glimpse, partial(_pilot, fit, spec, design, n_rows, most_terms), "starting")[0]


def _pilot(
    fit: Callable[[Survey], R | None], spec: Spec, design: Design, n_rows: int, most_terms: int | None,
    _: int, batches: Iterator[Batch],
) -> R | None:  # fmt: skip
    try:
        plan = Plan(spec.family, 0, None, whole=True)
        findings = _find(design, plan, most_terms, None, _enough(batches, n_rows))
        with np.errstate(all="ignore"):
            return fit(_concluded(spec, design, findings, most_terms))
    except StreamregError:  # These rows may lack a class or a level. If all do, the survey says so.
        return None


def _enough(batches: Iterator[Batch], n_rows: int) -> Iterator[Batch]:
    while n_rows > 0 and (batch := next(batches, None)) is not None:
        yield head(batch, n_rows)
        n_rows -= batch.n_rows


def _concluded(spec: Spec, design: Design, findings: Findings, most_terms: int | None = None) -> Survey:
    census = findings.census
    require_rows(census)
    outcome = spec.family.outcome(census, design.formula.target.name, spec.event)
    blocks, complete = findings.sample.weighted(census.sizes, census.n_rows)
    centre = _mean(blocks) if centres(spec, design) else np.zeros(len(design.dense))
    layout = make_layout(design, census, centre, most_terms)
    return settle(
        findings, Reader(layout, spec.family, outcome, finite=not census.n_dropped), blocks, complete
    )


def budgets(design: Design) -> tuple[int, int]:
    """The rows in a sample, and the most that are kept whole. Wide designs need more rows to start from."""
    slot_bytes = 12 if any(term.numbers for term in design.slots) else 4
    row_bytes = 8 * (len(design.dense) + 4) + slot_bytes * len(design.slots)
    room = float(np.clip(len(design.dense) / _WIDE, 1, 3)) / row_bytes
    return int(np.clip(limits.SAMPLE_BYTES * room, 100, _SAMPLE_ROWS)), int(limits.KEEP_BYTES * room)


def find(
    family: Family,
    design: Design,
    scan: Scan,
    runner: Runner,
    most_terms: int | None = None,
    plain_rows: int = 0,
    filtered: bool = False,
    rider: Rider | None = None,
) -> Findings:
    """With `plain_rows`, a sample has at most about that many rows, and may lack rare levels."""
    size, most = budgets(design)
    size = min(size, plain_rows) if plain_rows else max(size // (_GUIDE_SHARE if rider else 1), 100)

    def read(whole: bool, rider: Rider | None) -> Findings:
        spare = most // len(scan.chunks) if filtered or scan.n_rows is None else 0
        plan = Plan(family, size, scan.n_rows, whole, every_level=not plain_rows, spare=spare)
        reduce = partial(_find, design, plan, most_terms, rider)
        return runner.run(scan, reduce, Findings.merge, "reading", rider.bytes if rider else 0)

    findings = read(scan.n_rows is not None and scan.n_rows <= most, rider)
    return read(True, None) if findings.sample.n_rows < findings.census.n_rows <= most else findings


def settle(findings: Findings, reader: Reader, blocks: Sequence[Block], complete: bool) -> Survey:
    """`blocks` are the findings' weighted sample."""
    lookups = lookups_for(findings.census, reader.layout)
    blocks = [reader.recoded(block, lookups) for block in blocks]
    if reader.family.grouped:
        joined = Block.join(blocks)
        assert joined.groups is not None
        in_order = (joined.groups[1:] >= joined.groups[:-1]).all()
        blocks = [joined if in_order else joined[np.argsort(joined.groups)]]
        require_whole_strata(blocks[0], reader.layout.design)
    totals = _totals(findings, reader.family, reader.outcome)
    useful = findings.ride and not complete and findings.ride.reader.outcome == reader.outcome
    return Survey(
        findings.census, reader, totals, blocks, complete, findings.ride if useful else None, lookups
    )


def _find(
    design: Design, plan: Plan, most_terms: int | None, rider: Rider | None, batches: Iterator[Batch]
) -> Findings:
    encoder = Encoder(design, plan.family, sample_seed=None if plan.whole else _SEED, most_terms=most_terms)
    sample, totals, ride = Sample(plan), Totals(np.zeros(1)), rider.start() if rider else None
    for batch in batches:
        block = encoder.encode(batch)
        sample = sample.added(block, batch.n_rows, encoder.census.sizes)
        if block.n:
            totals += _totals_of(block, plan.family, design.frequency)
        if ride and block.n and not ride.add(block, encoder.census):
            ride = None
        del batch, block
    return Findings(encoder.census, sample, totals, ride)


def _totals_of(block: Block, family: Family, frequency: bool) -> Totals:
    assert block.y is not None
    with np.errstate(invalid="ignore"):  # Labels are not yet y; see `_totals`.
        best_loss = float(weighted_sum(family.best_losses(block.y), block))
        return Totals(weighted_sum(block.y[:, None], block), best_loss, family.constant(block, frequency))


def _totals(findings: Findings, family: Family, outcome: Outcome) -> Totals:
    census, totals = findings.census, findings.totals
    if outcome.numbers:
        labels = list(census.labels)
        observed = family.observed(family.response(np.array(numbers_for(labels)), outcome), outcome)
        return Totals(np.array(list(census.labels.values())) @ observed)
    mean = totals.observed / census.weight
    return replace(
        totals,
        observed=census.weight * family.response(np.clip(mean, 0, 1) if family.labelled else mean, outcome),
    )


def _mean(blocks: Sequence[Block]) -> Floats:
    """Of a thousand rows, which is near enough; exactly the value of a constant column."""
    blocks = [block for block in blocks if block.n]
    step = 1 + sum(block.n for block in blocks) // 1024
    rows = Block.join([block[np.arange(0, block.n, step)] for block in blocks])
    anchor = typical(rows.numbers)
    sums = weighted_sum(rows.numbers.centred(anchor).T, rows)
    return np.asarray(anchor + sums[1:] / (sums[0] or 1.0))
