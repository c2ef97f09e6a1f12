"""Reading a model's rows again, for the jobs that sums cannot do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from streamreg.data.base import Scan
from streamreg.data.entries import Entry
from streamreg.data.filesystem import Options
from streamreg.data.joined import JoinedScan
from streamreg.data.listing import from_records
from streamreg.data.parquet import ParquetSource
from streamreg.design.design import Design
from streamreg.errors import DataError
from streamreg.fitting.preparation import scan_for
from streamreg.fitting.updating.holdings import both
from streamreg.fitting.updating.recognition import Holdings
from streamreg.result import Result


def scans_of(
    held: Holdings, entries: Mapping[int, Entry], design: Design, where: object = None
) -> Iterator[Scan]:
    """The rows of held files that the model took and that pass `where`."""
    for numbers in held.alike(list(entries)):
        listing = held.listing([entries[number] for number in numbers])
        yield scan_for(design, ParquetSource(listing, both(held.filter_of(held.files[numbers[0]]), where)))


def unused_missing(result: Result) -> list[str]:
    """Columns for which rows were left out, but which a `refit` has since taken from the model."""
    return [name for name in result.census.missing if name not in result.design.columns]


@dataclass(frozen=True)
class Rereading:
    """The files that some models hold, and any rows that are being added to them."""

    held: Holdings
    results: Sequence[Result]
    options: Options
    added: Scan | None = None

    @cached_property
    def _entries(self) -> dict[int, Entry] | str:
        if any(result.loose_rows for result in self.results):
            return "some of the model's rows came from memory"
        if any(map(unused_missing, self.results)):
            return "`refit` has removed a column for which rows were left out"
        try:
            listing = from_records(self.held.files, self.options)
            found = self.held.recognise(listing.entries)
        except DataError as error:
            return str(error).split(". ")[0].rstrip(".")
        for number, file in enumerate(self.held.files):
            if number not in found:
                return f"{file.path} has been rewritten"
        return self.held.as_read(found)

    @property
    def obstacle(self) -> str | None:
        """Why the rows cannot be read again, if they cannot."""
        return self._entries if isinstance(self._entries, str) else None

    def scan(self, design: Design) -> Scan:
        assert not isinstance(self._entries, str)
        return JoinedScan([*scans_of(self.held, self._entries, design), *filter(None, [self.added])])
