"""The one pure function from the benchmark's scores to its tables."""

from collections.abc import Sequence

from ..plan import Plan
from ..study import ScoredJob
from ..table import Table
from . import accuracy_tables, certificate_tables, cost_tables, notes


def benchmark_tables(plan: Plan, jobs: Sequence[ScoredJob]) -> list[Table]:
    tables = [
        *accuracy_tables.tables(plan, jobs),
        *certificate_tables.tables(plan, jobs),
        *cost_tables.tables(plan, jobs),
    ]
    standing = list(notes.standing_notes(plan, jobs))
    return [table.marked("", *standing) for table in tables]
