"""The distribution that rows are drawn from: features, true coefficients and targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from data_gen.families import FAMILIES
from data_gen.numbers import NUMBER_TYPES, Floats
from data_gen.spec import SHAPES, Spec

BLOCK_VALUES = 2_000_000
PILOT_ROWS = 4_000
CORRELATION = 0.5
TEXT_SIGNAL = 0.8

# Each use of randomness has its own stream, so that one option leaves the others' draws alone.
_UNITS, _PILOT, _COEFFICIENTS, _FEATURES, _TARGETS, _NULLS = range(6)
_FAMILY_STREAMS = {family: stream for stream, family in enumerate(FAMILIES)}


@dataclass(frozen=True)
class Features:
    numbers: Floats  # a row for each column
    codes: list[NDArray[np.intp]]


@dataclass(frozen=True)
class Coefficients:
    """Every array has a row for each free class."""

    intercept: Floats
    slopes: Floats
    effects: list[Floats]

    def predictor(self, features: Features) -> Floats:
        used = self.slopes.any(axis=0)
        eta = self.intercept[:, None] + np.einsum("kj,jn->kn", self.slopes[:, used], features.numbers[used])
        for effects, codes in zip(self.effects, features.codes):
            eta += effects[:, codes]
        return np.asarray(eta)


class Population:
    """Neighbouring number columns are correlated 0.5, their units differ, and every fifth one matters."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._type = NUMBER_TYPES[spec.number_type]
        rng = default_rng([spec.seed, _UNITS])
        self._scales = 10 ** rng.uniform(*self._type.log_scales, (spec.n_columns, 1))
        self._means = self._scales * self._type.shift * rng.uniform(-1, 1, (spec.n_columns, 1))
        self._labels = [_labels(count) for count in spec.level_counts]
        self._shares = [_cumulative_shares(count, SHAPES[spec.shape].skew) for count in spec.level_counts]
        pilot = self._features(PILOT_ROWS, default_rng([spec.seed, _PILOT]))
        self._coefficients = {family: self._choose_coefficients(family, pilot) for family in spec.targets}

    def blocks(self) -> Iterator[pa.Table]:
        """The rows in their natural order, some 16 MB at a time."""
        spec = self.spec
        step = max(BLOCK_VALUES // (spec.n_columns + len(spec.texts)) // spec.set_size, 1) * spec.set_size
        for start in range(0, spec.n_rows, step):
            yield self._block(start, min(step, spec.n_rows - start))

    def truth(self) -> dict[str, dict[str, Any]]:
        """For each target column its `family`, `formula` and `coef` by term (multinomial: by class first)."""
        return {target: self._describe(family, target) for family, target in self.spec.targets.items()}

    def _features(self, rows: int, rng: Generator) -> Features:
        numbers = rng.standard_normal((self.spec.n_columns, rows))
        for previous, column in zip(numbers, numbers[1:]):  # noqa: RUF007
            column *= np.sqrt(1 - CORRELATION**2)
            column += CORRELATION * previous
        numbers *= self._scales
        numbers += self._means
        codes = [np.searchsorted(shares, rng.random(rows)) for shares in self._shares]
        return Features(self._type.represent(numbers), codes)

    def _choose_coefficients(self, name: str, pilot: Features) -> Coefficients:
        family, spec = FAMILIES[name], self.spec
        rng = default_rng([spec.seed, _COEFFICIENTS, _FAMILY_STREAMS[name]])
        classes = len(family.classes) or 1
        slopes = np.zeros((classes, spec.n_columns))
        size = slopes[:, ::5].shape
        slopes[:, ::5] = rng.uniform(0.5, 1.5, size) * rng.choice([-1, 1], size) / np.sqrt(size[1])
        slopes *= family.signal / pilot.numbers.std(axis=1)
        spread = family.signal * TEXT_SIGNAL / np.sqrt(max(len(spec.texts), 1))
        effects = [rng.normal(0, spread, (classes, count)) for count in spec.level_counts]
        for column in effects:
            column[:, 0] = 0.0
        chosen = Coefficients(np.zeros(classes), slopes, effects)
        if family.intercept is None:
            return chosen
        intercepts = [
            family.intercept(eta - eta.mean(), spec) - eta.mean() for eta in chosen.predictor(pilot)
        ]
        return replace(chosen, intercept=np.array(intercepts))

    def _block(self, start: int, rows: int) -> pa.Table:
        spec = self.spec

        def rng(*stream: int) -> Generator:
            return default_rng([spec.seed, *stream, spec.sample, start])

        features = self._features(rows, rng(_FEATURES))
        columns = self._feature_columns(features, rng(_NULLS))
        if spec.set_size > 1:
            columns["stratum"] = np.arange(start, start + rows) // spec.set_size
        for family, target in spec.targets.items():
            eta = self._coefficients[family].predictor(features)
            columns[target] = FAMILIES[family].draw(eta, spec, rng(_TARGETS, _FAMILY_STREAMS[family]))
        return pa.table(columns)

    def _feature_columns(self, features: Features, rng: Generator) -> dict[str, Any]:
        names, rows = self.spec.numbers + self.spec.texts, features.numbers.shape[1]
        null_column = np.where(rng.random(rows) < self.spec.nulls, rng.integers(len(names), size=rows), -1)
        arrays = [
            pa.array(values, mask=null_column == j if self.spec.nulls else None)
            for j, values in enumerate([*features.numbers, *features.codes])
        ]
        numbers = [values.cast(self._type.arrow) for values in arrays[: self.spec.n_columns]]
        texts = [labels.take(codes) for labels, codes in zip(self._labels, arrays[self.spec.n_columns :])]
        return dict(zip(names, numbers + texts))

    def _describe(self, name: str, target: str) -> dict[str, Any]:
        family = FAMILIES[name]
        by_class = {label: self._terms(name, k) for k, label in enumerate(family.classes)}
        formula = f"{target} ~ {' + '.join(self.spec.numbers + self.spec.texts)}"
        return {"family": name, "formula": formula, **family.facts, "coef": by_class or self._terms(name, 0)}

    def _terms(self, name: str, k: int) -> dict[str, float]:
        chosen = self._coefficients[name]
        terms = {"Intercept": float(chosen.intercept[k])} if FAMILIES[name].intercept else {}
        terms.update(zip(self.spec.numbers, chosen.slopes[k].tolist()))
        for column, labels, effects in zip(self.spec.texts, self._labels, chosen.effects):
            terms.update(zip((f"{column}[T.{v}]" for v in labels[1:].to_pylist()), effects[k, 1:].tolist()))
        return terms


def _labels(count: int) -> pa.Array:
    """Padded with zeros, so that the commonest level sorts first and is the reference."""
    digits = len(str(count - 1))
    return pa.array([f"v{level:0{digits}d}" for level in range(count)])


def _cumulative_shares(count: int, skew: float) -> Floats:
    totals = np.cumsum(np.arange(1.0, count + 1) ** -skew)
    return np.asarray(totals / totals[-1])
