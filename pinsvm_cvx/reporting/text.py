"""The table of every report and comparison, as text, Markdown, HTML and LaTeX. Users' names stay text in all."""

import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pinsvm_cvx.reporting.escaping import html_text, markdown_text, terminal_text
from pinsvm_cvx.reporting.latex_tables import latex_tables
from pinsvm_cvx.runtime.streams import spell_missing_symbols

_UNLIMITED_WIDTH = 10_000  # characters, so that rich never wraps a cell


@dataclass(frozen=True, repr=False)
class Table:
    """A finished table. It prints in a terminal, with a star on what is bold elsewhere, and shows in a notebook.

    Attributes
    ----------
    title : str
        The caption.
    headers, rows : sequences of str
        A row of one cell is a heading of the rows below it.
    notes : sequence of str
        The sentences below the table.
    bold : collection of (row, column)
        The cells that stand out.
    labels : int
        The number of leading columns, which are names and align left.
    marks : dict
        A superscript for some (row, column).
    rules : collection of int
        The rows with a line above them.
    details : collection of int
        The rows that belong to the row above them.
    label : str
        For LaTeX's `\\ref`.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    bold: Collection[tuple[int, int]] = ()
    labels: int = 1
    marks: Mapping[tuple[int, int], str] = field(default_factory=dict)
    rules: Collection[int] = ()
    details: Collection[int] = ()
    label: str = ""

    def __str__(self) -> str:
        from rich import box, console, table

        spell_missing_symbols()  # standard output may have been redirected since the import
        grid = table.Table(
            *map(terminal_text, self.headers),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            padding=(0, 1, 0, 0),
        )
        for row in self._cells(terminal_text, "{} *", "  "):
            grid.add_row(*row)
        page = io.StringIO()
        plain_console = console.Console(
            file=page, width=_UNLIMITED_WIDTH, markup=False, emoji=False, color_system=None, force_jupyter=False
        )
        plain_console.print(grid)
        lines = [terminal_text(self.title), *page.getvalue().splitlines(), *map(terminal_text, self.notes)]
        return "\n".join(line.rstrip() for line in lines if line)

    __repr__ = __str__

    def to_markdown(self) -> str:
        """The table as Markdown."""
        rule = [":--" if j < self.labels else "--:" for j in range(len(self.headers))]
        rows = [map(markdown_text, self.headers), rule, *self._cells(markdown_text, "**{}**", "&emsp;")]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"**{markdown_text(self.title)}**", grid, *map(markdown_text, self.notes)]) + "\n"

    _repr_markdown_ = to_markdown

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str], style: str = "") -> str:
            sides = ["left" if j < self.labels else "right" for j in range(len(cells))]
            tagged = (
                f'<{tag} style="text-align: {side}; white-space: nowrap{style}">{cell}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(tagged)}</tr>"

        head = line("th", [html_text(header) for header in self.headers])
        rows = enumerate(self._cells(html_text, "<b>{}</b>", "&emsp;"))
        body = "".join(line("td", row, "; border-top: 1px solid" if i in self.rules else "") for i, row in rows)
        notes = "".join(f"<p><small>{html_text(note)}</small></p>" for note in self.notes)
        grid = f"<table><caption>{html_text(self.title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{grid}{notes}</div>'  # or $…$ in a name would be typeset

    def to_latex(self, wide: bool = False, width: float | None = None) -> str:
        """A table to paste into a paper; it needs booktabs.

        It takes the largest type that fits, down to 7 pt, and puts deviations under their means if it must.
        What is still too wide or too long goes on in further tables.

        Parameters
        ----------
        wide : bool
            Make it a `table*`, across both columns of a paper in two.
        width : float, optional
            The room in points. By default the text width of `article`: 345, or 450 if `wide`.
        """
        return latex_tables(self, wide, width)

    def _cells(self, escape: Callable[[str], str], emphasis: str, indent: str) -> list[list[str]]:
        """The rows in one kind of markup, whose bold is the template `emphasis`. A heading is padded to a full row."""

        def cell(i: int, j: int, text: str) -> str:
            is_bold = (i, j) in self.bold
            shown = (emphasis.format(escape(text)) if is_bold else escape(text)) + self.marks.get((i, j), "")
            return indent + shown if j == 0 and i in self.details else shown

        return [
            [cell(i, j, text) for j, text in enumerate(row)] + [""] * (len(self.headers) - len(row))
            for i, row in enumerate(self.rows)
        ]


def table(
    headers: Iterable[object], rows: Iterable[Iterable[object]], title: str = "", notes: Iterable[str] = ()
) -> Table:
    """A plain table of any values, in columns that align left."""
    names = list(map(str, headers))
    return Table(title, names, [list(map(str, row)) for row in rows], list(notes), labels=len(names))


class Report:
    """Base of results that print as their `table()`."""

    def table(self) -> Table:
        """The table that is printed. It also has `to_markdown` and `to_latex`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
