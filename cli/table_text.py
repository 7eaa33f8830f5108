"""Tables for an 80-column terminal."""

import textwrap
from itertools import zip_longest
from string import ascii_lowercase

from ..protocol.lookup import CitedTable
from .grid import Grid, footnotes, grid_of
from .terminal import WIDTH, width_of, wrapped

_GAP = 2
_WIDEST_CELL = 30
_WIDEST_KEYS = 56


def as_text(cited: CitedTable) -> str:
    grid, remarks = _with_remarks_as_marks(grid_of(cited.table))
    # Rows of one dataset go under a heading, which frees that column's width.
    sections: dict[str, list[list[str]]] = {"": grid.rows}
    if grid.keys > 1 and cited.table.names[0] == "dataset" and grid.rows:
        sections = {}
        for first, *rest in grid.rows:
            sections.setdefault(first, []).append(rest)
        grid = Grid(grid.headers[1:], grid.numeric[1:], [row[1:] for row in grid.rows], grid.keys - 1)
    widths = _widths(grid)
    lines = wrapped(cited.table.title)
    for panel in grid.panels([width + _GAP for width in widths], WIDTH + _GAP):
        for heading, rows in sections.items():
            lines += ["", *(wrapped(heading) if heading else ())]
            header = [textwrap.wrap(grid.headers[at], widths[at]) for at in panel]
            tallest = max(map(len, header))
            lines += _lines(grid, panel, widths, [[""] * (tallest - len(cell)) + cell for cell in header])
            lines.append((" " * _GAP).join("-" * widths[at] for at in panel))
            for row in rows:
                lines += _lines(grid, panel, widths, [_folded(row[at], widths[at]) for at in panel])
    lines.append("")
    for note in (*remarks, *footnotes(cited)):
        lines += wrapped(note, "", "  ")
    if cited.other_tables:
        lines += ["", *wrapped(f"Other tables: {', '.join(cited.other_tables)}", "", "  ")]
    return "\n".join(lines) + "\n"


def _with_remarks_as_marks(grid: Grid) -> tuple[Grid, list[str]]:
    """A last column of a few remarks becomes a letter after each method, and a note for each letter."""
    remarks = list(dict.fromkeys(row[-1] for row in grid.rows if row[-1]))
    if grid.headers[-1] != "remark" or "method" not in grid.headers[: grid.keys] or len(remarks) > 26:
        return grid, []
    marks = {remark: f"({letter})" for remark, letter in zip(remarks, ascii_lowercase, strict=False)}
    rows = [row[:-1] for row in grid.rows]
    for row, (*_, remark) in zip(rows, grid.rows, strict=True):
        row[grid.headers.index("method")] += f" {marks[remark]}" if remark else ""
    notes = ["; ".join(f"{mark} {remark}" for remark, mark in marks.items())] if marks else []
    return Grid(grid.headers[:-1], grid.numeric[:-1], rows, grid.keys), notes


def _widths(grid: Grid) -> list[int]:
    widths = [
        min(max(2, *map(width_of, header.split()), *(width_of(row[at]) for row in grid.rows)), _WIDEST_CELL)
        for at, header in enumerate(grid.headers)
    ]
    while sum(widths[: grid.keys]) + _GAP * grid.keys > _WIDEST_KEYS and max(widths[: grid.keys]) > 8:
        widths[widths.index(max(widths[: grid.keys]))] -= 1
    room = max(WIDTH - sum(widths[: grid.keys]) - _GAP * grid.keys, 8)
    return [min(width, room) for width in widths]


def _folded(text: str, width: int) -> list[str]:
    if width_of(text) <= width:
        return [text]
    return textwrap.wrap(text, width if width_of(text) == len(text) else max(width // 2, 1))


def _lines(grid: Grid, panel: list[int], widths: list[int], cells: list[list[str]]) -> list[str]:
    def padded(text: str, at: int) -> str:
        room = " " * (widths[at] - width_of(text))
        return room + text if grid.numeric[at] else text + room

    return [(" " * _GAP).join(map(padded, line, panel)).rstrip() for line in zip_longest(*cells, fillvalue="")]
