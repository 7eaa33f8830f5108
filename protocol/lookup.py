"""`table`: a stored table with what a reader needs to trace it back."""

from dataclasses import dataclass

from ..store.backend import Location
from .capture import Capture
from .status import ProtocolLabel, label_of
from .table import Cell, Table


@dataclass(frozen=True)
class CitedTable:
    table: Table
    capture_id: str
    protocol: ProtocolLabel
    other_tables: list[str]
    failed_jobs: int

    def records(self) -> list[dict[str, Cell]]:
        return self.table.records()


def table(store: Location, name: str | None = None, *, with_other: Location | None = None) -> CitedTable:
    """A table of a sealed capture, as stored: only `verify` recomputes it. With no name, the headline."""
    with Capture.open(store).whole() as capture:
        if with_other is None:
            return cited(capture, capture.table(name), name is None)
        from .continual.pairing import table_with

        with Capture.open(with_other).whole() as other:
            return cited(capture, table_with(capture, other, name), False)


def cited(capture: Capture, found: Table, name_others: bool) -> CitedTable:
    others = [*capture.table_names(), *capture.analysis_tables()] if name_others else []
    return CitedTable(
        table=found,
        capture_id=capture.seal_blob.digest,
        protocol=label_of(capture.plan),
        other_tables=[other for other in others if other != found.name],
        failed_jobs=sum(attempt.status == "failed" for attempt in capture.require_seal().attempts),
    )
