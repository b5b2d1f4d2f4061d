"""LIBSVM's sparse format, a label and then index:value pairs, through scikit-learn."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.table import Options, RawTable, as_text, quoted

_SEARCHED_LINES, _JUDGED_ROWS = 1000, 20  # the format is told from so many rows, among so many lines
# The start of a row: a label or several, any query id, and a first index:value.
_ROW = re.compile(r"\s*([^\s,;]+|\d+(,\d+)+)\s+(qid:\d+\s+)?\d+:[^\s,;:]+(\s+\S+:|\s*#|\s*$)")
_KERNEL = (
    "this is LIBSVM's layout of a precomputed kernel, in which index 0 is the row's serial number and not a feature; "
    "give the features, or pass the kernel matrix in Python with kernel='precomputed'"
)


def matches(lines: list[str]) -> bool:
    """Whether most of the first lines that hold more than a label start as LIBSVM rows do."""
    rows = (line for line in lines[:_SEARCHED_LINES] if _is_row(line) and len(line.split(maxsplit=1)) > 1)
    head = list(islice(rows, _JUDGED_ROWS))
    return 2 * sum(bool(_ROW.match(line)) for line in head) > len(head)


def read(lines: list[str], options: Options) -> RawTable:
    options.refuse("a LIBSVM file", "label", "drop", "keep", "decimal", "header", "sheet")
    line_of = [k for k, line in enumerate(lines, 1) if _is_row(line)]
    rows = [lines[k - 1] for k in line_of]
    if (loaded := _load(rows)) is None:
        at = _first_faulty(rows)
        raise _fault(line_of[at], rows[at])
    X, y = loaded
    limits.check(X.shape[1] - 1, limits.SPARSE_FEATURES, "features")
    if _are_serials(X[:, 0].toarray().ravel(), X.shape[1] - 1):
        raise ValueError(f"{_KERNEL}. If index 0 is a feature, write the indices from 1")
    labels = y[:, None]
    return RawTable(
        names=[""],
        values=labels,
        written=lambda _: as_text(labels),
        place=lambda row: f"line {line_of[row]}",
        notes=["read as LIBSVM"],
        typed=True,
        label=0,
        sparse=X,
        indexed=True,
    )


def _are_serials(cells: NDArray, width: int) -> bool:
    """Whether index 0 holds distinct whole numbers that fit a kernel matrix of this width, or that count the rows."""
    m = len(cells)
    if len(set(cells)) < m or np.any(cells % 1) or cells.min() < 0:
        return False
    if cells.min() >= 1 and cells.max() <= max(width, m):
        return True
    in_sequence = np.ptp(cells) == m - 1 or np.all(np.diff(cells) > 0)
    # A few distinct numbers may be a feature by chance, so the weaker signs need more rows.
    return bool((m >= 10 and (in_sequence or cells.max() <= width)) or (m >= 4 and m == width))


def _is_row(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _load(rows: list[str]) -> tuple[Any, Any] | None:
    """X and y, or None if some row is faulty."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO("".join(rows).encode()), zero_based=True)
    except (ValueError, OverflowError):
        return None
    return (X, y) if np.isfinite(X.data).all() and np.isfinite(y).all() else None


def _first_faulty(rows: list[str]) -> int:
    """By halving, since scikit-learn's errors name no line."""
    if (half := len(rows) // 2) == 0:
        return 0
    return _first_faulty(rows[:half]) if _load(rows[:half]) is None else half + _first_faulty(rows[half:])


def _fault(number: int, line: str) -> ValueError:
    """Name the first field of the line that cannot follow the one before it."""
    fields = line.partition("#")[0].split()
    pairs = (" ".join([fields[0], *fields[max(1, k - 1) : k + 1]]) for k in range(len(fields)))
    k = next((k for k, pair in enumerate(pairs) if _load([pair]) is None), 0)
    if fields[k] == "0:?":  # a test row of a precomputed kernel, which needs no serial number
        problem = _KERNEL
    elif k > 0:
        problem = f"{quoted(fields[k])} is not index:value, with a finite value and an index above the one before"
    else:
        problem = f"{quoted(fields[0])} is not a numeric label"
        problem += "; several labels for one row are not read" if "," in fields[0] else ""
    return ValueError(f"line {number}, column {k + 1}: {problem}")
