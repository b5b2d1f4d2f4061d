"""Columns that name the rows or their subjects. A model would learn the order of the file from them."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pinsvm_cvx.data.files.table import HEAD, RawTable, whole_and_distinct

# Names that settle it; names that may be an identifier's; and names of subjects, which may have several rows each.
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row|no\.?|#|unnamed: 0)|.*[a-z]I[dD]")
_ID_WORD = re.compile(r"(?i)(^|[\W_])(number|no|nr|code|serial|key|sample|subject|patient|record|case)\.?$")
SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|animal|speaker|user|customer|specimen|sample|case)([\W_]?(number|no|nr|code))?\.?"
)
_LEAST_ROWS = 10  # in a shorter file, the values of any column may be distinct or rising by chance
_MOSTLY = 0.8  # the share of identifiers that are distinct, since a few subjects are measured twice
_FEW_SUBJECTS = 5  # a column named as a subject with no more values than this is a feature, such as the kind of a case
_MANY_GROUPS = 20  # of adjacent rows with one value, which are then more likely subjects than levels of a feature
# Codes are long numbers. Where an identifier is expected, shorter ones count, and so do many rows without a repeat.
_LONG_CODE, _SIX_DIGITS, _SHORT_CODE = 1e6, 1e5, 1e4
_ROWS_WITHOUT_REPEAT = 50


def is_identifier(table: RawTable, column: int) -> bool:
    """Whether a column is one beyond doubt: it is named so, and holds text or distinct whole numbers."""
    cells = table.values[: table.n_train, column]
    return _has_id_name(table, column) and (np.isinf(cells).mean() > 0.5 or _distinct_share(cells) == 1)


def refuse_likely_identifiers(table: RawTable, features: list[int], kept: set[int]) -> None:
    """Ask about features whose whole numbers may name the rows."""
    values = table.values[: table.n_train]
    whole, distinct = whole_and_distinct(values)
    varied = whole & (distinct >= _MOSTLY * min(len(values), HEAD)) & (len(values) >= _LEAST_ROWS)
    are_counts = varied[features].sum() > max(2, len(features) / 2)  # when most columns are so, they are measurements
    for k in (k for k in features if whole[k] and k not in kept):
        suspect = _has_id_name(table, k) or _names_subjects(table.names[k], values[:, k])
        if varied[k] and not suspect:
            expected_here = k == features[0] or not table.names[k] or bool(_ID_WORD.search(table.names[k]))
            suspect = _counts_rows(values[:, k]) or (not are_counts and _are_codes(values[:, k], expected_here))
        if suspect:
            raise ValueError(
                f"{table.describe(k)} looks like an identifier, not a feature; "
                f"say which with --drop {k + 1} or --keep {k + 1}"
            )


def _names_subjects(name: str, cells: NDArray) -> bool:
    """Whether whole numbers name subjects that have several rows each, by the column's name or by its runs."""
    if SUBJECT_NAME.fullmatch(name):
        return len(pd.unique(cells)) > _FEW_SUBJECTS
    starts = np.flatnonzero(np.diff(cells, prepend=np.nan))
    heads = cells[starts]  # the value of each run of equal cells
    if not _MANY_GROUPS <= len(starts) <= _MOSTLY * len(cells) or _distinct_share(heads) < 1:
        return False
    lengths = np.diff(starts, append=len(cells))
    # A file sorted by age has runs of unequal lengths, and a coordinate of a grid has long ones.
    is_regular = np.ptp(lengths[:-1]) == 0 and 2 * lengths[0] < len(heads) and _counts_rows(heads)
    return bool(is_regular or _ID_WORD.search(name) or _are_codes(heads, expected_here=False))


def _counts_rows(cells: NDArray) -> bool:
    """Whether these are the row numbers in any order, or rise from each row to the next."""
    in_sequence = np.ptp(cells) == len(cells) - 1 or np.all(np.diff(cells[:HEAD]) > 0)
    return bool(in_sequence and _distinct_share(cells) == 1)


def _are_codes(cells: NDArray, expected_here: bool) -> bool:
    """Whether whole numbers are like arbitrary codes. Less is asked of them where an identifier is expected."""
    cells = cells[~np.isnan(cells)]
    share = _distinct_share(cells)
    if share < _MOSTLY or cells.min() < 0 or np.mean(cells % 10 == 0) > 0.5:  # amounts are rounded, codes are not
        return False
    if expected_here:
        return bool(np.median(cells) >= _SHORT_CODE or (share == 1 and len(cells) >= _ROWS_WITHOUT_REPEAT))
    return bool(np.median(cells) >= _LONG_CODE or _SIX_DIGITS <= cells.min() <= cells.max() < _LONG_CODE)


def _has_id_name(table: RawTable, column: int) -> bool:
    if name := table.names[column]:
        return bool(_ID_NAME.fullmatch(name))
    return column == 0 and not table.typed and any(table.names)  # as R and pandas write their row names


def _distinct_share(cells: NDArray) -> float:
    """The share of distinct values in a column of whole numbers; 0 for any other column."""
    cells = cells[~np.isnan(cells)]
    if len(cells) == 0 or not np.isfinite(cells).all() or np.any(cells % 1):
        return 0
    return len(pd.unique(cells)) / len(cells)
