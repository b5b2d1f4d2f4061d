"""Which of a model's other data must be split with the rows of X, in folds and in pairs of classes.

Unless the decorator says so, it is found by calling the declaration on altered data and seeing whether it fails.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.estimators.training import Rows, as_long_as
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.reporting.errors import DeclarationError

if TYPE_CHECKING:
    from pinsvm_cvx.estimators.base import Model


def data_by_row(models: list[Model], X: Matrix, y: Array | None, data: dict[str, Any]) -> tuple[str, ...]:
    """The names of the data that have an entry for each row of X.

    The models are the settings of one declaration that will be fitted. Some of them may not read all the data.
    """
    if not data:
        return ()
    model, as_long = models[0], as_long_as(X, data)
    rows = replace(model._rows(X, y, None), data=data, per_row=as_long)
    for name in data.keys() - as_long:
        if any(_numbers_rows(one, rows, name) for one in models):
            raise DeclarationError(
                f"{name} holds numbers of rows, which change when rows of weight zero are dropped, and in folds "
                "and pairs of classes. Give a mask with an entry for each row instead."
            )
    if model.per_row is not None:
        per_row = tuple(name for name in model.per_row if data.get(name) is not None)
        if wrong := [name for name in per_row if name not in as_long]:
            raise ValueError(f"{wrong[0]} must have an entry for each of the {X.shape[0]} rows of X.")
        return per_row
    for name in as_long:  # it may be as long as X by chance, as unlabelled rows can be
        if all(_runs_with_all_of(one, rows, name) for one in models):
            raise DeclarationError(
                f"{name} is as long as X, and {model.declared.name} runs whether or not it is split with the rows "
                f"of X. Say which in the decorator: per_row=[{name!r}] if it has an entry for each row, "
                "or per_row=[] if not."
            )
    return as_long


def _runs_with_all_of(model: Model, rows: Rows, name: str) -> bool:
    """Whether the declaration can be stated on all rows but one with all of this data."""
    # The row that is left out is of the largest class, so that no class becomes empty.
    left_out = 0 if rows.classes is None else np.argmax(rows.y == np.bincount(rows.y).argmax())
    kept = np.delete(np.arange(len(rows.weight)), left_out)
    rows = replace(rows, per_row=tuple(other for other in rows.per_row if other != name))
    return _runs(model, rows.subset(kept, model.kernel == "precomputed"))


def _numbers_rows(model: Model, rows: Rows, name: str) -> bool:
    """Whether this data indexes the rows: the declaration then runs with the last row's number, and not past it."""
    value, (m, width) = rows.data[name], rows.X.shape
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "iu"):
        return False
    if m == width:  # the test could not tell numbers of rows from numbers of columns
        return False
    if model._is_pairwise:  # one problem of all the rows
        rows = replace(rows, y=np.minimum(rows.y, 1), classes=rows.classes[:2])
    last, past = (replace(rows, data=rows.data | {name: np.full(value.shape, k)}) for k in (m - 1, m))
    return not _runs(model, past) and _runs(model, last)


def _runs(model: Model, rows: Rows) -> bool:
    try:
        workspace = model._on(rows, None)
        model.declared.state(workspace.sample(workspace.pairs[0]), model.setting().unbounded.parameters)
    except Exception:  # a declaration may raise anything, and a fault of the setting itself shows in its fit
        return False
    return True
