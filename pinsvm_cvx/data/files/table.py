"""The table that every format is read into, the options that say how, and what one cell means."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Column = str | int

HEAD = 1000  # the rows that a first look at every column takes in
MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null"])
_SHOWN_CHARACTERS, _SHOWN_CELLS = 40, 12  # the most that a message quotes
# Numbers with grouped thousands, by their decimal mark.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `read_data`."""

    task: str
    label: Column | None
    drop: list[Column]
    keep: list[Column]
    missing: str
    sep: str | None
    decimal: str | None
    header: int | None
    sheet: str | None
    spelling: str | None
    encoding: str

    def refuse(self, kind: str, *names: str) -> None:
        """Stop at an option that has no meaning for this kind of file, which would otherwise be ignored."""
        for name in names:
            if getattr(self, name) not in (None, []):
                raise ValueError(f"--{name} does not apply to {kind}")


@dataclass(frozen=True)
class RawTable:
    """Rows and columns, before it is known which are labels, features and identifiers."""

    names: list[str]  # "" where a column has none
    values: NDArray  # NaN where a cell is missing, inf where it is not a finite number
    written: Callable[[list[int]], NDArray]  # the cells of some columns as text, without surrounding spaces
    place: Callable[[int], str]  # of a row in its file, such as "line 7"
    notes: list[str] = field(default_factory=list)
    check_header: Callable[[int, NDArray], None] | None = None  # tests a guessed header against the labels
    has_leading_zeros: Callable[[], bool] = lambda: False  # whether some cell may be written as 01 is
    typed: bool = False  # the format declares its types, so the spelling of a value is no accident
    label: int | None = None  # the column that the file declares as its output
    label_is_final: bool = False  # the option `label` has been used up in finding it, as the name of a variable
    unused: frozenset[int] = frozenset()  # the columns that it declares as neither input nor output
    levels: dict[int, list[str]] = field(default_factory=dict)  # the declared values of nominal columns
    sparse: Any = None  # the features of a sparse file, whose only column is then the label
    indexed: bool = False  # `sparse` has a column for index 0, and ends at the last index that occurs
    n_train: int | None = None  # the rows after these are a test part

    def describe(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.names[column])})" if self.names[column] else "")

    def fault(self, row: int, column: int, problem: str) -> ValueError:
        return ValueError(f"{self.place(row)}, {self.describe(column)}: {problem}")

    def find(self, column: Column) -> int:
        """The index of a column given by name, or by a number counted from 1 or from the end."""
        names, wanted = self.names, str(column).strip()
        matches = [k for k, name in enumerate(names) if name == wanted and isinstance(column, str)]
        if not matches and re.fullmatch(r"-?\d+", wanted):
            if not 1 <= abs(int(wanted)) <= len(names):
                raise ValueError(f"there is no column {wanted}; they count from 1 to {len(names)}")
            return int(wanted) - 1 if int(wanted) > 0 else len(names) + int(wanted)
        matches = matches or [k for k, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if len(matches) > 1:
            raise ValueError(
                f"columns {matches[0] + 1} and {matches[1] + 1} are both {quoted(wanted)}; give its number"
            )
        if not matches:
            hint = f"the columns are {listed(names)}" if any(names) else "no header was found, so give its number"
            raise ValueError(f"there is no column {quoted(wanted)}; {hint}")
        return matches[0]

    def with_test(self, test: "RawTable", name: str) -> "RawTable":
        """One table of both parts, so that every decision on a column holds for both."""
        if self.n_train or test.n_train:
            raise ValueError(f"there is a test part already, so {name} cannot be one")
        widths = [0 if part.sparse is None else part.sparse.shape[1] for part in (self, test)]
        if self.names != test.names or self.indexed != test.indexed or not (self.indexed or widths[0] == widths[1]):
            raise ValueError(f"{name} does not have the columns of the training part, in the same order")
        if self.indexed:
            for part in (self, test):
                part.sparse.resize(len(part.values), max(widths))
        m = len(self.values)
        return replace(
            self,
            values=np.vstack([self.values, test.values]),
            written=lambda columns: np.vstack([self.written(columns), test.written(columns)]),
            place=lambda row: self.place(row) if row < m else f"{test.place(row - m)} of {name}",
            has_leading_zeros=lambda: self.has_leading_zeros() or test.has_leading_zeros(),
            notes=self.notes + [f"{name}: {note}" for note in test.notes if note not in self.notes],
            sparse=sparse.vstack([self.sparse, test.sparse], format="csr") if widths[0] else None,
            n_train=m,
        )


def quoted(cell: str) -> str:
    """A cell as messages show it."""
    cell = cell.strip()
    return repr(cell if len(cell) <= _SHOWN_CHARACTERS else cell[:_SHOWN_CHARACTERS] + "…")


def listed(cells: list[str]) -> str:
    return ", ".join(map(quoted, cells[:_SHOWN_CELLS])) + (", …" if len(cells) > _SHOWN_CELLS else "")


def cell_value(cell: str, decimal: str | None) -> float:
    """The cell's value: NaN if it is missing, inf if it is text. Thousands may be grouped once the mark is known."""
    cell = cell.strip().replace("−", "-")
    if cell.lower() in MISSING:
        return math.nan
    if decimal and _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal}]", "", cell)
    if "_" in cell or (decimal == "," and "." in cell):  # float("1_2") is 12
        return math.inf
    try:
        return float(cell.replace(",", ".") if decimal == "," else cell)
    except ValueError:
        return math.inf


def is_number(cell: str) -> bool:
    """Whether the cell is a finite number with either decimal mark."""
    return math.isfinite(cell_value(cell, ".")) or math.isfinite(cell_value(cell, ","))


def each_distinct(function: Callable[[Any], Any], cells: NDArray, dtype: type = object) -> NDArray:
    """`function` of every cell, called once for each distinct one."""
    codes, distinct = pd.factorize(cells.ravel(), use_na_sentinel=False)
    return np.array([function(cell) for cell in distinct], dtype=dtype)[codes].reshape(cells.shape)


def as_text(values: NDArray) -> NDArray:
    """The cells of a format that stores numbers, as they would be written."""
    return each_distinct(lambda value: "" if math.isnan(value) else str(value).removesuffix(".0"), values)


def whole_and_distinct(values: NDArray) -> tuple[NDArray, NDArray]:
    """For the first rows of each column: whether they are whole numbers, and how many of them are distinct."""
    head = np.sort(values[:HEAD], axis=0)
    whole = np.all(np.isnan(head) | (np.isfinite(head) & (head == np.floor(head))), axis=0)
    return whole, 1 + np.sum(head[1:] > head[:-1], axis=0)
