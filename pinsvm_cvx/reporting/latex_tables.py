"""Tables as LaTeX that fits its page with no package but booktabs. Widths are estimated here, a little too large."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from pinsvm_cvx.reporting.escaping import latex_text
from pinsvm_cvx.reporting.latex import SYMBOLS, Latex, checked_label, code_of, prose

if TYPE_CHECKING:
    from pinsvm_cvx.reporting.text import Table

# The text block of the class `article` in points, on letter or A4 paper, whichever is smaller.
ARTICLE_WIDTH, TWO_COLUMN_WIDTH, _HEIGHT = 345.0, 450.0, 550.0
# Widths in Computer Modern, in units of the type size. Anything else counts as wide as an M.
_WIDTHS = {
    **dict.fromkeys('0123456789acegosvxyz/$*?"{}\\_~^', 0.5),
    **dict.fromkeys("bdhknpquSJ", 0.56),
    **dict.fromkeys("ijl.,:;!'[]|", 0.3),
    **dict.fromkeys(" -frtI()", 0.38),
    **dict.fromkeys("ELFPZ", 0.68),
    **dict.fromkeys("ABCDGHKNOQRTUVXYw±+=−<>&@αβγδεζηθικλμνξοπρςστυφχψω", 0.78),
    "W": 1.03,
}
_BOLD = 1.16
_SMALL_TYPE = {10: 1.0, 9: 1.03, 8: 1.07, 7: 1.14}  # smaller sizes are cut wider
_LONGEST_ENTRY = 14  # characters on a line, where a table is short of room


class _Style(NamedTuple):
    size: int
    padding: float  # on each side of a column
    wraps: bool  # long names take several lines
    stacks: bool  # a deviation stands under its mean
    longest_label: int = 20  # characters on a line
    longest_word: int = 12  # characters in a header before it is hyphenated


_STYLES = [
    _Style(10, 6, False, False),
    _Style(9, 4, True, False),
    _Style(8, 3, True, False),
    _Style(9, 4, True, True),
    _Style(8, 3, True, True),
    _Style(7, 2.5, True, True),
    _Style(7, 2.5, True, True, 16, 7),
    _Style(7, 2, True, True, 12, 6),
]


def latex_tables(table: Table, wide: bool, width: float | None) -> str:
    """One `table`, or as many as the cells need."""
    width = (TWO_COLUMN_WIDTH if wide else ARTICLE_WIDTH) if width is None else width
    if not width > 0:
        raise ValueError(f"the width must be a positive number of points; got {width!r}")
    grids = [_Grid(table, style) for style in _STYLES]
    grid = min(grids, key=lambda grid: len(grid.column_groups(width)))  # the first of those that need the fewest

    def height(text: str, size: int) -> float:
        return 1.2 * size * ceil(1.15 * size * _width(text) / width) + 4

    notes = [
        rf"\smallskip\noindent{{\fontsize{{8}}{{9.6}}\selectfont\raggedright {prose(n)}\par}}" for n in table.notes
    ]
    notes_height = sum(height(note, 8) for note in table.notes)
    are_inside = notes_height < _HEIGHT / 3
    room = _HEIGHT - 50 - height(table.title, 12) - (notes_height if are_inside else 0)
    parts = [(rows, columns) for columns in grid.column_groups(width) for rows in grid.row_groups(room)]
    name, tables = "table*" if wide else "table", []
    for k, (rows, columns) in enumerate(parts):
        lines = [rf"\begin{{{name}}}[{'!tp' if wide else '!htbp'}]", r"\centering"]
        lines += [r"\addtocounter{table}{-1}"] if k else []  # a continued table keeps its number
        lines.append(rf"\caption{{{prose(table.title)}{' (continued)' if k else ''}}}")
        lines += [rf"\label{{{checked_label(table.label)}}}"] if table.label and not k else []
        lines += [r"\smallskip", *grid.tabular(rows, columns), *(notes if are_inside and k == len(parts) - 1 else [])]
        tables.append("\n".join([*lines, rf"\end{{{name}}}", ""]))
    # LaTeX holds only so many floats back at a time.
    return ("\\clearpage\n" if len(tables) > 4 else "").join(tables) + ("" if are_inside else "\n".join([*notes, ""]))


@dataclass
class _Grid:
    """A table in one style, with each cell cut into lines."""

    table: Table
    style: _Style

    def __post_init__(self) -> None:
        table, size = self.table, self.style.size
        self.cells = [[self._lines(text, j) for j, text in enumerate(row)] for row in table.rows]
        self.headers, self.widths = [], []
        for j, header in enumerate(table.headers):
            body = [
                _width(line) * (_BOLD if (i, j) in table.bold and not k else 1) + (j == 0 and i in table.details)
                for i, row in enumerate(self.cells)
                if not self._is_heading(i)
                for k, line in enumerate(row[j])
            ]
            self.headers.append(
                _header_lines(header, max(body, default=0), self.style.longest_word) if self.style.wraps else [header]
            )
            ems = max([*body, *map(_width, self.headers[j])])
            self.widths.append(ems * size * _SMALL_TYPE[size] + 2 * self.style.padding)

    def _is_heading(self, i: int) -> bool:
        return len(self.table.rows[i]) < len(self.table.headers)

    def _lines(self, text: str, column: int) -> list[str]:
        if isinstance(text, Latex) or not self.style.wraps:
            return [text]
        if column >= self.table.labels and " ± " in text:
            return (
                re.split(r" (?=\()", text) if not self.style.stacks else re.split(r" (?=[(±])", text.replace("± ", "±"))
            )
        longest = self.style.longest_label if column < self.table.labels else _LONGEST_ENTRY
        if column < self.table.labels and max(map(len, text.split()), default=0) > longest:
            return _header_lines(text, longest / 2, longest)  # such as a file's name, which breaks at _ or -
        return textwrap.wrap(text, longest) or [""]

    def column_groups(self, room: float) -> list[list[int]]:
        """The columns of each table: the labels, and about equally many of the others."""
        labels, others = list(range(self.table.labels)), range(self.table.labels, len(self.widths))
        groups = [labels]
        for count in range(1, len(others) + 1):
            step = ceil(len(others) / count)
            groups = [[*labels, *others[k : k + step]] for k in range(0, len(others), step)]
            if all(sum(self.widths[j] for j in group) <= room for group in groups):
                break
        return groups

    def row_groups(self, room: float) -> list[list[int]]:
        """The rows of each table. A long part starts one, and none starts with details, totals or an unnamed row."""
        line = 1.2 * self.style.size
        room -= line * max(map(len, self.headers))
        heights = [line * max(map(len, row)) + 6 * (i in self.table.rules) + 2 for i, row in enumerate(self.cells)]
        headings = [i for i in range(len(heights)) if self._is_heading(i)]
        bound, is_total = {*self.table.details, *(i + 1 for i in headings)}, False
        for i in range(len(heights)):  # totals run from a rule to the next heading
            is_total = i not in headings and (is_total or i in self.table.rules)
            bound |= {i} if is_total or not self.table.rows[i][0] else set()
        groups: list[list[int]] = [[]]
        for i in range(len(heights)):
            later = range(i + 1, len(heights))
            end = next((k for k in later if (k in headings if i in headings else k not in bound)), None)
            if groups[-1] and i not in bound and sum(heights[k] for k in groups[-1]) + sum(heights[i:end]) > room:
                groups.append([] if i in headings else [k for k in headings if k < i][-1:])
            groups[-1].append(i)
        return groups

    def tabular(self, rows: list[int], columns: list[int]) -> Iterator[str]:
        size, padding, *_ = self.style
        yield rf"{{\fontsize{{{size}}}{{{1.2 * size:g}}}\selectfont\setlength{{\tabcolsep}}{{{padding:g}pt}}%"
        yield rf"\begin{{tabular}}{{{''.join('l' if j < self.table.labels else 'r' for j in columns)}}}"
        yield r"\toprule"
        depth = max(len(self.headers[j]) for j in columns)
        headers = [[""] * (depth - len(self.headers[j])) + self.headers[j] for j in columns]
        yield from (_row(map(code_of, line)) for line in zip(*headers, strict=True))
        yield r"\midrule"
        for i in rows:
            if i != rows[0] and i in self.table.rules:
                yield r"\midrule"
            elif i != rows[0] and i not in self.table.details and (self.style.stacks or self.table.details):
                yield r"\addlinespace[2pt]"
            if self._is_heading(i):
                yield _row([rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{code_of(self.table.rows[i][0])}}}}}"])
            else:
                for k in range(max(len(self.cells[i][j]) for j in columns)):
                    yield _row(self._code(i, j, k) for j in columns)
        yield r"\bottomrule"
        yield r"\end{tabular}\par}"

    def _code(self, i: int, j: int, line: int) -> str:
        if line >= len(self.cells[i][j]):
            return ""
        text = self.cells[i][j][line]
        code = code_of(text)
        if j >= self.table.labels and re.match(r"-\d", text):
            code = f"$-${code[1:]}"
        if line == 0 and (i, j) in self.table.bold:
            code = rf"\textbf{{{code}}}"
        if line == 0 and (i, j) in self.table.marks:  # it hangs in the gap, so that the digits stay aligned
            code += rf"\rlap{{\textsuperscript{{{code_of(self.table.marks[i, j])}}}}}"
        return rf"\quad {code}" if j == 0 and i in self.table.details else code


def _row(cells: Iterable[str]) -> str:
    line = " & ".join(cells)
    return ("{}" if line.startswith(("[", "*")) else "") + line + r" \\"  # the \\ before would take them as arguments


def _header_lines(header: str, room: float, longest: int) -> list[str]:
    """Break a name after a space, a comma or a hyphen, or between the words of a class's name, to fit over a column."""
    if isinstance(header, Latex):
        return [header]
    lines = [""]
    for word in re.split(r"(?<=[ ,:(_-])|(?<=[a-z])(?=[A-Z])|(?<=[a-z]\.)", header):
        step = ceil(len(word) / ceil(len(word.rstrip()) / longest)) if word.strip() else 1
        for k in range(0, len(word), step):
            piece = word[k : k + step]
            if k:
                lines[-1] += "-" * (lines[-1][-1].isalpha() and piece[0].isalpha())
                lines.append("")
            if len(lines[-1]) > 2 and _width((lines[-1] + piece).rstrip()) > room:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _width(text: str) -> float:
    """In units of the type size. A command in a `Latex` counts as one wide letter."""
    if isinstance(text, Latex):
        bare = re.sub(r"\\(text|math|emph|operator)[a-z]*", "", text.code)
        return _BOLD * sum(_WIDTHS.get(c, 0.92) for c in re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+ ?", "A", bare)))
    # What the fonts lack is spelled out, as U+4E2D or \x1b.
    spelled = (c if c in SYMBOLS or (latex_text(c)[0] in "\\{" and c.isprintable()) else latex_text(c) for c in text)
    return sum(_WIDTHS.get(c, 0.92) for c in "".join(spelled))
