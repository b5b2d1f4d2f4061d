"""Further data for a model's `fit`, taken from the columns or a class of a data set, or from another file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pinsvm_cvx.data.datasets import Dataset, Gaps
from pinsvm_cvx.data.files import read_data
from pinsvm_cvx.data.files.table import listed

_HAS_GAPS = "has missing cells, which would be filled with the help of test rows; give --missing drop"


def with_row_data(data: Dataset, name: str, columns: Sequence[str]) -> Dataset:
    """Move some features out of X, to be given to `fit` under `name`. A text feature goes with all its indicators."""
    chosen: list[int] = []
    for column in columns:
        names = column, f"column {column}"  # the second is a feature's name in a file without a header
        found = [k for k, feature in enumerate(data.features) if feature in names]
        if not found:  # indicators are named as in stain=weak
            found = [k for k, feature in enumerate(data.features) if feature.partition("=")[0] in names]
        if not found:
            known = f"its features are {listed(list(data.features))}" if data.features else "its features have no names"
            raise ValueError(f"{data.name} has no feature {column!r}; {known}")
        chosen += found
    rest = [k for k in range(len(data.features)) if k not in chosen]
    if not rest:
        raise ValueError(f"{data.name} has no feature besides the data {name!r}")
    if (gaps := data.gaps) is not None:
        if gaps.train[:, chosen].any():
            raise ValueError(f"the data {name!r} of {data.name} {_HAS_GAPS}")
        gaps = Gaps(gaps.method, gaps.train[:, rest], None if gaps.test is None else gaps.test[:, rest])
    return replace(
        data,
        X=data.X[:, rest],
        X_test=None if data.X_test is None else data.X_test[:, rest],
        features=tuple(data.features[k] for k in rest),
        gaps=gaps,
        row_data={**data.row_data, name: data.X[:, chosen[0] if len(chosen) == 1 else chosen]},
        notes=(*data.notes, f"{listed(list(columns))} is given to fit as {name}, and is no feature"),
    )


def with_extra_rows(data: Dataset, name: str, source: str, **reading: Any) -> Dataset:
    """Give `fit` further rows under `name`: those of the class `source`, which leaves the data set, or of that file."""
    if not data.continuous and (is_extra := data.y.astype(str) == source).any():
        if data.gaps is not None and data.gaps.train[is_extra].any():
            raise ValueError(f"the class {source!r} of {data.name} {_HAS_GAPS}")
        rows, origin = data.X[is_extra], f"the class {source!r}"
        if data.y_test is not None:
            kept = data.y_test.astype(str) != source
            gaps = data.gaps
            if gaps is not None and gaps.test is not None:
                gaps = replace(gaps, test=gaps.test[kept])
            data = replace(data, X_test=data.X_test[kept], y_test=data.y_test[kept], gaps=gaps)
        data = data.take(np.flatnonzero(~is_extra))
    elif Path(source).is_file():
        rows, origin = _rows_like(data, source, reading), source
    else:
        raise ValueError(f"{source!r} is neither a file nor a class of {data.name}")
    note = f"the {rows.shape[0]:,} rows of {origin} are given to fit as {name}"
    return replace(data, extra_rows={**data.extra_rows, name: rows}, notes=(*data.notes, note))


def _rows_like(data: Dataset, file: str, reading: dict[str, Any]) -> Any:
    """The rows of a file that needs no labels, with the features of `data`."""
    layout = {key: reading[key] for key in ("sep", "decimal", "encoding", "spelling") if key in reading}
    other = read_data(file, task="detection", missing="drop" if reading.get("missing") == "drop" else "error", **layout)
    if not (data.features and other.features):  # a sparse file ends at the last index that occurs
        if other.X.shape[1] > data.X.shape[1] or (other.features and other.X.shape[1] < data.X.shape[1]):
            raise ValueError(f"{file} has {other.X.shape[1]} features, and {data.name} has {data.X.shape[1]}")
        rows = sparse.csr_matrix(other.X)
        rows.resize(len(other.y), data.X.shape[1])
        return rows if sparse.issparse(data.X) else rows.toarray()
    if absent := [feature for feature in data.features if feature not in other.features]:
        raise ValueError(f"{file} lacks the feature {absent[0]!r} of {data.name}")
    if data.features[0].startswith("column ") and len(other.features) > len(data.features):
        raise ValueError(f"{file} has no header, so it must hold the {len(data.features)} features and nothing else")
    return other.X[:, [other.features.index(feature) for feature in data.features]]
