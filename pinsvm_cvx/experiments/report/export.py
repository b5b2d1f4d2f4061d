"""The files of results: whole LaTeX documents, and CSV in which users' names stay text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pinsvm_cvx.reporting import latex
from pinsvm_cvx.reporting.escaping import cell_text
from pinsvm_cvx.reporting.text import Table


def latex_document(tables: Sequence[Table], numbered: bool = True) -> str:
    """A whole `article` for pdflatex. Without `numbered`, LaTeX adds no "Table 1" to the titles."""
    plain_captions = r"\makeatletter\renewcommand{\@makecaption}[2]{#2\par\medskip}\makeatother"
    return latex.document((table.to_latex() for table in tables), preamble=[] if numbered else [plain_captions])


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which no name can act as a spreadsheet's formula."""

    def as_text(column: pd.Series) -> pd.Series:  # `map` would make floats of a column of integers with a gap
        return pd.Series([cell_text(cell) if isinstance(cell, str) else cell for cell in column], column.index, object)

    return frame.astype(object).apply(as_text).rename(columns=cell_text).to_csv(index=False, lineterminator="\n")


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")
