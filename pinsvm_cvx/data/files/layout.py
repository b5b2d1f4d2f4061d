"""Which of the first rows of a table in text are titles, which is the header, and where the data starts."""

from collections import Counter
from typing import NamedTuple

from pinsvm_cvx.data.files.table import MISSING, is_number

_NO_DATA = "found no rows of numbers or other data; if there are some, give their separator with --sep"


class Row(NamedTuple):
    line: int  # on which it starts, counted from 1
    cells: list[str]


class Layout(NamedTuple):
    header: Row | None
    skipped: list[Row]  # the other rows above the data
    data: list[Row]
    numeric: list[bool]  # for each column, whether most of its cells are numbers


def find_layout(sample: list[Row], header: int | None, unit: str) -> Layout:
    """`header` is the user's option. If it names a line, the sample starts with that line."""
    named = None
    if header and sample:
        named, *sample = sample
    with_numbers = [row.cells for row in sample if any(map(is_number, row.cells))]
    if len(sample) < 2 and not with_numbers:
        raise ValueError(_NO_DATA)
    # The rows with numbers show the table's shape, unless they are so few that it is a table of text.
    usual = with_numbers if 4 * len(with_numbers) >= len(sample) else [row.cells for row in sample]
    width = Counter(map(len, reversed(usual))).most_common(1)[0][0]  # a tie goes to the later rows, below any titles
    columns = zip(*(cells for cells in usual if len(cells) == width), strict=True)
    present = [[cell for cell in column if not _is_missing(cell)] for column in columns]
    numeric = [2 * sum(map(is_number, column)) >= len(column) for column in present]
    has_numbers = any(is_numeric and column for is_numeric, column in zip(numeric, present, strict=True))
    full = [_is_full(row.cells, width) for row in sample]

    def is_data(at: int) -> bool:
        """Anything that could be data counts as data, so that it is read or refused but never skipped."""
        cells = sample[at].cells
        is_below_full_row = any(full[:at])
        is_in_table = full[at] or is_below_full_row or named is not None
        if not has_numbers:  # in a table of text alone, no cell of the header occurs again in its column
            repeats = any(column.count(cell) > 1 for cell, column in zip(cells, present, strict=False))
            return is_in_table and (repeats or header is not None or is_below_full_row)
        values = [cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric]
        if any(map(is_number, values)):
            return is_in_table or is_number(cells[0])
        return is_in_table and all(map(_is_missing, values))

    first = next(filter(is_data, range(len(sample))), None)
    if first is None:
        raise ValueError(_NO_DATA)
    above, data = sample[:first], sample[first:]
    if header is None and any(full[:first]):
        named = above.pop()
        if rivals := [row for row, is_full in zip(above, full, strict=False) if is_full]:
            lines = f"{unit}s {rivals[-1].line} and {named.line}"
            raise ValueError(f"{lines} both hold text; give the {unit} of the column names with --header")
    if named is None:
        _check_titles(above, width, unit)
        if header is None and _counts_columns(data[0].cells, width):
            raise header_in_doubt(unit, data[0].line)
    return Layout(named, above, data, numeric)


def header_in_doubt(unit: str, line: int) -> ValueError:
    return ValueError(f"{unit} {line} could be a header or data; say which with --header {line} or --header 0")


def _check_titles(rows: list[Row], width: int, unit: str) -> None:
    """With no header to end the titles, only a lone text or a comment is one."""
    for line, cells in rows:
        if _filled(cells) > 1 and not cells[0].startswith("#"):
            raise ValueError(
                f"{unit} {line} is not a row of {width} cells with numbers; "
                f"remove it, or give --header {line} if it has the column names"
            )


def _counts_columns(cells: list[str], width: int) -> bool:
    """Whether a row is 0, 1, 2, … or 1, 2, 3, …, as pandas names columns. Three such cells may be chance."""
    return width > 3 and any(cells == [str(start + k) for k in range(width)] for start in (0, 1))


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def _is_full(cells: list[str], width: int) -> bool:
    """Whether a row fills most of the table's width, as a header or data does and a title does not."""
    return _filled(cells) > 1 and 2 * _filled(cells) > width and not (cells[0] == "#" and len(cells) != width)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
