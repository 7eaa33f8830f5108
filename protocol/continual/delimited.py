"""Features and labels from CSV, as spreadsheets and people save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, NoReturn

import numpy as np

from ...store import limits
from ...store.errors import Refused
from ..settings import fold, match_name
from .idx import unpacked

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_CELLS_PER_BLOCK = 1 << 18
_LONGEST_LINE = 16 * limits.MIB
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Sheet(NamedTuple):
    features: np.ndarray
    """float32, (rows, columns)."""
    labels: np.ndarray
    columns: list[str]


def parse_csv(data: bytes, name: str, label: str, ignore: Sequence[str] = ()) -> Sheet:
    """The header is the first row with a cell named `label`. Every other column is a feature."""
    with unpacked(data, name) as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
        try:
            return _Reader(_lines(text, name), name, label, ignore).sheet()
        except UnicodeDecodeError:
            raise Refused(f"{name} is not UTF-8 text, IDX or .npz. Save it as CSV UTF-8.") from None
        except csv.Error as error:
            raise Refused(f"{name} is not valid CSV: {error}.") from None


def _lines(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    total = 0
    while line := text.readline(_LONGEST_LINE):
        total += len(line)
        if len(line) == _LONGEST_LINE or total > 4 * limits.ARRAY_BYTES:
            raise Refused(f"{name} passes the limit of {_LONGEST_LINE >> 20} MiB a line, or of 2 GiB in all.")
        yield line


class _Reader:
    def __init__(self, lines: Iterator[str], name: str, label: str, ignore: Sequence[str]) -> None:
        self.name = name
        self.above, self.separator, first = self._find_header(lines, label)
        self.rows = csv.reader(chain([first], lines), delimiter=self.separator, skipinitialspace=True, strict=False)
        self.header = [cell.strip() for cell in next(self.rows)]
        folded = list(map(fold, self.header))
        if len(set(filter(None, folded))) < len(list(filter(None, folded))):
            twice = next(cell for cell in folded if cell and folded.count(cell) > 1)
            self._refuse(self.above + 1, f"two columns are named {twice!r}. Rename one")
        self.label = folded.index(fold(label))
        ignored = {fold(match_name(column, self.header, f"column of {name} to ignore")) for column in ignore}
        kept = [at for at, cell in enumerate(folded) if at != self.label and cell not in ignored]
        self.features = [at for at in kept if folded[at]]
        self.unnamed = [at for at in kept if not folded[at]]
        if not self.features:
            self._refuse(self.above + 1, "there is no feature column beside the label")
        self.marks: dict[str, int] = {}
        self.ambiguous: tuple[int, str] | None = None

    def _find_header(self, lines: Iterator[str], label: str) -> tuple[int, str, str]:
        widest: list[str] = []
        for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER)):
            splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in _SEPARATORS}
            for mark, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
                named = [cell for cell in cells if cell.strip()]
                widest = max(widest, named, key=len)
                if len(named) > 1 and fold(label) in map(fold, cells):
                    return number, mark, line
        shown = ", ".join(cell.strip()[:30] for cell in widest[:8]) + (", ..." if len(widest) > 8 else "")
        raise Refused(
            f"{self.name} has no header row with a column named {label!r} (its widest row: {shown or 'none'}). "
            "Add a header, or set `label` to the label column's name."
        )

    def sheet(self) -> Sheet:
        blocks, labels, size = [], [], 0
        records = self._records()
        while block := list(islice(records, max(_CELLS_PER_BLOCK // len(self.header), 1))):
            labels += [label for _, label, _ in block]
            blocks.append(self._numbers(block))
            if (size := size + blocks[-1].nbytes) > limits.ARRAY_BYTES:
                raise Refused(f"{self.name} holds more than the limit of {limits.ARRAY_BYTES >> 22:,} Mi values.")
        if not blocks:
            self._refuse(self.above + 1, "there are no rows below the header")
        if self.ambiguous and "," not in self.marks:
            line, cell = self.ambiguous
            self._refuse(line, f"{cell!r} could be a decimal or thousands. Save numbers with a point and no grouping")
        return Sheet(np.concatenate(blocks), np.array(labels), [self.header[at] for at in self.features])

    def _records(self) -> Iterator[tuple[int, str, list[str]]]:
        width, first, last = len(self.header), self.features[0], self.features[-1]
        contiguous = last - first + 1 == len(self.features)
        for cells in self.rows:
            line = self.above + self.rows.line_num
            if not any(map(str.strip, cells)):
                continue
            if len(cells) <= max(last, self.label) or any(map(str.strip, cells[width:])):
                self._refuse(line, f"the row has {len(cells)} cells, and the header {width}. Mend or remove it")
            if not 0 < len(label := cells[self.label].strip()) <= 200:
                self._refuse(line, "the label is empty, or over 200 characters. Mend or remove the row")
            if any(cells[at].strip() for at in self.unnamed if at < len(cells)):
                # Often a row number, which would give away the labels of a sorted file.
                self._refuse(line, 'a column with no name holds values. Name it, or set ignore = [""]')
            yield line, label, cells[first : last + 1] if contiguous else [cells[at] for at in self.features]

    def _numbers(self, block: list[tuple[int, str, list[str]]]) -> np.ndarray:
        rows = [self._with_points(line, cells) for line, _, cells in block]
        try:
            with np.errstate(over="ignore"):
                values = np.array(rows, np.float64).astype(np.float32)
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        for (line, _, cells), row in zip(block, rows, strict=True):
            for at, cell, plain in zip(self.features, cells, row, strict=True):
                if not _is_float32(plain):
                    what = f"{cell[:40]!r} is not a finite number" if cell.strip() else "the cell is empty"
                    self._refuse(
                        line, f"in column {self.header[at]!r}, {what}. Mend it, or list the column in `ignore`"
                    )
        raise Refused(f"{self.name} holds a number that cannot be read.")

    def _with_points(self, line: int, cells: list[str]) -> list[str]:
        """Decimal commas as points. A file that has both is refused, since one could mark thousands."""
        joined = "".join(cells)
        if "." in joined:
            self.marks.setdefault(".", line)
        if "," not in joined:
            return cells if len(self.marks) < 2 else self._refuse_both_marks()
        for cell in (cell.strip() for cell in cells if "," in cell):
            if _GROUPED.fullmatch(cell):
                self.ambiguous = self.ambiguous or (line, cell)
            elif _is_float32(cell.replace(",", ".")):
                self.marks.setdefault(",", line)
        return [cell.replace(",", ".") for cell in cells] if len(self.marks) < 2 else self._refuse_both_marks()

    def _refuse_both_marks(self) -> NoReturn:
        problem = f"numbers have a point on line {self.marks['.']} and a comma on line {self.marks[',']}"
        self._refuse(max(self.marks.values()), f"{problem}. Use one decimal mark, and no grouping")

    def _refuse(self, line: int, problem: str) -> NoReturn:
        raise Refused(f"{self.name}, line {line}: {problem}.")


def _is_float32(text: str) -> bool:
    try:
        return abs(float(text)) <= float(np.finfo(np.float32).max)
    except ValueError:
        return False
