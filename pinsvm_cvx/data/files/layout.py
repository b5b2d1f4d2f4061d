"""How a table is laid out, judged from its first rows: separator, titles, header and decimal mark."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pinsvm_cvx.data.files.cells import decimal_mark, is_missing, is_number, quoted

Row = tuple[int, list[str]]  # the line on which it starts, counted from 1, and its cells

_SEPARATORS = "\t;|, "  # commas and spaces last, since they also occur inside numbers and names
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000


@dataclass(frozen=True)
class Layout:
    sep: str
    decimal: str | None
    names: list[str]  # "" where a column has none
    numeric: list[bool]
    first: Row  # of the data
    header: int  # its line, or 0
    header_given: bool
    notes: list[str]

    def describe(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")


def rows(lines: list[str], sep: str, start: int = 1) -> Iterator[Row]:
    """The rows that hold anything, from line `start` on."""
    source = map(lines.__getitem__, range(start - 1, len(lines)))
    tidied = (" ".join(line.split()) for line in source) if sep == " " else source
    reader = csv.reader(tidied, delimiter=sep, skipinitialspace=True, strict=True)
    line = start
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: the row cannot be split into cells ({error}); check its quotes") from None


def find_layout(lines: list[str], sep: str | None, decimal: str | None, header: int | None) -> Layout:
    if header is not None and (isinstance(header, bool) or not 0 <= header <= len(lines)):
        raise ValueError(f"--header must be the number of a line of the file, or 0 for none; got {header}")
    if all(line.isspace() for line in lines):
        raise ValueError("the file is empty")
    start = header or 1
    sep = _find_separator(lines, start) if sep is None else _named_separator(sep)
    sample = _sample(lines, sep, start)
    named = sample.pop(0) if header and sample else None
    width, numeric = _shape(sample)
    at = _first_data_row(sample, numeric, below_header=named is not None)
    above, data = sample[:at], sample[at:]
    if header is None:
        named = _find_header(above, width)
    skipped = [row for row in above if row is not named]
    if named is None:
        _check_titles(skipped, width)
    names = [cell.strip() for cell in named[1]] if named else [""] * width
    if len(names) == width - 1 and all(lines[line - 1].startswith('"') for line, _ in data):
        names.insert(0, "")  # R's write.table gives its quoted row names no heading
    # Columns at the end with neither name nor content come from a separator that ends every line.
    used = max(_filled_width(cells) for cells in [names, *(cells[:width] for _, cells in data)])
    if named and not _filled_width(names) <= width >= used <= len(names):
        raise ValueError(f"line {named[0]} has {len(names)} column names, but the rows below have {width} cells")
    notes = [f"lines 1 to {start - 1}, above the header, are skipped"] if start > 1 else []
    notes += [f"line {line} is not data and is skipped: {quoted(lines[line - 1])}" for line, _ in skipped]
    decimal = decimal or _find_decimal(lines, sep, data, numeric[:used])
    header_line = named[0] if named else 0
    return Layout(sep, decimal, names[:used], numeric[:used], data[0], header_line, header is not None, notes)


def _find_decimal(lines: list[str], sep: str, data: list[Row], numeric: list[bool]) -> str | None:
    def in_numbers(table: Iterable[Row]) -> Iterator[tuple[int, int, str]]:
        return ((line, k, cell) for line, cells in table for k, cell in enumerate(cells[: len(numeric)]) if numeric[k])

    def has_mark(text: str) -> bool:
        return "." in text or "," in text

    last = data[-1][0]
    whole_so_far = sep != "," and not any(has_mark(cell) for _, _, cell in in_numbers(data))
    if whole_so_far and any(map(has_mark, islice(lines, last, None))):
        return decimal_mark(in_numbers(rows(lines, sep, last)), sep)
    return decimal_mark(in_numbers(data), sep)


def _named_separator(sep: str) -> str:
    sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(sep, sep)
    if len(sep) != 1 or sep in '"\r\n':
        raise ValueError(f"--sep must be one character, tab or space; got {sep!r}")
    return sep


def _find_separator(lines: list[str], start: int) -> str:
    head = list(islice((line.strip() for line in islice(lines, start - 1, None) if line.strip()), _SAMPLE_ROWS))
    for sep in _SEPARATORS:
        with suppress(csv.Error):  # a whole long line in one cell: this is not the separator
            if 2 * sum(len(next(csv.reader([line], delimiter=sep))) > 1 for line in head) > len(head):
                return sep
    raise ValueError("found one column only, but features and a label are needed; give the separator with --sep")


def _sample(lines: list[str], sep: str, start: int) -> list[Row]:
    sample, size = [], 0
    for row in islice(rows(lines, sep, start), _SAMPLE_ROWS):
        sample.append(row)
        size += len(row[1])
        if size > _SAMPLE_CELLS and len(sample) >= 6:
            break
    return sample


def _shape(sample: list[Row]) -> tuple[int, list[bool]]:
    """The usual number of cells, and for each column whether it holds numbers rather than text."""
    with_numbers = [cells for _, cells in sample if any(map(is_number, cells))]
    if not with_numbers:
        raise ValueError("found no rows of numbers; if there are some, give their separator with --sep")
    width = Counter(map(len, reversed(with_numbers))).most_common(1)[0][0]
    columns = zip(*(cells for cells in with_numbers if len(cells) == width), strict=True)
    filled = ([cell for cell in column if not is_missing(cell)] for column in columns)
    return width, [2 * sum(map(is_number, column)) >= len(column) for column in filled]


def _first_data_row(sample: list[Row], numeric: list[bool], below_header: bool) -> int:
    """Anything that could be data counts as data, so that it is read or refused but never skipped."""
    for at, (_, cells) in enumerate(sample):
        values = [cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric]
        full = _is_full(cells, len(numeric))
        if any(map(is_number, values)) and (full or below_header or is_number(cells[0])):
            return at
        if all(map(is_missing, values)) and (full or below_header):
            return at
        below_header |= full
    raise ValueError("found no column of numbers; give the separator with --sep, or code text as numbers")


def _find_header(above: list[Row], width: int) -> Row | None:
    if not any(_is_full(cells, width) for _, cells in above):
        return None
    candidates = [row for row in above[:-1] if _is_full(row[1], width)]
    if candidates:
        raise ValueError(
            f"lines {candidates[-1][0]} and {above[-1][0]} both hold text; "
            "give the line of the column names with --header"
        )
    return above[-1]


def _check_titles(skipped: list[Row], width: int) -> None:
    """Without a header to mark where the table starts, only a lone text or a comment is a title."""
    for line, cells in skipped:
        if _filled(cells) > 1 and not cells[0].startswith("#"):
            raise ValueError(
                f"line {line} is not a row of {width} cells with numbers; "
                f"remove it, or give --header {line} if it has the column names"
            )


def _is_full(cells: list[str], width: int) -> bool:
    return _filled(cells) > 1 and 2 * _filled(cells) > width and not (cells[0] == "#" and len(cells) != width)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _filled_width(cells: list[str]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)
