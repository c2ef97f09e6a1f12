"""A matched case-control study: are earlier abortions associated with secondary infertility?

Each of 83 cases was matched with controls (two, in all sets but one) on age, parity and education.
Conditional logistic regression compares women only within their own set.

Data: Trichopoulos et al. (1976), as `infert` in R's datasets package (GPL-2 or GPL-3). The file lies in
tests/reference/data, is not installed with streamreg, and is not under its MIT licence.
"""

from pathlib import Path

import streamreg as sr

study = Path(__file__).resolve().parents[1] / "tests" / "reference" / "data" / "infert.parquet"

# Both terms count earlier abortions: 0, 1, or 2 and more.
model = sr.fit("case ~ spontaneous + induced", study, family="conditional", strata="stratum")
print(f"{model.summary()}\n\n{model.odds_ratios().round(3)}")
print("\nAre the two effects equal?", model.test("spontaneous - induced = 0"))

# What the sets were matched on does not vary within them, so its effect cannot be estimated.
with_age = sr.fit("case ~ spontaneous + induced + age", study, family="conditional", strata="stratum")
print("Aliased once age is added:", with_age.aliased)

unmatched = sr.fit("case ~ spontaneous + induced", study, family="binomial")
print(f"\nIgnoring the matching understates both odds ratios:\n{unmatched.odds_ratios().round(3)}")
