"""Tables in text. The separator, titles, header and decimal mark are judged here; pandas reads the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import isfinite

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.columns import LABEL_NAMES
from pinsvm_cvx.data.files.table import MISSING, Options, Table, each_distinct, is_number, number, quoted

Row = tuple[int, list[str]]  # the line on which it starts, counted from 1, and its cells

_SAMPLE_ROWS, _SAMPLE_CELLS, _BLOCK_CELLS = 200, 20_000, 500_000
_QUOTED_CELL = re.compile(r'"(?<![^\s;|,]")[^"]*(?:""[^"]*)*"')
_NA_VALUES = ["", "?", "NA", "NaN", "nan"]  # the usual ones; a column with any other is left to `number`


def read(lines: list[str], options: Options, unit: str = "line") -> Table:
    header = options.header
    if header is not None and (isinstance(header, bool) or not 0 <= header <= len(lines)):
        raise ValueError(f"--header must be the number of a {unit} of the file, or 0 for none; got {header}")
    if all(line.isspace() for line in lines):
        raise ValueError("the file is empty")
    text = _Text(lines, options.sep, header or 1, unit)
    sample = text.sample(header or 1)
    named, skipped, data, numeric = _layout(sample, header, unit)
    names = [" ".join(cell.split()) for cell in named[1]] if named else [""] * len(numeric)
    if len(names) == len(numeric) - 1 and all(text.lines[line - 1].startswith('"') for line, _ in data):
        names.insert(0, "")  # R's write.table gives its quoted row names no heading
    # Columns at the end with neither name nor content come from a separator that ends every line.
    width = max(_filled_width(cells) for cells in [names, *(cells[: len(numeric)] for _, cells in data)])
    if named and not _filled_width(names) <= len(numeric) >= width <= len(names):
        raise ValueError(
            f"{unit} {named[0]} has {len(names)} column names, but the rows below have {len(numeric)} cells"
        )
    limits.check((len(lines) - data[0][0] + 1) * width, limits.CELLS, "cells")
    decimal = options.decimal or text.decimal_mark(data, numeric[:width])
    line_of, records = text.records(data[0][0], width)

    # Text, and whole numbers where labels usually are, are kept as written, which spares reading them again.
    usual = {0, width - 1, *(k for k in range(width) if names[k].casefold() in LABEL_NAMES)}
    whole = {k for k in usual if not any(number(cell, decimal) % 1 > 0 for _, row in data for cell in row[k : k + 1])}
    values, texts = _parse(records, text.sep, decimal, width, [k for k in range(width) if k in whole or not numeric[k]])

    def written(columns: list[int]) -> NDArray:
        if others := sorted(set(columns) - set(texts)):
            texts.update(_parse(records, text.sep, decimal, width, others)[1])
        return each_distinct(str.strip, np.column_stack([texts[k] for k in columns]))

    def check_header(label: int, labels: NDArray) -> None:
        """A header can be numbers, such as the 0, 1, 2 that pandas writes; a spoilt first row can be text."""
        line, name = named[0] if named else data[0][0], names[label]
        if named and name in labels and name.casefold() not in {"y", *LABEL_NAMES}:
            raise ValueError(
                f"{unit} {line} has the label {quoted(name)} but no numbers; correct it, or give --header {line}"
            )
        if not named and np.sum(labels == labels[0]) == 1 and 2 < len(set(labels)) <= len(labels) / 2 + 1:
            raise _header_in_doubt(unit, line)

    def has_leading_zeros() -> bool:
        padded = re.compile(rf'{re.escape(text.sep)}[ "]*0\d')
        return any(padded.search(text.sep + record) for record in records)

    notes = [f"{unit}s 1 to {header - 1}, above the header, are skipped"] if header and header > 1 else []
    notes += [f"{unit} {line} is not data and is skipped: {quoted(lines[line - 1])}" for line, _ in skipped]
    guessed = check_header if header is None else None
    return Table(
        names[:width], values, written, lambda row: f"{unit} {line_of[row]}", notes, guessed, has_leading_zeros
    )


def _parse(
    records: list[str], sep: str, decimal: str | None, width: int, as_text: list[int]
) -> tuple[NDArray, dict[int, NDArray]]:
    """The value of every cell, and the text of some columns."""
    values, texts = np.empty((len(records), width)), np.empty((len(records), len(as_text)), dtype=object)
    step = max(_BLOCK_CELLS // width + 1, min(width // 10, 200))  # pandas has a cost for each column of a block
    for rows in (slice(at, at + step) for at in range(0, len(records), step)):
        frame = pd.read_csv(
            io.BytesIO("".join(records[rows]).encode()),
            sep=sep,
            decimal=decimal or ".",
            header=None,
            usecols=range(width),
            converters=dict.fromkeys(as_text, "{} ".format),  # with a space, the text NA is not made NaN
            na_values=_NA_VALUES,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
        plain = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
        block, others = np.empty(frame.shape, order="F"), frame.loc[:, ~plain].to_numpy(object)
        block[:, plain] = frame.loc[:, plain].to_numpy(float)
        block[:, ~plain] = each_distinct(lambda cell: number(str(cell), decimal), others, float)
        values[rows] = block
        texts[rows] = frame[as_text].to_numpy(object)
    return values, dict(zip(as_text, texts.T, strict=True))


class _Text:
    """The lines of a file, as rows of cells."""

    def __init__(self, lines: list[str], sep: str | None, start: int, unit: str) -> None:
        sep = _find_separator(lines, start) if sep is None else {"tab": "\t", r"\t": "\t", "space": " "}.get(sep, sep)
        if len(sep) != 1 or sep in '"\r\n':
            raise ValueError(f"--sep must be one character, tab or space; got {sep!r}")
        if sep == " ":
            lines = [" ".join(line.split()) + "\n" for line in lines]
        elif not sep.isascii():  # pandas splits at one byte
            lines, sep = [line.replace(sep, "\x01") for line in lines], "\x01"
        self.lines, self.sep, self.unit = lines, sep, unit

    def row(self, line: int) -> tuple[list[str], int]:
        """The cells of the row that starts on a line, and the line of the next, since a quoted cell may span lines."""
        rest = map(self.lines.__getitem__, range(line - 1, len(self.lines)))
        reader = csv.reader(rest, delimiter=self.sep, skipinitialspace=True, strict=True)
        try:
            return next(reader), line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"{self.unit} {line}: the row cannot be split into cells ({error}); check its quotes"
            ) from None

    def rows(self, line: int) -> Iterator[Row]:
        while line <= len(self.lines):
            cells, following = self.row(line)
            if any(map(str.strip, cells)):
                yield line, cells
            line = following

    def sample(self, start: int) -> list[Row]:
        width = max(line.count(self.sep) + 1 for line in self.lines[start - 1 : start + _SAMPLE_ROWS])
        return list(islice(self.rows(start), max(6, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width))))

    def records(self, line: int, width: int) -> tuple[list[int], list[str]]:
        """The line and the text of each row. pandas would neither count lines, nor mind a row that is short."""
        line_of, records, blank = [], [], self.sep + " \t\n\xa0"
        while line <= len(self.lines):
            record, following = self.lines[line - 1], line + 1
            filled = '"' not in record and record.count(self.sep) == width - 1 and record.strip(blank) != ""
            if not filled:
                cells, following = self.row(line)
                record, filled = "".join(self.lines[line - 1 : following - 1]), any(map(str.strip, cells))
                if filled and (len(cells) < width or any(map(str.strip, cells[width:]))):
                    raise ValueError(
                        f"{self.unit} {line}: expected {width} cells, found {len(cells)}: {quoted(record)}"
                    )
            if filled:
                line_of.append(line)
                records.append(record)
            line = following
        return line_of, records

    def decimal_mark(self, data: list[Row], numeric: list[bool]) -> str | None:
        """The mark that most cells call for, or None if none of them tells."""

        def marked(rows: Iterable[Row]) -> Iterator[tuple[int, int, str]]:
            cells = ((line, k, cell) for line, row in rows for k, cell in enumerate(row[: len(numeric)]) if numeric[k])
            return (entry for entry in cells if "." in entry[2] or "," in entry[2])

        rows: Iterable[Row] = data
        if not any(marked(data)):  # whole numbers so far
            marks = [mark for mark in ".," if self.sep != ","]
            later = (k for k, line in enumerate(self.lines, 1) if k > data[-1][0] for mark in marks if mark in line)
            rows = self.rows(data[-1][0]) if any(later) else []
        votes: Counter[str] = Counter()
        doubt = None
        for line, k, cell in marked(rows):
            point, comma = number(cell, "."), number(cell, ",")
            if isfinite(point) != isfinite(comma):
                votes["." if isfinite(point) else ","] += 1
            elif isfinite(point) and ("," in cell or self.sep == ";"):
                doubt = doubt or f"{self.unit} {line}, column {k + 1}: {quoted(cell)} is {point:g} or {comma:g}"
            if votes.total() > 1000:
                break
        if doubt and not votes:
            raise ValueError(f"{doubt}; say which with --decimal . or --decimal ,")
        return max(".,", key=votes.__getitem__) if votes else None


def _find_separator(lines: list[str], start: int) -> str:
    """Of those that split most rows, the one that frees the most digits, and then splits the most rows alike."""
    head = "".join(islice(filter(str.strip, islice(lines, start - 1, None)), _SAMPLE_ROWS))
    rows = [row.strip()[:500] for row in _QUOTED_CELL.sub("x", head).strip().split("\n")]

    def merit(sep: str) -> tuple[int, int]:
        digits = sum(len(cell) for cell in chain(*(row.split(sep) for row in rows)) if is_number(cell))
        return digits, max(Counter(row.count(sep) for row in rows).values())

    # Commas come last and spaces only alone, since both also occur inside numbers and names.
    found = [sep for sep in "\t;|, " if 2 * sum(sep in row for row in rows) > len(rows)]
    if not found:
        raise ValueError("found one column only, but features and a label are needed; give the separator with --sep")
    return found[0] if len(found) == 1 else max((sep for sep in found if sep != " "), key=merit)


def _layout(sample: list[Row], header: int | None, unit: str) -> tuple[Row | None, list[Row], list[Row], list[bool]]:
    """The header, the other rows above the data, the rows of data, and for each column whether it holds numbers."""
    named = sample.pop(0) if header and sample else None
    if len(sample) < 2 and not any(is_number(cell) for _, cells in sample for cell in cells):
        raise ValueError("found no rows of numbers or other data; if there are some, give their separator with --sep")
    with_numbers = [cells for _, cells in sample if any(map(is_number, cells))]
    usual = with_numbers if 4 * len(with_numbers) >= len(sample) else [cells for _, cells in sample]
    width = Counter(map(len, reversed(usual))).most_common(1)[0][0]
    columns = zip(*(cells for cells in usual if len(cells) == width), strict=True)
    filled = [[cell for cell in column if not _is_missing(cell)] for column in columns]
    numeric = [2 * sum(map(is_number, column)) >= len(column) for column in filled]
    full = [_is_full(cells, width) for _, cells in sample]

    def is_data(at: int) -> bool:
        """Anything that could be data counts as data, so that it is read or refused but never skipped."""
        cells, in_table = sample[at][1], full[at] or named is not None or any(full[:at])
        if any(kind and column for kind, column in zip(numeric, filled, strict=True)):
            values = [cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric]
            return (
                (in_table or is_number(cells[0]))
                if any(map(is_number, values))
                else in_table and all(map(_is_missing, values))
            )
        # In a table of text alone, the header is the row of which no cell occurs again in its column.
        repeats = any(column.count(cell) > 1 for cell, column in zip(cells, filled, strict=False))
        return in_table and (repeats or header is not None or any(full[:at]))

    first = next(filter(is_data, range(len(sample))), None)
    if first is None:
        raise ValueError("found no rows of numbers or other data; if there are some, give their separator with --sep")
    if header is None and any(full[:first]):
        if any(full[: first - 1]):
            lines = f"{unit}s {sample[max(np.flatnonzero(full[: first - 1]))][0]} and {sample[first - 1][0]}"
            raise ValueError(f"{lines} both hold text; give the {unit} of the column names with --header")
        named = sample[first - 1]
    skipped = [row for row in sample[:first] if row is not named]
    for line, cells in [] if named else skipped:  # with no header to end the titles, only a lone text or comment is one
        if _filled(cells) > 1 and not cells[0].startswith("#"):
            raise ValueError(
                f"{unit} {line} is not a row of {width} cells with numbers; "
                f"remove it, or give --header {line} if it has the column names"
            )
    line, cells = sample[first]
    if header is None and not named and width > 3 and cells in ([*map(str, range(k, k + width))] for k in (0, 1)):
        raise _header_in_doubt(unit, line)
    return named, skipped, sample[first:], numeric


def _header_in_doubt(unit: str, line: int) -> ValueError:
    return ValueError(f"{unit} {line} could be a header or data; say which with --header {line} or --header 0")


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def _is_full(cells: list[str], width: int) -> bool:
    return _filled(cells) > 1 and 2 * _filled(cells) > width and not (cells[0] == "#" and len(cells) != width)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _filled_width(cells: list[str]) -> int:
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1].strip()), 0)
