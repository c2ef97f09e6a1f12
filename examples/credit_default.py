"""A credit-default model with bins and odds ratios, monitored month by month.

Data: SYNTHETIC. The loans are drawn below from a known model and describe no real borrowers. From month 10
the odds of default are 1.6 times higher, which the monitoring should notice.
"""

import numpy as np
import pandas as pd

import streamreg as sr


def synthetic_loans(n: int = 120_000) -> pd.DataFrame:
    random = np.random.default_rng(0)
    age, month, grade = random.integers(20, 75, n), random.integers(1, 13, n), random.integers(0, 4, n)
    income = np.where(random.random(n) < 0.1, np.nan, random.lognormal(10.8, 0.5, n))
    utilisation = random.beta(2, 4, n)
    log_odds = -4 + 0.5 * grade + 2 * utilisation + 0.6 * (age <= 25) + np.log(1.6) * (month >= 10)
    log_odds += np.where(np.isnan(income), 0.5, -0.6 * (np.log(income) - 10.8))
    status = np.where(random.logistic(size=n) < log_odds, "default", "repaid")
    columns = {"month": month, "age": age, "income": income, "utilisation": utilisation, "status": status}
    return pd.DataFrame(columns | {"grade": np.array(list("ABCD"))[grade]})


loans = synthetic_loans()

# Applicants who gave no income are not dropped: they get a bin of their own.
model = sr.fit(
    "status ~ grade + utilisation + bin(age, [25, 40, 60]) + bin(income, 4)",
    loans,
    family="binomial",
    event="default",
    where=[("month", "<=", 6)],
)
print("Synthetic loans, fitted on months 1 to 6\n")
print(model.odds_ratios().round(3).to_string())
print("\nDoes the grade matter?", model.test("grade"))

# The AUC says whether the model still ranks borrowers; the two means, whether its level is still right.
report = model.evaluate(loans, by="month", where=[("month", ">", 6)])
report["alert"] = (report["mean_observed"] / report["mean_predicted"] - 1).abs() > 0.2
print(f"\n{report[['n_rows', 'auc', 'ks', 'mean_observed', 'mean_predicted', 'alert']].round(3)}")
