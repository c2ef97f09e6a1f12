"""What an update added, and how far it moved the coefficients."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamreg.report import paths, tables
from streamreg.report.page import counted, listed, number, wrapped
from streamreg.report.statistics import is_exact
from streamreg.result import Result


def changes(old: Result, new: Result) -> dict[str, Any]:
    """Counts are negative for what was taken out."""
    counts = {
        "files_added": len(new.files) - len(old.files),
        "rows_added": int(new.census.n_rows - old.census.n_rows),
        "rows_dropped": int(new.census.n_dropped - old.census.n_dropped),
    }
    before, after = set(old.layout.names), set(new.layout.names)
    return {
        "changed": any(counts.values()) or not np.array_equal(old.coef, new.coef),
        **counts,
        "terms_added": [name for name in new.layout.names if name not in before],
        "terms_removed": [name for name in old.layout.names if name not in after],
        "largest_move": _largest_move(old, new),
    }


def _largest_move(old: Result, new: Result) -> dict[str, Any] | None:
    """In the old model's standard errors, if it has them."""
    before = tables.table(old)
    after = tables.table(new)["estimate"].reindex(before.index)
    scaled = "std_error" in before and (before["std_error"] > 0).any()
    moves = ((after - before["estimate"]).abs() / (before["std_error"] if scaled else 1.0)).to_numpy()
    if np.isnan(moves).all():
        return None
    place = int(np.nanargmax(moves))
    term = before.index[place]
    return {
        "term": ":".join(map(str, term)) if isinstance(term, tuple) else term,
        "before": float(before["estimate"].iloc[place]),
        "after": float(after.iloc[place]),
        "std_errors": float(moves[place]) if scaled else None,
    }


def describe(found: Mapping[str, Any], old: Result, new: Result) -> str:
    holds = f"{counted(int(new.census.n_rows), 'row')} from {counted(len(new.files), 'file')}"
    if not found["changed"]:
        return f"Nothing new. The model holds {holds}."
    verb = "Removed" if min(found["files_added"], found["rows_added"]) < 0 else "Added"
    what = f"{counted(abs(found['rows_added']), 'row')} from {counted(abs(found['files_added']), 'file')}"
    dropped = f", and {abs(found['rows_dropped']):,} with missing values" * bool(found["rows_dropped"])
    lines = [f"{verb} {what}{dropped}. The model now holds {holds}.", *_details(found, old, new)]
    return "\n".join(wrapped("", line) for line in lines)


def _details(found: Mapping[str, Any], old: Result, new: Result) -> Iterator[str]:
    if move := found["largest_move"]:
        errors = "" if move["std_errors"] is None else f" ({number(move['std_errors'], 3)} standard errors)"
        before, after = number(move["before"]), number(move["after"])
        yield f"Largest move: {move['term']}, from {before} to {after}{errors}."
    for key, title in (("terms_added", "New terms"), ("terms_removed", "Terms gone")):
        if found[key]:
            yield f"{title}: {listed(found[key])}."
    if new.spec.penalty is not None and new.spec.cv is not None:
        was, now = number(paths.strength(old)), number(paths.strength(new))
        yield f"Cross-validation chose {new.spec.penalty.strength} {now}; it was {was}."
    if not is_exact(new):
        yield "The result is not exact."
    yield from (note for note in new.notes if note not in old.notes)
