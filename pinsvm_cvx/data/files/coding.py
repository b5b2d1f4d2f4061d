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
from pinsvm_cvx.data.files.columns import SUBJECT_NAME, roles, whole_columns
from pinsvm_cvx.data.files.table import Options, Table, each_distinct, is_number, listed, quoted

_BLOCK_ROWS, _LONGEST_LABEL = 1000, 200
_MOST_LEVELS = 100  # of a text feature
_FEW_LEVELS = 10  # of a nominal attribute, which are then no identifiers even if none recurs
# How programs write a whole number: 1, +1, 1.0 or 1.000e+00. Any other spelling, such as 01 or 1e2, may be a code.
_PLAIN_NUMBER = re.compile(r"[-+−]?((0|[1-9]\d*)([.,]0*)?(e[-+]?0+)?|\d[.,]\d+e\+\d\d+)", re.ASCII | re.IGNORECASE)
_QUANTITY = re.compile(r"([^-+−\w\s<>≤≥=]?)\s*[-+−]?\d[\d.,]*\s*(\D*)")
_REMARK_NAME = re.compile(r"(?i)(remark|note|comment|description)s?")


def to_dataset(name: str, table: Table, options: Options) -> Dataset:
    notes = list(table.notes)
    label, features = roles(table, options, notes)
    not_numbers = np.isinf(table.values).any(axis=0)
    text_features = [k for k in features if not_numbers[k] or k in table.levels]
    classes = [] if label is None or options.task == "regression" else [label]
    wanted = text_features + classes
    texts = dict(zip(wanted, table.written(wanted).T, strict=True)) if wanted else {}
    spelling = options.spelling or ("exact" if table.typed else None)
    if classes and table.check_header:
        table.check_header(classes[0], texts[classes[0]][: table.n_train])
    kept = {table.find(column) for column in options.keep}
    for k in text_features:
        _check_categories(table, k, texts[k], k in kept)
    codes = _padded_codes(table, [k for k in features if k not in text_features], spelling, notes)
    text_features, texts = sorted([*text_features, *codes]), texts | codes

    unlabelled = np.zeros(len(table.values), bool) if label is None else np.isnan(table.values[:, label])
    if classes and spelling == "exact":  # NA may then be a class
        unlabelled = texts[classes[0]] == ""
    rows = _complete_rows(table, label, features, unlabelled, options.missing, notes)
    m = int(np.searchsorted(rows, table.n_train or len(table.values)))
    if not m or (table.n_train and m == len(rows)):
        raise ValueError("every row has a missing cell; fill them with --missing median")
    if label is None:
        y = np.ones(len(rows), dtype=int)
    elif classes:
        y = _classes(table, label, rows, texts[label][rows], spelling, options, notes)
    elif np.isinf(y := table.values[rows, label]).any():
        raise _not_a_number(table, rows[np.isinf(y).argmax()], label, "; choose the column of targets with --label")

    names: list[str] = []
    gaps = None
    if table.sparse is None:
        categories = {k: _categories(table, k, rows, m, texts[k][rows], spelling, notes) for k in text_features}
        X, names = _feature_matrix(table, rows, features, categories)
        if (holes := np.isnan(X)).any():
            gaps = Gaps(options.missing, holes[:m], holes[m:] if table.n_train else None)
    else:
        from_zero = not table.indexed or np.any(table.sparse.indices == 0)
        notes += ["feature indices count from 0"] if table.indexed and from_zero else []
        X = table.sparse[rows, 0 if from_zero else 1 :]
        X = X.toarray() if 2 * X.nnz > X.shape[0] * X.shape[1] else X
    X, y, X_test, y_test = (X[:m], y[:m], X[m:], y[m:]) if table.n_train else (X, y, None, None)
    return Dataset(name, X, y, X_test, y_test, tuple(names), tuple(notes), gaps, options.task == "regression").filled()


def _padded_codes(table: Table, numeric: list[int], spelling: str | None, notes: list[str]) -> dict[int, NDArray]:
    """The cells of each feature in which 01 and 1 are to be different categories. Without `spelling` it is asked."""
    whole, codes = whole_columns(table, numeric), {}
    if whole and table.has_leading_zeros():
        for k, cells in zip(whole, table.written(whole).T, strict=True):
            digits = [cell for cell in pd.unique(cells) if cell.isdecimal()]
            if len({cell.lstrip("0") for cell in digits}) < len(digits):
                rows = np.flatnonzero(np.isfinite(table.values[:, k]))
                _respelt(table, k, rows, cells[rows], spelling, "value", notes)
                codes[k] = cells
    return codes if spelling == "exact" else {}


def _complete_rows(
    table: Table, label: int | None, features: list[int], unlabelled: NDArray, missing: str, notes: list[str]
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


def _not_a_number(table: Table, row: int, column: int, advice: str = "") -> ValueError:
    cell = table.written([column])[row, 0]
    problem = "is not a number" + advice
    if re.fullmatch(r"(?i)[-+]?(inf(inity)?|[\d.,]+e\+?\d{3,})", cell):
        problem = "is not finite"
    elif is_number(cell):
        problem = "has another decimal mark than the other rows; correct it, or give the mark with --decimal"
    elif row < 10 and table.check_header and not any(table.names):
        problem += "; if the file has column names, give their line with --header"
    return table.fault(row, column, f"{quoted(cell)} {problem}")


def _check_categories(table: Table, column: int, cells: NDArray, kept: bool) -> None:
    """Refuse a column with text in it, unless it has a few values that recur."""
    values, option = table.values[:, column], column + 1
    row, present = int(np.isinf(values).argmax()), ~np.isnan(values)
    levels = pd.unique(cells[present])
    few = len(levels) <= min(_MOST_LEVELS, (present.sum() + 1) / 2)
    if column in table.levels and (kept or len(levels) <= max(_FEW_LEVELS, present.sum() / 2)):
        return
    numbers = len(pd.unique(cells[np.isfinite(values)]))
    if column not in table.levels and (numbers >= len(levels) / (2 if few else 10) or is_number(cells[row])):
        if not (few and kept):
            advice = f"; if the column holds categories, give --keep {option}" if few else ""
            raise _not_a_number(table, row, column, f"; correct it, or give --drop {option}{advice}")
    elif not kept:
        units = {match and match.groups() for match in map(_QUANTITY.fullmatch, levels[:_MOST_LEVELS])}
        names_subjects = len(levels) > _FEW_LEVELS and SUBJECT_NAME.fullmatch(table.names[column])
        if None not in units and len(units - {("", "")}) == 1:
            problem = "is a number with a unit; remove the unit"
        elif not few or names_subjects or present.mean() < 0.5 or _REMARK_NAME.fullmatch(table.names[column]):
            problem = f"is text that looks like a remark or an identifier; give --label {option} if it is the class"
        else:
            return
        advice = f"--drop {option} to leave the column out, or --keep {option} for an indicator of each value"
        raise table.fault(row, column, f"{quoted(cells[row])} {problem}, or give {advice}")


def _categories(
    table: Table, column: int, rows: NDArray, m: int, cells: NDArray, spelling: str | None, notes: list[str]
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
    table: Table, rows: NDArray, features: list[int], categories: dict[int, tuple[list[str], NDArray]]
) -> tuple[NDArray, list[str]]:
    """The features with their names, which uses up the table. The indicators of a missing cell are all missing."""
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
        names += [f"{name}={level}" for level in categories[k][0]] if k in categories else [name]
    return X, names


def _respelt(
    table: Table, column: int, rows: NDArray, cells: NDArray, spelling: str | None, noun: str, notes: list[str]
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
            # Case may carry meaning (AA, Aa, aa). Two classes are a sign of a slip, but a feature has any number.
            is_slip = len(usual) == 2 and (noun == "label" or tidied(cell) == tidied(same))
            if is_number(cell):
                is_slip = all(map(_PLAIN_NUMBER.fullmatch, (cell, same)))
            if spelling is None and not is_slip:
                problem = f"may or may not be {quoted(same)}; say which with --spelling merge or --spelling exact"
                raise table.fault(rows[np.argmax(cells == cell)], column, f"the {noun} {quoted(cell)} {problem}")
            notes.append(f"the {noun} {quoted(cell)} is read as {quoted(same)}")
    return each_distinct(lambda cell: usual[meaning(cell)], cells)


def _classes(
    table: Table, column: int, rows: NDArray, cells: NDArray, spelling: str | None, options: Options, notes: list[str]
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
    refuse(abs(numbers) >= 2**53, "has too many digits for a class; choose the column with --label")
    refuse(each_distinct(len, cells, int) > _LONGEST_LABEL, f"is longer than {_LONGEST_LABEL} characters; give --label")
    cells = _respelt(table, column, rows, cells, spelling, "label", notes)
    codes, classes = pd.factorize(cells)
    refuse(
        len(classes) < 2 and options.task != "detection", "is the only class; two are needed, so choose another --label"
    )
    if len(classes) > 2 and not (options.spelling or column in table.levels or table.indexed):
        advice = "correct it, choose another --label, or accept it with --spelling exact"
        refuse(np.bincount(codes)[codes] == 1, f"occurs once only; {advice}")
    are_integers = np.isfinite(values).all() and not np.any(numbers % 1) and len(pd.unique(values)) == len(classes)
    return values.astype(np.int64) if are_integers else classes.astype(str)[codes]
