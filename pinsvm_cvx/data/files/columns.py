"""From the rows of a table to a data set: which column is what, and what becomes of missing cells."""

import re

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.data.datasets import Dataset, Gaps
from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.cells import is_missing, is_number, number, quoted
from pinsvm_cvx.data.files.labels import class_count, classes
from pinsvm_cvx.data.files.layout import Layout, rows
from pinsvm_cvx.data.files.parsing import parse

Column = str | int

_LABEL_NAMES = {"label", "labels", "class", "target"}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row|no\.?|#|unnamed: 0)|.*[a-z]I[dD]")
_FEW_CLASSES = 5


def read_table(
    name: str,
    lines: list[str],
    layout: Layout,
    label: Column | None,
    drop: list[Column],
    keep: list[Column],
    missing: str,
    spelling: str | None,
) -> Dataset:
    width = len(layout.names)
    limits.check((len(lines) - layout.first[0] + 1) * width, limits.CELLS, "cells")
    notes = list(layout.notes)
    dropped, kept = ({_find(column, layout) for column in columns} for columns in (drop, keep))
    target = _named_label(layout, dropped) if label is None else _find(label, layout)
    if target in dropped:
        raise ValueError(f"{layout.describe(target)} is both the label and dropped")
    for k in range(width):
        if k not in {target, *dropped, *kept} and not layout.numeric[k] and _ID_NAME.fullmatch(layout.names[k]):
            dropped.add(k)
            notes.append(f"{layout.describe(k)} is an identifier and is left out")
    used = [k for k in range(width) if k not in dropped]
    if len(used) < 2:
        raise ValueError("a label and at least one feature are needed, but fewer than two columns are left")

    candidates = [used[0], used[-1]] if target is None else [target]
    values, as_text, line_of = parse(lines, layout, used, candidates)
    texts = dict(zip(candidates, as_text, strict=True))
    if target is None:
        target = _likely_label(layout, texts)
    if label is None and (len(candidates) > 1 or target != used[-1]):  # a column named "class" may be a feature
        notes.append(f"the labels are taken from {layout.describe(target)}")
    labels = texts[target]
    _check_header(layout, target, labels)
    features = [k for k in used if k != target]
    _refuse_text(lines, layout, values, features, line_of)
    features = _without_idle_columns(layout, values, features, kept, notes)
    X = values.take(features, axis=1)
    del values

    absent = {cell for cell in set(labels) if not cell or (spelling != "exact" and is_missing(cell))}
    unlabelled = np.array([cell in absent for cell in labels])
    holes = np.isnan(X)
    gaps = None
    incomplete = unlabelled | holes.any(axis=1)
    if missing == "drop" and incomplete.any():
        if incomplete.all():
            raise ValueError("every row has a missing cell; fill them with --missing median")
        notes.append(f"rows with missing cells are dropped: {incomplete.sum():,}, from line {line_of[incomplete][0]}")
        X, line_of, labels = X[~incomplete], line_of[~incomplete], [labels[i] for i in np.flatnonzero(~incomplete)]
    elif unlabelled.any():
        place = f"line {line_of[unlabelled][0]}, {layout.describe(target)}"
        raise ValueError(f"{place}: the label is missing; leave such rows out with --missing drop")
    elif holes.any():
        if missing == "error":
            i, j = np.unravel_index(holes.argmax(), holes.shape)
            raise ValueError(
                f"line {line_of[i]}, {layout.describe(features[j])}: the value is missing ({holes.sum():,} in all); "
                "use --missing drop, median or mean"
            )
        gaps = Gaps(missing, holes)
        notes.append(f"missing cells are filled with the training rows' {missing}: {holes.sum():,}")

    y, merged = classes(labels, line_of, layout.describe(target), layout.decimal, spelling)
    feature_names = tuple(layout.names[k] or f"column {k + 1}" for k in features)
    return Dataset(name, X, y, features=feature_names, notes=(*notes, *merged), gaps=gaps).filled()


def _find(column: Column, layout: Layout) -> int:
    """The index of a column given by name, or by a number counted from 1 or from the end."""
    names, wanted = layout.names, str(column).strip()
    matches = [k for k, name in enumerate(names) if name == wanted and isinstance(column, str)]
    if not matches and re.fullmatch(r"-?\d+", wanted):
        if not 1 <= abs(int(wanted)) <= len(names):
            raise ValueError(f"there is no column {wanted}; they count from 1 to {len(names)}")
        return int(wanted) - 1 if int(wanted) > 0 else len(names) + int(wanted)
    matches = matches or [k for k, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if len(matches) > 1:
        raise ValueError(f"columns {matches[0] + 1} and {matches[1] + 1} are both {quoted(wanted)}; give its number")
    if not matches:
        known = ", ".join(map(quoted, names[:12])) + (", …" if len(names) > 12 else "")
        hint = f"the columns are {known}" if any(names) else "no header was found, so give its number"
        raise ValueError(f"there is no column {quoted(wanted)}; {hint}")
    return matches[0]


def _named_label(layout: Layout, dropped: set[int]) -> int | None:
    names = {k: name.casefold() for k, name in enumerate(layout.names) if k not in dropped}
    matches = [k for k, name in names.items() if name in _LABEL_NAMES]
    if not matches and "x" not in names.values():  # beside x, y is a coordinate
        matches = [k for k, name in names.items() if name == "y"]
    if len(matches) > 1:
        raise _label_in_doubt(layout, *matches[:2])
    return matches[0] if matches else None


def _likely_label(layout: Layout, texts: dict[int, list[str]]) -> int:
    """The last column, as is the custom, unless the first is as likely."""
    first, last = texts
    in_first, in_last = (class_count(cells, layout.decimal) for cells in texts.values())
    if in_first == np.inf:
        return last
    if not layout.numeric[first]:
        if in_last == np.inf:
            return first
    elif not layout.numeric[last] or in_first > max(in_last, _FEW_CLASSES) or in_first == 1:
        return last
    raise _label_in_doubt(layout, first, last)


def _label_in_doubt(layout: Layout, one: int, other: int) -> ValueError:
    return ValueError(
        f"the labels could be in {layout.describe(one)} or {layout.describe(other)}; "
        f"say which with --label {one + 1} or --label {other + 1}"
    )


def _check_header(layout: Layout, target: int, labels: list[str]) -> None:
    """A header can be numbers, such as the 0, 1, 2 that pandas writes; a spoilt first row can be text."""
    if layout.header_given:
        return
    if layout.header:
        line, name = layout.header, layout.names[target]
        if name in labels and name.casefold() not in {"y", *_LABEL_NAMES}:
            raise ValueError(
                f"line {line} has the label {quoted(name)} but no numbers; correct it, or give --header {line}"
            )
        return
    line, cells = layout.first
    counts_columns = len(cells) > 3 and cells in (list(map(str, range(k, k + len(cells)))) for k in (0, 1))
    if counts_columns or (labels.count(labels[0]) == 1 and 2 < len(set(labels)) <= len(labels) / 2 + 1):
        raise ValueError(f"line {line} could be a header or data; say which with --header {line} or --header 0")


def _refuse_text(lines: list[str], layout: Layout, values: NDArray, features: list[int], line_of: NDArray) -> None:
    faulty = np.isinf(values)[:, features]
    if not faulty.any():
        return
    i, j = np.unravel_index(faulty.argmax(), faulty.shape)
    k = features[j]
    below = rows(lines, layout.sep, line_of[i])
    line, cells = next(row for row in below if layout.numeric[k] or number(row[1][k], layout.decimal) is None)
    if not layout.numeric[k]:
        problem = f"is text; code the column as numbers, or give --drop {k + 1} or --label {k + 1}"
    elif number(cells[k], layout.decimal) is not None:
        problem = "is not finite"
    elif is_number(cells[k]):
        problem = "has another decimal mark than the rows above; correct it, or give the mark with --decimal"
    else:
        problem = "is not a number"
        if not (layout.header or layout.header_given) and i < 10:
            problem += "; if the file has column names, give their line with --header"
    raise ValueError(f"line {line}, {layout.describe(k)}: {quoted(cells[k])} {problem}")


def _without_idle_columns(
    layout: Layout, values: NDArray, features: list[int], kept: set[int], notes: list[str]
) -> list[int]:
    """Leave out spacer columns and identifiers, which would otherwise be learnt from."""
    empty = np.isnan(values).all(axis=0)
    head = values[:1000]
    counts_rows = np.all(head[1:] == head[:-1] + 1, axis=0) & np.isfinite(head[0]) & (len(values) >= 10)
    useful = []
    for k in features:
        name, column = layout.names[k], values[:, k]
        named_so = bool(_ID_NAME.fullmatch(name)) or (k == 0 and not name and any(layout.names))
        if empty[k]:
            if name:
                raise ValueError(f"{layout.describe(k)} has no values; leave it out with --drop {k + 1}")
        elif k in kept or not (named_so or counts_rows[k]) or np.any(column % 1 > 0):
            useful.append(k)
        elif named_so and len(np.unique(column)) == len(column):
            notes.append(f"{layout.describe(k)} is an identifier and is left out; --keep {k + 1} would use it")
        else:
            raise ValueError(
                f"{layout.describe(k)} looks like an identifier, not a feature; "
                f"say which with --drop {k + 1} or --keep {k + 1}"
            )
    if not useful:
        raise ValueError("no feature column is left beside the label")
    return useful
