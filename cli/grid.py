"""A table as display text, which the text, Markdown, LaTeX and HTML formats all start from."""

from dataclasses import dataclass

from ..protocol.lookup import CitedTable
from ..protocol.plan_changes import abridged
from ..protocol.table import Cell, Column, Table
from .terminal import human_size, inert

MISSING = "n/a"


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    keys: int

    def panels(self, widths: list[int], room: int) -> list[list[int]]:
        """The columns in groups that each fit in `room`, with the key columns in every group."""
        keys = list(range(self.keys))
        panels = [keys.copy()]
        for column in range(self.keys, len(self.headers)):
            if len(panels[-1]) > self.keys and sum(widths[at] for at in (*panels[-1], column)) > room:
                panels.append(keys.copy())
            panels[-1].append(column)
        return panels


def show(cell: Cell, column: Column) -> str:
    if cell is None:
        return "" if column.kind == "text" else MISSING
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str):
        return inert(cell)
    match column.kind:
        case "rate":
            return f"{100 * cell:z.2f}"
        case "bytes":
            return human_size(cell)
        case "seconds":
            return f"{cell:.2f} s" if cell >= 1 else f"{1000 * cell:.3g} ms"
    if isinstance(cell, int):
        return f"{cell:,}" if cell >= 100_000 and column.name != "seed" else str(cell)
    return f"{cell:.4g}"


def _margins(table: Table) -> dict[str | None, int]:
    return {c.margin_of: at for at, c in enumerate(table.columns) if c.margin_of in table.names and at >= table.keys}


def shown_columns(table: Table) -> list[int]:
    """The position in the table of each of its grid's columns."""
    margins = set(_margins(table).values())
    return [at for at in range(len(table.columns)) if at not in margins]


def grid_of(table: Table) -> Grid:
    """Rates become percentages, and a margin joins its mean as `mean ± margin`."""
    margins = _margins(table)
    shown = [(at, table.columns[at]) for at in shown_columns(table)]

    def text(cells: list[Cell], at: int, column: Column) -> str:
        margin = cells[margins[column.name]] if column.name in margins else None
        return show(cells[at], column) + ("" if margin is None else f" ± {show(margin, column)}")

    return Grid(
        headers=[inert(column.name.replace("_", " ")) + " (%)" * (column.kind == "rate") for _, column in shown],
        numeric=[column.kind != "text" for _, column in shown],
        rows=[[text(row.cells, at, column) for at, column in shown] for row in table.rows],
        keys=table.keys,
    )


def footnotes(cited: CitedTable) -> list[str]:
    """The table's notes, and what leads back to its evidence."""
    departures = f" ({abridged(cited.protocol.departures, 6, '; ')})" if cited.protocol.departures else ""
    trail = [f"Protocol: {cited.protocol}{departures}.", f"Capture {cited.capture_id}"]
    return [inert(note) for note in (*cited.table.notes, *trail)]
