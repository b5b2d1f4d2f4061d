"""Tables of results as text, Markdown, LaTeX and CSV, in which users' names stay text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pinsvm_cvx.reporting.text import cell_text, latex_text, table, terminal_text

_MARKDOWN = {c: "\\" + c for c in "\\`*_[]#"} | {c: f"&#{ord(c)};" for c in "&<>|$~"}
_ROWS_ON_A_PAGE = 45


@dataclass(frozen=True, repr=False)
class Sheet:
    """A finished table. It prints in a terminal, with a star on what is bold elsewhere, and in a notebook."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    bold: Collection[tuple[int, int]] = ()
    labels: int = 1  # the leading columns, which are names and align left

    def __repr__(self) -> str:
        return str(table(self.headers, self._cells(str, "{} *"), self.title, self.notes))

    def to_markdown(self) -> str:
        rule = [":--" if j < self.labels else "--:" for j in range(len(self.headers))]
        rows = [map(markdown_text, self.headers), rule, *self._cells(markdown_text, "**{}**")]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"**{markdown_text(self.title)}**", grid, *map(markdown_text, self.notes)]) + "\n"

    _repr_markdown_ = to_markdown

    def to_latex(self) -> str:
        """A table to paste into a paper; it needs booktabs. A long one is cut into pages."""
        columns = "l" * self.labels + "r" * (len(self.headers) - self.labels)
        head = [r"\toprule", " & ".join(map(latex_text, self.headers)) + r" \\", r"\midrule"]
        body = [" & ".join(row) + r" \\" for row in self._cells(latex_text, r"\textbf{{{}}}")]
        notes = [rf"\smallskip\noindent{{\footnotesize {latex_text(note)}\par}}" for note in self.notes]
        pages = []
        for start in range(0, len(body), _ROWS_ON_A_PAGE):
            end = start + _ROWS_ON_A_PAGE
            caption = rf"\caption{{{latex_text(self.title)}{' (continued)' if start else ''}}}"
            lines = [r"\begin{table}[!htbp]", r"\centering", caption, rf"\begin{{tabular}}{{{columns}}}", *head]
            lines += [*body[start:end], r"\bottomrule", r"\end{tabular}\par\raggedright"]
            pages.append("\n".join([*lines, *(notes if end >= len(body) else []), r"\end{table}", ""]))
        return "\\clearpage\n".join(pages)

    def _cells(self, escape: Callable[[str], str], emphasis: str) -> list[list[str]]:
        return [
            [emphasis.format(escape(cell)) if (i, j) in self.bold else escape(cell) for j, cell in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]


def markdown_text(text: object) -> str:
    return "".join(_MARKDOWN.get(c, c) for c in terminal_text(text))


def latex_document(sheets: Sequence[Sheet]) -> str:
    """A whole document for pdflatex, on paper as wide as its widest table."""

    def centimetres(sheet: Sheet) -> float:
        columns = zip(sheet.headers, *sheet.rows, strict=True)
        return sum(0.19 * max(map(len, column)) + 0.45 for column in columns)

    width = min(500, max(21, 4 + max(map(centimetres, sheets))))
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        rf"\usepackage[paperwidth={width:.0f}cm,paperheight=29.7cm,margin=2cm]{{geometry}}",
        r"\usepackage{booktabs}",
        r"\makeatletter\renewcommand{\@makecaption}[2]{#2\par\medskip}\makeatother",  # titles have their own numbers
        r"\begin{document}",
    ]
    return "\n".join([*preamble, *(sheet.to_latex() for sheet in sheets), r"\end{document}", ""])


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which no name can act as a spreadsheet's formula."""
    safe = frame.astype(object).apply(
        lambda column: pd.Series([cell_text(c) if isinstance(c, str) else c for c in column], column.index, object)
    )
    return safe.rename(columns=cell_text).to_csv(index=False, lineterminator="\n")


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")
