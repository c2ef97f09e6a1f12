"""Bringing the rows of each group together, in flat memory.

A survey of the key column tells whether the groups already lie in consecutive rows. If they do, the data is
read where it is (`contiguous`). If not, its rows are partitioned by a hash of the key (`shuffle`).
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from streamreg import limits
from streamreg.data.base import Scan
from streamreg.errors import LimitError
from streamreg.passes.regroup import contiguous, shuffle
from streamreg.passes.regroup.groups import GroupedScan, Grouping
from streamreg.passes.regroup.survey import survey
from streamreg.passes.runner import Runner


@contextmanager
def regrouped(scan: Scan, column: str, runner: Runner, split_large: bool = False) -> Iterator[GroupedScan]:
    """The same rows, in batches that each hold whole groups in consecutive rows, for any number of passes.

    A row whose key is missing is a group of its own. With `split_large`, groups too large for a batch may
    lie anywhere, and the scan's `grouping.split` holds their keys. All of this counts as one pass.
    """
    if isinstance(scan, GroupedScan) and scan.grouping.column == column and not len(scan.grouping.split):
        yield scan
        return
    passes = runner.passes
    with ExitStack() as cleanup:
        found = survey(scan, column, runner)
        large = found.keys_over(2 * limits.BUCKET_BYTES if split_large else limits.GROUP_BYTES)
        if len(large) and not split_large:
            raise LimitError(
                f"The rows with one value of {column!r} take over {limits.GROUP_BYTES // limits.MB:,} MB, "
                "and must be in memory together. Use smaller groups, or fewer columns."
            )
        grouping = Grouping(column, large, found.origins)
        if not len(large) and contiguous.suits(found):
            grouped = contiguous.in_place(scan, grouping, found, runner)
        else:
            grouped = shuffle.shuffled(scan, grouping, found, runner, cleanup)
        runner.passes = passes + 1
        yield grouped
