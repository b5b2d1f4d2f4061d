"""Tables in text. The separator and the decimal mark are found here, and pandas reads the cells."""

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
from pinsvm_cvx.data.files.label_column import LABEL_NAMES
from pinsvm_cvx.data.files.layout import Row, find_layout, header_in_doubt
from pinsvm_cvx.data.files.table import Options, RawTable, cell_value, each_distinct, is_number, quoted

# The layout is judged from the first rows: fewer of a wide file, but enough to get past a title and a header.
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 200, 20_000, 6
_SAMPLE_CHARACTERS = 500  # of each row, for finding the separator
_ENOUGH_VOTES = 1000  # cells that tell the decimal mark
_BLOCK_CELLS = 500_000  # that pandas reads at a time, which bounds the memory
_QUOTED_CELL = re.compile(r'"(?<![^\s;|,]")[^"]*(?:""[^"]*)*"')
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}
_NA_VALUES = ["", "?", "NA", "NaN", "nan"]  # the usual ones; a column with any other is left to `cell_value`


def read(lines: list[str], options: Options, unit: str = "line") -> RawTable:
    """`unit` is what messages call a line, which is "row" in a workbook."""
    header = options.header
    if header is not None and (isinstance(header, bool) or not 0 <= header <= len(lines)):
        raise ValueError(f"--header must be the number of a {unit} of the file, or 0 for none; got {header}")
    if all(line.isspace() for line in lines):
        raise ValueError("the file is empty")
    text = _Text(lines, options.sep, header or 1, unit)
    named, skipped, data, numeric = find_layout(text.sample(header or 1), header, unit)
    names = [" ".join(cell.split()) for cell in named.cells] if named else [""] * len(numeric)
    if len(names) == len(numeric) - 1 and all(text.lines[line - 1].startswith('"') for line, _ in data):
        names.insert(0, "")  # R's write.table gives its quoted row names no heading
    # Columns at the end with neither name nor content come from a separator that ends every line.
    width = max(_filled_width(cells) for cells in [names, *(cells[: len(numeric)] for _, cells in data)])
    if named and (_filled_width(names) > len(numeric) or width > len(names)):
        raise ValueError(
            f"{unit} {named.line} has {len(names)} column names, but the rows below have {len(numeric)} cells"
        )
    limits.check((len(lines) - data[0].line + 1) * width, limits.CELLS, "cells")
    decimal = options.decimal or text.decimal_mark(data, numeric[:width])
    line_of, records = text.records(data[0].line, width)

    # Text, and whole numbers where labels usually are, are kept as written, which spares reading them again.
    usual = {0, width - 1, *(k for k in range(width) if names[k].casefold() in LABEL_NAMES)}
    whole = {k for k in usual if not any(cell_value(row[k], decimal) % 1 > 0 for _, row in data if k < len(row))}
    values, texts = _parse(records, text.sep, decimal, width, [k for k in range(width) if k in whole or not numeric[k]])

    def written(columns: list[int]) -> NDArray:
        if others := sorted(set(columns) - set(texts)):
            texts.update(_parse(records, text.sep, decimal, width, others)[1])
        return each_distinct(str.strip, np.column_stack([texts[k] for k in columns]))

    def check_header(label: int, labels: NDArray) -> None:
        """A header can be numbers, such as the 0, 1, 2 that pandas writes; a spoilt first row can be text."""
        line = named.line if named else data[0].line
        name = names[label]
        if named and name in labels and name.casefold() not in {"y", *LABEL_NAMES}:
            raise ValueError(
                f"{unit} {line} has the label {quoted(name)} but no numbers; correct it, or give --header {line}"
            )
        # The first label may be a column's name if it occurs once, above several classes that recur.
        if not named and np.sum(labels == labels[0]) == 1 and 2 < len(set(labels)) <= len(labels) / 2 + 1:
            raise header_in_doubt(unit, line)

    def has_leading_zeros() -> bool:
        padded = re.compile(rf'{re.escape(text.sep)}[ "]*0\d')
        return any(padded.search(text.sep + record) for record in records)

    notes = [f"{unit}s 1 to {header - 1}, above the header, are skipped"] if header and header > 1 else []
    notes += [f"{unit} {line} is not data and is skipped: {quoted(lines[line - 1])}" for line, _ in skipped]
    return RawTable(
        names=names[:width],
        values=values,
        written=written,
        place=lambda row: f"{unit} {line_of[row]}",
        notes=notes,
        check_header=check_header if header is None else None,
        has_leading_zeros=has_leading_zeros,
    )


def _parse(
    records: list[str], sep: str, decimal: str | None, width: int, as_text: list[int]
) -> tuple[NDArray, dict[int, NDArray]]:
    """The value of every cell, and the text of some columns."""
    values, texts = np.empty((len(records), width)), np.empty((len(records), len(as_text)), dtype=object)
    # pandas has a cost for each column of a block, so a very wide file gets blocks of up to 200 rows all the same.
    step = max(_BLOCK_CELLS // width + 1, min(width // 10, 200))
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
        block[:, ~plain] = each_distinct(lambda cell: cell_value(str(cell), decimal), others, float)
        values[rows] = block
        texts[rows] = frame[as_text].to_numpy(object)
    return values, dict(zip(as_text, texts.T, strict=True))


class _Text:
    """The lines of a file, as rows of cells."""

    def __init__(self, lines: list[str], sep: str | None, start: int, unit: str) -> None:
        sep = _find_separator(lines, start) if sep is None else _SEPARATOR_NAMES.get(sep, sep)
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
                yield Row(line, cells)
            line = following

    def sample(self, start: int) -> list[Row]:
        width = max(line.count(self.sep) + 1 for line in self.lines[start - 1 : start + _SAMPLE_ROWS])
        return list(islice(self.rows(start), max(_LEAST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width))))

    def records(self, line: int, width: int) -> tuple[list[int], list[str]]:
        """The line and the text of each row. pandas would neither count lines, nor mind a row that is short."""
        line_of, records = [], []
        blank = self.sep + " \t\n\xa0"
        while line <= len(self.lines):
            record, following = self.lines[line - 1], line + 1
            # Most rows have no quotes and the right number of separators, and need no splitting.
            filled = '"' not in record and record.count(self.sep) == width - 1 and record.strip(blank) != ""
            if not filled:
                cells, following = self.row(line)
                record = "".join(self.lines[line - 1 : following - 1])
                filled = any(map(str.strip, cells))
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
        if not any(marked(data)):  # whole numbers so far, so the rest is looked at if it may hold a decimal comma
            last = data[-1].line
            may_have_marks = self.sep != "," and any(
                "." in line or "," in line for line in islice(self.lines, last, None)
            )
            rows = self.rows(last) if may_have_marks else []
        votes: Counter[str] = Counter()
        doubt = None
        for line, k, cell in marked(rows):
            point, comma = cell_value(cell, "."), cell_value(cell, ",")
            if isfinite(point) != isfinite(comma):
                votes["." if isfinite(point) else ","] += 1
            elif isfinite(point) and ("," in cell or self.sep == ";"):
                doubt = doubt or f"{self.unit} {line}, column {k + 1}: {quoted(cell)} is {point:g} or {comma:g}"
            if votes.total() > _ENOUGH_VOTES:
                break
        if doubt and not votes:
            raise ValueError(f"{doubt}; say which with --decimal . or --decimal ,")
        return max(".,", key=votes.__getitem__) if votes else None


def _find_separator(lines: list[str], start: int) -> str:
    """Of those that split most rows, the one that frees the most digits, and then splits the most rows alike."""
    head = "".join(islice(filter(str.strip, islice(lines, start - 1, None)), _SAMPLE_ROWS))
    rows = [row.strip()[:_SAMPLE_CHARACTERS] for row in _QUOTED_CELL.sub("x", head).strip().split("\n")]

    def merit(sep: str) -> tuple[int, int]:
        digits = sum(len(cell) for cell in chain(*(row.split(sep) for row in rows)) if is_number(cell))
        return digits, max(Counter(row.count(sep) for row in rows).values())

    # Commas come last and spaces only alone, since both also occur inside numbers and names.
    found = [sep for sep in "\t;|, " if 2 * sum(sep in row for row in rows) > len(rows)]
    if not found:
        raise ValueError("found one column only, but features and a label are needed; give the separator with --sep")
    return found[0] if len(found) == 1 else max((sep for sep in found if sep != " "), key=merit)


def _filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1].strip()), 0)
