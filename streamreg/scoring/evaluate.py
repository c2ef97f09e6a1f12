"""Measures of a model's predictions against known targets, overall or by group."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats, Ints
from streamreg.options import check_column
from streamreg.result import Result
from streamreg.scoring.measures import Measures
from streamreg.scoring.observed import Observed, Scored, observed
from streamreg.scoring.ranking import Ranking, shifts
from streamreg.stats.grouped import Groups, GroupSums


def evaluate(
    result: Result, data: Any, *, by: str | None = None, unseen: str = "raise", **access: Any
) -> Any:
    """A dict of metrics or, with `by`, a DataFrame with a row for each value of that column."""
    check_column("by", by)
    measures = Measures.of(result)
    with observed(result, data, also=[] if by is None else [by], unseen=unseen, **access) as rows:
        tally = rows.total(partial(_Tally.of, measures, by), _Tally.merge, "evaluating")
        sums, census = tally.sums, rows.census
        metrics = {"n_rows": sums.sums["n_rows"].astype(np.int64), "deviance": sums.sums["deviance"]}
        metrics |= measures.metrics(sums)
        if tally.ranking is None:
            metrics["auc"], metrics["ks"] = _rank_in_shifts(rows, measures, by, sums).T
        elif tally.ranking.sides:
            metrics["auc"], metrics["ks"] = tally.ranking.auc_and_ks(sums.keys).T
    if by is not None:
        return _table(metrics, sums.labels, tally.order, by)
    left_out = {"n_dropped": census.n_dropped, "n_unseen": census.n_unseen}
    return {name: values.item() for name, values in metrics.items()} | left_out


@dataclass(frozen=True)
class _Tally:
    sums: GroupSums
    ranking: Ranking | None  # None once it has outgrown its memory.
    order: list[Any]  # The levels of an ordered `by` column.

    @staticmethod
    def of(measures: Measures, by: str | None, rows: Scored) -> "_Tally":
        groups = _groups(by, rows)
        ranking = Ranking.of(measures.rankings(rows), rows.block.weights, groups)
        column: Any = None if by is None else rows.batch.columns[by]
        ordered = getattr(getattr(column, "type", None), "ordered", False)
        return _Tally(measures.sums(rows, groups), ranking, column.dictionary.to_pylist() if ordered else [])

    def merge(self, other: "_Tally") -> "_Tally":
        sums, order = self.sums.merge(other.sums), list(dict.fromkeys(self.order + other.order))
        if self.ranking is None or other.ranking is None:
            return _Tally(sums, None, order)
        ranking = self.ranking.merge(other.ranking, len(sums.keys))
        fits = len(ranking) <= limits.RANKED_SCORES or len(sums.keys) == 1
        return _Tally(sums, ranking if fits else None, order)


def _groups(by: str | None, rows: Scored) -> Groups:
    return Groups.single() if by is None else Groups.of(rows.batch.columns[by], rows.block.rows)


def _rank_in_shifts(rows: Observed, measures: Measures, by: str | None, sums: GroupSums) -> Floats:
    """A pass for each run of groups that fits in memory."""
    found = []
    for shift in shifts(sums.sums["n_rows"], measures.family.predictors(measures.outcome)):
        keys = sums.keys[shift]
        merge = partial(Ranking.merge, n_groups=len(keys))
        found.append(rows.total(partial(_rank, measures, by, keys), merge, "ranking").auc_and_ks(keys))
    return np.concatenate(found)


def _rank(measures: Measures, by: str | None, keys: Ints, rows: Scored) -> Ranking:
    groups = _groups(by, rows)
    wanted = np.isin(groups.keys, keys)[groups.places]
    return Ranking.of(measures.rankings(rows), rows.block.weights, groups, wanted)


def _table(metrics: dict[str, Any], labels: Any, levels: list[Any], by: str) -> Any:
    """In the order of `levels` or else sorted, with the rows that lack one last."""
    import pandas as pd

    ranks = {level: rank for rank, level in enumerate(levels)}
    keys = [(label is None, ranks.get(label, len(ranks)), label) for label in labels]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    ordered = labels[order].tolist()
    whole_with_gap = ordered[-1] is None and type(ordered[0]) is int
    index = pd.Index(ordered, name=by, dtype=object if whole_with_gap else None)
    return pd.DataFrame({name: values[order] for name, values in metrics.items()}, index)
