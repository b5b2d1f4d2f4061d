"""What one cell says: a number, nothing, or text."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null"])
_AS_NAN = dict.fromkeys([*_MISSING, *map(str.upper, _MISSING)], "nan")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def quoted(cell: str) -> str:
    """A cell as messages show it."""
    cell = cell.strip()
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


def number(cell: str, decimal: str | None) -> float | None:
    """The cell's value; NaN if it is missing; None if it is text.

    Thousands may be grouped only once the decimal mark is known.
    """
    if is_missing(cell):
        return math.nan
    cell = cell.strip().replace("−", "-")
    if decimal and _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal}]", "", cell)
    if _would_mislead_float(cell, decimal):
        return None
    try:
        return float(cell.replace(",", ".") if decimal == "," else cell)
    except ValueError:
        return None


def numbers(cells: list[str], decimal: str | None) -> NDArray:
    """`number` of many cells at once, with inf for text."""
    joined = "\n".join(cells)
    if not _would_mislead_float(joined, decimal):
        plain = joined.replace(",", ".").split("\n") if decimal == "," else cells
        if len(plain) == len(cells):
            with suppress(ValueError):
                return np.array(list(map(_AS_NAN.get, plain, plain)), dtype=float)
    values = {cell: number(cell, decimal) for cell in set(cells)}
    return np.array([math.inf if value is None else value for value in map(values.get, cells)])


def _would_mislead_float(text: str, decimal: str | None) -> bool:
    return "_" in text or (decimal == "," and "." in text)  # float("1_2") is 12


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return not is_missing(cell) and (number(cell, ".") is not None or number(cell, ",") is not None)


def decimal_mark(cells: Iterable[tuple[int, int, str]], sep: str) -> str | None:
    """The mark that the (line, column, cell) entries call for, or None if none of them tells."""
    votes = {".": 0, ",": 0}
    doubt = None
    for line, column, cell in cells:
        if max(votes.values()) > 1000:
            break
        if "." in cell or "," in cell:
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                votes["." if comma is None else ","] += 1
            elif point is not None and ("," in cell or sep == ";"):
                doubt = doubt or f"line {line}, column {column + 1}: {quoted(cell)} is {point:g} or {comma:g}"
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubt:
        raise ValueError(f"{doubt}; say which with --decimal . or --decimal ,")
    return None
