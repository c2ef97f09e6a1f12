"""The records that describe a job, and what a contender is given and gives back."""

import hashlib
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import data_gen
from data_gen import Spec

SMALLEST = 2_000
HOLDOUT_ROWS = 500_000


@dataclass(frozen=True)
class Outcome:
    """One of: coefficients by term (a mapping for each class), a linear predictor of a table, or figures."""

    coef: list[dict[str, float]] | None = None
    link: Callable[[Any], Any] | None = None
    figures: list[float] | None = None
    passes: int | None = None


@dataclass(frozen=True)
class Contender:
    """`run(task, clock, **options)` times its work under `with clock:`.

    With a `ladder`, the time is that of its first set of further options to reach the job's `goal`.
    """

    name: str
    run: Callable[..., Outcome]
    options: Mapping[str, Any] = field(default_factory=dict)
    once: bool = False  # too slow to repeat
    data: Spec | None = None  # instead of the job's
    ladder: tuple[Mapping[str, Any], ...] = ({},)

    @property
    def is_streamreg(self) -> bool:
        return self.name.startswith("streamreg")


@dataclass(frozen=True)
class Job:
    """Met when our time is at most that of the fastest peer over `target`, plus `slack` seconds.

    `check` compares answers. "same": linear predictors or figures, to `tolerance` of their size. "loss": our
    training deviance is at most the peers', to `tolerance`. "holdout": every deviance on new rows is at most
    `goal` times that of the true coefficients. "none": the contenders answer different questions.
    """

    name: str
    data: Spec
    family: str
    ours: Contender
    peers: tuple[Contender, ...] = ()
    target: float | None = None
    slack: float = 0.0
    max_mb: float | None = None
    max_growth: float | None = None  # our peak over the first peer's
    max_passes: int | None = None
    check: str = "same"
    tolerance: float = 1e-3  # iterative peers stop up to 2e-4 short of the optimum
    goal: float | None = None
    way: str = "parquet"
    interactions: tuple[str, ...] = ()
    floors: tuple[str, ...] = ("decode",)
    usual: tuple[Contender, ...] = ()  # the peers again, as their manuals call them


@dataclass(frozen=True)
class Task:
    """A job on one data set, as a contender sees it."""

    job: Job
    spec: Spec
    path: str

    @property
    def family(self) -> str:
        return self.job.family

    @property
    def target(self) -> str:
        return self.spec.targets[self.family]

    @property
    def features(self) -> list[str]:
        return self.spec.numbers + self.spec.texts

    @property
    def columns(self) -> list[str]:
        return [*self.features, self.target, *["stratum"] * (self.family == "conditional")]

    @property
    def formula(self) -> str:
        return f"{self.target} ~ {' + '.join([*self.features, *self.job.interactions])}"

    @property
    def files(self) -> list[Path]:
        return sorted(Path(self.path).rglob("*.parquet"))


def scaled(spec: Spec, scale: float) -> Spec:
    """Fewer rows, with files and levels in proportion."""
    if scale == 1:
        return spec
    rows = max(round(spec.n_rows * scale), min(SMALLEST, spec.n_rows))
    return replace(
        spec,
        rows=rows - rows % spec.set_size,
        levels=tuple(max(round(count * scale), 3) for count in spec.level_counts),
        files=max(round(spec.files * scale), min(spec.files, 2)),
        partitions=round(spec.partitions * scale),
    )


def warm_up(spec: Spec) -> Spec:
    """A small relative of `spec`, on which imports and compilation happen."""
    return replace(scaled(spec, 1e-12), rows=SMALLEST, columns=min(spec.n_columns, 100), sample=2)


def holdout(spec: Spec, rows: int = HOLDOUT_ROWS) -> Spec:
    return replace(spec, rows=rows, sample=1, nulls=0.0, order="natural", files=1, partitions=0)


def cached(spec: Spec, folder: Path) -> str:
    """The data set's path in `folder`, written on first use."""
    digest = hashlib.sha256(repr(spec).encode()).hexdigest()[:6]
    path = folder / f"{spec.shape}-{spec.n_rows}x{spec.n_columns}-{digest}"
    if not (path / "_truth.json").exists():
        shutil.rmtree(path, ignore_errors=True)
        data_gen.write(spec, path)
    return str(path)
