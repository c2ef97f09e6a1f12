"""Several scans of the same columns, read as one."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from streamreg.data.base import Scan


class JoinedScan(Scan):
    """It keeps no record of files: those are the business of its parts."""

    def __init__(self, scans: Sequence[Scan]) -> None:
        self._scans, counts = scans, [scan.n_rows for scan in scans]
        self.columns = scans[0].columns
        self.n_rows = None if None in counts else sum(filter(None, counts))
        self.chunks = [chunk for scan in scans for chunk in scan.chunks]
        self.local = any(scan.local for scan in scans)

    def dependencies(self) -> tuple[Mapping[Any, Any], Sequence[Any]]:
        parts = [scan.dependencies() for scan in self._scans]
        if not any(keys for _, keys in parts):
            return {}, ()
        from dask.task_spec import DataNode

        nothing = f"nothing-{uuid.uuid4().hex}"
        graph, needed = {nothing: DataNode(nothing, None)}, list[Any]()
        for scan, (tasks, keys) in zip(self._scans, parts):
            graph.update(tasks)
            needed += keys or [nothing] * len(scan.chunks)
        return graph, needed
