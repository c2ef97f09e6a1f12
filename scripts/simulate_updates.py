"""Compare the error that updates of GLMs estimate with the one they make.

    python -m scripts.simulate_updates [REPEATS]

Each case adds batches to a model with `approximate=True`, and then measures the largest distance from a fresh
fit, in standard errors.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import streamreg as sr


@dataclass(frozen=True)
class Case:
    name: str
    rows: tuple[int, ...] = (20_000,) * 4  # In each batch.
    family: str = "binomial"
    columns: int = 10
    intercept: float = -0.5
    drift: float = 0.0  # The slopes grow by this share, from the first batch to the last.
    rare: float = 0.0  # The share of a rare level.
    skewed: bool = False
    merged: bool = False


CASES = [
    Case("steady"),
    Case("steady, 100 columns", (20_000,) * 2, columns=100),
    Case("steady, 30 small batches", (5_000,) + (500,) * 30),
    Case("steady, batches of 50", (2_000,) + (50,) * 30),
    Case("small, then large", (500, 50_000)),
    Case("few rows", (200,) * 3),
    Case("rare events", intercept=-5),
    Case("rare level", rare=0.002),
    Case("skewed columns", skewed=True),
    Case("Poisson", family="poisson"),
    Case("Poisson, skewed columns", (4_000,) * 3, family="poisson", skewed=True),
    Case("merged", merged=True),
    Case("merged, 100 columns", (20_000,) * 2, columns=100, merged=True),
    Case("merged, skewed columns", (4_000,) * 3, family="poisson", skewed=True, merged=True),
    Case("merged, rare events", intercept=-5, merged=True),
    Case("merged, skewed, logistic", (4_000,) * 3, skewed=True, merged=True),
    Case("drift of 15%", drift=0.15),
    Case("drift of 40%", drift=0.4),
    Case("drift of 100%", drift=1.0),
    Case("drift of 60% in 30 steps", (2_000,) * 30, drift=0.6),
    Case("drift of 20%, Poisson", family="poisson", drift=0.2),
    Case("drift of 40%, merged", drift=0.4, merged=True),
]


def batch(case: Case, number: int, rng: np.random.Generator) -> pd.DataFrame:
    n = case.rows[number]
    x = rng.normal(size=(n, case.columns))
    x = (np.exp(0.7 * x) - 1.3) / 2 if case.skewed else x
    slopes = np.resize([0.6, -0.4, 0.2, 0.0, 0.0], case.columns) * (10 / case.columns) ** 0.5
    level = np.where(rng.random(n) < case.rare, "rare", rng.choice(["a", "b"], n))
    eta = (
        case.intercept + x @ slopes * (1 + case.drift * number / (len(case.rows) - 1)) + 0.3 * (level == "b")
    )
    y = rng.poisson(np.exp(eta / 2)) if case.family == "poisson" else rng.logistic(size=n) < eta
    return pd.DataFrame(x).add_prefix("x").assign(level=level, y=y)


def errors(case: Case, seed: int) -> tuple[float, float]:
    """The error made, and its estimate."""
    rng = np.random.default_rng(seed)
    batches = [batch(case, number, rng) for number in range(len(case.rows))]

    def fit(rows: Any) -> sr.Model:
        return sr.fit("y ~ .", rows, family=case.family)

    if case.merged:
        model = sr.merge(*map(fit, batches), approximate=True)
    else:
        model = fit(batches[0])
        for rows in batches[1:]:
            model = model.update(rows, approximate=True)
    fresh = fit(pd.concat(batches)).table()
    return ((model.coef - fresh["estimate"]).abs() / fresh["std_error"]).max(), model.stats["update_error"]


def main(repeats: int) -> None:
    print("| Case | Median error | Median estimate | Accepted | Worst error accepted |")
    print("|---|---|---|---|---|")
    for case in CASES:
        made, estimated = np.array([errors(case, seed) for seed in range(repeats)]).T
        passed = made[estimated <= 0.25]
        print(
            f"| {case.name} | {np.median(made):.3f} | {np.median(estimated):.3f} | {len(passed)} of "
            f"{repeats} | {f'{passed.max():.3f}' if len(passed) else ''} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
