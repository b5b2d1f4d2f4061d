"""From the cells of a table to a data set: classes or targets, indicator columns, and missing cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pinsvm_cvx.data.datasets import Dataset, Gaps
from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.columns import roles
from pinsvm_cvx.data.files.identifiers import SUBJECT_NAME
from pinsvm_cvx.data.files.table import Options, RawTable, each_distinct, is_number, listed, quoted, whole_and_distinct

_BLOCK_ROWS = 1000  # that are copied at a time
_LONGEST_LABEL = 200  # characters; NumPy gives every label the room of the longest
_HEADER_ROWS = 10  # text in a column of numbers is likely a header only this near the top
_MOST_LEVELS = 100  # of a text feature
_FEW_LEVELS = 10  # of a nominal attribute, which are then no identifiers even if none recurs
# How programs write a whole number: 1, +1, 1.0 or 1.000e+00. Any other spelling, such as 01 or 1e2, may be a code.
_PLAIN_NUMBER = re.compile(r"[-+−]?((0|[1-9]\d*)([.,]0*)?(e[-+]?0+)?|\d[.,]\d+e\+\d\d+)", re.ASCII | re.IGNORECASE)
# A number with a currency sign before it or a unit after it.
_QUANTITY = re.compile(r"([^-+−\w\s<>≤≥=]?)\s*[-+−]?\d[\d.,]*\s*(\D*)")
_REMARK_NAME = re.compile(r"(?i)(remark|note|comment|description)s?")


def to_dataset(name: str, table: RawTable, options: Options) -> Dataset:
    notes = list(table.notes)
    label, features = roles(table, options, notes)
    class_column = None if options.task == "regression" else label
    spelling = options.spelling or ("exact" if table.typed else None)
    texts = _text_columns(table, class_column, features, options, spelling, notes)

    if label is None:
        unlabelled = np.zeros(len(table.values), bool)
    elif class_column is not None and spelling == "exact":  # NA may then be a class
        unlabelled = texts[label] == ""
    else:
        unlabelled = np.isnan(table.values[:, label])
    rows = _complete_rows(table, label, features, unlabelled, options.missing, notes)
    m = int(np.searchsorted(rows, table.n_train or len(table.values)))  # the first m of them are the training part
    if m == 0 or (table.n_train and m == len(rows)):
        raise ValueError("every row has a missing cell; fill them with --missing median")

    if label is None:
        y = np.ones(len(rows), dtype=int)
    elif class_column is None:
        y = _targets(table, label, rows)
    else:
        y = _classes(table, label, rows, texts[label][rows], spelling, options, notes)

    names: list[str] = []
    gaps = None
    if table.sparse is None:
        categories = {
            k: _categories(table, k, rows, m, texts[k][rows], spelling, notes) for k in features if k in texts
        }
        X, names = _feature_matrix(table, rows, features, categories)
        if (holes := np.isnan(X)).any():
            gaps = Gaps(options.missing, holes[:m], holes[m:] if table.n_train else None)
    else:
        X = _sparse_features(table, rows, notes)
    X, y, X_test, y_test = (X[:m], y[:m], X[m:], y[m:]) if table.n_train else (X, y, None, None)
    is_continuous = options.task == "regression"
    return Dataset(name, X, y, X_test, y_test, tuple(names), tuple(notes), gaps, is_continuous).filled()


def _text_columns(
    table: RawTable,
    class_column: int | None,
    features: list[int],
    options: Options,
    spelling: str | None,
    notes: list[str],
) -> dict[int, NDArray]:
    """The cells, as they are written, of the classes and of each feature that holds categories."""
    has_text = np.isinf(table.values).any(axis=0)
    text_features = [k for k in features if has_text[k] or k in table.levels]
    wanted = text_features if class_column is None else [*text_features, class_column]
    texts = dict(zip(wanted, table.written(wanted).T, strict=True)) if wanted else {}
    if class_column is not None and table.check_header:
        table.check_header(class_column, texts[class_column][: table.n_train])
    kept = {table.find(column) for column in options.keep}
    for k in text_features:
        _check_categories(table, k, texts[k], k in kept)
    return texts | _padded_codes(table, [k for k in features if k not in texts], spelling, notes)


def _padded_codes(table: RawTable, numeric: list[int], spelling: str | None, notes: list[str]) -> dict[int, NDArray]:
    """The cells of each feature in which 01 and 1 are to be different categories. Without `spelling`, it asks."""
    is_whole, _ = whole_and_distinct(table.values)
    whole = [k for k in numeric if is_whole[k]]
    codes = {}
    if whole and table.has_leading_zeros():
        for k, cells in zip(whole, table.written(whole).T, strict=True):
            digits = [cell for cell in pd.unique(cells) if cell.isdecimal()]
            if len({cell.lstrip("0") for cell in digits}) < len(digits):
                rows = np.flatnonzero(np.isfinite(table.values[:, k]))
                _respelt(table, k, rows, cells[rows], spelling, "value", notes)  # to ask, or to note the merger
                codes[k] = cells
    return codes if spelling == "exact" else {}


def _targets(table: RawTable, column: int, rows: NDArray) -> NDArray:
    y = table.values[rows, column]
    if np.isinf(y).any():
        raise _not_a_number(table, rows[np.isinf(y).argmax()], column, "; choose the column of targets with --label")
    return y


def _sparse_features(table: RawTable, rows: NDArray, notes: list[str]) -> Any:
    """The rows of a sparse file. They are made dense if most of their entries are not zero."""
    first_column = 0
    if table.indexed:
        if np.any(table.sparse.indices == 0):
            notes.append("feature indices count from 0")
        else:
            first_column = 1
    X = table.sparse[rows, first_column:]
    return X.toarray() if 2 * X.nnz > X.shape[0] * X.shape[1] else X


def _complete_rows(
    table: RawTable, label: int | None, features: list[int], unlabelled: NDArray, missing: str, notes: list[str]
) -> NDArray:
    """The rows that stay, given what is to become of missing cells."""
    holes = np.isnan(table.values).take(features, axis=1)
    incomplete = unlabelled | holes.any(axis=1)
    if missing == "drop" and incomplete.any():
        notes.append(
            f"rows with missing cells are dropped: {incomplete.sum():,}, from {table.place(incomplete.argmax())}"
        )
        return np.flatnonzero(~incomplete)
    if label is not None and unlabelled.any():
        raise table.fault(
            int(unlabelled.argmax()), label, "the label is missing; leave such rows out with --missing drop"
        )
    if incomplete.any():
        if missing == "error":
            row, k = divmod(int(holes.argmax()), len(features))
            problem = f"the value is missing ({holes.sum():,} in all); use --missing drop, median or mean"
            raise table.fault(row, features[k], problem)
        notes.append(f"missing cells are filled with the training rows' {missing}: {holes.sum():,}")
    return np.arange(len(holes))


def _not_a_number(table: RawTable, row: int, column: int, advice: str = "") -> ValueError:
    cell = table.written([column])[row, 0]
    problem = "is not a number" + advice
    if re.fullmatch(r"(?i)[-+]?(inf(inity)?|[\d.,]+e\+?\d{3,})", cell):
        problem = "is not finite"
    elif is_number(cell):
        problem = "has another decimal mark than the other rows; correct it, or give the mark with --decimal"
    elif row < _HEADER_ROWS and table.check_header and not any(table.names):
        problem += "; if the file has column names, give their line with --header"
    return table.fault(row, column, f"{quoted(cell)} {problem}")


def _check_categories(table: RawTable, column: int, cells: NDArray, kept: bool) -> None:
    """Refuse a column with text in it, unless it has a few values that recur."""
    values, option = table.values[:, column], column + 1
    row = int(np.isinf(values).argmax())  # the first with text
    present = ~np.isnan(values)
    levels = pd.unique(cells[present])
    is_nominal = column in table.levels
    if is_nominal and (kept or len(levels) <= max(_FEW_LEVELS, present.sum() / 2)):
        return
    are_few = len(levels) <= min(_MOST_LEVELS, (present.sum() + 1) / 2)

    # The text is more likely a slip among numbers if half of a few values are numbers, or a tenth of many.
    numbers = len(pd.unique(cells[np.isfinite(values)]))
    is_numeric = numbers >= len(levels) / (2 if are_few else 10) or is_number(cells[row])
    if is_numeric and not is_nominal and not (are_few and kept):
        advice = f"; if the column holds categories, give --keep {option}" if are_few else ""
        raise _not_a_number(table, row, column, f"; correct it, or give --drop {option}{advice}")
    if kept:
        return

    name = table.names[column]
    names_subjects = len(levels) > _FEW_LEVELS and SUBJECT_NAME.fullmatch(name)
    if _have_one_unit(levels[:_MOST_LEVELS]):
        problem = "is a number with a unit; remove the unit"
    elif not are_few or names_subjects or present.mean() < 0.5 or _REMARK_NAME.fullmatch(name):
        problem = f"is text that looks like a remark or an identifier; give --label {option} if it is the class"
    else:
        return
    advice = f"--drop {option} to leave the column out, or --keep {option} for an indicator of each value"
    raise table.fault(row, column, f"{quoted(cells[row])} {problem}, or give {advice}")


def _have_one_unit(cells: NDArray) -> bool:
    """Whether all the cells are numbers, and those that have a unit have the same."""
    units = {match and match.groups() for match in map(_QUANTITY.fullmatch, cells)}
    return None not in units and len(units - {("", "")}) == 1


def _categories(
    table: RawTable, column: int, rows: NDArray, m: int, cells: NDArray, spelling: str | None, notes: list[str]
) -> tuple[list[str], NDArray]:
    """The values of a text feature, and each row's place among them: −1 if no training row has its value."""
    present = ~np.isnan(table.values[rows, column])
    cells = cells.copy()
    cells[present] = _respelt(table, column, rows[present], cells[present], spelling, "value", notes)
    levels = table.levels.get(column) or sorted(set(cells[:m][present[:m]]))
    codes = pd.Index(levels).get_indexer(cells)
    notes.append(f"{table.describe(column)} becomes an indicator column for each of {listed(levels)}")
    if new := sorted(set(cells[present & (codes < 0)])):
        notes.append(f"{table.describe(column)} has values in the test part only, with no indicator: {listed(new)}")
    return levels, codes


def _feature_matrix(
    table: RawTable, rows: NDArray, features: list[int], categories: dict[int, tuple[list[str], NDArray]]
) -> tuple[NDArray, list[str]]:
    """The features and their names. `table.values` may be overwritten. A missing cell's indicators are all missing."""
    widths = [len(categories[k][0]) if k in categories else 1 for k in features]
    limits.check(len(rows) * sum(widths), limits.CELLS, "cells, with its indicator columns")
    columns, shape = np.repeat(features, widths), (len(rows), sum(widths))
    # Where X fits, it is written over the table from the top down, which spares a large file a second copy.
    fits = shape[1] <= table.values.shape[1]
    X = table.values.ravel()[: np.prod(shape)].reshape(shape) if fits else np.empty(shape)
    for at in range(0, len(rows), _BLOCK_ROWS):
        X[at : at + _BLOCK_ROWS] = table.values[rows[at : at + _BLOCK_ROWS]].take(columns, axis=1)
    names: list[str] = []
    for k in features:
        name = table.names[k] or f"column {k + 1}"
        if k in categories:
            levels, codes = categories[k]
            block = X[:, len(names) : len(names) + len(levels)]
            block[:] = np.where(np.isnan(block), np.nan, codes[:, None] == np.arange(len(levels)))
            names += [f"{name}={level}" for level in levels]
        else:
            names.append(name)
    return X, names


def _respelt(
    table: RawTable, column: int, rows: NDArray, cells: NDArray, spelling: str | None, noun: str, notes: list[str]
) -> NDArray:
    """The cells, with those that differ only in case, a final full stop or the form of a number spelt alike."""
    if spelling == "exact":
        return cells
    counts = Counter(cells)
    value_of = dict(zip(cells, table.values[rows, column].tolist(), strict=True))

    def tidied(cell: str) -> str:
        return " ".join(unicodedata.normalize("NFC", cell).removesuffix(".").split())

    def meaning(cell: str) -> Hashable:
        return value_of[cell] if np.isfinite(value_of[cell]) else tidied(cell).casefold()

    usual: dict[Hashable, str] = {}
    for cell, _ in counts.most_common():
        usual.setdefault(meaning(cell), cell)
    for cell in counts:
        if cell != (same := usual[meaning(cell)]):
            # Case may carry meaning (AA, Aa, aa). Labels that come to two classes without it are taken for a slip.
            # A feature may have any number of values, so there only a full stop or a space is.
            is_slip = len(usual) == 2 and (noun == "label" or tidied(cell) == tidied(same))
            if is_number(cell):
                is_slip = all(map(_PLAIN_NUMBER.fullmatch, (cell, same)))
            if spelling is None and not is_slip:
                problem = f"may or may not be {quoted(same)}; say which with --spelling merge or --spelling exact"
                raise table.fault(rows[np.argmax(cells == cell)], column, f"the {noun} {quoted(cell)} {problem}")
            notes.append(f"the {noun} {quoted(cell)} is read as {quoted(same)}")
    return each_distinct(lambda cell: usual[meaning(cell)], cells)


def _classes(
    table: RawTable,
    column: int,
    rows: NDArray,
    cells: NDArray,
    spelling: str | None,
    options: Options,
    notes: list[str],
) -> NDArray:
    """The labels: integers if each class is a different one, else text."""

    def refuse(wrong: Any, problem: str) -> None:
        if np.any(wrong):
            at = np.argmax(wrong)
            raise table.fault(rows[at], column, f"the label {quoted(cells[at])} {problem}")

    values = table.values[rows, column]
    numbers = np.where(np.isfinite(values), values, 0)
    if column not in table.levels:
        advice = "choose the column with --label. Real values are targets for a regressor"
        refuse(numbers % 1 > 0, f"is not a class, which is text or a whole number; {advice}")
    # From 2^53 on, a float no longer holds every whole number.
    refuse(abs(numbers) >= 2**53, "has too many digits for a class; choose the column with --label")
    refuse(each_distinct(len, cells, int) > _LONGEST_LABEL, f"is longer than {_LONGEST_LABEL} characters; give --label")
    cells = _respelt(table, column, rows, cells, spelling, "label", notes)
    codes, classes = pd.factorize(cells)
    if options.task != "detection":
        refuse(len(classes) < 2, "is the only class; two are needed, so choose another --label")
    if len(classes) > 2 and not (options.spelling or column in table.levels or table.indexed):
        advice = "correct it, choose another --label, or accept it with --spelling exact"
        refuse(np.bincount(codes)[codes] == 1, f"occurs once only; {advice}")
    are_integers = np.isfinite(values).all() and not np.any(numbers % 1) and len(pd.unique(values)) == len(classes)
    return values.astype(np.int64) if are_integers else classes.astype(str)[codes]
