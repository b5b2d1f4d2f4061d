"""From the lines of a table to arrays, a block of lines at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.data.files.cells import numbers, quoted
from pinsvm_cvx.data.files.layout import Layout, rows

_BLOCK_CELLS = 20_000


class Cells(NamedTuple):
    values: NDArray  # NaN where a cell is missing, inf where it is text or is not needed
    texts: list[list[str]]  # of the columns that were asked for as text
    line_of: NDArray  # each row


def parse(lines: list[str], layout: Layout, used: list[int], as_text: list[int]) -> Cells:
    width = len(layout.names)
    others = sorted(set(range(width)) - {k for k in used if layout.numeric[k]})
    cells = Cells(np.empty((len(lines), width)), [[] for _ in as_text], np.empty(len(lines), dtype=int))
    start, count = layout.first[0], 0
    while start <= len(lines):
        stop = min(start + _BLOCK_CELLS // width + 1, len(lines) + 1)
        block = _plain_block(lines, start, stop, layout, others, as_text)
        if block is None:
            block, stop = _any_block(lines, start, stop, layout, others, as_text)
        at = slice(count, count + len(block.values))
        cells.values[at], cells.line_of[at] = block.values, block.line_of
        for column, more in zip(cells.texts, block.texts, strict=True):
            column += map(str.strip, more)
        start, count = stop, at.stop
    return Cells(cells.values[:count], cells.texts, cells.line_of[:count])


def _plain_block(
    lines: list[str], start: int, stop: int, layout: Layout, others: list[int], as_text: list[int]
) -> Cells | None:
    """NumPy's faster reader, for lines that are all full rows of plain numbers; otherwise None."""
    block = lines[start - 1 : stop - 1]
    text = "".join(block)
    if text.isspace() or '"' in text or (layout.decimal == "," and ("." in text or layout.sep == ",")):
        return None
    with_points = [line.replace(",", ".") for line in block] if layout.decimal == "," else block
    sep = None if layout.sep == " " else layout.sep
    skipped: Any = dict.fromkeys(others, lambda _: np.inf)
    try:
        values = np.loadtxt(with_points, delimiter=sep, comments=None, converters=skipped, ndmin=2)
    except ValueError:
        return None
    if values.shape != (len(block), len(layout.names)):
        return None
    texts = np.loadtxt(block, dtype=object, delimiter=sep, comments=None, usecols=as_text, ndmin=2)
    return Cells(values, texts.T.tolist(), np.arange(start, stop))


def _any_block(
    lines: list[str], start: int, stop: int, layout: Layout, others: list[int], as_text: list[int]
) -> tuple[Cells, int]:
    """The rows that start before line `stop`, and the line of the next, since a quoted cell may span lines."""
    width = len(layout.names)
    flat: list[str] = []
    line_of = []
    for line, row in rows(lines, layout.sep, start):
        if line >= stop:
            break
        if len(row) < width or any(map(str.strip, row[width:])):
            raise ValueError(f"line {line}: expected {width} cells, found {len(row)}: {quoted(lines[line - 1])}")
        flat += row[:width]
        line_of.append(line)
    else:
        line = len(lines) + 1
    texts = [flat[k::width] for k in as_text]
    for k in others:  # so that the block converts at one go
        flat[k::width] = ["inf"] * len(line_of)
    return Cells(numbers(flat, layout.decimal).reshape(-1, width), texts, np.array(line_of)), line
