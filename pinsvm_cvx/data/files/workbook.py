"""Excel workbooks. openpyxl gives the cells of a sheet, which are then read as a table in text is."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from itertools import islice
from typing import Any

from pinsvm_cvx.data.files import delimited, limits
from pinsvm_cvx.data.files.opening import damage_reported, refuse_other_formats
from pinsvm_cvx.data.files.table import Options, RawTable, listed, quoted

_TABLE_ROWS = 4  # a sheet with fewer rows of several cells is a cover or a legend


def read(content: bytes, options: Options) -> RawTable:
    import openpyxl

    options.refuse("a workbook", "sep")
    if not content.startswith(b"PK"):  # a workbook is a zip archive
        refuse_other_formats(content=content)
    # openpyxl warns of styles and extensions that it drops, none of which is data.
    with warnings.catch_warnings(action="ignore"), damage_reported("an Excel workbook"):
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        limits.check(size, limits.BYTES, "bytes")
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # the size that a sheet states may be wrong, and would cut it short
        titles = [sheet.title for sheet in sheets]
        if options.sheet:
            chosen = [sheet for sheet in sheets if sheet.title == options.sheet]
        else:
            chosen = [sheet for sheet in sheets if _has_table(sheet)] or sheets[:1]
        lines = _lines(chosen[0], options.decimal or ".") if len(chosen) == 1 else []
    if len(chosen) != 1:
        problem = "several sheets hold tables" if chosen else f"there is no sheet {options.sheet!r}"
        raise ValueError(f"{problem}; choose one of {listed([s.title for s in chosen] or titles)} with --sheet")
    table = delimited.read(lines, replace(options, sep="\t"), "row")
    if len(sheets) == 1:
        return table
    return replace(table, notes=[f"read from the sheet {quoted(chosen[0].title)}", *table.notes])


def _has_table(sheet: Any) -> bool:
    """Whether a sheet is shown and holds a table."""
    rows = (row for row in sheet.iter_rows(values_only=True) if len(row) - row.count(None) > 1)
    return sheet.sheet_state == "visible" and len(list(islice(rows, _TABLE_ROWS))) == _TABLE_ROWS


def _lines(sheet: Any, decimal: str) -> list[str]:
    """A line for each row, with tabs between equally many cells."""
    rows, width = [], 0
    for cells in sheet.iter_rows(values_only=True):
        row = "\t".join(_written(cell, decimal) for cell in cells).rstrip("\t")
        rows.append(row)
        width = max(width, row.count("\t") + 1)
        limits.check(len(rows) * width, limits.CELLS, "cells")
    return [row + "\t" * (width - 1 - row.count("\t")) + "\n" for row in rows]


def _written(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # with a fourth decimal, 1.234 cannot be taken for a thousand
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell)).replace(".", decimal)
    text = "" if cell is None else " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
