"""The library's advice, in the words of the command line."""

import re

_OPTIONS = "where|weights|weight_type|offset|strata|event|cov|solver|start|tol|by|column|keep|out|overwrite"
_REWORDINGS = {
    r"(?:penalty=)?sr\.Lasso\(\)": "--penalty lasso",
    r"(?:penalty=)?sr\.Ridge\(\)": "--penalty ridge",
    r"solver=sr\.SGD\(\)": "--solver sgd",
    r"solver=sr\.IRLS\(max_passes=\.\.\.\)": "--max-passes",
    r"(?:cov=)?sr\.Cluster\([\w.]*\)": "--cluster",
    r"(?:family=)?sr\.Tweedie\(([\w.]+)\)": r"--family tweedie --power \1",
    r"go on with start=error\.model, ": "",
    r"start=model": "--start MODEL",
    r"sr\.fit\b": "`streamreg fit`",
    r"plain sr\.CV\(\)": "random folds",
    r"CV\(unit=.(\w+).\)": r"--unit \1",
    r"CV\((by|column)=\.\.\.\)": r"--\1",
    r"evaluate\(data\)": "`streamreg evaluate`",
    r'plot\("(\w+)", data\)': r"`streamreg plot MODEL \1 DATA`",
    r"weighted=False": "--unweighted",
    r"statistics=False": "--no-statistics",
    r"(overwrite|approximate)=True": r"--\1",
    r'(unseen|missing|family|cov|kind|interval|unit)="(\w+)"': r"--\1 \2",
    r"`(alpha|size)` out": r"--\1 out",
    rf"`({_OPTIONS})`": r"--\1",
    r"--weight_type": "--weight-type",
}


def as_flags(message: str) -> str:
    """Only whole words after a space or a bracket change, so paths and quoted names stay as they are."""
    for pattern, flag in _REWORDINGS.items():
        message = re.sub(rf"(?<![^\s(]){pattern}", flag, message)
    return message
