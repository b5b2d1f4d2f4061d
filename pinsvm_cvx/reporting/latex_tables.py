"""Tables as LaTeX that fits its page with no package but booktabs. Widths are estimated here, a little too large."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from pinsvm_cvx.reporting.escaping import latex_text
from pinsvm_cvx.reporting.latex import SYMBOLS, Latex, checked_label, code_of, floating, prose

if TYPE_CHECKING:
    from pinsvm_cvx.reporting.text import Table

# The text block of the class `article` in points, on letter or A4 paper, whichever is smaller.
ARTICLE_WIDTH, TWO_COLUMN_WIDTH, _PAGE_HEIGHT = 345.0, 450.0, 550.0
# Heights in points: a table's rules and the space around its caption, a rule between rows, and the gaps below a
# row and below a paragraph.
_FRAME_HEIGHT, _RULE_HEIGHT, _ROW_GAP, _PARAGRAPH_GAP = 50, 6, 2, 4
_CAPTION_SIZE, _NOTE_SIZE = 12, 8  # points; a caption may be set in the largest type that `article` has
_LEADING = 1.2  # the distance between lines, in units of the type size
_RAGGEDNESS = 1.15  # a paragraph's lines are not full, so it takes this many times the lines that its length needs
_MOST_WAITING_FLOATS = 4  # LaTeX holds only so many back, so more than these get a page each
# Widths in Computer Modern, in units of the type size.
_WIDTHS = {
    **dict.fromkeys('0123456789acegosvxyz/$*?"{}\\_~^', 0.5),
    **dict.fromkeys("bdhknpquSJ", 0.56),
    **dict.fromkeys("ijl.,:;!'[]|", 0.3),
    **dict.fromkeys(" -frtI()", 0.38),
    **dict.fromkeys("ELFPZ", 0.68),
    **dict.fromkeys("ABCDGHKNOQRTUVXYw±+=−<>&@αβγδεζηθικλμνξοπρςστυφχψω", 0.78),
    "W": 1.03,
}
_WIDTH_OF_M = 0.92  # stands for any character that is not listed
_BOLD = 1.16  # bold type is this much wider
_SMALL_TYPE = {10: 1.0, 9: 1.03, 8: 1.07, 7: 1.14}  # and so are the smaller sizes, for their height
_LONGEST_ENTRY = 14  # characters on a line, where a table is short of room


class _Style(NamedTuple):
    size: int
    padding: float  # on each side of a column
    wraps: bool  # long names take several lines
    stacks: bool  # a deviation stands under its mean
    longest_label: int = 20  # characters on a line
    longest_word: int = 12  # characters in a header before it is hyphenated


# From the most legible to the most compact.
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

    notes = [rf"\smallskip\noindent{{{_font(_NOTE_SIZE)}\raggedright {prose(note)}\par}}" for note in table.notes]
    room = _PAGE_HEIGHT - _FRAME_HEIGHT - _paragraph_height(table.title, _CAPTION_SIZE, width)
    notes_height = sum(_paragraph_height(note, _NOTE_SIZE, width) for note in table.notes)
    notes_are_inside = notes_height < _PAGE_HEIGHT / 3  # longer ones follow as ordinary text, which can break
    if notes_are_inside:
        room -= notes_height
    parts = [(rows, columns) for columns in grid.column_groups(width) for rows in grid.row_groups(room)]
    tables = []
    for k, (rows, columns) in enumerate(parts):
        if k == 0:
            lines = [rf"\caption{{{prose(table.title)}}}"]
            if table.label:
                lines.append(rf"\label{{{checked_label(table.label)}}}")
        else:  # a continued table keeps its number
            lines = [r"\addtocounter{table}{-1}", rf"\caption{{{prose(table.title)} (continued)}}"]
        lines += [r"\smallskip", *grid.tabular(rows, columns)]
        if notes_are_inside and k == len(parts) - 1:
            lines += notes
        tables.append(floating("table", lines, wide))
    code = ("\\clearpage\n" if len(tables) > _MOST_WAITING_FLOATS else "").join(tables)
    return code if notes_are_inside else code + "\n".join([*notes, ""])


def _font(size: int) -> str:
    return rf"\fontsize{{{size}}}{{{_LEADING * size:g}}}\selectfont"


def _paragraph_height(text: str, size: int, width: float) -> float:
    return _LEADING * size * ceil(_RAGGEDNESS * size * _width(text) / width) + _PARAGRAPH_GAP


@dataclass
class _Grid:
    """A table in one style, with each cell cut into lines."""

    table: Table
    style: _Style

    def __post_init__(self) -> None:
        self.cells = [[self._lines(text, j) for j, text in enumerate(row)] for row in self.table.rows]
        self.headers: list[list[str]] = []  # the lines of each column's header
        self.widths: list[float] = []  # of each column, in points
        size = self.style.size
        for j, header in enumerate(self.table.headers):
            body = max((self._cell_width(i, j) for i in range(len(self.cells)) if not self._is_heading(i)), default=0)
            lines = _broken_name(header, body, self.style.longest_word) if self.style.wraps else [header]
            self.headers.append(lines)
            self.widths.append(max(body, *map(_width, lines)) * size * _SMALL_TYPE[size] + 2 * self.style.padding)

    def _is_heading(self, i: int) -> bool:
        return len(self.table.rows[i]) < len(self.table.headers)

    def _cell_width(self, i: int, j: int) -> float:
        """In units of the type size. Only the first line of a cell is ever bold."""
        widths = [_width(line) for line in self.cells[i][j]]
        if (i, j) in self.table.bold:
            widths[0] *= _BOLD
        indent = 1 if j == 0 and i in self.table.details else 0
        return max(widths) + indent

    def _lines(self, text: str, column: int) -> list[str]:
        if isinstance(text, Latex) or not self.style.wraps:
            return [text]
        if column < self.table.labels:
            longest = self.style.longest_label
            if any(len(word) > longest for word in text.split()):  # such as a file's name, which breaks at _ or -
                return _broken_name(text, longest / 2, longest)  # a character is about half the type size wide
            return textwrap.wrap(text, longest) or [""]
        if " ± " not in text:
            return textwrap.wrap(text, _LONGEST_ENTRY) or [""]
        if self.style.stacks:
            return re.split(r" (?=[(±])", text.replace("± ", "±"))
        return re.split(r" (?=\()", text)  # a remark such as "(3 of 4)" goes under the numbers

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
        """The rows of each table. One that starts in the middle of a headed part repeats that part's heading."""
        line = _LEADING * self.style.size
        room -= line * max(map(len, self.headers))
        heights = [line * max(map(len, row)) + _ROW_GAP for row in self.cells]
        for i in self.table.rules:
            heights[i] += _RULE_HEIGHT
        rows = range(len(heights))
        headings = [i for i in rows if self._is_heading(i)]
        starts = self._possible_starts()
        groups: list[list[int]] = [[]]
        for i in rows:
            if i in starts and groups[-1]:
                # At a heading, the whole part below it has to fit. Elsewhere, the rows that must stay with this one.
                end = next((k for k in (headings if i in headings else starts) if k > i), len(rows))
                if sum(heights[k] for k in groups[-1]) + sum(heights[i:end]) > room:
                    groups.append([] if i in headings else [k for k in headings if k < i][-1:])
            groups[-1].append(i)
        return groups

    def _possible_starts(self) -> list[int]:
        """The rows that may start a table: not details, totals, unnamed rows, or the first row under a heading."""
        starts, is_total = [], False
        for i, row in enumerate(self.table.rows):
            if self._is_heading(i):
                is_total = False
            elif i in self.table.rules:  # totals run from a rule to the next heading
                is_total = True
            is_under_heading = i > 0 and self._is_heading(i - 1)
            if row[0] and not (is_total or is_under_heading or i in self.table.details):
                starts.append(i)
        return starts

    def tabular(self, rows: list[int], columns: list[int]) -> Iterator[str]:
        yield rf"{{{_font(self.style.size)}\setlength{{\tabcolsep}}{{{self.style.padding:g}pt}}%"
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


def _broken_name(name: str, room: float, longest: int) -> list[str]:
    """Break a name after a space or a sign, or between the words of a class's name, into lines that fit the `room`.

    A word of more than `longest` characters is hyphenated into equal pieces.
    """
    if isinstance(name, Latex):
        return [name]
    lines = [""]
    for word in re.split(r"(?<=[ ,:(_-])|(?<=[a-z])(?=[A-Z])|(?<=[a-z]\.)", name):
        step = ceil(len(word) / ceil(len(word.rstrip()) / longest)) if word.strip() else 1
        for k in range(0, len(word), step):
            piece = word[k : k + step]
            if k > 0:
                if lines[-1][-1].isalpha() and piece[0].isalpha():
                    lines[-1] += "-"
                lines.append("")
            elif len(lines[-1]) > 2 and _width((lines[-1] + piece).rstrip()) > room:  # "k-" gets no line to itself
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _width(text: str) -> float:
    """In units of the type size."""
    if isinstance(text, Latex):  # its fonts are not known, so it counts as bold
        shown = re.sub(r"\\(text|math|emph|operator)[a-z]*", "", text.code)
        shown = re.sub(r"\\[A-Za-z]+ ?", "A", shown)  # any other command counts as one wide letter
        return _BOLD * _plain_width(re.sub(r"[${}^_]", "", shown))
    return _plain_width("".join(map(_as_printed, text)))


def _plain_width(text: str) -> float:
    return sum(_WIDTHS.get(character, _WIDTH_OF_M) for character in text)


def _as_printed(character: str) -> str:
    """The character itself, or what stands for it if the fonts lack it, such as U+4E2D."""
    code = latex_text(character)
    is_one_glyph = character in SYMBOLS or (code[0] in "\\{" and character.isprintable())
    return character if is_one_glyph else code
