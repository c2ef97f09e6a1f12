"""From a batch of data to a prediction for each of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamreg.arrays import Floats
from streamreg.data.base import Batch, Source
from streamreg.design.block import Block
from streamreg.design.encoder import Encoder
from streamreg.errors import DataError, OptionError
from streamreg.families.base import Family, Outcome
from streamreg.options import check_choice
from streamreg.result import Result
from streamreg.scoring.intervals import Intervals
from streamreg.scoring.linear import Linear
from streamreg.scoring.strata import LogTotals

UNSEEN_CHOICES = ("raise", "nan", "reference")


@dataclass(frozen=True)
class Predictor:
    """Predictions are floats, NaN where a row has none. A class is its place in `outcome.classes`."""

    linear: Linear
    family: Family
    outcome: Outcome
    kind: str
    unseen: str
    intervals: Intervals | None
    columns: tuple[str, ...]  # Those that it reads.
    totals: LogTotals | None = None  # To be set before use, where `needs_totals`.

    @staticmethod
    def of(result: Result, source: Source, kind: str, interval: str | None, unseen: str) -> "Predictor":
        """Raises unless the options suit the model, and the source has what they need."""
        check_choice("kind", kind, ("response", "link", "class"))
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_choice("unseen", unseen, UNSEEN_CHOICES)
        design, family = result.design, result.family
        if kind == "class" and not family.labelled:
            raise OptionError(f'A {family.name} model has no classes. Use kind="response".')
        intervals = None if interval is None else Intervals.of(result, interval, kind, source)
        columns = design.input_columns
        if intervals is not None and intervals.weights is not None:
            columns = (*columns, intervals.weights)
        if design.strata is not None and kind != "link":
            if design.strata not in source.kinds:
                raise DataError(
                    f"A conditional model gives probabilities within strata, but the data lacks "
                    f'{design.strata!r}. Add that column, or use kind="link".'
                )
            columns = (*columns, design.strata)
        design.check(source.kinds, columns)
        linear = Linear.of(result, intervals is not None, family.grouped and kind == "link")
        return Predictor(linear, family, result.outcome, kind, unseen, intervals, columns)

    @property
    def needs_totals(self) -> bool:
        return self.family.grouped and self.kind != "link"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's prediction."""
        predictors = 1 if self.kind == "class" else self.linear.spread.shape[1]
        return (predictors,) * (predictors > 1) + (3,) * (self.intervals is not None)

    @property
    def names(self) -> list[str]:
        """Of the columns of a table of predictions."""
        parts = ["prediction"] if self.intervals is None else ["prediction", "low", "high"]
        if len(self.shape) == (self.intervals is not None):
            return parts
        return [f"{part}_{label}" for label in self.outcome.classes for part in parts]

    def encoder(self) -> Encoder:
        layout = self.linear.layout
        design = layout.design if layout.design.missing == "drop" else replace(layout.design, missing="drop")
        return Encoder(design, None, layout, self.unseen)

    def __call__(self, encoder: Encoder, batch: Batch) -> Floats:
        if self.family.grouped:  # The encoder would drop a row for a stratum that is only being kept.
            batch = replace(batch, columns={name: batch.columns[name] for name in self.columns})
        if not encoder.design.slots and not encoder.census.n_dropped:
            # A missing or infinite number shows in eta, which is cheaper to check than every column.
            block = replace(encoder, finite=True).encode(batch)
            with np.errstate(invalid="ignore"):
                eta = self.linear(block)
            if block.rows is None and np.isfinite(eta).all():
                encoder.census.n_rows += block.n
                return self._values(block, batch, eta)
        block = encoder.encode(batch)
        if block.rows is None:
            return self._values(block, batch, self.linear(block))
        values = np.full((batch.n_rows, *self.shape), np.nan)
        if block.n:
            values[block.rows] = self._values(block, batch, self.linear(block))
        return values

    def _values(self, block: Block, batch: Batch, eta: Floats) -> Floats:
        return self._unshaped(block, batch, eta).reshape(-1, *self.shape)

    def _unshaped(self, block: Block, batch: Batch, eta: Floats) -> Floats:
        if self.intervals is not None:
            family = None if self.kind == "link" else self.family
            return self.intervals.around(eta, self.linear, family, block, batch)
        if self.kind == "link":
            return eta
        if self.totals is None:
            mean = self.family.mean(eta)
        else:
            assert block.groups is not None
            mean = self.totals.probabilities(block.groups, eta)
        return mean if self.kind == "response" else self._likeliest(mean)

    def _likeliest(self, mean: Floats) -> Floats:
        if mean.shape[1] > 1:
            return np.asarray(mean.argmax(axis=1), np.float64)
        return np.asarray((mean > 0.5) == (self.outcome.event == self.outcome.classes[1]), np.float64)

    def log_totals(self, batches: Iterator[Batch]) -> LogTotals:
        def of(block: Block) -> LogTotals:
            assert block.groups is not None
            return LogTotals.of(block.groups, self.linear(block)[:, 0])

        return LogTotals.merged(*map(of, map(self.encoder().encode, batches)))

    def with_totals(self, *totals: LogTotals) -> "Predictor":
        return replace(self, totals=LogTotals.merged(*totals))

    def table(self, values: Floats) -> dict[str, Any]:
        """Arrow columns, with null where a row has no prediction."""
        columns = values.reshape(len(values), len(self.names)).T
        arrays = [pa.array(np.ascontiguousarray(column), from_pandas=True) for column in columns]
        if self.kind == "class":
            arrays = [pa.array(self.outcome.classes).take(arrays[0].cast(pa.int32()))]
        return dict(zip(self.names, arrays))
