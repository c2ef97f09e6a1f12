"""Exact regression, GLMs and cross-validated lasso on Parquet data larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from streamreg.errors import (
    ClusterError,
    ConvergenceError,
    DataError,
    FormulaError,
    LimitError,
    ModelFileError,
    OptionError,
    StreamregError,
    StreamregWarning,
)
from streamreg.version import __version__

if TYPE_CHECKING:
    from streamreg.api import fit, load, merge
    from streamreg.families.tweedie import Tweedie
    from streamreg.model import Model
    from streamreg.options import CV, IRLS, SGD, Cluster
    from streamreg.penalties.elastic import ElasticNet, Lasso, Ridge
    from streamreg.penalties.subset import BestSubset

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    **dict.fromkeys(("fit", "load", "merge"), "api"),
    **dict.fromkeys(("CV", "IRLS", "SGD", "Cluster"), "options"),
    **dict.fromkeys(("ElasticNet", "Lasso", "Ridge"), "penalties.elastic"),
    "BestSubset": "penalties.subset",
    "Model": "model",
    "Tweedie": "families.tweedie",
}

__all__ = [
    "CV",
    "IRLS",
    "SGD",
    "BestSubset",
    "Cluster",
    "ClusterError",
    "ConvergenceError",
    "DataError",
    "ElasticNet",
    "FormulaError",
    "Lasso",
    "LimitError",
    "Model",
    "ModelFileError",
    "OptionError",
    "Ridge",
    "StreamregError",
    "StreamregWarning",
    "Tweedie",
    "__version__",
    "fit",
    "load",
    "merge",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamreg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"streamreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
