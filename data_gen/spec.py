"""What to generate: the shapes and the options."""

from collections.abc import Collection
from dataclasses import dataclass

from data_gen.families import FAMILIES
from data_gen.numbers import NUMBER_TYPES


@dataclass(frozen=True)
class Shape:
    """Default rows, number columns and levels of each text column; level k has weight k ** -skew."""

    rows: int
    columns: int
    levels: tuple[int, ...] = ()
    skew: float = 1.0
    family: str = "gaussian"


SHAPES = {
    "dense": Shape(1_000_000, 100),
    "tall": Shape(20_000_000, 10),
    "mixed": Shape(8_000_000, 10, (5, 12, 30, 50, 200, 700)),
    "wide": Shape(200_000, 1_000),
    "million": Shape(8_000_000, 5, (100, 10_000, 1_000_000), skew=0.7, family="binomial"),
    "matched": Shape(1_000_000, 10, family="conditional"),
}


@dataclass(frozen=True)
class Spec:
    """A data set. `rows`, `columns`, `levels` and `families` default to the shape's.

    Columns are `x0`, `x1`, ... (numbers), `g0`, `g1`, ... (text), `stratum` (matched sets) and the target
    `y`; several families give `y_gaussian`, `y_binomial`, ... The file layout does not change the rows.
    """

    shape: str = "dense"
    rows: int | None = None
    columns: int | None = None
    levels: tuple[int, ...] | None = None
    families: tuple[str, ...] = ()
    seed: int = 0  # picks the coefficients and the rows
    sample: int = 0  # picks other rows under the same coefficients
    nulls: float = 0.0  # share of rows that have a null, in one feature chosen at random
    event_rate: float = 0.4  # binomial
    cases: int = 1  # in each matched set
    controls: int = 4
    order: str = "natural"  # "sorted" by the first target, or "scattered", which breaks up matched sets
    number_type: str = "float64"
    codec: str = "snappy"
    row_group_size: int = 125_000  # 0: one row group a file
    files: int = 1
    partitions: int = 0  # Hive folders `part=0`, `part=1`, ... that share the files

    def __post_init__(self) -> None:
        _choose("shape", self.shape, SHAPES)
        _choose("order", self.order, ("natural", "sorted", "scattered"))
        _choose("number_type", self.number_type, NUMBER_TYPES)
        for family in self.families:
            _choose("family", family, FAMILIES)
        if min(self.n_rows, self.n_columns, self.files, self.cases, self.controls, *self.level_counts) < 1:
            raise ValueError("rows, columns, levels, files, cases and controls must be at least 1")
        if not (0 <= self.nulls <= 1 and 0 < self.event_rate < 1):
            raise ValueError("nulls and event_rate must lie between 0 and 1")
        if min(self.row_group_size, self.partitions, self.seed, self.sample) < 0:
            raise ValueError("row_group_size, partitions, seed and sample must not be negative")
        if self.n_files > self.n_rows:
            raise ValueError(f"{self.n_rows} rows cannot fill {self.n_files} files")
        if self.n_rows % self.set_size:
            raise ValueError(f"rows must be a multiple of {self.set_size}, the size of a matched set")

    @property
    def n_rows(self) -> int:
        default = SHAPES[self.shape].rows
        return default - default % self.set_size if self.rows is None else self.rows

    @property
    def n_columns(self) -> int:
        return SHAPES[self.shape].columns if self.columns is None else self.columns

    @property
    def n_files(self) -> int:
        return max(self.files, self.partitions)

    @property
    def level_counts(self) -> tuple[int, ...]:
        return SHAPES[self.shape].levels if self.levels is None else self.levels

    @property
    def numbers(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_columns)]

    @property
    def texts(self) -> list[str]:
        return [f"g{j}" for j in range(len(self.level_counts))]

    @property
    def targets(self) -> dict[str, str]:
        """The target column of each family."""
        families = self.families or (SHAPES[self.shape].family,)
        return {family: "y" if len(families) == 1 else f"y_{family}" for family in families}

    @property
    def set_size(self) -> int:
        """Rows in a matched set; 1 when rows are independent."""
        return max(self.cases + self.controls, 1) if "conditional" in self.targets else 1


def _choose(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {option} {value!r}: choose from {', '.join(choices)}")
