"""The names under which records are stored. A class may move or be renamed; its name here never changes."""

import dataclasses
import functools
import typing
from typing import Any

from streamreg.data.base import FileRecord
from streamreg.design.census import Census
from streamreg.design.design import Design
from streamreg.design.formula import Formula, Term, Variable
from streamreg.design.layout import Layout, Levels
from streamreg.design.syntax import Node
from streamreg.families import families
from streamreg.families.base import Outcome
from streamreg.options import CV, IRLS, SGD, Cluster
from streamreg.penalties.elastic import ElasticNet, Lasso, Ridge
from streamreg.penalties.subset import BestSubset
from streamreg.result import Curve, Path, Quadratic, Result, Spec, Totals
from streamreg.stats.moments import Moments

_RECORDS: dict[str, type] = {
    "best_subset": BestSubset,
    "census": Census,
    "cluster": Cluster,
    "curve": Curve,
    "cv": CV,
    "design": Design,
    "elastic_net": ElasticNet,
    "file": FileRecord,
    "formula": Formula,
    "irls": IRLS,
    "lasso": Lasso,
    "layout": Layout,
    "levels": Levels,
    "moments": Moments,
    "node": Node,
    "outcome": Outcome,
    "path": Path,
    "quadratic": Quadratic,
    "result": Result,
    "ridge": Ridge,
    "sgd": SGD,
    "spec": Spec,
    "term": Term,
    "totals": Totals,
    "variable": Variable,
}


def records() -> dict[str, type]:
    return _RECORDS | {f"family.{name}": family for name, family in families().items()}


@functools.cache
def field_types(record: type) -> dict[str, Any]:
    """The fields that a record is made from. One that a file lacks gets its default."""
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record) if field.init}
