"""Tables for terminals and notebooks, and users' text made harmless wherever it is shown."""

import html
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinsvm_cvx.runtime.streams import spell_missing_symbols

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a table row, [ and * would be read as arguments of \\
    "]": "{]}",
    "*": "{*}",
    "−": r"\ensuremath{-}",
    "≤": r"\ensuremath{\le}",
    "≥": r"\ensuremath{\ge}",
}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_LATEX |= {chr(ord("α") + k): rf"\ensuremath{{\{name}}}" for k, name in enumerate(_GREEK.split())}


def terminal_text(text: object) -> str:
    """Spell out control characters, so that they cannot move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def latex_text(text: object) -> str:
    """Escape text for LaTeX. What pdflatex has no glyph for is written as its code point."""
    return "".join(_LATEX.get(c, c if _in_latex_fonts(c) else f"U+{ord(c):04X}") for c in terminal_text(text))


def _in_latex_fonts(character: str) -> bool:
    return character.isascii() or character in "±×·°" or ("À" <= character <= "ÿ" and character not in "ÐÞðþ")


def plot_text(text: object) -> str:
    """Keep matplotlib from reading text as mathematics, or hiding it from a legend."""
    shown = terminal_text(text).replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown


def cell_text(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text


@dataclass(frozen=True)
class Table:
    """Rows of text under a title and above notes; prints in a terminal and shows in a notebook."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        from rich import box, console, table

        spell_missing_symbols()  # standard output may have been redirected since the import
        grid = table.Table(*self.headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for row in self.rows:
            grid.add_row(*row)
        page = io.StringIO()
        console.Console(
            file=page, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
        ).print(grid)
        lines = [self.title, *page.getvalue().splitlines(), *self.notes]
        return "\n".join(line.rstrip() for line in lines if line)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def tagged(tag: str, cells: Iterable[str]) -> str:
            return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)

        rows = [tagged("th", self.headers), *(tagged("td", row) for row in self.rows)]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table>{tagged('caption', [self.title])}{body}</table>{tagged('p', self.notes)}"


def table(
    headers: Iterable[object], rows: Iterable[Iterable[object]], title: str = "", notes: Iterable[str] = ()
) -> Table:
    """Make a table whose every cell is shown as plain text."""
    return Table(
        [terminal_text(header) for header in headers],
        [[terminal_text(cell) for cell in row] for row in rows],
        terminal_text(title),
        [terminal_text(note) for note in notes],
    )


class Report:
    """Base of results that print as their `table()`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
