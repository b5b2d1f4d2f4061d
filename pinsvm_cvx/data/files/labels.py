"""From the cells of the label column to classes."""

import math
import unicodedata
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.data.files.cells import number, quoted

_LONGEST = 200


def class_count(cells: list[str], decimal: str | None) -> float:
    """How many classes a column would give; inf if it looks like measurements or identifiers."""
    distinct = set(cells)
    if len(distinct) > max(2, len(cells) / 2):
        return math.inf
    values = (number(cell, decimal) for cell in distinct)
    return math.inf if any(value is not None and value % 1 > 0 for value in values) else len(distinct)


def classes(
    cells: list[str], lines: NDArray, column: str, decimal: str | None, spelling: str | None
) -> tuple[NDArray, list[str]]:
    """Labels as integers if they all are, else as text; and notes on what was merged."""

    def fault(cell: str, problem: str) -> ValueError:
        return ValueError(f"line {lines[cells.index(cell)]}, {column}: the label {quoted(cell)} {problem}")

    counts = Counter(cells)
    meaning: dict[str, int | str] = {}
    for cell in counts:
        value = number(cell, decimal)
        if value is None or math.isnan(value):
            meaning[cell] = unicodedata.normalize("NFKC", cell)
        elif value.is_integer() and abs(value) <= 2**53:
            meaning[cell] = int(value)
        else:
            raise fault(cell, "is not a class, which is text or a whole number; choose the column with --label")
        if len(cell) > _LONGEST:
            raise fault(cell, f"is longer than {_LONGEST} characters; choose the column with --label")

    notes = []
    if spelling != "exact":
        usual: dict[str, int | str] = {}
        for cell, _ in counts.most_common():
            usual.setdefault(_folded(meaning[cell]), meaning[cell])
        for cell in counts:
            same = usual[_folded(meaning[cell])]
            if same == meaning[cell]:
                continue
            # Two classes remain of most slips; with any other number, case may carry meaning (AA, Aa, aa).
            if spelling is None and len(usual) != 2:
                raise fault(cell, f"may or may not be {same!r}; say which with --spelling merge or --spelling exact")
            notes.append(f"the label {quoted(cell)} is read as {same!r}")
            meaning[cell] = same

    sizes: Counter[int | str] = Counter()
    for cell, count in counts.items():
        sizes[meaning[cell]] += count
    if len(sizes) < 2:
        raise fault(cells[0], "is the only class; two are needed, so choose the column with --label")
    lone = next((cell for cell in counts if sizes[meaning[cell]] == 1), None)
    if lone is not None and len(sizes) > 2 and spelling is None:
        raise fault(lone, "occurs once only; correct it, choose another --label, or accept it with --spelling exact")
    return np.array([meaning[cell] for cell in cells]), notes


def _folded(label: int | str) -> str:
    return str(label).casefold().removesuffix(".")
