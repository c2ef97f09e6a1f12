"""Mini-batch stochastic gradient descent with variance reduction."""

from streamreg.fitting.sgd.fit import fit_sgd
from streamreg.fitting.sgd.update import continue_sgd

__all__ = ["continue_sgd", "fit_sgd"]
