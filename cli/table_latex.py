"""Tables as LaTeX with booktabs: to `\\input` into a paper, or to compile alone."""

import re
import unicodedata

from ..protocol.lookup import CitedTable
from .grid import footnotes, grid_of
from .terminal import inert

_ROWS_PER_FLOAT = 32
_FLOATS_PER_FLUSH = 8
# Of an article's text width in \footnotesize, with the gaps between columns.
_CHARACTERS = 88
_WIDEST_CELL = 30

_SPECIAL = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}", "±": r"$\pm$", "×": r"$\times$", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}",
}  # fmt: skip
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)

# \@nodocument is \relax only once a document has begun.
_OPENING = r"""% Needs \usepackage{booktabs}. The first and last lines only let this file compile alone.
\expandafter\ifx\csname @nodocument\endcsname\relax\let\sealrunend\relax\else\documentclass{article}\usepackage{booktabs}\def\sealrunend{\end{document}}\begin{document}\fi"""  # noqa: E501


def as_latex(cited: CitedTable) -> str:
    grid, notes = grid_of(cited.table), footnotes(cited)
    widths = [
        max(2, *map(len, header.split()), *(len(row[at]) for row in grid.rows))
        for at, header in enumerate(grid.headers)
    ]
    floats = []
    for panel in grid.panels([min(width, _WIDEST_CELL) + 2 for width in widths], _CHARACTERS):
        layout = "".join("r" if grid.numeric[at] else "l" if widths[at] <= _WIDEST_CELL else "p{12em}" for at in panel)
        header = " & ".join(_stacked(grid.headers[at], widths[at], grid.numeric[at]) for at in panel)
        for first in range(0, max(len(grid.rows), 1), _ROWS_PER_FLOAT):
            body = [
                " & ".join(_cell(row[at], grid.numeric[at]) for at in panel) + r" \\"
                for row in grid.rows[first : first + _ROWS_PER_FLOAT]
            ]
            floats.append(
                [
                    rf"\begin{{tabular}}{{@{{}}{layout}@{{}}}}",
                    r"\toprule",
                    header + r" \\",
                    r"\midrule",
                    *body,
                ]
            )
    lines = [_OPENING]
    for number, tabular in enumerate(floats):
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escape(cited.table.title)}{' (continued)' * bool(number)}}}",
            *tabular,
            r"\bottomrule",
            r"\end{tabular}",
            r"\par\smallskip\parbox{\linewidth}{\scriptsize\raggedright",
            *(map(escape, notes[:-1]) if number == 0 else ()),
            rf"\par Capture \texttt{{{cited.capture_id}}}}}",
            r"\end{table}",
            *[r"\clearpage"] * ((number + 1) % _FLOATS_PER_FLUSH == 0),
        ]
    return "\n".join([*lines, r"\sealrunend", ""])


def escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_escape_character, unicodedata.normalize("NFC", inert(text)))))


def _escape_character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    letter, *marks = unicodedata.normalize("NFD", character)
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a script that it has no font for, so it gets the code point instead.
    return rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def _cell(text: str, numeric: bool) -> str:
    return f"$-${escape(text[1:])}" if numeric and text.startswith("-") else escape(text)


def _stacked(header: str, width: int, numeric: bool) -> str:
    if len(header) <= width:
        return escape(header)
    return rf"\shortstack[{'r' if numeric else 'l'}]{{" + r"\\".join(map(escape, header.split())) + "}"
