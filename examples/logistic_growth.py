"""Verhulst's logistic growth curve, fitted to the population of the United States.

The curve is P(t) = K / (1 + exp(-(a + r t))). For a given capacity K, the share P / K follows a logistic
regression on time. So K is profiled: fit a binomial model for each K, and keep the one whose curve lies
nearest the counts. The shares are not real trials, so the fit's standard errors mean nothing here.

Data: the US decennial census, in millions, rounded as in R's `uspop`. Census counts are in the public domain.
"""

import pandas as pd
from scipy.optimize import minimize_scalar

import streamreg as sr

MILLIONS = [3.93, 5.31, 7.24, 9.64, 12.9, 17.1, 23.2, 31.4, 39.8, 50.2, 62.9, 76.0, 92.0, 105.7, 122.8]
MILLIONS += [131.7, 151.3, 179.3, 203.2]
census = pd.DataFrame({"year": range(1790, 1971, 10), "population": MILLIONS})
known = census[census.year <= 1940]


def curve(capacity: float) -> sr.Model:
    return sr.fit("share ~ year", known.assign(share=known.population / capacity), family="binomial")


def squared_error(capacity: float) -> float:
    """In millions: the deviances of shares of different capacities cannot be compared."""
    return ((capacity * curve(capacity).predict(known) - known.population) ** 2).sum()


capacity = minimize_scalar(squared_error, bounds=(known.population.max() * 1.01, 1000)).x
model = curve(capacity)
rate = model.coef["year"]
midpoint = -model.coef["Intercept"] / rate
print(f"Capacity {capacity:.0f} million; early growth {rate:.2%} a year; half full in {midpoint:.0f}\n")
print(census.assign(curve=capacity * model.predict(census)).round(1).to_string(index=False))
print("\nThe curve follows the counts to 1940, on which it was fitted, and misses the growth after them.")
